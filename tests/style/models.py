"""A model of two styles, Red and Blue, trained for seconds."""

import pytest

from tests.support import TINY, params, picture
from txst.style.curation.dataset import Dataset, Split
from txst.style.curation.shards import Sample, image_offsets, write_shard
from txst.style.images import jpeg_bytes
from txst.style.methods.paper.batches import PairedBatches
from txst.style.methods.paper.objective import PaperObjective
from txst.style.methods.table import METHODS
from txst.style.model.encoder import Encoder
from txst.style.model.network import Network
from txst.style.model.painter import Painter
from txst.style.names import Style
from txst.style.training.stage2 import StyleTraining
from txst.support.progress import no_progress


def tiny(**overrides):
    return params(**{key.replace(".", "__"): value for key, value in TINY.items()} | overrides)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")

    def split(seeds, **options):
        jpegs, shard = {str(seed): jpeg_bytes(picture(seed, **options)) for seed in seeds}, folder / f"{seeds[0]}.tar"
        write_shard(shard, ((key, jpeg, {}) for key, jpeg in jpegs.items()))
        samples = [Sample(shard, offset, len(jpegs[key]), key) for key, offset in image_offsets(shard).items()]
        return Split(samples[1:], samples[:1])

    styles = {
        Style(name="Red"): split(range(4), tint=(255, 0, 0)),
        Style(name="Blue"): split(range(10, 30), tint=(0, 0, 255)),
    }
    return Dataset(split(range(40, 46)), styles)


def training_for(dataset, settings):
    encoder = Encoder.pretrained(settings.encoder)
    space = METHODS[settings.method].align(dataset, encoder, settings, None, None, no_progress)[0]
    painter = Painter(encoder, space, Network(encoder, settings.network), settings.crops)
    return StyleTraining(painter, PairedBatches(dataset, settings), PaperObjective)


@pytest.fixture(scope="session")
def trained(dataset):
    training = training_for(dataset, tiny(stage2__steps=80, align__steps=100))
    training.run()
    return training


@pytest.fixture(scope="session")
def exported(trained, dataset, tmp_path_factory):
    """The model's folder, with its export inside."""
    from txst.style.export.onnx_files import export

    trained.save(folder := tmp_path_factory.mktemp("model"))
    export(trained.painter.eval(), folder / "export", [sample.image() for sample in dataset.photos.train])
    return folder
