"""What files written before release 0.3 mean when they lack a setting."""

from typing import Any

# For a model.json of format 1 or 2.
MODEL_DEFAULTS: dict[str, Any] = {"clip.open": False, "network.strokes": False}

# For the style product's params.yaml of format 1. That listed every setting of its release, so these are the settings
# that were added later, with the values under which such a workspace trains and is gated as it was.
STYLE_DEFAULTS = MODEL_DEFAULTS | {
    "stage2.open.names": 3,
    "stage2.open.paintings": 2,
    "stage2.open.unnamed_restraint": 1.0,
    "stage2.muon_learning_rate": None,
    "stage2.texture_scale": 1.0,
    "stage2.texture_outline": 1.0,
    **{f"stage2.losses.{name}": 0.0 for name in ("colour", "signature", "palette")},
    "warm_start.attribution_factor": 1.0,
    "warm_start.drift": 0.0,
    **dict.fromkeys(("evaluate.large_side", "evaluate.clip", "evaluate.text_judge")),
    "evaluate.prompts": (),
    "evaluate.paintings": 0,
    **dict.fromkeys(("gate.min_texture_content", "gate.min_brushwork", "gate.min_unseen_content")),
    **dict.fromkeys(("gate.min_text_recognition", "gate.min_painting_recognition")),
}
