"""Finds and replaces the parts of a module that is to be served."""

from torch import nn

from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import Compose, Identity
from pixelpipe.transforms.decode import DecodeImage
from pixelpipe.transforms.steps import flatten, replace_steps


def decodes(module: nn.Module) -> bool:
    return any(isinstance(part, DecodeImage) for part in module.modules())


def steps_of(transform: Transform) -> list[Transform]:
    """The transforms that `flatten` gives, without their places, which `pp.read` has no time for."""
    if isinstance(transform, Compose):
        return [step for child in transform.transforms for step in steps_of(child)]
    return [transform]


def without_first(transform: Transform, count: int) -> Transform:
    """The transform without its first steps. The others keep their places, and so their random draws."""
    return replace_steps(transform, {step.place: Identity() for step in flatten(transform)[:count]})
