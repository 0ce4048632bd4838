"""The German Traffic Sign Recognition Benchmark: PPM images, each with the box of its sign."""

from __future__ import annotations

import csv
import posixpath

import numpy as np

from pixelpipe.datasets.builtin.base import Published, labelled
from pixelpipe.datasets.files import by_name
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.files.tree import FileIndex

_CORNERS = ("Roi.X1", "Roi.Y1", "Roi.X2", "Roi.Y2")


class Gtsrb(Published):
    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        if config.split == "train":
            images = by_name(files[0], lambda name: name.removeprefix("GTSRB/Training/"))
            rows = {
                f"{folder}/{row['Filename']}": row  # names repeat across classes
                for folder in self.info.categories
                for row in _rows(images, f"{folder}/GT-{folder}.csv")
            }
        else:
            images = by_name(files[0], posixpath.basename)
            rows = {row["Filename"]: row for row in _rows(by_name(files[1]), "GT-final_test.csv")}
        names = sorted(rows)
        labels = np.array([rows[name]["ClassId"] for name in names], np.int64)
        boxes = np.array([[rows[name][corner] for corner in _CORNERS] for name in names], np.float32)
        columns = {"boxes": boxes[:, None], "labels": labels[:, None]}
        if config.split == "train":  # a track's frames show one sign, so a fair split keeps them together
            columns["track"] = np.unique([name.rpartition("_")[0] for name in names], return_inverse=True)[1]
        return labelled(images, names, labels, **columns)


def _rows(files: FileIndex, name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(files.lines(name), delimiter=";"))
