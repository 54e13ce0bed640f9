"""The style product's settings, each with its default and its description. The defaults are the `open` profile's."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from txst.migrations.release_0_2 import STYLE_DEFAULTS
from txst.ops.workspace.config import Distributed, Gate, PipelineParams, Runtime
from txst.ops.workspace.settings import setting
from txst.ops.workspace.yaml_files import Section, Share
from txst.style.profiles import PROFILES
from txst.style.prompts.weights import MAX_PROMPT_CHARACTERS

STYLE_KINDS = ("artists", "textures")
KINDS = ("photos", *STYLE_KINDS)

GPU_BUDGET = 256
CROP_STEP = 32  # pixels: CLIP's patches, and the largest marks

OpenClipModel = tuple[str, str]  # an open_clip architecture, and a tag or a weights file
CLIP = ("ViT-B-32-quickgelu", "openai")  # as ViT-B-32, OpenAI's weights would run with the wrong activation
Text = Annotated[str, Field(pattern=r"\S")]
Prompt = Annotated[Text, Field(max_length=MAX_PROMPT_CHARACTERS)]
TEST_PROMPTS = (
    *("a charcoal sketch", "a neon sign at night", "a Japanese ink wash", "a bright comic book panel"),
    *("a golden Byzantine icon", "a soft pastel drawing", "an autumn forest in thick impasto", "a blueprint"),
)


class Curate(Section):
    short_side: int = setting(512, "pixels; larger images are stored at this size", ge=64)
    min_side: PositiveInt = setting(128, "pixels; smaller images are rejected")
    max_aspect: float = setting(5.0, "long side over short side; narrower images are rejected", ge=1)
    min_per_style: int = setting(10, "a style with fewer usable files is left out", common=True, ge=2)
    max_per_style: PositiveInt | None = setting(None, "keep at most this many files of a style", common=True)
    test_share: float = setting(0.15, "held out from training, within each collection and style", gt=0, le=0.5)
    validation_share: float = setting(0, "only `txst sweep` sets it, to hold out training data", ge=0, le=0.5)
    licenses: tuple[str, ...] = setting((), "keep only files under these licences; [] keeps all", common=True)

    @model_validator(mode="after")
    def _limits_agree(self) -> Self:
        if self.max_per_style is not None and self.max_per_style < self.min_per_style:
            raise ValueError("max_per_style is below min_per_style")
        return self


class Styles(Section):
    include: tuple[str, ...] = setting((), "train on these styles only; [] takes all", common=True)


class Validate(Section):
    max_rejected_share: Share = setting(0.25, "of the files that are named as images; more stop the run")
    min_photos: int = setting(10, "fewer usable photos stop the run", ge=2)


Layers = Annotated[tuple[str, ...], Field(min_length=1)]


class EncoderSettings(Section):
    name: str = setting("resnet18.a1_in1k", "the frozen encoder: a timm ResNet or VGG, by name or folder")
    layers: Layers = setting(("act1", "layer1", "layer2", "layer3"), "for the style loss; in a VGG, such as relu3_1")
    attention_layers: Layers = setting(("layer1", "layer2"), "where style attention reads the photo")
    content_layers: Layers = setting(("layer2", "layer3"), "where the content loss looks")

    @model_validator(mode="after")
    def _layers_are_listed(self) -> Self:
        if unlisted := {*self.attention_layers, *self.content_layers} - set(self.layers):
            raise ValueError(f"{', '.join(sorted(unlisted))} must also be in layers")
        return self


class ClipSettings(Section):
    name: str = setting(CLIP[0], "an open_clip architecture; without `pretrained`, a Hugging Face text model")
    pretrained: str | None = setting(CLIP[1], "an open_clip tag or a weights file; null fits a space to the collection")
    dimensions: PositiveInt = setting(128, "of a fitted space")
    open: bool = setting(True, "learn from each painting and from descriptions, so that any prompt is a style")

    @model_validator(mode="after")
    def _open_needs_weights(self) -> Self:
        if self.open and not self.pretrained:
            raise ValueError("open needs a pretrained CLIP; set pretrained, or set open to false")
        return self


class NetworkSettings(Section):
    widths: tuple[PositiveInt, ...] | None = setting((128, 64, 32), "channels, deepest first; null mirrors a VGG")
    blocks: tuple[NonNegativeInt, ...] | None = setting((2, 1, 1), "residual blocks at each width; null with widths")
    style_tokens: int = setting(16, "keys and values that style attention makes of a prompt", ge=2)
    code_width: PositiveInt = setting(256, "of the style code that modulates the decoder")
    strokes: bool = setting(True, "paint with marks that follow the photo's forms, on a canvas of crops.photo_side")
    motifs: bool = setting(False, "without strokes: give the decoder repeating patterns, such as dots, to draw with")

    @model_validator(mode="after")
    def _one_count_per_width(self) -> Self:
        if len(self.widths or ()) != len(self.blocks or ()):
            raise ValueError("widths and blocks must have the same length, or both be null")
        if self.strokes and (self.motifs or not self.widths):
            raise ValueError("strokes needs widths and blocks, and has motifs of its own, so set motifs to false")
        return self


class Crops(Section):
    size: int = setting(128, "pixels of a training crop; a multiple of 8, or of 32 with strokes", ge=48, multiple_of=8)
    photo_side: PositiveInt = setting(256, "short side of a photo before cropping")
    painting_side: PositiveInt = setting(256, "short side of a painting before cropping; smaller is a broader brush")

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if self.size > min(self.photo_side, self.painting_side):
            raise ValueError("size is larger than photo_side or painting_side")
        return self


class Align(Section):
    steps: PositiveInt = setting(400, "of fitting a space")
    max_per_style: PositiveInt = setting(100, "paintings read of each style")
    learning_rate: PositiveFloat = setting(0.003, "of fitting a space")
    temperature: PositiveFloat = setting(0.1, "of the contrastive loss that fits a space")
    vocabulary: bool = setting(True, "also train on txst's descriptions of media, movements, palettes and moods")
    motif_photos: PositiveInt = setting(6, "on which CLIP is shown each motif, to guess the texts that call for it")
    descriptions: tuple[Text, ...] = setting((), "more texts to train on, such as [flat teal shapes]", common=True)

    @model_validator(mode="after")
    def _has_descriptions(self) -> Self:
        if not self.vocabulary and len(set(self.descriptions)) < 2:
            raise ValueError("without the vocabulary, descriptions needs at least 2")
        return self


class Stage1(Distributed):
    steps: PositiveInt = setting(40, "of learning to reconstruct photos")
    batch: PositiveInt = setting(8, "over all processes, which must divide it")
    learning_rate: PositiveFloat = setting(0.001, "Adam's")

    @model_validator(mode="after")
    def _ranks_share_the_batch(self) -> Self:
        return self.require_equal_parts(self.batch)


class LossWeights(Section):
    directional: NonNegativeFloat = setting(14.0, "the paper's directional CLIP loss")
    contrastive: NonNegativeFloat = setting(1.4, "the paper's contrastive loss")
    style: NonNegativeFloat = setting(0.5, "the paper's style loss, on the encoder's statistics")
    content: NonNegativeFloat = setting(20.0, "the paper's content loss; more keeps more of the subject")
    identity: NonNegativeFloat = setting(0.0, "the paper's identity loss; must be 0 with clip.open")
    adversarial: NonNegativeFloat = setting(0.0, "a discriminator must take the picture for a painting")
    attribution: NonNegativeFloat = setting(0.0, "the discriminator must name the prompted style")
    outline: NonNegativeFloat = setting(0.3, "keeps the photo's light and shade")
    colour: NonNegativeFloat = setting(0.4, "matches the style's colour moments; needs clip.open")
    signature: NonNegativeFloat = setting(1.3, "the picture must classify as its style, also in grey; needs clip.open")
    palette: NonNegativeFloat = setting(1.6, "keeps the photo's hues apart within the palette; needs clip.open")


class OpenBatch(Section):
    names: PositiveInt = setting(4, "samples of a batch that a style's name prompts")
    descriptions: PositiveInt = setting(3, "samples that a description prompts")
    paintings: PositiveInt = setting(1, "samples that a painting prompts; the processes must divide the three's sum")
    photos: PositiveInt = setting(2, "that those samples share")
    clip_side: PositiveInt = setting(128, "pixels at which the CLIP losses see a crop; a multiple of 32")
    neighbour_trust: Share = setting(0.2, "how much a description's nearest paintings count in its losses")
    unnamed_restraint: Share = setting(0.2, "scales the losses that keep the subject, for a description or a painting")

    @property
    def size(self) -> int:
        return self.names + self.descriptions + self.paintings


class Stage2(Distributed):
    steps: PositiveInt = setting(4500, "of learning the styles")
    styles_per_batch: PositiveInt = setting(4, "times samples_per_style is the batch, over all processes")
    samples_per_style: int = setting(2, "at least 2, because the contrastive loss needs pairs", ge=2)
    image_prompted_styles: NonNegativeInt = setting(1, "of each batch; text prompts the rest")
    identity_samples: PositiveInt = setting(1, "paintings of each batch that are also prompted with themselves")
    learning_rate: PositiveFloat = setting(0.0006, "Adam's")
    critic_learning_rate: PositiveFloat = setting(0.001, "the discriminator's")
    temperature: PositiveFloat = setting(0.02, "of the contrastive loss")
    jitter: int = setting(0, "pixels by which the losses' window moves, against grids", ge=0, le=16, multiple_of=8)
    texture_scale: float = setting(0.75, "scales crops.painting_side for a texture", gt=0, le=4)
    texture_outline: float = setting(0.72, "scales the losses that keep the subject, for a texture", ge=0)
    muon_learning_rate: PositiveFloat | None = setting(0.001, "Muon's, for the decoder's kernels; null uses Adam")
    open: OpenBatch = OpenBatch()
    losses: LossWeights = LossWeights()

    @model_validator(mode="after")
    def _parts_fit_the_batch(self) -> Self:
        if self.image_prompted_styles > self.styles_per_batch:
            raise ValueError("image_prompted_styles is above styles_per_batch")
        if self.identity_samples > self.styles_per_batch * self.samples_per_style:
            raise ValueError("identity_samples is above styles_per_batch times samples_per_style")
        return self


class WarmStart(Section):
    step_share: float = setting(0.1, "of stage2.steps, times the square root of the number of new styles", gt=0, le=1)
    new_style_share: float = setting(0.6, "of each batch, for styles that the champion lacks", gt=0, lt=1)
    attribution_factor: float = setting(5.0, "scales the attribution loss while styles are added", ge=0)
    drift: float = setting(60.0, "weight of the loss that holds the old styles to the champion's pictures", ge=0)


class Review(Section):
    clip: OpenClipModel = setting(CLIP, "ranks pictures in `txst data review`: an open_clip architecture and tag")


class GateRules(Gate):
    min_deception: Share = setting(0.3, "share of pictures that the judge gives to the prompted style", common=True)
    min_content: Share = setting(0.4, "the judge's similarity of picture and photo", common=True)
    min_prompt_effect: Share = setting(0.1, "how much more often a style is recognised when it is the one asked for")
    min_new_style_deception: Share = setting(0.2, "for each style that the champion lacks")
    max_style_drop: Share = setting(0.2, "the most that one style may fall below the champion's")
    min_judge_recall: Share = setting(0.4, "a style recognised less often in real paintings is unjudged")
    max_drop: Share = setting(0.1, "a statistically sure drop of any measure by more is refused", common=True)
    min_texture_content: Share | None = setting(0.3, "replaces min_content for textures; null uses that")
    min_brushwork: Share | None = setting(0.15, "as min_deception, with colour taken away; null turns it off")
    min_text_recognition: Share | None = setting(0.2, "for evaluate.prompts, from 0 (chance) to 1; null turns it off")
    min_painting_recognition: Share | None = setting(0.2, "the same for the unseen paintings")
    min_unseen_content: Share | None = setting(0.25, "content under those prompts and paintings; null turns it off")


class JudgeSettings(Section):
    name: str = setting("facebook/dinov2-small", "a Hugging Face vision transformer or a timm VGG that no loss uses")
    max_per_style: int = setting(100, "training paintings read of each style", ge=2)


class Evaluate(Section):
    photos: int = setting(24, "held-out photos painted in each style", ge=2)
    max_pictures: int = setting(480, "over all styles, which get fewer photos each as they grow", ge=8)
    side: int = setting(320, "pixels of those photos", ge=64)
    large_side: int | None = setting(1536, "every other photo is painted at this size; null skips that", ge=64, le=8192)
    clip: OpenClipModel | None = setting(CLIP, "takes the paper's CLIP scores: an open_clip architecture and tag")
    text_judge: OpenClipModel | None = setting(("ViT-B-16-SigLIP", "webli"), "matches pictures to free prompts")
    prompts: tuple[Prompt, ...] = setting(TEST_PROMPTS, "texts never trained on")
    paintings: NonNegativeInt = setting(8, "held-out paintings used as prompts, unless unseen-paintings/ has yours")
    prompt_photos: PositiveInt = setting(4, "held-out photos painted with each of those prompts and paintings")

    @model_validator(mode="after")
    def _prompts_can_be_told_apart(self) -> Self:
        if 1 in (len(self.prompts), self.paintings):
            raise ValueError("prompts and paintings each take none or at least 2, because pictures are matched to them")
        if len({tuple(prompt.casefold().split()) for prompt in self.prompts}) < len(self.prompts):
            raise ValueError("prompts lists a prompt twice")
        if self.prompts and not self.text_judge:
            raise ValueError("prompts needs a text_judge, such as [ViT-B-16-SigLIP, webli]")
        return self


class Params(PipelineParams):
    weight_sections = (
        *("seed", "curate", "styles", "encoder", "clip", "network", "crops"),
        *("align", "stage1", "stage2", "runtime"),
    )

    # These two set other settings as the file is read, so DVC, the registry and `reproduce` see only their effect.
    profile: Literal["open", "compact", "paper"] = setting("open", "open, compact or paper", common=True, exclude=True)
    budget: Annotated[float, Field(ge=1 / 64, le=4096)] | Literal["gpu"] = setting(
        1, "scales the training's cost: 0.25 or 4, say, or gpu for 256", common=True, exclude=True
    )
    curate: Curate = Curate()
    styles: Styles = Styles()
    validate_: Validate = Field(Validate(), alias="validate")  # pydantic's base class owns the plain name
    encoder: EncoderSettings = EncoderSettings()
    clip: ClipSettings = ClipSettings()
    network: NetworkSettings = NetworkSettings()
    crops: Crops = Crops()
    align: Align = Align()
    stage1: Stage1 = Stage1()
    stage2: Stage2 = Stage2()
    warm_start: WarmStart = WarmStart()
    runtime: Runtime = Runtime()
    judge: JudgeSettings = JudgeSettings()
    evaluate: Evaluate = Evaluate()
    review: Review = Review()
    gate: GateRules = GateRules()

    @classmethod
    def preset(cls, content: Mapping[str, Any]) -> Mapping[str, Any]:
        if content.get("format") == 1:
            return STYLE_DEFAULTS
        return PROFILES.get(str(content.get("profile")), PROFILES["open"]).defaults

    @property
    def method(self) -> str:
        """The folder in methods/ that trains this model."""
        return "open" if self.clip.open else "paper" if self.clip.pretrained else "compact"

    def is_unused(self, key: str) -> bool:
        if key == "stage2.critic_learning_rate":
            return not (self.stage2.losses.adversarial or self.stage2.losses.attribution)
        return key.startswith(PROFILES[self.method].unused)

    @property
    def texture_side(self) -> int:
        """The short side of a texture before it is cropped."""
        return max(round(self.crops.painting_side * self.stage2.texture_scale), self.crops.size)

    @model_validator(mode="after")
    def _apply_budget(self) -> Self:
        """A step's cost grows with the crop's area and, less steeply, with the width. The steps get the rest."""
        if self.budget == 1:
            return self
        budget = GPU_BUDGET if self.budget == "gpu" else self.budget
        growth, crops, stage2 = budget ** (1 / 8), self.crops, self.stage2
        size = min(
            max(2 * CROP_STEP, _rounded(crops.size * growth, CROP_STEP)),
            min(crops.photo_side, crops.painting_side) // CROP_STEP * CROP_STEP,
        )
        clip_side = _rounded(stage2.open.clip_side * size / crops.size, CROP_STEP)
        open_batch = stage2.open.model_copy(update={"clip_side": clip_side})
        widths = self.network.widths and tuple(_rounded(width * growth, 8) for width in self.network.widths)
        # Pydantic keeps this very object, whatever a validator returns, and the section is frozen.
        vars(self).update(
            network=self.network.model_copy(update={"widths": widths}),
            crops=crops.model_copy(update={"size": size}),
            stage2=stage2.model_copy(update={"steps": _rounded(stage2.steps * budget**0.5, 1), "open": open_batch}),
        )
        return self

    @model_validator(mode="after")
    def _stage2_fits_the_space(self) -> Self:
        stage2, is_open = self.stage2, self.clip.open
        if is_open and (stage2.losses.identity or stage2.jitter):
            raise ValueError("with clip.open, stage2.losses.identity and stage2.jitter must be 0")
        for loss in ("colour", "signature", "palette"):
            if getattr(stage2.losses, loss) and not is_open:
                raise ValueError(f"stage2.losses.{loss} needs clip.open; set it to 0")
        if self.network.strokes and (not is_open or self.crops.size % CROP_STEP):
            raise ValueError(f"network.strokes needs clip.open, and a crops.size that is a multiple of {CROP_STEP}")
        batch = stage2.open.size if is_open else stage2.styles_per_batch * stage2.samples_per_style
        try:
            stage2.require_equal_parts(batch)
        except ValueError as error:
            raise ValueError(f"in stage2, {error}") from None
        return self

    @model_validator(mode="after")
    def _judges_are_independent(self) -> Self:
        if self.judge.name.split(".")[0] == self.encoder.name.split(".")[0] != "":
            raise ValueError("judge.name is the encoder's backbone, which the losses train against; name another")
        name, pretrained = self.evaluate.text_judge or ("", "")
        same_architecture = name.removesuffix("-quickgelu") == self.clip.name.removesuffix("-quickgelu")
        if same_architecture and pretrained == self.clip.pretrained:
            raise ValueError("evaluate.text_judge is the CLIP that the losses train against; name another")
        return self


def _rounded(value: float, step: int) -> int:
    return max(1, round(value / step)) * step
