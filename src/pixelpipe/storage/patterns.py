"""Expands a pattern into the names that it stands for.

`braceexpand` has the grammar of braces. But it makes every name at once, so two things are done here: counting the
names first, which stops a typo from filling the memory, and indexing the outermost groups and their numeric ranges.
"""

from __future__ import annotations

import glob
import math
import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from braceexpand import braceexpand

from pixelpipe.storage.file_cache import FileCache
from pixelpipe.storage.listings import matching_urls
from pixelpipe.storage.names import COMMAND, UntrustedName, redact, scheme
from pixelpipe.storage.objects import ObjectOrigin, StorageOptions
from pixelpipe.storage.openers import Opener, local_path

_MOST_NAMES = 10_000_000
_DEEPEST = 20
_RANGE = re.compile(r"\{(-?\d+)\.\.(-?\d+)(?:\.\.-?(\d+))?\}")
_INNERMOST = re.compile(r"\{[^{}]*\}")
_COUNT = re.compile(r"\0(\d+)\0")  # stands for a group of that many names
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SEPARATOR = re.compile(r"::(?![0-9a-fA-F:.]*\])")  # not the `::` of an IPv6 address


class _Braces:
    """The names that braces stand for, made on demand: half a million shards cost nothing. All start with `folder`."""

    def __init__(self, pattern: str, folder: str) -> None:
        self._folder = folder
        self._count = _count(pattern)
        self._pieces: list[tuple[range | list[str], int]] = []  # each one's choices, and the width that zeros fill
        for piece in _pieces(pattern):
            if match := _RANGE.fullmatch(piece):
                ends = match[1], match[2]
                padded = any(re.match(r"-?0\d", end) for end in ends)
                self._pieces.append((_numbers(match), max(map(len, ends)) if padded else 0))
            else:
                self._pieces.append((list(braceexpand(piece, escape=False)), 0))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> str:
        name = ""
        for choices, width in reversed(self._pieces):
            index, choice = divmod(index, len(choices))
            name = str(choices[choice]).zfill(width) + name
        return self._folder + name


def _numbers(match: re.Match[str]) -> range:
    """The numbers of a range, up to one more than the limit."""
    first, last, step = int(match[1]), int(match[2]), int(match[3] or 1) or 1
    return (range(first, last + 1, step) if first <= last else range(first, last - 1, -step))[: _MOST_NAMES + 1]


def _count(pattern: str) -> int:
    """Checks the braces and counts their names, by replacing each innermost group with its count until none is left."""

    def count(text: str) -> int:
        if (names := math.prod(map(int, _COUNT.findall(text)))) > _MOST_NAMES:
            raise ValueError(f"{redact(pattern)!r} stands for over {_MOST_NAMES:,} names: check its ranges")
        return names

    rest = _RANGE.sub(lambda match: f"\0{len(_numbers(match))}\0", pattern)
    for _ in range(_DEEPEST):
        rest = _INNERMOST.sub(lambda group: f"\0{sum(map(count, braceexpand(group[0], escape=False)))}\0", rest)
    if _INNERMOST.search(rest):
        raise ValueError(f"the braces of {redact(pattern)!r:.200} are nested over {_DEEPEST} deep")
    if "{" in rest or "}" in rest:
        raise ValueError(f"the braces of {redact(pattern)!r} do not pair up: to use a name as it is, put it in a list")
    return count(rest)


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


class Expansion:
    """The names that a pattern stands for: it is split at `::`, then `${NAME}`, braces and wildcards are expanded.

    The name of a local file or folder that exists is taken as it is, whatever marks it has.
    """

    def __init__(self, pattern: str, options: StorageOptions | None = None, cache: FileCache | None = None) -> None:
        self._parts = [_expand(part, options, cache) for part in _split(pattern)]
        self._ends = list(accumulate(map(len, self._parts)))

    def __len__(self) -> int:
        return self._ends[-1]

    def __getitem__(self, index: int) -> str:
        part = bisect_right(self._ends, index)
        return self._parts[part][index - self._ends[part]]


def lists_remote_files(pattern: str) -> bool:
    """Whether expanding it needs the network, and so perhaps credentials."""
    return any(scheme(part) not in ("", "file", "http", "https") and _has_wildcard(part) for part in _split(pattern))


def _existing_start(pattern: str) -> str:
    """All of it if it names a local file, or else its longest start that is a local folder."""
    if (path := local_path(pattern)) is not None and os.path.lexists(path):
        return pattern
    found = ""
    for slash in re.finditer("/", pattern):
        if (path := local_path(pattern[: slash.end()])) is None:
            break
        if os.path.isdir(path):
            found = pattern[: slash.end()]
        elif path:  # `file://` has no path yet
            break
    return found


def _split(pattern: str) -> Iterator[str]:
    while separator := _SEPARATOR.search(pattern, len(_existing_start(pattern))):
        yield pattern[: separator.start()]
        pattern = pattern[separator.end() :]
    yield pattern


def _expand(pattern: str, options: StorageOptions | None, cache: FileCache | None) -> list[str] | _Braces:
    known = len(_existing_start(pattern))
    pattern = pattern[:known] + _VARIABLE.sub(_variable, pattern[known:])
    pattern = pattern if known == len(pattern) else pattern.strip()
    if not pattern:
        raise ValueError("a pattern is empty: give a path or URL, such as 'data/train-{000..146}.tar'")
    if (folder := _existing_start(pattern)) == pattern:
        return [pattern]
    names = _Braces(pattern[len(folder) :], folder)
    if not _has_wildcard(pattern):
        return names
    return [found for index in range(len(names)) for found in _matches(names[index], options, cache)]


def _variable(match: re.Match[str]) -> str:
    if (value := os.environ.get(f"WDS_{match[1]}")) is None:
        raise ValueError(f"the pattern uses {match[0]}, but the variable WDS_{match[1]} is not set")
    return value


def _has_wildcard(name: str) -> bool:
    kind = scheme(name)
    if kind in ("http", "https"):
        return "*" in name.partition("?")[0]
    return kind != "pipe" and glob.has_magic(name[len(_existing_start(name)) :])


def _matches(name: str, options: StorageOptions | None, cache: FileCache | None) -> list[str]:
    if not _has_wildcard(name):
        return [name]
    if (path := local_path(name)) is not None:
        folder = _existing_start(path)
        files = sorted(filter(os.path.isfile, glob.glob(glob.escape(folder) + path[len(folder) :], recursive=True)))
        found = [f"./{file}" if file.startswith((COMMAND, "file:")) else file for file in files]
    elif isinstance(origin := Opener(options).origin(name), ObjectOrigin):
        found = [url for url in matching_urls(name, origin, cache) if not url.rpartition("/")[2].startswith(".")]
    else:
        raise ValueError(f"HTTP cannot list files for {redact(name)!r}: use a range, as in train-{{000..146}}.tar")
    if not found:
        raise FileNotFoundError(f"no file matches {redact(name)!r}")
    return [UntrustedName(url) for url in found]
