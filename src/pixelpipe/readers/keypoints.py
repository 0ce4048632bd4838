"""Keypoints that come in left and right pairs, which flips swap."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pixelpipe.fields import MIRRORED
from pixelpipe.sources.base import Info
from pixelpipe.sources.tables.columns import ColumnSource

_LEFT = re.compile(r"left|(?<![a-z])l|l(?![a-z])")  # as in left_eye, LEye, eye_l and frontL


class KeypointSource(ColumnSource):
    """Columns whose keypoints are `mirrored` as `mirror_text` says. `kinds` declares those of other fields."""

    def __init__(self, columns: Mapping[str, object], name: str | None, mirrored: str, **kinds: str) -> None:
        super().__init__(columns, name)
        self.declared = {**kinds, MIRRORED: mirrored}

    def _info(self) -> Info:
        info = super()._info()
        return replace(info, schema=info.schema.declaring(self.declared))


def mirror_order(names: Sequence[str], count: int) -> list[int]:
    """For each of `count` keypoints, the one that has its name but for left and right, or else itself."""
    places = {name.strip().casefold(): place for place, name in enumerate(names[:count])}
    order = list(range(count))
    for name, place in places.items():
        for match in _LEFT.finditer(name):
            other = places.get(name[: match.start()] + ("right" if match[0] == "left" else "r") + name[match.end() :])
            if other is not None and (order[place], order[other]) == (place, other):
                order[place], order[other] = other, place
    return order
