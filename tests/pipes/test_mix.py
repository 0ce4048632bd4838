import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.order.interleaving import interleave
from tests.samples import assert_same_batches, keys_of
from tests.storage.fixtures import server  # noqa: F401


def named(name, count):
    return pp.Pipe({"__key__": [f"{name}{number}" for number in range(count)], "label": np.arange(count)})


def remote(server, folder, name, shards, each=20):  # noqa: F811
    pp.write_shards(named(name, shards * each), folder / f"{name}-%03d.tar", max_count=each)
    for path in folder.glob(f"{name}-*"):
        server.put(path.name, path.read_bytes())
    return pp.webdataset(server.url(f"{name}-index.json")).rename(label="cls").select("label")


def global_batches(pipe, world, size=64, **options):
    loaders = [pp.Loader(pipe, size // world, rank=rank, world_size=world, **options) for rank in range(world)]
    return [keys_of(step) for step in zip(*loaders, strict=False)]


def of(name, keys):
    return [key for key in keys if key[0] == name]


@given(st.lists(st.integers(0, 40), min_size=1, max_size=5).filter(any), st.integers(1, 5))
def test_interleaving_takes_every_draw_once(counts, lanes):
    owners, draws = interleave(np.arange(sum(counts)), counts, lanes)
    assert [sorted(draws[owners == i].tolist()) for i in range(len(counts))] == [list(range(n)) for n in counts]


def test_interleaving_does_not_overflow():
    owners, draws = interleave(np.arange(10) + 9 * 10**9, [7 * 10**9, 3 * 10**9])
    assert draws[owners == 0].tolist() == list(range(6_300_000_000, 6_300_000_007))


@pytest.mark.parametrize("world", [1, 2, 4])
@pytest.mark.parametrize("stream", [False, True])
def test_every_global_batch_holds_its_share(world, stream):
    first = named("a", 2000).filter(lambda label: label % 2, field="label") if stream else named("a", 700)
    steps = global_batches(pp.mix([first, named("b", 900)], [70, 30]), world, shuffle=True, steps_per_epoch=12)
    assert {len(of("a", step)) for step in steps} == {44, 45}
    assert max(Counter(key for step in steps for key in step).values()) == 1


def test_an_epoch_ends_with_the_first_pipe_and_the_others_go_on_in_the_next():
    loader = pp.Loader(pp.mix([named("a", 10), named("b", 30)], [1, 1]), 4, shuffle=True)
    epochs = [keys_of(loader) for _ in range(3)]
    assert [sorted(of("a", epoch)) for epoch in epochs] == [[f"a{n}" for n in range(10)]] * 3
    assert sorted(key for epoch in epochs for key in of("b", epoch)) == sorted(f"b{n}" for n in range(30))
    assert of("a", epochs[0]) != of("a", epochs[1])


def test_a_short_stream_starts_over_by_itself_in_a_fixed_epoch():
    mixed = pp.mix([named("a", 5).filter(bool), named("b", 40)], [1, 1])
    assert len(of("a", keys_of(pp.Loader(mixed, 4)))) == 5
    keys = keys_of(pp.Loader(mixed, 4, steps_per_epoch=20))
    assert of("b", keys) == [f"b{n}" for n in range(40)]
    assert Counter(of("a", keys)) == {f"a{n}": 8 for n in range(5)}


def test_mixtures_nest_shuffle_and_pickle():
    mixed = pp.mix([pp.mix([named("a", 50), named("b", 80)]), named("c", 100)]).shuffle(3)
    keys = [sample["__key__"] for sample in pickle.loads(pickle.dumps(mixed))]
    assert keys == [mixed[i]["__key__"] for i in range(len(mixed))] == keys_of(pp.Loader(mixed, 8))
    assert Counter(key[0] for key in keys[:40]) == {"a": 10, "b": 10, "c": 20}
    assert len(set(keys)) == 200
    assert of("c", keys) != [f"c{n}" for n in range(100)]


@pytest.mark.parametrize("options", [{}, {"steps_per_epoch": 9}, {"lanes": 2}, {"shuffle": False}])
def test_remote_parts_keep_their_share_and_fetch_only_what_they_use(server, tmp_path, options):  # noqa: F811
    mixed = pp.mix([remote(server, tmp_path, "a", 40), remote(server, tmp_path, "b", 40)], [0.7, 0.3])
    world = options.get("lanes", 1)
    steps = global_batches(mixed, world, **{"shuffle": True, "window": 4, **options})
    assert {len(of("a", step)) for step in steps if len(step) == 64} == {44, 45}
    used = {(key[0], int(key[1:]) // 20) for step in steps for key in step}
    fetched = [request for request in server.requests if request.method == "GET" and request.path.endswith(".tar")]
    assert len(fetched) <= 1.1 * len(used)


def test_it_resumes_on_another_number_of_ranks(server, tmp_path):  # noqa: F811
    mixed = pp.mix([remote(server, tmp_path, "a", 10), named("b", 300)], [1, 2])
    loader = pp.Loader(mixed, 24, shuffle=True)
    batches = iter(loader)
    seen = keys_of(islice(batches, 7))
    state, rest = loader.state_dict(), keys_of(batches)
    others = [pp.Loader(mixed, 8, shuffle=True, rank=rank, world_size=3) for rank in range(3)]
    for other in others:
        other.load_state_dict(state)
    assert [key for step in zip(*others, strict=True) for key in keys_of(step)] == rest
    assert len(set(seen + rest)) == len(mixed) == 450


@pytest.mark.parametrize("stream", [False, True])
def test_each_part_has_its_own_fused_transform(photos, stream):
    data = pp.folder(photos).filter(bool) if stream else pp.folder(photos)
    dark = T.Compose([T.RandomCrop(16), T.RandomPosterize(1, p=1)])
    mixed = pp.mix([data.transform(dark), pp.folder(photos).transform(T.Resize((16, 16)))])
    batches = list(pp.Loader(mixed, 10, shuffle=True))
    assert sum(len(torch.unique(image)) <= 2 for image in batches[0]["image"]) == 5
    assert mixed.explain().count("fused, in one native call: decode") == 2
    assert_same_batches(batches, pp.Loader(mixed, 10, shuffle=True, num_workers=2, processes=True))


@pytest.mark.parametrize(
    ("pipes", "weights", "message"),
    [
        ([[1], [2]], [1], "one weight for each"),
        ([[1], [2]], [1, -1], "not negative"),
        ([], None, "needs a pipe"),
        ([[1], []], None, "has no samples"),
    ],
)
def test_what_cannot_be_mixed_is_refused(pipes, weights, message):
    with pytest.raises(ValueError, match=message):
        pp.mix(pipes, weights)
