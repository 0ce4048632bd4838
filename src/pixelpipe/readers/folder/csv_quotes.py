"""Quotes in a table that are part of its text, and that a CSV parser would drop, or join rows with."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_BREAK = re.compile(r"\r\n|\r|\n")


class Stray(NamedTuple):
    """A quote that encloses no cell. `harm` says what goes wrong if a parser takes it for one that does."""

    offset: int
    harm: str | None


def stray_quotes(text: str, delimiter: str, is_row: Callable[[list[str]], bool]) -> Iterator[Stray]:
    """Finds the quotes that enclose no cell. `is_row` says whether a line's cells would make a row of the table."""
    edge = f"{re.escape(delimiter)}\r\n"
    before = edge if delimiter == "\t" else f"{edge} "  # people put a space after a comma
    # One pass skips all that is well formed: unquoted text, and quoted cells that stay on their line.
    well_formed = re.compile(f'[^"]*(?:"(?<![^{before}]")[^"\r\n]*(?:""[^"\r\n]*)*"(?= *(?![^{edge}]))[^"]*){{0,999}}')
    cell = re.compile(f'"[^"]*(?:""[^"]*)*"(?= *(?![^{edge}]))([^\r\n]*)')
    at = 0
    while (at := _end(well_formed, text, at)) < len(text):
        if _end(well_formed, text, at) > at:
            continue
        start = at
        while start and text[start - 1] == " " != delimiter:
            start -= 1
        if start and text[start - 1] not in f"{delimiter}\r\n":
            yield Stray(at, None)
        elif (match := cell.match(text, at)) is None:
            yield Stray(at, "a cell starts with a quote, and does not end with one")
        else:
            joined = [line for line in _BREAK.split(match[0])[1:] if line.strip()]
            if joined and all(is_row([part.strip() for part in line.split(delimiter)]) for line in joined):
                yield Stray(at, f"a quote is left open, and makes the next {len(joined):,} row(s) part of its cell")
            at = match.start(1) - 1
        at += 1


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return start if match is None else match.end()


def line_of(text: str, offset: int) -> int:
    return len(_BREAK.findall(text, 0, offset)) + 1
