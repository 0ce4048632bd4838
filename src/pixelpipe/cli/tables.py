"""Parquet files as a SOURCE."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from pixelpipe.fields import IMAGE
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.parquet import parquet
from pixelpipe.readers.parquet.source import ParquetSource

_LOOKED_AT = 2000  # files


def is_parquet(source: str) -> bool:
    """Whether it names Parquet files, a dataset on the Hub, or a folder that has such files and no images or shards."""
    if not os.path.isdir(path := os.path.expanduser(source)):
        whole_dataset = source.startswith("hf://") and not re.search(r"[*{]|\.(?:tar|tgz|json)", source)
        return whole_dataset or source.partition("?")[0].lower().endswith((".parquet", ".parq", ".pq"))
    found = {name.rpartition(".")[2].lower() for name in islice(_files_in(path), _LOOKED_AT)}
    return "parquet" in found and found.isdisjoint({*IMAGE_EXTENSIONS, "tar", "tgz"})


def _files_in(folder: str) -> Iterator[str]:
    for _, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from names


def open_parquet(source: str, options: dict[str, Any]) -> Pipe:
    """With its first column of images as `image`."""
    if unknown := options.keys() - {"split", "box_format"}:
        raise ValueError(f"Parquet files take the options split and box_format, not {min(unknown)!r}")
    pipe = parquet(source, **options)
    assert isinstance(pipe._source, ParquetSource)
    if IMAGE in (pipe._schema.names or ()) or not pipe._source.images:
        return pipe
    return pipe.rename(image=pipe._source.images[0])
