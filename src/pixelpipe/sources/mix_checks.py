"""Refuses whatever would hold a mixture to its first epoch, and so never reach the rest of its larger parts."""

from __future__ import annotations

from typing import NamedTuple, NoReturn

import numpy as np

from pixelpipe.order.interleaving import interleave
from pixelpipe.sources.base import Source, SourceBase
from pixelpipe.sources.gather import Gather, Selected
from pixelpipe.sources.mix import Mixed
from pixelpipe.sources.node import Node
from pixelpipe.sources.streams import Prefix
from pixelpipe.types import Array, Ints


class Cause(NamedTuple):
    """What cannot follow a mixture's epochs, and what to do instead."""

    what: str
    remedy: str


def refuse_first_epoch(cause: Cause, source: SourceBase) -> NoReturn:
    raise ValueError(
        f"{cause.what} would only ever reach the first epoch of the mixture in {source.info.name}, "
        f"whose later epochs hold other samples: {cause.remedy}"
    )


def require_every_epoch(node: Node, reader: Cause | None = None, chooser: Cause | None = None) -> None:
    """Refuses a pipe that would hold one of its mixtures to the first epoch, unless `.take` has asked for just that.

    `reader` is a caller that knows of no epochs. `chooser` is a stage that took its samples from the first epoch.
    """
    source = node.source
    if isinstance(source, Prefix) or (isinstance(source, Selected) and source.is_prefix):
        if not source.advances:
            return
        reader = None
    if isinstance(source, Mixed) and source.advances and (cause := chooser or reader):
        refuse_first_epoch(cause, source)
    if not source.forwards_passes:
        what = "a subset, a split or a slice" if isinstance(source, Selected) else ".batch of a stream"
        chooser = Cause(what, "apply it to each pipe, and mix the results")
    for inner in source.nodes:
        require_every_epoch(inner, reader, chooser)


def holds_mixture(node: Node) -> bool:
    """Whether any branch has a mixture whose epochs differ."""
    return node.advances or any(map(holds_mixture, node.source.nodes))


def is_same_in_every_pass(node: Node, values: Array) -> bool:
    """Whether a value for each sample of the first epoch is also right for the sample that takes its place later."""
    parts = _parts_at(node, np.arange(len(node)))
    _, firsts, numbers = np.unique(parts, return_index=True, return_inverse=True)
    return bool(np.isclose(values, values[firsts][numbers], 1e-6, 0)[parts > 0].all())


def _parts_at(node: Node, indices: Ints) -> Ints:
    """For each index, a number for the part of a mixture that fills it; or 0, if it always holds the same sample."""
    source = node.source
    assert isinstance(source, Source)
    if not source.advances or not isinstance(source, Gather):
        return np.full(len(indices), int(source.advances))
    if isinstance(source, Mixed):
        return interleave(indices, source.counts)[0] + 1
    owners, places = source.locate(indices)
    parts = np.zeros_like(indices)
    for owner, inner in enumerate(source.nodes):
        rows = slice(None) if owners is None else owners == owner
        own = _parts_at(inner, places[rows])
        parts[rows] = np.where(own > 0, own + parts.max(initial=0), 0)
    return parts
