"""What the stages of `.cache()` share.

An entry's key is a hash of what it was made from and of how, and never of a sample's position. So subsets, shuffles and
ranks share entries, and nothing that has changed can find an old one.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, TypeGuard

import PIL
import torch

from pixelpipe.cache.serialize import UnpackableError
from pixelpipe.cache.store import DecodedStore, Entry
from pixelpipe.cache.values import Lookup
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING
from pixelpipe.fields import Schema
from pixelpipe.stages.base import Stage
from pixelpipe.storage.terminal import warn
from pixelpipe.version import __version__

_STORED, LEFT_OUT = "decoded, and kept in the cache", "decoded, and not kept in the cache"


class CacheStage(Stage):
    def __init__(self, schema: Schema, text: str, store: DecodedStore, key: str) -> None:
        super().__init__(schema, text)
        self.store = store
        self.key = key
        self._salt = ascii([__version__, PIL.__version__, key])
        self._warned = False

    def _find(self, lookup: Lookup, unknown: dict[int, Exception]) -> tuple[list[Any], list[int]]:
        """Each row's value or `MISSING`, and the rows that are missing."""
        entries = self.store.find(lookup.keys)
        for row, error in unknown.items():
            entries[row] = None
            self._cannot_keep(error)
        values = [MISSING if entry is None else self._value(entry, lookup, row) for row, entry in enumerate(entries)]
        return values, [row for row, entry in enumerate(entries) if entry is None]

    def _keep(self, made: dict[int, Any], lookup: Lookup, chunk: Chunk) -> dict[int, Any]:
        """Stores these rows' values. Gives those that had room, as later epochs will find them."""
        entries = {}
        for row, value in () if self.store.is_full else made.items():
            try:
                entries[row] = self._entry(value)
            except UnpackableError as error:
                self._cannot_keep(error)
        found = self.store.add(lookup.keys[list(entries)], list(entries.values())) if entries else []
        pairs = zip(entries, found, strict=True)
        kept = {row: self._value(entry, lookup, row) for row, entry in pairs if entry is not None}
        for reason, count in ((_STORED, len(kept)), (LEFT_OUT, len(made) - len(kept))):
            if count:
                chunk.costs.slowed(reason, count)
        return kept

    @abstractmethod
    def _entry(self, value: Any) -> Entry:
        """Pixels are stored as they are, and anything else is packed, with one axis."""

    @abstractmethod
    def _value(self, entry: Entry, lookup: Lookup, row: int) -> Any: ...

    def _cannot_keep(self, error: Exception) -> None:
        if isinstance(error, UnpackableError) and not self._warned:
            self._warned = True
            warn(
                f".cache() leaves a sample out, because {error}. It keeps tensors, arrays, PIL images, numbers, text, "
                "paths, and lists, tuples and dicts of those"
            )


def is_pixels(value: object) -> TypeGuard[torch.Tensor]:
    return type(value) is torch.Tensor and value.dtype == torch.uint8 and value.is_cpu and value.ndim in (2, 3)
