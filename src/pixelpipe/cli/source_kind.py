"""Telling what a SOURCE on the command line is, from its name and its files."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from pixelpipe import datasets
from pixelpipe.formats.archive import index_archive
from pixelpipe.formats.litter import is_litter
from pixelpipe.formats.webdataset import DECODED
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.pipes import shards
from pixelpipe.readers.options import closest
from pixelpipe.readers.yolo.layout import is_yolo
from pixelpipe.sources.files.location import Location
from pixelpipe.sources.files.walk import Walk
from pixelpipe.storage.names import scheme

_SHARDS = (".tar", ".tar.gz", ".tgz")
_LOOKED_AT = 2000  # files of a folder that may be one of Parquet files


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
        if (found := _entries(path, _SHARDS)) and (index_in(path) or _is_shard(found[0])):
            return "shards"
    elif path.is_file():
        if not source.lower().endswith((".yaml", ".yml", ".data")) and (path.suffix == ".json" or _is_shard(path)):
            return "shards"
    elif re.search(r"[*?\[{]|::", source):
        return "shards"
    elif re.fullmatch(r"[\w-]+", source):
        raise ValueError(f"{source!r} is not a file, a folder or a dataset. {closest(source, datasets.list())}")
    return "yolo" if is_yolo(source) else "folder"


def is_parquet(source: str) -> bool:
    """Whether it names Parquet files, a dataset on the Hub, or a folder that has such files and no images or shards."""
    if not os.path.isdir(path := os.path.expanduser(source)):
        whole_dataset = source.startswith("hf://") and not re.search(r"[*{]|\.(?:tar|tgz|json)", source)
        return whole_dataset or source.partition("?")[0].lower().endswith((".parquet", ".parq", ".pq"))
    found = set()
    with suppress(PermissionError):  # the reader reports it, if it needs that folder
        for name in islice((name for _, files in Walk(path) for name in files), _LOOKED_AT):
            found.add(name.rpartition(".")[2].lower())
    return "parquet" in found and found.isdisjoint({*IMAGE_EXTENSIONS, "tar", "tgz"})


def voc_task(path: Path) -> str | None:
    """What a folder in VOC's layout has annotations for, boxes first."""
    years = [folder for folder in _entries(path) if folder.name.startswith("VOC")] + _entries(path / "VOCdevkit")
    layouts = [folder for folder in (path, *years) if (folder / "JPEGImages").is_dir()]
    for task, name in (("detection", "Annotations"), ("segmentation", "SegmentationClass")):
        if any((folder / name).is_dir() for folder in layouts):
            return task
    return None


def shard_urls(given: Sequence[str]) -> str | list[str]:
    """Patterns and folders of shards, also where the shell has expanded a pattern already."""
    urls: list[str] = []
    for name in given:
        path = Path(name).expanduser()
        if os.path.isdir(path):  # unlike Path.is_dir, it accepts a URL too long to be a file's name
            urls += map(str, _entries(path, _SHARDS))
        elif len(given) == 1 and (not os.path.isfile(path) or path.suffix == ".json"):
            return name
        else:
            urls += [str(path)] if os.path.isfile(path) else list(shards.urls(name))
    if not urls:
        raise FileNotFoundError(f"{given[0]} holds no shards: none of *{', *'.join(_SHARDS)}")
    return urls


def _entries(path: Path, ending: str | tuple[str, ...] = "") -> list[Path]:
    """What is directly in a folder, sorted and without litter; or nothing, if it is no folder."""
    folder = Location(os.path.expanduser(path))
    return [Path(folder.root, name) for name in folder.entries() if name.endswith(ending)] if folder.is_folder() else []


def index_in(path: Path) -> str | None:
    """The index that `pack` left, which also has the class names."""
    if len(found := _entries(path, "index.json")) > 1:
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
