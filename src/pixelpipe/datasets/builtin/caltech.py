"""Caltech 101, with a box and an outline for each image, and Caltech 256."""

from __future__ import annotations

import io
import re
from typing import ClassVar

import numpy as np
import torch

from pixelpipe.chunks.columns import Ragged
from pixelpipe.datasets.builtin.base import Published, labelled, read_mat
from pixelpipe.datasets.files import by_name
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.formats.archive import index_archive
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.files.tree import FileIndex, Tree
from pixelpipe.storage.progress import progress

_ANNOTATION_FOLDERS = {
    "Faces": "Faces_2",
    "Faces_easy": "Faces_3",
    "Motorbikes": "Motorbikes_16",
    "airplanes": "Airplanes_Side_2",
}


class Caltech101(Published):
    options: ClassVar = {}

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        outer = by_name(files[0], lambda name: name.removeprefix("caltech-101/"))
        images, annotations = (_inner(outer, name) for name in ("101_ObjectCategories.tar.gz", "Annotations.tar"))
        names = [name for name in images.names("101_ObjectCategories/", ".jpg") if "/BACKGROUND_Google/" not in name]
        labels = np.array(self.labels_of(name.split("/")[1] for name in names), np.int64)
        if not annotations.names("Annotations/"):  # torchvision keeps the images alone
            return labelled(images, names, labels)

        boxes, outlines = [], []
        with progress("Reading Caltech 101's annotations", len(names)) as advance:
            for name in names:
                _, folder, file = name.split("/")
                number = re.sub(r"\D", "", file)
                path = f"Annotations/{_ANNOTATION_FOLDERS.get(folder, folder)}/annotation_{number}.mat"
                mat = read_mat(io.BytesIO(annotations.read(path)))
                top, bottom, left, right = mat["box_coord"].ravel().tolist()
                boxes.append((left, top, right, bottom))
                points = mat["obj_contour"].T.reshape(-1, 2)
                outlines.append(np.column_stack([points + np.array([left, top]), np.full(len(points), 2)]))
                advance(1)
        keypoints = Ragged(np.concatenate(outlines, dtype=np.float32), np.cumsum([0, *map(len, outlines)]))
        boxed = {"boxes": np.array(boxes, np.float32)[:, None], "labels": labels[:, None], "keypoints": keypoints}
        return labelled(images, names, labels, **boxed).map(_of_one_object, field="keypoints")


def _inner(outer: FileIndex, archive: str) -> FileIndex:
    """The zip holds two tars, which an extracted copy may or may not have unpacked."""
    if archive not in outer or outer.names(archive.partition(".")[0] + "/"):
        return outer
    index = index_archive(outer.stream(archive))
    return FileIndex(Tree.of_archive(index.name, index))


def _of_one_object(points: torch.Tensor) -> torch.Tensor:
    return points[None]


class Caltech256(Published):
    options: ClassVar = {}

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        members = by_name(files[0])
        names = members.names("256_ObjectCategories/", ".jpg")
        return labelled(members, names, [int(name.split("/")[1][:3]) - 1 for name in names])
