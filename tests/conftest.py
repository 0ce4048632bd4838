import multiprocessing
import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for a newer version
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # or torch's idle threads spin, on the cores that other tests need
# Tests give workers lambdas, and name any other start method that they mean. From Python 3.14 fork is not the default.
multiprocessing.set_start_method("fork", force=True)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real files that PIXELPIPE_TEST_DATA names. Tests that need it skip without it."""
    folder = os.environ.get("PIXELPIPE_TEST_DATA")
    if not folder:
        pytest.skip("PIXELPIPE_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """Keep every test away from the user's own datasets, caches and proxies."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            ours = name.startswith(("PIXELPIPE_", "WDS_")) and name != "PIXELPIPE_TEST_DATA"
            if ours or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("TORCH_HOME", str(tmp_path_factory.mktemp("torch-home")))
        yield


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A folder of 53 small images in three classes. Tests must not change it."""
    from tests.samples import write_folder

    return write_folder(tmp_path_factory.mktemp("photos"), 53)
