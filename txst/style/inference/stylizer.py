"""Painting with a trained model."""

import math
import shutil
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
from PIL import Image

from txst.errors import PromptRemark, UserError
from txst.media.faces import find_faces
from txst.ops.mlflow.locating import champion_uri, locate
from txst.ops.mlflow.servable import parse_uri
from txst.style.images import as_viewed, crop_grid
from txst.style.inference import tiling
from txst.style.inference.controls import (
    BRUSHES,
    MAX_REGIONS,
    Controls,
    Layer,
    as_mask,
    check_fit,
    composed,
    seen_through,
)
from txst.style.inference.engine import LONGEST_CANVAS, Engine, ModelInfo, export_in
from txst.style.inference.enlarging import enlarged
from txst.style.inference.free_text import FreeText, check_length, quoted
from txst.style.inference.steadying import Steadier
from txst.style.prompts.names import NameReader, StyleFinder, UnknownStyle
from txst.style.prompts.notations import parts_of, remark_on
from txst.style.provenance import Provenance, marked

MAX_PIXELS = 100_000_000
MAX_SIDE = 65_500  # JPEG's own limit
MAX_PROMPT_ASPECT = 8
LARGEST_PLAIN_SIDE = 768  # a model with no canvas paints a larger photo at this short side, so that its brushwork shows
FINISHED_SIDE = 1536  # a larger picture is finished at this short side, or at half its own, and then enlarged

EngineName = Literal["auto", "tuned", "plain"]
TextPrompts = str | Sequence[str] | Mapping[str, float]
ImagePrompts = Image.Image | Sequence[Image.Image | tuple[Image.Image, float]]
Regions = Sequence[tuple[Image.Image, TextPrompts]]


class Stylizer:
    """Restyles photos with a trained model. Get one from `Stylizer.load`. Threads may share it.

    `version` is the registered version's number, or None for a model that was never registered.

    Example:
        from PIL import Image
        from txst import Stylizer

        stylizer = Stylizer.load("models:/txst@champion")
        photo = Image.open("photo.jpg")
        stylizer.stylize(photo, "Van Gogh").save("painted.jpg")
        stylizer.stylize(photo, {"Monet": 2, "Van Gogh": 1}, strength=0.8).save("blended.jpg")
    """

    def __init__(self, engine: Engine, version: int | None = None, provenance: Provenance | None = None) -> None:
        self.provenance = provenance or Provenance(None, version)
        self.withdrawal: str | None = None  # a warning, if the version was withdrawn when it was loaded
        self.engine, self.info, self.version = engine, engine.info, version
        self._finder, self._names = StyleFinder(self.info.styles), NameReader(self.info.styles)
        self._free_text = FreeText(self.info, engine.towers, self._names) if engine.towers else None

    @classmethod
    def load(cls, model: str | Path | None = None, engine: EngineName = "auto") -> Self:
        """Load a model, and check its files. A withdrawn version loads with a `WithdrawnModel` warning.

        Args:
            model: An MLflow URI such as `models:/txst@champion`, a model's folder or an export's. By default, the
                champion of the current workspace's `registry.model`, or of `txst` outside a workspace.
            engine: `tuned` runs the export in OpenVINO on the CPU, and `plain` runs the weights in torch. `auto` takes
                `plain` if there is a GPU or the export cannot take every prompt, and else `tuned`.

        Raises:
            UserError: The model cannot be found, is damaged, needs a newer txst, or does not run in that engine.
        """
        if engine not in get_args(EngineName):
            raise UserError(f'The engine must be auto, tuned or plain, not "{engine}".')
        uri = default_model() if model is None else str(model)
        with locate(uri) as stored:
            provenance = Provenance.of_model(stored.folder, parse_uri(uri)[0] if uri.startswith("models:/") else None)
            stylizer = cls(start_engine(stored.folder, engine), stored.version, provenance)
        stylizer.withdrawal = stored.warning
        return stylizer

    @property
    def styles(self) -> list[str]:
        """The names of the styles that the model was trained on."""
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
        keep_colours: float = 0.0,
        mask: Image.Image | None = None,
        regions: Regions = (),
        spare_faces: bool = False,
    ) -> Image.Image:
        """Paint a photo in the style of the prompts.

        Args:
            image: The photo, of at most 100 megapixels.
            style: A style's name or, for a model that takes free text, any text. A list blends evenly, and a mapping
                by its weights, as does a text such as `"Monet:2, Munch:1"`.
            style_image: A painting to imitate, or a list of paintings or of (painting, weight) pairs.
            strength: From 0, the photo itself, to 1.
            seed: Varies the brushwork. The same seed gives the same picture; a server's may differ in its rounding.
            brush: The strokes' size, from 0.5 to 64: 1 paints every pixel, and 2 paints at half size and enlarges.
                By default it suits the photo's size.
            keep_colours: From 0, the style's colours, to 1 or True, the photo's.
            mask: Where to paint: white is painted, black is left as it is, and grey is between. It is scaled to the
                photo, whose proportions it must have.
            regions: Up to 16 pairs of a mask and its own `style`, painted in order over the rest. With these, the
                other prompts may be left out.
            spare_faces: Whether faces keep their skin colour and features.

        Returns:
            An upright RGB picture of the photo's size, or RGBA if the photo has transparency. Its `save` writes XMP
            that names the model, and the photo's author, copyright and resolution. That of a copy, such as `resize`
            returns, does not.

        Raises:
            UserError: For any of the mistakes that `embed` and `paint` refuse, or for a mask that has colours or
                other proportions than the photo.
        """
        options: dict[str, Any] = {"strength": strength, "seed": seed, "brush": brush, "keep_colours": keep_colours}
        controls = self.controls(style, style_image, mask=mask, regions=regions, spare_faces=spare_faces, **options)
        for prompt in (style, *(own for _, own in regions)):
            _warn(self.remarks(prompt))
        _warn(controls.remarks)
        return self.render(image, controls)

    def controls(
        self,
        style: TextPrompts | None = None,
        style_image: ImagePrompts | None = None,
        *,
        mask: Image.Image | None = None,
        regions: Regions = (),
        **options: Any,
    ) -> Controls:
        """Take all of `stylize`'s arguments but the photo, for `render_frames`. It issues no `remarks`."""
        are_pairs = all(isinstance(each, tuple | list) and len(each) == 2 for each in regions)
        if len(regions) > MAX_REGIONS or not are_pairs or any(isinstance(own, Image.Image) for _, own in regions):
            raise UserError(f"Give a list of at most {MAX_REGIONS} regions, each a pair of a mask and its prompt.")
        layers = [Layer(self.embed(own, warn=False), as_mask(region)) for region, own in regions]
        if style or style_image or mask is not None or not regions:
            layers.insert(0, Layer(self.embed(style, style_image, warn=False), None if mask is None else as_mask(mask)))
        return Controls(layers, **options)

    def render(self, image: Image.Image, controls: Controls) -> Image.Image:
        """The picture that `stylize` returns."""
        _require_image(image, "The photo must be a PIL image")
        photo, alpha = _rgb_and_alpha(image, controls.brush)
        faces = find_faces(np.asarray(photo)) if controls.spare_faces else []
        picture = composed(
            photo, (self.brushwork(photo, layer, controls) for layer in controls.layers), controls, faces
        )
        if alpha:
            picture.putalpha(alpha)
        return marked(picture, self.provenance, image)

    def render_frames(self, frames: Iterable[Image.Image], controls: Controls) -> Iterator[Image.Image]:
        """Paint the frames of a video or an animation, one at a time, with strokes that move with the scene.

        The first frame, and the first after a cut or a change of size, is painted as `stylize` paints it.

        Example:
            frames = ImageSequence.Iterator(Image.open("clip.gif"))
            first, *rest = stylizer.render_frames(frames, stylizer.controls("Van Gogh"))
            first.save("painted.webp", append_images=rest, duration=40)

        Raises:
            UserError: A frame is not a PIL image, or is too large.
        """
        steadier = Steadier(controls)
        for image in frames:
            _require_image(image, "A frame must be a PIL image")
            photo, alpha = _rgb_and_alpha(image, controls.brush)
            picture = steadier.picture(photo, [self.brushwork(photo, layer, controls) for layer in controls.layers])
            if alpha:
                picture.putalpha(alpha)
            yield marked(picture, self.provenance, image)

    def brushwork(self, photo: Image.Image, layer: Layer, controls: Controls) -> Image.Image:
        """The network's own painting of a whole RGB photo, at that size."""
        brush = controls.brush or self._brush_for(photo.size)
        pixels = np.asarray(_resized(photo, _shrunk(photo.size, brush)))
        if layer.mask:
            check_fit(layer.mask, photo.size)
            pixels = seen_through(layer.mask, pixels)
        pixels = tiling.paint(self.engine, pixels, layer.embedding, controls.seed)
        if self.info.canvas and brush > 1:
            size = _shrunk(photo.size, max(1, min(2, brush / 2, min(photo.size) / FINISHED_SIDE)))
            pixels = enlarged(self.engine, pixels, size, controls.seed)
        return _resized(Image.fromarray(pixels), photo.size)

    def embed(
        self, style: TextPrompts | None = None, style_image: ImagePrompts | None = None, *, warn: bool = True
    ) -> np.ndarray:
        """Blend prompts into one unit vector, with which `paint` can paint any number of photos.

        Args:
            style: Names or texts, as for `stylize`.
            style_image: Paintings, as for `stylize`.
            warn: Whether to issue each of `remarks` as a `PromptRemark` warning.

        Raises:
            UserError: There is no prompt, a text is empty or too long, a weight is negative or all are 0, a painting
                is over 8 times as long as it is wide, or a model without free text does not know the style.
        """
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
            _warn(self.remarks(style))
        return _unit_sum([embedding * (weight / max(weights)) for embedding, weight in weighted])

    def weights_of(self, style: TextPrompts | None) -> Mapping[str, float]:
        """Return each text of `style` with its weight: `"Monet:2, Munch"` gives `{"Monet": 2, "Munch": 1}`.

        A mapping is returned as it is. Raises `UserError` for a prompt that is not a string.
        """
        if isinstance(style, Mapping):
            return style
        weights: dict[str, float] = {}
        is_free_text = self._free_text.is_free if self._free_text else lambda _: False
        for prompt in [style] if isinstance(style, str) else style or ():
            if not isinstance(prompt, str):
                raise UserError(f"A style is a text, not {type(prompt).__name__}.")
            for text, weight in parts_of(prompt, self._names.is_name, is_free_text):
                weights[text] = weights.get(text, 0) + weight
        return weights

    def remarks(self, style: TextPrompts | None) -> list[str]:
        """Return a sentence for each text of `style` that may not be read as meant, such as a misspelt name.

        Raises `UserError` for a text that is too long or, in an `open` model, empty.
        """
        weights, remarks = self.weights_of(style), list[str]()
        for text, weight in weights.items():
            check_length(text)
            own = self._free_text.remarks(text) if self._free_text else []
            unread = None if own else remark_on(text, len(weights) == 1 and weight != 1, self._finder.count)
            remarks += [f"{quoted(text)}: {unread}"] if unread else own
        return list(dict.fromkeys(remarks))

    def crops_of(self, painting: Image.Image) -> np.ndarray:
        """Return the crops through which a `compact` or `paper` model sees a painting, as uint8 [N, S, S, 3].

        They are the input of such an export's prompt.onnx. Raises `UserError` for a painting that `embed` refuses.
        """
        _check_painting(painting)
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
        """Paint a photo with a vector from `embed`. `strength`, `seed`, `brush` and the result are as in `stylize`.

        Raises:
            UserError: The photo is not a PIL image or is too large, or `strength`, `seed` or `brush` is out of range.
        """
        return self.render(image, Controls([Layer(embedding)], strength, seed, brush))

    def _brush_for(self, size: tuple[int, int]) -> float:
        if self.info.canvas:
            return max(min(size) / self.info.canvas, min(1, max(size) / LONGEST_CANVAS))
        return max(1, min(BRUSHES[1], min(size) / LARGEST_PLAIN_SIDE))

    def _embed_painting(self, painting: Image.Image) -> np.ndarray:
        if not self.engine.towers:
            return self.engine.run("prompt", self.crops_of(painting))[0]
        _check_painting(painting)
        return self.engine.towers.painting_prompt(as_viewed(painting))

    def _embed_text(self, text: str) -> np.ndarray:
        if self._free_text:
            return _unit_sum(self._free_text.embeddings(text))
        check_length(text)
        try:
            return _unit_sum([self.info.embedding(place) for place in self._finder.find(text)])
        except UnknownStyle:
            if not text.strip() or (embedding := self.engine.text_prompt(text)) is None:
                raise
            return embedding


def default_model() -> str:
    return champion_uri("retrain", "txst")


def check_prompts(stylizer: Stylizer, painting: Image.Image) -> list[np.ndarray]:
    """Embeds a prompt of each kind, because an open model's towers are only loaded when a prompt needs them."""
    embeddings = [stylizer.info.embedding(0)]
    if stylizer.info.open:
        embeddings += [stylizer.embed("a quick sketch", warn=False), stylizer.embed(style_image=painting)]
    if not np.isfinite(embeddings).all():
        raise UserError("The embeddings of its prompts are not finite numbers.")
    return embeddings


def start_engine(folder: Path, engine: EngineName = "auto") -> Engine:
    """For a model's folder or an export's, whose files the caller has checked."""
    export = export_in(folder)
    if engine == "auto" and export != folder and find_spec("torch"):
        # An export with no prompt.onnx lacks a pretrained CLIP, which free text and style images need.
        engine = "tuned" if (export / "prompt.onnx").is_file() and not _has_gpu() else "plain"
    if engine == "plain":
        if export == folder:
            raise UserError(f"{folder} is an export, which only the tuned engine runs.")
        from txst.style.inference.plain import PlainEngine
        from txst.style.model.painter import Painter

        towers = None
        # An open model's weights hold no CLIP, so this engine too takes it from the export, and needs no model hub.
        if (export / "text.onnx").is_file() and ModelInfo.read(export).open:
            from txst.style.inference.exported_towers import ExportedTowers

            towers = ExportedTowers(export)
        return PlainEngine(Painter.load(folder), towers=towers)
    if not export.is_dir():
        raise UserError(f"{folder} has no export for the tuned engine. Make one with: txst export -o DIR")
    from txst.style.inference.tuned import TunedEngine

    return TunedEngine(export)


def _has_gpu() -> bool:
    if not shutil.which("nvidia-smi"):  # avoids importing torch on machines with no GPU
        return False
    import torch

    return torch.cuda.is_available()


def _warn(remarks: Iterable[str]) -> None:
    for remark in remarks:
        warnings.warn(remark, PromptRemark, stacklevel=3)


def _require_image(value: object, expected: str) -> None:
    if not isinstance(value, Image.Image):
        raise UserError(f"{expected}, not {type(value).__name__}. Open a file with PIL.Image.open.")


def _rgb_and_alpha(image: Image.Image, brush: float | None) -> tuple[Image.Image, Image.Image | None]:
    """The photo as it is viewed. One that is too large for the brush is refused before it is decoded."""
    check_size(image.size, brush)
    photo = as_viewed(image, keep_alpha=True)
    return (photo.convert("RGB"), photo.getchannel("A")) if photo.mode == "RGBA" else (photo, None)


def can_be_style_image(painting: Image.Image) -> bool:
    return 0 < max(painting.size) <= MAX_PROMPT_ASPECT * min(painting.size)


def _check_painting(painting: Image.Image) -> None:
    _require_image(painting, "style_image takes a PIL image, or a list of images or of (image, weight) pairs")
    if not can_be_style_image(painting):
        raise UserError(f"A style image may be at most {MAX_PROMPT_ASPECT} times as long as it is wide. Crop it.")


def check_size(size: tuple[int, int], brush: float | None) -> None:
    most = MAX_PIXELS * min(1, brush or 1) ** 2
    if not 0 < math.prod(size) <= most or max(size) > MAX_SIDE:
        limit = f"{most / 10**6:g} megapixels and {MAX_SIDE:,} pixels a side"
        raise UserError(f"The photo is {size[0]} x {size[1]}; the limit is {limit}.")


def _shrunk(size: tuple[int, int], times: float) -> tuple[int, int]:
    return max(1, round(size[0] / times)), max(1, round(size[1] / times))


def _resized(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    return picture if picture.size == size else picture.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)


def _unit_sum(embeddings: list[np.ndarray]) -> np.ndarray:
    total = np.asarray(np.sum(embeddings, axis=0), np.float32)
    return total / max(float(np.linalg.norm(total)), 1e-12)
