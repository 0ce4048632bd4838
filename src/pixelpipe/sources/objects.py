"""`ObjectTable`: the boxes, labels and masks of many images, whatever format they were read from.

Every reader makes its objects with `ObjectTable.of`, and its fields with `columns`, so checks belong here.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixelpipe.chunks.columns import Column, Objects, Ragged
from pixelpipe.chunks.outline_masks import OutlineMasks
from pixelpipe.errors import SampleError
from pixelpipe.formats.outlines import Outlines
from pixelpipe.formats.problems import refuse
from pixelpipe.image.planes import Undrawn
from pixelpipe.sources import box_formats
from pixelpipe.sources.box_formats import RELATIVE, Boxes
from pixelpipe.types import Array, Ints, Json

MAX_CLASS = 1_000_000  # labels index the list of class names, so that is as long as the largest
BOX_KEYS = ("bbox", "bboxes", "boxes", "box")  # the names that tables give to boxes, the best first
CLASS_KEYS = ("category", "categories", "label", "labels", "category_id")  # of an `objects` column, the best first
_FOUR_NUMBERS = [(int, float)] * 4
_JUDGED, _MEASURED = 4096, 64  # how many boxes a set is judged by, and how many images are opened for that

Values: TypeAlias = Array | list[Json]  # one field of every object
Where: TypeAlias = Callable[[int], str]  # names an image's annotations in an error, as in "metadata.jsonl, line 3"
Errors: TypeAlias = dict[int, Exception]  # by image
Measure: TypeAlias = Callable[[Ints], Ints]  # the N×2 heights and widths of some images, or 0


@dataclass(frozen=True)
class ObjectTable:
    """Image i has the rows `starts[i]` to `starts[i + 1]` of each field, and of the `outlines`.

    `boxes`, if there are any, are float32 XYXY in pixels. `labels` index the `categories`, if those are known.
    """

    starts: Ints
    fields: Mapping[str, Values]
    sizes: Ints  # N×2: the height and width that each image was labelled at, or 0 where that is not known
    categories: Sequence[str] = ()
    outlines: Outlines | None = None

    @staticmethod
    def of(
        counts: Iterable[int],
        fields: Mapping[str, Values],
        where: Where,
        *,
        box_format: str | None = "xyxy",
        centred: bool = False,
        measure: Measure | None = None,
        sizes: Ints | Sequence[Sequence[int]] | None = None,
        categories: Sequence[str] = (),
        outlines: Outlines | None = None,
        errors: Errors | None = None,
    ) -> ObjectTable:
        """Checks parsed objects, of which image i has `counts[i]`.

        A malformed one is a ValueError. A reader that parses rows as they are read gives `errors` instead, in which
        its image is noted as a bad sample.

        Boxes that contradict their format as a whole are a ValueError too, unless there are `errors` and no `measure`.
        A table records no sizes, so it gives a way to `measure` them, and the user's `box_format`, which may be None.
        `centred` says that the file holds centres and sizes, which its reader has converted.
        """
        starts, fields = np.cumsum([0, *counts]), dict(fields)
        sizes = np.zeros((len(starts) - 1, 2), np.int64) if sizes is None else np.array(sizes, np.int64).reshape(-1, 2)
        table = ObjectTable(starts, fields, sizes, categories, outlines)
        if "boxes" in fields:
            given = np.asarray(fields["boxes"], np.float64).reshape(-1, 2, 2)
            with np.errstate(over="ignore", invalid="ignore"):
                if errors is None or measure is not None:
                    table._check_format(given, box_format, centred, measure, where)
                corners = box_formats.corners(given, box_format or "xywh")
                if box_format and box_format.startswith(RELATIVE):
                    sides = sizes if measure is None else measure(np.arange(len(sizes)))
                    corners = corners * sides[:, None, ::-1].repeat(np.diff(starts), 0)
                corners = corners.astype(np.float32)
            for row in np.flatnonzero(~np.isfinite(corners).all((1, 2))).tolist():
                image = table.image_of(row)
                _reject(image, f"{where(image)}: the box {given[row].ravel().tolist()} is not finite", errors)
            fields["boxes"] = np.sort(corners, 1).reshape(-1, 4)  # one that was dragged up or left has a negative size
        return table

    def _check_format(
        self, given: Boxes, box_format: str | None, centred: bool, measure: Measure | None, where: Where
    ) -> None:
        """Refuses the set if a sample of its boxes contradicts their format. The arguments are those of `of`."""
        rows = np.arange(0, len(given), len(given) // _JUDGED + 1)
        if not len(rows := rows[np.isfinite(given[rows]).all((1, 2))]):
            return
        images, read_as = self.starts.searchsorted(rows, "right") - 1, box_format or "xywh"
        if centred:
            boxes, read_as = box_formats.centres(box_formats.corners(given[rows], read_as)), "cxcywh"
        else:
            boxes = given[rows]
        doubt = box_formats.doubt_about_unit(boxes, read_as)
        # The user's word settles what sizes mean. But corners cannot be inside out throughout a set.
        if doubt is None and (measure is None or box_format in (None, "xyxy")):
            if measure is None:
                sizes = self.sizes[images]
            else:
                distinct = np.unique(images)
                kept = np.isin(images, distinct := distinct[:: -(-len(distinct) // _MEASURED)])
                boxes, images = boxes[kept], images[kept]
                sizes = measure(distinct)[distinct.searchsorted(images)]
            if measure is not None and box_format is not None:
                inside_out = (boxes[:, 1] < boxes[:, 0]).any(1).mean() >= 0.2
                doubt = box_formats.doubt_about_layout(boxes, sizes, read_as, False) if inside_out else None
            else:
                doubt = box_formats.doubt_about_layout(boxes, sizes, read_as, box_format is None)
        if doubt is not None:
            choices = " or ".join(f'"{name}"' for name in doubt.formats)
            fix = "correct the annotations" if measure is None else f"say how to read them, with box_format={choices}"
            example = boxes[doubt.row].ravel().round(4).tolist()
            refuse(f"{where(int(images[doubt.row]))}: the boxes, such as {example}, {doubt.cause}; {fix}")

    @property
    def boxes(self) -> NDArray[np.float32]:
        return np.asarray(self.fields.get("boxes", ()), np.float32).reshape(-1, 4)

    def image_of(self, row: int) -> int:
        return int(self.starts.searchsorted(row, "right")) - 1

    def clipped(self, sizes: Ints) -> tuple[ObjectTable, Ints]:
        """Cuts boxes down to images of these sizes, or `SanitizeBoundingBoxes` would drop one for a tenth of a pixel.

        It also gives the rows that lie wholly outside their image. Those are left as they are, and so are the boxes of
        an image that does not have the size that it was labelled at.
        """
        if not len(boxes := self.boxes):
            return self, np.zeros(0, np.int64)
        fits = ((sizes == self.sizes) & (sizes > 0)).all(1, keepdims=True)
        limits = np.repeat(np.where(fits, sizes, np.inf).astype(np.float32)[:, ::-1], np.diff(self.starts), 0)
        left, top, right, bottom = boxes.T
        rows = np.flatnonzero((left < 0) | (top < 0) | (right > limits[:, 0]) | (bottom > limits[:, 1]))
        rows = rows[np.isfinite(limits[rows, 0])]
        outside = ((boxes[rows, :2] > limits[rows]) | (boxes[rows, 2:] < 0)).any(1)
        if len(cut := rows[~outside]):
            boxes = boxes.copy()  # they may be mapped from a stored table
            boxes[cut] = boxes[cut].clip(0, np.tile(limits[cut], 2))
        return replace(self, fields={**self.fields, "boxes": boxes}), rows[outside]

    def columns(self) -> dict[str, Column]:
        """The fields of samples. `masks` are drawn from the outlines only if they are kept."""
        columns: dict[str, Column] = {field: Ragged(values, self.starts) for field, values in self.fields.items()}
        if self.outlines is not None:
            columns["masks"] = _MaskColumn(self.outlines, self.starts, self.sizes)
        return columns


@dataclass(frozen=True)
class _MaskColumn(Column):
    outlines: Outlines
    starts: Ints
    sizes: Ints

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, rows: Ints) -> Column:
        objects = map(range, self.starts[rows].tolist(), self.starts[rows + 1].tolist())
        images = zip(objects, self.sizes[rows].tolist(), strict=True)
        return Objects([OutlineMasks(Undrawn(self.outlines, own, *size)) for own, size in images])

    def values(self) -> list[OutlineMasks]:
        return self.take(np.arange(len(self))).values()


def _reject(image: int, message: str, errors: Errors | None) -> None:
    if errors is None:
        raise ValueError(message)
    errors.setdefault(image, SampleError(message))


# An `objects` column, in a metadata file or in Parquet. Each of its cells is a dict of lists, or a list of dicts.


def box_column(
    columns: Collection[str],
    has_boxes: Callable[[str], bool],
    box_format: str | None,
    table: str,
    objects: str = "objects",
) -> tuple[str | None, str | None]:
    """The column that becomes `boxes`, if any, and its format.

    That is `boxes`, which holds corners, or `objects`. With a format from the user, it may be any other.
    """
    if "boxes" in columns:
        found, box_format = list(filter(has_boxes, ["boxes"])), box_format or "xyxy"
    elif objects in columns and has_boxes(objects):
        found = [objects]
    elif box_format is None:
        found = []
    elif not (found := list(filter(has_boxes, columns))):
        raise ValueError(f"box_format= was given, but {table} has no boxes: their name is one of {', '.join(BOX_KEYS)}")
    if len(found) > 1:
        raise ValueError(f"{table} has boxes in each of {found}: write it again with one of them named objects")
    return next(iter(found), None), box_format


def bare_cell(column: str, cell: Json) -> dict[str, Json]:
    """Wraps a cell that holds just a box, or a list of them, as a cell of objects."""
    return {column: [cell] if isinstance(cell, list) and cell and not isinstance(cell[0], list) else cell}


def field_names(
    keys: Iterable[str], box_keys: Collection[str], class_keys: Collection[str], taken: Collection[str]
) -> dict[str, str] | None:
    """The field that each key of an object becomes, or None if they have no box.

    `box_keys` may hold boxes, `class_keys` may hold labels, and `taken` are other columns.
    """
    if (box_key := next((key for key in BOX_KEYS if key in box_keys), None)) is None:
        return None
    known = {box_key: "boxes", "area": "area", "iscrowd": "iscrowd"}
    if label_key := next((key for key in CLASS_KEYS if key in class_keys), None):
        known[label_key] = "labels"
    return {key: known[key] if key in known and known[key] not in taken else f"object_{key}" for key in keys}


def parse_cells(
    cells: Iterable[Json], names: Mapping[str, str], where: Where, errors: Errors | None = None
) -> tuple[list[int], dict[str, list[Json]]]:
    """The `counts` and `fields` for `ObjectTable.of`, given the `field_names`. A malformed cell counts as empty."""
    counts = []
    fields: dict[str, list[Json]] = {field: [] for field in names.values()}
    for image, cell in enumerate(cells):
        try:
            own = _parse_cell(cell, names)
        except ValueError as error:
            _reject(image, f"{where(image)}: {error}", errors)
            own = {"boxes": []}
        counts.append(len(own["boxes"]))
        for field, values in own.items():
            fields[field] += values
    return counts, fields


def _parse_cell(cell: Json, names: Mapping[str, str]) -> dict[str, list[Json]]:
    if isinstance(cell, dict):
        lengths = [len(values) if isinstance(values, list) else None if values else 0 for values in cell.values()]
        if len(set(lengths)) > 1 or None in lengths:
            found = dict(zip(cell, lengths, strict=True))
            raise ValueError(f"`objects` needs a list with an entry for each object, but the lengths are {found}")
        absent = [None] * (lengths[0] or 0) if lengths else []
        fields = {field: cell.get(key) or absent for key, field in names.items()}
    else:
        objects = [one if isinstance(one, dict) else {} for one in cell] if isinstance(cell, list) else []
        fields = {field: [one.get(key) for one in objects] for key, field in names.items()}
    for box in fields["boxes"]:
        if not (isinstance(box, list) and len(box) == 4 and all(map(isinstance, box, _FOUR_NUMBERS))):
            raise ValueError(f"a bbox is {reprlib.repr(box)}, not four numbers such as [x, y, width, height]")
    if None in fields.get("labels", ()):
        raise ValueError(f"an object has no {next(key for key in names if names[key] == 'labels')}")
    return fields
