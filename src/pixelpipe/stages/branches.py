"""The last stages of joined streams, put off until their samples have been gathered into a batch.

A stream's batches are known only after its last filter. A transform that waits until then writes into the batch itself.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.fields import Schema
from pixelpipe.stages.base import Stage
from pixelpipe.stages.runner import StageRunner


class Branches(Stage):
    """Runs `branches[i]` on the rows that `Tag` i has marked."""

    def __init__(self, schema: Schema, branches: Sequence[Sequence[Stage]], wanted: Wanted) -> None:
        super().__init__(schema, "branches")
        self.mark = ("branch", self.identity)
        self.runs = [StageRunner(stages, wanted) for stages in branches]

    def run(self, chunk: Chunk, context: Context) -> None:
        marks = np.array(chunk.columns.pop(self.mark).values())
        found, inner = sorted(set(marks.tolist())), context.within(chunk.slots)
        groups = [np.flatnonzero(marks == mark) for mark in found]
        chunk.in_parts(groups, lambda number, part: self.runs[found[number]](part, inner))

    @property
    def reads_image(self) -> bool:
        return True


class Tag(Stage):
    def __init__(self, schema: Schema, branches: Branches, branch: int) -> None:
        super().__init__(schema, "branches")
        self._mark = branches.mark
        self._branch = np.array([branch])

    def run(self, chunk: Chunk, context: Context) -> None:
        chunk.columns[self._mark] = Arrays(self._branch, np.zeros(len(chunk), np.int64))

    def reads(self, wanted: frozenset[str]) -> Wanted:
        return wanted
