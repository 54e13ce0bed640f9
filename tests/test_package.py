"""The wheel, new workspaces and their settings."""

import re
import sys
import zipfile
from collections import Counter

import pytest

import txst
from tests.support import ROOT, Shell, params
from txst.errors import UserError
from txst.ops.dvc.versioning import data_hash
from txst.ops.workspace import Workspace
from txst.ops.workspace.yaml_files import load
from txst.style import profiles
from txst.style.config import Params
from txst.style.product import STYLE
from txst.support.console import print_table
from txst.workspace.scaffold import init


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    Shell(ROOT)("uv", "build", "--wheel", "--quiet", "--out-dir", folder)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_makes_a_workspace_outside_the_checkout(site, tmp_path):
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"txst"}
    sh = Shell(tmp_path, {"PYTHONPATH": str(site)})
    assert str(site) in sh(sys.executable, "-c", "from txst.workspace.template import TOP_LEVEL; print(TOP_LEVEL)")
    sh(sys.executable, "-m", "txst", "init", "ws", "--sample")
    sh.folder = tmp_path / "ws"
    assert sh("git", "status", "--porcelain") == ""
    assert [len(row["styles"]) for row in sh.json("data", "list")] == [0, 4]


def test_the_public_names():
    assert txst.__all__ == ["PromptRemark", "Stylizer", "UserError", "WithdrawnModel"]
    assert all(getattr(txst, name).__doc__ for name in txst.__all__)


def test_no_folder_has_more_than_15_modules():
    sizes = Counter(path.parent for path in (ROOT / "txst").rglob("*.py"))
    assert {folder: size for folder, size in sizes.items() if size > 15} == {}


def test_the_files_that_a_workspace_keeps_import_only_the_tasks():
    texts = (path.read_text() for folder in ("components", "pipelines") for path in (ROOT / folder).glob("*.py"))
    imports = {line.strip() for text in texts for line in re.findall(r"(?:from|import) txst.*", text)}
    assert imports and all(line.startswith(("from txst.tasks import", "from txst import tasks")) for line in imports)


def test_the_repository_is_a_blank_workspace(blank_workspace):
    assert data_hash(blank_workspace) == data_hash(Workspace(ROOT))


def test_the_paper_profile_has_only_the_papers_losses(tmp_path):
    workspace = init(tmp_path / "paper", STYLE, "paper")
    weights = load(Params, workspace.params).stage2.losses.model_dump()
    assert {name for name in weights if weights[name]} == {"directional", "contrastive", "style", "content", "identity"}
    assert load(Params, workspace.params).warm_start.drift == 0


def test_a_piped_table_keeps_each_row_on_one_line(capsys):
    why = "The [bold] one is too blue. " * 10 + "Roll it back."
    print_table(("version", "why"), [(1, why), (20, None)])
    assert capsys.readouterr().out.splitlines() == ["version  why", f"1        {why}", "20"]


def test_the_help_shows_a_flag_without_a_value():
    assert re.search(r"--from-scratch +Do not continue", Shell(ROOT)("txst", "run", "--help"))


def test_init_leaves_a_used_folder_alone(tmp_path):
    (tmp_path / "mine.txt").write_text("x")
    with pytest.raises(UserError, match="not empty"):
        init(tmp_path, STYLE, "compact")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"stage2__step": 1}, "Did you mean stage2.steps"),
        ({"stage2__steps": 0}, "stage2.steps: Input should be greater than 0"),
        ({"stage2__samples_per_style": 1}, "samples_per_style"),
        ({"judge__name": "resnet18.tv_in1k"}, "the losses train against"),
        ({"encoder__content_layers": ["layer4"]}, "layer4 must also be in layers"),
    ],
)
def test_a_wrong_setting_is_named(overrides, message):
    with pytest.raises(UserError, match=message):
        params(**overrides)


def test_set_takes_a_setting_that_the_file_lacks():
    overrides = ["cluster.stages.stage2.gpus=4", "cluster.environment.FOO=1"]
    cluster = load(Params, ROOT / "params.yaml", overrides).cluster
    assert (cluster.pod("stage2").gpus, cluster.environment) == (4, {"FOO": "1"})
    for wrong in ("cluster.stages.stage2.gpu=4", "seed.x=1", "sed=1"):
        with pytest.raises(UserError):
            load(Params, ROOT / "params.yaml", [wrong])


def test_the_papers_sample_has_the_papers_losses():
    assert [key for key in profiles.initial_settings("paper", True) if ".losses." in key] == []


def test_an_unknown_key_is_an_error(tmp_path):
    (tmp_path / "params.yaml").write_text((ROOT / "params.yaml").read_text() + "epochs: 3\n")
    with pytest.raises(UserError, match="epochs: unknown key"):
        load(Params, tmp_path / "params.yaml")


@pytest.mark.parametrize("scheme", ["s3", "gs", "azure"])
def test_the_lock_has_what_each_kind_of_remote_needs(scheme):
    from dvc.fs import get_fs_cls

    assert not get_fs_cls({"url": f"{scheme}://bucket"}).get_missing_deps()
