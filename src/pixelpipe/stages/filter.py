"""The `.filter` stage."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.chunks.lazy import resolve, view
from pixelpipe.errors import call_user_code
from pixelpipe.fields import Schema
from pixelpipe.stages.base import UserStage, fail_without


class Filter(UserStage):  # checkpoints hold this name
    one_to_one = False

    def __init__(self, schema: Schema, fn: Callable[..., object], field: str | None, number: int) -> None:
        super().__init__(schema, "filter", fn, field, number)

    def run(self, chunk: Chunk, context: Context) -> None:
        if self.field is not None:
            fail_without(chunk, self.field, self.text)
        if len(chunk):
            verdicts = chunk.each(self._keeps, chunk.samples() if self.field is None else chunk.columns[self.field])
            chunk.keep(np.flatnonzero(verdicts))

    def _keeps(self, value: object) -> bool:
        verdict = call_user_code(self.fn, view(value) if self.field is None else resolve(value))
        return call_user_code(bool, verdict)

    def reads(self, wanted: frozenset[str]) -> Wanted:
        return None if self.field is None else wanted | {self.field}

    @property
    def reads_image(self) -> bool:
        return False  # a predicate that looks at it gets a copy of its own
