"""The MNIST family: 28×28 grey images in IDX files."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from pixelpipe.datasets.builtin.base import Published, only_stream
from pixelpipe.datasets.catalog import listed_categories
from pixelpipe.datasets.files import by_name
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.formats.idx import read_idx, read_image_file, read_label_file
from pixelpipe.pipes.pipe import Pipe


class Mnist(Published):
    def categories(self) -> Sequence[str] | int:
        return 10 if self.name == "mnist" else listed_categories(self.name)

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        images, labels = map(only_stream, files)
        return Pipe({"image": read_image_file(images).numpy()[:, None], "label": read_label_file(labels).numpy()})


class Emnist(Published):
    options: ClassVar = {
        "split": ("train", "test"),
        "image_set": ("balanced", "bymerge", "byclass", "letters", "digits", "mnist"),
    }

    def categories(self, image_set: str = "balanced") -> Sequence[str]:
        if image_set in ("digits", "mnist"):
            return tuple("0123456789")
        return listed_categories("emnist-" + image_set.replace("bymerge", "balanced"))

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        members = by_name(files[0], lambda name: posixpath.basename(name).removesuffix(".gz"))
        start = f"emnist-{config.image_set}-{config.split}"
        images = read_image_file(members.stream(f"{start}-images-idx3-ubyte")).numpy()
        labels = read_label_file(members.stream(f"{start}-labels-idx1-ubyte")).numpy()
        upright = images.swapaxes(1, 2)[:, None]  # every set is stored transposed
        first_label = 1 if config.image_set == "letters" else 0
        return Pipe({"image": upright, "label": labels - first_label}, categories=self.categories(config.image_set))


_PARTS = ("train", "test", "test10k", "test50k", "test60k", "nist")
_ROWS = {"test10k": slice(10_000), "test50k": slice(10_000, None)}
_COLUMNS = (
    "label",
    "nist_hsf_series",
    "nist_writer_id",
    "digit_index",
    "nist_label",
    "global_digit_index",
    "duplicate",
    "unused",
)


class Qmnist(Published):
    digits = True
    options: ClassVar = {
        "split": _PARTS,
        "what": (None, *_PARTS),
        "train": (None, True, False),
        "compat": (True, False),
    }

    def make_config(self, **options: object) -> DatasetConfig:
        """`what`, `split` and `train` must agree. "test" and `train=False` agree with any part of the test set."""
        config = super().make_config(**options)
        given = {option: config[option] for option in ("what", "split", "train") if options.get(option) is not None}
        parts = {{True: "train", False: "test"}.get(value, value) for value in given.values()}
        if any(part != "test" and part.startswith("test") for part in parts):
            parts.discard("test")
        if len(parts) > 1:
            said = " and ".join(f"{option}={value!r}" for option, value in given.items())
            raise ValueError(f"qmnist was given {said}, which conflict; give only one of them")
        part = parts.pop() if parts else "train"
        return DatasetConfig(config, split=part, what=part)

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        images, labels = map(only_stream, files)
        table = read_idx(labels).numpy().astype(np.int64)
        columns = {"image": read_image_file(images).numpy()[:, None], **dict(zip(_COLUMNS, table.T, strict=True))}
        if not config.compat:
            columns["label"] = table
        samples = Pipe(columns)
        return samples.subset(range(len(samples))[_ROWS[config.split]]) if config.split in _ROWS else samples
