"""Small sets of digits, each in a format of its own: USPS, Semeion and SVHN."""

from __future__ import annotations

import bz2
from typing import ClassVar

import numpy as np

from pixelpipe.datasets.builtin.base import Published, only_lines, only_stream, read_mat
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.formats.text import lines
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.storage.streams import read_all


class Usps(Published):
    digits = True

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        data = read_all(only_stream(files[0]))
        data = bz2.decompress(data) if data.startswith(b"BZh") else data
        rows = [line.replace(":", " ").split() for line in lines(data, self.name)]
        values = np.zeros((len(rows), 256), np.float32)  # LIBSVM's form may leave zeros out
        for pixels, row in zip(values, rows, strict=True):
            pixels[np.array(row[1::2], np.int64) - 1] = row[2::2]
        images = ((values + 1) / 2 * 255).astype(np.uint8).reshape(-1, 1, 16, 16)
        return Pipe({"image": images, "label": np.array([int(row[0]) - 1 for row in rows], np.int64)})


class Semeion(Published):
    digits = True
    options: ClassVar = {}

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        table = np.loadtxt(only_lines(files[0]), ndmin=2)
        images = (table[:, :256] * 255).astype(np.uint8).reshape(-1, 1, 16, 16)
        return Pipe({"image": images, "label": table[:, 256:].argmax(1)})


class Svhn(Published):
    digits = True
    options: ClassVar = {"split": ("train", "test", "extra")}

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        mat = read_mat(only_stream(files[0]))
        labels = mat["y"].ravel().astype(np.int64) % 10  # 10 stands for the digit 0
        return Pipe({"image": mat["X"].transpose(3, 2, 0, 1), "label": labels})
