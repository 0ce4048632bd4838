"""Agreeing among ranks, at each step, on whether a stream has ended."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from pixelpipe.loader.jobs import Job
from pixelpipe.loader.state import Cursor

_groups: dict[Any, Any] = {}
_LEFT_OVER = (
    "another rank's share of the stream has ended, so this rank leaves the rest of its own unseen in this epoch: "
    "for exact epochs, give the shards' counts, and choose samples with .subset"
)


def in_step(batches: Iterator[tuple[Job, Any]]) -> Iterator[tuple[Job, Any]]:
    """The same batches, ending on every rank when the first runs out. Each job gets all ranks' cursors."""
    group = _own_group()
    while True:
        item = next(batches, None)
        left = 0 if item is None else 1 if item[0].last else 2
        ours = torch.tensor(
            [left, *(Cursor() if item is None else item[0].after.cursors[dist.get_rank()])], device="cpu"
        )
        gathered = [torch.empty_like(ours) for _ in range(dist.get_world_size())]
        try:
            dist.all_gather(gathered, ours, group=group)
        except RuntimeError as error:
            raise RuntimeError(
                f"another rank did not take this step of the stream ({error}). All ranks must iterate together: "
                "for a Loader on one rank alone, pass rank=0, world_size=1"
            ) from error
        rows = [row.tolist() for row in gathered]
        if (left := min(row[0] for row in rows)) < int(ours[0]):
            warnings.warn(_LEFT_OVER, stacklevel=4)
        if item is None or left == 0:
            return
        after = replace(item[0].after, cursors={rank: Cursor(*row[1:]) for rank, row in enumerate(rows)})
        yield replace(item[0], after=after, last=left == 1), item[1]
        if left == 1:
            return


def _own_group() -> Any:
    """A group on the CPU, whose collectives cannot be confused with the model's."""
    if dist.group.WORLD not in _groups:
        _groups.clear()
        try:
            _groups[dist.group.WORLD] = dist.new_group(backend="gloo", timeout=_timeout())
        except (RuntimeError, ValueError) as error:
            raise RuntimeError(
                f"ranks agree on where a stream ends in a gloo process group, which could not be set up ({error}). "
                "Set GLOO_SOCKET_IFNAME to the network interface that joins the nodes, as for NCCL_SOCKET_IFNAME; "
                "or pass steps_per_epoch, with which the ranks need not talk"
            ) from error
    return _groups[dist.group.WORLD]


def _timeout() -> timedelta | None:
    """What `init_process_group` was given. torch has no public way to ask, and a new group does not inherit it."""
    world: Any = dist.group.WORLD
    for device in getattr(world, "_device_types", ()):
        with suppress(AttributeError, RuntimeError):  # a backend without options
            timeout: timedelta = world._get_backend(device).options._timeout
            return timeout
    return None
