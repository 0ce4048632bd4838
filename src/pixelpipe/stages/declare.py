"""The `.declare` stage."""

from __future__ import annotations

from collections.abc import Mapping

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.chunks.files import as_kind
from pixelpipe.fields import Schema, checked_kinds
from pixelpipe.stages.file_checks import FileCheckingStage


class Declare(FileCheckingStage):
    def __init__(self, schema: Schema, kinds: Mapping[str, str]) -> None:
        super().__init__(schema, f".declare({', '.join(f'{name}={kind!r}' for name, kind in kinds.items())})")
        self._kinds = checked_kinds(kinds)
        for name in kinds:
            schema.require([name], self.text)

    def run(self, chunk: Chunk, context: Context) -> None:
        names = self._kinds.keys() & chunk.columns.keys()
        for name in names:
            chunk.columns[name] = as_kind(chunk.columns[name], self._kinds[name])
        self.check_files(chunk, context, names)

    @property
    def after(self) -> Schema:
        return self.schema.declaring(self._kinds)

    def reads(self, wanted: frozenset[str]) -> Wanted:
        return wanted
