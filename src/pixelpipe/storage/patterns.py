"""From a pattern to the names it stands for."""

from __future__ import annotations

import glob
import os
import re
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate, islice
from typing import Any

from braceexpand import braceexpand

from pixelpipe.storage.names import COMMAND, Listed, redact, scheme
from pixelpipe.storage.objects import glob_objects
from pixelpipe.storage.openers import local_path

_MOST_EXPANDED = 10_000_000
_ONE_RANGE = re.compile(r"([^{}\\]*)\{(\d{1,18})\.\.(\d{1,18})\}([^{}\\]*)")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# Not the `::` of an IPv6 address.
_SEPARATOR = re.compile(r"::(?![0-9a-fA-F:.]*\])")


class _Numbered:
    """`prefix{first..last}suffix`, made on demand: half a million shards cost nothing."""

    def __init__(self, prefix: str, first: str, last: str, suffix: str) -> None:
        self._prefix, self._suffix = prefix, suffix
        step = 1 if int(first) <= int(last) else -1
        self._numbers = range(int(first), int(last) + step, step)
        padded = any(len(end) > 1 and end.startswith("0") for end in (first, last))
        self._width = max(len(first), len(last)) if padded else 0

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: int) -> str:
        return self._prefix + str(self._numbers[index]).zfill(self._width) + self._suffix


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


def _expand(pattern: str, options: Mapping[str, Any] | None) -> list[str] | _Numbered:
    pattern = _VARIABLE.sub(_variable, pattern).strip()
    if not pattern:
        raise ValueError("a pattern is empty: give a path or URL, such as 'data/train-{000..146}.tar'")
    if not scheme(pattern) and os.path.lexists(os.path.expanduser(pattern)):  # braces or brackets in a real name
        return _matches(pattern, options)
    if (match := _ONE_RANGE.fullmatch(pattern)) and not _has_wildcard(_Numbered(*match.groups())[0]):
        return _Numbered(*match.groups())
    try:
        names = list(islice(braceexpand(pattern, escape=False), _MOST_EXPANDED + 1))
    except ValueError:
        raise ValueError(
            f"the braces of {redact(pattern)!r} do not pair up: to use a name as it is, put it in a list"
        ) from None
    if len(names) > _MOST_EXPANDED:
        raise ValueError(f"{redact(pattern)!r} stands for over {_MOST_EXPANDED:,} names: check its ranges")
    return [found for name in names for found in _matches(name, options)]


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
        found = [url for url in glob_objects(name, options) if not url.rpartition("/")[2].startswith(".")]
    else:
        files = sorted(filter(os.path.isfile, glob.glob(path, recursive=True)))
        found = [f"./{file}" if file.startswith((COMMAND, "file:")) else file for file in files]
    if not found:
        raise FileNotFoundError(f"no file matches {redact(name)!r}")
    return [Listed(url) for url in found]
