"""`np.arange` and `np.concatenate` for the work done on each batch, since NumPy's own always let go of the GIL."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pixelpipe.types import Ints

_COUNTING_BYTES = np.arange(500, dtype=np.int64).tobytes()
_COUNTING = np.frombuffer(_COUNTING_BYTES, np.int64)


def span(start: int, stop: int) -> Ints:
    """`np.arange(start, stop)`, which may be a read-only view."""
    if 0 <= start <= stop <= len(_COUNTING):
        return _COUNTING[start:stop]
    return _COUNTING[: stop - start] + start if 0 <= stop - start <= len(_COUNTING) else np.arange(start, stop)


def counts_up(values: Ints) -> bool:
    """Whether they are 0, 1, 2 and so on."""
    counting = _COUNTING_BYTES if len(values) <= len(_COUNTING) else np.arange(len(values), dtype=np.int64).tobytes()
    return values.itemsize == 8 and counting.startswith(values.tobytes())


def joined(parts: Iterable[Ints]) -> Ints:
    return np.frombuffer(bytearray().join(np.asarray(part, np.int64).tobytes() for part in parts), np.int64)


def common(values: Ints) -> int | None:
    """The value that all of them have, if there is one."""
    data = values.tobytes()
    return values.item(0) if data and data == data[: values.itemsize] * len(values) else None
