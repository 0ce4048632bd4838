import pytest

from tests.contract.sources import Files
from tests.storage.server import Server

BAD = (4, 13)


@pytest.fixture(scope="package")
def served():
    with Server() as server:
        yield server


@pytest.fixture(scope="package")
def files(tmp_path_factory, served):
    return Files(tmp_path_factory.mktemp("sound"), served)


@pytest.fixture(scope="package")
def damaged(tmp_path_factory, served):
    return Files(tmp_path_factory.mktemp("damaged"), served, BAD)
