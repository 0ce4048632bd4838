"""Pascal VOC 2007 to 2012, for detection and for segmentation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from pixelpipe.datasets.builtin.base import Published
from pixelpipe.datasets.files import ByName
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.datasets.voc import SPLIT_FOLDERS, VocTree
from pixelpipe.pipes.pipe import Pipe


class Voc(Published):
    options: ClassVar[Mapping[str, Sequence[Any]]] = {
        "split": ("train", "val", "trainval", "test"),
        "year": ("2012", "2011", "2010", "2009", "2008", "2007"),
        "task": tuple(SPLIT_FOLDERS),
    }

    def make_config(self, **options: Any) -> DatasetConfig:
        config = super().make_config(**options)
        if config.split == "test" and config.year != "2007":
            raise ValueError(f"voc {config.year} has no public test split; use year='2007', or split='val'")
        return config

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        tree = VocTree(ByName(files[0]), f"voc {config.year}")
        return tree.samples(tree.ids(config.task, config.split), config.task, self.info.categories)
