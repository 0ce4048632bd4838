"""Values that ranks leave for each other in the process group's store. Unlike a collective, that blocks nobody."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

import torch.distributed as dist

from pixelpipe.integrations.torch_distributed import default_store

T = TypeVar("T", int, str)

_POLL, _SLOWEST_POLL = 0.005, 0.5  # seconds
_named: Counter[str] = Counter()


def has_process_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def next_name(kind: str) -> str:
    """A name for the next thing of this kind, which is the same on all ranks if they make them in the same order."""
    _named[kind] += 1
    return f"{kind}/{_named[kind]}"


class RankStore:
    """JSON values by name, which every rank of the job can read."""

    def __init__(self, store: Any, job: str | None = None) -> None:
        """Without a name for the `job`, the ranks are those of the process group."""
        self._store = dist.PrefixStore(f"pixelpipe/{job or dist.get_world_size()}", store)  # type: ignore[attr-defined]

    @classmethod
    def of_job(cls) -> RankStore | None:
        """None where there is no other rank, or no store."""
        if not has_process_group() or dist.get_world_size() == 1 or dist.get_backend() in ("mpi", "fake"):
            return None
        return cls(default_store())

    def write(self, name: str, value: object) -> None:
        self._store.set(name, json.dumps(value))

    def agree(self, name: str, value: T) -> T:
        """The value of whichever rank came first."""
        agreed: T = json.loads(self._store.compare_set(name, "", json.dumps(value)))
        return agreed

    def count(self, name: str) -> int:
        """Adds one to a counter, and returns it."""
        return self._store.add(name, 1)

    def read(self, names: Sequence[str], patience: float = 0.0) -> list[Any] | None:
        """All of these values, or None if one is still missing after `patience` seconds."""
        deadline, pause = time.monotonic() + patience, _POLL
        while not self._store.check(list(names)):
            if time.monotonic() >= deadline:
                return None
            time.sleep(pause)
            pause = min(2 * pause, _SLOWEST_POLL)
        return [json.loads(self._store.get(name)) for name in names]
