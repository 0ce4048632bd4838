"""The `.rename` stage."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, WHOLE, Column, Columns, Objects, absent
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.chunks.files import as_kind
from pixelpipe.fields import Schema
from pixelpipe.stages.base import fail_without
from pixelpipe.stages.file_checks import FileCheckingStage


class Rename(FileCheckingStage):
    """Each new name takes the first of its old ones that a sample has. The others stay as they are.

    A kind that was declared follows its field, unless the new name has a kind of its own.
    """

    def __init__(self, schema: Schema, names: Mapping[str, str]) -> None:
        super().__init__(schema, f".rename({', '.join(f'{new}={old!r}' for new, old in names.items())})")
        if not all(isinstance(old, str) for old in names.values()):
            raise TypeError(f'{self.text} takes old names as one string, such as image="jpg;png"')
        self.choices = {new: [name.strip() for name in old.split(";")] for new, old in names.items()}
        for choices in self.choices.values():
            schema.require(choices, self.text)
        declared = schema.declared
        gone = {choices[0] for choices in self.choices.values()}
        moved = {
            new: declared[old]
            for new, choices in self.choices.items()
            for old in reversed(choices)
            if old in declared and Schema().kind(new) == "value"
        }
        kept = {name: kind for name, kind in declared.items() if name not in gone}
        fields = None if schema.names is None else schema.names.difference(gone).union(self.choices)
        self._after = replace(schema, names=fields, declared=kept | moved)

    def run(self, chunk: Chunk, context: Context) -> None:
        if WHOLE in chunk.columns and self.choices:
            fail_without(chunk, next(iter(self.choices.values()))[0], self.text)
        before, after = chunk.columns, dict(chunk.columns)
        renamed: Columns = {}
        for new, choices in self.choices.items():
            present = [old for old in choices if old in before]
            if len(present) == 1:
                renamed[new] = as_kind(before[present[0]], self._after.kind(new))
                after.pop(present[0], None)
            elif present:
                renamed[new] = as_kind(self._choose(present, before, after, len(chunk)), self._after.kind(new))
        for new in renamed.keys() & after.keys():  # a sample with none of the old names keeps what it has
            if not renamed[new].complete:
                pairs = zip(renamed[new], after[new], strict=True)
                renamed[new] = Objects([kept if value is MISSING else value for value, kept in pairs])
        chunk.columns = after | renamed
        self.check_files(chunk, context, renamed)

    @staticmethod
    def _choose(present: list[str], before: Columns, after: Columns, count: int) -> Column:
        chosen: list[object] = [MISSING] * count
        for old in present:
            left = list(after.pop(old, absent(count)))
            for row, value in enumerate(before[old]):
                if chosen[row] is MISSING:
                    chosen[row], left[row] = value, MISSING
            if any(value is not MISSING for value in left):
                after[old] = Objects(left)
        return Objects(chosen)

    @property
    def after(self) -> Schema:
        return self._after

    def reads(self, wanted: frozenset[str]) -> Wanted:
        groups = ({new, *choices} for new, choices in self.choices.items())
        return wanted.union(*(names for names in groups if not wanted.isdisjoint(names)))
