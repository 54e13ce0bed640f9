"""A profile is only a set of values in params.yaml, which as shipped is `compact`."""

from typing import Any

PAPER: dict[str, Any] = {
    "encoder.name": "vgg19.tv_in1k",
    "encoder.layers": ["features.3", "features.8", "features.17", "features.20"],  # relu1_2, 2_2, 3_4 and 4_1
    "encoder.attention_layers": ["features.20"],
    "encoder.content_layers": ["features.8", "features.17"],
    "clip.name": "ViT-B-32-quickgelu",  # as ViT-B-32, OpenAI's weights would run with the wrong activation
    "clip.pretrained": "openai",
    "network.widths": [512, 256, 128, 64],
    "network.blocks": [0, 2, 0, 0],
    "network.code_width": 512,
    "crops.size": 256,
    "crops.photo_side": 512,
    "crops.painting_side": 512,
    "stage1.steps": 20_000,
    "stage1.batch": 30,
    "stage1.learning_rate": 0.0001,
    "stage2.steps": 160_000,
    "stage2.styles_per_batch": 10,
    "stage2.samples_per_style": 3,
    "stage2.image_prompted_styles": 5,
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
    "judge.name": "vgg16.tv_in1k",
    "evaluate.side": 512,
}

PROFILES: dict[str, dict[str, Any]] = {"compact": {}, "paper": PAPER}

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
