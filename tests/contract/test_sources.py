"""What must hold for every source, in every way of combining it."""

import pickle
from itertools import islice

import pytest
import torch

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.chunks import collate
from pixelpipe.image.batch import ImageBatch
from tests.contract.sources import DECODED, ENCODED, NUMBERS, STREAMS, label_of, numbers_in, source

pytestmark = pytest.mark.filterwarnings("ignore:ranks may take different numbers of steps")
CROP = T.Compose([T.RandomCrop(8), T.RandomHorizontalFlip()])


def twice(sample):
    return [sample, sample]


# Each takes a pipe that ends in a transform, and gives these images: in this order, unless it is in REORDERED.
ANYWHERE = {
    "alone": (lambda p: p, NUMBERS),
    "take": (lambda p: p.take(11), NUMBERS[:11]),
    "sum": (lambda p: p + p.take(5), NUMBERS + NUMBERS[:5]),
    "filter": (lambda p: p.filter(bool, field="label"), NUMBERS[6:]),
    "sum of streams": (lambda p: p.filter(bool, field="label") + p.take(3), NUMBERS[6:] + NUMBERS[:3]),
    "mix": (lambda p: pp.mix([p, p]), sorted(NUMBERS * 2)),
    "shuffle": (lambda p: p.shuffle(1), NUMBERS),
}
INDEXED = {
    "subset": (lambda p: p.subset([17, 2, 2, 9, 5, 11, 0]), [17, 2, 2, 9, 5, 11, 0]),
    "slice": (lambda p: p[::-2], NUMBERS[::-2]),
    "split": (lambda p: sum(p.split([0.7, 0.3])[1:], p.split([0.7, 0.3])[0]), NUMBERS),
    "subset of a sum": (lambda p: (p + p)[12:25], NUMBERS[12:] + NUMBERS[:7]),
}
REORDERED = {"shuffle", "split"}
CASES = [(name, way) for name in ENCODED | DECODED for way in [*ANYWHERE, *(() if name in STREAMS else INDEXED)]]


@pytest.fixture(params=CASES, ids="-".join)
def case(request, files):
    name, way = request.param
    combine, expected = (ANYWHERE | INDEXED)[way]
    return combine(source(name, files).transform(CROP)), expected, name, way


def loader(pipe, **options):
    return pp.Loader(pipe, 4, **{"num_workers": 0, **options})


def test_every_way_of_reading_gives_the_same_samples(case):
    pipe, expected, _, way = case
    numbers = [int(sample["image"][0, 0, 0]) for sample in pickle.loads(pickle.dumps(pipe))]
    assert (sorted(numbers) if way in REORDERED else numbers) == expected
    if pipe._indexed:
        assert numbers_in(loader(pipe)) == numbers
        assert [int(pipe[i]["image"][0, 0, 0]) for i in (0, -1)] == [numbers[0], numbers[-1]]
        assert pipe.column("label").tolist() == list(map(label_of, numbers))
        assert pipe.sizes().tolist() == [[11, 17]] * len(pipe)


def test_a_shuffled_epoch_holds_each_sample_once_and_resumes(case):
    pipe, expected, _, _ = case
    first = loader(pipe, shuffle=True, num_workers=2)
    batches = iter(first)
    seen = list(islice(batches, 1))
    second = loader(pipe, shuffle=True)
    second.load_state_dict(first.state_dict())
    rest = list(batches)
    assert sorted(numbers_in(seen + rest)) == sorted(expected)
    assert all(torch.equal(a["image"], b["image"]) for a, b in zip(rest, second, strict=True))


def test_the_transform_is_fused_wherever_it_stands(case, monkeypatch):
    pipe, _, name, way = case
    assert "fused, in one native call" in pipe.explain()
    assert ("call: decode" in pipe.explain()) == (name in ENCODED) or name == "cached"
    if not (name in STREAMS and way in ("sum", "sum of streams")):
        monkeypatch.setattr(collate, "_stack", lambda *_: pytest.fail("images were copied into the batch"))
    reader = loader(pipe)
    assert list(reader)
    assert reader.stats()["slow_images"] == {}
    monkeypatch.setattr(ImageBatch, "__init__", lambda *_, **__: pytest.fail("an image was opened"))
    assert list(loader(pipe.select("label")))
