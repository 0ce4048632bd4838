"""Albumentations pipelines in pipes."""

import albumentations as A
import numpy as np
import pytest
import torch
from albumentations.pytorch import ToTensorV2

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.adapters.support import PIXELS, pipe_of
from tests.transforms.cases import annotated


def noisy():
    return A.Compose([A.RandomCrop(24, 24), A.RandomBrightnessContrast(p=1), A.GaussNoise(p=1)])


def epoch(pipe, **options):
    return torch.cat([batch["image"] for batch in pp.Loader(pipe, 8, **options)])


def test_each_sample_has_its_own_seed_on_any_workers():
    pipe = pipe_of(noisy(), count=32)
    first = epoch(pipe, num_workers=0)
    assert len(first.unique(dim=0)) == 32
    assert torch.equal(first, epoch(pipe, num_workers=3))
    assert torch.equal(first, epoch(pipe, num_workers=2, processes=True))
    assert not torch.equal(first, epoch(pipe, num_workers=0, seed=1))
    assert "not repeatable" not in pipe.explain()


def test_the_steps_of_a_pipeline_draw_apart():
    flips = epoch(pipe_of(A.Compose([A.HorizontalFlip(), A.VerticalFlip()]), count=40))
    assert len(flips.unique(dim=0)) == 4


class OwnDataset:
    def __init__(self):
        self.augment = noisy()

    def __len__(self):
        return 32

    def __getitem__(self, index):
        return self.augment(image=PIXELS.transpose(1, 2, 0))


@pytest.mark.slow
def test_worker_processes_seed_a_pipeline_inside_the_users_own_code():
    first, second = (epoch(OwnDataset(), num_workers=workers, seed=0) for workers in (1, 3))
    assert len(first.unique(dim=0)) == 32
    assert torch.equal(first, second)


@pytest.mark.parametrize("objects", [0, 1, 6])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda step: step,
        lambda step: A.Compose([step, ToTensorV2()]),
        lambda step: A.Compose([step], bbox_params=A.BboxParams("yolo", label_fields=["classes"])),
    ],
)
def test_annotations_move_as_under_our_own_flip(wrap, objects):
    sample = T.ClampBoundingBoxes()(annotated(objects=objects))
    ours = pp.Pipe([sample]).transform(wrap(A.HorizontalFlip(p=1)))[0]
    expected = T.RandomHorizontalFlip(1)(sample)
    for result in (ours, expected):
        result["keypoints"] = result["keypoints"] * (result["keypoints"][..., 2:] > 0)
    names = ["image", "boxes", "masks", "segmentation", "keypoints", "labels"]
    torch.testing.assert_close([ours[name] for name in names], [expected[name] for name in names], atol=1e-3, rtol=0)


def test_an_object_that_the_pipeline_drops_leaves_every_field():
    sample = {
        "image": torch.from_numpy(PIXELS),
        "boxes": torch.tensor([[40.0, 30, 50, 40], [2, 3, 12, 13], [15, 15, 35, 35], [5, 5, 5, 5]]),
        "labels": torch.arange(4),
        "masks": torch.arange(4, dtype=torch.uint8)[:, None, None].expand(4, 45, 61),
        "keypoints": torch.tensor([[[45.0, 35, 2]], [[4, 5, 1]], [[30, 30, 2]], [[5, 5, 2]]]),
    }

    def run(min_visibility):
        rules = A.BboxParams("coco", min_visibility=min_visibility)
        return pp.Pipe([sample]).transform(A.Compose([A.Crop(1, 2, 21, 22)], bbox_params=rules))[0]

    result = run(0)
    assert result["labels"].tolist() == result["masks"][:, 0, 0].tolist() == [1, 2]
    np.testing.assert_allclose(result["boxes"], [[1, 1, 11, 11], [14, 13, 20, 20]], atol=1e-4)
    assert result["keypoints"].tolist() == [[[3, 3, 1]], [[0, 0, 0]]]
    assert run(0.5)["labels"].tolist() == [1]


@pytest.mark.parametrize("version", ["1.3.1", "1.4.20", "2.0.9", "2.7.2"])
def test_a_version_that_is_not_checked_gets_the_image_alone(version, monkeypatch):
    monkeypatch.setattr(A, "__version__", version)
    flip = A.Compose([A.HorizontalFlip(p=1)])
    pipe = pipe_of(flip)
    assert pipe[0]["image"].equal(torch.from_numpy(PIXELS).flip(2))
    assert "not repeatable" in pipe.explain()
    with pytest.raises(ValueError, match=rf"Albumentations {version} cannot move .* 1\.4\.21 to 2\.0\.8"):
        next(iter(pp.Loader(pp.Pipe([annotated()]).transform(flip), num_workers=0, on_error="skip")))
