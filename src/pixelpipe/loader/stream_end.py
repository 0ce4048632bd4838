"""Ends a stream at the same step on all ranks. At each step they tell each other whether they have another batch."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
import torch.distributed as dist

from pixelpipe.integrations.torch_distributed import default_timeout
from pixelpipe.loader.assembly import Batches
from pixelpipe.loader.state import Cursor

_NONE_LEFT, _LAST, _MORE = range(3)


def end_together(batches: Batches) -> Batches:
    """The same batches, ending on every rank when the first runs out. Each gets all ranks' cursors."""
    group, left = _group_beside(dist.group.WORLD), _MORE
    while left == _MORE:
        batch = next(batches, None)
        if batch is not None and not batch.size:  # all of its samples were skipped, so it takes no step
            yield replace(batch, last=False)
            continue
        ours = _NONE_LEFT if batch is None else _LAST if batch.last else _MORE
        sent = torch.tensor(
            [ours, *(Cursor() if batch is None else batch.after.cursors[dist.get_rank()])], device="cpu"
        )
        gathered = [torch.empty_like(sent) for _ in range(dist.get_world_size())]
        try:
            dist.all_gather(gathered, sent, group=group)
        except RuntimeError as error:
            raise RuntimeError(
                f"another rank did not take this step of the stream ({error}). All ranks must iterate together: "
                "for a Loader on one rank alone, pass rank=0, world_size=1"
            ) from error
        rows = [row.tolist() for row in gathered]
        if (left := min(row[0] for row in rows)) < ours:
            warnings.warn(
                "another rank's share of the stream has ended, so this rank leaves the rest of its own unseen in this "
                "epoch: for exact epochs, give the shards' counts, and choose samples with .subset",
                stacklevel=6,
            )
        if batch is not None and left != _NONE_LEFT:
            batch.after = replace(batch.after, cursors={rank: Cursor(*row[1:]) for rank, row in enumerate(rows)})
            batch.last = left == _LAST
            yield batch


@lru_cache(maxsize=1)
def _group_beside(default_group: object) -> Any:
    """A group on the CPU, whose collectives cannot be confused with the model's."""
    try:
        return dist.new_group(backend="gloo", timeout=default_timeout())
    except (RuntimeError, ValueError) as error:
        raise RuntimeError(
            f"ranks agree on where a stream ends in a gloo process group, which could not be set up ({error}). "
            "Set GLOO_SOCKET_IFNAME to the network interface that joins the nodes, as for NCCL_SOCKET_IFNAME; "
            "or pass steps_per_epoch, with which the ranks need not talk"
        ) from error
