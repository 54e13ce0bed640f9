"""Writing a model as ONNX: whole for any runtime, as a tile in int8 for the tuned engine, and an open one's towers."""

import copy
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from txst.style.export import quantizing
from txst.style.inference.engine import MAX_INT8_ERROR
from txst.style.inference.graphs import Finish, PaintingPrompt, Prompt, TextPrompt, Tile, Whole, WholeOnCanvas
from txst.style.inference.plain import TorchTowers, model_info
from txst.style.inference.rewrites import rewritten
from txst.style.model.clip import FittedClip
from txst.style.model.painter import Painter

OPSET = 17
CALIBRATION_PICTURES = 32
CALIBRATION_SIDE = 160
# An open model is asked for styles far from its trained ones, and the int8 ranges must hold those too.
CALIBRATION_TEXTS = (
    "a line drawing",
    "high contrast black linocut",
    "vivid screen print",
    "fluorescent graffiti",
    "pale white silk painting",
    "jewels",
    "nocturnal oil painting",
    "lava",
)


@torch.no_grad()
def export(painter: Painter, out: Path, photos: Sequence[Image.Image] = ()) -> None:
    """`photos` calibrate the int8 ranges of each layer's input. Without any, the tile stays in fp32."""
    info, embedding, size = model_info(painter), painter.space.style_embeddings[:1], painter.crops.size
    out.mkdir(parents=True, exist_ok=True)
    noise, sides = torch.zeros(1, 1, 64, 96), {2: "height", 3: "width"}
    inputs = {"photo": torch.zeros(1, 3, 64, 96), "embedding": embedding, "noise": noise}
    dynamic = {name: {0: "batch"} | sides for name in ("photo", "noise", "painted")} | {"embedding": {0: "batch"}}
    _write((WholeOnCanvas if info.canvas else Whole)(painter), out / "model.onnx", inputs, ["painted"], dynamic)

    tile = Tile(copy.deepcopy(painter))
    tile.painter.network = rewritten(painter.network)
    free_prompts = _export_towers(painter, out) if info.open else []
    if photos:
        rounded, info.int8_error = quantizing.in_int8(tile, _calibration(tile, photos, free_prompts))
        tile = rounded if info.int8_error <= MAX_INT8_ERROR else tile
    pixels, share = torch.zeros(1, 64, 96, 3, dtype=torch.uint8), torch.zeros(1)
    inputs = {"pixels": pixels, "embedding": embedding, "noise": noise, "given": tile.no_moments(), "share": share}
    if painter.network.has_motifs:
        inputs["origin"] = torch.zeros(2, dtype=torch.long)
    dynamic = {name: {1: "height", 2: "width"} for name in ("pixels", "painted")} | {"noise": sides}
    _write(tile, out / "tile.onnx", inputs, ["painted", "moments"], dynamic)

    if info.canvas:
        inputs = {"canvas": pixels.permute(0, 3, 1, 2), "noise": torch.zeros(1, 1, 128, 192)}
        inputs |= {"rows": torch.arange(40.0), "columns": torch.arange(50.0), "scale": torch.ones(1)}
        axes = {"canvas": sides, "noise": {2: "twice_height", 3: "twice_width"}, "rows": [0], "columns": [0]}
        _write(Finish(), out / "finish.onnx", inputs, ["painted"], axes)
    if isinstance(painter.space, FittedClip):
        crops = torch.zeros(2, size, size, 3, dtype=torch.uint8)
        _write(Prompt(painter), out / "prompt.onnx", {"crops": crops}, ["embedding"], {"crops": {0: "crops"}})
    info.takes_free_text = info.open  # the `paper` profile's CLIP stays in its weights
    (out / "styles.json").write_text(info.model_dump_json(), encoding="utf-8")


def _export_towers(painter: Painter, out: Path) -> list[Tensor]:
    """Writes an open model's tokenizer and towers, and returns the prompts [1, D] of `CALIBRATION_TEXTS`."""
    tokenizer, towers = TorchTowers(painter).tokenizer, painter.open_space.towers()
    (out / "tokenizer.json").write_text(tokenizer.definition, encoding="utf-8")
    wordings = painter.open_space.wordings
    texts = [torch.tensor(tokenizer([wording.format(text) for wording in wordings])) for text in CALIBRATION_TEXTS]
    rounded, pixels = quantizing.with_int8_weights(towers), torch.zeros(1, towers.side, towers.side, 3).byte()
    dynamic = {"tokens": {0: "wordings", 1: "length"}}
    # Constant folding would multiply the 8-bit weights out into fp32 again.
    _write(TextPrompt(painter, rounded), out / "text.onnx", {"tokens": texts[0]}, ["embedding"], dynamic, fold=False)
    _write(PaintingPrompt(painter, rounded), out / "prompt.onnx", {"pixels": pixels}, ["embedding"], {}, fold=False)
    return list(map(TextPrompt(painter, towers), texts))


def _calibration(tile: Tile, photos: Sequence[Image.Image], free_prompts: list[Tensor]) -> list[tuple[Tensor, ...]]:
    embeddings = torch.cat([tile.painter.space.style_embeddings, *free_prompts])
    random, side = np.random.default_rng(0), CALIBRATION_SIDE
    count = min(8 * CALIBRATION_PICTURES, max(CALIBRATION_PICTURES, len(embeddings)))
    return [
        (
            torch.tensor(np.asarray(ImageOps.fit(photos[turn % len(photos)], (side, side))))[None],
            embeddings[turn * len(embeddings) // count][None],
            torch.from_numpy(random.standard_normal((1, 1, side, side), dtype=np.float32)),
            tile.no_moments(),
            torch.zeros(1),
        )
        for turn in range(count)
    ]


def _write(
    graph: nn.Module, path: Path, inputs: dict[str, Tensor], outputs: list[str], dynamic: dict, *, fold: bool = True
) -> None:
    # By tracing: the newer exporter takes ten times as long, and does not know fake quantization.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            graph,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=dynamic,
            opset_version=OPSET,
            do_constant_folding=fold,
            dynamo=False,
        )
