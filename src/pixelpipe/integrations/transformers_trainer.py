"""Shuffles a pipe for `transformers.Trainer`, which it finds on the call stack. Checked on 4.47.1 and 5.27.1.

The Trainer never shuffles an iterable dataset, so a folder would be trained on one class after another. It asks the
same of its training data as of its evaluation data, which must keep its order, so only the caller tells them apart.
"""

from __future__ import annotations

import multiprocessing
from typing import Any

from pixelpipe.integrations.call_stack import frames_in
from pixelpipe.order.keys import derive

_MODULE = "transformers.trainer"
_WINDOW = 8  # shards, as for a Loader


def training_order(pipe: object) -> dict[str, Any] | None:
    """How to shuffle, as fields of a `Share`, if a Trainer is starting to train an epoch on this pipe."""
    for frame in frames_in(_MODULE):
        if frame.f_code.co_name in ("evaluate", "predict"):
            break
        trainer, epoch = frame.f_locals.get("self"), frame.f_locals.get("epoch")
        if isinstance(epoch, int) and (arguments := _arguments(trainer, pipe)) is not None:
            seed = arguments.seed if arguments.data_seed is None else arguments.data_seed
            return {"key": derive(seed, epoch, "trainer"), "shuffle": True, "window": _WINDOW, "mix": True}
    return None


def check_workers(pipe: object) -> None:
    """Refuses worker processes that are not forked anew in each epoch, since they cannot see the Trainer."""
    for frame in frames_in(_MODULE):
        arguments = _arguments(frame.f_locals.get("self"), pipe)
        if arguments is None or not arguments.dataloader_num_workers:
            continue
        method = getattr(arguments, "dataloader_multiprocessing_context", None)
        method = method or multiprocessing.get_start_method(True) or multiprocessing.get_all_start_methods()[0]
        if method != "fork" or arguments.dataloader_persistent_workers:
            raise ValueError(
                "transformers.Trainer cannot shuffle a pipe in workers that are persistent, or are not forked: "
                "give it pipe.as_dataset(), or for a stream set dataloader_num_workers=0"
            )


def _arguments(trainer: object, pipe: object) -> Any:
    """The Trainer's arguments, if it trains on this pipe and has not been told to keep the order."""
    arguments = getattr(trainer, "args", None) if getattr(trainer, "train_dataset", None) is pipe else None
    return None if getattr(arguments, "train_sampling_strategy", None) == "sequential" else arguments
