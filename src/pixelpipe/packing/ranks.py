"""The processes that write one set of shards: how they meet, wait for each other, and notice that one has died.

They talk through a `torch.distributed` store, and need no process group. The store is torchrun's, or else a file on the
disk that they share.
"""

from __future__ import annotations

import os
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch.distributed as dist

from pixelpipe.loader.launchers import Launch
from pixelpipe.loader.rank_store import RankStore
from pixelpipe.packing.output import Output
from pixelpipe.storage.files import hashed, lock
from pixelpipe.storage.origin import timeout
from pixelpipe.storage.terminal import warn
from pixelpipe.types import Json

_BEATS = 6  # signs of life within the timeout
_TIMEOUTS_TO_START = 10
_POLL = 0.05  # seconds
_JOB_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE")
_ADVICE = (
    "each must run the same command, with the output on a disk that they share. If they are separate runs, pass --alone"
)


class Ranks:
    """One process among `world`. Rank 0 holds the lock on the output, and publishes. Alone, it needs no store."""

    def __init__(self, rank: int = 0, world: int = 1, store: RankStore | None = None) -> None:
        self.rank, self.world = rank, world
        self._store = store
        self._steps = 0
        self._lost: str | None = None  # why the job cannot finish
        self._leaving = threading.Event()

    def check(self) -> None:
        """Raises if another rank has failed or died."""
        if self._lost is not None:
            raise RuntimeError(f"{self._lost}. Nothing was published; run the job again, and it goes on from here")

    def gather(self, value: Json = None) -> list[Json]:
        """Waits for all ranks. Rank 0 gets each one's value, and the others get none."""
        if self._store is None:
            return [value]
        self._steps += 1
        with self._using_store():
            self._store.write(f"step/{self._steps}/{self.rank}", value)
        if self.rank:
            self._wait([f"step/{self._steps}/done"])
            return []
        values = self._wait([f"step/{self._steps}/{rank}" for rank in range(self.world)])
        with self._using_store():
            self._store.write(f"step/{self._steps}/done", None)
        return values

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Tells the others that this rank lives, or why it failed. Rank 0, which may host the store, leaves last."""
        assert self._store is not None
        thread = threading.Thread(target=self._watch, name="pixelpipe-ranks", daemon=True)
        thread.start()
        try:
            yield
        except BaseException as error:
            cause = "; ".join([str(error) or type(error).__name__, *getattr(error, "__notes__", ())])
            with suppress(RuntimeError, OSError):
                self._store.agree("failed", self._lost or f"rank {self.rank} failed: {cause}")
            raise
        finally:
            self._leaving.set()
            thread.join(timeout())
        with suppress(RuntimeError, OSError):  # the job is done, whatever has become of the others
            self._store.write(f"left/{self.rank}", None)
            if self.rank == 0:
                self._store.read([f"left/{rank}" for rank in range(self.world)], timeout())
        self._store = None

    def _wait(self, names: Sequence[str]) -> list[Json]:
        assert self._store is not None
        while True:
            with self._using_store():
                if (values := self._store.read(names, 10 * _POLL)) is not None:
                    return values
                self._look_for_failure()
            self.check()

    def _watch(self) -> None:
        """Exchanges heartbeats with rank 0. It counts missed beats, not time, so all ranks may be paused at once."""
        assert self._store is not None
        heard, silences = dict[int, object](), Counter[int]()
        with suppress(RuntimeError), self._using_store():
            while self._lost is None and not self._leaving.wait(timeout() / _BEATS):
                self._store.count(f"beat/{self.rank}")
                # Parsing a large file of annotations may hold the GIL for minutes.
                timeouts = _TIMEOUTS_TO_START if self._steps < 2 else 1
                for peer in [0] if self.rank else range(1, self.world):
                    beat = self._store.read([f"beat/{peer}"])
                    silences[peer], heard[peer] = silences[peer] + 1 if beat == heard.get(peer) else 0, beat
                    if silences[peer] >= timeouts * _BEATS:
                        self._lost = f"rank {peer} has died, or been silent for longer than PIXELPIPE_TIMEOUT allows"
                self._look_for_failure()

    def _look_for_failure(self) -> None:
        assert self._store is not None
        if (failed := self._store.read(["failed"])) is not None:
            self._lost = failed[0]

    @contextmanager
    def _using_store(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, OSError) as error:
            self._lost = self._lost or f"rank {self.rank} has lost touch with the others: {str(error).splitlines()[0]}"
            self.check()


@contextmanager
def joined(launch: Launch | None, output: Output) -> Iterator[Ranks]:
    """Meets the other ranks, and watches them while the job runs. Rank 0 leaves only once they all have."""
    if launch is None:
        yield Ranks()
        return
    ranks = Ranks(launch.rank, launch.world, _meet(launch, output.staging))
    with ExitStack() as until_left, ranks.watching():
        if launch.rank:  # a rank of an earlier job, whose rank 0 was killed, may not have noticed yet
            until_left.enter_context(lock(output.spool(launch.rank)))
        yield ranks
    for rank in () if launch.rank else range(1, launch.world):
        with lock(output.spool(rank)):  # a store in a file writes to it as it closes
            pass


def _meet(launch: Launch, staging: Path) -> RankStore:
    """Waits for all ranks, and returns their store.

    Rank 0 names it by a new file. Killed jobs have left other such files, which are told apart by who has joined.
    """
    patience, started = _TIMEOUTS_TO_START * timeout(), time.monotonic()
    network: Any = None
    if launch.launcher == "torchrun" and {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        try:
            network = next(dist.rendezvous("env://", timeout=timedelta(seconds=patience)))[0]  # type: ignore[attr-defined]
        except RuntimeError as error:
            raise RuntimeError(f"the {launch.world} ranks could not meet ({error}): {_ADVICE}") from error
        network.set_timeout(timedelta(seconds=timeout()))
    prefix = f"job-{hashed(ascii([launch.world, *map(os.environ.get, _JOB_VARIABLES)]))}-"

    def store_of(name: str) -> RankStore:
        store = network or dist.FileStore(str(staging / name), -1)  # type: ignore[attr-defined]
        store.set_timeout(timedelta(seconds=timeout()))
        return RankStore(store, name)

    stores: dict[str, RankStore | None] = {}
    if not launch.rank:
        staging.mkdir(exist_ok=True)
        (staging / (name := prefix + secrets.token_hex(8))).touch()
        stores[name] = store_of(name)
    has_warned = False
    while (waited := time.monotonic() - started) < patience:
        for name in _names(staging, prefix) - stores.keys() if launch.rank else ():
            stores[name] = None
            with suppress(RuntimeError, OSError):  # its writer was killed in mid-line
                store = store_of(name)
                stores[name] = store if store.count(f"joined/{launch.rank}") == 1 else None
        for store in filter(None, stores.values()):
            if not launch.rank and store.read([f"joined/{rank}" for rank in range(1, launch.world)]):
                store.write("started", True)
            if store.read(["started"]):
                return store
        if waited > timeout() and not has_warned:
            has_warned = True
            warn(f"still waiting for all {launch.world} ranks that {launch.launcher} started: {_ADVICE}")
        time.sleep(_POLL)
    raise RuntimeError(
        f"the {launch.world} ranks that {launch.launcher} started have not met within {patience:g} s, or another job "
        f"is writing there: {_ADVICE}"
    )


def _names(folder: Path, prefix: str) -> set[str]:
    with suppress(FileNotFoundError):
        return {name for name in os.listdir(folder) if name.startswith(prefix)}
    return set()
