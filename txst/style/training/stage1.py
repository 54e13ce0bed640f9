"""Stage 1: the decoder learns to reconstruct a photo. It sees no style, so new artists never retrain it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from txst.style.config import Params
from txst.style.curation.shards import Sample
from txst.style.model.encoder import Encoder
from txst.style.model.network import Decoder
from txst.style.model.pixels import to_tensor
from txst.style.model.strokes import network_for
from txst.style.training import losses
from txst.style.training.crops import Cropper, sample_rng
from txst.trainer import ranks
from txst.trainer.curves import LossCurves
from txst.trainer.hardware import Hardware
from txst.trainer.loop import NO_CALLBACKS, Batch, Callbacks, train

PIXEL_WEIGHT = 10.0


class Reconstruction(nn.Module):
    def __init__(self, encoder: Encoder, network: Decoder) -> None:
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
    photos: Sequence[Sample], encoder: Encoder, params: Params, callbacks: Callbacks = NO_CALLBACKS
) -> tuple[Decoder, LossCurves]:
    torch.manual_seed(params.seed)
    settings, network = params.stage1, network_for(encoder, params.network)
    cropper = Cropper(params.crops.photo_side, params.crops.size)

    def batch_at(step: int) -> Batch:
        draws = (sample_rng(params.seed, step, place) for place in ranks.own(settings.batch))
        return {"photos": to_tensor([cropper.draw(photos, draw) for draw in draws])}

    objective, hardware = Reconstruction(encoder, network), Hardware.choose(params.runtime, settings.steps)
    hardware.place(objective)
    optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
    return network, train(objective, optimizer, batch_at, settings.steps, hardware, callbacks)
