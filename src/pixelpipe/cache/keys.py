"""What decides an entry's key. This is the only place that says so.

A key is 128 bits, hashed from:

- the versions of pixelpipe and Pillow, and the `key=` that the user gave;
- the inputs (`value_hash.py`): a local file's path, size and times, and the content of anything else;
- the code that makes the entry of those (`signature.py`): a file's decoder, or the stages before the cache, with their
  settings, the kinds of their fields and the version of torch;
- for a torch Dataset, whose only input is an index, the names and arrays among its attributes.

A sample's position is never part of it. So subsets, shuffles and ranks share entries.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence, Sized
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import PIL
import torch
from torch.utils.data import Dataset, Subset

from pixelpipe.cache.signature import Signature
from pixelpipe.cache.value_hash import Hashes, hash_column, hashed
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Column
from pixelpipe.chunks.context import Wanted
from pixelpipe.stages.base import Stage
from pixelpipe.version import __version__

_DEEPEST, _MOST_ITEMS = 4, 1024  # of a Dataset's attributes


class Keys(NamedTuple):
    """Makes the keys of one `.cache()` in one branch of a pipe."""

    user_key: str | int | None
    dataset: str = ""  # a digest of the torch Dataset that the branch reads, if it reads one

    def of_files(self, files: Column) -> Hashes:
        """For each of these image files, decoded."""
        return hash_column(files, self._common())

    def of_results(self, stages: Sequence[Stage], chunk: Chunk, read: Wanted) -> Hashes:
        """For what the stages make of each row, given the fields that they `read`."""
        # Worked out for each chunk, since a transform's attributes can be changed.
        code = Signature([stages, [sorted(stage.schema.declared.items()) for stage in stages]])
        recipe = hashed(ascii([self._common(), torch.__version__, code.text]).encode())
        keys, errors = np.tile(recipe, (len(chunk), 1)), dict[int, Exception]()
        for field, column in chunk.columns.items():
            if read is None or field in read:
                own = hash_column(column, ascii([recipe.tolist(), field]), follow_paths=bool(code.foreign))
                keys += own.keys
                errors |= own.errors
        return Hashes(keys, errors)

    def for_dataset(self, dataset: Sized) -> Keys:
        """The text, flags and arrays among its attributes, such as its folder, its split and its list of files, tell it
        from others of its class."""
        found = hashlib.sha256(f"{type(dataset).__qualname__} {len(dataset)}".encode())

        def visit(value: object, depth: int) -> None:
            if isinstance(value, str | PurePath | bool):
                found.update(ascii(value).encode())
            elif isinstance(value, np.ndarray | torch.Tensor):
                found.update(repr(value.shape).encode() + repr(value[:_MOST_ITEMS] if value.ndim else value).encode())
            elif depth and isinstance(value, list | tuple):
                for item in value[:: len(value) // _MOST_ITEMS + 1]:
                    visit(item, depth - 1)
            elif depth and (isinstance(value, Dataset) or value is dataset):
                for item in getattr(value, "__dict__", {}).values():
                    visit(item, depth - 1)
                if isinstance(value, Subset):
                    found.update(np.asarray(value.indices).tobytes())

        visit(dataset, _DEEPEST)
        return Keys(self.user_key, found.hexdigest())

    def _common(self) -> str:
        return ascii([__version__, PIL.__version__, self.user_key, self.dataset])
