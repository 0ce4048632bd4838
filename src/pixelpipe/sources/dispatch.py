"""Which source reads what a user gives to `Pipe`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import torch

from pixelpipe.sources.base import Source, Stream
from pixelpipe.sources.python_objects import Indexable, Iterated, by_position
from pixelpipe.sources.tables.arrow import table_source
from pixelpipe.sources.tables.columns import ColumnSource
from pixelpipe.sources.torchvision_datasets import node_of


def source_of(data: Any, box_format: str | None = None) -> Source | Stream:
    """The source that reads `data`. It is a `Node`, for data that brings stages of its own."""
    if (table := table_source(data, box_format)) is not None:
        return table
    if isinstance(data, Source | Stream):
        return data
    name = f"Pipe({type(data).__name__})"
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise TypeError(f"Pipe takes samples, not the name {data!r}: use pp.folder(path) or pp.urls(pattern)")
    if (node := node_of(data)) is not None:
        return node
    if isinstance(data, Mapping) or (hasattr(data, "iloc") and hasattr(data, "columns")):
        return ColumnSource(dict(data.items()))
    if isinstance(data, Set):
        raise TypeError("a set's order differs from process to process, so ranks would overlap: pass sorted(it)")
    if isinstance(data, Iterator):
        raise TypeError(
            f"a {type(data).__name__} can be read only once, and a pipe must start over for each epoch: "
            "pass a list, or the function that makes it"
        )
    if (
        hasattr(data, "__getitem__")
        and hasattr(data, "__len__")
        and not isinstance(data, torch.utils.data.IterableDataset)
    ):
        return Indexable(by_position(data), name)
    if isinstance(data, Iterable) or callable(data):
        return Iterated(data, name)
    raise TypeError(f"Pipe takes a sequence, a dataset, a dict of columns or an iterable, not {type(data).__name__}")
