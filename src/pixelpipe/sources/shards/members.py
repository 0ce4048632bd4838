"""The files in archives, as `(name, stream)` pairs."""

from __future__ import annotations

import fnmatch
import re
from functools import partial

import numpy as np

from pixelpipe.formats.archive import ArchiveIndex, index_archive
from pixelpipe.formats.litter import is_mac_metadata
from pixelpipe.sources.base import Source, Stream
from pixelpipe.sources.files.members import Members
from pixelpipe.sources.gather import Selected
from pixelpipe.sources.node import Node
from pixelpipe.sources.shards.archives import Archives, Windows, joined

_NAMES_AT_ONCE = 16384


def members(node: Node, pattern: str) -> Source | Stream:
    if not isinstance(pattern, str):
        raise TypeError(f'.members takes one pattern, such as "*.jpg", not {pattern!r}')
    archives = Archives(node, f".members({pattern!r})")
    if not (local := archives.local()):
        cause = f"{archives.stage} of archives that are not local files: download them to get an indexed pipe"
        return Windows(archives, partial(_matching, pattern), node.info.cause or cause)
    indexes = [index_archive(stream) for _, stream in local]
    source = joined([_matching(pattern, index.name, index) for index in indexes])
    if not len(source) and (first := next(filter(len, indexes), None)) and pattern != "*":
        example = first.names(np.array([0]))[0]
        raise ValueError(f"no member of {first.name} matches {pattern!r}: names are whole paths, like {example!r}")
    return source


def _matching(pattern: str, name: str, index: ArchiveIndex) -> Source:
    matches = re.compile(fnmatch.translate(pattern)).match
    kept = np.zeros(len(index), bool)
    for start in range(0, len(index), _NAMES_AT_ONCE):
        rows = np.arange(start, min(start + _NAMES_AT_ONCE, len(index)))
        kept[rows] = [bool(matches(member)) and not is_mac_metadata(member) for member in index.names(rows)]
    return Members(index) if kept.all() else Selected(Members(index), np.flatnonzero(kept), f"matching({pattern!r})")
