"""Counts the cores that a process may use, from its affinity, and the CPU quotas of its control groups."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_ROOT = Path("/")


def allowed(process: int = 0) -> frozenset[int]:
    """The cores on which a process may run; by default this one."""
    with suppress(AttributeError, OSError):  # macOS has no affinity, and a parent may have ended
        return frozenset(os.sched_getaffinity(process))
    return frozenset(range(os.cpu_count() or 1))


def quota() -> int:
    """How many cores' time the container or job may use, or the machine's cores if nothing limits that."""
    limits = [os.cpu_count() or 1]
    for folder in _groups():
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # cgroup v2, and v1
            with suppress(OSError, ValueError):  # no such file, or the quota is "max"
                time, period = map(int, " ".join((folder / name).read_text() for name in files).split())
                if time > 0:
                    limits.append(math.ceil(time / period))
    return min(limits)


def _groups() -> Iterator[Path]:
    """This process's control groups and all above them, each of which may hold a quota."""
    mount = _ROOT / "sys/fs/cgroup"
    yield from (mount, mount / "cpu")
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                yield from (mount / controllers / above for above in (group, *group.parents))
