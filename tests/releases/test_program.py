"""A program written against each release: its commands, flags, JSON fields and library."""

import json
from contextlib import chdir

import pytest
from PIL import Image
from typer.main import get_command
from typer.testing import CliRunner

import txst
from tests.ops.kubeflow.api import kubeflow_api
from tests.releases.interface import flags_by_command
from tests.releases.stored import JSON_COMMANDS, add_remotes
from tests.support import Shell, write_pictures
from txst.cli import app

pytestmark = [pytest.mark.releases, pytest.mark.usefixtures("warm")]

# Only DVC and a TrainJob call these. test_workspaces.py runs `stage`, and the cluster tests run `node`.
HIDDEN_COMMANDS = {"stage", "node"}
# The program below uses every flag of this release. Later flags must still exist, and their features' tests use them.
PROGRAMS_RELEASE = "1d9e740"


class Program:
    """Runs commands in one folder, and notes each command line."""

    def __init__(self, folder, lines):
        self.folder, self.lines = folder, lines

    def __call__(self, line, *, own_process=False):
        self.lines.append(words := line.split())
        if own_process:  # for commands that import the workspace's own pipelines/
            return Shell(self.folder)("txst", *words)
        with chdir(self.folder):
            result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == (words[0] == "doctor"), result.output  # these workspaces have no MLflow server
        return result.stdout


def assert_holds(today, released, where):
    """Today's JSON may have more fields, and must have every released one with its value."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert_holds(today[key], value, f"{where}.{key}")
    elif isinstance(released, list):
        for ours, theirs in zip(today, released, strict=True):
            assert_holds(ours, theirs, where)
    else:
        assert today == released, where


def use_style_commands(run, folder):
    photo, art = "../photo.png", write_pictures(folder / "late", range(40, 44))
    prompts = f"--style Monet:2 --style-image {photo}:1 --strength 0.5 --seed 3 --brush 2"
    run(f"stylize {photo} --out ../1.png {prompts} --engine plain --model models:/txst/1")
    run("export --out ../2 --model models:/txst/1")
    run(f"stylize {photo} -o ../2.png {prompts} --engine tuned --model ../2")
    assert Image.open(folder / "1.png").size == Image.open(folder / "2.png").size == (160, 128)
    run("export -o ../3")
    assert json.loads((folder / "3" / "version.json").read_bytes())["version"] == 2

    assert "champion again" in run("models rollback 1 --reason test")
    assert "Version 2: promoted" in run("models promote 2")
    assert "Version 1 is the champion" in run("models promote 1 --force --reason test")
    assert "dvc.lock" in run("models fetch 2")
    # The code has changed since, so the weights may differ. They must be rebuilt all the same.
    with pytest.raises(txst.UserError, match="exists"):
        run("models reproduce 1 -o ../3")
    try:
        run("models reproduce 1 --out ../rebuilt")
    except txst.UserError as error:
        assert "rebuilt weights differ" in str(error)
    assert txst.Stylizer.load(folder / "rebuilt").styles == ["Claude Monet", "Vincent van Gogh"]

    (folder / "labels.csv").write_text("file,artist\n" + "".join(f"{path.name},Degas\n" for path in art.iterdir()))
    assert "Degas (4)" in run("data add ARTISTS ../late --name labelled --labels ../labels.csv --license CC0 --push")
    assert "Munch (4)" in run("data add artists ../late --style Munch")
    assert "Removed the collection" in run("data remove late --push")
    assert "from scratch" in run("run --dry-run --from-scratch --until stage2 --set seed=1")


def use_cluster_commands(run, api):
    assert "succeeded" in run("run --on kubeflow --wait", own_process=True)
    assert "Following" not in run("run --on kubeflow --no-wait", own_process=True)
    run("schedule add nightly --cron @daily", own_process=True)
    run("schedule pause nightly")
    (row,) = json.loads(run("schedule list --json"))
    expected = {"name": "nightly", "cron": "@daily", "paused": True}
    assert_holds(row, expected | dict.fromkeys(("last_run", "last_outcome", "version")), "schedule list")
    assert row["id"] in api.known["recurringruns"]
    run("schedule resume nightly")
    run("schedule remove nightly")
    for flag in ("-o", "--out"):
        assert "Wrote" in run(f"compile {flag} ../pipeline.yaml", own_process=True)


def use_dubbing_commands(run, folder):
    run("dub translate ../script.csv -o ../1.csv")
    assert len((folder / "1.csv").read_text().splitlines()) == 3
    assert (folder / "1.csv").read_text().split("\n")[0] == (folder / "translated.csv").read_text().split("\n")[0]
    options = "--model models:/txst-dubbing/1 --system syll-rescore --fit-by characters --ratio 1.1"
    assert "Wrote 2 lines" in run(f"dub translate ../script.csv --out ../2.csv {options}")


def test_every_command_flag_and_json_field(release, commit, monkeypatch):
    lines, folder = [], release.folder
    programs = {name: Program(folder / name, lines) for name in ("", "style", "dubbing")}
    for name, commands in JSON_COMMANDS.items():
        for line in map(" ".join, commands):
            assert_holds(json.loads(programs[name](f"{line} --json")), release.facts["json"][name][line], line)
    today = flags_by_command(get_command(app))
    for command, flags in release.facts["commands"].items():
        assert set(flags) <= set(today[command]), command
    if commit != PROGRAMS_RELEASE:
        return

    programs[""]("init new --pipeline dubbing --profile compact --sample")
    use_dubbing_commands(programs["dubbing"], folder)
    with kubeflow_api(folder / "style" / "params.yaml", folder, monkeypatch) as api:
        add_remotes(release.shell("style"))
        use_cluster_commands(programs["style"], api)
    use_style_commands(programs["style"], folder)
    for command, flags in release.facts["commands"].items():
        uses = [words for words in lines if words[: len(command.split())] == command.split()]
        assert uses or command in HIDDEN_COMMANDS, command
        assert set(flags) <= {word for words in uses for word in words}, command


def test_the_library(release, monkeypatch):
    monkeypatch.chdir(release.folder / "style")
    stylizer, photo = txst.Stylizer.load(model="models:/txst@champion", engine="auto"), Image.open("../photo.png")
    assert (stylizer.version, stylizer.styles) == (2, ["Claude Monet", "Vincent van Gogh", "Banded"])
    prompts, options = {"style": {"Monet": 2}, "style_image": [(photo, 1)]}, {"strength": 0.8, "seed": 1, "brush": 2}
    painted = stylizer.stylize(image=photo, **prompts, **options)
    assert painted == stylizer.paint(image=photo, embedding=stylizer.embed(**prompts), **options)
    assert stylizer.crops_of(painting=photo).shape == (9, 48, 48, 3)
    with pytest.raises(txst.UserError):
        stylizer.stylize(photo, "Picasso")
