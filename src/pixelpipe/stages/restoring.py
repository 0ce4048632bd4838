"""Giving the samples of shards the fields that they were written from, and still answering to the members' names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.values import Computed, SampleView
from pixelpipe.fields import Schema
from pixelpipe.formats.packing import MASKS, Member, Packing
from pixelpipe.stages.rename import Rename

Aliases = Mapping[str, Member]  # by the name that a field would have without its index


class _Recast(Rename):
    """Renames fields and gives them `kinds`, after passing some through a function."""

    def __init__(
        self, schema: Schema, names: Mapping[str, str], kinds: Mapping[str, str], casts: Mapping[str, Any]
    ) -> None:
        super().__init__(schema, names)
        gone = {old for choices in self.choices.values() for old in choices} - names.keys()
        self._after = replace(self._after, names=self._after.names and self._after.names - gone).declaring(kinds)
        self._casts = casts

    def run(self, chunk: Chunk, context: Context) -> None:
        for field in self._casts.keys() & chunk.columns.keys():
            cast = self._casts[field]
            chunk.columns[field] = Objects([x if x is MISSING else Computed(cast, x) for x in chunk.columns[field]])
        super().run(chunk, context)


def restoring(schema: Schema, packing: Packing) -> tuple[Rename | None, Aliases]:
    """The stage that undoes the packing of decoded samples, and the names that it takes away."""
    members = {name: each for name, each in packing.members.items() if schema.names is None or name in schema.names}
    changed = {name: each for name, each in members.items() if each != Member(name)}
    names: dict[str, list[str]] = {}
    for name, member in changed.items():
        names.setdefault(member.field, []).append(name)
    kinds = {member.field: member.kind for member in changed.values() if member.kind}
    casts = {name: partial(_as_written, member.type) for name, member in changed.items() if member.type}
    stage = _Recast(schema, {field: ";".join(old) for field, old in names.items()}, kinds, casts) if names else None
    aliases = {name: member for name, member in changed.items() if name != member.field}
    return stage, _as_dense(members) | aliases


def _as_dense(members: Aliases) -> dict[str, Member]:
    """0.1.0 wrote masks as `masks.npy`."""
    written = [members[name] for name in MASKS if name in members]
    return {"masks.npy": written[0]} if written and "masks.npy" not in members else {}


def as_stored(schema: Schema, aliases: Aliases, asked: Iterable[Any]) -> tuple[Rename | None, Aliases]:
    """The stage that gives back those of these names that are members', and the aliases that are left."""
    chosen: dict[str, str] = {}
    for name in asked:
        if isinstance(name, str) and name in aliases and (schema.names is None or aliases[name].field in schema.names):
            chosen.setdefault(aliases[name].field, name)
    casts = {field: np.asarray for field, name in chosen.items() if name.endswith(".npy")}
    stage = _Recast(schema, {name: field for field, name in chosen.items()}, {}, casts) if chosen else None
    return stage, {name: member for name, member in aliases.items() if member.field not in chosen}


def _as_written(type: str, value: Any) -> Any:
    form, _, dtype = type.partition(" ")
    if form == "number":
        return np.dtype(dtype).type(value)
    return value if isinstance(value, torch.Tensor) else torch.from_numpy(np.asarray(value, dtype or None))


class Aliased(dict[str, Any]):
    """A sample or a batch in which `["jpg"]` still finds `image`."""

    aliases: Aliases = {}  # noqa: RUF012

    def __missing__(self, name: str) -> Any:
        if name not in self.aliases or self.aliases[name].field not in self:
            raise KeyError(name)
        value = self[self.aliases[name].field]
        return value.numpy() if name.endswith(".npy") and torch.is_tensor(value) and value.is_cpu else value

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def aliased(aliases: Aliases, sample: Any) -> Any:
    if isinstance(sample, SampleView):
        return SampleView(aliased(aliases, sample.deferred))
    if not aliases or type(sample) is not dict:
        return sample
    answering = Aliased(sample)
    answering.aliases = aliases
    return answering


class WithAliases:
    """A user's function of whole samples, which may ask for members' names."""

    def __init__(self, fn: Callable[..., Any], aliases: Aliases) -> None:
        self._fn, self._aliases = fn, aliases
        self.__name__ = getattr(fn, "__name__", type(fn).__name__)

    def __call__(self, sample: Any, *more: Any) -> Any:
        return self._fn(aliased(self._aliases, sample), *more)
