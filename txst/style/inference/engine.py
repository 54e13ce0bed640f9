"""What a `Stylizer` needs of a model, whichever library runs it. Arrays are NumPy's, so that torch is not imported."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol, Self

import numpy as np
from PIL import Image
from pydantic import BaseModel

from txst.errors import REPAIR_A_MODEL, UserError, report_corruption
from txst.style.config import Crops
from txst.style.names import Style

if TYPE_CHECKING:
    from txst.style.prompts.tokenizing import ClipTokenizer

# An export has the lowest format that describes it. A txst that knows only lower ones would paint it wrongly.
EXPORT_FORMAT, OPEN_EXPORT_FORMAT, CANVAS_EXPORT_FORMAT = 1, 2, 3
LONGEST_CANVAS = 2048  # a thin strip is enlarged no further than this to reach the canvas's short side
MAX_INT8_ERROR = 6.0  # mean difference from the fp32 picture, in levels of 255
MARGIN = 16  # mirrored pixels around the photo, which absorb the artefacts of zero padding and are cropped off


class ModelInfo(BaseModel):
    """An export's styles.json."""

    format: int = EXPORT_FORMAT
    stride: int  # a tile's sides are multiples of it
    crops: Crops
    styles: tuple[Style, ...]
    embeddings: dict[str, list[float]]  # by style name
    takes_free_text: bool = False
    open: bool = False  # whether the export holds CLIP's towers, which read every prompt that is not just names
    wordings: tuple[str, ...] = ()  # the templates that an open model puts a free text into
    canvas: int | None = None  # the short side at which a network with strokes paints, before the fine pass
    int8_error: float | None = None  # in levels of 255; the tile stays in fp32 if this is over MAX_INT8_ERROR

    @classmethod
    def read(cls, folder: Path) -> Self:
        with report_corruption(path := folder / "styles.json", REPAIR_A_MODEL):
            info = cls.model_validate_json(path.read_bytes())
        if info.format > CANVAS_EXPORT_FORMAT:
            raise UserError(f"{folder} is in export format {info.format}; upgrade txst to open it.")
        return info

    def embedding(self, place: int) -> np.ndarray:
        return np.array(self.embeddings[self.styles[place].name], np.float32)


class PromptTowers(Protocol):
    """CLIP's towers, each followed by an open model's map from a CLIP embedding to a prompt."""

    @property
    def tokenizer(self) -> "ClipTokenizer": ...

    def text_prompt(self, tokens: np.ndarray) -> np.ndarray:
        """One text in each of its wordings, int64 [W, L] -> its embedding."""

    def painting_prompt(self, painting: Image.Image) -> np.ndarray:
        """An RGB picture of any size -> its embedding."""


class Engine(ABC):
    """Runs the graphs of graphs.py: in torch, or from an export in OpenVINO."""

    info: ModelInfo
    towers: PromptTowers | None  # an open model's, which take the place of the graph "prompt" and of `text_prompt`
    no_moments: np.ndarray  # zeros, in the shape of the moments

    @abstractmethod
    def run(self, graph: Literal["tile", "moments", "finish", "prompt"], *inputs: np.ndarray) -> np.ndarray:
        """The graph's first output."""

    def paint(
        self,
        pixels: np.ndarray,
        embedding: np.ndarray,
        noise: np.ndarray,
        moments: np.ndarray | None,
        origin: list[int],
    ) -> np.ndarray:
        """One tile, uint8 [H, W, 3] in and out, with noise [H, W]. `origin` is the row and column at which it starts.

        `moments` are the whole photo's, which replace the tile's own.
        """
        override = (self.no_moments, np.zeros(1, np.float32)) if moments is None else (moments, np.ones(1, np.float32))
        return self.run(
            "tile", pixels[None], embedding[None], noise[None, None], *override, np.array(origin, np.int64)
        )[0]

    def text_prompt(self, text: str) -> np.ndarray | None:
        """For text that names no style. None if the model takes no free text."""
        return None


def export_in(folder: Path) -> Path:
    """The folder itself if it is an export, and else where a model's folder has its export."""
    return folder if (folder / "styles.json").is_file() else folder / "export"
