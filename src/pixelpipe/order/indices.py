"""`np.arange` and `np.concatenate` for the work done on each batch, since NumPy's own always let go of the GIL."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pixelpipe.types import Ints

_COUNTING = np.arange(500)


def span(start: int, stop: int) -> Ints:
    return _COUNTING[: stop - start] + start if 0 <= stop - start <= len(_COUNTING) else np.arange(start, stop)


def joined(parts: Iterable[Ints]) -> Ints:
    return np.frombuffer(bytearray().join(np.asarray(part, np.int64).tobytes() for part in parts), np.int64)


def common(values: Ints) -> int | None:
    """The value that all of them have, if there is one."""
    if len(values) == 1:
        return int(values.item())
    data = values.tobytes()
    return int(values[0]) if data and data == data[: values.itemsize] * len(values) else None
