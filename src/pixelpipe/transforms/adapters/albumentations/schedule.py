"""`Schedule`: which of a pipeline's steps are native, and when each sample needs the library itself."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pixelpipe.errors import call_user_code
from pixelpipe.fields import Sample
from pixelpipe.transforms import draws
from pixelpipe.transforms.adapters.albumentations import tree
from pixelpipe.transforms.adapters.albumentations.canvas import FieldCounts
from pixelpipe.transforms.adapters.albumentations.objects import Rules
from pixelpipe.transforms.adapters.albumentations.tree import Container, Slot
from pixelpipe.transforms.adapters.from_albumentations import (
    Targets,
    borrowed,
    call_on_images,
    call_on_sample,
    generators,
)
from pixelpipe.transforms.adapters.recognition import NoCounterpart
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.types import Ints

_NO_ROWS = np.zeros(0, np.int64)


class LibraryCall(NamedTuple):
    """One call into Albumentations for one sample: the unconverted transforms to run, and their generators."""

    slots: list[Slot]
    generators: tuple[np.random.Generator, random.Random]

    @property
    def name(self) -> str:
        return next(slot.leaf.name for slot in self.slots if slot.leaf)


class Schedule:
    """Divides a pipeline into native steps and calls to the library. It never changes, so threads may share it.

    Raises NoCounterpart for a pipeline that has to run as a whole.
    """

    __slots__ = ("_idle", "_originals", "_pipeline", "_places", "_reasons", "is_random", "rules", "tree")

    def __init__(self, pipeline: Any) -> None:
        self._pipeline = pipeline
        self._originals: list[Any] = []
        self.tree = tree.read(pipeline, self._originals)
        if not isinstance(self.tree, Container) and hasattr(pipeline, "indented_repr"):
            raise NoCounterpart("it is a container of another kind")
        # NoOp takes every target, so that a Compose of these does not warn of one that the others leave alone.
        self._originals.append(sys.modules["albumentations"].NoOp())
        self.rules = _rules_of(pipeline)
        self._places = list(self._slots(_NO_ROWS))
        self._reasons: dict[FieldCounts, list[str | None]] = {}
        self._idle: dict[Targets, list[Any]] = {}
        self.is_random = any(
            slot.chosen is not None or (slot.leaf and (slot.leaf.step is None or slot.leaf.step.is_random))
            for slot in self._places
        )

    def native_names(self, fields: FieldCounts) -> list[str]:
        places = zip(self._places, self._why_foreign(fields), strict=True)
        return list({slot.leaf.number: slot.leaf.name for slot, why in places if slot.leaf and why is None}.values())

    def unconverted(self, fields: FieldCounts) -> list[str]:
        """Names the transforms that run as they are on samples with these fields, with any reason."""
        places = zip(self._places, self._why_foreign(fields), strict=True)
        return list(
            dict.fromkeys(
                slot.leaf.name + (why and f" ({why})") for slot, why in places if slot.leaf and why is not None
            )
        )

    def _calls_move_pixels(self, fields: FieldCounts) -> bool:
        places = zip(self._places, self._why_foreign(fields), strict=True)
        return any(slot.leaf and why is not None and not slot.leaf.images_only for slot, why in places)

    def obstacle(self, fields: FieldCounts) -> str | None:
        """Why the whole pipeline has to run as it is on samples with these fields, if it does."""
        if fields.boxes > 1 or fields.keypoints > 1:
            return "has several fields of boxes or keypoints to move"
        steps = [slot.leaf.step for slot in self._places if slot.leaf and slot.leaf.step]
        if fields.keypoints and any(step.copies_objects() for step in steps):  # a field has no room for the copies
            return "has a border that mirrors keypoints"
        rules = self.rules
        unchecked = (fields.boxes and not rules.boxes_each_step) or (fields.keypoints and not rules.points_each_step)
        if (unchecked or fields.to_original) and self._calls_move_pixels(fields):
            return "runs Python code, and " + ("checks its objects only at the end" if unchecked else "is recorded")
        return None

    def calls(self, keys: Ints, fields: FieldCounts) -> list[list[LibraryCall]]:
        """Lists each row's calls to the library. Transforms with no native step between them are one call."""
        found: list[list[LibraryCall]] = [[] for _ in keys]
        for slot, is_native, turns in self._turns(keys, fields):
            if is_native or turns is None:
                continue
            for row in range(len(keys)) if slot.chosen is None else np.flatnonzero(slot.chosen).tolist():
                if len(found[row]) == turns[row]:
                    found[row].append(LibraryCall([], generators(int(slot.keys[row]))))
                found[row][-1].slots.append(slot)
        return found

    def native_slots(self, keys: Ints, fields: FieldCounts, turn: int | None, is_last: bool) -> Iterator[Slot]:
        """The native slots between calls `turn - 1` and `turn`, or with None all of them.

        `is_last` says that these rows make no further call.
        """
        for slot, is_native, turns in self._turns(keys, fields):
            if is_native and (turn is None or (turns is None and is_last)):
                yield slot
            elif is_native and turns is not None:
                yield slot._replace(chosen=turns == turn if slot.chosen is None else slot.chosen & (turns == turn))

    def make_call(self, call: LibraryCall, canvas: Canvas) -> None:
        if all(slot.leaf and slot.leaf.images_only for slot in call.slots):
            call_on_images(canvas, partial(self._run_originals, call))
        else:
            self.run_unconverted(call, canvas, is_first=False, is_last=False)

    def run_unconverted(self, call: LibraryCall, canvas: Canvas, is_first: bool, is_last: bool) -> None:
        call_on_sample(canvas, partial(self._run_originals, call), self._pipeline, is_first, is_last)

    def _run_originals(self, call: LibraryCall, targets: Targets, data: Sample) -> tuple[Sample, bool]:
        with borrowed(self._idle, self._pipeline, self._originals, targets) as compose:
            return call_user_code(_run_chosen, compose, call, data), compose.pixelpipe_flips.take()

    def _slots(self, keys: Ints) -> Iterator[Slot]:
        """The tree's slots, and then the final check of objects, for the rows that the pipeline applies to."""
        yield from tree.slots(self.tree, keys)
        p = self.tree.p if isinstance(self.tree, Container) and self.tree.kind == "Compose" else 1
        if p > 0:
            yield Slot(None, None if p >= 1 else draws.uniform(keys) < p, keys, True)

    def _turns(self, keys: Ints, fields: FieldCounts) -> Iterator[tuple[Slot, bool, Ints | None]]:
        """Each place, whether it is native, and how many calls each row has made before it. That is None after the
        last place that can make one."""
        reasons = self._why_foreign(fields)
        end = max((place + 1 for place, why in enumerate(reasons) if why is not None), default=0)
        turns, in_call = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.bool_)
        for place, (slot, why) in enumerate(zip(self._slots(keys), reasons, strict=True)):
            chosen = np.True_ if slot.chosen is None else slot.chosen
            if place >= end:
                yield slot, True, None
            elif why is not None:
                in_call = in_call | chosen
                yield slot, False, turns
            elif slot.leaf is None:  # a check can wait, since a call makes its own
                yield slot, True, turns + in_call
            else:
                turns, in_call = turns + (in_call & chosen), in_call & ~chosen
                yield slot, True, turns

    def _why_foreign(self, fields: FieldCounts) -> list[str | None]:
        """For each place: None if it is native, or else a reason, which is empty if there is no native step."""
        if fields not in self._reasons:
            self._reasons[fields] = _why_foreign(self._places, fields)
        return self._reasons[fields]


def _why_foreign(places: Sequence[Slot], fields: FieldCounts) -> list[str | None]:
    reasons = [slot.leaf and (slot.leaf.step.obstacle(fields) if slot.leaf.step else slot.leaf.why) for slot in places]
    # The core changes the type of all of a group's images or of none, and then takes few further steps.
    for place, (leaf, chosen, _, _) in reversed(list(enumerate(places))):
        if leaf is None or leaf.step is None or not (leaf.step.makes or leaf.step.changes_channels):
            continue
        later = {at: slot.leaf for at, slot in enumerate(places) if at > place and slot.leaf}
        for at, other in later.items():
            refuses = leaf.step.makes == "tensors" or (leaf.step.makes and not (other.step and other.step.takes_floats))
            if refuses or reasons[at] is not None:
                reasons[place] = f"it comes before {other.name}"
                break
        if chosen is not None:
            reasons[place] = "it changes the type or the channels of only some images"
        if reasons[place] is not None and leaf.step.makes:
            for at in later:
                reasons[at] = f"it follows {leaf.name}" if reasons[at] is None else reasons[at]
    return reasons


def _rules_of(pipeline: Any) -> Rules:
    processors, rules = getattr(pipeline, "processors", {}), Rules()
    if "bboxes" in processors:
        own = processors["bboxes"].params
        limits = own.min_area, own.min_visibility, own.min_width, own.min_height, own.max_accept_ratio
        rules = Rules(*limits, own.check_each_transform)
    if "keypoints" in processors:
        own = processors["keypoints"].params
        rules = rules._replace(drops_points=own.remove_invisible, points_each_step=own.check_each_transform)
    return rules


def _run_chosen(compose: Any, call: LibraryCall, data: Sample) -> Sample:
    """What `compose(**data)` does, with only the call's members. Checked on Albumentations 2.0.8."""
    compose.preprocess(data)
    for slot in call.slots:
        if slot.leaf is not None:
            original = compose.transforms[slot.leaf.number]
            original.set_random_state(*call.generators)
            data = original(force_apply=True, **data) if slot.forced else original(**data)
        data = compose.check_data_post_transform(data)
    result: Sample = compose.postprocess(data)
    return result
