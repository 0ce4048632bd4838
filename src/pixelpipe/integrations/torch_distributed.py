"""What `init_process_group` set up, which torch has no public way to ask for. Checked on torch 2.14.1."""

from __future__ import annotations

from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch.distributed as dist


def default_store() -> Any:
    return dist.distributed_c10d._get_default_store()


def ranks_along(dimension: str) -> tuple[int, int] | None:
    """This rank and their number in the latest device mesh with this dimension, unless it spans all ranks."""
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
