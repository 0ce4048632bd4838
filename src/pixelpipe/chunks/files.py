"""A column of unread files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pixelpipe.chunks.columns import Column, Objects
from pixelpipe.chunks.values import Decoding, EncodedImage, FileBytes
from pixelpipe.image.reading import streams_of
from pixelpipe.order.keys import Ints
from pixelpipe.storage.ranges import Ranges


class Files(Column):
    """The native core reads `ranges` itself. To Python, a row is an open stream; or with an `extension`, the file's
    bytes; or with a `decoding`, what that makes of a file of this `kind` of field."""

    __slots__ = ("decoding", "extension", "kind", "ranges")

    def __init__(
        self, ranges: Ranges, extension: str | None = None, decoding: Decoding | None = None, kind: str = "image"
    ) -> None:
        self.ranges = ranges
        self.extension = extension
        self.decoding = decoding
        self.kind = kind

    def __len__(self) -> int:
        return len(self.ranges)

    def __reduce__(self) -> tuple[Any, ...]:
        return Objects, (self.values(),)  # a few rows must not bring the whole index along

    def take(self, rows: Ints) -> Files:
        return Files(self.ranges.take(rows), self.extension, self.decoding, self.kind)

    def values(self) -> list[Any]:
        streams = streams_of(self.ranges)
        if self.decoding is not None:
            return [EncodedImage(stream, self.decoding, self.kind) for stream in streams]
        return streams if self.extension is None else [FileBytes(stream, self.extension) for stream in streams]

    def _extended(self, rest: Sequence[Files]) -> Files | None:
        if any(other._meaning != self._meaning for other in rest):
            return None
        return Files(Ranges.concat([self.ranges, *(c.ranges for c in rest)]), self.extension, self.decoding, self.kind)

    @property
    def _meaning(self) -> tuple[Any, ...]:
        decoding = self.decoding
        return (self.extension,) if decoding is None else (decoding.decoder, decoding.options, self.kind)

    @property
    def deferred(self) -> bool:
        return self.decoding is not None or self.extension is not None
