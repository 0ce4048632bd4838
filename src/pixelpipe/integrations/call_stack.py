"""Looks through the call stack for a framework that reads our data, and passes on neither its epoch nor its seed."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType


def frames_in(*modules: str) -> Iterator[FrameType]:
    """The calls under way in these modules or packages, innermost first. It costs nothing unless one is imported."""
    frame: FrameType | None = sys._getframe(1) if any(module in sys.modules for module in modules) else None
    prefixes = tuple(f"{module}." for module in modules)
    while frame is not None:
        if f"{frame.f_globals.get('__name__')}.".startswith(prefixes):
            yield frame
        frame = frame.f_back
