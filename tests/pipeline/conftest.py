import pytest

from tests.team import txst_with_toy
from tests.servers import mlflow_server


@pytest.fixture(scope="session")
def server_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mlflow")


@pytest.fixture(scope="session")
def server(server_folder):
    with mlflow_server(server_folder) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def code(tmp_path_factory):
    return txst_with_toy(tmp_path_factory.mktemp("code"))
