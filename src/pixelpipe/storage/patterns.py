"""From a pattern to the names it stands for."""

from __future__ import annotations

import glob
import math
import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from braceexpand import braceexpand

from pixelpipe.storage.hub import glob_hub
from pixelpipe.storage.names import COMMAND, Listed, redact, scheme
from pixelpipe.storage.objects import glob_objects
from pixelpipe.storage.openers import local_path
from pixelpipe.storage.transfer import retried

_MOST_EXPANDED = 10_000_000
_DEEPEST = 20
_PLAIN_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")
_ANY_RANGE = re.compile(r"\{(?:(-?\d+)\.\.(-?\d+)|([A-Za-z])\.\.([A-Za-z]))(?:\.\.-?(\d+))?\}")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# Not the `::` of an IPv6 address.
_SEPARATOR = re.compile(r"::(?![0-9a-fA-F:.]*\])")


class _Numbered:
    """`{first..last}`."""

    def __init__(self, first: str, last: str) -> None:
        step = 1 if int(first) <= int(last) else -1
        self._numbers = range(int(first), int(last) + step, step)
        padded = any(len(end) > 1 and end.startswith("0") for end in (first, last))
        self._width = max(len(first), len(last)) if padded else 0

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: int) -> str:
        return str(self._numbers[index]).zfill(self._width)


class _Braces:
    """The names that braces stand for, made on demand: half a million shards cost nothing."""

    def __init__(self, pattern: str) -> None:
        if _count(pattern) > _MOST_EXPANDED:
            raise ValueError(f"{redact(pattern)!r} stands for over {_MOST_EXPANDED:,} names: check its ranges")
        self._pieces: list[_Numbered | list[str]] = [
            _Numbered(*match.groups())
            if (match := _PLAIN_RANGE.fullmatch(piece))
            else list(braceexpand(piece, escape=False))
            for piece in _pieces(pattern)
        ]

    def __len__(self) -> int:
        return math.prod(map(len, self._pieces))

    def __getitem__(self, index: int) -> str:
        name = ""
        for piece in reversed(self._pieces):
            index, choice = divmod(index, len(piece))
            name = piece[choice] + name
        return name


def _pieces(pattern: str) -> Iterator[str]:
    """The outermost groups in braces, and the text between them."""
    start = depth = 0
    for brace in re.finditer("[{}]", pattern):
        depth += 1 if brace[0] == "{" else -1
        if (brace[0], depth) in (("{", 1), ("}", 0)):
            end = brace.start() if depth else brace.end()
            yield pattern[start:end]
            start = end
    yield pattern[start:]


def _count(pattern: str) -> int:
    """How many names the braces stand for, without making any."""
    groups = [[0, 1]]  # for each open group: the names of its finished choices, and of the one being read
    for token in re.finditer(rf"{_ANY_RANGE.pattern}|[{{}},]", pattern):
        if token[0] == "{":
            groups.append([0, 1])
        elif token[0] == "," and len(groups) > 1:
            groups[-1] = [sum(groups[-1]), 1]
        elif token[0] == "}":
            names = sum(groups.pop())
            if not groups:
                break
            groups[-1][1] *= names
        elif token[0] != ",":
            first, last = (int(token[1]), int(token[2])) if token[1] else (ord(token[3]), ord(token[4]))
            groups[-1][1] *= abs(last - first) // (int(token[5] or 1) or 1) + 1
        if len(groups) > _DEEPEST + 1:
            raise ValueError(f"the braces of {redact(pattern)!r:.200} are nested over {_DEEPEST} deep")
    if len(groups) != 1:
        raise ValueError(f"the braces of {redact(pattern)!r} do not pair up: to use a name as it is, put it in a list")
    return groups[0][1]


class Expansion:
    """The names that a pattern stands for: it is split at `::`, then `${NAME}`, braces and wildcards are expanded."""

    def __init__(self, pattern: str, storage_options: Mapping[str, Any] | None = None) -> None:
        self._parts = [_expand(part, storage_options) for part in _SEPARATOR.split(pattern)]
        self._ends = list(accumulate(map(len, self._parts)))

    def __len__(self) -> int:
        return self._ends[-1]

    def __getitem__(self, index: int) -> str:
        part = bisect_right(self._ends, index)
        return self._parts[part][index - self._ends[part]]


def lists_remote_files(pattern: str) -> bool:
    """Whether expanding it needs the network, and so perhaps credentials."""
    return any(
        scheme(part) not in ("", "file", "http", "https") and _has_wildcard(part) for part in _SEPARATOR.split(pattern)
    )


def _expand(pattern: str, options: Mapping[str, Any] | None) -> list[str] | _Braces:
    pattern = _VARIABLE.sub(_variable, pattern).strip()
    if not pattern:
        raise ValueError("a pattern is empty: give a path or URL, such as 'data/train-{000..146}.tar'")
    if not scheme(pattern) and os.path.lexists(os.path.expanduser(pattern)):  # braces or brackets in a real name
        return _matches(pattern, options)
    names = _Braces(pattern)
    if not _has_wildcard(pattern):
        return names
    return [found for index in range(len(names)) for found in _matches(names[index], options)]


def _variable(match: re.Match[str]) -> str:
    if (value := os.environ.get(f"WDS_{match[1]}")) is None:
        raise ValueError(f"the pattern uses {match[0]}, but the variable WDS_{match[1]} is not set")
    return value


def _has_wildcard(name: str) -> bool:
    kind = scheme(name)
    if kind in ("http", "https"):
        return "*" in name.partition("?")[0]
    return kind != "pipe" and glob.has_magic(name) and not (kind == "" and os.path.lexists(os.path.expanduser(name)))


def _matches(name: str, options: Mapping[str, Any] | None) -> list[str]:
    if not _has_wildcard(name):
        return [name]
    if scheme(name) in ("http", "https"):
        raise ValueError(f"HTTP cannot list files for {redact(name)!r}: use a range, as in train-{{000..146}}.tar")
    if (path := local_path(name)) is None:
        listing = glob_hub if name.startswith("hf://") else glob_objects
        found = [url for url in retried(lambda: listing(name, options)) if not url.rpartition("/")[2].startswith(".")]
    else:
        files = sorted(filter(os.path.isfile, glob.glob(path, recursive=True)))
        found = [f"./{file}" if file.startswith((COMMAND, "file:")) else file for file in files]
    if not found:
        raise FileNotFoundError(f"no file matches {redact(name)!r}")
    return [Listed(url) for url in found]
