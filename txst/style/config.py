"""params.yaml as typed, checked objects. The file itself documents each setting and holds the defaults."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from txst.ops.workspace.config import Distributed, Gate, PipelineParams, Runtime
from txst.ops.workspace.yaml_files import Section, Share

KINDS = ("photos", "artists", "textures")

GPU_BUDGET = 256
CROP_STEP = 32  # pixels: CLIP's patches, and the largest marks

OpenClipModel = tuple[str, str]  # an open_clip architecture, and a tag or a weights file


class Curate(Section):
    short_side: Annotated[int, Field(ge=64)]
    min_side: PositiveInt
    max_aspect: Annotated[float, Field(ge=1)]
    min_per_style: Annotated[int, Field(ge=2)]
    max_per_style: PositiveInt | None
    test_share: Annotated[float, Field(gt=0, le=0.5)]
    licenses: tuple[str, ...]

    @model_validator(mode="after")
    def _limits_agree(self) -> Self:
        if self.max_per_style is not None and self.max_per_style < self.min_per_style:
            raise ValueError("max_per_style is below min_per_style")
        return self


class Styles(Section):
    include: tuple[str, ...]


class Validate(Section):
    max_rejected_share: Share
    min_photos: Annotated[int, Field(ge=2)]


class EncoderSettings(Section):
    name: str
    layers: Annotated[tuple[str, ...], Field(min_length=1)]
    attention_layers: Annotated[tuple[str, ...], Field(min_length=1)]
    content_layers: Annotated[tuple[str, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _layers_are_listed(self) -> Self:
        if unlisted := {*self.attention_layers, *self.content_layers} - set(self.layers):
            raise ValueError(f"{', '.join(sorted(unlisted))} must also be in layers")
        return self


class ClipSettings(Section):
    name: str
    pretrained: str | None
    dimensions: PositiveInt
    open: bool = False

    @model_validator(mode="after")
    def _open_needs_weights(self) -> Self:
        if self.open and not self.pretrained:
            raise ValueError("open needs a pretrained CLIP; set pretrained, or set open to false")
        return self


class NetworkSettings(Section):
    widths: tuple[PositiveInt, ...] | None  # None, with blocks, mirrors the encoder
    blocks: tuple[NonNegativeInt, ...] | None
    style_tokens: Annotated[int, Field(ge=2)]
    code_width: PositiveInt
    strokes: bool = False
    motifs: bool = False

    @model_validator(mode="after")
    def _one_count_per_width(self) -> Self:
        if len(self.widths or ()) != len(self.blocks or ()):
            raise ValueError("widths and blocks must have the same length, or both be null")
        if self.strokes and (self.motifs or not self.widths):
            raise ValueError("strokes needs widths and blocks, and has motifs of its own, so set motifs to false")
        return self


class Crops(Section):
    size: Annotated[int, Field(ge=48, multiple_of=8)]
    photo_side: PositiveInt
    painting_side: PositiveInt

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if self.size > min(self.photo_side, self.painting_side):
            raise ValueError("size is larger than photo_side or painting_side")
        return self


class Align(Section):
    steps: PositiveInt
    max_per_style: PositiveInt
    learning_rate: PositiveFloat
    temperature: PositiveFloat
    vocabulary: bool = True
    motif_photos: PositiveInt = 6
    descriptions: tuple[Annotated[str, Field(pattern=r"\S")], ...] = ()

    @model_validator(mode="after")
    def _has_descriptions(self) -> Self:
        if not self.vocabulary and len(set(self.descriptions)) < 2:
            raise ValueError("without the vocabulary, descriptions needs at least 2")
        return self


class Stage1(Distributed):
    steps: PositiveInt
    batch: PositiveInt
    learning_rate: PositiveFloat

    @model_validator(mode="after")
    def _ranks_share_the_batch(self) -> Self:
        return self.require_equal_parts(self.batch)


class LossWeights(Section):
    directional: NonNegativeFloat
    contrastive: NonNegativeFloat
    style: NonNegativeFloat
    content: NonNegativeFloat
    identity: NonNegativeFloat
    adversarial: NonNegativeFloat
    attribution: NonNegativeFloat
    outline: NonNegativeFloat
    colour: NonNegativeFloat = 0.0
    signature: NonNegativeFloat = 0.0
    palette: NonNegativeFloat = 0.0


class OpenBatch(Section):
    names: PositiveInt = 3
    descriptions: PositiveInt = 3
    paintings: PositiveInt = 2
    photos: PositiveInt = 2
    clip_side: PositiveInt = 128
    neighbour_trust: Share = 0.2
    unnamed_restraint: Share = 1.0

    @property
    def size(self) -> int:
        return self.names + self.descriptions + self.paintings


class Stage2(Distributed):
    steps: PositiveInt
    styles_per_batch: PositiveInt
    samples_per_style: Annotated[int, Field(ge=2)]
    image_prompted_styles: NonNegativeInt
    identity_samples: PositiveInt
    learning_rate: PositiveFloat
    critic_learning_rate: PositiveFloat
    temperature: PositiveFloat
    jitter: Annotated[int, Field(ge=0, le=16, multiple_of=8)]
    # The defaults are for a workspace that lacks these keys.
    texture_scale: Annotated[float, Field(gt=0, le=4)] = 1.0
    texture_outline: Annotated[float, Field(ge=0)] = 1.0
    muon_learning_rate: PositiveFloat | None = None
    open: OpenBatch = OpenBatch()
    losses: LossWeights

    @model_validator(mode="after")
    def _parts_fit_the_batch(self) -> Self:
        if self.image_prompted_styles > self.styles_per_batch:
            raise ValueError("image_prompted_styles is above styles_per_batch")
        if self.identity_samples > self.styles_per_batch * self.samples_per_style:
            raise ValueError("identity_samples is above styles_per_batch times samples_per_style")
        return self


class WarmStart(Section):
    step_share: Annotated[float, Field(gt=0, le=1)]
    new_style_share: Annotated[float, Field(gt=0, lt=1)]
    attribution_factor: Annotated[float, Field(ge=0)] = 1.0
    drift: Annotated[float, Field(ge=0)] = 0.0


class Review(Section):
    clip: OpenClipModel = ("ViT-B-32-quickgelu", "openai")


class GateRules(Gate):
    min_deception: Share
    min_content: Share
    min_prompt_effect: Share
    min_new_style_deception: Share
    max_style_drop: Share
    min_judge_recall: Share
    max_drop: Share = 0.1
    # None turns a rule off, as in a workspace that lacks these keys.
    min_texture_content: Share | None = None
    min_brushwork: Share | None = None
    min_text_recognition: Share | None = None
    min_painting_recognition: Share | None = None
    min_unseen_content: Share | None = None


class JudgeSettings(Section):
    name: str
    max_per_style: Annotated[int, Field(ge=2)]


class Evaluate(Section):
    photos: Annotated[int, Field(ge=2)]
    max_pictures: Annotated[int, Field(ge=8)]
    side: Annotated[int, Field(ge=64)]
    # The defaults are for a workspace that lacks these keys, and download nothing.
    large_side: Annotated[int, Field(ge=64, le=8192)] | None = None
    clip: OpenClipModel | None = None
    text_judge: OpenClipModel | None = None
    prompts: tuple[Annotated[str, Field(pattern=r"\S", max_length=1000)], ...] = ()
    paintings: NonNegativeInt = 0
    prompt_photos: PositiveInt = 4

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
    # It is spent on other settings as they are read, so DVC, the registry and `reproduce` see only those.
    budget: Annotated[float, Field(ge=1 / 64, le=4096)] | Literal["gpu"] = Field(1, exclude=True)
    curate: Curate
    styles: Styles
    validate_: Validate = Field(alias="validate")  # pydantic's base class owns the plain name
    encoder: EncoderSettings
    clip: ClipSettings
    network: NetworkSettings
    crops: Crops
    align: Align
    stage1: Stage1
    stage2: Stage2
    warm_start: WarmStart
    runtime: Runtime
    judge: JudgeSettings
    evaluate: Evaluate
    review: Review = Review()
    gate: GateRules

    @property
    def texture_side(self) -> int:
        """The short side of a texture before it is cropped."""
        return max(round(self.crops.painting_side * self.stage2.texture_scale), self.crops.size)

    @model_validator(mode="after")
    def _spend_the_budget(self) -> Self:
        """A step's cost grows with the crop's area and, less steeply, with the width. The steps get the rest."""
        if self.budget == 1:
            return self
        budget = GPU_BUDGET if self.budget == "gpu" else self.budget
        growth, crops, stage2 = budget ** (1 / 8), self.crops, self.stage2
        size = min(
            max(2 * CROP_STEP, _rounded(crops.size * growth, CROP_STEP)),
            min(crops.photo_side, crops.painting_side) // CROP_STEP * CROP_STEP,
        )
        seen = stage2.open.model_copy(
            update={"clip_side": _rounded(stage2.open.clip_side * size / crops.size, CROP_STEP)}
        )
        widths = self.network.widths and tuple(_rounded(width * growth, 8) for width in self.network.widths)
        # Pydantic keeps this very object, whatever a validator returns, and the section is frozen.
        vars(self).update(
            budget=1,
            network=self.network.model_copy(update={"widths": widths}),
            crops=crops.model_copy(update={"size": size}),
            stage2=stage2.model_copy(update={"steps": _rounded(stage2.steps * budget**0.5, 1), "open": seen}),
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
        try:
            stage2.require_equal_parts(
                stage2.open.size if is_open else stage2.styles_per_batch * stage2.samples_per_style
            )
        except ValueError as error:
            raise ValueError(f"in stage2, {error}") from None
        return self

    @model_validator(mode="after")
    def _judge_is_independent(self) -> Self:
        if self.judge.name.split(".")[0] == self.encoder.name.split(".")[0] != "":
            raise ValueError("judge.name is the encoder's backbone, which the losses train against; name another")
        return self

    @model_validator(mode="after")
    def _text_judge_is_independent(self) -> Self:
        name, pretrained = self.evaluate.text_judge or ("", "")
        same_architecture = name.removesuffix("-quickgelu") == self.clip.name.removesuffix("-quickgelu")
        if same_architecture and pretrained == self.clip.pretrained:
            raise ValueError("evaluate.text_judge is the CLIP that the losses train against; name another")
        return self


def _rounded(value: float, step: int) -> int:
    return max(1, round(value / step)) * step
