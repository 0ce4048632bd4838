"""COCO 2014 and 2017. A label is the publisher's category id."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from pixelpipe.datasets.annotated import clipped
from pixelpipe.datasets.builtin.base import Published
from pixelpipe.datasets.coco import coco_samples, open_coco
from pixelpipe.datasets.files import ByName
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.files.sizes import Recorded

# The smallest file lists the images where no annotations are wanted.
_FILES = {"instances": "instances", "keypoints": "person_keypoints", "captions": "captions", None: "captions"}


class Coco(Published):
    options: ClassVar[Mapping[str, Sequence[Any]]] = {
        "split": ("train", "val", "test"),
        "year": ("2017", "2014"),
        "annotations": tuple(_FILES),
    }

    def make_config(self, **options: Any) -> DatasetConfig:
        config = super().make_config(**options)
        if config.split != "test":
            return config
        if "annotations" in options and config.annotations is not None:
            raise ValueError(f"coco's test split has no {config.annotations}; drop annotations=, or use split='val'")
        return DatasetConfig(config, annotations=None)

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        annotations, images = (ByName(members, posixpath.basename) for members in files)
        kind = "image_info" if config.split == "test" else _FILES[config.annotations]
        name = f"{kind}_{config.split}{config.year}.json"
        coco = open_coco(annotations.stream(name))
        if config.annotations is None:
            coco = dataclasses.replace(coco, annotations={})
        elif "boxes" in coco.annotations:
            coco.annotations["boxes"], _ = clipped(coco.annotations["boxes"], coco.starts, coco.sizes)
        return coco_samples(coco, Recorded(images.streams(coco.file_names), coco.sizes), self.info.categories)
