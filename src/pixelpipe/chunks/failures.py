"""Samples that could not be made, and the errors that are never a sample's fault."""

from __future__ import annotations

import traceback
from dataclasses import dataclass

import torch

from pixelpipe.storage.errors import FetchError, is_machine_fault
from pixelpipe.storage.terminal import escape, printable

UNNAMED = "without a __key__"

_NEVER_THE_SAMPLE = (FetchError, ConnectionError, ImportError, torch.OutOfMemoryError)
# Our transforms never raise these on purpose.
_BUGS = (AssertionError, AttributeError, NameError, ZeroDivisionError)


def _is_our_bug(error: BaseException) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)] if type(error) in _BUGS else []
    return bool(frames) and str(frames[-1].f_globals.get("__name__")).startswith("pixelpipe.transforms.")


def blames_sample(error: BaseException) -> bool:
    """False for a lack of network, memory, descriptors or a package, also where another error wraps it, and for a
    bug in our own transforms. Skipping a sample for one of those would lose good data."""
    if _is_our_bug(error):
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

    def moved(self, slot: int) -> Failure:
        return Failure(slot, self.name, self.error)

    def named(self, index: int) -> Failure:
        return Failure(self.slot, str(index), self.error) if self.name == UNNAMED else self

    def explained(self, source: str) -> Exception:
        """The error, of its own type, saying where it happened."""
        note = printable(f"in sample {self.name} of {source}")
        escape(self.error, lines=True)
        if hasattr(self.error, "add_note"):
            self.error.add_note(note)
        else:  # Python 3.10
            self.error.args = (*self.error.args, note)
        return self.error
