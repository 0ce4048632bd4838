"""What `init_process_group` set up, which torch has no public way to ask for. Checked on torch 2.14.1."""

from __future__ import annotations

from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch.distributed as dist


def default_store() -> Any:
    return dist.distributed_c10d._get_default_store()


def ranks_along(dimension: str) -> tuple[int, int] | None:
    """The rank and the world size along this dimension of the latest device mesh that has it.

    None if there is no such mesh, or the dimension spans all ranks, since it then has no group of its own.
    """
    for group in reversed(list(dist.distributed_c10d._world.pg_map)):
        if group.group_desc == f"mesh_{dimension}":
            return group.rank(), group.size()
    return None


def default_timeout() -> timedelta | None:
    """The job's timeout, which a new group does not inherit."""
    world: Any = dist.group.WORLD
    for device in getattr(world, "_device_types", ()):
        with suppress(AttributeError, RuntimeError):  # a backend without options
            timeout: timedelta = world._get_backend(device).options._timeout
            return timeout
    return None
