"""What Lightning's training loop knows, and does not pass on in time.

From a Loader with no `len` it reads one batch ahead, so the latest batch has not been trained on. It reads that first
batch before it calls `set_epoch`. And from a checkpoint at an epoch's end, it does not restore the Loader.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pixelpipe.pipes.callers import frames_in


@dataclass(frozen=True)
class Fit:
    _loop: Any
    reads_ahead: bool

    @property
    def epoch(self) -> int:
        return int(self._loop.trainer.current_epoch)

    def stopped_within(self, epoch: int) -> bool:
        """Whether `max_steps` cut this epoch short. Lightning then counts it as done, and yet goes on with it."""
        return self.epoch == epoch + 1 and not self._loop.epoch_loop.batch_progress.is_last_batch

    def unused_state(self, loader: object) -> Mapping[str, Any] | None:
        """The loader's state in the checkpoint that Lightning has just resumed from, if it has not restored that."""
        states = getattr(self._loop, "_combined_loader_states_to_load", None)
        if not states or not getattr(self._loop, "is_resuming", True):
            return None
        loaders = [it for it in self._loop._combined_loader.flattened if hasattr(it, "load_state_dict")]
        return next((state for it, state in zip(loaders, states, strict=False) if it is loader), None)


def calling_fit() -> Fit | None:
    """The fit whose training loop is calling for its data, if one is. Its validation loop does not count."""
    reads_ahead = False
    for frame in frames_in("lightning.pytorch.loops", "pytorch_lightning.loops"):
        owner: Any = frame.f_locals.get("self")
        if type(owner).__name__ == "_PrefetchDataFetcher":
            reads_ahead |= frame.f_code.co_name == "__iter__"
        elif hasattr(owner, "trainer"):
            loop = owner.trainer.fit_loop
            return Fit(loop, reads_ahead) if owner is loop or owner is loop.epoch_loop else None
    return None
