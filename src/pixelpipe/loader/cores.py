"""Counts the cores that a process may use, from its affinity, and the CPU quotas of its control groups."""

from __future__ import annotations

import math
import os
from contextlib import suppress

from pixelpipe.storage import control_groups


def allowed(process: int = 0) -> frozenset[int]:
    """The cores on which a process may run; by default this one."""
    with suppress(AttributeError, OSError):  # macOS has no affinity, and a parent may have ended
        return frozenset(os.sched_getaffinity(process))
    return frozenset(range(os.cpu_count() or 1))


def quota() -> int:
    """How many cores' time the container or job may use, or the machine's cores if nothing limits that."""
    limits = [os.cpu_count() or 1]
    for folder in control_groups.folders("cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # cgroup v2, and v1
            with suppress(OSError, ValueError):  # no such file, or the quota is "max"
                time, period = map(int, " ".join((folder / name).read_text() for name in files).split())
                if time > 0:
                    limits.append(math.ceil(time / period))
    return min(limits)


def usable() -> int:
    """How many cores this process may keep busy."""
    return min(len(allowed()), quota())
