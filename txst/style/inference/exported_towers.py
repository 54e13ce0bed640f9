"""An open export's text and image towers, each read and compiled when a prompt first needs it."""

import threading
import weakref
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from txst.style.images import whole_picture
from txst.style.inference.runtime import CORE, damaged
from txst.style.inference.shared_clip import Tower

if TYPE_CHECKING:
    from txst.style.prompts.tokenizing import ClipTokenizer

FILES = ("text.onnx", "prompt.onnx", "tokenizer.json")


class ExportedTowers:
    def __init__(self, export: Path) -> None:
        self._export, self._lock = export, threading.RLock()
        self._towers: dict[str, Tower] = {}
        if not all((export / name).is_file() for name in FILES):
            raise damaged(export)
        # Opened now and read later: a version from a remote registry is in a folder that is deleted after loading.
        self._files = {name: (export / name).open("rb") for name in FILES}
        for file in self._files.values():
            weakref.finalize(self, file.close)

    @cached_property
    def tokenizer(self) -> "ClipTokenizer":
        from txst.style.prompts.tokenizing import ClipTokenizer

        try:
            return ClipTokenizer(self._read("tokenizer.json").decode())
        except Exception as error:  # the tokenizers library raises nothing narrower
            raise damaged(self._export) from error

    def text_prompt(self, tokens: np.ndarray) -> np.ndarray:
        with self._lock:
            return self._tower("text.onnx")(tokens)

    def painting_prompt(self, painting: Image.Image) -> np.ndarray:
        with self._lock:
            tower = self._tower("prompt.onnx")
            return tower(whole_picture(painting, tower.input_shape[1].get_length())[None])

    def _tower(self, name: str) -> Tower:
        if name not in self._towers:
            try:
                graph = CORE.read_model(self._read(name))
            except RuntimeError as error:
                raise damaged(self._export) from error
            self._towers[name] = Tower(graph)
        return self._towers[name]

    def _read(self, name: str) -> bytes:
        with self._lock:
            self._files[name].seek(0)
            return self._files[name].read()
