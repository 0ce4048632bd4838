"""Food-101. Its training labels are noisy by design."""

from __future__ import annotations

import json

from pixelpipe.datasets.builtin.base import Published, labelled
from pixelpipe.datasets.files import by_name
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.pipes.pipe import Pipe


class Food101(Published):
    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        members = by_name(files[0], lambda name: name.removeprefix("food-101/").removeprefix("images/"))
        dishes = json.loads(members.read(f"meta/{config.split}.json"))
        names = [f"{stem}.jpg" for stems in dishes.values() for stem in stems]
        return labelled(members, names, self.labels_of(dish for dish, stems in dishes.items() for _ in stems))
