import io
import json
import tarfile
from itertools import islice

import pytest

import pixelpipe as pp
from tests.storage.server import Server, Status

COUNTS = [7 + number * 5 % 13 for number in range(40)]
SIZE = sum(COUNTS)


def tar_of(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return file.getvalue()


@pytest.fixture
def server():
    """Uneven shards whose samples' `cls` counts up from 0."""
    with Server() as server:
        numbers = iter(range(SIZE))
        server.shards = [
            server.put(f"{shard}.tar", tar_of({f"{n}.cls": b"%d" % n for n in islice(numbers, count)}))
            for shard, count in enumerate(COUNTS)
        ]
        yield server


def ranks(pipe, world, global_batch=12, **options):
    options = {"shuffle": True, "window": 3, "num_workers": 2} | options
    return [pp.Loader(pipe, global_batch // world, rank=rank, world_size=world, **options) for rank in range(world)]


def global_batches(loaders, stop=None):
    steps = zip(*(list(islice(loader, stop)) for loader in loaders), strict=True)
    return [[number for batch in step for number in batch["cls"].tolist()] for step in steps]


@pytest.mark.parametrize("shuffle", [False, True])
def test_each_node_fetches_only_its_lanes(server, shuffle):
    batches = global_batches(ranks(pp.webdataset(server.shards, counts=COUNTS), 3, lanes=3, shuffle=shuffle))
    assert sorted(number for batch in batches for number in batch) == list(range(SIZE))
    assert server.gets() <= 1.1 * len(COUNTS)


def test_the_order_survives_a_change_of_size_and_skipped_shards_are_not_fetched(server):
    pipe = pp.webdataset(server.shards, counts=COUNTS)
    whole, first, second = global_batches(ranks(pipe, 1, lanes=2)), ranks(pipe, 2, lanes=2), ranks(pipe, 4, window=None)
    seen = global_batches(first, 30)
    for loader in second:
        loader.load_state_dict(json.loads(json.dumps(first[0].state_dict())))
    server.requests.clear()
    seen += global_batches(second)
    assert seen[:-2] == whole[:-2]
    assert sorted(seen[-2] + seen[-1]) == sorted(whole[-2] + whole[-1])
    assert len({request.path for request in server.requests}) < 0.6 * len(COUNTS)
    with pytest.raises(ValueError, match="lanes: 2 in the state, 3 here"):
        ranks(pipe, 1, lanes=3)[0].load_state_dict(first[0].state_dict())


def test_lanes_default_to_the_number_of_nodes(server, monkeypatch):
    for name, value in {"RANK": 5, "WORLD_SIZE": 12, "LOCAL_WORLD_SIZE": 4}.items():
        monkeypatch.setenv(name, str(value))
    assert pp.Loader(pp.webdataset(server.shards, counts=COUNTS), 2).state_dict()["lanes"] == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [
        lambda pipe: pipe.shuffle(1),
        lambda pipe: pipe.take(200),
        lambda pipe: pipe[5::3],
        lambda pipe: pipe.split([0.3, 0.7])[0],
        lambda pipe: pipe.select("cls") + pp.Pipe({"cls": [-1, -2]}),
        lambda pipe: pipe.filter(lambda number: number % 3, field="cls"),
    ],
)
@pytest.mark.parametrize("processes", [False, True])
def test_pipes_made_from_remote_shards_still_fetch_each_once(server, build, processes):
    pipe = build(pp.webdataset(server.shards, counts=COUNTS))
    expected = sorted(sample["cls"] for sample in pipe)
    server.requests.clear()
    batches = global_batches(ranks(pipe, 1, processes=processes))
    assert sorted(number for batch in batches for number in batch) == expected
    assert server.gets() <= len(COUNTS)


def test_weights_fetch_only_the_shards_that_they_draw_from(server):
    weights = [number < COUNTS[0] + COUNTS[1] for number in range(SIZE)]
    batches = global_batches(ranks(pp.webdataset(server.shards, counts=COUNTS), 1, weights=weights))
    assert {number for batch in batches for number in batch} == set(range(COUNTS[0] + COUNTS[1]))
    assert server.gets() == 2


@pytest.mark.filterwarnings("ignore:ranks may take different")
def test_ranks_share_out_a_stream_of_shards_and_resume_without_the_earlier_ones(server):
    pipe = pp.webdataset(server.shards)
    whole = [global_batches([loader]) for loader in ranks(pipe, 2)]
    assert sorted(number for rank in whole for batch in rank for number in batch) == list(range(SIZE))
    assert server.gets() == len(COUNTS)
    first, second = ranks(pipe, 2)[1], ranks(pipe, 2)[1]
    global_batches([first], len(whole[1]) - 3)
    second.load_state_dict(first.state_dict())
    server.requests.clear()
    assert global_batches([second]) == whole[1][-3:]
    assert server.gets() < len(COUNTS) / 4


@pytest.mark.parametrize("counts", [COUNTS, None])
def test_a_shard_that_cannot_be_fetched_is_an_error_after_which_the_epoch_resumes(server, counts):
    pipe = pp.webdataset(server.shards, counts=counts)
    whole, loader, seen = global_batches(ranks(pipe, 1)), ranks(pipe, 1, on_error="skip")[0], []
    server.fail("20.tar", Status(404))
    with pytest.raises(pp.FetchError, match=r"20\.tar"):
        seen += (batch["cls"].tolist() for batch in loader)
    loader.load_state_dict(loader.state_dict())
    assert seen + global_batches([loader]) == whole
