"""An open export's text and image towers, each read and compiled when a prompt first needs it.

A tower runs in two parts: CLIP itself, and the version's own head. CLIP is frozen and is most of a version's memory,
so all loaded versions share it.
"""

import hashlib
import threading
import weakref
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from txst.style.images import whole_picture
from txst.style.inference.runtime import CORE, damaged, infer_request, ov

if TYPE_CHECKING:
    from txst.style.prompts.tokenizing import ClipTokenizer

FILES = ("text.onnx", "prompt.onnx", "tokenizer.json")
CLIP_LAYERS = ("/visual/", "/ln_final/")  # the last node that is named so ends CLIP's part
# Only the weights are rounded. CLIP's activations have outliers, which 8 bits would not hold.
SETTINGS = {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}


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

    def _tower(self, name: str) -> "Tower":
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


class _Clip:
    def __init__(self, graph: ov.Model) -> None:
        _slice_before_scaling(graph)
        self.request, self.lock = infer_request(graph, **SETTINGS), threading.Lock()


_loaded: weakref.WeakValueDictionary[str, _Clip] = weakref.WeakValueDictionary()  # by the hash of its weights


class Tower:
    """One thread at a time may use it."""

    def __init__(self, graph: ov.Model) -> None:
        self.input_shape = graph.input().get_partial_shape()
        last = [node for node in graph.get_ordered_ops() if node.get_friendly_name().startswith(CLIP_LAYERS)][-1]
        readers, features = last.output(0).get_target_inputs(), last.output(0)
        clip = ov.Model([features], graph.get_parameters()).clone()
        head_input = ov.opset13.parameter(features.get_partial_shape(), features.get_element_type())
        for reader in readers:
            reader.replace_source_output(head_input.output(0))
        self._head = infer_request(ov.Model(graph.get_results(), [*graph.get_parameters(), head_input]), **SETTINGS)
        key = _hash_of(clip)
        self._clip = _loaded[key] = _loaded.get(key) or _Clip(clip)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        with self._clip.lock:
            features = self._clip.request.infer([inputs])[0]
        return self._head.infer([inputs, features])[0][0]


def _hash_of(graph: ov.Model) -> str:
    total = hashlib.sha256()
    for node in graph.get_ordered_ops():
        total.update(node.get_type_name().encode())
        total.update(node.data.tobytes() if node.get_type_name() == "Constant" else b"")
    return total.hexdigest()


def _slice_before_scaling(graph: ov.Model) -> None:
    """Attention cuts one int8 matrix in three after scaling it, and OpenVINO would keep each third in fp32."""
    cuts = [node for node in graph.get_ordered_ops() if node.get_type_name() == "Slice" and _int8_parts(node)]
    if not cuts:
        return
    bounds = ov.Model([cut.input_value(place) for cut in cuts for place in (1, 2)], [])
    values = [int(value[0]) for value in infer_request(bounds.clone()).infer().to_tuple()]
    for cut, start, end in zip(cuts, values[::2], values[1::2], strict=True):
        levels, steps = (ov.opset13.constant(part[start:end].copy()) for part in _int8_parts(cut))
        cut.output(0).replace(ov.opset13.multiply(ov.opset13.convert(levels, "f32"), steps).output(0))


def _int8_parts(node: ov.Node) -> tuple[np.ndarray, ...]:
    """The levels and the steps of the matrix that it reads, if it reads one."""
    if (product := node.input_value(0).get_node()).get_type_name() != "Multiply":
        return ()
    converted, steps = (value.get_node() for value in product.input_values())
    if (converted.get_type_name(), steps.get_type_name()) != ("Convert", "Constant"):
        return ()
    levels = converted.input_value(0).get_node()
    return (levels.data, steps.data) if levels.get_type_name() == "Constant" else ()
