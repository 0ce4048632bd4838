"""What reaches a terminal. A name from data can hold control codes, line breaks, or bytes that are not text."""

from __future__ import annotations

import logging
import warnings

log = logging.getLogger("pixelpipe")


def printable(value: object) -> str:
    """A value as one line of text, with anything that a terminal would act on written as an escape."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def warn(message: str, stacklevel: int = 1) -> None:
    """`warnings.warn`, for a message that may hold names from data."""
    warnings.warn(printable(message), stacklevel=stacklevel + 1)


class PrintableError(Exception):
    """An error whose message is one printable line, whatever names it holds."""

    def __str__(self) -> str:
        return printable(super().__str__())


def _escape(record: logging.LogRecord) -> bool:
    if not (message := record.getMessage()).isprintable():
        record.msg, record.args = printable(message), None
    return True


log.addFilter(_escape)
