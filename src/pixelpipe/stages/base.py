"""What every stage is."""

from __future__ import annotations

import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, absent
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.errors import MissingFieldError
from pixelpipe.fields import Schema


class Stage(ABC):
    """An immutable step of a pipe. `text` is how the user wrote it, and `schema` is that of the samples it gets."""

    one_to_one: ClassVar[bool] = True
    number = 0  # among the pipe's stages that run the user's code, each of which needs its own global seed
    # Every stage in this process, so that a chunk can travel to a worker process without the functions it refers to.
    known: ClassVar[weakref.WeakValueDictionary[str, Stage]] = weakref.WeakValueDictionary()

    def __init__(self, schema: Schema, text: str) -> None:
        self.schema = schema
        self.text = text
        self.identity = uuid.uuid4().hex
        self.known[self.identity] = self

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state)
        if self.identity in self.known:  # a copy, beside its original
            self.identity = uuid.uuid4().hex
        self.known[self.identity] = self

    @abstractmethod
    def run(self, chunk: Chunk, context: Context) -> None:
        """Change the chunk in place."""

    @property
    def after(self) -> Schema:
        """The schema of the samples that it gives."""
        return self.schema

    def reads(self, wanted: frozenset[str]) -> Wanted:
        """The fields that it needs, if only these are wanted afterwards."""
        return None

    def writes(self, field: str) -> bool:
        """Whether it may change this field, or which samples there are. The plan drops a stage that writes no wanted
        field."""
        return True

    @property
    def reads_image(self) -> bool:
        """Whether it needs the image's pixels."""
        return False


def fail_without(chunk: Chunk, field: str, stage: str) -> None:
    """Rows that lack the field fail."""
    column = chunk.columns.get(field) or absent(len(chunk))
    if column.complete:
        return
    errors: dict[int, Exception] = {}
    for row, sample in enumerate(chunk.samples()):
        if column[row] is MISSING:
            found = (
                f"has only {list(sample)}: make it with .rename({field}=...), or leave such samples out with .subset"
                if type(sample) is dict
                else f"is a {type(sample).__name__}: make it a dict with .map"
            )
            errors[row] = MissingFieldError(f"{stage} needs the field {field!r}, but sample {chunk.name(row)} {found}")
    chunk.fail(errors)


class UserStage(Stage):
    """A stage that calls the user's function, on whole samples or on one field."""

    def __init__(self, schema: Schema, verb: str, fn: Callable[..., object], field: str | None, number: int) -> None:
        if not callable(fn):
            raise TypeError(f".{verb} takes a function, not {fn!r}")
        name = getattr(fn, "__name__", type(fn).__name__)
        super().__init__(schema, f".{verb}({name})" if field is None else f".{verb}({name}, field={field!r})")
        if field is not None:
            schema.require([field], self.text)
        self.fn = fn
        self.field = field
        self.number = number

    @property
    def takes_plain_value(self) -> bool:
        """Whether the function gets just one field, of a kind that no transform changes."""
        return self.field is not None and self.schema.kind(self.field) == "value"

    @property
    def reads_image(self) -> bool:
        return self.field is None or self.schema.kind(self.field) == "image"
