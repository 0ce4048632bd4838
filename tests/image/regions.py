"""Compares regions that the native codecs decode with the whole image from the Pillow path."""

import numpy as np

from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decoder import DecodeOptions, decode_pil
from pixelpipe.image.mask_ids import OpenedMask
from tests.image.support import run_batch, to_planes


def assert_regions_match(data, count, rng, native=True, color="RGB", masks=False):
    """The first region is the whole image. `native` is whether they must all be decoded natively."""
    options = DecodeOptions(color=color, exif=False)
    expected = OpenedMask(data, "", False).planes(1)[0] if masks else to_planes(decode_pil(data, options))
    height, width = expected.shape[1:]
    tops, lefts = rng.integers(0, height, count), rng.integers(0, width, count)
    heights, widths = rng.integers(0, height - tops) + 1, rng.integers(0, width - lefts) + 1
    tops[0], lefts[0], heights[0], widths[0] = 0, 0, height, width
    batch = ImageBatch([data] * count, options, masks=masks)
    regions = run_batch(batch, lambda program: program.crop(tops, lefts, heights, widths))
    assert not batch.errors
    assert not (native and batch.through_pillow)
    for region, top, left, rows, columns in zip(regions, tops, lefts, heights, widths, strict=True):
        assert np.array_equal(region, expected[:, top : top + rows, left : left + columns]), (height, width, top, left)
