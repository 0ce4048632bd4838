"""Gives a region of a TIFF or `.npy` file the pixels that decoding all of the file would give there."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np

from pixelpipe.image import full_depth, mask_ids
from pixelpipe.image.errors import DecodeError, blaming, name_of
from pixelpipe.image.identify import NPY, may_claim
from pixelpipe.image.layout import CHANGED, Colours, Layout, OpenFile, Region, Version, opened
from pixelpipe.image.layout_cache import layout_in, layout_of
from pixelpipe.image.options import BANDS, CHANNELS, DecodeOptions
from pixelpipe.image.pillow import PillowImage
from pixelpipe.image.tiff_layout import GREY, PALETTE, RGB, WHITE_IS_ZERO, excerpt
from pixelpipe.storage.streams import FileSlice, Readable, read_all
from pixelpipe.types import Array

_BYTE = np.dtype(np.uint8)
_UNSPECIFIED, _PREMULTIPLIED, _ALPHA = 0, 1, 2  # what a TIFF's further band is
# Bands, and the channels that the core makes of them: it leaves alpha out, and repeats grey.
_SELECTIONS = frozenset({(1, 1), (2, 1), (1, 3), (2, 3), (3, 3), (4, 3), (4, 4)})
_WINDOWS, _WINDOW_SIDE = 32, 256  # of the pixels that checks look at


class _Conversion(NamedTuple):
    """`convert` turns a region's samples, and the file's name, into the result. If it `is_native`, so can the core."""

    channels: int
    dtype: np.dtype[np.generic]
    convert: Callable[[Array, str], Array]
    is_native: bool
    by_pillow: bool = False


class Scene:
    """A file whose layout is known. Sizes and regions are of the image as it is stored, and not yet upright."""

    def __init__(self, source: FileSlice | bytes, name: str, layout: Layout, conversion: _Conversion) -> None:
        self.name, self.layout = name, layout
        self.channels, self.dtype, self._convert, is_native, self.by_pillow = conversion
        is_plausible = may_claim(layout.shape[1] * layout.shape[2], layout.length)
        self.segments = layout.native if is_native and is_plausible else None
        self._source = source

    @staticmethod
    def open(
        source: FileSlice | bytes, name: str, version: Version, options: DecodeOptions | None, masks: bool
    ) -> Scene | None:
        """None if the file has to be decoded whole. With no `options`, it gives its samples as they are."""
        if (layout := layout_of(source, name, version)) is None:
            return None
        if (key := (options, masks)) not in layout.conversions:
            layout.conversions[key] = _conversion(source, name, layout, options, masks)
        conversion = cast("_Conversion | None", layout.conversions[key])
        return None if conversion is None else Scene(source, name, layout, conversion)

    @staticmethod
    def open_if_large(source: Readable) -> Scene | None:
        """Opens a large image, with its samples as they are. None for any other file, or for a damaged one."""
        with suppress(DecodeError):
            scene = Scene.open(source, source.name, (), None, False) if isinstance(source, FileSlice) else None
            return scene if scene is not None and scene.layout.is_scene else None
        return None

    def check_whole(self) -> None:
        with blaming(self.name):
            self.layout.check(Region(0, 0, *self.layout.shape[1:]))

    def planes(self, region: Region) -> Array:
        """C×H×W, where a single channel may stand for all."""
        with opened(self._source, self.name) as file:
            return self._convert(_current(self.layout, file).read(file, region), self.name)


def _current(layout: Layout, file: OpenFile) -> Layout:
    """The layout of a file that may have been written again since it was opened."""
    now = layout_in(file) if file.version else layout

    def form(one: Layout) -> object:
        return one.shape, one.dtype, one.orientation, one.colours

    if now is None or form(now) != form(layout):
        raise ValueError(CHANGED)
    return now


def _conversion(
    source: FileSlice | bytes, name: str, layout: Layout, options: DecodeOptions | None, masks: bool
) -> _Conversion | None:
    """Chooses how regions become pixels. None if the file has to be decoded whole."""
    colours = layout.colours
    if options is None or (options.bits is None and (colours is None or _has_levels(layout, colours))):
        return _as_stored(layout, name, None if options is None else options.color)
    if colours is None:
        PillowImage(NPY, name, None, False)  # raises, saying that an array needs bits=None
        return None
    direct = _ids(layout, colours) if masks else _levels(layout, colours, options) if options.bits else None
    may_lose_bands = not masks and BANDS in options.keeps and (colours.is_stack or colours.samples == 4)
    if direct is not None and not may_lose_bands:
        return direct
    # Whether a file's declared bits count depends on all of its values.
    if not layout.is_scene or options.clip or (colours.used_bits < 16 and layout.dtype.kind == "u" and not masks):
        return None
    if masks and colours.is_lossy:
        raise mask_ids.lossy_error(name, "TIFF")
    if options.keeps and not masks:
        with opened(source, name) as file:
            windows = excerpt(_windows(_current(layout, file), file), colours)
        judged = PillowImage(windows, name, options.color, False, options.keeps)
        judged.converted(judged.mode)  # raises if they would lose what the options keep
    return direct or _through_pillow(layout, colours, name, options, masks)


def _has_levels(layout: Layout, colours: Colours) -> bool:
    """Whether `bits=None` gives the samples as they are. Pillow changes some files of 8 bits."""
    is_inverted = colours.photometric == WHITE_IS_ZERO and layout.shape[0] == 1
    is_changed = layout.dtype == _BYTE and (is_inverted or _PREMULTIPLIED in colours.extras)
    return colours.photometric in (WHITE_IS_ZERO, GREY, RGB) and colours.bits >= 8 and not is_changed


def _as_stored(layout: Layout, name: str, color: str | None) -> _Conversion:
    bands = layout.shape[0]
    if color is None:
        return _Conversion(bands, layout.dtype, lambda values, _: values, True)
    with blaming(name):
        full_depth.check_color(bands, color)
    is_native = (bands, CHANNELS[color]) in _SELECTIONS
    return _Conversion(CHANNELS[color], layout.dtype, lambda values, _: full_depth.in_color(values, color), is_native)


def _ids(layout: Layout, colours: Colours) -> _Conversion | None:
    is_plain = layout.shape[0] == 1 and colours.photometric in (GREY, PALETTE) and not colours.is_lossy
    if not is_plain or layout.dtype.name not in ("uint8", "uint16", "int32", "uint32"):
        return None
    size = layout.dtype.itemsize
    return _Conversion(size, _BYTE, lambda values, _: mask_ids.split(values[0], size), True)


def _levels(layout: Layout, colours: Colours, options: DecodeOptions) -> _Conversion | None:
    """For 8-bit grey and RGB, whose bands are the channels."""
    bands, form = layout.shape[0], (colours.photometric, colours.samples, colours.extras)
    is_plain = form in [(GREY, 1, ()), (RGB, 3, ()), (RGB, 4, (_ALPHA,)), (RGB, 4, (_UNSPECIFIED,))]
    kept = 3 if colours.extras == (_UNSPECIFIED,) else bands
    channels = CHANNELS[options.color] or kept
    if not is_plain or layout.dtype != _BYTE or bands != colours.samples or channels not in (kept, 3):
        return None
    return _Conversion(channels, _BYTE, lambda values, _: values[:channels], True)


def _through_pillow(layout: Layout, colours: Colours, name: str, options: DecodeOptions, masks: bool) -> _Conversion:
    """Each region is handed to Pillow as a small file of its own."""

    def open_excerpt(values: Array, name: str) -> PillowImage | full_depth.StoredImage:
        data = excerpt(values, colours)
        if masks:
            return mask_ids.OpenedMask(data, name, False)
        if options.bits is None:
            return full_depth.StoredImage(data, name, options)
        return PillowImage(data, name, options.color, False)

    with blaming(name):
        one = open_excerpt(np.zeros((layout.shape[0], 1, 1), layout.dtype), name)
    return _Conversion(
        one.channels, one.dtype, lambda values, name: open_excerpt(values, name).planes(1)[0], False, True
    )


def _windows(layout: Layout, file: OpenFile) -> Array:
    """Windows from all over a scene, one below another. They cost at most an eighth of it, or else one segment."""
    (bands, height, width), (_, segment_height, segment_width) = layout.shape, layout.segment
    steps = (1, 1) if layout.decode is None else (segment_height, segment_width)
    columns = min(width, max(_WINDOW_SIDE, steps[1]))
    rows = min(height, max(_WINDOW_SIDE**2 // columns, 16))
    cost = layout.decoded_for(Region(0, 0, rows, columns))
    count = max(min(4 * _WINDOWS // max(bands, 4), height * width // (8 * cost.height * cost.width)), 1)
    windows = []
    for number in range(count):
        top = int((number + 0.5) / count * (height - rows + 1))
        left = int((0.5 + number * 0.618034) % 1 * (width - columns + 1))
        windows.append(layout.read(file, Region(top - top % steps[0], left - left % steps[1], rows, columns)))
    return np.concatenate(windows, 1)


def read_for_survey(source: Readable, is_mask: bool) -> bytes:
    """A file's bytes; or if it is a scene, a small file of the same kind with some windows of it."""
    stored = source if isinstance(source, FileSlice) else read_all(source)
    with opened(stored, name_of(source)) as file:
        layout = layout_in(file)
        if layout is not None and layout.is_scene:
            if layout.colours is None:
                return NPY
            values = _windows(layout, file)
            if is_mask:  # or windows with only background and missing data would seem to hold wrong ids
                values[values == layout.fill] = 0
            return excerpt(values, layout.colours, is_mask and layout.colours.is_lossy)
        return file.read(0, file.length)
