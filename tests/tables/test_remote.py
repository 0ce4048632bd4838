"""`pp.parquet` over HTTP, object stores and the Hub."""

import gc
from itertools import islice

import fsspec
import psutil
import pytest

import pixelpipe as pp
from pixelpipe.readers.parquet import source as module
from pixelpipe.storage.file_cache import clear_cache
from tests.samples import assert_same_batches, keys_of, picture, recipe
from tests.storage.hub import REPO
from tests.storage.making import files_in, size_of
from tests.storage.server import PAGE, Cut, Status
from tests.tables.conftest import COUNT, NAMES
from tests.tables.test_parquet import overwrite, written

FIRST = "data/train-00000-of-00004.parquet"


@pytest.fixture
def pattern(server, repository):
    for path in repository.glob("data/*.parquet"):
        server.put(f"data/{path.name}", path.read_bytes())
    return server.url("data/train-{00000..00003}-of-00004.parquet")


def loader(pipe, **options):
    return pp.Loader(pipe.transform(recipe()), 8, shuffle=True, **options)


def downloads(server):
    return sum(request.method == "GET" and "Range" not in request.headers for request in server.requests)


def test_the_footers_give_the_length_and_each_file_is_downloaded_once(server, pattern):
    pipe = pp.parquet(pattern)
    assert (len(pipe), pipe.categories, downloads(server)) == (COUNT, NAMES, 0)
    assert sorted(keys_of(loader(pipe, window=2))) == sorted(
        sample["__key__"] for sample in pp.parquet(pattern, decoder=None)
    )
    assert downloads(server) == 2 * 4


def test_without_a_cache_a_checkpoint_resumes_exactly(pattern):
    first, again = (loader(pp.parquet(pattern), window=2) for _ in range(2))
    batches = iter(first)
    list(islice(batches, 3))
    again.load_state_dict(first.state_dict())
    assert_same_batches(again, batches)


def test_cached_files_are_shuffled_as_local_ones_and_work_offline(server, pattern, repository, tmp_path, monkeypatch):
    local = list(loader(pp.parquet(repository, split="train")))
    assert_same_batches(loader(pp.parquet(pattern, tmp_path)), local)
    gets = server.gets()
    assert_same_batches(loader(pp.parquet(pattern, tmp_path)), local)
    assert (downloads(server), server.gets()) == (4, gets)
    monkeypatch.setenv("PIXELPIPE_OFFLINE", "1")
    assert_same_batches(loader(pp.parquet(pattern, tmp_path)), local)


def test_a_look_at_one_row_downloads_one_file(server, pattern, tmp_path):
    assert (pp.parquet(pattern, tmp_path)[20]["label"], downloads(server)) == (1, 1)


def test_a_cache_that_is_too_small_is_kept_to(server, pattern, tmp_path):
    limit = 2 * len(server.files[FIRST])
    assert len(set(keys_of(loader(pp.parquet(pattern, tmp_path, max_size=limit), window=1)))) == COUNT
    gc.collect()
    assert size_of(tmp_path) <= limit


def test_many_cached_files_hold_no_descriptors_and_their_copies_are_cleared(server, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_KEPT_OPEN", 2)
    names = [
        server.put(f"{n}.parquet", written(tmp_path / "a", {"image": [picture(n)]}).read_bytes()) for n in range(5)
    ]
    pipe = pp.parquet(names, tmp_path / "cache", decoder=None)
    assert [sample["image"] for sample in pipe] == [picture(n) for n in range(5)]
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]
    assert len(list(tmp_path.rglob("*.values"))) == 5
    clear_cache(tmp_path / "cache")
    assert not files_in(tmp_path / "cache")


@pytest.mark.parametrize("lacks", ["nothing", "ranges", "etags", "lengths", "heads"])
def test_faults_and_plain_servers_are_got_past(server, pattern, repository, lacks):
    setattr(server, lacks, False)
    server.fail(FIRST, Status(503), Cut(100))
    pipe = pp.parquet(pattern, decoder=None)
    server.fail(FIRST, Status(503), Cut(5000))
    assert list(pipe) == list(pp.parquet(repository, split="train", decoder=None))


@pytest.mark.parametrize(("body", "cause"), [(PAGE, "HTML page"), (b"PAR1" + bytes(99), "cut short")])
def test_what_is_not_parquet_is_a_fetch_error_and_is_not_kept(server, tmp_path, body, cause):
    with pytest.raises(pp.FetchError, match=f"a.parquet .*{cause}"):
        pp.parquet(server.put("a.parquet", body), tmp_path)
    assert not files_in(tmp_path)


@pytest.mark.parametrize("max_size", [None, 1000])
def test_a_damaged_download_is_not_kept(server, tmp_path, max_size):
    good = (path := written(tmp_path / "a.parquet", {"image": [picture(0)]})).read_bytes()
    overwrite(path, "image")
    server.etags = False
    pipe = pp.parquet(server.put("a.parquet", path.read_bytes()), tmp_path / "cache", max_size=max_size)
    with pytest.raises(pp.FetchError, match=r"a.parquet is damaged in the column 'image'"):
        list(loader(pipe, on_error="skip"))
    server.put("a.parquet", good)
    assert keys_of(loader(pipe)) == ["a/0"]


def test_a_file_replaced_after_its_footer_was_read_is_an_error(server, pattern):
    pipe = pp.parquet(pattern)
    server.put(FIRST, server.files["data/test-00000-of-00001.parquet"])
    with pytest.raises(pp.FetchError, match="has changed"):
        pipe[0]


def test_a_path_in_a_remote_file_is_never_opened(server, tmp_path):
    (tmp_path / "a.jpg").write_bytes(picture(0))
    data = written(tmp_path / "a.parquet", {"image": [str(tmp_path / "a.jpg")]}).read_bytes()
    with pytest.raises(ValueError, match="that file is remote"):
        pp.parquet(server.put("a.parquet", data), tmp_path)[0]


def test_an_object_store_is_listed_and_read(repository, tmp_path):
    root = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe({f"{root}/{p.name}": p.read_bytes() for p in repository.glob("data/*.parquet")})
    assert list(pp.parquet(root, split="train", decoder=None)) == list(
        pp.parquet(repository, split="train", decoder=None)
    )


@pytest.mark.parametrize(("name", "split"), [("", "train"), ("/data/train-*.parquet", None)])
def test_a_dataset_on_the_hub_is_read_with_few_calls(hub, pattern, repository, tmp_path, name, split):
    pipe = pp.parquet(f"hf://{REPO}{name}", tmp_path, split=split, storage_options=hub.options)
    assert_same_batches(loader(pipe), loader(pp.parquet(repository, split="train")))
    assert hub.calls() <= 3
