"""The classification sets of Oxford's Visual Geometry Group: textures, aircraft, flowers and pets."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from pixelpipe.datasets.builtin.base import Published, labelled, only_stream, read_mat
from pixelpipe.datasets.files import by_name
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.voc import read_voc
from pixelpipe.sources.objects import ObjectTable, Values


class Dtd(Published):
    options: ClassVar = {"split": ("train", "val", "test"), "fold": range(1, 11)}

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        members = by_name(files[0], lambda name: name.removeprefix("dtd/").removeprefix("images/"))
        names = members.lines(f"labels/{config.split}{config.fold}.txt")
        joint = {name: words for name, *words in map(str.split, members.lines("labels/labels_joint_anno.txt"))}
        attributes = np.zeros((len(names), len(self.info.categories)), bool)
        for row, name in zip(attributes, names, strict=True):
            row[self.labels_of(joint.get(name, ()))] = True
        return labelled(members, names, self.labels_of(name.split("/")[0] for name in names), attributes=attributes)


_LEVELS = {"variant": "variants.txt", "family": "families.txt", "manufacturer": "manufacturers.txt"}


class FgvcAircraft(Published):
    options: ClassVar = {
        "split": ("train", "val", "trainval", "test"),
        "annotation_level": tuple(_LEVELS),
    }

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        members = by_name(files[0], lambda name: name.removeprefix("fgvc-aircraft-2013b/data/"))
        categories = members.lines(_LEVELS[config.annotation_level])
        rows = [line.split(" ", 1) for line in members.lines(f"images_{config.annotation_level}_{config.split}.txt")]
        labels = self.labels_of((name for _, name in rows), categories)
        return Pipe(labelled(members, [f"images/{image}.jpg" for image, _ in rows], labels), categories=categories)


_SETS = {"train": "trnid", "val": "valid", "test": "tstid"}


class Flowers102(Published):
    options: ClassVar = {"split": tuple(_SETS)}

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        labels = read_mat(only_stream(files[1]))["labels"].ravel().astype(np.int64)
        numbers = read_mat(only_stream(files[2]))[_SETS[config.split]].ravel().astype(np.int64)
        return labelled(
            by_name(files[0]), [f"jpg/image_{number:05}.jpg" for number in numbers], labels[numbers - 1] - 1
        )


class OxfordPets(Published):
    options: ClassVar = {"split": ("trainval", "test")}

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        annotations = by_name(files[1], lambda name: name.removeprefix("annotations/"))
        rows = [line.split() for line in annotations.lines(f"{config.split}.txt")]
        stems = [row[0] for row in rows]
        labels, species = (np.array([row[column] for row in rows], np.int64) - 1 for column in (1, 2))
        heads = [
            [head.box for head in read_voc(annotations.read(name), name).objects] if name in annotations else []
            for name in (f"xmls/{stem}.xml" for stem in stems)
        ]
        counts = list(map(len, heads))
        fields: dict[str, Values] = {"boxes": [box for own in heads for box in own], "labels": labels.repeat(counts)}
        return labelled(
            by_name(files[0]),
            [f"images/{stem}.jpg" for stem in stems],
            labels,
            species=species,
            segmentation=annotations.column(f"trimaps/{stem}.png" for stem in stems),
            **ObjectTable.of(counts, fields, stems.__getitem__).columns(),
        )
