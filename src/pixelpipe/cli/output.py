"""How commands print: for people, or as JSON for scripts."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer
from rich.cells import cell_len
from rich.filesize import decimal

from pixelpipe.storage.terminal import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
# How the arguments that the library's messages suggest are given here.
_SPELLED = {
    "categories=": "--categories",
    "file_column=": "--file-column",
    "label_column=": "--label-column",
    "labels=False": "--no-labels",
    "labels=": "--labels",
    "metadata=": "--metadata",
    "extensions=": "--extensions",
    "palette=[0, 255]": "--palette 0,255",
    "palette=": "--palette",
    'pass on_error="skip"': "pass --on-error skip",
    "max_errors allows": "--max-errors allows",
}


def as_options(message: str) -> str:
    """A message of the library's, with the command line's options in place of Python's arguments."""
    message = re.sub(r"paired=\{'(\w+)': ('[^']*')\}", r"--paired \1=\2", message)
    message = re.sub(r" kpt_shape=\((\d+), (\d)\)", r" -O kpt_shape=\1,\2", message)
    message = re.sub(r" (row_format|box_format|labelled_size|decimal)=", r" -O \1=", message)
    for argument, option in _SPELLED.items():
        message = message.replace(f" {argument}'", f" {option} '").replace(f" {argument}", f" {option}")
    return message


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2, default=str))


def print_rows(rows: Iterable[Sequence[object]], indent: int = 0) -> None:
    """Aligned columns. Lines are never wrapped, so that names and paths can be copied and searched for."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print(" " * indent + "  ".join(padded).rstrip())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def in_bytes(size: int | None) -> str:
    return "" if size is None else decimal(size)
