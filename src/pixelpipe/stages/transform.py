"""The `.transform` stage. It settles which fields take part, and hands the chunk to the fused driver."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import FieldName, Objects
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.chunks.files import as_kind
from pixelpipe.chunks.lazy import Call
from pixelpipe.driver.driver import Driver
from pixelpipe.driver.group import prepare
from pixelpipe.fields import (
    IMAGE,
    KEY,
    LABEL,
    ORIGINAL_SIZE,
    PER_OBJECT,
    RASTER_KINDS,
    TO_ORIGINAL,
    Schema,
    of_kind,
)
from pixelpipe.stages.base import Stage, fail_without
from pixelpipe.stages.file_checks import FileChecks
from pixelpipe.stages.undeclared_fields import check_undeclared
from pixelpipe.stages.unmoved_coordinates import CoordinateCheck
from pixelpipe.transforms import Compose, Identity, Views
from pixelpipe.transforms.adapters.albumentations.pipeline import additional_targets
from pixelpipe.transforms.containers import view_field
from pixelpipe.transforms.eager.annotations import VISIBLE
from pixelpipe.transforms.fused.endings import split_endings
from pixelpipe.transforms.fused.fusion import FusedTransform
from pixelpipe.types import Ints

BatchSteps: TypeAlias = Callable[[torch.Tensor, Ints], torch.Tensor]  # of a batch of images, and their keys


class TransformStage(Stage):
    """Consecutive `.transform` calls, as one chain. Its key is child `place` of each sample's."""

    def __init__(
        self,
        schema: Schema,
        transforms: Sequence[Callable[..., object]],
        place: int,
        number: int = 0,
        record: bool = False,
    ) -> None:
        super().__init__(schema, ".transform")
        self.number = number
        self.place = place
        self.record = record
        self.chain = Compose(list(transforms))
        self.transforms = tuple(self.chain.transforms)  # as converted, so that joining does not warn of them again
        named = additional_targets(self.chain).items()
        implied = {name: kind for name, kind in named if name not in schema.declared and schema.kind(name) == "value"}
        self.fusion = FusedTransform(self.chain, schema.declared | implied, record)
        self.driver = Driver(self.fusion, place, schema.opaque)
        self._own_kinds = implied | {name: kind for name, kind in self.chain._declared().items() if name != VISIBLE}
        self._within = schema.declaring(self._own_kinds)
        self._images = of_kind("image", [IMAGE, *self._within.declared], self._within.declared) or [IMAGE]
        if not schema.opaque:
            schema.require(self._images, self.text)
        self._views = [name for module in self.chain.modules() if isinstance(module, Views) for name in module.names]
        self._check_coordinates = CoordinateCheck(self._within)
        self.has_views = bool(self._views)
        self._file_checks = FileChecks(None, None)  # for masks that only the transform declares
        self._checked: set[FieldName] = {KEY}  # the fields that have been looked at for a missing declaration

    def joined(self, later: TransformStage) -> TransformStage:
        transforms = self.transforms + later.transforms
        return TransformStage(self.schema, transforms, self.place, self.number, self.record or later.record)

    def continuing(self, earlier: TransformStage) -> TransformStage:
        """With the draws that it would make if it were joined to an earlier one."""
        gap = [Identity() for _ in earlier.transforms]
        return TransformStage(self.schema, [*gap, *self.transforms], earlier.place, self.number, self.record)

    def without_endings(self) -> tuple[TransformStage, dict[str, BatchSteps]]:
        """Itself up to the final conversion to floats of `image`, or of each view, and the steps from there on."""
        if self._images[0] != IMAGE or not (self._images == [IMAGE] or IMAGE in (self.schema.names or ())):
            return self, {}
        head, endings = split_endings(self.chain)
        return TransformStage(self.schema, list(head.transforms), self.place, self.number, self.record), dict(endings)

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
        return schema.rebuilt() if self.fusion.sees_all_fields else schema

    def reads(self, wanted: frozenset[str]) -> Wanted:
        names = self.schema.names
        if names is None or self.schema.opaque or self.fusion.sees_all_fields or self.has_views:
            return None
        first = next(name for name in self._images if name in names)
        return wanted.union([first], (name for name in names if self._within.kind(name) in ("boxes", "keypoints")))

    def writes(self, field: str) -> bool:
        is_recorded = self.record and field in (ORIGINAL_SIZE, TO_ORIGINAL)
        if self.fusion.sees_all_fields or is_recorded or field in self._own_kinds:
            return True
        return not self._within.is_inert(field) or (self.has_views and field not in (KEY, LABEL))

    def run(self, chunk: Chunk, context: Context) -> None:
        self.choose_fields(chunk, context.wanted)
        if self.fusion.moves:
            if not (self.fusion.sees_all_fields or self.record):
                self._check_coordinates(chunk, context)
            unchecked = chunk.columns.keys() - self._checked
            if unchecked and (new := [name for name in unchecked if context.wants(name)]):
                self._check_declarations(chunk, new)
        self.driver.run(chunk, context)

    def choose_fields(self, chunk: Chunk, wanted: Wanted) -> None:
        """Rows without an image fail, and fields of pixels that are not wanted are dropped."""
        kinds = self.driver.kinds(chunk)
        first = next(filter(kinds.__contains__, self._images), None)
        if first is not None or not self.schema.opaque:
            fail_without(chunk, first or IMAGE, self.text)
        for name in self._own_kinds.keys() & kinds.keys() if self._own_kinds else ():
            chunk.columns[name] = as_kind(chunk.columns[name], kinds[name])
            if kinds[name] == "segmentation" and chunk.columns[name].lazy:
                self._file_checks.check(self, name, chunk)
        if wanted is not None and not (self.fusion.sees_all_fields or self.has_views):
            for name, kind in kinds.items():
                if kind in RASTER_KINDS and name != first and name not in wanted:
                    del chunk.columns[name]
        if self.schema.opaque:  # a function of a field may turn out to give one of the tv_tensors
            chunk.resolve([name for name in chunk.columns if name not in kinds and _is_call(chunk, name, wanted)])

    def _check_declarations(self, chunk: Chunk, names: list[FieldName]) -> None:
        """Refuses any of these fields that has the image's size and no kind. Each is checked once."""
        if self.driver.fuses:
            prepare(chunk, self.driver.kinds(chunk))  # which gives the first image its size
        first = next((name for name in self._images if name in chunk.columns), None)
        for name in names if len(chunk) else ():
            has_kind = name in self.fusion.declared or self._within.kind(name) != "value" or name == TO_ORIGINAL
            if has_kind or first is None or not isinstance(name, str) or check_undeclared(chunk, first, name):
                self._checked.add(name)


def _is_call(chunk: Chunk, name: FieldName, wanted: Wanted) -> bool:
    column = chunk.columns[name]
    is_kept = name not in (KEY, LABEL) and (wanted is None or name in wanted)
    return is_kept and isinstance(column, Objects) and Call in column.types
