"""COCO 2014 and 2017. A label is the publisher's category id."""

from __future__ import annotations

import posixpath
from dataclasses import replace
from typing import ClassVar

from pixelpipe.datasets.builtin.base import Published
from pixelpipe.datasets.files import by_name
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.coco import open_coco

# The smallest file lists the images where no annotations are wanted.
_FILES = {"instances": "instances", "keypoints": "person_keypoints", "captions": "captions", None: "captions"}


class Coco(Published):
    options: ClassVar = {
        "split": ("train", "val", "test"),
        "year": ("2017", "2014"),
        "annotations": tuple(_FILES),
    }

    def make_config(self, **options: object) -> DatasetConfig:
        config = super().make_config(**options)
        if config.split != "test":
            return config
        if "annotations" in options and config.annotations is not None:
            raise ValueError(f"coco's test split has no {config.annotations}; drop annotations=, or use split='val'")
        return DatasetConfig(config, annotations=None)

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        annotations, images = (by_name(members, posixpath.basename) for members in files)
        kind = "image_info" if config.split == "test" else _FILES[config.annotations]
        name = f"{kind}_{config.split}{config.year}.json"
        coco = open_coco(annotations.stream(name))
        if config.annotations is None:
            coco.objects = replace(coco.objects, fields={}, outlines=None)
        return Pipe(coco.samples(images.take(coco.keys), coco.objects.sizes), categories=self.info.categories)
