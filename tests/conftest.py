import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.servers import mlflow_server, program, running, wait_until
from txst.dubbing.product import DUBBING
from txst.ops.workspace import Workspace, quieten_libraries
from txst.style.product import STYLE
from txst.workspace.scaffold import init

pytest_plugins = ["tests.style.models"]

quieten_libraries()
os.environ.setdefault("OMP_NUM_THREADS", "1")  # test files run side by side, and spinning threads would starve them
os.environ.pop("MLFLOW_TRACKING_URI", None)  # a test must never write to a team's registry
os.environ.pop("TXST_WEBHOOK", None)  # nor post to its chat
os.environ.pop("UV_COMPILE_BYTECODE", None)  # a test's own environment imports little of what it installs
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # else each of hundreds of processes compiles txst again
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")

WARM = Path(__file__).with_name("warm")
LONGEST_FILES = ("test_pipeline.py", "test_workspaces.py", "test_tasks.py", "test_tutorial.py")


def pytest_collection_modifyitems(items):
    """A file runs on one worker, so the longest go first and the rest fill the other's time."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


def pytest_terminal_summary(terminalreporter):
    """No test is skipped in silence."""
    if skipped := terminalreporter.stats.get("skipped"):
        terminalreporter.section(f"{len(skipped)} skipped")
        for report in skipped:
            terminalreporter.line(f"{report.nodeid}: {report.longrepr[2].removeprefix('Skipped: ')}")


@pytest.fixture(scope="session")
def warm_server():
    with tempfile.TemporaryDirectory() as name:  # a socket's path must be short
        address = Path(name) / "socket"
        with running([sys.executable, WARM / "server.py", address], Path(name)):
            wait_until(address.exists)
            yield address


@pytest.fixture(scope="module")
def warm(warm_server):
    """The module's commands and tasks skip importing the large libraries."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TXST_WARM", str(warm_server))
        patch.setenv("PYTHONPATH", str(WARM), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def blank_workspace(tmp_path_factory):
    return init(tmp_path_factory.mktemp("blank") / "workspace", STYLE, "compact")


@pytest.fixture(scope="session")
def blank_dubbing_workspace(tmp_path_factory):
    return init(tmp_path_factory.mktemp("blank") / "workspace", DUBBING)


@pytest.fixture
def workspace(blank_workspace, tmp_path):
    return Workspace(shutil.copytree(blank_workspace.root, tmp_path / "workspace"))


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("google-chrome") or program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture(scope="session")
def open_page(browser):
    """Opens a file in Chromium, and fails if it asks for anything or has a broken picture."""

    def open_file(path):
        page, requests = browser.new_context(offline=True).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    return open_file


@pytest.fixture(scope="session")
def server_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mlflow")


@pytest.fixture(scope="session")
def server(server_folder):
    with mlflow_server(server_folder) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def code(tmp_path_factory):
    from tests.team import install_toy

    return install_toy(tmp_path_factory.mktemp("code"))
