"""Checkpoints: how far an epoch has got, and what must be the same for that to mean anything."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

VERSION = 1
# Of the order. A state without one is from 0.1.0, and its run keeps edition 1 for good. Edition 2 differs for streams
# (short epochs go on, `a + b` and `flat_map` are mixed, substitutes come from what follows) and keys `batch_transform`.
# It also sorts a subset of remote shards by shard before shuffling it.
EDITION = 2
FIXED_WITHIN_AN_EPOCH = ("world_size", "batch_size", "steps")
END = 2**62  # the position of an epoch that is over, but still the current one; never saved

_MEANINGS = {
    "samples": "the number of samples",
    "data": "the data (its fingerprint)",
    "weights": "the weights (their fingerprint)",
    "epoch_samples": "the samples per epoch (steps_per_epoch × batch_size × ranks)",
    "sampler": "the kind of sampler",
    "drawn": "what the sampler drew for this epoch (its fingerprint; does it draw from a generator that it hides?)",
    "groups": "group_by (its fingerprint)",
    "run": "the global batch size, which group_by cannot change with steps_per_epoch",
    "steps": "steps_per_epoch, which a stream cannot change within an epoch",
    "world_size": "the number of ranks, which a stream or a sampler that shards cannot change within an epoch",
    "batch_size": "the batch size, which a stream cannot change within an epoch",
}


class Cursor(NamedTuple):
    """A place in a rank's share of a stream: `taken` samples were used of those that came from this item."""

    lap: int = 0
    block: int = 0
    item: int = 0
    taken: int = 0


@dataclass(frozen=True)
class Progress:
    """`position` counts an indexed pipe's samples over all ranks, or a stream's steps. `cursors` are by rank."""

    epoch: int = 0
    position: int = 0
    cursors: Mapping[int, Cursor] = field(default_factory=dict)


def save(progress: Progress, settings: Mapping[str, Any]) -> dict[str, Any]:
    state = {"version": VERSION, "epoch": progress.epoch, "position": progress.position, **settings}
    if progress.cursors:
        state["cursors"] = {str(rank): list(cursor) for rank, cursor in progress.cursors.items()}
    return state


def parse(state: Mapping[str, Any]) -> Progress:
    if not isinstance(state, Mapping) or not {"version", "epoch", "position"} <= state.keys():
        raise ValueError("this is not a Loader's state: pass what Loader.state_dict() returned")
    if state["version"] != VERSION:
        raise ValueError(f"the state has version {state['version']}, and this pixelpipe reads {VERSION}: upgrade it")
    if (state.get("edition") or 1) > EDITION:
        raise ValueError(f"the state has edition {state['edition']} of the order, which is newer than this pixelpipe")
    if not all(type(state[name]) is int and state[name] >= 0 for name in ("epoch", "position")):
        raise ValueError(f"the state is damaged: epoch {state['epoch']!r}, position {state['position']!r}")
    cursors = {int(rank): Cursor(*cursor) for rank, cursor in state.get("cursors", {}).items()}
    return Progress(state["epoch"], state["position"], cursors)


def check(state: Mapping[str, Any], settings: Mapping[str, Any], between_epochs: bool) -> None:
    differences = [
        f"{_MEANINGS.get(name, name)}: {state.get(name)!r} in the state, {value!r} here"
        for name, value in settings.items()
        if state.get(name) != value and not (between_epochs and name in FIXED_WITHIN_AN_EPOCH)
    ]
    if differences:
        raise ValueError(
            "the state is from a different run, so resuming would lose or repeat samples. It differs in "
            + "; ".join(differences)
            + ". Build the Loader as before, or start the epoch afresh with set_epoch."
        )
