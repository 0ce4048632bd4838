"""Random pipes and Loaders, against a plain list that follows the manual. A new stage joins by an entry in STAGES."""

from collections import Counter
from itertools import islice, zip_longest

import albumentations as A
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.contract.conftest import BAD
from tests.contract.sources import ENCODED, NUMBERS, STREAMS, label_of, numbers_in, source

pytestmark = pytest.mark.filterwarnings("ignore:ranks may take different", "ignore:too few samples remain")


class Model:
    """A pipe, the images that it must give, and whether their order is known."""

    def __init__(self, pipe, numbers, indexed, ordered=True):
        self.pipe, self.numbers, self.indexed, self.ordered = pipe, numbers, indexed, ordered

    def then(self, pipe, numbers=None, indexed=True, ordered=True):
        numbers = self.numbers if numbers is None else numbers
        return Model(pipe, numbers, self.indexed and indexed, self.ordered and ordered)


def take(m, n, other):
    return m.then(m.pipe.take(n + 4), m.numbers[: n + 4]) if m.ordered else m


def subset(m, n, other):
    rows = [row * (n + 1) % len(m.numbers) for row in range(9)] if m.numbers else []
    return m.then(m.pipe.subset(rows), [m.numbers[row] for row in rows]) if m.indexed and m.ordered else m


def rejoined(m, n, other):
    first, second = m.pipe.split([0.6, 0.4], seed=n) if m.indexed else (m.pipe, None)
    return m if second is None else m.then(second + first, ordered=False)


def mixed(m, n, other):
    """In proportion to their sizes, an epoch holds all of both."""
    if not (m.indexed and other.indexed and m.numbers):
        return m
    pipe = pp.mix([m.pipe, other.pipe], [len(m.numbers), len(other.numbers)])
    return m.then(pipe, m.numbers + other.numbers, ordered=False)


def kept(m, n, other):
    pipe = m.pipe.filter(lambda label: label != n % 3, field="label")
    return m.then(pipe, [number for number in m.numbers if label_of(number) != n % 3], indexed=False)


def cached(m, n, other):
    try:
        return m.then(m.pipe.cache(key=n))
    except ValueError as error:
        assert "which is random" in str(error)
        return m


STAGES = [
    cached,
    take,
    subset,
    rejoined,
    mixed,
    kept,
    lambda m, n, other: m.then(m.pipe + other.pipe, m.numbers + other.numbers, other.indexed),
    lambda m, n, other: m.then(m.pipe.shuffle(n), ordered=False),
    lambda m, n, other: m.then(m.pipe.transform(T.RandomVerticalFlip())),
    lambda m, n, other: m.then(m.pipe.transform(A.Compose([A.VerticalFlip(), A.Lambda(p=0.5), A.NoOp()]))),
    lambda m, n, other: m.then(m.pipe.map(int, field="label")),
    lambda m, n, other: m.then(m.pipe.rename(x="image").declare(x="image").rename(image="x")),
    lambda m, n, other: m.then(m.pipe.select("label", "image")),
    lambda m, n, other: m.then(m.pipe.mosaic((11, 17), p=0)) if m.indexed else m,
    lambda m, n, other: m.then(m.pipe.transform(T.Letterbox((11, 17)), record=True).select("image", "label")),
]
# These decode an image, so a bad one fails before they count it.
ON_SOUND_FILES = [
    lambda m, n, other: m.then(m.pipe.map(dict)),
    lambda m, n, other: m.then(m.pipe.flat_map(lambda x: [x, x]), [x for x in m.numbers for _ in "12"], indexed=False),
]


def build(data, files, stages):
    def start():
        name = data.draw(st.sampled_from(sorted(ENCODED)), label="source")
        pipe = pp.Pipe(source(name, files), categories=["a", "b", "c"])  # each layout has its own names for the three
        return Model(pipe, NUMBERS, name not in STREAMS)

    model = start()
    for stage in data.draw(st.lists(st.sampled_from(stages), max_size=4), label="stages"):
        model = stage(model, data.draw(st.integers(0, 9), label="argument"), start())
    return model.then(model.pipe.transform(T.RandomCrop(8)))


def loaders(model, world, batch_size, **options):
    return [pp.Loader(model.pipe, batch_size // world, rank=rank, world_size=world, **options) for rank in range(world)]


def steps_of(readers):
    """Each step's batches, over all ranks."""
    return [[batch for batch in step if batch is not None] for step in zip_longest(*readers)]


def numbers(steps):
    return numbers_in(batch for step in steps for batch in step)


def images(steps):
    return torch.cat([torch.zeros(0, 3, 8, 8), *(batch["image"] for step in steps for batch in step)])


OPTIONS = st.fixed_dictionaries(
    {"shuffle": st.booleans(), "seed": st.integers(0, 3), "num_workers": st.integers(0, 2), "window": st.integers(1, 3)}
)


@settings(max_examples=100)
@given(st.data(), OPTIONS, st.sampled_from([1, 2, 3]), st.sampled_from([1, 2, 3]), st.integers(0, 3))
def test_every_sample_comes_once_and_a_checkpoint_goes_on_exactly(files, data, options, world, later_world, stop):
    model = build(data, files, STAGES + ON_SOUND_FILES)
    whole = steps_of(loaders(model, world, 6, **options))
    assert Counter(numbers(whole)) == Counter(model.numbers)
    if model.ordered and not options["shuffle"] and (model.indexed or world == 1):
        assert numbers(whole) == model.numbers

    stop = min(stop, sum(len(step) == world for step in whole) - 2)  # the last two steps may be cut otherwise
    if stop < 0:
        return
    first = loaders(model, world, 6, **options)
    for reader in first:
        list(islice(reader, stop))
    second = loaders(model, later_world if model.indexed else world, 6, **options)
    for rank, reader in enumerate(second):
        reader.load_state_dict(first[0 if model.indexed else rank].state_dict())
    assert torch.equal(images(steps_of(second)), images(whole[stop:]))


@settings(max_examples=60)
@given(st.data(), OPTIONS, st.sampled_from(["raise", "skip", "replace"]), st.integers(0, 2))
def test_a_bad_sample_costs_no_good_one(damaged, data, options, on_error, stop):
    model = build(data, damaged, STAGES)
    good = Counter(number for number in model.numbers if number not in BAD)
    (reader,) = loaders(model, 1, 6, on_error=on_error, **options)
    if on_error == "raise" and good.total() < len(model.numbers):
        with pytest.raises(pp.DecodeError):
            list(reader)
        return
    if not good:
        return
    whole = steps_of([reader])
    found = Counter(numbers(whole))
    assert not good - found
    assert found.total() <= (len(model.numbers) if on_error == "replace" else good.total())
    if on_error == "replace" and model.indexed:
        assert found.total() == len(model.numbers)

    if stop < len(whole):
        (first,), (second,) = (loaders(model, 1, 6, on_error=on_error, **options) for _ in "12")
        list(islice(first, stop))
        second.load_state_dict(first.state_dict())
        assert not good - Counter(numbers(whole[:stop] + steps_of([second])))


@settings(max_examples=40)
@given(st.data(), OPTIONS, st.integers(1, 3))
def test_short_epochs_reach_every_sample(files, data, options, steps):
    model = build(data, files, STAGES + ON_SOUND_FILES)
    if not model.indexed:  # or each epoch may be a fresh shuffle of the whole
        options = options | {"shuffle": False}
    if model.numbers:
        (reader,) = loaders(model, 1, 4, steps_per_epoch=steps, **options)
        epochs = [numbers_in(reader) for _ in range(-(-len(model.numbers) // (4 * steps)))]
        assert {len(epoch) for epoch in epochs} == {4 * steps}
        assert Counter([number for epoch in epochs for number in epoch][: len(model.numbers)]) == Counter(model.numbers)
