"""A profile is the defaults for one training method, where they differ from the schema's."""

from typing import Any, NamedTuple

from txst.errors import UserError

COMPACT: dict[str, Any] = {
    "clip.name": "sentence-transformers/all-MiniLM-L6-v2",
    "clip.pretrained": None,
    "clip.open": False,
    "network.widths": [128, 64, 32, 16],
    "network.blocks": [2, 1, 1, 0],
    "network.code_width": 128,
    "network.strokes": False,
    "crops.size": 96,
    "crops.photo_side": 288,
    "crops.painting_side": 320,
    "stage1.steps": 200,
    "stage2.steps": 6000,
    "stage2.learning_rate": 0.0007,
    "stage2.muon_learning_rate": None,
    "stage2.temperature": 0.2,
    "stage2.texture_scale": 0.45,
    "stage2.texture_outline": 7,
    "stage2.losses.directional": 2.0,
    "stage2.losses.contrastive": 0.03,
    "stage2.losses.style": 0.1,
    "stage2.losses.content": 2.8,
    "stage2.losses.identity": 1.0,
    "stage2.losses.adversarial": 1.5,
    "stage2.losses.attribution": 1.0,
    "stage2.losses.outline": 2.0,
    "stage2.losses.colour": 0.0,
    "stage2.losses.signature": 0.0,
    "stage2.losses.palette": 0.0,
    # With no canvas, a large photo gets only a palette and a grain, so these would refuse every model.
    "evaluate.large_side": None,
    "gate.min_brushwork": None,
}

PAPER: dict[str, Any] = COMPACT | {
    "encoder.name": "vgg16.tv_in1k",  # the same settings take vgg19.tv_in1k
    "encoder.layers": ["relu1_2", "relu2_2", "relu3_last", "relu4_1"],
    "encoder.attention_layers": ["relu4_1"],
    "encoder.content_layers": ["relu2_2", "relu3_last"],
    "clip.name": "ViT-B-32-quickgelu",
    "clip.pretrained": "openai",
    "network.widths": None,
    "network.blocks": None,
    "network.code_width": 512,
    "crops.size": 256,
    "crops.photo_side": 512,
    "crops.painting_side": 512,
    "stage1.steps": 20_000,
    "stage1.batch": 32,  # the paper's 30 would not divide among 4 or 8 GPUs
    "stage1.learning_rate": 0.0001,
    "stage2.steps": 160_000,
    "stage2.styles_per_batch": 8,
    "stage2.samples_per_style": 4,
    "stage2.image_prompted_styles": 4,
    "stage2.identity_samples": 4,
    "stage2.learning_rate": 0.0001,
    "stage2.temperature": 0.5,
    "stage2.texture_scale": 1.0,
    "stage2.losses.style": 1.0,
    "stage2.losses.content": 1.0,
    "stage2.losses.identity": 5.0,
    "stage2.losses.adversarial": 0.0,
    "stage2.losses.attribution": 0.0,
    "stage2.losses.outline": 0.0,
    "warm_start.drift": 0.0,
    "evaluate.side": 512,
}


# The sample's four styles are far apart, so a short run tells them apart; the harder part is to keep the subject.
SAMPLE: dict[str, Any] = {
    "crops.size": 64,
    "crops.photo_side": 256,
    "crops.painting_side": 256,
    "align.steps": 150,
    "stage1.steps": 200,
    "stage2.steps": 600,
    "stage2.losses.content": 5.5,
    "stage2.losses.adversarial": 1.0,
    "stage2.losses.outline": 3.0,
    "evaluate.photos": 10,
    "evaluate.side": 256,
}
OPEN_SAMPLE: dict[str, Any] = {
    "crops.size": 96,
    "stage2.steps": 300,
    "stage2.open.clip_side": 96,
    "stage2.open.neighbour_trust": 0.3,
    "stage2.open.unnamed_restraint": 0.35,
    "stage2.losses.content": 11.0,
    "evaluate.photos": 6,
    "evaluate.side": 256,
    "evaluate.paintings": 4,
    "evaluate.prompt_photos": 3,
}
PAPER_SAMPLE = {key: value for key, value in SAMPLE.items() if not key.startswith("stage2.losses.")}


class Profile(NamedTuple):
    defaults: dict[str, Any]
    sample: dict[str, Any]  # what `txst init --sample` writes into params.yaml
    unused: tuple[str, ...]  # the starts of the keys that its method ignores


_FITTING = ("clip.dimensions", "align.steps", "align.learning_rate", "align.temperature")
_PAIRED_BATCH = tuple(
    f"stage2.{name}" for name in ("styles_per_batch", "samples_per_style", "image_prompted_styles", "identity_samples")
)
PROFILES = {
    "open": Profile({}, OPEN_SAMPLE, (*_FITTING, *_PAIRED_BATCH)),
    "compact": Profile(
        COMPACT, SAMPLE, ("align.vocabulary", "align.motif_photos", "align.descriptions", "stage2.open")
    ),
    "paper": Profile(PAPER, PAPER_SAMPLE, ("clip.dimensions", "align.", "stage2.open")),
}


def initial_settings(profile: str | None, is_sample: bool) -> dict[str, Any]:
    if (profile := profile or "open") not in PROFILES:
        raise UserError(f'There is no profile "{profile}". The profiles are: {", ".join(PROFILES)}.')
    return {"profile": profile} | (PROFILES[profile].sample if is_sample else {})
