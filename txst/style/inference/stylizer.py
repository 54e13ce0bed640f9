"""Painting with a trained model."""

import math
import shutil
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
from PIL import Image

from txst.errors import PromptRemark, UserError
from txst.ops.mlflow.locating import champion_uri, locate
from txst.style.images import as_viewed, crop_grid
from txst.style.inference import tiling
from txst.style.inference.engine import LONGEST_CANVAS, Engine, ModelInfo, PromptTowers
from txst.style.inference.enlarging import enlarged
from txst.style.inference.free_text import FreeText
from txst.style.prompts.names import StyleFinder, UnknownStyle
from txst.style.prompts.weights import weighted_parts

CHAMPION = "models:/txst@champion"
MAX_PIXELS = 100_000_000
MAX_SIDE = 65_500  # JPEG's own limit
MAX_PROMPT_CHARACTERS = 1000
MAX_PROMPT_ASPECT = 8
BRUSHES = (0.5, 64)
LARGEST_PLAIN_SIDE = 768  # a model with no canvas paints a larger photo at this short side, so that its brushwork shows
FINISHED_SIDE = 1536  # a larger picture is finished at this short side, or at half its own, and then enlarged

EngineName = Literal["auto", "tuned", "plain"]
TextPrompts = str | Sequence[str] | Mapping[str, float]
ImagePrompts = Image.Image | Sequence[Image.Image | tuple[Image.Image, float]]


class Stylizer:
    """Threads may share one."""

    def __init__(self, engine: Engine, version: int | None = None) -> None:
        self.withdrawal: str | None = None  # a warning, if the version was withdrawn when it was loaded
        self.engine, self.info, self.version = engine, engine.info, version
        self._finder = StyleFinder(self.info.styles)
        self._free_text = FreeText(self.info, engine.towers) if engine.towers else None

    @classmethod
    def load(cls, model: str | Path | None = None, engine: EngineName = "auto") -> Self:
        """From an MLflow URI such as `models:/txst@champion`, a model's folder or an export's.

        By default it is the champion, in a workspace that of its `registry.model`.
        """
        if engine not in get_args(EngineName):
            raise UserError(f'The engine must be auto, tuned or plain, not "{engine}".')
        with locate(champion_uri("retrain", "txst") if model is None else str(model)) as stored:
            stylizer = cls.of_folder(stored.folder, stored.version, engine)
        stylizer.withdrawal = stored.warning
        return stylizer

    @classmethod
    def of_folder(cls, folder: Path, version: int | None, engine: EngineName = "auto") -> Self:
        """For a caller that has checked the files."""
        return cls(_start(folder, engine), version)

    @property
    def styles(self) -> list[str]:
        return [style.name for style in self.info.styles]

    def stylize(
        self,
        image: Image.Image,
        style: TextPrompts | None = None,
        *,
        style_image: ImagePrompts | None = None,
        strength: float = 1.0,
        seed: int = 0,
        brush: float | None = None,
    ) -> Image.Image:
        """The image, upright and at its size, in the style of the prompts. Several prompts blend, by their weights.

        `brush` scales the strokes: 1 paints every pixel, 2 paints at half size and enlarges. None suits it to the size.
        """
        embedding = self.embed(style, style_image, warn=False)
        self._warn(style)
        return self.paint(image, embedding, strength=strength, seed=seed, brush=brush)

    def embed(
        self, style: TextPrompts | None = None, style_image: ImagePrompts | None = None, *, warn: bool = True
    ) -> np.ndarray:
        """The prompts as one unit embedding, for `paint`. With `warn`, each of `remarks` is issued as a warning."""
        texts = self.weights_of(style)
        images = [style_image] if isinstance(style_image, Image.Image | Path) else style_image or ()
        weighted = [(self._embed_text(text), weight) for text, weight in texts.items()]
        for prompt in images:
            picture, weight = prompt if isinstance(prompt, tuple) else (prompt, 1.0)
            weighted.append((self._embed_painting(picture), weight))
        if not weighted:
            raise UserError(f'Give a style or a style image, such as "{self.styles[0]}".')
        weights = [weight for _, weight in weighted]
        if not all(math.isfinite(weight) and weight >= 0 for weight in weights) or not any(weights):
            raise UserError("A prompt's weight must be 0 or more, and at least one must be above 0.")
        if warn:
            self._warn(style)
        return _direction([embedding * (weight / max(weights)) for embedding, weight in weighted])

    def weights_of(self, style: TextPrompts | None) -> Mapping[str, float]:
        """Each text with its weight. A mapping's texts are taken as they are."""
        if isinstance(style, Mapping):
            return style
        weights: dict[str, float] = {}
        for prompt in [style] if isinstance(style, str) else style or ():
            if not isinstance(prompt, str):
                raise UserError(f"A style is a text, not {type(prompt).__name__}.")
            for text, weight in weighted_parts(prompt, self._free_text.is_free if self._free_text else lambda _: False):
                weights[text] = weights.get(text, 0) + weight
        return weights

    def remarks(self, style: TextPrompts | None) -> list[str]:
        """Where an open model reads these prompts otherwise than they may be meant. Other models have no remarks."""
        if not self._free_text:
            return []
        return list(
            dict.fromkeys(remark for text in self.weights_of(style) for remark in self._free_text.remarks(text))
        )

    def crops_of(self, painting: Image.Image) -> np.ndarray:
        _check_aspect(painting)
        return crop_grid(as_viewed(painting), self.info.crops.painting_side, self.info.crops.size)

    def paint(
        self,
        image: Image.Image,
        embedding: np.ndarray,
        *,
        strength: float = 1.0,
        seed: int = 0,
        brush: float | None = None,
    ) -> Image.Image:
        _require_image(image, "The photo must be a PIL image")
        _check(image.size, strength, seed, 1 if brush is None else brush)
        brush = brush or self._brush_for(image.size)
        photo = as_viewed(image, keep_alpha=True)
        alpha = photo.getchannel("A") if photo.mode == "RGBA" else None
        photo = photo.convert("RGB") if alpha else photo
        pixels = tiling.paint(self.engine, np.asarray(_resized(photo, _shrunk(photo.size, brush))), embedding, seed)
        if self.info.canvas and brush > 1:
            size = _shrunk(photo.size, max(1, min(2, brush / 2, min(photo.size) / FINISHED_SIDE)))
            pixels = enlarged(self.engine, pixels, size, seed)
        painted = _resized(Image.fromarray(pixels), photo.size)
        result = painted if strength == 1 else Image.blend(photo, painted, strength)
        if alpha:
            result.putalpha(alpha)
        return result

    def _brush_for(self, size: tuple[int, int]) -> float:
        if self.info.canvas:
            return max(min(size) / self.info.canvas, min(1, max(size) / LONGEST_CANVAS))
        return max(1, min(BRUSHES[1], min(size) / LARGEST_PLAIN_SIDE))

    def _warn(self, style: TextPrompts | None) -> None:
        for remark in self.remarks(style):
            warnings.warn(remark, PromptRemark, stacklevel=3)

    def _embed_painting(self, painting: Image.Image) -> np.ndarray:
        _require_image(painting, "style_image takes a PIL image, or a list of images or of (image, weight) pairs")
        if not self.engine.towers:
            return self.engine.image_prompt(self.crops_of(painting))
        _check_aspect(painting)
        return self.engine.towers.painting_prompt(as_viewed(painting))

    def _embed_text(self, text: str) -> np.ndarray:
        if self._free_text:
            return _direction(self._free_text.embeddings(text))
        if len(text) > MAX_PROMPT_CHARACTERS:
            raise UserError(f"A prompt may have at most {MAX_PROMPT_CHARACTERS} characters.")
        try:
            return _direction([self.info.embedding(place) for place in self._finder.find(text)])
        except UnknownStyle:
            if not text.strip() or (embedding := self.engine.text_prompt(text)) is None:
                raise
            return embedding


def _start(folder: Path, engine: EngineName) -> Engine:
    export = folder if (folder / "styles.json").is_file() else folder / "export"
    if engine == "auto" and export != folder and find_spec("torch"):
        # An export with no prompt.onnx lacks a pretrained CLIP, which free text and style images need.
        engine = "tuned" if (export / "prompt.onnx").is_file() and not _has_gpu() else "plain"
    if engine == "plain":
        if export == folder:
            raise UserError(f"{folder} is an export, which only the tuned engine runs.")
        from txst.style.inference.plain import PlainEngine
        from txst.style.model.painter import Painter

        return PlainEngine(Painter.load(folder), towers=_exported_towers(export))
    if not export.is_dir():
        raise UserError(f"{folder} has no export for the tuned engine. Make one with: txst export -o DIR")
    from txst.style.inference.tuned import TunedEngine

    return TunedEngine(export)


def _exported_towers(export: Path) -> PromptTowers | None:
    """An open model's weights hold no CLIP, so the plain engine too takes it from the export, and needs no hub."""
    if not ((export / "text.onnx").is_file() and ModelInfo.read(export).open):
        return None
    from txst.style.inference.exported_towers import ExportedTowers

    return ExportedTowers(export)


def _has_gpu() -> bool:
    if not shutil.which("nvidia-smi"):  # avoids importing torch on machines with no GPU
        return False
    import torch

    return torch.cuda.is_available()


def _require_image(given: object, expected: str) -> None:
    if not isinstance(given, Image.Image):
        raise UserError(f"{expected}, not {type(given).__name__}. Open a file with PIL.Image.open.")


def _check_aspect(painting: Image.Image) -> None:
    if not 0 < max(painting.size) <= MAX_PROMPT_ASPECT * min(painting.size):
        raise UserError(f"A style image may be at most {MAX_PROMPT_ASPECT} times as long as it is wide. Crop it.")


def _check(size: tuple[int, int], strength: float, seed: int, brush: float) -> None:
    if not 0 <= strength <= 1:
        raise UserError(f"The strength must be from 0 (the photo) to 1, not {strength}.")
    if seed < 0:
        raise UserError(f"The seed must be 0 or more, not {seed}.")
    if not BRUSHES[0] <= brush <= BRUSHES[1]:
        raise UserError(f"The brush must be from {BRUSHES[0]} to {BRUSHES[1]}, not {brush}.")
    if not 0 < math.prod(size) <= MAX_PIXELS * min(1, brush) ** 2 or max(size) > MAX_SIDE:
        limit = f"{MAX_PIXELS * min(1, brush) ** 2 / 10**6:g} megapixels and {MAX_SIDE:,} pixels a side"
        raise UserError(f"The photo is {size[0]} x {size[1]}; the limit is {limit}.")


def _shrunk(size: tuple[int, int], times: float) -> tuple[int, int]:
    return max(1, round(size[0] / times)), max(1, round(size[1] / times))


def _resized(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    return picture if picture.size == size else picture.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)


def _direction(embeddings: list[np.ndarray]) -> np.ndarray:
    total = np.asarray(np.sum(embeddings, axis=0), np.float32)
    return total / max(float(np.linalg.norm(total)), 1e-12)
