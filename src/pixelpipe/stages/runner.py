"""Runs stages in order. Only the last one that reads the images writes them into the batch."""

from __future__ import annotations

import time
from collections.abc import Sequence

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.stages.base import Stage
from pixelpipe.stages.select import Select


def needed_by(stage: Stage, wanted: Wanted) -> Wanted:
    """The fields that must reach a stage, if these are wanted after it."""
    if wanted is None:
        return stage.keeps() if isinstance(stage, Select) else None
    return stage.reads(wanted)


class StageRunner:
    """Stages in order, of whose result the `wanted` fields are used. They need only the fields `needed`."""

    def __init__(self, stages: Sequence[Stage], wanted: Wanted = None) -> None:
        self.reads_image = False
        self._steps: list[tuple[Stage, str, Wanted, bool]] = []
        for stage in reversed(stages):
            self._steps.insert(0, (stage, f"stage {stage.number}", wanted, self.reads_image))
            wanted = needed_by(stage, wanted)
            self.reads_image |= stage.reads_image or not stage.one_to_one
        self.needed = wanted

    def __call__(self, chunk: Chunk, context: Context) -> Chunk:
        destination, cancel, _ = context
        for stage, name, wanted, read_again in self._steps:
            if not len(chunk.keys):
                break
            started = time.perf_counter()
            chunk.stage = name
            stage.run(chunk, Context(destination.apart() if read_again else destination, cancel, wanted))
            chunk.costs.spent(stage.text, time.perf_counter() - started)
        return chunk
