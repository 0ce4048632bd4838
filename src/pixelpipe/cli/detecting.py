"""Telling what a SOURCE on the command line is, from its name and its files."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from pixelpipe import datasets
from pixelpipe.cli.tables import is_parquet
from pixelpipe.formats.archive import index_archive
from pixelpipe.formats.litter import is_litter
from pixelpipe.formats.webdataset import DECODED
from pixelpipe.pipes import shards
from pixelpipe.readers.options import closest
from pixelpipe.readers.yolo.layout import is_yolo
from pixelpipe.storage.names import scheme

_SHARDS = ("*.tar", "*.tar.gz", "*.tgz")


def kind_of_source(source: str, has_options: bool) -> str:
    """A path that exists comes before a dataset of the same name, unless there is a split or an option."""
    path = Path(source).expanduser()
    if is_parquet(source):
        return "parquet"
    if scheme(source):
        return "shards"
    if source.lower() in map(str.lower, datasets.list()) and (has_options or not path.exists()):
        return "dataset"
    if path.is_dir():
        if voc_task(path):
            return "voc"
        if (found := _shards_in(path)) and (index_in(path) or _is_shard(found[0])):
            return "shards"
    elif path.is_file():
        if not source.lower().endswith((".yaml", ".yml", ".data")) and (path.suffix == ".json" or _is_shard(path)):
            return "shards"
    elif re.search(r"[*?\[{]|::", source):
        return "shards"
    elif re.fullmatch(r"[\w-]+", source):
        raise ValueError(f"{source!r} is not a file, a folder or a dataset. {closest(source, datasets.list())}")
    return "yolo" if is_yolo(source) else "folder"


def voc_task(path: Path) -> str | None:
    """What a folder in VOC's layout has annotations for, boxes first."""
    layouts = [found for above in ("", "VOC*/", "VOCdevkit/*/") for found in path.glob(f"{above}JPEGImages")]
    for task, name in (("detection", "Annotations"), ("segmentation", "SegmentationClass")):
        if any(found.with_name(name).is_dir() for found in layouts):
            return task
    return None


def shard_urls(given: Sequence[str]) -> str | list[str]:
    """Patterns and folders of shards, also where the shell has expanded a pattern already."""
    urls: list[str] = []
    for name in given:
        path = Path(name).expanduser()
        if os.path.isdir(path):  # unlike Path.is_dir, it accepts a URL too long to be a file's name
            urls += map(str, _shards_in(path))
        elif len(given) == 1 and (not os.path.isfile(path) or path.suffix == ".json"):
            return name
        else:
            urls += [str(path)] if os.path.isfile(path) else list(shards.urls(name))
    if not urls:
        raise FileNotFoundError(f"{given[0]} holds no shards: none of {', '.join(_SHARDS)}")
    return urls


def _shards_in(path: Path) -> list[Path]:
    return sorted(file for pattern in _SHARDS for file in path.glob(pattern) if not is_litter(file.name))


def index_in(path: Path) -> str | None:
    """The index that `pack` left, which also has the class names."""
    found = list(path.expanduser().glob("*index.json")) if os.path.isdir(path.expanduser()) else []
    if len(found) > 1:
        raise ValueError(f"{path} holds several sets of shards: give one's index, such as {min(found)}")
    return str(found[0]) if found else None


def _is_shard(path: Path) -> bool:
    """Whether a tar starts as a WebDataset does, with several files for one key, one of which is not an image."""
    if path.suffix.lower() == ".zip":
        return False
    index = index_archive(path)
    paths = [Path(name) for name in index.names(np.arange(min(len(index), 50)))]
    members = [
        (path.parent / path.name.partition(".")[0], path.suffix[1:]) for path in paths if not is_litter(path.name)
    ]
    return any(a[0] == b[0] and (a[1] in DECODED or b[1] in DECODED) for a, b in pairwise(members))
