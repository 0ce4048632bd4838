"""Files that a release wrote open whole."""

import json
import os
import shutil
import zlib

import numpy as np
import pytest
import torch

import pixelpipe as pp
from tests.release.pipes import COUNT, RELEASES, pixels, stored, write_data
from tests.release.store import CACHED_URL, in_memory, padded_tar

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.* deprecated")
IN_ORDER = sorted(range(COUNT), key=lambda number: number % 3)


@pytest.fixture(scope="module", params=RELEASES)
def folder(request):
    return stored(request.param)


def assert_images(images, numbers):
    assert [image.permute(1, 2, 0).tolist() for image in images] == [pixels(number).tolist() for number in numbers]


def test_shards_give_their_samples_under_their_names(folder):
    pipe = pp.webdataset(folder / "shards/s-index.json").rename(image="png", label="cls")
    assert pipe.categories == ["class0", "class1", "class2"]
    assert [sample["label"] for sample in pipe] == [number % 3 for number in IN_ORDER]
    assert_images([sample["image"] for sample in pipe], IN_ORDER)


def test_shards_of_annotations_keep_their_fields():
    sample = pp.webdataset(stored("0.1.0") / "coco-shards/c-index.json")[1]
    assert sample["boxes.npy"].tolist() == [[2, 3, 10, 10]]
    assert sample["labels.npy"].tolist() == [2]
    assert sample["masks.npy"].shape == (1, *pixels(1).shape[:2])


def test_shards_of_boxes_and_outlines_give_the_samples_that_were_written(tmp_path):
    written = pp.coco(write_data(tmp_path) / "photos", tmp_path / "coco.json").take(12)
    read = pp.webdataset(stored("0.2.0") / "coco-shards/c-index.json")
    assert read.categories == written.categories
    for before, after in zip(written, read, strict=True):
        assert after.keys() >= before.keys() >= {"image", "boxes", "labels", "masks"}
        for name in before.keys() - {"__key__"}:
            torch.testing.assert_close(after[name], before[name], rtol=0, atol=0)


def test_a_decoded_cache_gives_the_same_images(tmp_path):
    pipe = in_memory().cache(shutil.copytree(stored("0.2.0") / "decoded-cache", tmp_path / "cache"))
    for _ in range(2):
        assert_images([sample["image"] for sample in pipe], range(3))


def test_a_cache_serves_its_shard_with_no_server(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("PIXELPIPE_RETRIES", "0")
    pipe = pp.webdataset(f"{CACHED_URL}/s-0.tar", cache=shutil.copytree(folder / "cache", tmp_path / "cache"))
    assert_images([sample["png"] for sample in pipe], IN_ORDER[:6])


def restamped(data, changed_at):
    """A stored table, as if it had been made for this copy of its archive."""
    length = int.from_bytes(data[12:16], "little")
    then = next(
        value for value in json.loads(data[16 : 16 + length])["stamp"][::-1] if type(value) is int and value > 1e18
    )
    body = data[:-4].replace(b"%d" % then, b"%d" % changed_at)
    return body + zlib.crc32(body).to_bytes(4, "little")


def test_an_archive_is_read_through_its_index(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder / "archive-index", tmp_path / "data"))
    archive = padded_tar(tmp_path / "data/padded.tar")
    for table in archive.parent.glob(".pixelpipe/*"):
        table.write_bytes(restamped(table.read_bytes(), os.stat(archive).st_ctime_ns))
    index = archive.parent / ".pixelpipe/padded.tar.nested.index"
    before = index.stat()
    pipe = pp.folder("padded.tar")
    assert [sample["label"] for sample in pipe] == [0, 0, 0, 1, 1, 1]
    assert_images([sample["image"] for sample in pipe], [0, 2, 4, 1, 3, 5])
    assert os.path.samestat(index.stat(), before), "the index was built again"


@pytest.fixture(scope="module")
def expected(folder):
    return torch.load(folder / "expected.pt")


def test_a_scripted_transform_makes_the_same_draws(folder, expected):
    moved = torch.jit.load(folder / "transform.pt").forward_sample(expected["sample"], 5)
    torch.testing.assert_close(moved, expected["moved"], rtol=0, atol=1.001 / 255)


def test_saved_predictors_give_the_same_logits(folder, expected):
    predictors = [
        torch.jit.load(folder / "predictor.pt"),
        torch.export.load(folder / "predictor.pt2").module(),
        torch.load(folder / "pickled.pt", weights_only=False)["predictor"],
    ]
    for predictor in predictors:
        torch.testing.assert_close(predictor([expected["file"]]), expected["logits"], rtol=0, atol=0.01)


def test_pickled_transforms_run_eagerly_and_in_a_pipe(folder):
    for transform, sample, result in torch.load(folder / "pickled.pt", weights_only=False)["transforms"]:
        now = transform.forward_sample(sample, 5)
        for name, value in result.items():
            level = 1 if np.asarray(value).dtype == np.uint8 else 1.001 / 255
            np.testing.assert_allclose(np.asarray(now[name], float), np.asarray(value, float), rtol=0, atol=level)
        assert pp.Pipe([sample]).transform(transform)[0].keys() == result.keys()
        assert repr(transform)
