"""The manual: its generated pages, its links and its tutorial."""

import io
import re
import runpy
from pathlib import Path

import pytest
import requests
from PIL import Image

from tests.servers import txst_serve
from tests.support import ROOT, TINY_OPEN, Shell, edit_settings

DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md"))]
CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)

# Few pictures and steps. The learning rates keep the two versions alike, so that the gate's comparison is no coin toss.
BRIEF = TINY_OPEN | {
    "align.max_per_style": 4,
    "judge.max_per_style": 4,
    "evaluate.large_side": None,
    "stage2.steps": 3,
    "stage2.learning_rate": 1e-6,
    "stage2.muon_learning_rate": 1e-6,
    "gate.max_drop": 1,
}


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """The relative ones, each as a path and an anchor."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_pages_are_up_to_date():
    pages = runpy.run_path(DOCS / "generate.py")["pages"]()
    stale = [name for name, text in pages.items() if (DOCS / name).read_text(encoding="utf-8") != text]
    assert pages and not stale, "Run: python docs/generate.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES) - {path for path, _ in links(ROOT / "README.md")} == {ROOT / "README.md"}


def test_the_source_files_that_the_pages_name_exist():
    named = re.findall(r"`((?:txst|tests|benchmarks)/[\w/]*\w\.\w+)`", "".join(map(prose, PAGES)))
    assert named and [path for path in named if not (ROOT / path).exists()] == []


@pytest.mark.usefixtures("warm")
def test_the_tutorial_promotes_and_serves_the_default_model_adds_an_artist_and_rolls_back(tmp_path):
    sections = re.split(r"^## ", (DOCS / "tutorial.md").read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]
    scripts = {
        section.partition("\n")[0]: "".join(code for language, code in CODE_BLOCK.findall(section) if language == "sh")
        for section in sections
    }
    sh = Shell(tmp_path)

    def follow(heading):
        """Runs the section's commands, and stays in the folder where they end."""
        output = sh("bash", "-ec", scripts.pop(heading) + "pwd")
        sh.folder = Path(output.splitlines()[-1])
        return output

    def champion():
        version = sh.json("models", "show", "champion")
        return version["version"], version["ancestors"], len(version["styles"])

    follow("Make a workspace")
    edit_settings(sh.folder / "params.yaml", BRIEF)
    assert "Version 1: promoted" in follow("Train and promote a model")
    assert champion() == (1, [], 4)

    follow("Paint")
    photo, swirls, pencil = (
        Image.open(sh.folder / name) for name in ("astronaut.png", "reports/swirls.jpg", "reports/pencil.jpg")
    )
    assert photo.size == swirls.size == pencil.size
    with txst_serve(sh.folder) as server:
        photo_file = (sh.folder / "astronaut.png").read_bytes()
        reply = requests.post(f"{server.url}/v1/stylize", {"style": "a pencil drawing"}, files={"image": photo_file})
    served = Image.open(io.BytesIO(reply.content))
    assert (reply.headers["X-Txst-Version"], served.size) == ("1", photo.size)
    assert served.tobytes() != photo.tobytes()

    follow("Add a second artist")
    assert champion() == (2, [1], 5)

    assert "Too green" in follow("Roll back")
    assert champion() == (1, [], 4)
    assert list(scripts) == ["Install"]
