"""A model of two styles, Red and Blue, trained for seconds."""

import pytest

from tests.support import TINY, params, picture
from txst.data.dataset import Dataset, Split
from txst.data.shards import Sample
from txst.images import jpeg_bytes
from txst.model.encoder import Encoder
from txst.model.network import Network
from txst.model.painter import Painter
from txst.names import Style
from txst.training.align import align
from txst.training.stage2 import StyleTraining


def tiny(**overrides):
    return params(**{key.replace(".", "__"): value for key, value in TINY.items()} | overrides)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")

    def split(seeds, **options):
        sizes = {seed: (folder / str(seed)).write_bytes(jpeg_bytes(picture(seed, **options))) for seed in seeds}
        samples = [Sample(folder / str(seed), 0, size, str(seed)) for seed, size in sizes.items()]
        return Split(samples[1:], samples[:1])

    styles = {
        Style(name="Red"): split(range(4), tint=(255, 0, 0)),
        Style(name="Blue"): split(range(10, 30), tint=(0, 0, 255)),
    }
    return Dataset(split(range(40, 46)), styles)


def training_for(dataset, settings):
    encoder = Encoder.pretrained(settings.encoder)
    space = align(dataset, encoder, settings)[0]
    return StyleTraining(Painter(encoder, space, Network(encoder, settings.network), settings.crops), dataset, settings)


@pytest.fixture(scope="session")
def trained(dataset):
    training = training_for(dataset, tiny(stage2__steps=80, align__steps=100))
    training.run()
    return training
