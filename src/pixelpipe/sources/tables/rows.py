"""Finding rows in a table that is stored in parts, whose columns are stored in chunks."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple


class Cells:
    """One column of one part. Each of its chunks is passed through `prepare` when a row of it is first asked for."""

    def __init__(self, chunks: Iterable[Any], prepare: Callable[[Any], Any] = lambda chunk: chunk) -> None:
        self._chunks = [chunk for chunk in chunks if len(chunk)]
        self._starts = [0, *accumulate(map(len, self._chunks))]
        self._prepared: list[Any] = [None] * len(self._chunks)
        self._prepare = prepare

    def find(self, row: int) -> tuple[Any, int]:
        """The chunk that holds a row, and the row's place in it."""
        number = bisect_right(self._starts, row) - 1
        if (chunk := self._prepared[number]) is None:
            chunk = self._prepared[number] = self._prepare(self._chunks[number])
        return chunk, row - self._starts[number]


class Part:
    """Some rows of a table. `source` is the data file that holds them: a full path, or a URL; or None, for the user's
    own table."""

    name: str
    source: str | None = None

    def cells(self, form: Any) -> Cells:
        """The column that a form stands for. It is parsed when it is first asked for."""
        raise NotImplementedError


class Rows(NamedTuple):
    """The rows of one read: item i is row `numbers[i]` of `parts[i]`."""

    parts: Sequence[Part]
    numbers: Sequence[int]

    def find(self, form: Any) -> list[tuple[Any, int]]:
        return [part.cells(form).find(row) for part, row in zip(self.parts, self.numbers, strict=True)]

    def where(self, column: str, item: int) -> str:
        return f"{self.parts[item].name}, column {column!r}, row {self.numbers[item]}"
