"""The transforms against torchvision's: their arguments, their annotations, and the spread of their parameters."""

import inspect

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp
from torchvision import tv_tensors
from torchvision.transforms import v2

from pixelpipe import transforms as T
from tests.transforms.cases import FLOAT, annotated, assert_same, gap, textured

pytestmark = pytest.mark.filterwarnings("ignore:The image decoding", "ignore:Anti-alias")

LEFT_OUT = {"Transform", "UniformTemporalSubsample", "ConvertBoundingBoxFormat"}
THEIRS = sorted(name for name, kind in vars(v2).items() if inspect.isclass(kind) and issubclass(kind, v2.Transform))


@pytest.mark.parametrize("name", sorted(set(THEIRS) - LEFT_OUT))
def test_arguments_and_defaults_are_torchvisions(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        named = [p for p in parameters if p.name not in ("args", "kwargs")]
        return [(p.name, p.kind, getattr(p.default, "value", p.default)) for p in named]

    assert described(T)[: len(described(v2))] == described(v2)
    assert all(default is not inspect.Parameter.empty for *_, default in described(T)[len(described(v2)) :])


def wrapped(sample):
    size = tuple(sample["image"].shape[-2:])
    return {
        "image": tv_tensors.Image(sample["image"]),
        "boxes": tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=size),
        "masks": tv_tensors.Mask(sample["masks"]),
        "segmentation": tv_tensors.Mask(sample["segmentation"]),
        "labels": sample["labels"],
    }


@pytest.mark.parametrize(
    "make",
    [
        lambda M: M.RandomHorizontalFlip(1),
        lambda M: M.RandomVerticalFlip(1),
        lambda M: M.Resize((30, 77)),
        lambda M: M.Resize(21, v2.InterpolationMode.NEAREST_EXACT),
        lambda M: M.CenterCrop((20, 70)),
        lambda M: M.Pad((1, 2, 3, 4)),
        lambda M: M.RandomRotation((25, 25)),
        lambda M: M.RandomAffine((10, 10), scale=(1.3, 1.3), shear=(7, 7, -4, -4), center=(9, 30)),
        lambda M: M.RandomShortestSize(33, 40),
        lambda M: M.ScaleJitter((40, 90), (1.25, 1.25)),
        lambda M: M.RandomResizedCrop(16, scale=(2, 2), ratio=(0.5, 0.8)),
        lambda M: M.Compose([M.CenterCrop(12), M.SanitizeBoundingBoxes(min_size=7)]),
        lambda M: M.Compose([M.SetClampingMode(None), M.CenterCrop(12)]),
    ],
)
def test_annotations_move_as_in_torchvision(make):
    sample = annotated(objects=6)
    ours, theirs = make(T)(wrapped(sample)), make(v2)(wrapped(sample))
    assert gap(ours.pop("image"), theirs.pop("image")).max() <= 1
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "make", [lambda M: M.RandomHorizontalFlip(1), lambda M: M.Resize((30, 77)), lambda M: M.RandomRotation((9, 9))]
)
def test_keypoints_move_as_in_torchvision(make):
    sample = annotated()
    _, theirs = make(v2)(sample["image"], tv_tensors.KeyPoints(sample["keypoints"][..., :2], canvas_size=(45, 61)))
    torch.testing.assert_close(make(T)(sample)["keypoints"][..., :2], theirs, atol=1e-4, rtol=0)


def test_whitening_matches_torchvision():
    matrix, mean, image = torch.randn(60, 60), torch.randn(60), FLOAT(textured(4, 5))
    torch.testing.assert_close(
        T.LinearTransformation(matrix, mean)(image), v2.LinearTransformation(matrix, mean)(image)
    )


def outcomes(transform, count):
    image = textured(24, 37)
    return torch.stack([transform(image) for _ in range(count)]).flatten(1).float()


@pytest.mark.parametrize(
    "make", [lambda M: M.RandAugment(1), lambda M: M.RandAugment(1, 25), lambda M: M.TrivialAugmentWide(3)]
)
def test_policies_have_torchvisions_operations_and_strengths(make):
    ours, theirs = (outcomes(make(module), 900).unique(dim=0) for module in (T, v2))
    distances = torch.cdist(ours, theirs, p=float("inf"))
    assert distances.amin(0).max() <= 1
    assert distances.amin(1).max() <= 1


def measures(transform, count):
    """A table of numbers that describe each of many results."""
    sample, rows = wrapped(annotated(24, 37)), []
    del sample["masks"], sample["segmentation"]
    name = type(transform).__name__
    if name in ("MixUp", "CutMix"):
        sample = {"image": torch.stack([FLOAT(textured(24, 37, seed=i)) for i in range(2)]), "labels": torch.arange(2)}
    elif "Aug" in name or name in ("RandomErasing", "ElasticTransform"):
        sample = {"image": sample["image"]}
    for _ in range(count):
        result = transform(sample)
        image = result["image"].as_subclass(torch.Tensor).float()
        first = image[0]
        row = [*image.shape, image.mean(), image.std(), first.mean(), first[..., :5, :].mean(), first[..., :5].mean()]
        row.append(image.diff().abs().mean())
        if "boxes" in sample:
            row += [*result["boxes"].as_subclass(torch.Tensor).sum(0)]
        elif "labels" in sample:
            row.append(result["labels"][0, 0])
        rows.append([float(value) for value in row])
    return np.array(rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda M: M.RandomResizedCrop(12),
        lambda M: M.RandomResizedCrop(12, (0.7, 1), (0.5, 1.1)),
        lambda M: M.RandomCrop((30, 20), padding=2, pad_if_needed=True),
        lambda M: M.RandomHorizontalFlip(0.3),
        lambda M: M.RandomZoomOut(),
        lambda M: M.RandomIoUCrop(),
        lambda M: M.ScaleJitter((30, 20), (0.5, 2)),
        lambda M: M.RandomShortestSize([10, 20, 30], 40),
        lambda M: M.RandomResize(10, 14),
        lambda M: M.RandomRotation(40),
        lambda M: M.RandomAffine(20, (0.1, 0.3), (0.7, 1.1), (0, 20, -9, 0)),
        lambda M: M.RandomPerspective(),
        lambda M: M.ElasticTransform((40, 9), (2, 3)),
        lambda M: M.ColorJitter(0.5, 0.5, 0.5, 0.2),
        lambda M: M.RandomPhotometricDistort(),
        lambda M: M.RandomChannelPermutation(),
        lambda M: M.GaussianBlur(5),
        lambda M: M.GaussianNoise(0.05),
        lambda M: M.JPEG((5, 9)),
        lambda M: M.RandomErasing(0.8),
        lambda M: M.AutoAugment(),
        lambda M: M.AutoAugment(v2.AutoAugmentPolicy.CIFAR10),
        lambda M: M.AutoAugment(v2.AutoAugmentPolicy.SVHN),
        lambda M: M.RandAugment(),
        lambda M: M.TrivialAugmentWide(),
        lambda M: M.MixUp(alpha=0.4, num_classes=2),
        lambda M: M.CutMix(num_classes=2),
        lambda M: M.RandomChoice([M.Pad(1), M.Pad(2), M.Pad(3)], [5, 1, 2]),
        lambda M: M.RandomOrder([M.Pad((9, 0, 0, 0)), M.RandomHorizontalFlip(1), M.RandomInvert(1)]),
        lambda M: M.RandomApply([M.Pad(1)], 0.2),
    ],
    ids=lambda make: type(make(T)).__name__,
)
def test_random_results_are_spread_like_torchvisions(make):
    ours, theirs = measures(make(T), 400), measures(make(v2), 400)
    # Jitter splits the ties that rounding would otherwise break one way for us and another for them.
    jitter = np.random.default_rng(0).uniform(0, 0.01, (2, *ours.shape))
    assert ks_2samp(ours + jitter[0], theirs + jitter[1], method="asymp").pvalue.min() > 1e-4


def test_augmix_is_spread_like_torchvisions_on_floats():
    """On uint8 it rounds the blend, where torchvision cuts it down."""
    image = FLOAT(textured(24, 37))
    ours, theirs = ([float((module.AugMix()(image) - image).abs().mean()) for _ in range(300)] for module in (T, v2))
    assert ks_2samp(ours, theirs).pvalue > 1e-3


def test_torchvisions_dicts_of_types_are_understood():
    def make(module):
        fill = {tv_tensors.Image: (1, 2, 3), tv_tensors.Mask: 255}
        dtype = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int16, "others": None}
        return module.Compose([module.Pad(2, fill), module.ToDtype(dtype, scale=True)])

    sample = wrapped(annotated())
    pair = sample["image"], sample["segmentation"]
    assert_same(make(T)(*pair), make(v2)(*pair))
