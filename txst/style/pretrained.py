"""The pretrained models that a style run needs."""

from txst.style.config import Params
from txst.style.evaluation.judge import JudgeBackbone
from txst.style.evaluation.similarity import ImageTextModel
from txst.style.model.clip import PHOTO, PretrainedClip, text_features
from txst.style.model.encoder import Encoder
from txst.trainer.hardware import AUTOMATIC, Hardware


def load_pretrained(params: Params) -> list[str]:
    """Loads each, which downloads it if need be, and returns their names."""
    Encoder.pretrained(params.encoder)
    if params.clip.pretrained:
        PretrainedClip(params.clip, [], with_weights=True)
    else:
        text_features(params.clip.name, [PHOTO])
    hardware, evaluate = Hardware.choose(AUTOMATIC), params.evaluate
    JudgeBackbone(params.judge.name, hardware)
    names = [params.encoder.name, params.clip.name, params.judge.name]
    # Only a model with a pretrained CLIP takes free text, and so needs the text judge.
    text_judge = evaluate.text_judge if evaluate.prompts and params.clip.pretrained else None
    for setting, model in (("evaluate.clip", evaluate.clip), ("evaluate.text_judge", text_judge)):
        if model:
            ImageTextModel(setting, model, hardware)
            names.append(model[0])
    return list(dict.fromkeys(names))
