"""Read-ahead, on files that a preloaded library makes slow."""

import errno
import json
import subprocess
import sys

import pytest

from benchmarks.latency import preloading
from pixelpipe.image.surveys import FILES
from tests.loader.slow_storage import COUNT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="preloads a library")


@pytest.fixture(scope="module")
def seen(tmp_path_factory, pytestconfig):
    scratch = tmp_path_factory.mktemp("slow")
    command, environment = [sys.executable, "-m", "tests.loader.slow_storage"], preloading(scratch, scratch / "files")
    return json.loads(subprocess.check_output(command, env=environment, cwd=pytestconfig.rootpath, timeout=300))


@pytest.mark.slow
def test_slow_storage(seen):
    """One test, so that only one of pytest's workers starts the process."""
    files = {"folder": COUNT, "unfused": COUNT, "masks": 2 * COUNT, "tar": 1, "zip": 1, "shards": 4}
    for name, count in files.items():
        fast, slow = seen[name]["fast"], seen[name]["slow"]
        assert slow["digest"] == fast["digest"], name
        assert slow["waiting"] >= 8, name
        assert slow["opens"] == fast["opens"] == count, name
        assert seen[name]["first"]["opens"] <= count + 2 * FILES, name  # a few of each field are looked at as a set
    assert seen["one worker"] == {"calls": 1, "threads": 2}
    assert seen["fork"] == 0
    assert seen["errors"] == [errno.EIO] * 3
    assert seen["recovers"]
