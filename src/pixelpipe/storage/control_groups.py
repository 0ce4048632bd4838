"""The limits that a container or a job puts on this process."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_ROOT = Path("/")


def folders(controller: str) -> Iterator[Path]:
    """This process's control groups and all above them, each of which may hold a limit."""
    mount = _ROOT / "sys/fs/cgroup"
    yield from (mount, mount / controller)
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                yield from (mount / controllers / above for above in (group, *group.parents))


def memory_limit() -> int:
    """The bytes that the container or job may use, or the machine's if nothing limits that."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in folders("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):  # cgroup v2, and v1
            with suppress(OSError, ValueError):  # no such file, or the limit is "max"
                limits.append(int((folder / name).read_text()))
    return min(limits)
