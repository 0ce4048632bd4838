"""The sizes of many image files, from their headers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pixelpipe.image.batch import ImageBatch
from pixelpipe.storage.progress import progress
from pixelpipe.storage.ranges import Ranges
from pixelpipe.storage.streams import Readable
from pixelpipe.types import Ints

_AT_ONCE = 512  # files in a call, of which the core reads the first few whole, and only the headers of the rest
_THREADS = 16  # on network storage, they mostly wait


def read_sizes(files: Callable[[Ints], Ranges | Sequence[Readable]], rows: Ints, exif: bool) -> Ints:
    """The height and width of each of `files(rows)`, as N×2. They are 0 for a file that cannot be opened."""

    def measure(start: int) -> Ints:
        batch = ImageBatch.for_sizes(files(rows[start : start + _AT_ONCE]), exif)
        sizes = np.stack([batch.heights, batch.widths], 1)
        sizes[list(batch.errors)] = 0
        return sizes

    parts = [np.zeros((0, 2), np.int64)]
    with progress("Reading the sizes of images", len(rows)) as advance, ThreadPoolExecutor(_THREADS) as pool:
        for sizes in pool.map(measure, range(0, len(rows), _AT_ONCE)):
            parts.append(sizes)
            advance(len(sizes))
    return np.concatenate(parts)
