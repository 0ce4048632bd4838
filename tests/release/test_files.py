"""Files that 0.1.0 wrote open whole."""

import json
import os
import shutil
import zlib

import numpy as np
import pytest
import torch

import pixelpipe as pp
from tests.release.pipes import COUNT, STORED, pixels
from tests.release.store import CACHED_URL, padded_tar

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.* deprecated")
IN_ORDER = sorted(range(COUNT), key=lambda number: number % 3)


def assert_images(images, numbers):
    assert [image.permute(1, 2, 0).tolist() for image in images] == [pixels(number).tolist() for number in numbers]


def test_shards_give_their_samples_under_their_names():
    pipe = pp.webdataset(STORED / "shards/s-index.json").rename(image="png", label="cls")
    assert pipe.categories == ["class0", "class1", "class2"]
    assert [sample["label"] for sample in pipe] == [number % 3 for number in IN_ORDER]
    assert_images([sample["image"] for sample in pipe], IN_ORDER)


def test_shards_of_annotations_keep_their_fields():
    sample = pp.webdataset(STORED / "coco-shards/c-index.json")[1]
    assert sample["boxes.npy"].tolist() == [[2, 3, 10, 10]]
    assert sample["labels.npy"].tolist() == [2]
    assert sample["masks.npy"].shape == (1, *pixels(1).shape[:2])


def test_a_cache_serves_its_shard_with_no_server(tmp_path, monkeypatch):
    monkeypatch.setenv("PIXELPIPE_RETRIES", "0")
    pipe = pp.webdataset(f"{CACHED_URL}/s-0.tar", cache=shutil.copytree(STORED / "cache", tmp_path / "cache"))
    assert_images([sample["png"] for sample in pipe], IN_ORDER[:6])


def restamped(data, changed_at):
    """A stored table, as if it had been made for this copy of its archive."""
    length = int.from_bytes(data[12:16], "little")
    then = next(
        value for value in json.loads(data[16 : 16 + length])["stamp"][::-1] if type(value) is int and value > 1e18
    )
    body = data[:-4].replace(b"%d" % then, b"%d" % changed_at)
    return body + zlib.crc32(body).to_bytes(4, "little")


def test_an_archive_is_read_through_its_index(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "archive-index", tmp_path / "data"))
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
def expected():
    return torch.load(STORED / "expected.pt")


def test_a_scripted_transform_makes_the_same_draws(expected):
    moved = torch.jit.load(STORED / "transform.pt").forward_sample(expected["sample"], 5)
    torch.testing.assert_close(moved, expected["moved"], rtol=0, atol=1.001 / 255)


def test_saved_predictors_give_the_same_logits(expected):
    predictors = [
        torch.jit.load(STORED / "predictor.pt"),
        torch.export.load(STORED / "predictor.pt2").module(),
        torch.load(STORED / "pickled.pt", weights_only=False)["predictor"],
    ]
    for predictor in predictors:
        torch.testing.assert_close(predictor([expected["file"]]), expected["logits"], rtol=0, atol=0.01)


def test_pickled_transforms_run_eagerly_and_in_a_pipe():
    for transform, sample, result in torch.load(STORED / "pickled.pt", weights_only=False)["transforms"]:
        now = transform.forward_sample(sample, 5)
        for name, value in result.items():
            level = 1 if np.asarray(value).dtype == np.uint8 else 1.001 / 255
            np.testing.assert_allclose(np.asarray(now[name], float), np.asarray(value, float), rtol=0, atol=level)
        assert pp.Pipe([sample]).transform(transform)[0].keys() == result.keys()
        assert repr(transform)
