import pytest

from tests.ops.kubeflow.apiserver import api_server


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server
