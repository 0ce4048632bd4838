"""Runs a transform that holds Albumentations pipelines, with the library's own transforms between native steps.

Which of those a sample draws follows from its key. Its turn 0 is the native steps up to the first such call, its turn 1
those from there to the next, and so on. The rows that are in one turn go through the core together.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import from_samples
from pixelpipe.chunks.context import Context
from pixelpipe.driver.group import FusedForm
from pixelpipe.errors import refusals_typed
from pixelpipe.fields import TO_ORIGINAL
from pixelpipe.transforms.adapters.albumentations.canvas import FieldCounts
from pixelpipe.transforms.adapters.albumentations.pipeline import Part, Pipeline, Unfusable
from pixelpipe.transforms.adapters.albumentations.schedule import LibraryCall, Schedule
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import Identity
from pixelpipe.transforms.eager.annotations import VISIBLE
from pixelpipe.transforms.eager.samples import UnpackedSample
from pixelpipe.transforms.foreign import SampleLambda, Subclassed
from pixelpipe.transforms.steps import Place, Step, flatten, replace_steps, replacing, with_keys

if TYPE_CHECKING:
    from pixelpipe.driver.driver import Driver

_HELD_TOGETHER = 16  # samples that wait for a call with their whole images in memory


class Pipelines:
    """Finds the `TurnRunner` for each form of sample, and finds them anew once the user has changed a pipeline."""

    def __init__(self, driver: Driver, pipelines: list[Pipeline]) -> None:
        self._driver, self._pipelines = driver, pipelines
        self._known: tuple[list[Schedule | None], dict[FieldCounts, TurnRunner]] = [], {}

    @staticmethod
    def find(driver: Driver) -> Pipelines | None:
        pipelines = [part for part in driver.fusion.transform.modules() if isinstance(part, Pipeline)]
        return Pipelines(driver, pipelines) if pipelines else None

    def __reduce__(self) -> tuple[object, ...]:
        return Pipelines, (self._driver, self._pipelines)

    def native_part(self, kinds: Mapping[str, str]) -> Driver:
        return self._runner(kinds).driver(None, True).native_part(kinds)

    def run(self, chunk: Chunk, form: FusedForm, context: Context) -> None:
        self._runner({field.name: field.kind for field in form}).run(chunk, form, context)

    def _runner(self, kinds: Mapping[str, str]) -> TurnRunner:
        schedules, known = [pipeline.schedule() for pipeline in self._pipelines], self._known
        if schedules != known[0]:
            known = self._known = schedules, {}
        fields = FieldCounts.of(kinds.values(), self._driver.fusion.record or TO_ORIGINAL in kinds)
        if fields not in known[1]:
            known[1][fields] = TurnRunner(self._driver, dict(zip(self._pipelines, schedules, strict=True)), fields)
        return known[1][fields]


class TurnRunner:
    """Takes samples with certain fields through their turns, and makes the calls in between.

    Only the first pipeline that makes calls is taken apart here, and only if it stands in no random container. The
    driver of its last turn takes the next one apart.
    """

    def __init__(self, whole: Driver, schedules: Mapping[Pipeline, Schedule | None], fields: FieldCounts) -> None:
        self._whole, self._schedules, self._fields = whole, schedules, fields
        self._steps = flatten(whole.fusion.transform)
        self._drivers: dict[tuple[int | None, bool], Driver] = {}
        self._split: tuple[Step, Schedule] | None = None
        # The share of each box that shows is kept only for the length of one native call.
        for step in () if fields.boxes and VISIBLE in whole.fusion.declared else self._steps:
            if any(isinstance(part, SampleLambda | Subclassed) for part in step.transform.modules()):
                break  # from there on, samples may have other fields
            schedule = schedules.get(step.transform) if isinstance(step.transform, Pipeline) else None
            if schedule is not None and schedule.unconverted(fields) and not schedule.obstacle(fields):
                self._split = step._replace(is_random=True), schedule
                break

    def driver(self, turn: int | None, is_last: bool) -> Driver:
        """For the rows in one turn, or with None for the native steps of all turns."""
        if (turn, is_last) not in self._drivers:
            root = self._whole.fusion.transform
            if self._split is None:
                root = cast(Transform, replacing(root, {Pipeline: self._replacement}))
            else:
                step, schedule = self._split
                places = [other.place for other in self._steps]
                done = [place for place in places if turn and place < step.place]
                to_come = [place for place in places if not is_last and place > step.place]
                new: dict[Place, Transform] = dict.fromkeys(done + to_come, Identity())
                root = replace_steps(root, new | {step.place: Part(schedule, self._fields, turn, is_last)})
            self._drivers[turn, is_last] = self._whole.of(root)
        return self._drivers[turn, is_last]

    def _replacement(self, pipeline: Pipeline) -> Transform:
        schedule = self._schedules[pipeline]
        if schedule is None or schedule.obstacle(self._fields) or schedule.unconverted(self._fields):
            return Unfusable(pipeline, self._fields)
        return Part(schedule, self._fields, 0, True)

    def run(self, chunk: Chunk, form: FusedForm, context: Context) -> None:
        if self._split is None:
            return self.driver(0, True).run_group(chunk, form, context)
        step, schedule = self._split
        ((_, keys),) = with_keys([step], self._whole.keys(chunk))
        self._take_turn(0, schedule.calls(keys, self._fields), chunk, context)

    def _take_turn(self, turn: int, calls: list[list[LibraryCall]], chunk: Chunk, context: Context) -> None:
        """`calls` has those of each row. A part's slots are its rows in `chunk`, whichever of them fail."""
        goes_on = np.array([len(own) > turn for own in calls], np.bool_)
        if not np.count_nonzero(goes_on):
            return self.driver(turn, True).run(chunk, context)
        inner, waiting = context.within(chunk.slots), np.flatnonzero(goes_on)

        def work(_: int, part: Chunk) -> None:
            if not goes_on[part.slots[0]]:
                return self.driver(turn, True).run(part, inner)
            self.driver(turn, False).run(part, Context(context.destination.apart(), context.cancel))
            own = [calls[row][turn] for row in part.slots.tolist()]
            for call in own:
                part.costs.slowed(f"{call.name} runs Python code")
            # A call pushes Python's code out of the processor's caches, so the rest is done for all rows at once.
            samples = [UnpackedSample(sample, self._whole.fusion.declared) for sample in part.samples()]
            part.columns = from_samples([sample.repack(True) for sample in part.each(self._call, samples, own)])
            self._take_turn(turn + 1, [calls[row] for row in part.slots.tolist()], part, inner)

        groups = [np.flatnonzero(~goes_on), *np.array_split(waiting, -(-len(waiting) // _HELD_TOGETHER))]
        chunk.in_parts(filter(len, groups), work)

    def _call(self, sample: UnpackedSample, call: LibraryCall) -> UnpackedSample:
        assert self._split is not None
        with refusals_typed():
            self._split[1].make_call(call, sample.canvas)
        return sample
