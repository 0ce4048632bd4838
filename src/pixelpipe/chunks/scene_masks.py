"""Large masks whose values still have to become classes, by a palette or from an array's file."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from pixelpipe.chunks.lazy import Call, Lazy, UnreadFile
from pixelpipe.image.decoder import ARRAY
from pixelpipe.image.errors import blaming
from pixelpipe.image.layout import Region
from pixelpipe.image.palette import Palette, stored_values, whole_numbers, whole_numbers_type
from pixelpipe.image.planes import DTYPES, Unread
from pixelpipe.image.scenes import Scene
from pixelpipe.image.tiff_layout import excerpt
from pixelpipe.storage.streams import FileSlice, MemoryStream
from pixelpipe.types import Array

# Any other file gives the same classes when it is read whole, and is spared the look at its header.
_MAY_BE_SCENE = re.compile(r"\.(tiff?|npy)\b", re.IGNORECASE)


class SceneMask(Lazy):
    """The `whole` mask, of which a transform reads only the part that it keeps."""

    __slots__ = ("_planes", "whole")

    def __init__(self, whole: Lazy, planes: Unread) -> None:
        self.whole = whole
        self._planes = planes

    def resolve(self) -> object:
        return self.whole.resolve()

    def planes(self) -> Unread:
        return self._planes


def is_mask_call(value: object) -> bool:
    """Whether it is a mask's file, with the call that gives its classes."""
    return type(value) is Call and (isinstance(value.fn, Palette) or value.fn is stored_values)


def by_region(value: object) -> SceneMask | None:
    """For a value of a segmentation field, if it is such a mask."""
    classes: Callable[..., object] | None
    if isinstance(value, Call) and is_mask_call(value):
        source, classes = value.value, value.fn
    elif type(value) is UnreadFile and value.decoder and (value.decoder.palette or value.kind == ARRAY):
        source, classes = value.source, None if value.kind == ARRAY else value.decoder.palette
    else:
        return None
    if not isinstance(source, FileSlice) or not _MAY_BE_SCENE.search(source.name):
        return None
    scene = Scene.open_if_large(source)
    if scene is None or (layout := scene.layout).orientation != 1:
        return None
    if isinstance(classes, Palette):
        is_taken, dtype = not (layout.colours and layout.colours.is_lossy), classes.dtype
    elif classes is None:
        is_taken, dtype = layout.axes == 2 and layout.dtype in DTYPES, layout.dtype
    else:
        is_taken, dtype = layout.colours is None, whole_numbers_type(layout.dtype)
    return SceneMask(value, Unread(layout.shape[1:], dtype, partial(_read, scene, classes))) if is_taken else None


def _read(scene: Scene, classes: Callable[..., object] | None, region: Region) -> Array:
    values, name = scene.planes(region), f"the part from x={region.left}, y={region.top} of {scene.name}"
    if not isinstance(classes, Palette):
        return values[0] if classes is None else whole_numbers(values, name)
    if (colours := scene.layout.colours) is None:
        return classes.of_bands(values, name).numpy()
    with blaming(name):
        file = MemoryStream(excerpt(values, colours), name)
    return classes(file).numpy()
