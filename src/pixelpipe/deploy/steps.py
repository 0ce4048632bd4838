"""A transform as a row of steps, of which the first may be decoding."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from torch import nn

from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import Compose, Identity
from pixelpipe.transforms.decode import DecodeImage


def decodes(module: nn.Module) -> bool:
    return any(isinstance(part, DecodeImage) for part in module.modules())


def replacing(module: nn.Module, makers: Mapping[type, Callable[[Any], nn.Module]]) -> nn.Module:
    """The module with its parts of these types replaced. It is not changed, and only what holds those is copied."""
    for kind, make in makers.items():
        if isinstance(module, kind):
            return make(module)
    if not any(isinstance(part, tuple(makers)) for part in module.modules()):
        return module
    twin = copy.copy(module)
    twin._modules = {name: part if part is None else replacing(part, makers) for name, part in module._modules.items()}
    return twin


def steps_of(transform: Transform) -> list[Transform]:
    if isinstance(transform, Compose):
        return [step for child in transform.transforms for step in steps_of(child)]
    return [transform]


def after(transform: Transform, count: int) -> Transform:
    """The transform without its first steps. The others keep their places, and so their random draws."""
    places = itertools.count()

    def rest(part: Transform) -> Transform:
        if isinstance(part, Compose):
            return Compose([rest(child) for child in part.transforms])
        return Identity() if next(places) < count else part

    return rest(transform)
