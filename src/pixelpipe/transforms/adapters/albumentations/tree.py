"""Reads a pipeline's containers and transforms into a tree, and draws which of its leaves each sample gets."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pixelpipe.transforms import draws
from pixelpipe.transforms.adapters.albumentations import crops, pixels, warps
from pixelpipe.transforms.adapters.albumentations.step import Step
from pixelpipe.transforms.adapters.recognition import NoCounterpart, name_in
from pixelpipe.types import Ints, Mask

CONTAINERS = ("Compose", "Sequential", "OneOf", "OneOrOther", "SomeOf", "RandomOrder")
STEPS: dict[str, type[Step]] = {
    name: kind
    for module in (crops, pixels, warps)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and kind.__module__ == module.__name__ and name[0] != "_"
}


class Leaf(NamedTuple):
    """A transform, or a container of the user's. With no `step` it runs in Python, and `why` may give a reason.

    `p` is None if it decides by its own code whether it applies.
    """

    number: int  # its place among the pipeline's leaves
    name: str
    p: float | None
    step: Step | None
    why: str
    images_only: bool  # whether it is known to need no other field, and to move no pixel


class Container(NamedTuple):
    kind: str
    p: float
    members: list[Leaf | Container]
    limits: list[float]  # of a OneOf: the draws from which each member is chosen, and 1
    picked: int  # how many members a SomeOf or a RandomOrder picks
    repeats: bool


class Slot(NamedTuple):
    """A place in the pipeline, and the rows that it applies to (None: all). With no `leaf`, objects are checked."""

    leaf: Leaf | None
    chosen: Mask | None
    keys: Ints
    forced: bool = False  # the `force_apply` that the original gets; of a check, whether it is the last


def is_unmodified(original: Any) -> bool:
    """Whether it is of one of the library's own types, and none of its methods has been replaced."""
    kind = type(original)
    replaced = any(callable(getattr(kind, name, None)) for name in vars(original))
    return bool(name_in("albumentations", original)) and not replaced


def read(original: Any, leaves: list[Any]) -> Leaf | Container:
    """Builds the tree of a pipeline or a transform, and appends the originals of its leaves to `leaves`."""
    name = type(original).__name__
    if original.replay_mode or getattr(original, "deterministic", False):
        raise NoCounterpart("it records or replays its parameters")
    if name in CONTAINERS and is_unmodified(original):
        weights = list(getattr(original, "transforms_ps", ()))
        if name == "OneOf" and len(weights) != len(original.transforms):
            raise NoCounterpart("a OneOf has more or fewer weights than transforms")
        members = [read(member, leaves) for member in original.transforms]
        limits = [0.0, *itertools.accumulate(weights[:-1]), 1.0]
        return Container(
            name, float(original.p), members, limits, getattr(original, "n", 0), getattr(original, "replace", False)
        )
    step, why = None, ""
    if name in STEPS and is_unmodified(original):
        try:
            step = STEPS[name](original)
        except (NoCounterpart, AttributeError, KeyError, TypeError, ValueError, ArithmeticError) as error:
            why = str(error)
    owners = {getattr(getattr(original, method, None), "__qualname__", "") for method in ("__call__", "should_apply")}
    p = float(original.p) if owners == {"BasicTransform.__call__", "BasicTransform.should_apply"} else None
    images_only = is_unmodified(original) and any(
        base.__name__ == "ImageOnlyTransform" for base in type(original).__mro__
    )
    leaves.append(original)
    return Leaf(len(leaves) - 1, name, p, step, why, images_only)


def slots(node: Leaf | Container, keys: Ints, chosen: Mask | None = None, forced: bool = False) -> Iterator[Slot]:
    """Lists the slots under a node, and draws the rows that each applies to.

    The slots and their order are the same for any keys. Draw 0 of a node's key says whether it applies.
    """
    if isinstance(node, Leaf):
        if node.p is None:
            yield Slot(node, chosen, draws.child(keys, 1), forced)
        elif node.p > 0:  # with a p of 0, not even a OneOf can force it
            yield Slot(node, chosen if forced else _with_chance(chosen, node.p, keys), draws.child(keys, 1), True)
        return
    if node.kind == "OneOrOther":
        first = draws.uniform(keys) < node.p
        for place, picked in ((0, first), (-1, ~first)):
            yield from slots(node.members[place], draws.child(keys, 2 - place), _both(chosen, picked), True)
        return
    if not forced or node.kind in ("SomeOf", "RandomOrder"):
        if node.p <= 0:
            return
        chosen = _with_chance(chosen, node.p, keys)
    for place, (member, picked) in enumerate(_picks(node, draws.child(keys, 1))):
        own = _both(chosen, picked)
        yield from slots(member, draws.child(keys, 2 + place), own, node.kind == "OneOf")
        if node.kind != "OneOf":
            yield Slot(None, own, keys)


def _picks(node: Container, keys: Ints) -> Iterator[tuple[Leaf | Container, Mask | None]]:
    """Its members in the order in which they may run, with the rows that pick each there."""
    members = node.members
    if node.kind in ("Compose", "Sequential"):
        yield from ((member, None) for member in members)
    elif node.kind == "OneOf":
        draw = draws.uniform(keys)
        for member, (low, high) in zip(members, itertools.pairwise(node.limits), strict=False):
            yield member, (draw >= low) & (draw < high)
    elif node.repeats:
        picks = draws.below(draws.block(keys, 0, node.picked), len(members))
        for pick in np.sort(picks, 0) if node.kind == "SomeOf" else picks:
            yield from ((member, pick == place) for place, member in enumerate(members))
    else:
        places = draws.ranks(keys, len(members))
        if node.kind == "SomeOf":
            yield from ((member, place < node.picked) for member, place in zip(members, places, strict=True))
        for turn in range(node.picked if node.kind == "RandomOrder" else 0):
            yield from ((member, place == turn) for member, place in zip(members, places, strict=True))


def _with_chance(chosen: Mask | None, p: float, keys: Ints) -> Mask | None:
    return chosen if p >= 1 else _both(chosen, draws.uniform(keys) < p)


def _both(first: Mask | None, second: Mask | None) -> Mask | None:
    return second if first is None else first if second is None else first & second
