import math
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import from_samples
from pixelpipe.driver.draw import Draws
from pixelpipe.driver.group import FieldForm
from pixelpipe.driver.open import OpenFields
from pixelpipe.transforms.fused import fusion
from pixelpipe.transforms.fused.endings import split_endings
from pixelpipe.transforms.fused.fusion import FusedTransform
from tests.samples import MEAN, STD, write_folder
from tests.transforms.cases import FLIP, FLOAT, annotated, assert_same, run_fused, textured

CROP, NORMALIZE = T.RandomResizedCrop(24), T.Normalize(MEAN, STD)
JITTER = T.RandomApply([T.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8)
SIMCLR = T.Compose([CROP, FLIP, JITTER, T.RandomGrayscale(0.2), T.GaussianBlur(5), FLOAT, NORMALIZE])
SSD = [T.RandomPhotometricDistort(), T.RandomZoomOut(), T.RandomIoUCrop(), FLIP, T.SanitizeBoundingBoxes(4)]
RECIPES = {
    "train": T.Compose([T.ToImage(), CROP, FLIP, FLOAT, NORMALIZE, T.ToPureTensor()]),
    "evaluation": nn.Sequential(T.Resize(30), T.CenterCrop(24), T.ToTensor(), NORMALIZE),
    "trivial": T.Compose([CROP, FLIP, T.TrivialAugmentWide(interpolation="bilinear"), FLOAT, NORMALIZE]),
    "rand": T.Compose([CROP, FLIP, T.RandAugment(), FLOAT, NORMALIZE, T.RandomErasing(value="random")]),
    "simclr": T.Views(view1=SIMCLR, view2=SIMCLR),
    "cifar": T.Compose([T.ToDtype(torch.uint8, scale=True), T.RandomCrop(32, padding=4), FLIP, FLOAT, NORMALIZE]),
    "coco": T.Compose([T.Resize(50, max_size=60), FLIP, FLOAT, NORMALIZE]),
    "ssd": T.Compose([*SSD, FLOAT, NORMALIZE]),
}


def errors_against_unfused(transform, samples):
    """For each image, how many levels its values are from the unfused one's. All other fields must be equal."""
    keys, errors = list(range(-5, len(samples) - 5)), []
    level = 1 / 255 / (torch.tensor(STD)[:, None, None] if NORMALIZE in transform.modules() else 1)
    for sample, key, result in zip(samples, keys, run_fused(transform, samples, keys), strict=True):
        expected = fusion.apply(transform, sample, key)
        assert result.keys() == expected.keys()
        for name in expected.keys() & {"image", "view1", "view2"}:
            errors.append((result.pop(name) - expected.pop(name)).abs() / level)
        assert_same(result, expected)
    return errors


@pytest.mark.parametrize("name", RECIPES)
def test_common_recipes_are_fused_end_to_end(name):
    assert (FusedTransform(RECIPES[name]).unfused_names, FusedTransform(RECIPES[name]).reason) == ([], None)
    samples = [annotated(40 + seed, 70 - seed, seed=seed, objects=seed % 5) for seed in range(30)]
    samples = [{"image": sample["image"]} for sample in samples] if name == "simclr" else samples
    errors = errors_against_unfused(RECIPES[name], samples)
    assert sum(error.mean() for error in errors) / len(errors) < 0.04
    # Equalizing or a strong jitter magnifies the one level by which a few resized pixels differ.
    largest, share = (8, 0.02) if name in ("trivial", "rand", "simclr") else (1, 0)
    assert max(error.max() for error in errors) <= largest + 0.001
    assert max((error > 1.001).float().mean() for error in errors) <= share


@pytest.mark.parametrize(("degrees", "scale", "shear"), [(90, 1, 0), (0, 0.5, 0), (0, 1, math.degrees(math.atan(0.2)))])
def test_positions_between_two_pixels_fall_the_same_way_when_fused(degrees, scale, shear):
    warp = T.RandomAffine((degrees, degrees), scale=(scale, scale), shear=(shear, shear))
    samples = [{"image": textured(*size)} for size in [(18, 41), (224, 224), (333, 500)]]
    assert_same(run_fused(warp, samples, [0, 1, 2]), [warp(sample) for sample in samples])


class TorchCalls(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        raise AssertionError(f"{function} was called")


@pytest.mark.parametrize("name", RECIPES)
def test_lowering_runs_no_torch_operation(name):
    plan = pickle.loads(pickle.dumps(FusedTransform(RECIPES[name])))
    sample = {"image": textured(60, 60), "boxes": torch.tensor([[5.0, 5, 40, 50], [1, 1, 3, 3]])}
    chunk = Chunk(from_samples([sample] * 40), np.arange(40))
    fields = OpenFields(chunk, [FieldForm("image", "image", channels=3), FieldForm("boxes", "boxes")], None)
    with TorchCalls():
        assert not Draws(plan, fields, chunk.keys).errors


@pytest.mark.parametrize(
    ("steps", "tail", "reason"),
    [
        (
            [CROP, T.Compose([FLIP, T.GaussianNoise(), FLIP]), FLOAT],
            ["GaussianNoise", "RandomHorizontalFlip", "ToDtype"],
            "no native kernel",
        ),
        ([FLOAT, FLIP, CROP, T.GaussianBlur(3)], ["GaussianBlur"], "move it earlier"),
        ([FLOAT, T.RandomErasing(1), CROP], ["RandomResizedCrop"], "move it earlier"),
        ([CROP, torch.clone, FLOAT], ["clone", "ToDtype"], "runs Python code"),
        ([CROP, T.RandomApply([T.Grayscale()]), FLOAT], ["RandomApply", "ToDtype"], "only some images"),
        ([CROP, T.RandomApply([T.JPEG(50)], 0.001), FLOAT], ["RandomApply", "ToDtype"], "no native kernel"),
        ([FLIP, T.ToDtype(torch.float64, scale=True)], ["ToDtype"], "float64"),
        (
            [
                T.RandomCrop(30),
                T.Views(view1=T.Compose([FLIP, FLOAT]), view2=T.Compose([FLIP, FLOAT, T.GaussianNoise()])),
            ],
            ["view2: GaussianNoise"],
            "no native kernel",
        ),
        ([T.JPEG(50), T.Views(view1=T.Compose([FLIP, FLOAT]))], ["JPEG", "Views"], "no native kernel"),
    ],
)
def test_a_chain_is_fused_as_far_as_it_can_be(steps, tail, reason):
    plan = FusedTransform(T.Compose(steps))
    assert plan.unfused_names == tail
    assert reason in plan.reason
    samples = [{"image": textured(40, 50, seed=seed)} for seed in range(8)]
    assert max(error.max() for error in errors_against_unfused(T.Compose(steps), samples)) <= 1.001


def test_a_failure_leaves_the_annotations_as_they_were():
    samples = [annotated(size, size) for size in (50, 20)]
    before = [dict(sample) for sample in samples]
    with pytest.raises(ValueError, match="does not fit an image of 20×20"):
        run_fused(T.Compose([T.RandomHorizontalFlip(1), T.RandomCrop(30)]), samples, [0, 1])
    assert_same(samples, before)


def test_foreign_code_is_not_keyed():
    assert fusion.is_keyed(nn.Sequential(CROP, JITTER))
    assert not fusion.is_keyed(T.Compose([CROP, T.RandomApply([torch.clone])]))
    assert not fusion.is_keyed(T.Lambda(torch.clone))


@pytest.mark.parametrize("name", ["train", "evaluation", "cifar", "rand"])
def test_the_conversion_splits_off_without_changing_the_result(name):
    first, endings = split_endings(T.Compose([RECIPES[name]]))
    sample = {"image": textured(40, 50)}
    half = fusion.apply(first, sample, 3)["image"]
    assert half.dtype == torch.uint8
    assert_same(
        endings["image"](half[None], np.array([3]))[0], fusion.apply(T.Compose([RECIPES[name]]), sample, 3)["image"]
    )


@pytest.mark.parametrize("transform", [T.Compose([T.ToTensor(), CROP]), NORMALIZE, CROP, T.Identity(), torch.clone])
def test_other_endings_do_not_split(transform):
    whole = T.Compose([transform])
    assert split_endings(whole) == (whole, {})


def test_a_loader_mixes_batches(tmp_path):
    mix = T.RandomChoice([T.MixUp(num_classes=3), T.CutMix(num_classes=3)])
    pipe = pp.folder(write_folder(tmp_path, 24)).transform(RECIPES["train"])
    labels = torch.cat([batch["label"] for batch in pp.Loader(pipe, 6, shuffle=True, batch_transform=mix)])
    torch.testing.assert_close(labels.sum(0), torch.full([3], 8.0))
    assert ((labels > 0) & (labels < 1)).any()


def test_the_endings_of_views_split_off_without_changing_the_result():
    whole = T.Compose([FLIP, T.Views(a=RECIPES["rand"], b=T.Compose([CROP, FLOAT, T.RandomErasing(1)]))])
    (first, endings), sample = split_endings(whole), {"image": textured(40, 50)}
    halves = fusion.apply(first, sample, 3)
    finished = {name: ending(halves[name][None], np.array([3]))[0] for name, ending in endings.items()}
    assert_same(finished, fusion.apply(whole, sample, 3))
