"""The arguments that readers share, and the errors that list an argument's choices."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pixelpipe.fields import did_you_mean
from pixelpipe.formats.text import lines
from pixelpipe.image.decoder import Decoder
from pixelpipe.image.options import Bits
from pixelpipe.pipes.pipe import Pipe


class Decoding(NamedTuple):
    """The arguments of `Pipe.decode`. Annotated images may leave `exif` as None, for their annotations to settle."""

    decoder: Decoder
    color: str | None
    exif: bool | None
    draft: bool
    bits: Bits

    def apply(self, pipe: Pipe) -> Pipe:
        return pipe.decode(self.decoder, color=self.color, exif=bool(self.exif), draft=self.draft, bits=self.bits)


def category_names(categories: Sequence[str] | int | str | os.PathLike[str]) -> tuple[str, ...]:
    """Class names from a list, a count, or a file with a name on each line."""
    if isinstance(categories, int):
        return tuple(map(str, range(categories)))
    if isinstance(categories, str | os.PathLike):
        return tuple(lines(Path(categories).expanduser().read_bytes(), os.fspath(categories)))
    return tuple(categories)


def closest(word: object, choices: Iterable[object]) -> str:
    """The end of an error: the choice most like `word`, then all of them."""
    choices = list(choices)
    hint = did_you_mean(str(word), map(str, choices), likeness=0.4)
    return f"{hint} Choose from {', '.join(map(repr, choices))}.".lstrip()


def few(names: Sequence[str]) -> str:
    """The first five names, for an error."""
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
