"""Notes that ranks leave for each other in the process group's store. Unlike a collective, a note blocks nobody."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch.distributed as dist

_POLL, _SLOWEST_POLL = 0.005, 0.5  # seconds
_named: Counter[str] = Counter()


def grouped() -> bool:
    return dist.is_available() and dist.is_initialized()


def numbered(kind: str) -> str:
    """A name for the next thing of this kind, which is the same on all ranks if they make them in the same order."""
    _named[kind] += 1
    return f"{kind}/{_named[kind]}"


class Board:
    """Values are JSON data."""

    def __init__(self, store: Any) -> None:
        self._store = dist.PrefixStore(f"pixelpipe/{dist.get_world_size()}", store)  # type: ignore[attr-defined]

    @classmethod
    def of_job(cls) -> Board | None:
        """None where there is no other rank, or no store."""
        if not grouped() or dist.get_world_size() == 1 or dist.get_backend() in ("mpi", "fake"):
            return None
        return cls(dist.distributed_c10d._get_default_store())

    def write(self, name: str, value: Any) -> None:
        self._store.set(name, json.dumps(value))

    def agree(self, name: str, value: Any) -> Any:
        """The value of whichever rank came first."""
        return json.loads(self._store.compare_set(name, "", json.dumps(value)))

    def count(self, name: str) -> int:
        """Add one to a counter, and return it."""
        return self._store.add(name, 1)

    def read(self, names: Sequence[str], patience: float = 0.0) -> list[Any] | None:
        """All of these notes, or None if one is still missing after `patience` seconds."""
        deadline, pause = time.monotonic() + patience, _POLL
        while not self._store.check(list(names)):
            if time.monotonic() >= deadline:
                return None
            time.sleep(pause)
            pause = min(2 * pause, _SLOWEST_POLL)
        return [json.loads(self._store.get(name)) for name in names]
