"""An open export's text and image towers, each read and compiled when a prompt first needs it."""

import threading
import weakref
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from txst.style.images import whole_picture
from txst.style.inference.runtime import damaged, infer_request, ov

if TYPE_CHECKING:
    from txst.style.inference.tokenizing import ClipTokenizer

FILES = ("text.onnx", "prompt.onnx", "tokenizer.json")


class ExportedTowers:
    def __init__(self, export: Path) -> None:
        self._export, self._lock = export, threading.RLock()
        self._requests: dict[str, ov.InferRequest] = {}
        if not all((export / name).is_file() for name in FILES):
            raise damaged(export)
        # Opened now and read later: a version from a remote registry is in a folder that is deleted after loading.
        self._files = {name: (export / name).open("rb") for name in FILES}
        for file in self._files.values():
            weakref.finalize(self, file.close)

    @cached_property
    def tokenizer(self) -> "ClipTokenizer":
        from txst.style.inference.tokenizing import ClipTokenizer

        try:
            return ClipTokenizer(self._read("tokenizer.json").decode())
        except Exception as error:  # the tokenizers library raises nothing narrower
            raise damaged(self._export) from error

    def text_prompt(self, tokens: np.ndarray) -> np.ndarray:
        with self._lock:
            return self._request("text.onnx").infer([tokens])[0][0]

    def painting_prompt(self, painting: Image.Image) -> np.ndarray:
        with self._lock:
            request = self._request("prompt.onnx")
            return request.infer([whole_picture(painting, request.model_inputs[0].shape[1])[None]])[0][0]

    def _request(self, name: str) -> ov.InferRequest:
        if name not in self._requests:
            core = ov.Core()
            try:
                graph = core.read_model(self._read(name))
            except RuntimeError as error:
                raise damaged(self._export) from error
            # Only the weights are rounded. CLIP's activations have outliers, which 8 bits would not hold.
            self._requests[name] = infer_request(core, graph, DYNAMIC_QUANTIZATION_GROUP_SIZE=0)
        return self._requests[name]

    def _read(self, name: str) -> bytes:
        with self._lock:
            self._files[name].seek(0)
            return self._files[name].read()
