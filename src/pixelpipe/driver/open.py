"""Step 1: open the fields of one group. Files' headers are read, which gives their sizes, and no pixel is decoded."""

from __future__ import annotations

from collections.abc import Sequence

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays, Column, Objects
from pixelpipe.chunks.files import Files
from pixelpipe.driver.group import FieldForm, core_value, stored_rows
from pixelpipe.fields import RASTER_KINDS
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.planes import PlaneBatch
from pixelpipe.order.indices import common
from pixelpipe.storage.cancel import Cancellation
from pixelpipe.types import Array, Ints

_AS_THEY_ARE = DecodeOptions(color=None)


class OpenFields:
    """The fields that move, for rows of one form. Each is in `kinds`, and in one of the three other dicts."""

    __slots__ = ("kinds", "objects", "points", "rasters")

    def __init__(self, chunk: Chunk, form: Sequence[FieldForm], cancel: Cancellation | None) -> None:
        self.kinds: dict[str, str] = {}
        self.rasters: dict[str, ImageBatch | PlaneBatch] = {}  # pixels, with the first image first
        self.points: dict[str, list[Array]] = {}  # boxes, keypoints and `to_original`
        self.objects: dict[str, Column] = {}  # values that are only dropped with their objects
        for field in form:
            column = chunk.columns[field.name]
            self.kinds[field.name] = field.kind
            if field.kind in RASTER_KINDS:
                self.rasters[field.name] = _open_raster(field, column, cancel)
            elif field.kind == "object":
                self.objects[field.name] = column
            else:
                self.points[field.name] = _core_values(column, field.kind)

    def take_errors(self) -> dict[int, Exception]:
        """Why some rows could not be opened or, later, decoded.

        An error's traceback leads to its batch, so a batch that kept it would hold its files until a collection.
        """
        errors: dict[int, Exception] = {}
        for batch in self.rasters.values():
            errors |= batch.errors
            batch.errors.clear()
        return errors

    def by_channels(self) -> list[list[int]] | None:
        """Groups of rows, if their files turn out to differ in channels or type, which one program cannot serve."""
        channels: list[Ints] = []
        for batch in self.rasters.values():
            if type(batch) is ImageBatch:
                channels += batch.channels, batch.types
        if None not in map(common, channels):
            return None
        groups: dict[tuple[int, ...], list[int]] = {}
        for row, key in enumerate(zip(*(column.tolist() for column in channels), strict=True)):
            groups.setdefault(key, []).append(row)
        return list(groups.values())

    def decoded_by_pillow(self) -> list[str]:
        """The format of each file that the core has had to hand to Pillow."""
        formats: list[str] = []
        for batch in self.rasters.values():
            if type(batch) is ImageBatch:
                formats += batch.through_pillow.values()
        return formats


def _open_raster(field: FieldForm, column: Column, cancel: Cancellation | None) -> ImageBatch | PlaneBatch:
    if (options := field.options) is not None:
        sources = column.ranges if isinstance(column, Files) else [file.source for file in column.values()]
        return ImageBatch(sources, options, cancel, masks=field.kind == "segmentation")
    if field.channels and isinstance(column, Arrays):
        return ImageBatch.from_array(column.array, column.rows, cancel)
    arrays = _core_values(column, field.kind)
    return ImageBatch(arrays, _AS_THEY_ARE, cancel) if field.channels else PlaneBatch(arrays)


def _core_values(column: Column, kind: str) -> list[Array]:
    values = stored_rows(column)
    return [core_value(value, kind) for value in values] if isinstance(column, Objects) else values
