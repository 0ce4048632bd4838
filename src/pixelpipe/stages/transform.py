"""The `.transform` stage: the native core goes from files to finished fields, as far as the transform allows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays, Objects
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.chunks.values import Computed, resolve
from pixelpipe.fields import IMAGE, KEY, LABEL, ORIGINAL_SIZE, PER_OBJECT, TO_ORIGINAL, Schema
from pixelpipe.order.keys import Ints
from pixelpipe.stages import sorting
from pixelpipe.stages.base import Stage, fail_without
from pixelpipe.stages.decode import as_kind
from pixelpipe.stages.strays import warn_of_strays
from pixelpipe.transforms import Compose, Identity, SampleLambda, Views, draws
from pixelpipe.transforms.containers import view_field
from pixelpipe.transforms.eager import samples
from pixelpipe.transforms.eager.annotations import VISIBLE
from pixelpipe.transforms.foreign import Subclassed
from pixelpipe.transforms.fused import fusion
from pixelpipe.transforms.fused.endings import Ending, split_endings
from pixelpipe.transforms.fused.forms import Slow, changed_fields
from pixelpipe.transforms.fused.runner import Run

_TYPED = ("the tv_tensors that came in",)  # a column, while the core works on their arrays


class Transform(Stage):
    """Consecutive `.transform` calls, as one chain. Its key is child `place` of each sample's."""

    def __init__(
        self, schema: Schema, transforms: Sequence[Any], place: int, number: int = 0, record: bool = False
    ) -> None:
        super().__init__(schema, ".transform")
        self.number = number
        self.place = place
        self.record = record
        self.chain = Compose(list(transforms))
        self.transforms = tuple(self.chain.transforms)  # as converted, so that joining does not warn of them again
        self.fusion = fusion.Fusion(self.chain, schema.declared, record)
        self._own_kinds = {name: kind for name, kind in self.chain._declared().items() if name != VISIBLE}
        self._within = schema.declaring(self._own_kinds)
        self._images = list(changed_fields([IMAGE, *self._within.declared], self._within.declared))
        self._images = [name for name in self._images if self._within.kind(name) == "image"] or [IMAGE]
        if not schema.opaque:
            schema.require(self._images, self.text)
        modules = list(self.chain.modules())
        self._views = [name for module in modules if isinstance(module, Views) for name in module.names]
        self.has_views = bool(self._views)
        self._sees_all = any(isinstance(module, SampleLambda | Subclassed) for module in modules)
        self._kinds: dict[tuple[Any, ...], dict[str, str]] = {}
        self._looked_at: set[Any] = {KEY}

    def joined(self, later: Transform) -> Transform:
        transforms = self.transforms + later.transforms
        return Transform(self.schema, transforms, self.place, self.number, self.record or later.record)

    def continuing(self, earlier: Transform) -> Transform:
        """With the draws that it would make if it were joined to an earlier one."""
        gap = [Identity() for _ in earlier.transforms]
        return Transform(self.schema, [*gap, *self.transforms], earlier.place, self.number, self.record)

    def without_endings(self) -> tuple[Transform, dict[str, Ending]]:
        """Itself up to the final conversion to floats of `image`, or of each view, and the steps from there on."""
        if self._images[0] != IMAGE or not (self._images == [IMAGE] or IMAGE in (self.schema.names or ())):
            return self, {}
        head, endings = split_endings(self.chain)
        return Transform(self.schema, list(head.transforms), self.place, self.number, self.record), endings

    @property
    def reads_image(self) -> bool:
        return True

    @property
    def after(self) -> Schema:
        schema = self._within.adding(ORIGINAL_SIZE, TO_ORIGINAL) if self.record else self._within
        if self.has_views:
            names = schema.names or [*PER_OBJECT, "segmentation", *schema.declared]
            first = next((name for name in self._images if name in names), IMAGE)
            moved = [name for name in names if name != first and schema.kind(name) != "value"]
            kinds = {view_field(view, name, first): schema.kind(name) for view in self._views for name in moved}
            schema = schema.declaring(kinds).having(None)
        return schema.rebuilt() if self._sees_all else schema

    def reads(self, wanted: frozenset[str]) -> Wanted:
        names = self.schema.names
        if names is None or self.schema.opaque or self._sees_all or self.has_views:
            return None
        first = next(name for name in self._images if name in names)
        return wanted.union([first], (name for name in names if self._within.kind(name) in ("boxes", "keypoints")))

    def writes(self, field: str) -> bool:
        if self._sees_all or (self.record and field in (ORIGINAL_SIZE, TO_ORIGINAL)) or field in self._own_kinds:
            return True
        return not self._within.is_inert(field) or (self.has_views and field not in (KEY, LABEL))

    def run(self, chunk: Chunk, context: Context) -> None:
        groups = self.sort(chunk, context.wanted)
        if groups and self.fusion.moves and not self._looked_at.issuperset(chunk.columns):
            self._look_for_strays(chunk, context)
        if len(groups) > 1:
            return self._in_groups(chunk, groups.values(), context)
        for form in groups:
            if isinstance(form, Slow):
                chunk.costs.slowed(form.reason, len(chunk))
                chunk.rebuild(self._apply, chunk.samples(), self._keys(chunk).tolist())
            else:
                self._fused(chunk, form, context)

    def sort(self, chunk: Chunk, wanted: Wanted) -> dict[sorting.Form, Sequence[int]]:
        """The rows that can share a run. Rows without an image fail, and pixels that are not wanted are dropped."""
        names = tuple(chunk.columns)
        if names not in self._kinds:
            self._kinds[names] = changed_fields(names, self.fusion.declared)
        kinds = self._kinds[names]
        if len(kinds) == 1 and self.fusion.head and not (self.schema.opaque or self._own_kinds):
            form = sorting.form_of_lone_files(chunk, kinds)  # the usual case, and every step here holds the GIL
            if form is not None:
                return {form: range(len(chunk))}
        first = next((name for name in self._images if name in kinds), None)
        if first is not None or not self.schema.opaque:
            fail_without(chunk, first or IMAGE, self.text)
        for name in self._own_kinds.keys() & kinds.keys():
            chunk.columns[name] = as_kind(chunk.columns[name], kinds[name])
        if wanted is not None and not (self._sees_all or self.has_views):
            idle = [name for name, kind in kinds.items() if kind in fusion.RASTERS and name not in (first, *wanted)]
            kinds = {name: kind for name, kind in kinds.items() if name not in idle}
            chunk.columns = {name: column for name, column in chunk.columns.items() if name not in idle}
        if self.schema.opaque:  # a function of a field may turn out to give one of the tv_tensors
            chunk.resolve([name for name in chunk.columns if name not in kinds and _is_call(chunk, name, wanted)])
        if not self.fusion.head:
            return {Slow(str(self.fusion.reason)): range(len(chunk))} if len(chunk) else {}
        return sorting.sort(chunk, kinds, self.fusion.declared, self.schema.opaque)

    def _keys(self, chunk: Chunk) -> Ints:
        keys: Ints = draws.child(chunk.keys, self.place)
        return keys

    def _in_groups(self, chunk: Chunk, groups: Iterable[Sequence[int]], context: Context) -> None:
        inner = context.within(chunk.slots)
        chunk.in_parts(groups, lambda _, part: self.run(part, inner))

    def _resolved(self, sample: dict[str, Any]) -> dict[str, Any]:
        names = sample if self._sees_all else changed_fields(sample, self.fusion.declared)
        return sample | {name: resolve(sample[name]) for name in names}

    def _apply(self, sample: dict[str, Any], key: int) -> dict[str, Any]:
        if not isinstance(sample, dict):
            raise TypeError(f"{self.text} needs dicts, but the sample is a {type(sample).__name__}: make one with .map")
        return self.fusion.apply(self._resolved(sample), key)

    def start(self, chunk: Chunk, form: sorting.Form, context: Context) -> Run:
        fields = {name: sorting.opened(kind, own, chunk.columns[name], context.cancel) for name, kind, own in form}
        return Run(self.fusion, {name: kind for name, kind, _ in form}, fields, self._keys(chunk))

    def _fused(self, chunk: Chunk, form: sorting.Form, context: Context) -> None:
        run = self.start(chunk, form, context)
        if run.errors:  # the rest are opened again, so that nothing is drawn or allocated for these
            chunk.fail(run.errors)
            return self.run(chunk, context)
        if run.groups:
            return self._in_groups(chunk, run.groups, context)
        split = run.split
        typed = self.schema.opaque and [n for n, _, _ in form if self._within.kind(n) == "value" and n != TO_ORIGINAL]
        if typed:
            rows = zip(*(chunk.columns[name] for name in typed), strict=True)
            chunk.columns[_TYPED] = Objects([dict(zip(typed, row, strict=True)) for row in rows])
        context = context.apart()._replace(wanted=None) if split.tail or typed else context
        for name, made in run.make(context.destination, chunk.slots, context.wants).items():
            if made is None:
                chunk.columns.pop(name, None)
            else:
                chunk.columns[name] = Arrays(*made, True) if isinstance(made, tuple) else Objects(made)
        for kind in run.through_pillow():
            chunk.costs.slowed(f"decoded by Pillow: {kind}")
        if run.errors:
            chunk.fail(run.errors)
        if split.tail:
            chunk.costs.slowed(str(split.reason), len(chunk))
        if split.tail or typed:
            chunk.rebuild(self._finish, [split] * len(chunk), chunk.samples(), self._keys(chunk).tolist())

    def _finish(self, split: fusion.Split, sample: dict[Any, Any], key: int) -> dict[str, Any]:
        typed = sample.pop(_TYPED, {})
        return self.fusion.rewrapped(split.finish(self._resolved(sample), key) if split.tail else sample, typed)

    def _look_for_strays(self, chunk: Chunk, context: Context) -> None:
        """Once for each field. One that is dropped later gets no warning, here or from an unfused run."""
        new = [name for name in chunk.columns.keys() - self._looked_at if isinstance(name, str)]
        self._looked_at.update(chunk.columns)
        names = [name for name in new if name not in self.fusion.declared and self._within.kind(name) == "value"]
        for name in names:
            if not context.wants(name):
                samples.excuse(self.chain, name)
        first = next((name for name in self._images if name in chunk.columns), None)
        if first is not None:
            warn_of_strays(self.chain, chunk, first, list(filter(context.wants, names)))


def _is_call(chunk: Chunk, name: Any, wanted: Wanted) -> bool:
    column = chunk.columns[name]
    is_kept = name not in (KEY, LABEL) and (wanted is None or name in wanted)
    return is_kept and isinstance(column, Objects) and Computed in column.types
