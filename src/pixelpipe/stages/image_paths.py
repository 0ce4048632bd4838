"""For `.decode`: the file that a value in an image field stands for, if it is not the file itself."""

from __future__ import annotations

import os
from pathlib import PurePath

from pixelpipe.chunks.columns import Column, Objects
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import Lazy, NullImage, UnreadFile, failing
from pixelpipe.fields import PICTURE_KINDS
from pixelpipe.image.errors import DecodeError
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.order.indices import span
from pixelpipe.storage.paths import file_named
from pixelpipe.storage.ranges import Ranges
from pixelpipe.storage.streams import FileSlice, MemoryStream

_STORED = {"bytes", "path"}  # how Hugging Face keeps an image in a table


def stands_for_file(value: object, kind: str) -> bool:
    """Whether it is a path, or a table's record of a file, or the lack of one, in a field of this kind."""
    if kind not in PICTURE_KINDS:
        return type(value) is NullImage
    if type(value) is dict:
        return bool(value) and value.keys() <= _STORED
    # pandas has NaN and NA for a missing text.
    return isinstance(value, str | PurePath | NullImage | float) or type(value).__name__ == "NAType"


def file_for(value: object, where: str) -> Lazy:
    """Its unread bytes, or a value that fails when it is needed."""
    if type(value) is dict:
        if value.get("bytes") is not None:
            return UnreadFile(MemoryStream(value["bytes"], where), "img")
        value = value.get("path")
    if not isinstance(value, str | PurePath):
        return failing(DecodeError(f"there is no image: {getattr(value, 'where', where)} is null"))
    try:
        return UnreadFile(FileSlice(path := file_named(value)), os.path.basename(path))
    except ValueError as error:
        return failing(DecodeError(str(error)))


def located(column: Column) -> Column:
    """A column of images' paths as files, for the native core to open."""
    if not isinstance(column, Objects) or not all(issubclass(kind, str | PurePath) for kind in column.types):
        return column
    try:
        paths = [file_named(path) for path in column]
    except ValueError:  # which is for that row alone to raise
        return column
    if all(path.rpartition(".")[2].lower() in IMAGE_EXTENSIONS for path in paths):
        return Files(Ranges.whole(paths, span(0, len(paths))), "img")
    return column
