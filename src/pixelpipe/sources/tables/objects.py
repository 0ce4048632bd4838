"""The `objects` column of a detection dataset, as boxes, labels and other fields of each object."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from pixelpipe.chunks.columns import Column, Objects
from pixelpipe.errors import SampleError
from pixelpipe.sources.tables.forms import Form
from pixelpipe.sources.tables.rows import Rows
from pixelpipe.storage.terminal import warn

BOX_FORMATS = ("xywh", "xyxy")
_ENOUGH_BOXES = 20


class Annotations(Form):
    """`members` maps each key of an object to its field, and to its dtype, or None if it is not a number.

    A row is a dict of lists or a list of dicts. With no `box_format`, boxes are taken to be COCO's, and doubted.
    """

    def __init__(self, column: str, members: Mapping[str, tuple[str, Any]], box_format: str | None) -> None:
        super().__init__(column)
        self.fields = [field for field, _ in members.values()]
        self._members = members
        self._corners = box_format == "xyxy"
        self._doubting, self._like_corners = box_format is None, 0

    def read(self, rows: Rows, errors: dict[int, Exception]) -> Sequence[Column]:
        samples = []
        for item, objects in enumerate(self.values(rows)):
            try:
                samples.append(self._fields_of(objects))
            except ValueError as error:
                errors[item] = SampleError(f"{rows.where(self.column, item)}: {error}")
                samples.append([None] * len(self.fields))
        if self._doubting and self._like_corners >= _ENOUGH_BOXES:
            self._doubting = False
            warn(
                f"the boxes of {rows.parts[0].name} are read as (x, y, width, height), but look like two corners: "
                'pass box_format="xyxy" to pp.parquet if they are, or "xywh" if they are not'
            )
        return [Objects([sample[place] for sample in samples]) for place in range(len(self.fields))]

    def _fields_of(self, objects: Any) -> list[Any]:
        if isinstance(objects, dict):
            lists = [objects[key] or [] for key in self._members]
        else:
            lists = [[(each or {}).get(key) for each in objects or []] for key in self._members]
        if len(set(map(len, lists))) > 1:
            raise ValueError(f"its lists differ in length: {dict(zip(self._members, map(len, lists), strict=True))}")
        values: list[Any] = []
        for (key, (field, dtype)), entries in zip(self._members.items(), lists, strict=True):
            if field == "boxes":
                values.append(self._boxes(entries))
            elif field == "labels" and None in entries:
                raise ValueError(f"an object's {key} is null")
            else:
                numeric = dtype is not None and (dtype.kind == "f" or None not in entries)
                values.append(torch.from_numpy(np.array(entries, dtype)) if numeric else entries)
        return values

    def _boxes(self, entries: list[Any]) -> torch.Tensor:
        for box in entries:
            if box is None or len(box) != 4 or None in box:
                raise ValueError(f"a box needs four numbers, not {box!r:.80}")
        if self._doubting:  # a box that is wider than it is far from the left edge, and so on, is not rare; twenty are
            self._doubting = all(box[2] >= box[0] and box[3] >= box[1] for box in entries)
            self._like_corners += sum(min(box[:2]) * 2 > min(box[2:]) for box in entries)
        boxes = np.array(entries, np.float64).reshape(-1, 4)
        if not self._corners:
            boxes[:, 2:] += boxes[:, :2]
        return torch.from_numpy(boxes.astype(np.float32))
