"""The `.map` stage."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import torch

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, WHOLE, Objects
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.chunks.lazy import Call, resolve_sample
from pixelpipe.errors import SampleTypeError, call_user_code
from pixelpipe.fields import KEY, LABEL, Schema
from pixelpipe.order.keys import fold
from pixelpipe.stages.base import UserStage, fail_without


class Map(UserStage):
    """With a `place`, the function also gets a generator seeded from that child of the sample's key."""

    def __init__(
        self, schema: Schema, fn: Callable[..., object], field: str | None, place: int | None, number: int
    ) -> None:
        super().__init__(schema, "map", fn, field, number)
        self.place = place

    def __call__(self, value: object, key: int | None) -> object:
        generator = () if key is None else (torch.Generator().manual_seed(key),)
        return call_user_code(self.fn, value, *generator)

    def run(self, chunk: Chunk, context: Context) -> None:
        keys = [None] * len(chunk) if self.place is None else fold(chunk.keys, self.place).tolist()
        if self.field is None:
            chunk.rebuild(self._whole, chunk.samples(), keys)
        elif WHOLE in chunk.columns:
            fail_without(chunk, self.field, self.text)
        elif self.field in chunk.columns:
            pairs = zip(chunk.columns[self.field], keys, strict=True)
            calls = [value if value is MISSING else Call(self, value, key) for value, key in pairs]
            chunk.columns[self.field] = Objects(calls)

    def _whole(self, sample: object, key: int | None) -> object:
        result = self(resolve_sample(sample), key)
        if result is None:
            raise SampleTypeError(f"{self.text} returned None: return the sample, or use .filter to drop it")
        return result

    @property
    def after(self) -> Schema:
        if self.field is None:
            return self.schema.rebuilt()
        fixed = self.field in (KEY, LABEL) or self.schema.kind(self.field) != "value"
        return self.schema if fixed else replace(self.schema, opaque=True)

    def reads(self, wanted: frozenset[str]) -> Wanted:
        return None if self.field is None else wanted

    def writes(self, field: str) -> bool:
        return self.field in (None, field)
