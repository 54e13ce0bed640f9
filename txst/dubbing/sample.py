"""A generated English and Spanish dialogue list, and the settings for a run of minutes on it."""

import csv
from itertools import product
from pathlib import Path
from typing import Any

SETTINGS: dict[str, Any] = {
    "base.name": "google/flan-t5-small",
    "curate.synthetic_labels": True,
    "curate.test_per_class": 12,
    "curate.rounds": 1,
    "train.steps": 60,
    "train.batch": 12,
    "train.learning_rate": 0.001,
}

_FRAMES = {
    "I need to {}.": "Necesito {}.",
    "Do you want to {}?": "¿Quieres {}?",
    "We can't {}!": "¡No podemos {}!",
    "She was going to {}.": "Ella iba a {}.",
    "Why do we have to {}?": "¿Por qué tenemos que {}?",
    "I'd like to {}, please.": "Me gustaría {}, por favor.",
    "Listen, you should {}.": "Oye, deberías {}.",
    "Nobody asked you to {}.": "Nadie te pidió {}.",
}
_DEEDS = {
    "leave": "salir",
    "call the police": "llamar a la policía",
    "talk to the boy": "hablar con el niño",
    "find the last key": "encontrar la última llave",
    "wait here": "esperar aquí",
    "see my uncle": "ver a mi tío",
    "cross the river": "cruzar el río",
    "climb the mountain": "subir la montaña",
    "listen to music": "escuchar música",
    "tell the truth": "decir la verdad",
    "open the door": "abrir la puerta",
    "go back home": "volver a casa",
}
_TIMES = {"": "", " tomorrow": " mañana", " tonight": " esta noche", " every day": " todos los días", " now": " ahora"}

SCRIPT = """\
1
00:00:01,000 --> 00:00:03,000
Do you want to cross the river tonight?

2
00:00:03,500 --> 00:00:06,000
<OFF>We can't wait here!

3
00:00:06,500 --> 00:00:09,000
<ON>Listen, <OFF>you should call my uncle.
"""


def write_sample(path: Path) -> None:
    """With no screen labels: `curate.synthetic_labels` makes those up."""
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(("source", "target"))
        for parts in product(_FRAMES.items(), _DEEDS.items(), _TIMES.items()):
            table.writerow([frame.format(deed + time) for frame, deed, time in zip(*parts, strict=True)])
