"""`hf://`, through huggingface_hub, and the Hub's own web addresses."""

import pickle
import shutil

import pytest

import pixelpipe as pp
from pixelpipe.storage import hub as module
from pixelpipe.storage import transfer
from pixelpipe.storage.files import state_dir
from tests.storage.hub import REPO
from tests.storage.making import noise, shard
from tests.storage.server import Cut, Status


def read(hub, name, cache=None, **options):
    pipe = pp.urls(name).popen(storage_options=hub.options | options).filecache(cache)
    return [stream.read() for _, stream in pipe]


@pytest.mark.parametrize("names", ["*", "{00..23}"])
def test_a_folder_is_listed_once_for_all_its_shards(hub, names, tmp_path):
    for number in range(24):
        hub.upload(f"data/s-{number:02}.tar", shard(number, 2))
    for _ in range(2):
        before = hub.calls()
        pipe = pp.webdataset(f"hf://{REPO}/data/s-{names}.tar", tmp_path, storage_options=hub.options)
        assert sum(len(batch["cls"]) for batch in pp.Loader(pipe, 8, shuffle=True)) == 48
        assert hub.calls() - before <= 3
    assert hub.store.gets() == 24


def test_a_new_pipe_sees_a_new_upload(hub, tmp_path):
    for data in (b"first", b"later"):
        assert read(hub, hub.upload("a.bin", data), tmp_path) == [data]


@pytest.mark.parametrize("names", ["/*.bin", "/{a,b}.bin", "@main/**/*.bin"])
def test_a_pipe_and_its_copies_stay_at_one_commit(hub, names, tmp_path, monkeypatch):
    hub.upload("a.bin", b"old a")
    hub.upload("b.bin", b"old b")
    pipe = pp.urls(f"hf://{REPO}{names}").popen(storage_options=hub.options).filecache(tmp_path)
    if "*" not in names:  # with no listing, the first read chooses the commit
        assert pipe[0][1].read() == b"old a"
    saved = pickle.dumps(pipe)
    hub.upload("b.bin", b"new b")
    assert pipe[1][1].read() == b"old b"
    assert read(hub, f"hf://{REPO}{names}", tmp_path) == [b"old a", b"new b"]
    monkeypatch.setattr(module, "_heads", [])  # as in a new process
    assert pickle.loads(saved)[1][1].read() == b"old b"


def test_a_pattern_that_was_read_into_a_cache_works_offline(hub, tmp_path, monkeypatch):
    name = hub.upload("data/s-0.tar", shard(1, 2)).replace("0", "*")
    pipes = [
        lambda: pp.urls(name).popen(storage_options=hub.options).filecache(tmp_path).webdataset().decode(),
        lambda: pp.webdataset(name, tmp_path, storage_options=hub.options),
    ]
    for offline in ("0", "1"):
        monkeypatch.setenv("PIXELPIPE_OFFLINE", offline)
        hub.requests.clear()
        assert [[sample["cls"] for sample in pipe()] for pipe in pipes] == [[1000, 1001]] * 2
    shutil.rmtree(state_dir() / "listings")
    assert (len(list(pipes[1]())), hub.requests) == (2, [])
    with pytest.raises(pp.FetchError, match="PIXELPIPE_OFFLINE"):
        pipes[0]()


def test_a_missing_file_a_missing_folder_and_a_folder_are_told_apart(hub):
    hub.upload("data/a.bin", b"x")
    for name, cause in [("data/b.bin", "no such file"), ("other/*.bin", "no file matches"), ("data", "is a folder")]:
        with pytest.raises(OSError, match=cause):
            read(hub, f"hf://{REPO}/{name}")


def test_a_cut_download_is_resumed(hub):
    hub.store.fail("a.bin", Cut(1000))
    assert read(hub, hub.upload("a.bin", noise(5000))) == [noise(5000)]
    assert hub.store.requests[-1].headers["Range"] == "bytes=1000-"


@pytest.mark.parametrize("of_api", [True, False])
@pytest.mark.parametrize("name", ["a.bin", "*.bin"])
def test_the_rate_limit_is_waited_out(hub, monkeypatch, of_api, name):
    waits = []
    monkeypatch.setattr(transfer, "pause", lambda seconds=0: waits.append(seconds))
    hub.upload("a.bin", b"x")
    hub.fail(f"api/{REPO}" if of_api else hub.address("a.bin"), Status(429, {"RateLimit": '"api";r=0;t=55'}))
    assert read(hub, f"hf://{REPO}/{name}") == [b"x"]
    assert max(waits) == 55


@pytest.mark.parametrize("gated", [False, True])
def test_a_gated_or_private_repository_says_so_at_once(hub, gated):
    hub.token, hub.gated, name = "HUSH", gated, hub.upload("a.bin", b"x")
    with pytest.raises(pp.FetchError, match=r"401.*gated or private.*HF_TOKEN"):
        read(hub, name, token=False)
    assert len(hub.requests) <= 3
    assert read(hub, name, token="HUSH") == [b"x"]
    assert not any("HUSH" in str(request.headers) for request in hub.store.requests)


def test_the_token_reaches_the_hubs_own_addresses_and_no_others(hub, monkeypatch):
    hub.token, url = "HUSH", hub.url(f"{REPO}/resolve/main/a.bin")
    hub.upload("a.bin", b"x")
    monkeypatch.setenv("HF_ENDPOINT", hub.root)
    with pytest.raises(pp.FetchError, match="gated or private"):
        read(hub, url)
    monkeypatch.setenv("HF_TOKEN", "HUSH")
    assert read(hub, [url, hub.store.url("a.bin"), f"hf://{REPO}/a.bin"]) == [b"x"] * 3
    assert not any("HUSH" in str(request.headers) for request in hub.store.requests)
