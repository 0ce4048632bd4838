"""Telling when two names are one name, written in two ways."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable


def composed(text: str) -> str:
    """macOS stores é as e and an accent, and a keyboard types it as one character."""
    return unicodedata.normalize("NFC", text)


def spelled_twice(names: Iterable[str]) -> tuple[str, str] | None:
    """The first two names that differ only by a slip of the hand, or by what cannot be seen: `cat` and `Cat.`."""
    seen: dict[str, str] = {}
    for name in names:
        words = unicodedata.normalize("NFKC", name).casefold().split()
        plain = "".join(filter(str.isprintable, " ".join(words))).rstrip(".,;")
        if plain in seen:
            return seen[plain], name
        seen[plain] = name
    return None


def doubts_about_classes(names: Iterable[str], where: str) -> list[str]:
    """A warning if two of the classes may be one. They may also be two, as `a` and `A` are in a set of letters."""
    if (pair := spelled_twice(names)) is None:
        return []
    return [
        f"{where} has the classes {pair[0]!r} and {pair[1]!r}, which get different labels; "
        "if they are one class, spelled in two ways or listed twice, merge them"
    ]
