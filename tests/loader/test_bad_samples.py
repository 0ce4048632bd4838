import shutil

import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.errors import PipelineError, SampleError
from pixelpipe.storage.errors import FetchError
from tests.loader.test_epochs import numbers
from tests.samples import assert_same_batches, keys_of, recipe

BAD = ["class0/003.jpeg", "class1/004.jpeg", "class2/005.jpeg"]


@pytest.fixture
def damaged(photos, tmp_path):
    """A pipe in which one file is cut short, one is a web page, and one has gone since it was listed."""
    root = shutil.copytree(photos, tmp_path / "photos")
    pipe = pp.folder(root).transform(recipe())
    (root / BAD[0]).write_bytes((root / BAD[0]).read_bytes()[:-40])
    (root / BAD[1]).write_text("<html>")
    (root / BAD[2]).unlink()
    return pipe


def by_key(batches):
    return {key: image for batch in batches for key, image in zip(batch["__key__"], batch["image"], strict=True)}


def test_raise_names_the_file_and_the_cause(damaged):
    with pytest.raises(pp.DecodeError, match=r"class0/003\.jpeg.*(cut|truncated)"):
        list(pp.Loader(damaged, 8))


@pytest.mark.parametrize("processes", [False, True])
def test_skip_shortens_the_batch_and_changes_no_other_sample(photos, damaged, caplog, processes):
    loader = pp.Loader(damaged, 8, on_error="skip", processes=processes)
    found, clean = by_key(loader), by_key(pp.Loader(pp.folder(photos).transform(recipe()), 8))
    assert sorted(clean.keys() - found.keys()) == BAD
    assert all(torch.equal(image, clean[key]) for key, image in found.items())
    assert (loader.stats()["failures"], loader.stats()["images"]) == (3, 50)
    assert all(name in caplog.text for name in BAD)


def test_replace_fills_the_slot_with_the_same_sample_every_time(photos, damaged):
    first, second = (list(pp.Loader(damaged, 8, on_error="replace", num_workers=n)) for n in (0, 3))
    assert_same_batches(first, second)
    clean = keys_of(pp.Loader(pp.folder(photos).transform(recipe()), 8))
    assert [was for was, now in zip(clean, keys_of(first), strict=True) if was != now] == BAD
    assert all(batch["label"].tolist() == [int(key[5]) for key in batch["__key__"]] for batch in first)


@pytest.mark.parametrize(("policy", "count"), [("skip", 50), ("replace", 53)])
def test_streams_follow_the_policy_too(damaged, policy, count):
    stream = pp.Pipe(damaged._source).filter(bool).decode().transform(recipe())
    assert len(keys_of(pp.Loader(stream, 8, on_error=policy))) == count
    looking = pp.Loader(damaged.filter(bool), 8, on_error=policy)
    assert (len(keys_of(looking)), looking.stats()["failures"]) == (50, 3)


def test_a_batch_with_nothing_left_is_left_out_and_no_sample_comes_twice():
    pipe = pp.Pipe(range(6)).map(lambda x: x + 0 // (x != 3))
    loader = pp.Loader(pipe, 1, on_error="skip")
    assert (numbers(loader), loader.epoch) == ([0, 1, 2, 4, 5], 1)
    assert numbers(pp.Loader(pipe, 1, on_error="skip", rank=1, world_size=2)) == [1, 5]


@pytest.mark.parametrize("first", [0, 3800])
@pytest.mark.parametrize("form", ["indexed", "filtered", "iterable"])
def test_the_allowance_is_the_same_wherever_the_bad_samples_lie_and_the_log_is_short(caplog, first, form):
    def loader(bad):
        rows = pp.Pipe(range(4000) if form != "iterable" else lambda: range(4000))
        pipe = rows.map(lambda x: x + 0 // (not first <= x < first + bad))
        return pp.Loader(pipe.filter(lambda _: True) if form == "filtered" else pipe, 100, on_error="skip")

    within = loader(190)
    assert (len(numbers(within)), within.stats()["failures"], len(caplog.records)) == (3810, 190, 101)
    first = min(first, 3700)
    with pytest.raises(RuntimeError, match="max_errors"):
        list(loader(210))


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("stream", [False, True])
def test_a_sample_that_lacks_a_selected_field_is_bad(size, stream):
    pipe = pp.Pipe([{"x": 0, "y": 0}, {"x": 1}, {"x": 2, "y": 2, "z": 2}]).select("x", "y").rename(text="y")
    pipe = pipe.filter(lambda _: True) if stream else pipe
    assert numbers(batch["text"] for batch in pp.Loader(pipe, size, on_error="skip")) == [0, 2]
    assert len(numbers(batch["text"] for batch in pp.Loader(pipe, size, on_error="replace"))) == 3


@pytest.mark.parametrize("policy", ["skip", "replace"])
@pytest.mark.parametrize(("good", "bad", "budget"), [(200, 101, None), (0, 5, None), (200, 3, 2)])
def test_too_many_bad_samples_end_the_run(policy, good, bad, budget):
    pipe = pp.Pipe([1] * good + [0] * bad).map(lambda x: 1 // x)
    with pytest.raises(RuntimeError, match=r"giving up.*by zero"):
        list(pp.Loader(pipe, 10, on_error=policy, max_errors=budget))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("error", [FetchError, ConnectionResetError, ImportError])
def test_a_failure_that_is_not_the_samples_is_never_skipped(stream, error):
    def fetch(x):
        if x == 5:
            raise error("no sample could do better")
        return x

    pipe = pp.Pipe(range(9)).map(fetch)
    loader = pp.Loader(pipe.filter(bool) if stream else pipe, 2, on_error="skip")
    with pytest.raises(error):
        list(loader)
    assert loader.epoch == 0


def inverse(x):
    return 1 // x


def test_a_stream_finds_a_substitute_when_a_whole_batch_is_bad():
    pipe = pp.Pipe([1, 1, 0]).filter(lambda _: True).map(inverse)
    assert numbers(pp.Loader(pipe, 2, on_error="replace")) == [1, 1, 1]


def test_the_policy_reaches_inside_a_prefix_of_a_stream():
    assert numbers(pp.Loader(pp.Pipe([1, 0, 1, 1]).filter(inverse).take(3), 4, on_error="skip")) == [1, 1]


def test_the_policy_reaches_a_column_that_is_read_on_demand():
    class Inverses(list):
        def __getitem__(self, row):
            return inverse(super().__getitem__(row))

    assert keys_of(pp.Loader({"x": Inverses([1, 0, 1])}, 3, on_error="skip")) == ["0", "2"]


def test_a_sample_without_a_key_is_named_by_its_index():
    with pytest.raises(ZeroDivisionError, match="in sample 2 of"):
        list(pp.Loader(pp.Pipe([{"x": 1}, {"x": 1}, {"x": 0}]).map(inverse, field="x"), 2))


GOOD = {"image": torch.zeros(3, 9, 9, dtype=torch.uint8)}


@pytest.mark.parametrize(
    "bad",
    [
        {"image": None},
        {"image": torch.zeros(3, 2, 2, dtype=torch.uint8)},
        {"image": GOOD["image"].to_sparse()},
        {"image": Image.new("P", (9, 9))},
        {**GOOD, "boxes": [[1, 2], [3]]},
        {**GOOD, "segmentation": torch.zeros(4, 4)},
        {"other": 1},
        (1, 2),
    ],
    ids=["null", "small", "refused by torch", "refused by Pillow", "ragged boxes", "small mask", "no image", "a tuple"],
)
def test_a_sample_that_does_not_fit_a_transform_is_a_typed_error_and_can_be_skipped(bad):
    pipe = pp.Pipe([GOOD, bad, GOOD]).transform(T.Compose([T.RandomCrop(4), T.RandomAdjustSharpness(2, p=1)]))
    with pytest.raises(SampleError):
        list(pp.Loader(pipe, 3))
    assert [len(batch["image"]) for batch in pp.Loader(pipe, 3, on_error="skip")] == [2]


@pytest.mark.parametrize("make", [lambda pipe: pipe.transform(T.BucketCrop([(4, 4)])), lambda pipe: pipe.mosaic(8)])
def test_an_image_with_no_pixels_can_be_skipped(make):
    pipe = make(pp.Pipe([GOOD, {"image": torch.zeros(3, 0, 0, dtype=torch.uint8)}, GOOD]))
    assert [len(batch["image"]) for batch in pp.Loader(pipe, 3, on_error="skip")] == [2]


def test_a_transform_that_cannot_serve_annotated_samples_is_never_a_reason_to_skip_them():
    pipe = pp.Pipe([GOOD, {**GOOD, "boxes": torch.ones(1, 4)}]).transform(T.AugMix())
    with pytest.raises(PipelineError, match="cannot move the sample's boxes"):
        list(pp.Loader(pipe, 2, on_error="skip"))


def test_a_plain_error_from_our_own_code_is_not_a_bad_sample(monkeypatch):
    def bug(*_):
        raise ValueError("not about this sample")

    monkeypatch.setattr("pixelpipe.image.decoder.decode_tensor", bug)
    with pytest.raises(ValueError, match="not about this sample"):
        list(pp.Loader(pp.Pipe([{"image": b"data"}]).decode(), 1, on_error="skip"))
