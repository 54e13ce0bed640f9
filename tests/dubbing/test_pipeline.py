"""The dubbing pipeline by its real commands, on a tiny Marian with random weights; and a real T5's tokenizer."""

import sys

import pytest
import requests
import torch

from tests.dubbing.small_models import write_marian
from tests.servers import txst_serve
from tests.support import Shell, edit_settings
from txst.dubbing.config import Base
from txst.dubbing.languages import Languages
from txst.dubbing.model.search import Searcher
from txst.dubbing.model.translator import Translator
from txst.dubbing.training import vocabulary
from txst.ops.workspace import Workspace

pytestmark = pytest.mark.usefixtures("warm")


@pytest.fixture(scope="module")
def sh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dubbing")
    Shell(folder)("txst", "init", "ws", "--pipeline", "dubbing", "--sample")
    shell = Shell(folder / "ws")
    brief = {"curate.test_per_class": 3, "curate.rounds": 2, "train.steps": 400, "train.learning_rate": 0.01}
    floors = {"gate.min_chrf": 0, "gate.min_fit": 0}
    edit_settings(shell.folder / "params.yaml", {"base.name": write_marian(folder / "marian"), **brief, **floors})
    assert shell.run() == {
        "curate",
        "validate",
        "analyze",
        "prepare",
        "train@ft",
        "train@ft-3tags",
        "train@ft-2tags",
        "evaluate",
    }
    return shell


def test_the_run_promotes_and_reports_every_system(sh, open_page):
    assert sh.json("models", "show")["aliases"] == ["challenger", "champion"]
    chrf = {
        row["system"]: row["chrf"]["mean"]
        for row in sh.read("reports/metrics.json")["systems"]
        if row["class"] == "total"
    }
    assert chrf["ft"] > chrf["base"] + 5
    page = open_page(sh.folder / "reports" / "report.html")
    assert page.locator("#bleu tr").count() == 7
    assert "labels are synthetic" in page.inner_text("body")


def test_screen_aware_rescores_only_what_is_on_screen(sh):
    lines = ["I need to leave.", "Why do we have to climb the mountain every day?", "We can't wait here!"]
    (sh.folder / "in.txt").write_text("".join(f"<{state}>{line}\n" for state in ("OFF", "ON") for line in lines))
    said, outputs = {}, {}
    for system in ("ft-2tags", "screen-aware"):
        said[system] = sh("txst", "dub", "translate", "in.txt", "-o", f"{system}.txt", "--system", system, "--ratio", 9)
        outputs[system] = (sh.folder / f"{system}.txt").read_text().splitlines()
    assert "add --overwrite" in sh("txst", "dub", "translate", "in.txt", "-o", "ft-2tags.txt", fails=True)
    assert outputs["screen-aware"][:3] == outputs["ft-2tags"][:3]
    assert outputs["screen-aware"][3:] != outputs["ft-2tags"][3:]
    assert "in.txt:4: does not fit" in said["ft-2tags"]
    assert "in.txt:1" not in said["ft-2tags"]


def test_mlflow_loads_it(sh):
    script = """if True:
        import mlflow, pandas as pd
        reply = mlflow.pyfunc.load_model("models:/txst-dubbing@champion").predict(pd.DataFrame({"source": ["Go."]}))
        print(list(reply), reply.version[0])"""
    here = Shell(sh.folder, {"MLFLOW_TRACKING_URI": Workspace(sh.folder).tracking_uri})
    assert here(sys.executable, "-c", script).strip() == "['target', 'fits', 'version'] 1"


def test_txst_serve_translates_lines_and_subtitles(sh):
    with txst_serve(sh.folder) as server:
        lines = [{"source": "Go."}, {"source": "♪", "screen": "OFF"}]
        (first, second) = requests.post(f"{server.url}/v1/translate", json={"lines": lines}).json()["lines"]
        assert second == {"target": "♪", "fits": True, "version": 1}
        released = requests.post(f"{server.url}/invocations", json={"dataframe_records": lines[:1]})
        assert released.json() == {"predictions": [first]}
        subtitles = ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nGo.\n")
        reply = requests.post(f"{server.url}/v1/translate/file", files={"script": subtitles})
        assert reply.content.decode().split("\n")[1:3] == ["00:00:01,000 --> 00:00:02,000", first["target"]]
        assert requests.post(f"{server.url}/v1/translate/file", files={"script": ("a.exe", "x")}).status_code == 400


def test_a_malformed_corpus_is_not_added(sh):
    (sh.folder / "bad.csv").write_text("source,target,screen\nHi,Hola,perhaps\n")
    assert "bad.csv:2" in sh("txst", "data", "add", "corpus", "bad.csv", fails=True)
    assert [row["name"] for row in sh.json("data", "list")] == ["sample"]


def test_t5_learns_to_spell_spanish_and_keeps_it_when_stored(tmp_path):
    base = Base(name="google/flan-t5-small", prefix=None, source_code=None, target_code=None, min_survival=1)
    languages, lines = Languages(source="en", target="es"), ["¿Y el niño?", "¡Sí, único!", "Hola.", "a < b"]
    translator = Translator.load(base, languages)
    assert vocabulary.survival(translator, lines) == 0.25
    vocabulary.extend(translator, lines, 1)
    translator.save(tmp_path)
    stored = Translator.load(base, languages, tmp_path)
    assert vocabulary.survival(stored, lines) == 1
    assert stored.encode(["<OFF> ñ"])["input_ids"].tolist() == translator.encode(["<OFF> ñ"])["input_ids"].tolist()
    cpu, source = torch.device("cpu"), ["The house is very big."]
    assert Searcher(stored, cpu).search(source, 2, 1) == Searcher(translator, cpu, convert=False).search(source, 2, 1)
