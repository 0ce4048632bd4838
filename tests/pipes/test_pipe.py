import gzip
import io
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset

import pixelpipe as pp
from tests.samples import picture, recipe


def double(x):
    return 2 * x


def odd(x):
    return x % 2


def twice(x):
    return [x, x]


class Counting:
    def __init__(self, n):
        self.n = n

    def __iter__(self):
        return iter(range(self.n))


OPERATIONS = {
    "map": (lambda pipe: pipe.map(double), lambda items: [2 * x for x in items]),
    "filter": (lambda pipe: pipe.filter(odd), lambda items: [x for x in items if x % 2]),
    "flat_map": (lambda pipe: pipe.flat_map(twice), lambda items: [y for x in items for y in (x, x)]),
    "take": (lambda pipe: pipe.take(7), lambda items: items[:7]),
    "add": (lambda pipe: pipe + pipe.map(double), lambda items: items + [2 * x for x in items]),
    "batch": (
        lambda pipe: pipe.batch(3).map(sum),
        lambda items: [sum(items[i : i + 3]) for i in range(0, len(items), 3)],
    ),
}


@given(st.integers(0, 150), st.booleans(), st.lists(st.sampled_from(sorted(OPERATIONS)), max_size=4))
def test_stages_act_as_they_would_on_a_list(size, indexed, names):
    pipe, items = pp.Pipe(range(size) if indexed else Counting(size)), list(range(size))
    for name in names:
        pipe, items = OPERATIONS[name][0](pipe), OPERATIONS[name][1](items)
    assert list(pipe) == list(pipe) == list(pickle.loads(pickle.dumps(pipe))) == items
    assert [x for batch in pp.Loader(pipe, 4, num_workers=0) for x in batch.tolist()] == items
    if indexed and not {"filter", "flat_map"} & set(names):
        assert [pipe[i] for i in range(len(pipe))] == items


def test_a_stream_says_which_stage_made_it_one():
    pipe = pp.Pipe(range(5)).map(double).filter(odd).map(double)
    for use in (len, lambda p: p[0], lambda p: p.subset([0]), lambda p: p.split([1.0]), pp.Pipe.as_dataset):
        with pytest.raises(TypeError, match=r"stream.*\.filter\(odd\)"):
            use(pipe)


def test_indexing_follows_python():
    pipe = pp.Pipe(range(10)).map(double)
    assert (pipe[-1], pipe[np.int64(2)], list(pipe[7:2:-2])) == (18, 4, [14, 10, 6])
    with pytest.raises(IndexError, match="10 samples"):
        pipe[10]


@pytest.mark.parametrize("data", [range(5000), Counting(5000)])
def test_shuffle_is_one_fixed_order(data):
    pipe = pp.Pipe(data)
    assert list(pipe.shuffle(1)) == list(pipe.shuffle(1)) != list(pipe.shuffle(2))
    assert sorted(pipe.shuffle(1)) == list(range(5000))


def test_split_holds_every_sample_once():
    parts = pp.Pipe(range(103)).split([0.7, 0.2, 0.1], seed=3)
    assert [len(part) for part in parts] == [72, 21, 10]
    assert sorted(x for part in parts for x in part) == list(range(103))
    assert [len(part) for part in pp.Pipe(range(10)).split([8, 2])] == [8, 2]
    with pytest.raises(ValueError, match="add up to 1"):
        pp.Pipe(range(10)).split([0.8, 0.3])


def test_subset_takes_indices_masks_and_predicates():
    pipe = pp.Pipe(range(6))
    assert list(pipe.subset([4, -1, 0])) == [4, 5, 0]
    assert list(pipe.subset(torch.arange(6) > 3)) == [4, 5]
    assert list(pipe.subset(odd)) == [1, 3, 5]
    assert list(pipe.subset([])) == []
    with pytest.raises(IndexError, match="index 6"):
        pipe.subset([6])


def test_what_is_dropped_or_only_chosen_is_never_decoded():
    samples = [{"__key__": str(i), "image": b"not an image", "label": i} for i in range(4)]
    pipe = pp.Pipe(samples).decode()
    assert len(pipe.transform(recipe()).subset(lambda sample: sample["label"] > 0)) == 3
    assert [s["label"] for s in pipe.filter(lambda s: s["label"] < 2).select("label")] == [0, 1]
    assert pipe.map(int, field="image").select("label")[1] == {"__key__": "1", "label": 1}
    with pytest.raises(pp.DecodeError, match="image of sample '2'"):
        pipe[2]


def test_decoders():
    data = picture(0)
    pipe = pp.Pipe([{"image": data, "cls": b"7", "blob": b"?"}])
    pixels = torch.from_numpy(np.array(Image.open(io.BytesIO(data)))).permute(2, 0, 1)
    assert torch.equal(pipe.decode()[0]["image"], pixels)
    assert (pipe.decode()[0]["cls"], pipe.decode()[0]["blob"]) == (7, b"?")
    assert pipe.decode("pil", color="L")[0]["image"].mode == "L"
    assert pipe.decode(lambda file: file.read(2))[0]["image"] == data[:2]
    assert pipe.decode(None)[0]["image"] == data
    with pytest.raises(ValueError, match='"tensor", "pil"'):
        pipe.decode("rgb8")


def test_rename_takes_the_first_name_that_a_sample_has():
    pipe = pp.Pipe([{"jpg": 1, "png": 2}, {"png": 3}, {"txt": 4}]).rename(image="jpg;png")
    expected = [{"image": 1, "png": 2}, {"image": 3}, {"txt": 4}]
    assert list(pipe) == [pipe[i] for i in range(3)] == expected
    assert pp.Pipe([{"a": 1, "b": 2}]).rename(a="b", b="a")[0] == {"a": 2, "b": 1}


def test_a_mask_renamed_after_decoding_keeps_its_class_numbers():
    mask, file = Image.new("P", (3, 2), 5), io.BytesIO()
    mask.putpalette(bytes(range(255, 225, -1)))
    mask.save(file, "PNG")
    sample = pp.Pipe([{"seg.png": file.getvalue()}]).decode().rename(segmentation="seg.png")[0]
    assert sample["segmentation"].tolist() == [[5] * 3] * 2


def test_a_field_that_cannot_be_there_is_refused_when_the_pipe_is_built(photos):
    with pytest.raises(ValueError, match="Did you mean 'label'"):
        pp.folder(photos).select("lable")
    with pytest.raises(ValueError, match="needs the field 'image'"):
        pp.folder(photos).select("label").transform(recipe())


def test_an_error_comes_at_its_sample_and_names_it():
    samples = iter(pp.Pipe({"x": [1, 1, 1, 1, 0, 1]}).map(lambda sample: 1 / sample["x"]))
    assert [next(samples) for _ in range(4)] == [1.0] * 4
    with pytest.raises(ZeroDivisionError, match="in sample '4' of Pipe"):
        next(samples)


def test_what_cannot_be_read_twice_is_refused():
    with pytest.raises(TypeError, match="only once"):
        pp.Pipe(x for x in range(3))
    with pytest.raises(TypeError, match=r"pp\.folder"):
        pp.Pipe("data/train")


def test_changing_a_sample_leaves_the_source_alone():
    pipe = pp.Pipe({"image": np.zeros((2, 1, 3, 3), np.uint8), "label": np.array([4, 5])})
    pipe[0]["image"] += 1
    next(iter(pp.Loader(pipe, 2)))["image"] += 1
    assert pipe[0]["image"].sum() == 0
    assert type(pipe[1]["label"]) is int


def test_a_memory_map_pickles_as_its_file(tmp_path):
    (np.arange(240_000) % 251).astype(np.uint8).tofile(tmp_path / "raw")
    images = np.memmap(tmp_path / "raw", np.uint8, "r", 2400).reshape(-1, 3, 20, 40)[1:].transpose(0, 1, 3, 2)
    saved = pickle.dumps(pp.Pipe({"image": images}))
    assert len(saved) < 2000
    assert np.array_equal(pickle.loads(saved)[5]["image"], images[5])


def test_outside_a_loader_randomness_comes_from_torchs_generator(photos):
    pipe = pp.folder(photos).transform(recipe())
    torch.manual_seed(0)
    first, second = pipe[0]["image"], pipe[0]["image"]
    torch.manual_seed(0)
    assert torch.equal(pipe[0]["image"], first)
    assert not torch.equal(first, second)


class SplitsItself(IterableDataset):
    def __iter__(self):
        return iter(pp.Pipe(range(23)))


@pytest.mark.parametrize("data", [range(23), Counting(23), SplitsItself()])
def test_a_stock_dataloader_gives_every_sample_once(data):
    assert sorted(DataLoader(pp.Pipe(data), batch_size=None, num_workers=2)) == list(range(23))


def test_as_dataset_works_with_a_sampler(photos):
    pipe = pp.folder(photos).transform(recipe())
    batches = list(DataLoader(pipe.as_dataset(), batch_size=8, shuffle=True))
    assert sorted(key for batch in batches for key in batch["__key__"]) == sorted(s["__key__"] for s in pipe)
    assert batches[0]["image"].shape == (8, 3, 32, 32)


def test_a_column_that_is_not_selected_is_not_read():
    class Unreadable(list):
        __getitem__ = pytest.fail

    pipe = pp.Pipe({"label": [4, 5], "area": Unreadable([1, 2])})
    assert pipe.take(1).decode().select("label")[0] == {"__key__": "0", "label": 4}
    assert [s["y"] for s in pp.Pipe({"x": [0, 1], "y": [2, 3]}).filter(bool, field="x").select("y")] == [3]


def test_a_column_that_is_indexed_by_label_is_read_by_position():
    class Series(dict):  # as pandas' is, after its rows were reordered
        iloc = None

        def to_numpy(self):
            return np.array(list(self.values()))

    assert [sample["label"] for sample in pp.Pipe({"label": Series({1: 20, 0: 10})})] == [20, 10]


def test_a_fields_function_runs_once_even_if_a_filter_looks():
    pipe = pp.Pipe([{"file": io.BytesIO(b"abc")}]).map(io.BytesIO.read, field="file").filter(len, field="file")
    assert list(pipe) == [{"file": b"abc"}]


def test_an_iterable_may_fill_one_dict_again_and_again():
    def samples():
        sample = {}
        for sample["n"] in range(4):
            yield sample

    assert next(iter(pp.Loader(samples, 4)))["n"].tolist() == [0, 1, 2, 3]


def test_rename_keeps_a_field_that_already_has_the_new_name():
    assert next(iter(pp.Loader(pp.Pipe([{"x": 1}, {"y": 2}]).rename(x="y"), 2)))["x"].tolist() == [1, 2]


def test_decode_brings_pil_images_to_one_colour():
    pipe = pp.Pipe([{"image": Image.new(mode, (5, 4))} for mode in ("L", "RGB")]).decode()
    assert next(iter(pp.Loader(pipe, 2)))["image"].shape == (2, 3, 4, 5)


def test_a_subset_sees_what_a_map_made_of_the_transformed_image(photos):
    pipe = pp.folder(photos).take(4).transform(recipe()).map(lambda sample: sample["image"].shape[-1])
    assert len(pipe.subset(lambda width: width == 32)) == 4


def test_torchs_random_split_of_a_pipe_stays_a_pipe(photos):
    part, _ = torch.utils.data.random_split(pp.folder(photos).transform(recipe()).as_dataset(), [50, 3])
    assert "fused" in pp.Loader(part, 8).explain()
    assert [sample["__key__"] for sample in pp.Pipe(part)] == [part[i]["__key__"] for i in range(50)]


def test_a_gzipped_field_is_unpacked_and_then_decoded():
    pipe = pp.Pipe(
        [{"txt.gz": gzip.compress(b"words"), "jpg.gz": gzip.compress(picture(0))}, {"txt.gz": b"?"}]
    ).decode()
    assert (pipe[0]["txt.gz"], pipe[0]["jpg.gz"].dtype) == ("words", torch.uint8)
    with pytest.raises(pp.DecodeError, match="cannot unpack"):
        pipe[1]
