"""The file cache leaves room on its disk."""

import gc
import shutil

import pytest

import pixelpipe as pp
from pixelpipe.readers.parquet import source
from tests.samples import keys_of
from tests.storage.making import noise, size_of
from tests.tables.test_parquet import written

FILE = 200_000


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """Gives the cache's folder a disk with room for so many files, of which one is to stay free."""

    def disk(files):
        usage, folder = type(shutil.disk_usage(tmp_path)), tmp_path / "cache"
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage(20 * FILE, 0, files * FILE - size_of(folder)))
        return folder

    return disk


@pytest.mark.parametrize(("max_size", "most"), [(None, 4), ("1TB", 7)])
def test_the_cache_takes_half_of_the_free_space_and_never_all(server, disk, max_size, most):
    names, folder = [server.put(f"{n}.bin", noise(FILE, n)) for n in range(10)], disk(8)
    pipe = pp.urls(names).popen().filecache(folder, max_size)
    assert [pipe[n][1].read() for n in range(10)] == [noise(FILE, n) for n in range(10)]
    gc.collect()
    assert most - 2 < size_of(folder) / FILE <= most


def test_parquet_files_are_all_kept_if_they_fit_and_else_ask_for_a_size(server, disk, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_KEPT_OPEN", 2)
    files = (written(tmp_path / "a", {"data": [noise(FILE, n)]}, compression="none") for n in range(5))
    names = [server.put(f"{n}.parquet", path.read_bytes()) for n, path in enumerate(files)]
    assert pp.parquet(names, disk(5))[0]["data"] == noise(FILE, 0)
    with pytest.raises(pp.FetchError, match="give a smaller max_size="):
        list(pp.Loader(pp.parquet(names, disk(5)), 2, shuffle=True, on_error="skip"))
    assert len(keys_of(pp.Loader(pp.parquet(names, disk(5), max_size=3 * FILE), 2, shuffle=True))) == 5
    pipe = pp.parquet(names, disk(7))
    assert [sample["data"] for _ in range(2) for sample in pipe] == [noise(FILE, n) for n in range(5)] * 2
