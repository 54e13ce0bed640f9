"""Stage 1: the decoder learns to give a photo back. It sees no style, so new artists never retrain it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from txst.config import Params
from txst.data.shards import Sample
from txst.data.streams import Cropper, sample_rng
from txst.model import losses, ranks
from txst.model.encoder import Encoder
from txst.model.hardware import Hardware
from txst.model.network import Network
from txst.model.pixels import to_tensor
from txst.training.loop import UNWATCHED, Batch, History, Watcher, train

PIXEL_WEIGHT = 10.0


class Reconstruction(nn.Module):
    def __init__(self, encoder: Encoder, network: Network) -> None:
        super().__init__()
        self.encoder, self.network = encoder, network

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        photos, layers = batch["photos"], self.network.layers
        maps = self.encoder(photos, layers)
        no_style = photos.new_zeros(len(photos), self.network.code_width)
        output = self.network(photos, maps, no_style, torch.zeros_like(photos[:, :1]))
        return {
            "pixels": PIXEL_WEIGHT * losses.identity(output, photos),
            "features": losses.content(self.encoder(output, layers), maps, layers, ranks.averaged),
        }


def learn_reconstruction(
    photos: Sequence[Sample], encoder: Encoder, params: Params, watcher: Watcher = UNWATCHED
) -> tuple[Network, History]:
    torch.manual_seed(params.seed)
    settings, network = params.stage1, Network(encoder, params.network)
    cropper = Cropper(params.crops.photo_side, params.crops.size)

    def batch_at(step: int) -> Batch:
        draws = (sample_rng(params.seed, step, place) for place in ranks.own(settings.batch))
        return {"photos": to_tensor([cropper.draw(photos, draw) for draw in draws])}

    objective, hardware = Reconstruction(encoder, network), Hardware.choose(params.runtime, settings.steps)
    hardware.place(objective)
    optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
    return network, train(objective, optimizer, batch_at, settings.steps, hardware, watcher)
