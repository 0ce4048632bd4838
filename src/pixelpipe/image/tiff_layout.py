"""The `Layout` of a TIFF, from tifffile's reading of its header. Checked on tifffile 2024.6.18 and 2026.3.3."""

from __future__ import annotations

import io
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import ImageFile
from PIL.TiffImagePlugin import BITSPERSAMPLE, SAMPLEFORMAT

from pixelpipe.image import _core, inflater, tiff
from pixelpipe.image.layout import Colours, Layout, OpenFile, Shape
from pixelpipe.image.options import check_sides
from pixelpipe.types import Array

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffFrame, TiffPage

WHITE_IS_ZERO, GREY, RGB, PALETTE, CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_RAW, _JPEG, _DEFLATE = 1, 7, (8, 32946)
_DECODED_WHOLE = (2, 3, 4, 6, 33007, 34892)  # faxes and irregular JPEG


class _Pages(NamedTuple):
    """An image's planes of pixels lie in `frames`, or else raw and without a gap from `start` on."""

    planes: int
    frames: list[TiffPage | TiffFrame]
    start: int | None


def parse(file: OpenFile) -> Layout | None:
    """The layout of its first image, whose bands may be grey pages. None if that can only be decoded whole."""
    import tifffile

    with tifffile.TiffFile(file.stream(), name="image.tif", _multifile=False) as opened:
        page = opened.pages.first
        if not _is_supported(page) or (pages := _pages(opened, page)) is None:
            return None
        check_sides(page.imagelength, page.imagewidth)
        dtype, bands = np.dtype(page.dtype), page.shaped[4]
        shape = pages.planes * bands, page.imagelength, page.imagewidth
        if pages.start is not None:
            segment, is_tiled, size = (bands, *shape[1:]), False, bands * shape[1] * shape[2] * dtype.itemsize
            if not _is_whole(pages.start + pages.planes * size, file):
                return None
            offsets, sizes = pages.start + size * np.arange(pages.planes), np.full(pages.planes, size)
        else:
            is_tiled = page.is_tiled
            segment = (bands, page.tilelength, page.tilewidth) if is_tiled else (bands, page.rowsperstrip, shape[2])
            offsets = np.concatenate([np.array(one.dataoffsets, np.int64) for one in pages.frames])
            sizes = np.concatenate([np.array(one.databytecounts, np.int64) for one in pages.frames])
        down, across = -(-shape[1] // segment[1]), -(-shape[2] // segment[2])
        if not len(offsets) == len(sizes) == pages.planes * down * across or min(offsets.min(), sizes.min()) < 0:
            return None
        offsets, sizes = offsets * (sizes > 0), sizes * (offsets > 0)  # either as 0 marks an empty segment
        if not _is_whole((offsets + sizes.astype(float)).max(), file):
            return None

        layout = Layout(shape, dtype, tiff.orientation_of(page), segment, offsets, sizes, file.length, page.nodata)
        layout.colours = _colours(opened, page)
        if page.compression in _DEFLATE:
            inflater.choose_for_segments()
        if _is_native(page):
            layout.native = _core.Segments(
                dtype.char,
                opened.byteorder == ">",
                shape,
                segment,
                is_tiled,
                page.compression != _RAW,
                int(page.predictor),
                offsets,
                sizes,
                np.array(page.nodata, dtype).tobytes(),
            )
        if layout.native is None or page.compression != _RAW or _has_short_segments(layout, is_tiled, down, across):
            layout.decode = _decoder(page, segment)
        return layout


def _is_whole(end: float, file: OpenFile) -> bool:
    """Whether the file reaches `end`. If not it raises, unless the user has told Pillow to take truncated files."""
    if end > file.length and not ImageFile.LOAD_TRUNCATED_IMAGES:
        raise EOFError("it is truncated: its pixels would lie beyond its end")
    return end <= file.length


def _has_short_segments(layout: Layout, is_tiled: bool, down: int, across: int) -> bool:
    """Whether a raw segment lacks bytes. Some writers leave out the part of a tile that lies beyond the image."""
    bands, height, width = layout.segment
    rows = np.full(down, height) if is_tiled else np.minimum(height, layout.shape[1] - height * np.arange(down))
    sizes = layout.sizes.reshape(-1, down, across)
    return bool(((sizes > 0) & (sizes < rows[:, None] * (bands * width * layout.dtype.itemsize))).any())


def _is_supported(page: TiffPage) -> bool:
    import tifffile

    is_jpeg, bits = page.compression == _JPEG, page.bitspersample
    if is_jpeg and (page.shaped[4] > 1 or page.photometric != GREY):
        # Decoders disagree on other colours, on colours that lie apart, and on a JFIF header in an RGB file.
        has_colours = page.photometric == _YCBCR or (page.photometric == RGB and not page.is_jfif)
        has_colours = has_colours and page.shaped[4] == 3
    else:
        has_colours = page.photometric in (WHITE_IS_ZERO, GREY, RGB, PALETTE, CMYK)
    has_type = page.dtype is not None and page.dtype.kind in "biuf" and isinstance(bits, int) and not 1 < bits < 8
    has_codecs = page.compression in tifffile.TIFF.DECOMPRESSORS and page.predictor in tifffile.TIFF.UNPREDICTORS
    is_flat = page.tiledepth == 1 and 0 not in page.shaped and page.jpegheader is None
    return bool(
        has_colours
        and has_type
        and is_flat
        and page.compression not in _DECODED_WHOLE
        and (_is_native(page) or (has_codecs and tiff.has_imagecodecs()))
    )


def _is_native(page: TiffPage) -> bool:
    assert page.dtype is not None
    predictors = (1,) if page.compression == _RAW else (1, 3) if page.dtype.kind == "f" else (1, 2)
    is_plain = page.bitspersample == 8 * page.dtype.itemsize and page.fillorder == 1
    return is_plain and page.compression in (_RAW, *_DEFLATE) and page.predictor in predictors


def _pages(file: TiffFile, page: TiffPage) -> _Pages | None:
    """The pages that hold the first image. None unless it is a plain stack of them."""
    is_raw = page.compression == _RAW and _is_native(page)
    if page.samplesperpixel == 1 or file.pages.is_multipage or page.description:
        series = file.series[0]
        if page.samplesperpixel == 1 or "S" not in series.axes:
            plane = series.shape[series.axes.find("Y") :]
            is_stack = "YX" in series.axes and plane[:2] == page.shaped[2:4] and math.prod(plane[2:]) == page.shaped[4]
            if not is_stack or series.keyframe.offset != page.offset or series.transform is not None:
                return None
            start = series.dataoffset if is_raw else None
            frames = [] if start is not None else [frame for frame in series if frame is not None]
            return _Pages(math.prod(series.shape) // math.prod(plane), frames, start) if start or frames else None
    start = page.dataoffsets[0] if is_raw and page.is_contiguous else None
    return _Pages(page.shaped[0] * page.shaped[1], [page], start)


def _colours(file: TiffFile, page: TiffPage) -> Colours:
    is_stack = False
    if page.samplesperpixel == 1 and file.pages.is_multipage:
        second = file.pages[1].aspage()
        is_stack = (second.shaped[2:4], second.bitspersample) == (page.shaped[2:4], page.bitspersample)
    tags = {
        BITSPERSAMPLE: (page.bitspersample,),
        SAMPLEFORMAT: (page.sampleformat,),
        tiff.MAX_SAMPLE_VALUE: page.tags.valueof(tiff.MAX_SAMPLE_VALUE, 0),
    }
    return Colours(
        RGB if page.photometric == _YCBCR else int(page.photometric),
        page.samplesperpixel,
        page.bitspersample,
        tiff.declared_bits(tags),
        tuple(map(int, page.extrasamples)),
        np.asarray(page.colormap, np.uint16).tobytes() if page.photometric == PALETTE else b"",
        page.compression == _JPEG,
        is_stack,
    )


def _decoder(page: TiffPage, segment: Shape) -> Callable[[bytes, int], Array]:
    from tifffile.tifffile import jpeg_shape

    decode, tables, count, is_jpeg = page.decode, page.jpegtables, len(page.dataoffsets), page.compression == _JPEG

    def decode_segment(data: bytes, index: int) -> Array:
        # A JPEG has a size of its own, which is what would be allocated.
        if is_jpeg and math.prod(jpeg_shape(data)[1:3]) > max(4 * segment[1] * segment[2], 1 << 16):
            raise ValueError("it holds a larger image than it has room for")
        values: Array = np.asarray(decode(data, index % count, jpegtables=tables)[0])[0]
        return values

    return decode_segment


def excerpt(values: Array, colours: Colours, as_lossy: bool = False) -> bytes:
    """C×H×W samples as a small TIFF, which Pillow reads as it would the file that they are from."""
    import tifffile

    file, pages = io.BytesIO(), values.reshape(-1, colours.samples, *values.shape[1:])
    used = [(tiff.MAX_SAMPLE_VALUE, "H", 1, (1 << colours.used_bits) - 1, True)] if colours.used_bits < 16 else []
    with tifffile.TiffWriter(file) as writer:
        for page in pages[:2]:  # which is enough to show that there are several
            writer.write(
                page[0] if colours.samples == 1 else page.transpose(1, 2, 0),
                photometric=colours.photometric,
                planarconfig=None if colours.samples == 1 else "contig",
                extrasamples=colours.extras or None,
                colormap=np.frombuffer(colours.colormap, np.uint16).reshape(3, -1) if colours.colormap else None,
                compression="jpeg" if as_lossy else None,
                extratags=used,
                metadata=None,
            )
    return file.getvalue()
