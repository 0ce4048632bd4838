"""Where this process stands in the job."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path

import torch.distributed as dist


@dataclass(frozen=True)
class Place:
    rank: int
    world: int
    nodes: int
    connected: bool  # whether these ranks are the default process group's, and so can talk


def find_place(rank: int | None, world_size: int | None) -> Place:
    """From the arguments, or else `torch.distributed`, or else torchrun's variables."""
    job, grouped = _job(), _grouped()
    if rank is not None and world_size is not None and (rank, world_size) != job:
        return Place(rank, world_size, 1, False)
    if not grouped and job[1] > 1 and "RANK" not in os.environ:
        raise RuntimeError(
            f"WORLD_SIZE is {job[1]} but RANK is not set: initialise torch.distributed, or pass rank and world_size"
        )
    return Place(*job, max(1, job[1] // _ranks_per_node()), grouped)


def default_workers() -> int:
    """This rank's share of the cores that it may use."""
    total = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else total
    # A launcher that pins each rank to its own cores has shared them out already.
    return max(1, min(allowed, min(total, _container_cores(total)) // _ranks_per_node()))


def _grouped() -> bool:
    return dist.is_available() and dist.is_initialized()


def _job() -> tuple[int, int]:
    return (
        (dist.get_rank(), dist.get_world_size()) if _grouped() else (_variable("RANK", 0), _variable("WORLD_SIZE", 1))
    )


def _ranks_per_node() -> int:
    return _variable("LOCAL_WORLD_SIZE", max(1, _job()[1] // _variable("SLURM_NNODES", 1)))


def _container_cores(otherwise: int) -> int:
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no such control group, or its quota is "max"
        return otherwise


def _variable(name: str, default: int) -> int:
    return int(os.environ.get(name) or default)
