"""What is measured: the recipes, and who takes part in each. Every recipe ends in normalised float32 batches."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
TORCHVISION = ("torchvision-pil", "torchvision-tensor")


@dataclass(frozen=True)
class Recipe:
    title: str
    peers: tuple[str, ...]
    data: str = "folder"
    shape: tuple[int, int, int] = (3, 224, 224)
    batch_size: int = 50
    views: int = 1
    shuffle: bool = True
    unchanged: bool = False  # every loader is given the same torchvision dataset
    cached: bool = False  # pixelpipe reads from a warm `.cache()`

    @property
    def normalization(self):
        return (MEAN, STD) if self.shape[0] == 3 else ([0.1307], [0.3081])


RECIPES = {
    "train": Recipe("ImageNet training", (*TORCHVISION, "albumentations", "dali", "turboloader")),
    "eval": Recipe("ImageNet evaluation", (*TORCHVISION, "albumentations", "dali"), shuffle=False),
    "trivialaugment": Recipe("TrivialAugmentWide", TORCHVISION),
    "randaugment": Recipe("RandAugment and RandomErasing", TORCHVISION),
    "simclr": Recipe("SimCLR, two views", (*TORCHVISION, "albumentations"), views=2),
    "cifar": Recipe("CIFAR", ("torchvision-pil", "albumentations"), "arrays", (3, 32, 32), 256),
    "mnist": Recipe("MNIST", ("torchvision-pil",), "arrays", (1, 28, 28), 256),
    "script": Recipe("A torchvision script as it is", ("torchvision-pil",), batch_size=256, unchanged=True),
    "script-timm": Recipe("A timm script as it is", ("torchvision-pil",), batch_size=256, unchanged=True),
    "script-cifar": Recipe(
        "A CIFAR10 script as it is", ("torchvision-pil",), "arrays", (3, 32, 32), 256, unchanged=True
    ),
    "coco": Recipe("COCO detection", (*TORCHVISION, "albumentations"), "coco", (3, 640, 640), 16),
    "png": Recipe("PNG photos, training", (*TORCHVISION, "albumentations", "dali"), "png"),
    "progressive": Recipe(
        "Progressive JPEG, training", (*TORCHVISION, "albumentations", "dali", "turboloader"), "progressive"
    ),
    "webp": Recipe("WebP, training", (*TORCHVISION, "albumentations", "dali"), "webp"),
    "cached": Recipe(
        "JPEG from .cache(), training", (*TORCHVISION, "albumentations", "dali", "turboloader"), cached=True
    ),
    "cached-webp": Recipe(
        "WebP from .cache(), training", (*TORCHVISION, "albumentations", "dali"), "webp", cached=True
    ),
    "scenes": Recipe("2048×1024 PNGs with masks", (*TORCHVISION, "albumentations"), "scenes", (3, 512, 1024), 4),
    "photos": Recipe("12 MP photos, evaluation", ("pillow-draft",), "photos", batch_size=8, shuffle=False),
    "photos-train": Recipe("12 MP photos, training", ("pillow-draft",), "photos", batch_size=8),
}


@dataclass(frozen=True)
class Case:
    """One row of results. `folder` holds the recipe's images, and `scratch` what was prepared from them."""

    name: str
    cores: int
    batch_size: int
    folder: Path
    scratch: Path
    release: Path | None = None  # the folder that holds another version's package
    first_epoch: bool = False

    @property
    def recipe(self):
        return RECIPES[self.name]

    def __str__(self):
        return f"{self.recipe.title}, {self.cores} core{'s' * (self.cores > 1)}, batches of {self.batch_size}"


def uint8_steps(T, name, blur=None):
    """A recipe up to its conversion to float, from any module that has torchvision's names."""
    if name in ("eval", "photos"):
        return [T.Resize(256), T.CenterCrop(224)]
    if name == "cifar":
        return [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()]
    if name == "scenes":
        return [T.RandomCrop((512, 1024)), T.RandomHorizontalFlip()]
    if name == "mnist":
        return []
    if name == "coco":
        return [T.Resize((640, 640)), T.RandomHorizontalFlip()]
    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    if name == "trivialaugment":
        steps.append(T.TrivialAugmentWide(interpolation=T.InterpolationMode.BILINEAR))
    elif name == "randaugment":
        steps.append(T.RandAugment(interpolation=T.InterpolationMode.BILINEAR))
    elif name == "simclr":
        steps += [
            T.RandomApply([T.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
            T.RandomGrayscale(0.2),
            T.RandomApply([blur or T.GaussianBlur(23, (0.1, 2.0))], p=0.5),
        ]
    return steps


def float_steps(T, name, **options):
    """What follows the conversion to float."""
    erasing = [T.RandomErasing(0.25, **options)] if name == "randaugment" else []
    return [T.Normalize(*RECIPES[name].normalization, **options), *erasing]
