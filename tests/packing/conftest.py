import shutil

import pytest

from pixelpipe.packing import encoding
from tests.cli.conftest import run  # noqa: F401
from tests.samples import write_folder


@pytest.fixture(scope="package")
def many(tmp_path_factory):
    """Tests must not change it."""
    return write_folder(tmp_path_factory.mktemp("many"), 110)


@pytest.fixture
def own(many, tmp_path):
    return shutil.copytree(many, tmp_path / "own")


class Encodes:
    """Counts the samples that are encoded, and can interrupt the job at one."""

    def __init__(self):
        self.count, self.stop_at = 0, None

    def interrupt(self, at, job):
        self.count, self.stop_at = 0, at
        with pytest.raises(KeyboardInterrupt):
            job()
        self.count, self.stop_at = 0, None


@pytest.fixture
def encodes(monkeypatch):
    seen, encode = Encodes(), encoding.encode_sample

    def counting(*arguments):
        seen.count += 1
        if seen.count == seen.stop_at:
            raise KeyboardInterrupt
        return encode(*arguments)

    monkeypatch.setattr(encoding, "encode_sample", counting)
    return seen
