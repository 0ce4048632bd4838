"""The file cache, through `.filecache()`."""

import errno
import fcntl
import gc
import io
import json
import os
import random
import resource
import shutil
import signal

import pytest

import pixelpipe as pp
from pixelpipe.storage import file_cache_layout
from pixelpipe.storage.file_cache import cache_info, clear_cache
from tests.storage.fixtures import killed_during, together
from tests.storage.making import files_in, noise, serve_shards, shard, size_of
from tests.storage.server import PAGE, Cut, Stall

DATA = noise(100_000)


def cached(urls, folder, max_size=None):
    return pp.urls(urls).popen().filecache(folder, max_size)


def contents(pipe):
    return [stream.read() for _, stream in pipe]


def test_a_hit_downloads_nothing_and_is_checked_once_per_run(server, tmp_path):
    url = server.put("a.bin", DATA)
    assert contents(cached(url, tmp_path)) == [DATA]
    later = cached(url, tmp_path)
    assert contents(later) + contents(later) == [DATA, DATA]
    assert [request.method for request in server.requests] == ["GET", "HEAD"]


def test_streams_are_lazy_and_seekable(server, tmp_path):
    name, stream = cached(server.put("a.bin", DATA), tmp_path)[0]
    assert (name, server.requests, files_in(tmp_path)) == (server.url("a.bin"), [], [])
    stream.seek(-10, 2)
    assert stream.read() == DATA[-10:]


def test_a_hit_works_with_the_server_down_or_offline(server, tmp_path, monkeypatch):
    urls = [server.put("a.bin", DATA), server.put("b.bin", b"")]
    contents(cached(urls, tmp_path))
    with monkeypatch.context() as patch:
        patch.setenv("PIXELPIPE_OFFLINE", "1")
        assert (contents(cached(urls, tmp_path)), len(server.requests)) == ([DATA, b""], 2)
    server.stop()
    assert contents(cached(urls, tmp_path)) == [DATA, b""]


def test_the_environment_names_the_folder_and_size(server, tmp_path, monkeypatch):
    url = server.put("a.bin", DATA)
    contents(cached(url, None)), contents(cached(url, None))
    assert server.gets() == 2
    for variable in ("WDS_CACHE", "PIXELPIPE_CACHE"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
        monkeypatch.setenv(f"{variable}_SIZE", f"{len(variable)}MB")
        contents(cached(url, None))
        assert (cache_info().dir.name, cache_info().files, cache_info().max_size) == (
            variable,
            1,
            len(variable) * 10**6,
        )


def test_local_files_are_not_copied(tmp_path):
    (tmp_path / "a").write_bytes(DATA)
    with open(tmp_path / "a", "rb") as file:
        pipe = pp.urls(tmp_path / "a").popen() + pp.Pipe([("mine", file)])
        assert contents(pipe.filecache(tmp_path / "cache")) == [DATA, DATA]
    assert not (tmp_path / "cache").exists()


def test_a_users_own_stream_is_read_once(tmp_path):
    class Once:
        def __init__(self, data):
            self.read = io.BytesIO(data).read

    assert contents(pp.Pipe([("x", Once(DATA))]).filecache(tmp_path)) == [DATA]
    assert contents(pp.Pipe([("x", Once(b"not read"))]).filecache(tmp_path)) == [DATA]


def test_bytes_in_memory_are_told_apart_by_content(tmp_path):
    for data in (b"one", b"two"):
        assert contents(pp.Pipe([("x", io.BytesIO(data))]).filecache(tmp_path)) == [data]


def test_names_get_separate_entries_inside_the_folder(server, tmp_path):
    urls = [server.put("one/a.bin", b"1"), server.put("two/a.bin", b"2")]
    own = pp.Pipe([(name, io.BytesIO(name.encode())) for name in ("../../a.bin", str(tmp_path / "b"), "x" * 500)])
    for _ in range(2):
        assert contents(cached(urls, tmp_path / "c" / "d")) == [b"1", b"2"]
        assert contents(own.filecache(tmp_path / "c" / "d"))[0] == b"../../a.bin"
    assert {path.parent for path in files_in(tmp_path)} == {tmp_path / "c" / "d" / "pixelpipe-1"}
    assert cache_info(tmp_path / "c" / "d").files == 5


def test_a_url_signed_again_is_a_hit_and_its_signature_is_not_stored(server, tmp_path):
    server.heads = False
    url = server.put("a.bin", DATA)
    for signature in ("HUSH1", "HUSH2"):
        assert contents(cached(f"{url}?X-Amz-Signature={signature}", tmp_path)) == [DATA]
    assert server.requests[-1].headers["Range"] == "bytes=0-0"
    assert not any(b"HUSH" in bytes(path) + path.read_bytes() for path in files_in(tmp_path))


def test_the_layout_is_pinned(tmp_path):
    contents(pp.Pipe([("https://h/a-1.bin", io.BytesIO(b"x"))]).filecache(tmp_path))
    data, record = files_in(tmp_path)
    assert data.relative_to(tmp_path).as_posix() == "pixelpipe-1/4447f95783e54f76cc428244d40b2480f450f8a8"
    assert (record.name, json.loads(record.read_text())) == (
        f"{data.name}.json",
        {"size": 1, "tag": "2363233923", "time": None},
    )


@pytest.mark.parametrize("by", ["etag", "size", "time"])
def test_a_changed_file_is_fetched_again(server, tmp_path, by):
    server.etags, server.modified = by == "etag", "Mon, 01 Jan 2024 00:00:00 GMT"
    old = cached(url := server.put("a.bin", DATA), tmp_path)[0][1]
    assert old.read(10) == DATA[:10]
    new = noise(len(DATA) + (by == "size"), 1)
    server.put("a.bin", new)
    server.modified = "Tue, 02 Jan 2024 00:00:00 GMT" if by == "time" else server.modified
    assert contents(cached(url, tmp_path)) == [new]
    assert old.read() == DATA[10:]
    assert cache_info(tmp_path).files == 1


def test_a_file_that_changes_during_its_download_is_not_spliced(server, tmp_path):
    server.fail("a.bin", Cut(50_000, then=lambda: server.put("a.bin", DATA[:70_000][::-1])))
    assert contents(cached(server.put("a.bin", DATA), tmp_path)) == [DATA[:70_000][::-1]]


@pytest.mark.parametrize("as_shard", [False, True])
@pytest.mark.parametrize("bad", [PAGE, shard(0, 4, 3000)[:9000], shard(0, 4)[:1024]], ids=["page", "cut", "between"])
def test_a_page_or_a_cut_tar_is_an_error_and_is_not_kept(server, tmp_path, bad, as_shard):
    pipe = cached(url := server.put("a.tar", bad), tmp_path)
    pipe = pipe.webdataset() if as_shard else pipe.map(lambda pair: pair[1].read())
    with pytest.raises(pp.FetchError, match=f"{url} .*(HTML page|cut short)"):
        list(pipe)
    assert not files_in(tmp_path)
    server.put("a.tar", shard(0, 4))
    assert len(list(pipe)) == (4 if as_shard else 1)


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[::-1]], ids=["shorter", "scrambled"])
def test_a_damaged_entry_is_fetched_again(server, tmp_path, damage):
    contents(cached(url := server.put("a.tar", shard(0, 4)), tmp_path))
    entry = files_in(tmp_path)[0]
    entry.write_bytes(damage(entry.read_bytes()))
    assert len(list(pp.webdataset(url, tmp_path))) == 4


@pytest.mark.parametrize("rerun", ["a.bin", "b.bin"])
def test_a_killed_downloader_leaves_no_partial_file_after_a_rerun(server, tmp_path, rerun):
    url = server.put("a.bin", DATA)
    server.fail("a.bin", stall := Stall(50_000))
    killed_during(stall, lambda: contents(cached(url, tmp_path)), lambda: size_of(tmp_path) > 0)
    assert contents(cached(server.put(rerun, DATA), tmp_path)) == [DATA]
    assert [path.suffix for path in files_in(tmp_path)] == ["", ".json"]


def test_eight_processes_on_a_cold_cache_download_each_shard_once(server, tmp_path):
    pattern, classes = serve_shards(server, [5] * 6, 1000)
    server.delay = 0.02

    def read():
        assert [sample["cls"] for sample in pp.webdataset(pattern, tmp_path)] == classes

    together(8, read)
    assert server.gets() == 6


@pytest.mark.slow
@pytest.mark.parametrize("shards", [10, 40])
def test_a_cache_of_forty_percent_is_kept_to_and_still_gets_hits(server, tmp_path, shards):
    pattern, classes = serve_shards(server, [8] * shards, 5000)
    each = len(server.files["s-000.tar"])
    limit = int(0.4 * shards * each)
    mine = [tmp_path / "notes.txt", tmp_path / "pixelpipe-1" / "mine.tar"]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    pipe = pp.webdataset(pattern, tmp_path, max_size=limit, counts=8).select("cls")
    loader = pp.Loader(pipe, 8, shuffle=True, window=2, num_workers=1)
    for epoch in range(4):
        before, seen = server.gets(), []
        for batch in loader:
            seen += batch["cls"].tolist()
            assert cache_info(tmp_path).size <= limit + 7 * each  # two windows, and the batches under way
        gc.collect()
        assert sorted(seen) == classes
        assert size_of(tmp_path) <= limit
        assert epoch == 0 or server.gets() - before <= 0.75 * shards
    assert all(path.exists() for path in mine)


def test_processes_that_evict_each_others_files_all_read_the_right_bytes(server, tmp_path):
    files = {server.put(f"{number}.bin", noise(20_000, number)): noise(20_000, number) for number in range(10)}

    def read():
        for _ in range(3):
            urls = random.SystemRandom().sample(list(files), 10)
            assert contents(cached(urls, tmp_path, 80_000)) == [files[url] for url in urls]

    together(4, read)
    assert size_of(tmp_path) <= 80_000


def test_a_file_in_use_outlasts_the_limit_and_clearing(server, tmp_path):
    stream = cached(server.put("a.bin", DATA), tmp_path, 1000)[0][1]
    assert stream.read(5) == DATA[:5]
    assert (clear_cache(tmp_path).files, cache_info(tmp_path).files) == (0, 1)
    del stream
    assert not files_in(tmp_path)


def test_clearing_removes_only_what_is_ours(server, tmp_path):
    contents(cached(server.put("a.bin", DATA), tmp_path))
    (tmp_path / "pixelpipe-1" / "mine").touch()
    assert clear_cache(tmp_path).size > len(DATA)
    assert [path.name for path in files_in(tmp_path)] == ["mine"]


@pytest.mark.parametrize(("second", "settles_after"), [("other-{}.bin", 1), ("first-1{}.bin", 2)])
def test_a_new_dataset_takes_over_from_one_that_is_no_longer_used(server, tmp_path, second, settles_after):
    first, second = (
        [server.put(form.format(number), DATA) for number in range(4)] for form in ("first-{}.bin", second)
    )
    contents(cached(first, tmp_path, 450_000))
    pipe = cached(second, tmp_path, 450_000)
    for _ in range(settles_after):
        [stream.getvalue() for _, stream in pipe]
    before = server.gets()
    contents(pipe)
    assert server.gets() == before


def test_many_small_files_do_not_each_cost_a_survey(tmp_path, monkeypatch):
    surveys, real = [], file_cache_layout.survey
    monkeypatch.setattr(file_cache_layout, "survey", lambda folder: surveys.append(1) or real(folder))
    pipe = pp.Pipe([(f"{number}.bin", io.BytesIO(b"x")) for number in range(100)])
    assert contents(pipe.filecache(tmp_path, "1MB")) == [b"x"] * 100
    assert len(surveys) < 5


def test_hits_in_a_full_cache_cost_no_survey(tmp_path, monkeypatch):
    pairs = pp.Pipe([(f"{number}.bin", io.BytesIO(DATA)) for number in range(20)])
    contents(pairs.filecache(tmp_path))
    os.utime(tmp_path / "pixelpipe-1", (0, 0))
    pipe = pairs.filecache(tmp_path, size_of(tmp_path) + 1)
    pipe[0][1].getvalue()
    os.utime(tmp_path / "pixelpipe-1", (0, 0))
    surveys, real = [], file_cache_layout.survey
    monkeypatch.setattr(file_cache_layout, "survey", lambda folder: surveys.append(1) or real(folder))
    assert [stream.getvalue() for _, stream in pipe] == [DATA] * 20
    assert len(surveys) == 1


def test_webdatasets_size_of_minus_one_is_no_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("WDS_CACHE_SIZE", "-1")
    assert cache_info(tmp_path).max_size is None


def test_the_folder_may_be_deleted_while_a_file_arrives(server, tmp_path):
    server.fail("a.bin", Cut(50_000, then=lambda: shutil.rmtree(tmp_path / "c")))
    pipe = cached([server.put("a.bin", DATA), server.put("b.bin", b"x")], tmp_path / "c", "1MB")
    assert contents(pipe) == contents(pipe) == [DATA, b"x"]
    assert cache_info(tmp_path / "c").files == 2


def test_a_full_disk_is_a_clear_error_and_the_cache_stays_valid(server, tmp_path):
    small, large = server.put("small.bin", b"x"), server.put("large.bin", DATA)
    contents(cached(small, tmp_path))

    def fill():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        with pytest.raises(pp.FetchError, match=f"no space left to write in {tmp_path}.*max_size"):
            contents(cached(large, tmp_path))

    for server.lengths in (True, False):  # while reserving room, and while writing
        together(1, fill)
        assert len(files_in(tmp_path)) == 2
    assert contents(cached([small, large], tmp_path)) == [b"x", DATA]
    assert server.gets("small.bin") == 1


def test_a_file_system_without_locks_still_gives_the_right_bytes(server, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    urls = [server.put(f"{number}.bin", DATA[number:]) for number in range(5)]

    def read():
        assert contents(cached(urls * 2, tmp_path, 250_000)) == [DATA[number:] for number in range(5)] * 2

    together(4, read)
