"""Samples that could not be made, and which errors count as a sample's fault."""

from __future__ import annotations

import ast
from contextlib import suppress
from dataclasses import dataclass

import torch

from pixelpipe.errors import SampleError, add_note, is_from_user_code
from pixelpipe.storage.errors import FetchError, is_machine_fault
from pixelpipe.storage.terminal import escape, printable

UNNAMED = "without a __key__"

_NEVER_THE_SAMPLE = (FetchError, ConnectionError, ImportError, torch.OutOfMemoryError)


def blames_sample(error: BaseException) -> bool:
    """True for a `SampleError`, a file that cannot be read, and an error in the user's code; unless its cause is a
    lack of network, memory, descriptors or a package. Skipping a sample for one of those would lose good data."""
    if not (isinstance(error, SampleError | OSError) or is_from_user_code(error)):
        return False
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, _NEVER_THE_SAMPLE) or is_machine_fault(cause):
            return False
        if type(cause) is RuntimeError and "can't allocate memory" in str(cause):  # as torch reports it on the CPU
            return False
        cause = cause.__cause__
    return True


@dataclass(frozen=True)
class Failure:
    """A sample that could not be made. Whoever runs the pipe decides whether to raise `error`."""

    slot: int
    name: str
    error: Exception

    @property
    def key(self) -> str:
        """The sample's `__key__`, of which `name` is the repr, or else that name."""
        with suppress(ValueError, SyntaxError):
            return str(ast.literal_eval(self.name))
        return self.name

    def moved(self, slot: int) -> Failure:
        return Failure(slot, self.name, self.error)

    def named(self, index: int) -> Failure:
        return Failure(self.slot, str(index), self.error) if self.name == UNNAMED else self

    def explained(self, source: str) -> Exception:
        """The error, of its own type, saying where it happened."""
        note = printable(f"in sample {self.name} of {source}")
        escape(self.error, lines=True)
        add_note(self.error, note)
        return self.error
