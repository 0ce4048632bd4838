"""Looks through the call stack for a framework that reads our data, and passes on neither its epoch nor its seed."""

from __future__ import annotations

import inspect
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


def is_argument_of(value: object, module: str, function: str) -> bool:
    """Whether a call to this function is under way that has the value among its `*args`."""
    calls = (inspect.getargvalues(frame) for frame in frames_in(module) if frame.f_code.co_name == function)
    return any(given is value for call in calls for given in call.locals.get(call.varargs or "", ()))
