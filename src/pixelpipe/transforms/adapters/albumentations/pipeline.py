"""The transforms that an Albumentations pipeline becomes."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from pixelpipe.fields import TO_ORIGINAL, changed_fields
from pixelpipe.integrations import albumentations
from pixelpipe.transforms.adapters.albumentations.canvas import AlbumentationsCanvas, FieldCounts
from pixelpipe.transforms.adapters.albumentations.one_sample import run_natively
from pixelpipe.transforms.adapters.albumentations.schedule import LibraryCall, Schedule
from pixelpipe.transforms.adapters.from_albumentations import (
    Albumentations,
    OtherVersion,
    additional_kinds,
    declare_additional,
    generators,
)
from pixelpipe.transforms.adapters.recognition import NoCounterpart, descends_from
from pixelpipe.transforms.base import RandomTransform, Transform, cannot_script
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.foreign import name_of
from pixelpipe.transforms.fused.canvas import BatchCanvas
from pixelpipe.transforms.scripting import Column
from pixelpipe.transforms.snapshot import Snapshot, places_in
from pixelpipe.types import Ints


def adapted(pipeline: Any) -> tuple[Transform, list[str]]:
    """The transform for a pipeline, and the names of its parts that run in Python even with no field but an image."""
    if not albumentations.can_convert():
        kind = Albumentations if albumentations.is_checked() else OtherVersion
        return kind(pipeline), [f"{name_of(pipeline)} (only Albumentations 2.0.8 is converted, on OpenCV 4 or 5)"]
    converted = Pipeline(pipeline)
    schedule = converted.schedule()
    return converted, [name_of(pipeline)] if schedule is None else schedule.unconverted(FieldCounts())


def additional_targets(transform: Transform) -> dict[str, str]:
    """The kinds that the pipelines within a transform imply for fields that have none."""
    pipelines = [part.original for part in transform.modules() if isinstance(part, Pipeline)]
    pipelines += [part.pipeline for part in transform.modules() if isinstance(part, Albumentations)]
    return {name: kind for pipeline in pipelines for name, kind in additional_kinds(pipeline).items()}


class _Reading(NamedTuple):
    snapshot: Snapshot
    schedule: Schedule | None
    whole: Albumentations


class Pipeline(Transform):
    """A user's pipeline, which is read again if it has changed.

    In a pipe, `driver/albumentations.py` puts `Part`s in its place. `pp.read` compares `settings` with a copy, to tell
    whether its recipe still holds.
    """

    def __init__(self, pipeline: Any) -> None:
        super().__init__()
        self._pipeline = pipeline
        self.name = name_of(pipeline)
        self._reading = self._read()
        self.settings = self._reading.snapshot

    def __reduce__(self) -> tuple[object, ...]:
        return Pipeline, (self._pipeline,)

    @property
    def original(self) -> Any:
        return self._pipeline

    def schedule(self) -> Schedule | None:
        """None if the whole pipeline has to run as it is."""
        if not self._reading.snapshot.is_current():
            self._reading = self._read()
            self.settings = self._reading.snapshot
        return self._reading.schedule

    def description(self) -> object:
        """The settings that decide its results, for cache keys. None if it is random, or runs as a whole."""
        schedule = self.schedule()
        if schedule is None or schedule.is_random:  # the cache refuses it, and its `repr` may fail
            return None
        versions = albumentations.version(), sys.modules["cv2"].__version__
        return [versions, repr(self._pipeline), schedule.tree, schedule.rules]

    def _read(self) -> _Reading:
        snapshot = Snapshot(places_in(self._pipeline, partial(descends_from, "albumentations")))
        try:
            schedule = Schedule(self._pipeline) if albumentations.can_convert() else None
        except (NoCounterpart, AttributeError, IndexError, TypeError):  # as from a container with odd members
            schedule = None
        return _Reading(snapshot, schedule, Albumentations(self._pipeline))

    def _is_random(self) -> bool:
        schedule = self.schedule()
        return schedule is None or schedule.is_random

    def _run(self, canvas: Canvas, keys: Column) -> None:
        schedule = self.schedule()
        if isinstance(canvas, BatchCanvas):
            return _draw_for_one_image(schedule, canvas, keys)
        if torch.compiler.is_compiling():
            raise cannot_script("An Albumentations pipeline", "runs in the native core")
        declare_additional(canvas, self._pipeline)
        fields = _fields_of(canvas)
        if schedule is None or schedule.obstacle(fields) or canvas.is_batch():
            return self._reading.whole._run(canvas, keys)
        keys = np.array(keys, np.int64).reshape(1)
        (calls,) = schedule.calls(keys, fields) if schedule.unconverted(fields) else [[]]
        for turn, call in enumerate(calls):
            _run_alone(schedule, fields, turn, False, canvas, keys)
            schedule.make_call(call, canvas)
        _run_alone(schedule, fields, len(calls), True, canvas, keys)

    def __prepare_scriptable__(self) -> Pipeline:
        raise cannot_script("An Albumentations pipeline", "runs in the native core")

    def __repr__(self) -> str:
        return repr(self._pipeline)


class Part(Transform):
    """The native steps of a pipeline in one turn of samples with these fields: see `Schedule.native_slots`."""

    def __init__(self, schedule: Schedule, fields: FieldCounts, turn: int | None, is_last: bool) -> None:
        super().__init__()
        self.schedule, self.fields, self.turn, self.is_last = schedule, fields, turn, is_last
        self.name = ", ".join(schedule.native_names(fields)) or "Identity"
        self.unconverted = schedule.unconverted(fields)

    def _is_random(self) -> bool:
        return self.schedule.is_random or bool(self.unconverted)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        keys = np.asarray(keys, np.int64).reshape(-1)
        if isinstance(canvas, BatchCanvas):
            _draw(self.schedule, self.fields, self.turn, self.is_last, keys, canvas)
        else:
            _run_alone(self.schedule, self.fields, self.turn, self.is_last, canvas, keys)


class Unfusable(RandomTransform):
    """A pipeline that has to run one sample at a time, and says why."""

    def __init__(self, pipeline: Pipeline, fields: FieldCounts) -> None:
        super().__init__()
        schedule, self._held = pipeline.schedule(), (pipeline,)  # as a member, a driver would take it apart again
        self.name = pipeline.name
        why = schedule and (schedule.obstacle(fields) or f"runs {', '.join(schedule.unconverted(fields))} in Python")
        vars(self)["_unfused"] = why or "runs Python code"

    def _run(self, canvas: Canvas, keys: Column) -> None:
        self._held[0]._run(canvas, keys)


def _fields_of(canvas: Canvas) -> FieldCounts:
    return FieldCounts.of(changed_fields(canvas.fields, canvas.declared).values(), TO_ORIGINAL in canvas.fields)


def _draw_for_one_image(schedule: Schedule | None, canvas: BatchCanvas, keys: Ints) -> None:
    """Adds the steps for a sample with no other field than its image, for dry runs and `pp.read`'s recipes."""
    if schedule is not None and not schedule.unconverted(FieldCounts()):
        _draw(schedule, FieldCounts(), 0, True, keys, canvas)
    else:
        canvas.program.refuse("runs Python code")
        canvas.rasters.moved = True


def _draw(
    schedule: Schedule, fields: FieldCounts, turn: int | None, is_last: bool, keys: Ints, batch: BatchCanvas
) -> bool:
    """Adds one turn's steps to the batch's programs, and says whether they make tensors."""
    for track in batch.rasters.tracks:
        is_levels = track.spec.dtype == torch.uint8 and track.spec.channels <= 4 and not track.program.is_float
        if track.spec.scaled or (track.spec.kind == "image" and not is_levels):
            track.program.refuse(f"is native only on uint8 images of one size, unlike {track.spec.name}")
            return False
    with np.errstate(all="ignore"):  # for the rows that a step does not reach, its arithmetic means nothing
        canvas = AlbumentationsCanvas(batch, schedule.rules, is_first=not turn)
        for leaf, chosen, own_keys, is_final in schedule.native_slots(keys, fields, turn, is_last):
            if not (leaf or canvas.objects) or not (chosen is None or batch.begin(chosen)):
                continue
            if leaf and leaf.step:
                leaf.step.run(canvas, own_keys)
            elif canvas.objects:
                canvas.objects.check(canvas.size, is_final)
            if chosen is not None:
                batch.end()
        if canvas.objects:
            canvas.objects.finish(canvas.size, is_last)
    return canvas.to_tensor


def _run_alone(
    schedule: Schedule, fields: FieldCounts, turn: int | None, is_last: bool, canvas: Canvas, keys: Ints
) -> None:
    """One turn of one sample. If the core cannot take it, the steps' originals run, with draws of their own."""
    if _fields_of(canvas) == fields and run_natively(canvas, partial(_draw, schedule, fields, turn, is_last, keys)):
        return
    slots = [
        slot for slot in schedule.native_slots(keys, fields, turn, is_last) if slot.chosen is None or slot.chosen[0]
    ]
    if any(slot.leaf or canvas.annotations.any() for slot in slots):
        key = next((int(slot.keys[0]) for slot in slots if slot.leaf), 0)
        schedule.run_unconverted(LibraryCall(slots, generators(key)), canvas, not turn, is_last)
