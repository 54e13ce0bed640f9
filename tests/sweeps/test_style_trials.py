"""The style product's validation split and objective."""

from tests.style.curation.test_curation import Kind
from tests.support import params, write_pictures
from txst.style.curation.curating import curate
from txst.style.curation.dataset import read_dataset
from txst.style.evaluation.forecast import score_of
from txst.style.product import STYLE


def test_the_validation_split_is_training_data_that_no_trial_trains_on(tmp_path):
    photos, artists, _ = (Kind(tmp_path, kind) for kind in STYLE.data.kinds)
    photos.add(write_pictures(tmp_path / "snapshots", range(20)))
    artists.add(write_pictures(tmp_path / "paintings" / "Ada", range(20, 32)).parent)
    for name, changes in (("run", {}), ("sweep", STYLE.sweeping.settings)):
        for kind in STYLE.data.kinds:
            curate(tmp_path / "data" / kind, tmp_path / name / kind, tmp_path / kind, params(**changes).curate)
    run, sweep = (
        [dataset.photos, *dataset.styles.values()]
        for dataset in map(read_dataset, (tmp_path / "run", tmp_path / "sweep"))
    )

    assert [(len(split.train), len(split.test)) for split in run] == [(17, 3), (10, 2)]
    assert [(len(split.train), len(split.test)) for split in sweep] == [(14, 3), (8, 2)]
    for whole, carved in zip(run, sweep, strict=True):
        assert sorted(sample.key for sample in (*carved.train, *carved.test)) == [sample.key for sample in whole.train]
    manifests = {(tmp_path / name / "photos" / "manifest.parquet").read_bytes() for name in ("run", "sweep")}
    assert len(manifests) == 2, "DVC must not take a trial's stages for a run's"


def test_no_model_that_misses_a_floor_outscores_one_that_clears_them():
    rules = params("open").gate
    floors = {"deception": 0.3, "prompt_effect": 0.1, "brushwork": 0.15, "content": 0.4}
    perfect = dict.fromkeys(floors, 1.0)
    barely, good = score_of(floors, rules), score_of(perfect | {"content": 0.6}, rules)
    hidden = score_of(perfect | {"content": 0.39}, rules)
    hidden_when_large = score_of(perfect | {"large_content": 0.1}, rules)
    unchanged = score_of(dict.fromkeys(floors, 0.0) | {"content": 1.0}, rules)

    assert good.value > barely.value > 0 > hidden.value > hidden_when_large.value > unchanged.value
    assert (barely.faults, hidden.faults, hidden_when_large.faults) == ([], ["gate.min_content"], ["gate.min_content"])
