"""What Lightning's training loop knows, and does not pass on in time.

From a Loader with no `len` it reads one batch ahead, so the latest batch has not been trained on. It reads that first
batch before it calls `set_epoch`. And from a checkpoint at an epoch's end, it does not restore the Loader.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pixelpipe.integrations.call_stack import frames_in


@dataclass(frozen=True)
class Fit:
    loop: Any
    reads_ahead: bool

    @property
    def epoch(self) -> int:
        return int(self.loop.trainer.current_epoch)

    def stopped_within(self, epoch: int) -> bool:
        """Whether `max_steps` cut this epoch short. Lightning then counts it as done, and yet goes on with it."""
        return self.epoch == epoch + 1 and not self.loop.epoch_loop.batch_progress.is_last_batch

    def unused_state(self, loader: object) -> Mapping[str, Any] | None:
        """The loader's state in the checkpoint that Lightning has just resumed from, if it has not restored that."""
        states = getattr(self.loop, "_combined_loader_states_to_load", None)
        if not states or not getattr(self.loop, "is_resuming", True):
            return None
        loaders = [it for it in _loaders(self.loop) if hasattr(it, "load_state_dict")]
        return next((state for it, state in zip(loaders, states, strict=False) if it is loader), None)


def _loaders(loop: Any) -> list[Any]:
    return list(getattr(loop._combined_loader, "flattened", ()))


def calling_fit(loader: object) -> Fit | None:
    """The fit whose training loop is calling, if this is one of its training loaders."""
    reads_ahead = False
    for frame in frames_in("lightning.pytorch.loops", "pytorch_lightning.loops"):
        owner: Any = frame.f_locals.get("self")
        if type(owner).__name__ == "_PrefetchDataFetcher":
            reads_ahead |= frame.f_code.co_name == "__iter__"
        elif hasattr(owner, "trainer"):
            loop = owner.trainer.fit_loop
            trains = (owner is loop or owner is loop.epoch_loop) and any(it is loader for it in _loaders(loop))
            return Fit(loop, reads_ahead) if trains else None
    return None


class Count:
    """Lightning's count of epochs, which may be ahead of the data's by a `skew`."""

    def __init__(self) -> None:
        self.unsettled = False  # it holds a first batch, and may still be working out which epoch it resumes in
        self._loop: Callable[[], object] = lambda: None
        self._skew, self._followed = 0, -1

    def __reduce__(self) -> tuple[Any, ...]:
        return Count, ()

    def knows(self, fit: Fit) -> bool:
        return self._loop() is fit.loop

    def settle(self, fit: Fit, skew: int, followed: bool) -> None:
        self._loop, self._skew, self._followed = weakref.ref(fit.loop), skew, fit.epoch if followed else -1

    def news(self, fit: Fit) -> int | None:
        """The data's epoch for the one that Lightning is in, the first time that this is asked in it."""
        skew = self._skew if self.knows(fit) else 0
        known = self.knows(fit) and self._followed == fit.epoch
        self.settle(fit, skew, followed=True)
        return None if known else max(0, fit.epoch - skew)
