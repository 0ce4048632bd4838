"""Tells a torch Dataset from other data, and finds the datasets in a pipe."""

from __future__ import annotations

from collections.abc import Iterator

from torch.utils.data import Dataset, IterableDataset, Subset

from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.base import SourceBase
from pixelpipe.sources.node import Node
from pixelpipe.sources.python_objects import Indexable, Iterated, has_python_items
from pixelpipe.sources.torchvision_datasets import node_of


def is_dataset(data: object) -> bool:
    """Whether it was written for a DataLoader. Pipes, their `as_dataset()` and plain containers were not."""
    whole = data
    while type(whole) is Subset:
        whole = whole.dataset
    if isinstance(whole, Pipe) or type(whole).__module__.startswith("pixelpipe."):
        return False
    return isinstance(data, Dataset) or has_python_items(data)


def node_for(dataset: object) -> Node:
    """What reads a dataset: natively where it can, and otherwise by the dataset's own methods."""
    name = f"Pipe({type(dataset).__name__})"
    if isinstance(dataset, IterableDataset):
        return Node(Iterated(dataset, name))
    if not hasattr(dataset, "__len__"):
        raise TypeError(
            f"a Loader plans each epoch from len(), which {type(dataset).__name__} lacks: use pp.DataLoader"
        )
    return node_of(dataset) or Node(Indexable(dataset, name))


def sources_in(node: Node) -> Iterator[SourceBase]:
    """The sources at the ends of all its branches."""
    waiting, seen = [node.source], set()
    while waiting:
        if id(source := waiting.pop()) not in seen:
            seen.add(id(source))
            inner = [source.source] if isinstance(source, Node) else [part.source for part in source.nodes]
            waiting += inner[::-1]
            if not inner:
                yield source
