"""What the two stages of `.cache()` share: looking rows up in the store, and adding those that were missing."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TypeGuard

import torch

from pixelpipe.cache.keys import Keys
from pixelpipe.cache.serialize import UnpackableError
from pixelpipe.cache.spot_check import SpotChecks, agree
from pixelpipe.cache.store import DecodedStore, Entry
from pixelpipe.cache.values import Lookup
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING
from pixelpipe.chunks.lazy import resolve_sample
from pixelpipe.fields import Schema
from pixelpipe.stages.base import Stage
from pixelpipe.storage.terminal import warn

_STORED, LEFT_OUT = "decoded, and kept in the cache", "decoded, and not kept in the cache"


class CacheStage(Stage):
    def __init__(self, schema: Schema, text: str, store: DecodedStore, keys: Keys) -> None:
        super().__init__(schema, text)
        self.store = store
        self.keys = keys
        self._warned = False
        self._checks_of_old, self._checks_of_new = SpotChecks(), SpotChecks()

    @abstractmethod
    def _entry(self, value: object) -> Entry:
        """What is stored for a value: pixels as they are, and anything else packed, with one axis."""

    @abstractmethod
    def _value(self, entry: Entry, lookup: Lookup, row: int) -> object:
        """The reverse of `_entry`."""

    def _find(self, lookup: Lookup, keyless: Mapping[int, Exception]) -> tuple[list[object], list[int]]:
        """Each row's value or `MISSING`, and the rows that are missing, which include the `keyless` ones."""
        entries = self.store.find(lookup.keys)
        for row, error in keyless.items():
            entries[row] = None
            self._warn_if_unpackable(error)
        values = [MISSING if entry is None else self._value(entry, lookup, row) for row, entry in enumerate(entries)]
        return values, [row for row, entry in enumerate(entries) if entry is None]

    def _add(self, made: Mapping[int, object], lookup: Lookup, chunk: Chunk) -> dict[int, object]:
        """Stores these rows' values. Gives those that had room, as later epochs will find them."""
        entries = {}
        for row, value in () if self.store.is_full else made.items():
            try:
                entries[row] = self._entry(value)
            except UnpackableError as error:
                self._warn_if_unpackable(error)
        found = self.store.add(lookup.keys[list(entries)], list(entries.values())) if entries else []
        pairs = zip(entries, found, strict=True)
        added = {row: self._value(entry, lookup, row) for row, entry in pairs if entry is not None}
        for reason, count in ((_STORED, len(added)), (LEFT_OUT, len(made) - len(added))):
            if count:
                chunk.costs.slowed(reason, count)
        return added

    def _to_check(self, count: int, missing: Sequence[int], added: Sequence[int]) -> list[int]:
        """The rows to make again. New entries show random code at once, and old ones show code that has changed."""
        old = sorted(set(range(count)).difference(missing)) if missing else range(count)
        return self._checks_of_old.among(old) + self._checks_of_new.among(added)

    def _check(self, kept: object, made: object, what: str) -> None:
        if not agree(resolve_sample(kept), made):
            self._checks_of_old, self._checks_of_new = SpotChecks(), SpotChecks()  # so that a second try fails too
            raise ValueError(
                f"{what} gave another result than the one that .cache() holds for the same input. If it is random, put "
                "the random part after .cache(). If its code or its data has changed, or another dataset has the same "
                f"key, pass a new key= in place of {self.keys.user_key!r}"
            )

    def _warn_if_unpackable(self, error: Exception) -> None:
        if isinstance(error, UnpackableError) and not self._warned:
            self._warned = True
            warn(
                f".cache() leaves a sample out, because {error}. It keeps tensors, arrays, PIL images, numbers, text, "
                "paths, and lists, tuples and dicts of those"
            )


def is_pixels(value: object) -> TypeGuard[torch.Tensor]:
    return type(value) is torch.Tensor and value.dtype == torch.uint8 and value.is_cpu and value.ndim in (2, 3)
