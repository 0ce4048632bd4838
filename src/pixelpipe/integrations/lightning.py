"""Gets the epoch and the ranks from Lightning, whose Trainer it finds on the call stack. Checked on 2.5.1 to 2.6.6.

From a Loader with no `len` Lightning reads one batch ahead, so the latest batch has not been trained on. It reads that
first batch before it calls `set_epoch`. And from a checkpoint at an epoch's end, it does not restore the Loader.
"""

from __future__ import annotations

import sys
import weakref
from dataclasses import dataclass
from typing import Any

from pixelpipe.integrations.call_stack import frames_in
from pixelpipe.integrations.torch_distributed import ranks_along


def runs_on_one_device() -> bool:
    """Whether a Trainer is calling that has no other ranks, whatever process group an earlier one has left."""
    for frame in frames_in("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer"):
        if (strategy := getattr(frame.f_locals.get("self"), "strategy", None)) is not None:
            return any(kind.__name__ == "SingleDeviceStrategy" for kind in type(strategy).__mro__)
    return False


def data_parallel_ranks() -> tuple[int, int] | None:
    """The data-parallel rank and world size, under the `ModelParallelStrategy` of a Trainer or a Fabric."""
    return ranks_along("data_parallel") if {"lightning", "lightning_fabric"} & sys.modules.keys() else None


@dataclass(frozen=True)
class FitCall:
    """A call from Lightning's training loop to one of its training loaders."""

    loop: Any
    loader: Any
    reads_ahead: bool

    @property
    def epoch(self) -> int:
        return int(self.loop.trainer.current_epoch)

    def check_resumes_streams(self) -> None:
        if not hasattr(self.loop, "restarted_mid_epoch"):
            raise RuntimeError(
                "from a stream's last step, this Lightning resumes in the wrong epoch: upgrade it to 2.5.1 or later"
            )

    def load_unused_state(self) -> None:
        """Restores the loader from the checkpoint that Lightning has just resumed from, if Lightning has not."""
        states = getattr(self.loop, "_combined_loader_states_to_load", None)
        if states and getattr(self.loop, "is_resuming", True):
            stateful = [loader for loader in _loaders(self.loop) if hasattr(loader, "load_state_dict")]
            for loader, state in zip(stateful, states, strict=False):
                if loader is self.loader:
                    loader.load_state_dict(state)


def calling_fit(loader: object) -> FitCall | None:
    """None unless Lightning's training loop is calling, and this is one of its training loaders."""
    reads_ahead = False
    for frame in frames_in("lightning.pytorch.loops", "pytorch_lightning.loops"):
        owner: Any = frame.f_locals.get("self")
        if type(owner).__name__ == "_PrefetchDataFetcher":
            reads_ahead |= frame.f_code.co_name == "__iter__"
        elif hasattr(owner, "trainer"):
            loop = owner.trainer.fit_loop
            trains = (owner is loop or owner is loop.epoch_loop) and any(it is loader for it in _loaders(loop))
            return FitCall(loop, loader, reads_ahead) if trains else None
    return None


def _loaders(loop: Any) -> list[Any]:
    return list(getattr(loop._combined_loader, "flattened", ()))


class EpochCounter:
    """Translates Lightning's count of epochs, which may be ahead of the data's."""

    def __init__(self) -> None:
        self.unsettled = False  # it holds a first batch, and may still be working out which epoch it resumes in
        self._loop: weakref.ref[object] | None = None
        self._ahead = 0
        self._followed: int | None = None  # the epoch of Lightning's that the data is in

    def __reduce__(self) -> tuple[object, ...]:
        return EpochCounter, ()

    def knows(self, fit: FitCall) -> bool:
        return self._loop is not None and self._loop() is fit.loop

    def restored(self, fit: FitCall, epoch: int, within_epoch: bool) -> None:
        """If `max_steps` cut this epoch short, Lightning counts it as done, and yet goes on with it."""
        cut_short = within_epoch and fit.epoch == epoch + 1 and not fit.loop.epoch_loop.batch_progress.is_last_batch
        self._loop, self._ahead, self._followed = weakref.ref(fit.loop), int(cut_short), None

    def align(self, fit: FitCall, epoch: int) -> None:
        """The epoch that Lightning is in is this one of the data's."""
        self._loop, self._ahead, self._followed = weakref.ref(fit.loop), fit.epoch - epoch, fit.epoch

    def new_epoch(self, fit: FitCall) -> int | None:
        """The data's epoch for the one that Lightning is in, the first time that this is asked in it."""
        if self.knows(fit) and self._followed == fit.epoch:
            return None
        epoch = fit.epoch - (self._ahead if self.knows(fit) else 0)
        self.align(fit, epoch)
        return max(0, epoch)
