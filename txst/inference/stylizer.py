"""Painting with a trained model."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from txst.config import Runtime
from txst.errors import UserError
from txst.images import as_viewed
from txst.inference.locating import CHAMPION, model_folder
from txst.model.clip import PretrainedClip, prompts_for
from txst.model.encoder import statistics
from txst.model.hardware import AUTOMATIC, Hardware
from txst.model.painter import Painter
from txst.model.pixels import crop_grid, to_image, to_tensor
from txst.names import Style
from txst.prompts import StyleFinder, UnknownStyle

MAX_PIXELS = 25_000_000
MAX_PROMPT_CHARACTERS = 1000
MAX_PROMPT_ASPECT = 8
MARGIN = 16  # mirrored pixels around the photo, which take the mark that zero padding leaves at an edge

TextPrompts = str | Sequence[str] | Mapping[str, float]
ImagePrompts = Image.Image | Sequence[Image.Image | tuple[Image.Image, float]]


class Stylizer:
    def __init__(self, painter: Painter, runtime: Runtime = AUTOMATIC) -> None:
        self.painter, self.hardware = painter.eval(), Hardware.choose(runtime)
        self.hardware.place(painter)
        self._finder = StyleFinder(painter.space.styles)

    @classmethod
    def load(cls, model: str | Path = CHAMPION) -> Self:
        """From an MLflow URI such as `models:/txst@champion`, or a model's folder."""
        with model_folder(str(model)) as folder:
            return cls(Painter.load(folder))

    @property
    def styles(self) -> list[str]:
        return [style.name for style in self.painter.space.styles]

    def stylize(
        self,
        image: Image.Image,
        style: TextPrompts | None = None,
        *,
        style_image: ImagePrompts | None = None,
        strength: float = 1.0,
        seed: int = 0,
    ) -> Image.Image:
        """The image, upright and at its size, in the style of the prompts. Several prompts blend, by their weights."""
        return self.paint(image, self.embed(style, style_image), strength=strength, seed=seed)

    def embed(self, style: TextPrompts | None = None, style_image: ImagePrompts | None = None) -> Tensor:
        """The prompts as one unit embedding, for `paint`."""
        texts = [style] if isinstance(style, str) else style or ()
        images = [style_image] if isinstance(style_image, Image.Image) else style_image or ()
        weighted = [(self._embed_text(text), texts[text] if isinstance(texts, Mapping) else 1.0) for text in texts]
        for prompt in images:
            picture, weight = prompt if isinstance(prompt, tuple) else (prompt, 1.0)
            weighted.append((self.painter.space.image_prompt(self.embed_image(picture)[None])[0], weight))
        if not weighted:
            raise UserError(f'Give a style or a style image, such as "{self.styles[0]}".')
        weights = [weight for _, weight in weighted]
        if not all(math.isfinite(weight) and weight >= 0 for weight in weights) or not any(weights):
            raise UserError("A prompt's weight must be 0 or more, and at least one must be above 0.")
        return F.normalize(
            torch.stack([embedding * (weight / max(weights)) for embedding, weight in weighted]).sum(0), dim=0
        )

    @torch.no_grad()
    def embed_image(self, image: Image.Image) -> Tensor:
        picture = as_viewed(image)
        if max(picture.size) > MAX_PROMPT_ASPECT * min(picture.size):
            raise UserError(f"A style image may be at most {MAX_PROMPT_ASPECT} times as long as it is wide. Crop it.")
        crops, space = crop_grid(picture, self.painter.crops).to(self.hardware.device), self.painter.space
        with self.hardware.autocast():
            features = space.image_features(crops, statistics(self.painter.encoder(crops)))
        return space.project(features.mean(0, keepdim=True))[0]

    @torch.no_grad()
    def paint(self, image: Image.Image, embedding: Tensor, *, strength: float = 1.0, seed: int = 0) -> Image.Image:
        if not 0 <= strength <= 1:
            raise UserError(f"The strength must be from 0 (the photo) to 1, not {strength}.")
        if seed < 0:
            raise UserError(f"The seed must be 0 or more, not {seed}.")
        if not 0 < image.width * image.height <= MAX_PIXELS:
            raise UserError(
                f"The photo is {image.width} x {image.height}; the limit is {MAX_PIXELS // 10**6} megapixels."
            )
        picture = as_viewed(image, keep_alpha=True)
        (width, height), stride = picture.size, self.painter.network.strides[0]
        margins = [(MARGIN, MARGIN + -side % stride) for side in (height, width)]
        photo = to_tensor([np.pad(np.asarray(picture)[..., :3], [*margins, (0, 0)], mode="symmetric")])
        noise = torch.from_numpy(
            np.random.default_rng(seed).standard_normal((1, 1, *photo.shape[2:]), dtype=np.float32)
        )
        with self.hardware.autocast():
            painted = self.painter(photo.to(self.hardware.device), embedding[None], noise.to(self.hardware.device))
        if not painted.sum().isfinite():
            raise UserError("The model paints values that are not finite; its weights are damaged.")
        result = to_image(photo.lerp(painted.cpu(), strength)[0, :, MARGIN : MARGIN + height, MARGIN : MARGIN + width])
        if picture.mode == "RGBA":
            result.putalpha(picture.getchannel("A"))
        return result

    def _embed_text(self, text: str) -> Tensor:
        if len(text) > MAX_PROMPT_CHARACTERS:
            raise UserError(f"A prompt may have at most {MAX_PROMPT_CHARACTERS} characters.")
        space = self.painter.space
        try:
            return F.normalize(space.style_embeddings[self._finder.find(text)].sum(0), dim=0)
        except UnknownStyle:
            if not isinstance(space, PretrainedClip) or not text.strip():
                raise
            return space.embed_text(prompts_for(Style(name=text)))
