"""Marian, NLLB and M2M100, on their real architectures at a small size."""

import pytest
import torch

from tests.dubbing.small_models import write_m2m100, write_marian, write_nllb
from txst.dubbing.languages import Languages
from txst.dubbing.lines import Line
from txst.dubbing.model.search import Searcher
from txst.dubbing.model.translator import Translator
from txst.dubbing.product import DUBBING
from txst.dubbing.training import vocabulary
from txst.dubbing.training.finetuning import fine_tune
from txst.errors import UserError
from txst.project import Project

CPU = torch.device("cpu")
PAIRS = {"I need to leave.": "Voy a la’casa.", "We can wait.": "Ça y est, Żoë ŋħ.", "Go home.": "Vete ya."}


def params_for(workspace, folder):
    settings = [f"base.name={folder}", "train.steps=450", "train.batch=6", "train.learning_rate=0.004"]
    return Project(DUBBING, workspace, settings).params


@pytest.mark.parametrize(
    ("write", "codes"),
    [(write_marian, ()), (write_nllb, ("eng_Latn", "spa_Latn")), (write_m2m100, ("__en__", "__es__"))],
)
def test_it_fine_tunes_and_gives_the_same_once_saved_and_loaded(blank_dubbing_workspace, tmp_path, write, codes):
    params = params_for(blank_dubbing_workspace, write(tmp_path / "base"))
    translator = Translator.load(params.base, params.languages)
    assert vocabulary.survival(translator, list(PAIRS.values())) < 1
    vocabulary.extend(translator, list(PAIRS.values()), min_survival=1)
    fine_tune(
        translator, "ft-2tags", [Line(source, (True,), target=target) for source, target in PAIRS.items()], params
    )
    translator.save(tmp_path / "stored")
    stored, sources = Translator.load(params.base, params.languages, tmp_path / "stored"), [f"<ON> {s}" for s in PAIRS]
    batch, again = (model.encode(sources, list(PAIRS.values())) for model in (translator, stored))
    assert all(torch.equal(batch[name], again[name]) for name in batch)
    torch.testing.assert_close(stored.model(**batch).logits, translator.model(**batch).logits, atol=0.02, rtol=0)
    firsts = stored.tokenizer.convert_ids_to_tokens([int(batch[name][0, 0]) for name in ("input_ids", "labels")])
    assert tuple(firsts[: len(codes)]) == codes

    by_transformers, by_ctranslate2 = Searcher(translator, CPU, convert=False), Searcher(stored, CPU)
    in_int8 = Searcher(Translator.load(params.base, params.languages, tmp_path / "stored"), CPU, int8=True)
    for searcher in (by_transformers, by_ctranslate2, in_int8):
        assert searcher.search(sources, 2, 1) == [[target] for target in PAIRS.values()]
    assert [(found[0], len(found)) for found in by_ctranslate2.search(sources[2:], 60, 60)] == [("Vete ya.", 60)]


def test_a_language_with_several_codes_is_not_guessed(blank_dubbing_workspace, tmp_path):
    base = params_for(blank_dubbing_workspace, write_nllb(tmp_path / "base")).base
    with pytest.raises(UserError, match=r"base\.target_code .*zho_Hans, zho_Hant"):
        Translator.load(base, Languages(source="en", target="zho"))
    with pytest.raises(UserError, match="spa_Latn"):
        Translator.load(base.model_copy(update={"target_code": "spa"}), Languages(source="en", target="es"))
