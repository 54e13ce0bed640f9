"""The whole model, and the folder that stores it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel, model_validator
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from txst.errors import REPAIR_A_MODEL, UserError, report_corruption
from txst.migrations.release_0_2 import MODEL_DEFAULTS
from txst.ops.workspace.yaml_files import with_defaults
from txst.style.config import ClipSettings, Crops, EncoderSettings, NetworkSettings
from txst.style.model.clip import ClipSpace, FittedClip, PretrainedClip
from txst.style.model.encoder import Encoder, FeatureMaps
from txst.style.model.network import Decoder, prompt_mapper
from txst.style.model.open_space import OpenSpace
from txst.style.model.strokes import network_for
from txst.style.names import Style

MODEL_FORMAT = 3


class ModelCard(BaseModel):
    """model.json: all that is needed to rebuild the layers, with no model hub."""

    format: int = MODEL_FORMAT
    architecture: str
    encoder: EncoderSettings
    clip: ClipSettings
    network: NetworkSettings
    crops: Crops
    styles: tuple[Style, ...]

    @model_validator(mode="before")
    @classmethod
    def _fill_in_later_settings(cls, content: Any) -> Any:
        is_earlier = isinstance(content, dict) and content.get("format") in (1, 2)
        return with_defaults(content, MODEL_DEFAULTS) if is_earlier else content

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / "model.json").is_file():
            raise UserError(f"{folder} holds no txst model: it has no model.json.")
        with report_corruption(path := folder / "model.json", REPAIR_A_MODEL):
            card = cls.model_validate_json(path.read_bytes())
        if card.format > MODEL_FORMAT:
            raise UserError(f"{folder} is in model format {card.format}; upgrade txst to open it.")
        return card


class Painter(nn.Module):
    def __init__(self, encoder: Encoder, space: ClipSpace, network: Decoder, crops: Crops) -> None:
        super().__init__()
        self.encoder, self.space, self.network, self.crops = encoder, space, network, crops
        self.mapper = prompt_mapper(space.code_width, network.settings.code_width)

    def forward(
        self,
        photos: Tensor,
        prompts: Tensor,
        noise: Tensor,
        maps: FeatureMaps | None = None,
        origin: Tensor | None = None,
    ) -> Tensor:
        """photos: [B, 3, H, W] in 0..1; prompts: unit embeddings [B, D]; noise: [B, 1, H, W]."""
        maps = maps or self.encoder(photos, self.network.layers)
        return self.network(photos, maps, self.code(prompts), noise, origin=origin)

    @property
    def open_space(self) -> OpenSpace:
        """The space, for code that only an open model reaches."""
        assert isinstance(self.space, OpenSpace)
        return self.space

    def code(self, prompts: Tensor) -> Tensor:
        """Unit embeddings [B, D] -> the style code [B, network.code_width]."""
        code = self.space.code_of(prompts)
        mapped = self.mapper(code)
        if not self.network.has_motifs:
            return mapped
        return torch.cat([mapped, self.space.motif_scores(code).to(mapped.dtype)], 1)

    def save(self, folder: Path) -> None:
        card = ModelCard(
            architecture=self.encoder.architecture,
            encoder=self.encoder.settings,
            clip=self.space.settings,
            network=self.network.settings,
            crops=self.crops,
            styles=self.space.styles,
        )
        save_weights(self, folder / "weights.safetensors")
        (folder / "model.json").write_text(card.model_dump_json(indent=2), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        card = ModelCard.read(folder)
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random stream
            encoder = Encoder.blank(card.architecture, card.encoder)
            space = blank_space(card.clip, card.styles, encoder)
            painter = cls(encoder, space, network_for(encoder, card.network), card.crops)
        load_weights(painter, folder / "weights.safetensors")
        return painter.eval()


def blank_space(settings: ClipSettings, styles: Sequence[Style], encoder: Encoder) -> ClipSpace:
    """A space of the right shape, to receive stored weights."""
    if settings.open:
        return OpenSpace(settings, styles, encoder)
    if settings.pretrained:
        return PretrainedClip(settings, styles, with_weights=False)
    return FittedClip(settings, styles, encoder)


def save_weights(module: nn.Module, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({name: tensor.cpu().contiguous() for name, tensor in module.state_dict().items()}, path)


def load_weights(module: nn.Module, path: Path) -> None:
    with report_corruption(path, REPAIR_A_MODEL, SafetensorError):
        weights = load_file(path)
    module.load_state_dict(weights)
