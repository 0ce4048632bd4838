"""Gives the samples of shards the fields that they were written from. A stage may still name one as `jpg`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.lazy import Call
from pixelpipe.fields import MIRRORED, Schema
from pixelpipe.formats.shard_fields import Member, Packing
from pixelpipe.image.errors import blaming
from pixelpipe.stages.rename import Rename

MembersByExtension = Mapping[str, Member]


class _Recast(Rename):
    """Renames fields and gives them `kinds`, after passing some through a function."""

    def __init__(
        self,
        schema: Schema,
        names: Mapping[str, str],
        kinds: Mapping[str, str],
        casts: Mapping[str, Callable[..., object]],
    ) -> None:
        super().__init__(schema, names)
        gone = {old for choices in self.choices.values() for old in choices} - names.keys()
        self._after = replace(self._after, names=self._after.names and self._after.names - gone).declaring(kinds)
        self._casts = casts

    def run(self, chunk: Chunk, context: Context) -> None:
        for field in self._casts.keys() & chunk.columns.keys():
            cast = self._casts[field]
            chunk.columns[field] = Objects([x if x is MISSING else Call(cast, x) for x in chunk.columns[field]])
        super().run(chunk, context)


def restoring(schema: Schema, packing: Packing) -> tuple[Rename | None, MembersByExtension]:
    """The stage that undoes the packing of decoded samples, and the names that it takes away."""
    members = {name: each for name, each in packing.members.items() if schema.names is None or name in schema.names}
    changed = {name: each for name, each in members.items() if each != Member(name)}
    names: dict[str, list[str]] = {}
    for name, member in changed.items():
        names.setdefault(member.field, []).append(name)
    kinds = {member.field: member.kind for member in changed.values() if member.kind}
    kinds |= {MIRRORED: packing.mirrored} if packing.mirrored else {}
    casts = {name: partial(_as_written, member.type) for name, member in changed.items() if member.type}
    stage = _Recast(schema, {field: ";".join(old) for field, old in names.items()}, kinds, casts) if names else None
    return stage, {name: member for name, member in changed.items() if name != member.field}


def as_stored(
    schema: Schema, members: MembersByExtension, asked: Iterable[object]
) -> tuple[Rename | None, MembersByExtension]:
    """The stage that gives back those of these names that are members', and the members that are left."""
    chosen: dict[str, str] = {}
    for name in asked:
        if isinstance(name, str) and name in members and (schema.names is None or members[name].field in schema.names):
            chosen.setdefault(members[name].field, name)
    casts = {field: np.asarray for field, name in chosen.items() if name.endswith(".npy")}
    stage = _Recast(schema, {name: field for field, name in chosen.items()}, {}, casts) if chosen else None
    return stage, {name: member for name, member in members.items() if member.field not in chosen}


def _as_written(type: str, value: object) -> object:
    form, _, dtype = type.partition(" ")
    with blaming(f"a member of a shard as {type}"):
        if form == "number":
            return np.dtype(dtype).type(value)
        return value if isinstance(value, torch.Tensor) else torch.from_numpy(np.asarray(value, dtype or None))
