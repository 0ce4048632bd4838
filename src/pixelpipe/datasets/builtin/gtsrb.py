"""The German Traffic Sign Recognition Benchmark: PPM images, each with the box of its sign."""

from __future__ import annotations

import csv
import posixpath
from typing import Any

import numpy as np

from pixelpipe.datasets.builtin.base import Published, labelled
from pixelpipe.datasets.files import ByName, lines
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.pipes.pipe import Pipe

_CORNERS = ("Roi.X1", "Roi.Y1", "Roi.X2", "Roi.Y2")


class Gtsrb(Published):
    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        if config.split == "train":
            images = ByName(files[0], lambda name: name.removeprefix("GTSRB/Training/"))
            tables = [images.stream(f"{folder}/GT-{folder}.csv") for folder in self.info.categories]
            rows = {
                f"{folder}/{row['Filename']}": row  # names repeat across classes
                for folder, table in zip(self.info.categories, tables, strict=True)
                for row in _rows(table)
            }
        else:
            images = ByName(files[0], posixpath.basename)
            rows = {row["Filename"]: row for row in _rows(ByName(files[1]).stream("GT-final_test.csv"))}
        names = sorted(rows)
        labels = np.array([rows[name]["ClassId"] for name in names], np.int64)
        boxes = np.array([[rows[name][corner] for corner in _CORNERS] for name in names], np.float32)
        columns: dict[str, Any] = {"boxes": boxes[:, None], "labels": labels[:, None]}
        if config.split == "train":  # a track's frames show one sign, so a fair split keeps them together
            columns["track"] = np.unique([name.rpartition("_")[0] for name in names], return_inverse=True)[1]
        return labelled(images, names, labels, **columns)


def _rows(table: Any) -> list[dict[str, str]]:
    return list(csv.DictReader(lines(table), delimiter=";"))
