"""A column of unread files."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from pixelpipe.chunks.columns import Column, Objects
from pixelpipe.chunks.lazy import Lazy, UnreadFile
from pixelpipe.fields import PICTURE_KINDS
from pixelpipe.image.decoder import ImageDecoder
from pixelpipe.image.read_ahead import streams_of
from pixelpipe.storage.ranges import Ranges
from pixelpipe.storage.streams import FileSlice, MemoryStream
from pixelpipe.types import Ints


class Files(Column):
    """The native core reads `ranges` itself. To Python a row is an `UnreadFile`, or with no `extension` a stream."""

    __slots__ = ("decoder", "extension", "kind", "ranges")

    def __init__(
        self, ranges: Ranges, extension: str | None = None, decoder: ImageDecoder | None = None, kind: str = "image"
    ) -> None:
        self.ranges = ranges
        self.extension = extension
        self.decoder = decoder
        self.kind = kind

    @staticmethod
    def images(ranges: Ranges, decoder: ImageDecoder, kind: str = "image") -> Files:
        return Files(ranges, "img", decoder, kind)

    def __len__(self) -> int:
        return len(self.ranges)

    def __reduce__(self) -> tuple[object, ...]:
        return Objects, (self.values(),)  # a few rows must not bring the whole index along

    def take(self, rows: Ints) -> Files:
        return Files(self.ranges.take(rows), self.extension, self.decoder, self.kind)

    def values(self) -> list[UnreadFile] | list[FileSlice | MemoryStream]:
        streams = streams_of(self.ranges)
        if self.extension is None:
            return streams
        return [UnreadFile(stream, self.extension, self.decoder, self.kind) for stream in streams]

    def _extended(self, rest: Sequence[Files]) -> Files | None:
        if any(other._meaning != self._meaning for other in rest):
            return None
        return Files(Ranges.concat([self.ranges, *(c.ranges for c in rest)]), self.extension, self.decoder, self.kind)

    @property
    def _meaning(self) -> Hashable:
        if (decoder := self.decoder) is None:
            return self.extension
        return decoder.output, decoder.options, decoder.palette, decoder.refusal, self.kind

    @property
    def lazy(self) -> bool:
        return self.extension is not None


def as_kind(column: Column, kind: str) -> Column:
    """`Lazy.as_kind`, for each row."""
    if kind not in PICTURE_KINDS or not column.lazy:
        return column
    if isinstance(column, Files):
        return column if column.decoder is None else Files.images(column.ranges, column.decoder, kind)
    return Objects([value.as_kind(kind) if isinstance(value, Lazy) else value for value in column])
