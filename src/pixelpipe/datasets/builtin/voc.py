"""Pascal VOC 2007 to 2012, for detection and for segmentation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from pixelpipe.datasets.builtin.base import Published
from pixelpipe.datasets.files import by_name
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.voc import CLASSES, SPLIT_FOLDERS, VocLayout
from pixelpipe.sources.files.tree import TreeFiles


class Voc(Published):
    options: ClassVar = {
        "split": ("train", "val", "trainval", "test"),
        "year": ("2012", "2011", "2010", "2009", "2008", "2007"),
        "task": tuple(SPLIT_FOLDERS),
    }

    def categories(self) -> Sequence[str]:
        return CLASSES

    def make_config(self, **options: object) -> DatasetConfig:
        config = super().make_config(**options)
        if config.split == "test" and config.year != "2007":
            raise ValueError(f"voc {config.year} has no public test split; use year='2007', or split='val'")
        return config

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        layout = VocLayout(by_name(files[0]), f"voc {config.year}")
        ids = layout.ids(config.task, config.split)
        images, annotations = layout.images(ids), layout.parse(ids, config.task, CLASSES)
        masks = {"segmentation": TreeFiles(layout.masks(ids))} if config.task == "segmentation" else {}
        return annotations.samples(images, annotations.objects.sizes, None, **masks)
