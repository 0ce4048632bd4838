"""A Loader's state: how far an epoch has got, and the settings that must be the same to resume there."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

State: TypeAlias = dict[str, Any]  # JSON data

VERSION = 1
FIXED_WITHIN_AN_EPOCH = ("world_size", "batch_size", "steps")
AS_DATALOADER = "as_dataloader"  # a run whose state lacks this shares a Dataset among its ranks as it does a pipe
END = 2**62  # the position of an epoch that is over, but still the current one; never saved

# Every state has all of these, as None where one does not apply. Each is given with the words that an error uses.
_SETTINGS = {
    "seed": "seed",
    "shuffle": "shuffle",
    "samples": "the number of samples",
    "data": "the data (its fingerprint)",
    "weights": "the weights (their fingerprint)",
    "sampler": "the kind of sampler",
    "groups": "group_by (its fingerprint)",
    "epoch_samples": "the samples per epoch (steps_per_epoch × batch_size × ranks)",
    "window": "window",
    "lanes": "lanes",
    "world_size": "the number of ranks, which a stream or a sampler that shards cannot change within an epoch",
    "batch_size": "the batch size, which a stream cannot change within an epoch",
    "edition": "edition",
    "run": "the global batch size, which group_by cannot change with steps_per_epoch",
    "since": "since",
    "steps": "steps_per_epoch, which a stream cannot change within an epoch",
    "drawn": "what the sampler drew for this epoch (its fingerprint; does it draw from a generator that it hides?)",
}


class OrderRules(NamedTuple):
    """What differs between editions of the order. A run keeps the rules that it began with, so that it resumes exactly.

    The defaults are a new run's.
    """

    edition: int | None = 2  # as a state gives it; those of pixelpipe 0.1.0 have none
    sorts_by_shard: bool = True  # a subset of remote shards, before it is shuffled
    continues_streams: bool = True  # a short epoch of a stream goes on where the last one stopped
    mixes_streams: bool = True  # shuffling mixes the parts of `a + b`, and what `flat_map` yields
    substitutes_follow: bool = True  # in a stream they never come from the batch before, which a resumed run lacks
    keys_batch_transform: bool = True  # also where the user's own function calls our transforms
    advances_mixtures: bool = True  # under a mosaic, a sum, a filter, a sampler and the like; a state has its own entry

    @staticmethod
    def of(state: State) -> OrderRules:
        edition = state.get("edition") or 1
        if edition > 2:
            raise ValueError(f"the state has edition {edition} of the order, which is newer than this pixelpipe")
        rules = OrderRules() if edition == 2 else OrderRules(None, False, False, False, False, False)
        return rules._replace(advances_mixtures=bool(state.get("advances_mixtures")))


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


def make_state(progress: Progress, settings: State) -> State:
    state: State = {"version": VERSION, "epoch": progress.epoch, "position": progress.position}
    state |= dict.fromkeys(_SETTINGS) | settings
    if progress.cursors:
        state["cursors"] = {str(rank): list(cursor) for rank, cursor in progress.cursors.items()}
    return state


def read_progress(state: Mapping[str, Any]) -> Progress:
    if not isinstance(state, Mapping) or not {"version", "epoch", "position"} <= state.keys():
        raise ValueError("this is not a Loader's state: pass what Loader.state_dict() returned")
    if state["version"] != VERSION:
        raise ValueError(f"the state has version {state['version']}, and this pixelpipe reads {VERSION}: upgrade it")
    if not all(type(state[name]) is int and state[name] >= 0 for name in ("epoch", "position")):
        raise ValueError(f"the state is damaged: epoch {state['epoch']!r}, position {state['position']!r}")
    cursors = {int(rank): Cursor(*cursor) for rank, cursor in state.get("cursors", {}).items()}
    return Progress(state["epoch"], state["position"], cursors)


def check_settings(state: State, settings: State, ignored: Collection[str] = ()) -> None:
    """Refuses a state that differs from these settings, and lists how."""
    differences = [
        f"{meaning}: {state.get(name)!r} in the state, {settings.get(name)!r} here"
        for name, meaning in _SETTINGS.items()
        if state.get(name) != settings.get(name) and name not in ignored
    ]
    if differences:
        raise ValueError(
            "the state is from a different run, so resuming would lose or repeat samples. It differs in "
            + "; ".join(differences)
            + ". Build the Loader as before, or start the epoch afresh with set_epoch."
        )
