"""CelebA's aligned faces. Its categories name the 40 attributes."""

from __future__ import annotations

import posixpath
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from pixelpipe.datasets.builtin.base import Published, only_lines, only_stream
from pixelpipe.datasets.files import by_name
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.keypoints import KeypointSource
from pixelpipe.transforms.mirroring import mirror_text

_SPLITS = ("train", "val", "test")
_MIRRORED = (1, 0, 2, 4, 3)  # of the eyes, the nose and the corners of the mouth


class Celeba(Published):
    options: ClassVar = {"split": (*_SPLITS, "all")}

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        images, attributes, identities, boxes, landmarks, partition = files
        splits = {name: _SPLITS[int(number)] for name, number in _rows(partition).items()}
        names = [name for name, split in splits.items() if config.split in (split, "all")]
        points = _table(landmarks, names).reshape(-1, 1, 5, 2)
        corner, size = np.split(_table(boxes, names), 2, axis=1)
        columns = {
            "__key__": names,
            "image": by_name(images, posixpath.basename).column(names),
            "attributes": _table(attributes, names) > 0,
            "identity": _table(identities, names)[:, 0].astype(np.int64),
            "keypoints": np.concatenate([points, np.full_like(points[..., :1], 2)], axis=-1, dtype=np.float32),
            # Not `boxes`: it locates the face in the uncropped photo, so no transform may move it.
            "uncropped_box": np.hstack([corner, corner + size]).astype(np.float32),
        }
        return Pipe(KeypointSource(columns, None, mirror_text([_MIRRORED]), uncropped_box="value"))


def _rows(file: Pipe) -> dict[str, str]:
    """Image name -> the rest of its line. Some files start with a count and a header, which name no image."""
    rows = (line.partition(" ") for line in only_lines(file))
    return {name: values for name, _, values in rows if name.endswith(".jpg")}


def _table(file: Pipe, names: list[str]) -> NDArray[np.int32]:
    rows = _rows(file)
    try:
        return np.loadtxt([rows[name] for name in names], np.int32, ndmin=2)
    except KeyError as error:
        raise ValueError(f"{only_stream(file).name} has no line for {error}; fetch it again") from None
