"""A generated English and Spanish dialogue list, and the settings for a run of minutes on it."""

import csv
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

from txst.data.readers.transfer import ImportRequest
from txst.ops.workspace import Workspace

SETTINGS: dict[str, Any] = {
    "base.name": "google/flan-t5-small",
    "curate.synthetic_labels": True,
    "curate.test_per_class": 12,
    "curate.rounds": 1,
    "train.steps": 60,
    "train.batch": 12,
    "train.learning_rate": 0.001,
}

# Most parts have a long and a short wording, so that rescoring has correct lines to choose from.
_FRAMES = {
    "I need to {}.": ("Necesito {}.", "Debo {}."),
    "Do you want to {}?": ("¿Te gustaría {}?", "¿Quieres {}?"),
    "We can't {}!": ("¡No podemos {}!",),
    "She was going to {}.": ("Ella iba a {}.", "Iba a {}."),
    "Why do we have to {}?": ("¿Por qué tenemos que {}?", "¿Por qué hay que {}?"),
    "I'd like to {}, please.": ("Me gustaría {}, por favor.", "Quiero {}, por favor."),
    "Listen, you should {}.": ("Escucha, deberías {}.", "Oye, debes {}."),
    "Nobody asked you to {}.": ("Nadie te ha pedido {}.", "Nadie te pidió {}."),
}
_ACTIONS = {
    "leave": ("salir",),
    "call the police": ("llamar a la policía", "llamar a la poli"),
    "talk to the boy": ("conversar con el niño", "hablar con el niño"),
    "find the last key": ("encontrar la última llave", "hallar la última llave"),
    "wait here": ("esperar aquí",),
    "see my uncle": ("visitar a mi tío", "ver a mi tío"),
    "cross the river": ("atravesar el río", "cruzar el río"),
    "climb the mountain": ("subir la montaña", "subir el monte"),
    "listen to music": ("escuchar música", "oír música"),
    "tell the truth": ("decir la verdad",),
    "open the door": ("abrir la puerta",),
    "go back home": ("regresar a casa", "volver a casa"),
}
_TIMES = {
    "": ("",),
    " tomorrow": (" mañana",),
    " tonight": (" esta noche",),
    " every day": (" todos los días", " a diario"),
    " now": (" ahora mismo", " ya"),
}

SCRIPT = """\
1
00:00:01,000 --> 00:00:03,000
Do you want to cross the river tonight?

2
00:00:03,500 --> 00:00:06,000
<OFF>We can't wait here!

3
00:00:06,500 --> 00:00:09,000
<ON>Listen, <OFF>you should see my uncle tomorrow.
"""


def sample_collections(workspace: Workspace, folder: Path) -> dict[str, ImportRequest]:
    (workspace.root / "scene.srt").write_text(SCRIPT)
    write_sample(folder / "dialogue.csv")
    return {"sample": ImportRequest("corpus", str(folder))}


def write_sample(path: Path) -> None:
    """It has no screen labels, which `curate.synthetic_labels` generates."""
    with path.open("w", encoding="utf-8", newline="") as file:
        table, rng = csv.writer(file), Random(0)
        table.writerow(("source", "target"))
        for parts in product(_FRAMES.items(), _ACTIONS.items(), _TIMES.items()):
            english = [source for source, _ in parts]
            spanish = [rng.choice(wordings) for _, wordings in parts]
            table.writerow([frame.format(action + time) for frame, action, time in (english, spanish)])
