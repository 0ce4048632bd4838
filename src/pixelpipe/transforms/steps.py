"""A transform as a flat list of steps, each of which keeps the random draws that it has in its containers."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from torch import nn

from pixelpipe.transforms import draws
from pixelpipe.transforms.adapters.albumentations.pipeline import Part, Pipeline, Unfusable
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import Compose, Views
from pixelpipe.transforms.foreign import Foreign, Subclassed
from pixelpipe.transforms.scripting import Column

Place: TypeAlias = tuple[int, ...]  # a step's index in each container around it, outermost first


class Step(NamedTuple):
    transform: Transform
    place: Place
    is_random: bool

    @property
    def name(self) -> str:
        is_wrapper = isinstance(self.transform, (Foreign, Subclassed, Part, Pipeline, Unfusable))
        return str(self.transform.name) if is_wrapper else type(self.transform).__name__


def flatten(transform: Transform, place: Place = ()) -> list[Step]:
    """Takes nested `Compose`s apart. Any other container is one step."""
    if isinstance(transform, Compose):
        return [step for index, child in enumerate(transform.transforms) for step in flatten(child, (*place, index))]
    return [Step(transform, place, transform._is_random())]


def flatten_views(views: Views, place: Place) -> dict[str, list[Step]]:
    return {name: flatten(views.transforms[index], (*place, index)) for index, name in enumerate(views.names)}


def with_keys(steps: Iterable[Step], keys: Column) -> Iterator[tuple[Transform, Column]]:
    """Gives each step's transform, and the keys that its containers would pass to it."""
    known: dict[Place, Column] = {(): keys}  # a container's keys are worked out once for all of its steps
    for transform, place, is_random in steps:
        for depth in range(len(place) if is_random else 0):
            if place[: depth + 1] not in known:
                known[place[: depth + 1]] = draws.child(known[place[:depth]], place[depth])
        yield transform, known[place] if is_random else keys


def replace_steps(transform: Transform, new: Mapping[Place, Transform], place: Place = ()) -> Transform:
    """Returns the transform with other steps at these places. Only the containers around those are copied."""
    if place in new:
        return new[place]
    if not (isinstance(transform, Compose | Views) and any(inner[: len(place)] == place for inner in new)):
        return transform
    children = [replace_steps(child, new, (*place, index)) for index, child in enumerate(transform.transforms)]
    if isinstance(transform, Views):
        return Views(**dict(zip(transform.names, children, strict=True)))
    return Compose(children, transform.declare)


def replacing(module: nn.Module, makers: Mapping[type, Callable[[Any], nn.Module]]) -> nn.Module:
    """Returns the module with its parts of these types replaced. Only the modules around those are copied."""
    for kind, make in makers.items():
        if isinstance(module, kind):
            return make(module)
    if not any(isinstance(part, tuple(makers)) for part in module.modules()):
        return module
    twin = copy.copy(module)
    twin._modules = {name: part if part is None else replacing(part, makers) for name, part in module._modules.items()}
    return twin
