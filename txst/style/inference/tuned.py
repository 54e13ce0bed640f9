"""An export, run by OpenVINO on the CPU."""

import threading
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from txst.errors import UserError
from txst.style.inference.engine import Engine, ModelInfo
from txst.style.inference.exported_towers import ExportedTowers
from txst.style.inference.runtime import CONFIGURATION, CORE, damaged, infer_request, ov
from txst.style.inference.tiling import padded

# A graph that is compiled for one size runs in two thirds of the time, but compiling takes seconds. So only the
# canvases of cameras' photos get one. The choice follows from the size alone, because the two graphs round differently.
CAMERA_ASPECTS = (1, 4 / 3, 3 / 2, 16 / 9)
LEAST_FIXED_CANVAS = 256  # a smaller one is painted too quickly to repay the compiling


class TunedEngine(Engine):
    def __init__(self, export: Path) -> None:
        self.info, self._lock = ModelInfo.read(export), threading.Lock()
        self.towers = ExportedTowers(export) if self.info.open else None
        try:
            tile = CORE.read_model(export / "tile.onnx")
            self._models = {"tile": tile}
            if self.info.canvas:
                self._models["finish"] = CORE.read_model(export / "finish.onnx")
            if not self.towers and (export / "prompt.onnx").exists():
                self._models["prompt"] = CORE.read_model(export / "prompt.onnx")
        except RuntimeError as error:
            raise damaged(export) from error
        self.no_moments = np.zeros(tile.input("given").shape, np.float32)
        self._takes_origin = any("origin" in port.names for port in tile.inputs)
        self.releases_memory = False  # whether to free the activations after each picture, which costs time
        self._fixed_sizes = _camera_sizes(self.info)
        self._requests: dict[tuple[str, tuple[int, ...] | None], ov.InferRequest] = {}
        self._streams: dict[str, SimpleQueue[ov.InferRequest]] = {}

    def share_cores(self, workers: int) -> None:
        """For a server. Concurrent tiles then get a share of the cores each, which raises the throughput."""
        for name in self._models.keys() & {"tile", "finish"} if workers > 1 else ():
            compiled = CORE.compile_model(self._models[name], "CPU", CONFIGURATION | {"NUM_STREAMS": str(workers)})
            streams: SimpleQueue[ov.InferRequest] = SimpleQueue()
            for _ in range(workers):
                streams.put(compiled.create_infer_request())
            with self._lock:
                self._streams[name] = streams
                self._requests = {key: request for key, request in self._requests.items() if key[0] != name}

    def run(self, graph: str, *inputs: np.ndarray) -> np.ndarray:
        if graph == "tile" and not self._takes_origin:
            inputs = inputs[:-1]
        elif graph == "prompt" and graph not in self._models:
            raise UserError("This export takes its styles by name only. For a style image, load the registered model.")
        elif graph == "moments":
            with self._lock:
                if graph not in self._models:
                    tile = self._models["tile"].clone()
                    self._models[graph] = ov.Model([tile.get_results()[1]], tile.get_parameters()[:1])
        return self._infer(graph, inputs)

    def _infer(self, name: str, inputs: tuple[np.ndarray, ...]) -> np.ndarray:
        """A request owns its buffers, so one thread at a time may use it. `share_cores` makes one for each worker."""
        if streams := self._streams.get(name):
            request = streams.get()
            try:
                return request.infer(inputs, share_inputs=True)[0]
            finally:
                streams.put(request)
        size = inputs[0].shape[1:3]
        key = name, size if name == "tile" and size in self._fixed_sizes else None
        with self._lock:
            if key not in self._requests:
                graph = self._models[name]
                if key[1]:
                    graph = graph.clone()
                    graph.reshape({place: list(array.shape) for place, array in enumerate(inputs)})
                # On a single core, OpenVINO's fusing of small operations crashes on the prompt's graph.
                settings = {"SNIPPETS_MODE": "DISABLE"} if name == "prompt" else {}
                self._requests[key] = infer_request(graph, **settings)
            output = self._requests[key].infer(inputs, share_inputs=True)[0]
            if self.releases_memory:
                self._requests[key].get_compiled_model().release_memory()
            return output


def _camera_sizes(info: ModelInfo) -> set[tuple[int, ...]]:
    """The heights and widths of the canvases of `CAMERA_ASPECTS` with their margins, in landscape and portrait."""
    if not info.canvas or info.canvas < LEAST_FIXED_CANVAS:
        return set()
    short, *_ = sides = [len(padded(round(info.canvas * aspect), info.stride)) for aspect in CAMERA_ASPECTS]
    return {(short, side) for side in sides} | {(side, short) for side in sides}
