"""A profile is only a set of values in params.yaml, which as shipped is `open`."""

from typing import Any

from txst.errors import UserError

DEFAULT = "open"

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
    "stage2.critic_learning_rate": 0.001,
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
    "clip.name": "ViT-B-32-quickgelu",  # as ViT-B-32, OpenAI's weights would run with the wrong activation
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

PROFILES: dict[str, dict[str, Any]] = {"open": {}, "compact": COMPACT, "paper": PAPER}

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
SAMPLES = {"open": OPEN_SAMPLE, "compact": SAMPLE, "paper": PAPER_SAMPLE}


def settings_of(profile: str, *, sample: bool) -> dict[str, Any]:
    """The values that differ from params.yaml as shipped."""
    if profile not in PROFILES:
        raise UserError(f'There is no profile "{profile}". The profiles are: {", ".join(PROFILES)}.')
    return PROFILES[profile] | (SAMPLES[profile] if sample else {})
