"""Splits a transform into the fused steps, which the native core runs as it decodes, and the unfused rest.

This is how `driver/driver.py` takes a JPEG through it:

1. A `FusedTransform` is made once, with the pipe.
2. The file's header gives its size and channels. `FusedTransform.plan_for` gives the `FusionPlan` for those.
3. `FusionPlan.draw` draws the fused steps' parameters. That moves the boxes, and records a `Program` for the pixels.
4. The core decodes the file and runs the program.
5. `FusionPlan.run_unfused` runs any unfused steps on the resulting tensor.

A sample that the core cannot take, such as a PIL image, goes through `FusedTransform.run_eagerly` instead.
The draws are the same.
"""

from collections.abc import Callable, Mapping

import numpy as np
import torch

from pixelpipe.fields import ORIGINAL_SIZE, TO_ORIGINAL, Sample, is_per_object, kind_of, of_kind
from pixelpipe.transforms import draws
from pixelpipe.transforms.base import declaring
from pixelpipe.transforms.containers import Views, as_transform, view_field
from pixelpipe.transforms.eager.annotations import VISIBLE
from pixelpipe.transforms.eager.samples import UnpackedSample, holds_typed, kind_of_type, kinds_by_type, wrapped_like
from pixelpipe.transforms.foreign import Foreign, Lambda, SampleLambda, Subclassed
from pixelpipe.transforms.functional import inputs
from pixelpipe.transforms.fused.canvas import BatchCanvas
from pixelpipe.transforms.fused.dry_run import NO_ROWS, DividedSteps, divide, may_move_pixels
from pixelpipe.transforms.fused.rasters import FieldSpec, one_image
from pixelpipe.transforms.steps import Step, flatten, flatten_views, with_keys
from pixelpipe.types import Ints


class FusedTransform:
    """A transform as a pipe runs it, on fields of the `declared` kinds.

    With `record` it adds `original_size` and `to_original`. `fused_names`, `unfused_names` and `reason` are those
    of its `FusionPlan` for one RGB image.
    """

    def __init__(
        self, transform: Callable[..., object], declared: Mapping[str, str] | None = None, record: bool = False
    ) -> None:
        self.transform = as_transform(transform)
        self.declared = {**(declared or {}), **self.transform._declared()}
        self.record = record
        self.moves = may_move_pixels(self.transform)
        self.sees_all_fields = any(isinstance(part, SampleLambda | Subclassed) for part in self.transform.modules())
        self._keeps_tv_tensors = self.transform._keeps_tv_tensors()
        self._steps = flatten(self.transform)
        self._plans: dict[tuple[FieldSpec, ...], FusionPlan] = {}
        usual = self.plan_for(one_image(3))
        self.fused_names, self.unfused_names, self.reason = usual.fused_names, usual.unfused_names, usual.reason

    def plan_for(self, specs: tuple[FieldSpec, ...]) -> "FusionPlan":
        """`specs` are the fields that a transform may change, with the first image first."""
        if specs not in self._plans:
            self._plans[specs] = FusionPlan(self._steps, specs, self.declared)
        return self._plans[specs]

    def rewrapped(self, sample: Sample, before: Sample) -> Sample:
        """Gives the fields of a fused result the `tv_tensor` types that they had `before`, as an unfused run does."""
        typed = kinds_by_type(before, self.declared) if self._keeps_tv_tensors else {}
        if typed and (images := of_kind("image", list(sample), self.declared | typed)):
            size = inputs.get_size(sample[images[0]])
            sample |= {name: wrapped_like(before[name], sample[name], size) for name in typed if name in sample}
        return sample

    def run_eagerly(self, sample: Sample, key: int) -> Sample:
        """Runs the whole transform on one sample, with nothing fused. A pipe has checked the fields with no kind."""
        if self.record and TO_ORIGINAL not in sample:
            kinds = self.declared | kinds_by_type(sample, self.declared)
            if images := of_kind("image", list(sample), kinds):
                image = sample[images[0]]
                size = image.shape[:2] if isinstance(image, np.ndarray) else inputs.get_size(image)
                sample = {**sample, ORIGINAL_SIZE: torch.tensor(size), TO_ORIGINAL: torch.eye(3, dtype=torch.float32)}
        plain = [name for name, value in sample.items() if not (kind_of_type(type(value)) or holds_typed(value))]
        values = {name: "value" for name in plain if isinstance(name, str) and kind_of(name, {}) == "value"}
        return apply(self.transform, sample, key, self.declared if self.sees_all_fields else values | self.declared)


class FusionPlan:
    """The fused and the unfused steps for samples with certain fields. It never changes, so threads may share it.

    `reason` says why the first of `unfused_names` is not fused. `moves` is whether the fused steps move pixels.
    Under a final `T.Views`, each view is divided by itself, and has its own copy of `fields`.
    """

    def __init__(self, steps: list[Step], specs: tuple[FieldSpec, ...], declared: dict[str, str]) -> None:
        self.declared = declared | {spec.name: spec.kind for spec in specs}
        canvas, last = BatchCanvas.blank(specs, NO_ROWS, NO_ROWS), steps[-1]
        self._shared = divide(steps, canvas)
        self._views: dict[str, DividedSteps] = {}
        if isinstance(last.transform, Views) and len(self._shared.unfused) == 1:
            self._shared = self._shared._replace(unfused=[], reason=None)
            for view, view_steps in flatten_views(last.transform, last.place).items():
                self._views[view] = divide(view_steps, canvas.copy())
        parts = {"": self._shared} | {f"{view}: ": part for view, part in self._views.items()}
        self.fused_names = [prefix + step.name for prefix, part in parts.items() for step in part.fused]
        self.unfused_names = [prefix + step.name for prefix, part in parts.items() for step in part.unfused]
        self.reason = next((part.reason for part in parts.values() if part.reason), None)
        self.moves = any(part.moves for part in parts.values())
        self._first_image = specs[0].name
        has_objects = any(is_per_object(spec.kind) and spec.kind != "object" for spec in specs)
        self.fields = [spec.name for spec in specs if has_objects or spec.kind != "object"]

    def name(self, view: str | None, field: str) -> str:
        """What a view's copy of a field is called in the result."""
        return field if view is None else view_field(view, field, self._first_image)

    def draw(self, canvas: BatchCanvas, keys: Ints) -> dict[str | None, BatchCanvas]:
        """Runs the fused steps on `canvas`. Returns a copy of it for each view, or else itself under None."""
        _run_fused(self._shared.fused, canvas, keys)
        if not self._views:
            return {None: canvas}
        return {view: _run_fused(part.fused, canvas.copy(), keys) for view, part in self._views.items()}

    def run_unfused(self, sample: Sample, key: int) -> Sample:
        """Runs the unfused steps on one sample that the core has made."""
        if not self._views:
            return _run_unfused(self._shared.unfused, sample, key, self.declared)
        names = {view: {self.name(view, field): field for field in (*self.fields, VISIBLE)} for view in self._views}
        shared = {name: value for name, value in sample.items() if not any(name in own for own in names.values())}
        result = dict(shared)
        for view, part in self._views.items():
            own = shared | {field: sample[name] for name, field in names[view].items() if name in sample}
            own = _run_unfused(part.unfused, own, key, self.declared)
            result |= {name: own[field] for name, field in names[view].items() if field != VISIBLE}
        return result


def _run_fused(steps: list[Step], canvas: BatchCanvas, keys: Ints) -> BatchCanvas:
    for transform, own_keys in with_keys(steps, keys):
        if canvas.errors:
            break
        transform._run(canvas, own_keys)
    return canvas


def _run_unfused(steps: list[Step], sample: Sample, key: int, declared: dict[str, str]) -> Sample:
    unpacked = UnpackedSample(sample, declared)
    for transform, own_key in with_keys(steps, draws.as_keys(int(key))):
        transform._run(unpacked.canvas, own_key)
    fields = unpacked.repack(False)
    fields.pop(VISIBLE, None)
    return fields


def apply(
    transform: Callable[..., object], sample: Sample, key: int, declared: Mapping[str, str] | None = None
) -> Sample:
    """Runs any callable as a transform, unfused. Fields that it does not know pass through."""
    with declaring(declared or {}):
        return as_transform(transform).forward_sample(sample, int(key))


def is_keyed(transform: Callable[..., object]) -> bool:
    """False if it holds foreign code, whose randomness no key controls."""
    return not any(isinstance(module, (Foreign, Lambda)) for module in as_transform(transform).modules())
