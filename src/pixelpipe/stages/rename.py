"""The `.rename` stage."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pixelpipe.chunks.buffers import Destination
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, WHOLE, Column, Columns
from pixelpipe.chunks.values import Computed, EncodedImage
from pixelpipe.image.decode import decode_mask
from pixelpipe.stages.base import Fields, Stage, fail_without, require


class Rename(Stage):
    """Each new name takes the first of its old ones that a sample has. The others stay as they are."""

    def __init__(self, names: Mapping[str, str]) -> None:
        super().__init__(f".rename({', '.join(f'{new}={old!r}' for new, old in names.items())})")
        if not all(isinstance(old, str) for old in names.values()):
            raise TypeError(f'{self.text} takes old names as one string, such as image="jpg;png"')
        self.choices = {new: [name.strip() for name in old.split(";")] for new, old in names.items()}

    def run(self, chunk: Chunk, destination: Destination) -> None:
        if WHOLE in chunk.columns and self.choices:
            fail_without(chunk, next(iter(self.choices.values()))[0], self.text)
        before, after = chunk.columns, dict(chunk.columns)
        renamed: Columns = {}
        for new, choices in self.choices.items():
            present = [old for old in choices if old in before]
            if len(present) == 1:
                renamed[new] = before[present[0]]
                after.pop(present[0], None)
            elif present:
                renamed[new] = self._choose(present, before, after, len(chunk))
        if isinstance(masks := renamed.get("segmentation"), list):
            # A PNG that `.decode()` took for a picture turns out to hold class numbers.
            renamed["segmentation"] = [
                Computed(decode_mask, m.source) if isinstance(m, EncodedImage) else m for m in masks
            ]
        for new in renamed.keys() & after.keys():  # a sample with none of the old names keeps what it has
            pairs = zip(renamed[new], after[new], strict=True)
            renamed[new] = [kept if value is MISSING else value for value, kept in pairs]
        chunk.columns = after | renamed

    @staticmethod
    def _choose(present: list[str], before: Columns, after: Columns, count: int) -> Column:
        chosen: list[Any] = [MISSING] * count
        for old in present:
            left = list(after.pop(old, [MISSING] * count))
            for row, value in enumerate(before[old]):
                if chosen[row] is MISSING:
                    chosen[row], left[row] = value, MISSING
            if any(value is not MISSING for value in left):
                after[old] = left
        return chosen

    def fields_after(self, fields: Fields) -> Fields:
        for choices in self.choices.values():
            require(fields, choices, self.text)
        if fields is None:
            return None
        return fields.difference(choices[0] for choices in self.choices.values()).union(self.choices)
