"""STL-10: raw 96×96 pixels, which are mapped from the disk and never read whole."""

from __future__ import annotations

import posixpath
from typing import ClassVar

import numpy as np

from pixelpipe.datasets.builtin.base import Published
from pixelpipe.datasets.files import by_name
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.files.tree import FileIndex
from pixelpipe.storage.streams import FileSlice


class Stl10(Published):
    options: ClassVar = {
        "split": ("train", "test", "unlabeled", "train+unlabeled"),
        "fold": (None, *range(10)),
    }

    def make_config(self, **options: object) -> DatasetConfig:
        config = super().make_config(**options)
        if config.fold is not None and "train" not in config.split:
            raise ValueError(f"stl10's folds choose among the train images, so drop fold= for split={config.split!r}")
        return config

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        members = by_name(files[0], posixpath.basename)
        first, *rest = (_part(members, part, config.fold) for part in config.split.split("+"))
        return sum(rest, first)


def _part(members: FileIndex, part: str, fold: int | None) -> Pipe:
    pixels = members.stream(f"{part}_X.bin")
    if not isinstance(pixels, FileSlice):
        raise ValueError(f"{pixels.name} is compressed, so it cannot be mapped: extract it, or use the publisher's tar")
    count, excess = divmod(pixels.length(), 3 * 96 * 96)
    if excess or not count:
        raise ValueError(f"{pixels.name} holds {pixels.length()} bytes, not a whole number of images; fetch it again")
    columns_first = np.memmap(pixels.file, np.uint8, "r", pixels.offset, (count, 3, 96, 96))
    if part == "unlabeled":
        labels = np.full(count, -1, np.int64)
    else:
        labels = np.frombuffer(members.read(f"{part}_y.bin"), np.uint8).astype(np.int64) - 1
    keys = [f"{part}/{row}" for row in range(count)]
    samples = Pipe({"__key__": keys, "image": columns_first.swapaxes(2, 3), "label": labels})
    if part == "train" and fold is not None:
        return samples.subset([int(row) for row in members.lines("fold_indices.txt")[fold].split()])
    return samples
