import copy

import pytest
import torch

from tests.support import params
from txst.style.inference.graphs import Tile
from txst.style.inference.rewrites import rewritten
from txst.style.model.clip import FittedClip
from txst.style.model.encoder import Encoder
from txst.style.model.network import Modulation, Network
from txst.style.model.painter import Painter


@pytest.mark.parametrize(("motifs", "blocks"), [(True, [1, 1, 1, 0]), (True, [0, 0, 0, 1]), (False, [1, 0, 0, 0])])
@torch.no_grad()
def test_the_rewritten_network_paints_the_same(motifs, blocks):
    torch.manual_seed(0)
    settings = params(network__motifs=motifs, network__blocks=blocks)
    encoder = Encoder.blank("resnet18", settings.encoder)
    network = Network(encoder, settings.network)
    # These start at zero. The first modulation stays so, which the rewrite must not divide by.
    for module in [module for module in network.modules() if isinstance(module, Modulation)][1:]:
        module.from_code.weight.normal_(std=0.1)
    if motifs:
        network.guides.correct.weight.normal_(std=0.5)
    tile = Tile(Painter(encoder, FittedClip(settings.clip, [], encoder), network, settings.crops))
    fast = copy.deepcopy(tile)
    fast.painter.network = rewritten(network)
    pixels, prompt = torch.randint(256, (1, 48, 64, 3), dtype=torch.uint8), torch.randn(1, 128) / 128**0.5
    inputs = pixels, prompt, torch.randn(1, 1, 48, 64), tile.no_moments(), torch.zeros(1), torch.tensor([8, 248])
    expected, found = (graph(*inputs)[0][:, 1:-1, 1:-1].float() for graph in (tile, fast))
    assert expected.std() > 10
    assert (found - expected).abs().max() <= 1
