"""`Driver`: the one way in which samples go through a transform, for pipes and for `pp.read`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import FieldName, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.lazy import resolve
from pixelpipe.driver.albumentations import Pipelines
from pixelpipe.driver.draw import Draws
from pixelpipe.driver.execute import execute
from pixelpipe.driver.group import Form, FusedForm, Group, Unfused, group_rows, prepare
from pixelpipe.driver.open import OpenFields
from pixelpipe.driver.patches import Patching
from pixelpipe.errors import SampleTypeError, refusals_typed
from pixelpipe.fields import IMAGE, Sample, changed_fields
from pixelpipe.transforms import draws
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.fused.fusion import FusedTransform, FusionPlan
from pixelpipe.types import Ints

_TV_TENSORS = "__tv_tensors__"  # a column of the originals, whose types the results get back


class Route(NamedTuple):
    """How far the native core has taken a group of rows. With no `plan`, it has not touched them."""

    form: Form
    plan: FusionPlan | None = None
    decoded_by_pillow: Iterable[str] = ()


Finish: TypeAlias = Callable[[Chunk, Route], None]


class Driver:
    """Runs a transform on chunks: as far as it can be fused in the native core, and the rest one sample at a time.

    The transform's key is child `place` of each row's, or with None the row's own. Only `opaque` samples are searched
    for `tv_tensors`. Threads may share a driver.
    """

    def __init__(self, fusion: FusedTransform, place: int | None = None, opaque: bool = False) -> None:
        self.fusion = fusion
        self._place = place
        self._opaque = opaque
        self._kinds: dict[tuple[FieldName, ...], dict[str, str]] = {}
        # Some transforms are native only in pieces, each of which gets a driver of its own.
        self._pieces = Pipelines.find(self) or Patching.find(self)
        self.fuses = bool(fusion.fused_names or self._pieces)

    def of(self, transform: Transform) -> Driver:
        """A driver like this one for another transform."""
        return Driver(FusedTransform(transform, self.fusion.declared, self.fusion.record), self._place, self._opaque)

    def native_part(self, kinds: Mapping[str, str] | None = None) -> Driver:
        """A driver that tells how far samples with such fields are fused. It skips what runs between native pieces."""
        return self if self._pieces is None else self._pieces.native_part(kinds or {IMAGE: "image"})

    def kinds(self, chunk: Chunk) -> dict[str, str]:
        """The kind of each of the chunk's fields that the transform may change, with the first image first."""
        names = tuple(chunk.columns)
        if names not in self._kinds:
            self._kinds[names] = changed_fields(names, self.fusion.declared)
        return self._kinds[names]

    def run(self, chunk: Chunk, context: Context, finish: Finish | None = None) -> None:
        """Transforms the chunk in place. Bad rows join its failures.

        `finish` is called for each group, in place of the steps that are not fused.
        """
        finish = finish or self._finish
        groups = self._groups(chunk)
        if len(groups) > 1:
            return self._run_apart(chunk, [rows for _, rows in groups], context, finish)
        for form, _ in groups:
            if isinstance(form, Unfused):
                finish(chunk, Route(form))
            else:
                self.run_group(chunk, form, context, finish)

    def run_group(self, chunk: Chunk, form: FusedForm, context: Context, finish: Finish | None = None) -> None:
        """`run`, for rows that are known to have this form: it opens, draws and executes."""
        if self._pieces is not None:
            return self._pieces.run(chunk, form, context)
        finish = finish or self._finish
        fields = OpenFields(chunk, form, context.cancel)
        if errors := fields.take_errors():
            return self._run_without(errors, chunk, context, finish)
        if groups := fields.by_channels():
            return self._run_apart(chunk, groups, context, finish)

        drawn = Draws(self.fusion, fields, self.keys(chunk))
        if drawn.errors:
            return self._run_without(drawn.errors, chunk, context, finish)

        if self._keep_tv_tensors(chunk, form) or drawn.plan.unfused_names:  # the core's results are not the final ones
            context = Context(context.destination.apart(), context.cancel)
        gone, outputs, annotations = drawn.results(context.wants)
        pixels = execute(outputs, context.destination, chunk.slots)
        for name in gone:
            chunk.columns.pop(name, None)
        chunk.columns.update(pixels | annotations)
        if errors := fields.take_errors():
            chunk.fail(errors)
        finish(chunk, Route(form, drawn.plan, fields.decoded_by_pillow()))

    def _groups(self, chunk: Chunk) -> list[Group]:
        kinds = self.kinds(chunk)
        if self.fuses:
            prepare(chunk, kinds)
        if not len(chunk):
            return []
        if not self.fuses:
            return [(Unfused(str(self.fusion.reason)), range(len(chunk)))]
        return group_rows(chunk, kinds, self.fusion.declared, self._opaque)

    def _run_without(self, errors: dict[int, Exception], chunk: Chunk, context: Context, finish: Finish) -> None:
        """The other rows are opened again, so that nothing is drawn or allocated for the bad ones."""
        chunk.fail(errors)
        errors.clear()
        self.run(chunk, context, finish)

    def _run_apart(self, chunk: Chunk, groups: Iterable[Sequence[int]], context: Context, finish: Finish) -> None:
        inner = context.within(chunk.slots)
        chunk.in_parts(groups, lambda _, part: self.run(part, inner, finish))

    def keys(self, chunk: Chunk) -> Ints:
        keys: Ints = chunk.keys if self._place is None else draws.child(chunk.keys, self._place)
        return keys

    def _keep_tv_tensors(self, chunk: Chunk, form: FusedForm) -> bool:
        """Whether there are fields whose kind only their type gives."""
        names = [field.name for field in form if field.name not in self.kinds(chunk)] if self._opaque else None
        if names:
            rows = zip(*(chunk.columns[name] for name in names), strict=True)
            chunk.columns[_TV_TENSORS] = Objects([dict(zip(names, row, strict=True)) for row in rows])
        return bool(names)

    def _finish(self, chunk: Chunk, route: Route) -> None:
        """Runs what is not fused, and counts what left the fast path."""
        for kind in route.decoded_by_pillow:
            chunk.costs.slowed(f"decoded by Pillow: {kind}")
        plan = route.plan
        if isinstance(route.form, Unfused):
            chunk.costs.slowed(route.form.reason, len(chunk))
        elif plan is not None and plan.unfused_names:
            chunk.costs.slowed(str(plan.reason), len(chunk))
        elif _TV_TENSORS not in chunk.columns:
            return
        chunk.rebuild(partial(self._finish_sample, plan), chunk.samples(), self.keys(chunk).tolist())

    def _finish_sample(self, plan: FusionPlan | None, sample: Sample, key: int) -> Sample:
        if not isinstance(sample, dict):
            raise SampleTypeError(
                f".transform needs dicts, but the sample is a {type(sample).__name__}: make one with .map"
            )
        fusion, originals = self.fusion, sample.pop(_TV_TENSORS, {})
        if plan is not None and not plan.unfused_names:
            return fusion.rewrapped(sample, originals)
        names = sample if fusion.sees_all_fields else changed_fields(sample, fusion.declared)
        sample |= {name: resolve(sample[name]) for name in names}
        with refusals_typed():
            if plan is None:
                return fusion.run_eagerly(sample, key)
            return fusion.rewrapped(plan.run_unfused(sample, key), originals)
