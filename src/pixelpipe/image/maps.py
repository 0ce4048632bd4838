"""Map files that the core can decode by region, with the values that `bits=None` gives."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pixelpipe.image import _core
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.planes import PlaneBatch, PlaneJob
from pixelpipe.image.program import Program
from pixelpipe.storage.cancel import Cancellation
from pixelpipe.storage.streams import Readable

_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def options_for(data: bytes, exif: bool) -> DecodeOptions | None:
    """For an `ImageBatch` if the file has 8 bits, or with `bits=None` for `DeepMaps`. None if neither takes it."""
    depth, is_grey = (data[24], data[25] == 0) if data.startswith(_PNG) and len(data) > 25 else (0, False)
    if depth == 8 or data.startswith(b"\xff\xd8"):
        return DecodeOptions(None, exif)
    return DecodeOptions(None, exif, bits=None) if depth == 16 and is_grey else None


class DeepMaps(PlaneBatch):
    """16-bit grey PNGs, as depth is usually stored. Each is decoded only where some program looks."""

    def __init__(self, sources: Sequence[Readable], exif: bool, cancel: Cancellation | None = None) -> None:
        self._files = files = ImageBatch(sources, DecodeOptions(exif=exif), cancel, masks=True)
        sizes = zip(files.heights.tolist(), files.widths.tolist(), strict=True)
        super().__init__([np.broadcast_to(np.uint16(0), (1, *size)) for size in sizes])
        self.errors = files.errors

    def run(self, jobs: Sequence[PlaneJob]) -> None:
        sizes = np.array([self.heights, self.widths]).T.tolist()
        regions = [_core.regions(program.steps, sizes, [out.shape[-2:] for out in outs]) for program, outs, _ in jobs]
        found = np.array(regions)  # jobs × images × (top, left, bottom, right)
        (tops, lefts), (bottoms, rights) = found[..., :2].min(0).T, found[..., 2:].max(0).T
        crop = Program(self.heights, self.widths, 2)
        crop.crop(tops, lefts, bottoms - tops, rights - lefts)
        parts = [np.empty((2, *size), np.uint8) for size in zip(crop.heights, crop.widths, strict=True)]
        self._files.run([(crop, parts)])
        # Pages outside the region are never touched, and so cost nothing.
        self.values = wholes = [np.empty((1, *size), np.uint16) for size in sizes]
        for whole, (high, low), top, left in zip(wholes, parts, tops.tolist(), lefts.tolist(), strict=True):
            region = whole[0, top : top + len(high), left : left + high.shape[1]]
            np.left_shift(high, 8, out=region, dtype=np.uint16)
            region |= low
        super().run(jobs)
