"""EuroSAT: 64×64 satellite images of land use, in their visible bands."""

from __future__ import annotations

from typing import ClassVar

from pixelpipe.datasets.builtin.base import Published, labelled
from pixelpipe.datasets.files import by_name
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.pipes.pipe import Pipe


class Eurosat(Published):
    options: ClassVar = {}

    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        members = by_name(files[0])
        names = members.names("2750/", ".jpg")
        return labelled(members, names, self.labels_of(name.split("/")[1] for name in names))
