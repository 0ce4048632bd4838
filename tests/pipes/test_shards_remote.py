"""Remote shards, with their counts known and unknown."""

import gc
import json
import pickle
import threading
import tracemalloc

import psutil
import pytest
import torch

import pixelpipe as pp
from pixelpipe.pipes.shard_writer import write_index
from tests.samples import assert_same_batches, recipe, write_folder
from tests.storage import fixtures
from tests.storage.fixtures import eventually
from tests.storage.making import files_in, serve_shards, shard, tar_of
from tests.storage.server import Cut, Server, Stall, Status

server = fixtures.server
pytestmark = pytest.mark.filterwarnings("ignore:ranks may take different numbers of steps")
COUNTS = [5, 9, 0, 7, 3, 8, 6]
either = pytest.mark.parametrize("counts", [COUNTS, None], ids=["counted", "stream"])


def classes(batches):
    return [label for batch in batches for label in batch["cls"].tolist()]


def fetching():
    return [thread for thread in threading.enumerate() if thread.name == "pixelpipe-fetch"]


def test_without_counts_shards_are_a_stream_that_says_how_to_get_a_length(server):
    pattern, expected = serve_shards(server, COUNTS)
    pipe = pp.webdataset(pattern)
    with pytest.raises(TypeError, match=r"\.webdataset\(\).*counts="):
        len(pipe)
    assert not server.requests
    assert [sample["cls"] for sample in pickle.loads(pickle.dumps(pipe))] == expected


@pytest.mark.parametrize("how", ["list", "mapping", "beside", "pattern", "index", "stages"])
def test_with_counts_shards_are_indexed_and_only_those_read_are_fetched(server, how):
    pattern, expected = serve_shards(server, COUNTS)
    names = [f"s-{number:03d}" for number in range(len(COUNTS))]
    for name, count in zip(names, COUNTS, strict=True):
        server.put(f"{name}_stats.json", json.dumps({"count": 10, "successes": count}).encode())
    listed = [{"url": f"{name}.tar", "nsamples": count} for name, count in zip(names, COUNTS, strict=True)]
    index = server.put("index.json", json.dumps({"shardlist": listed}).encode())
    counts = {
        "list": COUNTS,
        "mapping": {entry["url"]: entry["nsamples"] for entry in listed},
        "beside": "_stats.json",
        "pattern": pattern.replace(".tar", "_stats.json"),
    }.get(how)
    pipe = pp.webdataset(pattern if counts else index, counts=counts, headers={"X-Key": "k"})
    if how == "stages":
        pipe = pp.urls(index).popen(headers={"X-Key": "k"}).filecache().webdataset().decode()
    assert (len(pipe), pipe[14]["cls"], pipe[15]["cls"]) == (len(expected), 3000, 3001)
    assert [request.path for request in server.requests if request.path.endswith(".tar")] == ["s-003.tar"]
    assert [sample["cls"] for sample in pickle.loads(pickle.dumps(pipe))] == expected
    assert {request.headers["X-Key"] for request in server.requests} == {"k"}


def test_headers_do_not_go_to_another_site_that_an_index_names(server):
    with Server() as other:
        listed = [{"url": other.put("a.tar", shard(0, 1)), "nsamples": 1}]
        index = server.put("index.json", json.dumps({"shardlist": listed}).encode())
        assert pp.webdataset(index, headers={"X-Key": "k"})[0]["cls"] == 0
        assert "X-Key" not in other.requests[0].headers


def test_a_written_index_makes_shards_exact_and_works_from_the_cache_alone(server, tmp_path):
    pattern, expected = serve_shards(server, COUNTS)
    assert [each.nsamples for each in write_index(f"{pattern}?Signature=HUSH", tmp_path / "i.json")] == COUNTS
    assert "HUSH" not in (tmp_path / "i.json").read_text()
    index = server.put("i.json", (tmp_path / "i.json").read_bytes())
    for _ in range(2):
        assert [sample["cls"] for sample in pp.webdataset(index, tmp_path / "cache")] == expected
        server.stop()


@pytest.mark.parametrize("counts", [[1], [1.5] * 7, -1, True, {"other": 1}])
def test_bad_counts_are_refused_when_the_pipe_is_built(server, counts):
    with pytest.raises(ValueError, match="counts"):
        pp.webdataset(serve_shards(server, COUNTS)[0], counts=counts)


def test_a_count_that_differs_is_an_error_that_no_policy_skips(server):
    pipe = pp.webdataset(serve_shards(server, [4, 5])[0], counts=4)
    with pytest.raises(pp.FetchError, match=r"s-001\.tar holds 5 samples, but .* says 4"):
        list(pp.Loader(pipe, 2, on_error="skip"))


@either
@pytest.mark.parametrize("world", [1, 2, 3, 8])
def test_ranks_get_every_sample_once_between_them(server, counts, world):
    pattern, expected = serve_shards(server, COUNTS)
    pipe = pp.webdataset(pattern, counts=counts)
    shares = [classes(pp.Loader(pipe, 2, shuffle=True, rank=rank, world_size=world)) for rank in range(world)]
    assert sorted(label for share in shares for label in share) == expected


def test_with_fewer_shards_than_readers_none_goes_empty(server):
    pattern, expected = serve_shards(server, [6, 6])
    shares = [classes(pp.Loader(pp.webdataset(pattern), 2, rank=rank, world_size=5)) for rank in range(5)]
    assert all(shares)
    assert sorted(label for share in shares for label in share) == expected


@either
def test_a_stock_dataloaders_workers_share_the_shards(server, counts):
    pattern, expected = serve_shards(server, COUNTS)
    pipe = pp.webdataset(pattern, counts=counts).select("cls")
    assert sorted(classes(torch.utils.data.DataLoader(pipe, 4, num_workers=2))) == expected


@either
def test_order_depends_on_the_epoch_and_not_on_the_cache_or_faults(server, tmp_path, counts):
    pattern, _ = serve_shards(server, COUNTS, 2000)

    def epochs(cache):
        loader = pp.Loader(pp.webdataset(pattern, cache, counts=counts), 4, shuffle=True, window=2)
        return classes(loader), classes(loader)

    plain = epochs(None)
    assert server.gets("s-001.tar") == 2
    server.fail("s-001.tar", Status(503), Cut(5000))
    list(pp.webdataset(server.url("s-005.tar"), tmp_path))
    assert epochs(tmp_path) == epochs(tmp_path) == plain
    assert plain[0] != plain[1]


@either
def test_resuming_gives_the_rest_and_fetches_no_finished_shard(server, counts):
    pattern, _ = serve_shards(server, COUNTS)
    first, second = (pp.Loader(pp.webdataset(pattern, counts=counts), 5, window=1) for _ in range(2))
    batches = iter(first)
    for _ in range(4):
        next(batches)
    second.load_state_dict(first.state_dict())
    rest = classes(batches)
    server.requests.clear()
    assert classes(second) == rest
    assert server.gets("s-000.tar") == server.gets("s-001.tar") == 0


@either
def test_the_next_shards_download_while_these_are_read_and_stop_with_the_loop(server, tmp_path, counts):
    pattern, _ = serve_shards(server, [400, 5, 5])
    server.fail("s-001.tar", stall := Stall(100))
    pipe = pp.webdataset(pattern, tmp_path, counts=counts and [400, 5, 5])
    for _ in pp.Loader(pipe, 1, window=1, num_workers=1):
        assert stall.reached.wait(20)
        break
    assert eventually(lambda: not fetching())
    assert not [path for path in files_in(tmp_path) if path.suffix in (".part", ".lock")]


@either
def test_a_lost_shard_is_an_error_and_not_the_end_of_the_epoch(server, counts):
    pattern, _ = serve_shards(server, COUNTS)
    del server.files["s-006.tar"]
    with pytest.raises(pp.FetchError, match=r"s-006\.tar.*404"):
        list(pp.Loader(pp.webdataset(pattern, counts=counts), 4, on_error="replace"))


@pytest.mark.parametrize("counts", [8, None])
def test_with_no_cache_only_a_few_windows_are_on_disk(server, counts):
    def held():
        return psutil.Process().num_fds() - 2 * len(server._connections)

    pattern, _ = serve_shards(server, [8] * 60)
    gc.collect()
    before = held()
    most = max(
        held() for _ in pp.Loader(pp.webdataset(pattern, counts=counts), 4, shuffle=True, window=2, num_workers=1)
    )
    assert most - before < 20
    assert eventually(lambda: held() <= before)


@pytest.mark.parametrize("processes", [False, True])
def test_remote_images_give_the_same_batches_as_local_ones(server, tmp_path, processes):
    index = pp.write_shards(pp.folder(write_folder(tmp_path / "images", 20)), tmp_path / "%d.tar", max_count=6)
    for path in [index, *tmp_path.glob("*.tar")]:
        server.put(path.name, path.read_bytes())
    local, remote = (
        pp.webdataset(source, tmp_path / "cache").rename(image="jpg;png").transform(recipe())
        for source in (index, server.url(index.name))
    )
    assert remote.categories == ["class0", "class1", "class2"]
    assert_same_batches(pp.Loader(local, 8), pp.Loader(remote, 8, num_workers=2, processes=processes))


def test_a_cached_shard_keeps_its_index_and_a_compressed_one_is_told_by_content(server, tmp_path):
    data = shard(0, 3, 100_000)
    urls = [server.put("a.tar", data), server.put("b.tar", tar_of({"x.cls": b"5"}, mode="w:gz"))]
    for _ in range(2):
        samples = list(pp.webdataset(urls, tmp_path))
        assert [sample["cls"] for sample in samples] == [0, 1, 2, 5]
    with open(samples[0]["__local_path__"], "rb") as file:
        assert file.read() == data
    assert [path.suffix for path in files_in(tmp_path)].count(".index") == 1


def test_credentials_are_not_in_samples(server):
    url = server.put("a.tar", shard(0, 1))
    assert next(iter(pp.webdataset(f"{url}?X-Amz-Signature=HUSH")))["__url__"] == url


def test_half_a_million_counted_shards_cost_little(server):
    tracemalloc.start()
    source = pp.webdataset(server.url("s-{000000..499999}.tar"), counts=10_000)._source
    assert (len(source), len(source.info.shard_sizes), len(source.fingerprint())) == (5 * 10**9, 500_000, 16)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20
    assert not server.requests
