"""The usual transforms by name, up to but not including the conversion to float."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import torch
import typer
from torch import nn

from pixelpipe import transforms as T
from pixelpipe.fields import Sample
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.options import closest

_BILINEAR = T.InterpolationMode.BILINEAR
_SMALL = 64  # pixels


def _train(size: int) -> list[nn.Module]:
    return [T.RandomResizedCrop(size), T.RandomHorizontalFlip()]


def _simclr(size: int) -> list[nn.Module]:
    jitter, blur = T.ColorJitter(0.8, 0.8, 0.8, 0.2), T.GaussianBlur(size // 10 | 1, (0.1, 2.0))
    return [*_train(size), T.RandomApply([jitter], p=0.8), T.RandomGrayscale(0.2), T.RandomApply([blur], p=0.5)]


# name: (its usual size, its steps for a size)
_RECIPES: dict[str, tuple[int, Callable[[int], list[nn.Module]]]] = {
    "train": (224, _train),
    "eval": (224, lambda size: [T.Resize(size * 256 // 224), T.CenterCrop(size)]),
    "trivialaugment": (224, lambda size: [*_train(size), T.TrivialAugmentWide(interpolation=_BILINEAR)]),
    "randaugment": (224, lambda size: [*_train(size), T.RandAugment(interpolation=_BILINEAR), T.RandomErasing(0.25)]),
    "simclr": (224, _simclr),
    "cifar": (32, lambda size: [T.Resize(size), T.RandomCrop(size, padding=4), T.RandomHorizontalFlip()]),
    "detection": (640, lambda size: [T.Resize((size, size)), T.RandomHorizontalFlip()]),
}
_IMAGE_ONLY = ("trivialaugment", "randaugment", "simclr")  # these cannot move boxes or masks

Recipe = Annotated[str | None, typer.Option("--recipe", "-r", help=f"A transform: {', '.join(_RECIPES)}.")]
Size = Annotated[int | None, typer.Option(min=1, help="The side of the recipe's output, in place of its usual one.")]


def suited_to(sample: Sample) -> str:
    return "detection" if "boxes" in sample else "cifar" if max(sample["image"].shape) <= _SMALL else "train"


def fit(pipe: Pipe, name: str | None) -> Pipe:
    """The pipe without the annotations that this recipe would refuse."""
    if name not in _IMAGE_ONLY:
        return pipe
    fields = next(pipe._raw(), ["image"])
    return pipe.select(*(field for field in fields if pipe._schema.kind(field) in ("image", "value")))


def build(name: str, size: int | None, normalize_channels: int = 0) -> nn.Module:
    if name not in _RECIPES:
        raise ValueError(f"there is no recipe {name!r}. {closest(name, _RECIPES)}")
    usual, steps = _RECIPES[name]
    chain = steps(size or usual)
    if normalize_channels:
        half = [0.5] * normalize_channels
        chain += [T.ToDtype(torch.float32, scale=True), T.Normalize(half, half)]
    return T.Views(view1=T.Compose(chain), view2=T.Compose(chain)) if name == "simclr" else T.Compose(chain)
