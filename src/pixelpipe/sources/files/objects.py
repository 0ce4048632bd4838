"""The `objects` column of a table of metadata, as the fields of each object."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from pixelpipe.chunks.columns import Column, Ragged
from pixelpipe.formats.spelling import composed
from pixelpipe.sources.files.label_table import number_labels
from pixelpipe.sources.files.labelling import Samples

_CLASS_KEYS = ("category", "categories", "label", "labels", "category_id")


def object_columns(cells: list[Any], where: Callable[[int], str], samples: Samples) -> dict[str, Column]:
    """A cell is a dict of lists or a list of dicts, whose `bbox` is [x, y, width, height]. With no `bbox` in any,
    there are no columns. Classes that are names become the samples' `categories`."""
    groups = [_objects(cell, where(row)) for row, cell in enumerate(cells)]
    keys = list(dict.fromkeys(key for group in groups for one in group for key in one))
    if "bbox" not in keys:
        return {}
    starts = np.cumsum([0, *map(len, groups)])
    classes = next((key for key in _CLASS_KEYS if key in keys), None)
    first_use: dict[str, str] = {}
    for row, group in enumerate(groups):
        for one in group:
            box = one.get("bbox")
            if not (isinstance(box, list) and len(box) == 4 and all(isinstance(side, int | float) for side in box)):
                raise ValueError(f"{where(row)}: a bbox is {reprlib.repr(box)}, not [x, y, width, height]")
            if classes is not None:
                if one.get(classes) is None:
                    raise ValueError(f"{where(row)}: an object has no {classes}")
                one[classes] = composed(str(one[classes]))
                first_use.setdefault(one[classes], where(row).rpartition(", ")[2])
    columns: dict[str, Column] = {}
    for key in keys:
        values = [one.get(key) for group in groups for one in group]
        if key == "bbox":
            corners = np.array(values, np.float64).reshape(-1, 2, 2).cumsum(1)
            columns["boxes"] = Ragged(np.sort(corners, 1).reshape(-1, 4).astype(np.float32), starts)
        elif key == classes:
            label_of, samples.categories = number_labels(first_use, samples.categories, where(0).rpartition(", ")[0])
            columns["labels"] = Ragged(np.array([label_of[str(value)] for value in values], np.int64), starts)
        else:
            numeric = all(isinstance(value, int | float) for value in values)
            columns[key if key in ("area", "iscrowd") else f"object_{key}"] = Ragged(
                np.array(values) if numeric else values, starts
            )
    return columns


def _objects(cell: Any, where: str) -> list[dict[str, Any]]:
    if isinstance(cell, list):
        return [dict(one) for one in cell if isinstance(one, dict)]
    if not isinstance(cell, dict) or "bbox" not in cell:
        return []
    lists = {key: values or [] for key, values in cell.items()}
    lengths = {key: len(values) if isinstance(values, list) else None for key, values in lists.items()}
    if len(set(lengths.values())) > 1 or None in lengths.values():
        raise ValueError(
            f"{where}: `objects` needs a list with an entry for each object, but the lengths are {lengths}"
        )
    return [dict(zip(lists, one, strict=True)) for one in zip(*lists.values(), strict=True)]
