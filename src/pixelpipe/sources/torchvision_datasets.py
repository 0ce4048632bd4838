"""torchvision's datasets, read from their own lists and arrays, and torch's `Subset` and `ConcatDataset` of them.

Scripts change a dataset after they have made its loader, so nothing is copied: each read looks at it as it is then.
"""

from __future__ import annotations

import os
import sys
from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays, Columns, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.errors import call_user_code
from pixelpipe.fields import IMAGE, KEY, LABEL, Schema
from pixelpipe.image.decoder import ImageDecoder
from pixelpipe.image.options import DecodeOptions
from pixelpipe.order.indices import span
from pixelpipe.sources.base import Info, Source, SourceBase, digest
from pixelpipe.sources.gather import Gather, joined_info
from pixelpipe.sources.node import Node
from pixelpipe.sources.python_objects import Indexable, is_defined_in, is_unpatched
from pixelpipe.stages.dataset_transform import AsPair, DatasetTransform
from pixelpipe.storage.ranges import Ranges
from pixelpipe.transforms.adapters.recognition import name_in
from pixelpipe.types import Ints

_SCHEMA = Schema(frozenset({KEY, IMAGE, LABEL}))


def node_of(dataset: Any) -> Node | None:
    """What gives the dataset's own `(image, target)` pairs, fused. None if it has to run as it is."""
    if type(dataset) in (Subset, ConcatDataset) and not is_unpatched(dataset):
        return None
    if type(dataset) is Subset:
        inner = node_of(dataset.dataset)
        return None if inner is None else Node(_Subset(dataset, inner.source), inner.stages)
    if type(dataset) is ConcatDataset:
        parts = [node_of(part) for part in dataset.datasets]
        return None if all(part is None for part in parts) else Node(_Concatenation(dataset, parts))
    kind = _KINDS.get(name_in("torchvision.datasets", dataset) or "")
    if kind is None or not (is_unpatched(dataset) and kind.reads(dataset)) or dataset.transform is None:
        return None
    transform = DatasetTransform(_SCHEMA, dataset)
    return Node(kind(dataset, transform), (transform, AsPair(_SCHEMA))) if transform.fusion.fused_names else None


def is_still_native(source: SourceBase) -> bool:
    """Whether what `node_of` made still gives the dataset's own samples. A script may patch the dataset later."""
    if isinstance(source, NativeDataset):
        return is_unpatched(source.dataset) and source.reads(source.dataset)
    return isinstance(source, _Wrapper) and source.is_current()


class NativeDataset(Source):
    """One of torchvision's datasets, without its transform."""

    small = True

    def __init__(self, dataset: Any, transform: DatasetTransform) -> None:
        self.dataset = dataset
        self._transform = transform

    def runs_user_code(self) -> bool:
        return self.dataset.target_transform is not None or self._transform.runs_user_code()

    @staticmethod
    @abstractmethod
    def reads(dataset: Any) -> bool:
        """Whether the dataset is still as its class makes it."""

    @abstractmethod
    def _columns(self, indices: Ints) -> Columns: ...

    def __len__(self) -> int:
        return len(self.dataset)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        chunk = Chunk(self._columns(indices), keys)
        if self.dataset.target_transform is not None and context.wants(LABEL):
            targets = chunk.each(partial(call_user_code, self.dataset.target_transform), chunk.columns[LABEL])
            chunk.columns[LABEL] = Objects(targets)
        return chunk

    def _info(self) -> Info:
        return Info(f"Pipe({type(self.dataset).__name__})", _SCHEMA, small=self.small)

    def fingerprint(self) -> str:
        return digest(len(self))  # as for any other dataset; checkpoints hold it


class _Folder(NativeDataset):
    small = False

    def __init__(self, dataset: Any, transform: DatasetTransform) -> None:
        super().__init__(dataset, transform)
        self._decoder = ImageDecoder.native(DecodeOptions(exif=False, clip=True))

    @staticmethod
    def reads(dataset: Any) -> bool:
        torchvision = sys.modules["torchvision"]
        folder = torchvision.datasets.folder
        by_default = dataset.loader is folder.default_loader and torchvision.get_image_backend() == "PIL"
        is_own = all(is_defined_in(it, folder.__name__) for it in (dataset.loader, folder.pil_loader))
        return is_own and (by_default or dataset.loader is folder.pil_loader)

    def _columns(self, indices: Ints) -> Columns:
        samples = list(map(self.dataset.samples.__getitem__, indices.tolist()))
        paths = [os.fsdecode(path) for path, _ in samples]
        images = Files.images(Ranges.whole(paths, span(0, len(paths))), self._decoder)
        return {KEY: Objects(paths), IMAGE: images, LABEL: Objects([target for _, target in samples])}


class _Cifar(NativeDataset):
    @staticmethod
    def reads(dataset: Any) -> bool:
        data = dataset.data
        return isinstance(data, np.ndarray) and data.dtype == np.uint8 and data.shape[3:] == (3,)

    def _columns(self, indices: Ints) -> Columns:
        images = Arrays(self.dataset.data.transpose(0, 3, 1, 2), indices)
        return {IMAGE: images, LABEL: Objects(list(map(self.dataset.targets.__getitem__, indices.tolist())))}


class _Mnist(NativeDataset):
    @staticmethod
    def reads(dataset: Any) -> bool:
        data = dataset.data
        return isinstance(data, torch.Tensor) and data.dtype == torch.uint8 and data.is_cpu and data.ndim == 3

    def _columns(self, indices: Ints) -> Columns:
        targets = _pick(self.dataset.targets, indices)
        if targets.ndim == 2 and self.dataset.compat:  # QMNIST has eight numbers for each image
            targets = targets[:, 0]
        labels = Arrays(targets.astype(np.int64), span(0, len(targets)), owned=True)
        return {IMAGE: Arrays(self.dataset.data.numpy()[:, None], indices), LABEL: labels}


_KINDS: dict[str, type[NativeDataset]] = {
    **dict.fromkeys(["ImageFolder", "DatasetFolder", "ImageNet"], _Folder),
    **dict.fromkeys(["CIFAR10", "CIFAR100"], _Cifar),
    **dict.fromkeys(["MNIST", "FashionMNIST", "KMNIST", "EMNIST", "QMNIST"], _Mnist),
}


def _pick(values: Any, indices: Ints) -> Any:
    """Some items of a tensor, an array or any other sequence of numbers, as an array."""
    if isinstance(values, torch.Tensor):
        values = values.numpy(force=True)
    return values[indices] if isinstance(values, np.ndarray) else np.array([values[i] for i in indices.tolist()])


class _Wrapper(Gather):
    def __init__(self, dataset: Any, *parts: Any) -> None:
        super().__init__(*parts)
        self._dataset = dataset

    def is_current(self) -> bool:
        parts = (node.source for node in self.nodes)
        return is_unpatched(self._dataset) and all(type(part) is Indexable or is_still_native(part) for part in parts)

    def __len__(self) -> int:
        return len(self._dataset)

    def _info(self) -> Info:
        return joined_info(f"Pipe({type(self._dataset).__name__})", self.nodes)

    def fingerprint(self) -> str:
        return digest(len(self))


class _Subset(_Wrapper):
    def locate(self, indices: Ints) -> tuple[None, Ints]:
        chosen, count = _pick(self._dataset.indices, indices).astype(np.int64), len(self.nodes[0])
        outside = (chosen < -count) | (chosen >= count)
        if np.count_nonzero(outside):
            raise IndexError(f"the Subset has the index {chosen[outside][0]}, but its dataset has {count} samples")
        return None, chosen % count


class _Concatenation(_Wrapper):
    def __init__(self, dataset: Any, parts: list[Node | None]) -> None:
        as_they_are = (Indexable(part, f"Pipe({type(part).__name__})") for part in dataset.datasets)
        super().__init__(
            dataset, *(other if part is None else part for part, other in zip(parts, as_they_are, strict=True))
        )

    def locate(self, indices: Ints) -> tuple[Ints, Ints]:
        edges = np.array([0, *self._dataset.cumulative_sizes])
        owners = edges.searchsorted(indices, side="right") - 1
        return owners, indices - edges[owners]
