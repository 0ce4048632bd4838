"""The errors that mark one sample as bad. `on_error` skips or replaces a sample only for these, for a file that cannot
be read, and for an error in the user's own code. Any other error is a wrong pipeline or a bug, and ends the job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

import torch

P = ParamSpec("P")
T = TypeVar("T")

_MARK = "_pixelpipe_from_user_code"


class SampleError(ValueError):
    """This sample cannot be made, though others may be fine."""


class SampleTypeError(SampleError, TypeError):
    """A sample, or one of its fields, has a type that a stage cannot take."""


class MissingFieldError(SampleError, KeyError):
    """A sample lacks a field that a stage needs."""

    __str__ = Exception.__str__  # KeyError's would quote the message


class TransformError(SampleError):
    """A sample does not fit a transform, such as an image that is smaller than the crop."""


class PipelineError(ValueError):
    """A transform cannot serve samples of this form at all. Skipping them would lose good data."""


def call_user_code(function: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> T:
    """Calls code that is not ours on one sample. What it raises keeps its type, and marks that sample as bad."""
    try:
        return function(*arguments, **options)
    except Exception as error:
        vars(error)[_MARK] = True
        raise


@contextmanager
def refusals_typed() -> Iterator[None]:
    """Around torch, NumPy and Pillow at work on one sample. They refuse a type or a size with plain errors."""
    try:
        yield
    except (RuntimeError, ValueError, TypeError, IndexError, ZeroDivisionError, torch.jit.Error) as error:
        if isinstance(error, SampleError | PipelineError) or is_from_user_code(error):
            raise
        raise (SampleTypeError if isinstance(error, TypeError) else TransformError)(str(error)) from error


def add_note(error: Exception, note: str) -> None:
    if hasattr(error, "add_note"):
        error.add_note(note)
    elif error.args == (str(error),):  # Python 3.10 shows only the arguments, and several as a tuple
        error.args = (f"{error}\n{note}",)
    else:
        error.args = (*error.args, note)


def is_from_user_code(error: BaseException) -> bool:
    return _MARK in vars(error)
