"""ImageNet (ILSVRC 2012) and Imagenette. A label is the place of the class's WordNet id in sorted order."""

from __future__ import annotations

import csv
import posixpath
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from pixelpipe.datasets.builtin.base import Published, labelled, read_mat
from pixelpipe.datasets.catalog import listed_categories
from pixelpipe.datasets.files import by_name, member_names
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.datasets.resources import DatasetFolder, ManualResource, OnlineResource
from pixelpipe.errors import SampleError
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.files.tree import FileIndex

_JPEG = (".jpeg", ".jpg")
_KAGGLE_LABELS = "LOC_val_solution.csv"


class _Synsets(Published):
    def categories(self) -> Sequence[str]:
        return [line.split("\t")[1] for line in listed_categories(self.name)]

    @cached_property
    def wnids(self) -> list[str]:
        return [line.split("\t")[0] for line in listed_categories(self.name)]


class Imagenette(_Synsets):
    options: ClassVar = {"split": ("train", "val"), "size": ("full", "320px", "160px")}

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        members = by_name(files[0], lambda name: name.partition("/")[2])
        names = members.names(f"{config.split}/", _JPEG)
        return labelled(members, names, self.labels_of((name.split("/")[1] for name in names), self.wnids))


class Imagenet(_Synsets):
    options: ClassVar = {"split": ("train", "val", "test")}

    def resources(self, config: DatasetConfig) -> list[OnlineResource]:
        resources = super().resources(config)
        if config.split == "val":
            resources[1] = _Devkit(resources[1], resources[0])
        return resources

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        if config.split == "train":
            return _train_members(files[0]).map(_TrainSample(self.wnids))
        members = by_name(files[0], posixpath.basename)
        names = members.names(f"ILSVRC2012_{config.split}_", _JPEG)
        if config.split == "test":
            return Pipe({"__key__": names, "image": members.column(names)})
        if not len(files[1]):
            folders = {path.name: path.parent.name for path in map(Path, by_name(files[0]).names())}
            wnids = [folders[name] for name in names]
        elif _KAGGLE_LABELS in (devkit := by_name(files[1], posixpath.basename)):
            wnids = _solution(devkit.lines(_KAGGLE_LABELS), names)
        else:
            truth = _ground_truth(devkit)
            wnids = [truth[int(name.split("_")[2][:8]) - 1] for name in names]
        return labelled(members, names, self.labels_of(wnids, self.wnids))


def _train_members(members: Pipe) -> Pipe:
    if len(members) and ".tar/" in members[len(members) // 2][0]:
        return members  # the publisher's tar of tars holds only images, so its 1.3 million names are not looked at
    if loose := members.subset([row for row, name in member_names(members) if name.lower().endswith(_JPEG)]):
        return loose
    tars = [row for row, name in member_names(members) if name.lower().endswith(".tar")]
    images = members.subset(tars).members()  # only the outer tar was extracted
    rows = {name: row for row, name in member_names(images) if name.lower().endswith(_JPEG)}
    return images.subset([rows[name] for name in sorted(rows)])


class _TrainSample:
    """A file's name starts with its class, whether it lies in a tar or a folder."""

    def __init__(self, wnids: list[str]) -> None:
        self.labels = {wnid: label for label, wnid in enumerate(wnids)}

    def __call__(self, member: tuple[str, object]) -> dict[str, object]:
        name = member[0].rpartition("/")[2]
        wnid = name[:9]
        if wnid not in self.labels:
            raise SampleError(f"{member[0]} is not named for one of ImageNet's classes; move it out of this copy")
        return {"__key__": f"{wnid}/{name}", "image": member[1], "label": self.labels[wnid]}


def _ground_truth(devkit: FileIndex) -> list[str]:
    """The WordNet id of each validation image. The devkit numbers classes in an order of its own."""
    synsets = read_mat(devkit.stream("meta.mat"), squeeze_me=True)["synsets"]
    wnids = {int(synset[0]): str(synset[1]) for synset in synsets}
    return [wnids[int(line)] for line in devkit.lines("ILSVRC2012_validation_ground_truth.txt")]


def _solution(lines: list[str], names: list[str]) -> list[str]:
    """The WordNet id of each image, from Kaggle's rows of a name, and then an id and a box for each object."""
    wnids = {row[0]: row[1].strip()[:9] for row in csv.reader(lines) if len(row) > 1}
    for name in (name for name in names if name.rpartition(".")[0] not in wnids):
        raise ValueError(f"{_KAGGLE_LABELS} has no row for {name}; the copy is incomplete, so restore it")
    return [wnids[name.rpartition(".")[0]] for name in names]


class _Devkit(ManualResource):
    """The validation labels: ImageNet's devkit, or the table that Kaggle's copy has in its place. Where the images
    were sorted into a folder for each class, it is not needed, and gives an empty pipe."""

    def __init__(self, devkit: OnlineResource, images: OnlineResource) -> None:
        vars(self).update(vars(devkit))
        self._images = images

    def _class_folders(self, store: DatasetFolder) -> Path | None:
        images = self._images._find(store)
        if images is None or images.is_file() or any(images.glob("ILSVRC2012_val_*")):
            return None
        return images if any(re.fullmatch(r"n\d{8}", folder.name) for folder in images.iterdir()) else None

    def _find(self, store: DatasetFolder) -> Path | None:
        return self._class_folders(store) or super()._find(store) or self._kaggle_labels(store)

    def _kaggle_labels(self, store: DatasetFolder) -> Path | None:
        images = self._images._find(store)
        folders = [store.root, *(images.parents[:4] if images else ())]  # they are in ILSVRC/Data/CLS-LOC/val
        return next(filter(Path.is_file, (folder / _KAGGLE_LABELS for folder in folders)), None)

    def _open(self, store: DatasetFolder, verify: bool) -> Pipe:
        if self._class_folders(store):
            return Pipe([])
        return super()._open(store, verify)
