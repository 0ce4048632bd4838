"""Escapes errors, warnings and logs. A name from data can hold control codes, line breaks or undecodable bytes."""

from __future__ import annotations

import functools
import logging
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("pixelpipe")


def printable(value: object) -> str:
    """A value as one line of text, with anything that a terminal would act on written as an escape."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def warn(message: str | Warning, stacklevel: int = 1) -> None:
    """`warnings.warn`, for a message that may hold names from data."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    levels = [level for level, frame in enumerate(frames, 2) if frame.f_globals is not globals()]  # less our wrappers
    shown = message if isinstance(message, Warning) else printable(message)
    warnings.warn(shown, stacklevel=levels[min(stacklevel, len(levels)) - 1])


def escape(error: BaseException | None, lines: bool = False) -> None:
    """Make an error's message printable, and those of its causes. With `lines`, its line breaks may be meant."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if len(error.args) == 1 and isinstance(text := error.args[0], str):
            plain = text.replace("\n", "").replace("\t", "") if lines else text
            error.args = (text if plain.isprintable() else printable(text),)
        error = error.__cause__ or error.__context__


def with_printable_errors(reader: Callable[P, T]) -> Callable[P, T]:
    """For a function that opens the user's files, whose errors name them."""

    @functools.wraps(reader)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return reader(*arguments, **options)
        except (ValueError, OSError) as error:
            escape(error, lines=True)
            raise

    return call


class PrintableError(Exception):
    """An error whose message is one printable line, whatever names it holds."""

    def __str__(self) -> str:
        return printable(super().__str__())


def _escape(record: logging.LogRecord) -> bool:
    if not (message := record.getMessage()).isprintable():
        record.msg, record.args = printable(message), None
    return True


log.addFilter(_escape)
