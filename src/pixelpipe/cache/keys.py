"""What decides an entry's key. This is the only place that says so.

A key is 128 bits, hashed from:

- the versions of pixelpipe and Pillow, and the `key=` that the user gave;
- the inputs (`value_hash.py`): a local file's path, size and times, and the content of anything else;
- the code that makes the entry of those (`signature.py`): a file's decoder, or the stages before the cache, with their
  settings, the kinds of their fields and the version of torch;
- what the user's code holds (`user_state.py`), such as a torch Dataset's attributes.

A sample's position is never part of it. So subsets, shuffles and ranks share entries.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import PIL
import torch

from pixelpipe.cache.signature import Signature
from pixelpipe.cache.user_state import UserState
from pixelpipe.cache.value_hash import Hashes, hash_column, hashed
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Column
from pixelpipe.chunks.context import Wanted
from pixelpipe.stages.base import Stage
from pixelpipe.version import __version__

_VERSION = 2  # of what keys cover, and of how entries are packed


class Keys(NamedTuple):
    """Makes the keys of one `.cache()` in one branch of a pipe."""

    user_key: str | int | None
    user_state: UserState

    def of_files(self, files: Column) -> Hashes:
        """For each of these image files, decoded."""
        return hash_column(files, self._common())

    def of_results(self, stages: Sequence[Stage], chunk: Chunk, read: Wanted) -> Hashes:
        """For what the stages make of each row, given the fields that they `read`."""
        # Worked out for each chunk, since a transform's attributes can be changed.
        code = Signature([stages, [sorted(stage.schema.declared.items()) for stage in stages]])
        refuse_if_random(code.random)
        require_key(self.user_key, code.foreign, stages[-1].text)
        recipe = hashed(ascii([self._common(), torch.__version__, code.text]).encode())
        keys, errors = np.tile(recipe, (len(chunk), 1)), dict[int, Exception]()
        for field, column in chunk.columns.items():
            if read is None or field in read:
                own = hash_column(column, ascii([recipe.tolist(), field]), follow_paths=bool(code.foreign))
                keys += own.keys
                errors |= own.errors
        return Hashes(keys, errors)

    def _common(self) -> str:
        return ascii([_VERSION, __version__, PIL.__version__, self.user_key, self.user_state.digest()])


def refuse_if_random(names: Iterable[str]) -> None:
    for name in names:
        raise ValueError(
            f".cache() cannot follow {name}, which is random: every epoch would get the first one's draws. "
            "Put .cache() before it, as in .transform(T.Resize(512)).cache().transform(augmentation)"
        )


def require_key(key: str | int | None, foreign: Sequence[object], place: str) -> None:
    """Raises if there is no `key`, and the stage or source `place` runs the user's code, which is `foreign`."""
    if foreign and key is None:
        name = getattr(foreign[0], "__name__", type(foreign[0]).__name__)
        what = f"{place}, which runs your own code," if name == "__getitem__" else f"{name} in {place}"
        raise ValueError(
            f'.cache() cannot tell when the results of {what} change. Pass key="v1", and a new key whenever '
            "they do. The code must not be random"
        )
