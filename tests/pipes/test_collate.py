from collections import UserDict, namedtuple

import numpy as np
import pytest
import torch

import pixelpipe as pp
from pixelpipe import transforms as T


def batch_of(samples):
    return next(iter(pp.Loader(samples, len(samples), num_workers=0)))


def test_fields_are_batched_by_name_and_type():
    sample = {
        "image": torch.zeros(3, 4, 5, dtype=torch.uint8),
        "label": 1,
        "weight": 0.5,
        "flag": True,
        "array": np.arange(3, dtype=np.int16),
        "half": torch.ones(2, dtype=torch.bfloat16),
        "json": {"a": 1},
        "boxes": torch.zeros(2, 4),
        "object_pose": torch.zeros(2),
    }
    batch = batch_of([sample, sample])
    tensors = {name: (tuple(value.shape), value.dtype) for name, value in batch.items() if torch.is_tensor(value)}
    assert tensors == {
        "image": ((2, 3, 4, 5), torch.uint8),
        "label": ((2,), torch.int64),
        "weight": ((2,), torch.float64),
        "flag": ((2,), torch.bool),
        "array": ((2, 3), torch.int16),
        "half": ((2, 2), torch.bfloat16),
    }
    assert batch["json"] == [{"a": 1}] * 2
    assert [type(batch[name]) for name in ("boxes", "object_pose")] == [list, list]


def test_a_column_of_small_integers_becomes_int64():
    assert next(iter(pp.Loader({"label": np.arange(3, dtype=np.uint8)}, 3)))["label"].dtype == torch.int64


def test_pairs_become_a_pair():
    images, labels = batch_of([(torch.zeros(2), 5), (torch.ones(2), 6)])
    assert (images.tolist(), labels.tolist()) == ([[0, 0], [1, 1]], [5, 6])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"x": torch.zeros(3)}, r"field 'x': its shape is \(3,\) in sample 'b'"),
        ({"x": torch.zeros(2).long()}, "field 'x': its dtype is int64 in sample 'b'"),
        ({"x": 1}, "field 'x': its type is int in sample 'b'"),
        ({}, "sample 'b' lacks field 'x'"),
    ],
)
def test_a_mismatch_names_the_field_and_the_sample(other, message):
    with pytest.raises(ValueError, match=message):
        batch_of([{"__key__": "a", "x": torch.zeros(2)}, {"__key__": "b", **other}])


def test_fused_images_of_different_sizes_are_a_mismatch_too(photos):
    with pytest.raises(ValueError, match=r"field 'image': its shape is .* in sample 'class0/"):
        list(pp.Loader(pp.folder(photos).transform(T.Resize(20)), 8))


def test_mappings_lists_and_nested_tuples_are_batched_like_dicts_and_pairs():
    Pair = namedtuple("Pair", "views label")
    assert batch_of([UserDict(x=1), UserDict(x=2)])["x"].tolist() == [1, 2]
    assert [part.tolist() for part in batch_of([[1, 2], [3, 4], [5, 6]])] == [[1, 3, 5], [2, 4, 6]]
    assert batch_of([Pair((1, 2), 0), Pair((3, 4), 0)]).views[1].tolist() == [2, 4]


@pytest.mark.parametrize("build", [lambda pipe: pipe, lambda pipe: pipe.map(dict)])
def test_float32_stays_float32(build):
    assert next(iter(pp.Loader(build(pp.Pipe({"y": torch.zeros(4)})), 2)))["y"].dtype == torch.float32


@pytest.mark.parametrize("form", [torch.tensor, list])
def test_an_object_with_the_backgrounds_label_is_refused(form):
    pp.collate_detection([{"image": None, "labels": form([2, 1])}, {"image": None}])
    samples = [{"image": None, "labels": form([2, 0])}]
    with pytest.raises(ValueError, match=r"label 0.*background=None"):
        pp.collate_detection(samples)
    assert list(pp.collate_detection(samples, background=None)[1][0]["labels"]) == [2, 0]
