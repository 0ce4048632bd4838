import hashlib
import multiprocessing
import os
from collections import Counter

import pytest
import torch
from torchvision.ops import masks_to_boxes

from pixelpipe import datasets
from pixelpipe.datasets.builtin import shapes
from tests.datasets.comparing import plain


@pytest.fixture(autouse=True)
def _few(monkeypatch):
    monkeypatch.setattr(shapes, "_COUNTS", {"train": 40, "test": 12})


def test_classes_are_balanced_and_images_vary_in_size():
    train, test = (list(datasets.load("shapes", split=split)) for split in ("train", "test"))
    assert set(train[0]) == {"__key__", "image", "label"}
    assert Counter(sample["label"] for sample in train) == dict.fromkeys(range(4), 10)
    assert len({sample["image"].shape for sample in train}) > 30
    assert len({sample["image"].numpy().tobytes() for sample in train + test}) == 52


def test_boxes_masks_and_segmentation_agree():
    pipe = datasets.load("shapes", annotations="instances")
    for sample, unannotated in zip(pipe, datasets.load("shapes"), strict=True):
        masks, labels = sample["masks"], sample["labels"]
        assert masks.shape == (len(labels), *sample["image"].shape[1:])
        assert torch.equal(sample["boxes"], masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1]))
        assert torch.equal(sample["segmentation"].long(), (masks * labels[:, None, None]).sum(0))
        assert sample["label"] == labels[masks.sum((1, 2)).argmax()]
        assert pipe.categories[sample["label"]] == datasets.info("shapes").categories[unannotated["label"]]


def test_the_drawing_is_pinned_to_the_archives_version(home):
    labels = [sample["labels"].tolist() for sample in datasets.load("shapes", annotations="instances")]
    sizes = [tuple(sample["image"].shape) for sample in datasets.load("shapes")]
    assert [path.name for path in (home / "shapes").glob("[!.]*")] == ["shapes-v1.tar"]
    assert hashlib.sha256(str((labels, sizes)).encode()).hexdigest()[:12] == "6ea4d781ddd7"


def test_processes_that_start_together_draw_once(home, tmp_path, monkeypatch):
    members = shapes._members
    monkeypatch.setattr(shapes, "_members", lambda: (tmp_path / f"drawn-{os.getpid()}").touch() or members())
    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=datasets.load, args=["shapes"]) for _ in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 4
    assert len(list(tmp_path.glob("drawn-*"))) == 1
    drawn_together = plain(datasets.load("shapes"))
    datasets.home(tmp_path / "other")
    assert plain(datasets.load("shapes")) == drawn_together
