import numpy as np
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe.image.batch import ImageBatch
from tests.samples import picture, recipe


@pytest.fixture
def nothing_decoded(monkeypatch):
    monkeypatch.setattr(ImageBatch, "run", lambda *_: pytest.fail("an image was decoded"))


def test_a_column_comes_through_every_branch_with_nothing_decoded(photos, nothing_decoded):
    data = pp.folder(photos).transform(recipe())
    labels = (data + data[::-1].map(lambda label: label + 3, field="label")).to_tuple("image", "label").column("label")
    expected = [0] * 18 + [1] * 18 + [2] * 17
    assert (labels.dtype, labels.tolist()) == (np.int64, expected + [label + 3 for label in expected[::-1]])
    assert data.column("__key__")[1] == "class0/003.jpeg"


def test_values_of_different_shapes_come_as_objects():
    pipe = pp.Pipe([{"labels": torch.arange(count), "pair": torch.ones(2)} for count in (2, 0, 3)])
    assert [labels.tolist() for labels in pipe.column("labels")] == [[0, 1], [], [0, 1, 2]]
    assert pipe.column("pair").shape == (3, 2)


@pytest.mark.parametrize(("field", "message"), [("lable", "Did you mean 'label'"), ("image", "small values")])
def test_a_column_that_cannot_be_given_is_refused(photos, field, message):
    with pytest.raises(ValueError, match=message):
        pp.folder(photos).column(field)


def test_sizes_are_those_before_the_transform_and_upright(tmp_path, nothing_decoded):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (40, 30)).save(tmp_path / "a.jpg", exif=exif)
    Image.new("RGB", (17, 11)).save(tmp_path / "b.webp")
    (tmp_path / "c.jpg").write_bytes(b"not an image")
    pipe = pp.folder(tmp_path).transform(recipe())
    assert (pipe + pipe.take(1)).sizes().tolist() == [[40, 30], [11, 17], [0, 0], [40, 30]]
    assert pp.folder(tmp_path, exif=False).sizes()[0].tolist() == [30, 40]


def test_sizes_of_bytes_and_arrays():
    mixed = pp.Pipe([{"image": picture(0)}, {"image": torch.zeros(3, 5, 7)}]).decode()
    assert mixed.sizes().tolist() == [list(sample["image"].shape[1:]) for sample in mixed]
    assert pp.Pipe({"image": np.zeros((2, 1, 5, 7), np.uint8)}).sizes().tolist() == [[5, 7]] * 2


@pytest.mark.parametrize("seed", range(5))
def test_a_stratified_split_gives_each_class_its_share(seed):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(4), [500, 50, 10, 5]))
    pipe = pp.Pipe({"label": labels})
    train, val = pipe.split([0.8, 0.2], seed, stratify="label")
    assert np.bincount(val.column("label")).tolist() == [100, 10, 2, 1]
    assert sorted(map(int, [*train.column("__key__"), *val.column("__key__")])) == list(range(565))
    assert list(pipe.split([0.8, 0.2], seed, stratify=[f"c{label}" for label in labels])[1]) == list(val)
    assert list(pipe.split([0.8, 0.2], seed + 1, stratify="label")[1]) != list(val)


def test_torchvisions_attributes_name_their_replacements(photos):
    with pytest.raises(AttributeError, match=r"use \.categories"):
        _ = pp.folder(photos).classes
    with pytest.raises(AttributeError, match=r'use \.column\("label"\)'):
        _ = pp.folder(photos).targets
