"""The `.select` and `.to_tuple` stages."""

from __future__ import annotations

from collections.abc import Sequence

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Tuples
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.fields import KEY, Schema
from pixelpipe.stages.base import Stage, fail_without


class Select(Stage):
    """Keeps the named fields and `__key__`."""

    verb = "select"

    def __init__(self, schema: Schema, names: Sequence[str]) -> None:
        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError(f'.{self.verb} takes field names, as in .{self.verb}("image", "label"), not {names!r}')
        super().__init__(schema, f".{self.verb}({', '.join(map(repr, names))})")
        for name in names:
            schema.require([name], self.text)
        self.names = tuple(names)
        self._kept = frozenset({KEY, *names})

    def run(self, chunk: Chunk, context: Context) -> None:
        if WHOLE in chunk.columns:
            fail_without(chunk, self.names[0], self.text)
        chunk.columns = {field: column for field, column in chunk.columns.items() if field in self._kept}

    @property
    def after(self) -> Schema:
        return self.schema.having(self._kept)

    def reads(self, wanted: frozenset[str]) -> Wanted:
        return wanted & self._kept

    def keeps(self) -> frozenset[str]:
        return self._kept


class ToTuple(Select):
    """Makes each sample a tuple of the named fields. They stay columns, so batching copies nothing."""

    verb = "to_tuple"

    def run(self, chunk: Chunk, context: Context) -> None:
        for name in self.names:
            fail_without(chunk, name, self.text)
        if len(chunk):
            chunk.resolve(self.names)
            named = {KEY: chunk.columns[KEY]} if KEY in chunk.columns else {}  # for errors
            chunk.columns = {WHOLE: Tuples([chunk.columns[name] for name in self.names], self.names), **named}

    @property
    def after(self) -> Schema:
        return self.schema.having(None)

    def reads(self, wanted: frozenset[str]) -> Wanted:
        return self._kept
