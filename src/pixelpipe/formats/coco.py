"""COCO's JSON: instances, keypoints and captions, as flat arrays that are grouped by image and can be stored."""

from __future__ import annotations

import gc
import json
import reprlib
from array import array
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pixelpipe.formats.outlines import Outline, Outlines, extent, outline_of
from pixelpipe.formats.spelling import doubts_about_classes
from pixelpipe.formats.table import Table
from pixelpipe.order.keys import Ints

FORMAT = 1  # of the table; raise it whenever `read_coco` would give another for the same file
MAX_CATEGORY_ID = 1_000_000  # labels are ids, so the list of names is as long as the largest

Record = dict[str, Any]
Id = int | str
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Coco:
    """Images in order of id. Image i has rows `starts[i]` to `starts[i + 1]` of `outlines`, and of each annotation."""

    ids: list[Id]
    file_names: list[str]
    sizes: Ints  # N×2: height and width, or 0 where the file gives none
    categories: list[str]  # by id
    starts: Ints
    annotations: dict[str, Any]  # any of: boxes, labels, iscrowd, area, keypoints; or captions
    outlines: Outlines | None
    drawn_upright: bool  # whether the tool that wrote it shows photos upright, whatever sizes it records
    doubts: list[str]  # what the user should be warned of

    @staticmethod
    def of(table: Table) -> Coco:
        text = json.loads(table["words"].tobytes())
        annotations = {field: table[field].reshape(shape) for field, shape in text.pop("shapes").items()}
        if captions := text.pop("captions"):
            annotations["captions"] = captions
        outlines = Outlines.from_table(table) if "points" in table else None
        sizes = table["sizes"].reshape(-1, 2)
        return Coco(sizes=sizes, starts=table["starts"], annotations=annotations, outlines=outlines, **text)


def read_coco(data: bytes, name: str) -> Table:
    """What `Coco.of` takes. Anything that would lose or mislabel an object is a ValueError that names the record."""
    collecting = gc.isenabled()
    gc.disable()  # it would go through millions of records again and again, and find no garbage
    try:
        return _read(data, name)
    finally:
        if collecting:
            gc.enable()


def _read(data: bytes, name: str) -> Table:
    try:
        document = json.loads(data, object_hook=_compact)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is not valid JSON: {error}") from error
    if not isinstance(document, dict) or not isinstance(document.get("images"), list):
        raise ValueError(f'{name} is not a COCO annotation file, which is an object with a list named "images"')
    try:
        return arrange(document, name)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def _compact(record: Record) -> Record:
    # As Python floats, the polygons of the training set would take gigabytes while the rest is parsed.
    if record.get("segmentation") and "image_id" in record:
        record["segmentation"] = outline_of(record["segmentation"])
    return record


def arrange(document: Record, name: str, points: int = 0) -> Table:
    """The table of a parsed file, whose objects have at least so many key `points`."""
    doubts: list[str] = []
    images = _images(_records(document, "images"), name, doubts)
    groups: dict[Id, list[Record]] = {image: [] for image in images}
    for record in _records(document, "annotations"):
        group = groups.get(_get("annotation", record, "image_id", _id, _AN_ID))
        if group is None:
            raise ValueError(
                f'{_which("annotation", record)} is for an image that is not in "images"; '
                "add it, or drop the annotation"
            )
        group.append(record)
    records = [record for group in groups.values() for record in group]
    classes = _classes(_records(document, "categories"), name, doubts)

    captions: list[str] = []
    objects: dict[str, NDArray[Any]] = {}
    outlines: Table = {}
    if records and "caption" in records[0]:
        captions = [_get("annotation", record, "caption", str, "text") for record in records]
    elif "annotations" in document:
        objects = _objects(records, classes, points)
        doubts += doubts_about_classes((classes[label] for label in np.unique(objects["labels"]).tolist()), name)
        if any(record.get("segmentation") for record in records):
            shapes: list[Outline] = [record.pop("segmentation", None) or [] for record in records]
            outlines = Outlines.of(shapes).table()
    info, labels = document.get("info"), range(max(classes, default=-1) + 1)
    words = {
        "ids": list(images),
        "file_names": [file for file, _, _ in images.values()],
        "categories": [classes.get(label, "N/A" if label else "__background__") for label in labels],
        "captions": captions,
        "shapes": {field: values.shape for field, values in objects.items()},
        "drawn_upright": isinstance(info, dict) and info.get("contributor") == "Label Studio",
        "doubts": doubts,
    }
    return {
        "words": np.frombuffer(json.dumps(words).encode(), np.uint8),
        "sizes": np.array([size for _, *size in images.values()], np.int64).ravel(),
        "starts": np.cumsum([0, *map(len, groups.values())]),
        **{field: values.ravel() for field, values in objects.items()},
        **outlines,
    }


def _records(document: Record, section: str) -> list[Record]:
    records = document.get(section) or []
    if not isinstance(records, list):
        raise ValueError(f'"{section}" is {reprlib.repr(records)}, not a list')
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise ValueError(f'entry {number} of "{section}" is {reprlib.repr(record)}, not an object in braces')
        record["entry"] = number
    return records


def _which(kind: str, record: Record) -> str:
    known = f"{record['id']!r}" if record.get("id") is not None else f"number {record['entry']} in its list"
    detail = {"annotation": "image_id", "image": "file_name"}.get(kind, "name")
    return f"{kind} {known}" + (f" ({detail} {record[detail]!r})" if record.get(detail) is not None else "")


def _get(
    kind: str, record: Record, field: str, convert: Callable[[Any], _Value], expected: str, default: Any = None
) -> _Value:
    """A field of a record. If it is missing, null or empty, it is `default`, where there is one."""
    value = record.get(field)
    if default is not None and not value and value != 0:
        return default  # type: ignore[no-any-return]
    if value is None:
        raise ValueError(f"{_which(kind, record)} lacks its {field!r}, which must be {expected}")
    try:
        return convert(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{_which(kind, record)} has {field}={reprlib.repr(value)}, not {expected}") from None


_AN_ID = "a whole number or a string"


def _id(value: Any) -> Id:
    """Tools write the same id as 7, 7.0 or "7"."""
    if type(value) is int or (isinstance(value, str) and not (value.isdecimal() and str(int(value)) == value)):
        return value
    if isinstance(value, int | str) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise ValueError(value)


def _pixels(value: Any) -> int:
    if abs(float(value)) >= 2**31:
        raise ValueError(value)
    return max(int(float(value)), 0)


def _images(records: list[Record], name: str, doubts: list[str]) -> dict[Id, tuple[str, int, int]]:
    """Each one's file name, height and width, in order of id."""
    images: dict[Id, tuple[str, int, int]] = {}
    for record in records:
        if not record.get("file_name") and isinstance(url := record.get("coco_url"), str):  # as in LVIS
            record["file_name"] = "/".join(url.split("/")[-2:])
        height, width = (_get("image", record, side, _pixels, "a number of pixels", 0) for side in ("height", "width"))
        image = _get("image", record, "file_name", str, "the image's path"), height, width
        if (first := images.setdefault(_get("image", record, "id", _id, _AN_ID), image)) != image:
            raise ValueError(f"2 images have the id {record['id']!r}, {first[0]} and {image[0]}; give each its own")
    owners: dict[str, Id] = {}
    if twice := [(key, file) for key, (file, _, _) in images.items() if owners.setdefault(file, key) != key]:
        key, file = twice[0]
        doubts.append(
            f"{name} lists {len(twice):,} image(s) again under another id, such as {file} ({owners[file]!r} and "
            f"{key!r}); each entry is a sample, so if they are different photos, give them different file names"
        )
    return {key: images[key] for key in sorted(images, key=lambda key: (isinstance(key, str), key))}


def _classes(records: list[Record], name: str, doubts: list[str]) -> dict[int, str]:
    classes: dict[int, str] = {}
    for record in records:
        label, text = _get("category", record, "id", _id, _AN_ID), _get("category", record, "name", str, "text").strip()
        if isinstance(label, str) or not 0 <= label <= MAX_CATEGORY_ID:
            raise ValueError(f"category {text!r} has the id {label!r}; number them from 0 to {MAX_CATEGORY_ID} at most")
        if classes.get(label, text) != text:
            doubts.append(f"{name} gives the id {label} to both {classes[label]!r} and {text!r}, so they are one class")
        classes[label] = text
    return classes


def _objects(records: list[Record], classes: dict[int, str], least: int) -> dict[str, NDArray[Any]]:
    boxes, areas, labels, crowds = array("d"), array("d"), array("q"), array("q")
    for record in records:
        if "segments_info" in record:
            raise ValueError("panoptic annotations are not read; give a file of instances, keypoints or captions")
        if "keypoints" in record:
            record["keypoints"] = _get("annotation", record, "keypoints", _triples, _TRIPLES, ())
        if not record.get("bbox"):
            record["bbox"] = _box_around(record)
        x, y, width, height = _get("annotation", record, "bbox", _four, "[x, y, width, height]")
        label = _get("annotation", record, "category_id", _id, 'the id of one of the "categories"')
        if isinstance(label, str) or label not in classes:
            raise ValueError(
                f'{_which("annotation", record)} has category_id={label!r}, which is not in "categories"; add it'
            )
        boxes.extend((x, y, x + width, y + height))
        labels.append(label)
        crowds.append(_get("annotation", record, "iscrowd", _pixels, "0 or 1", 0))
        areas.append(_get("annotation", record, "area", float, "a number", abs(width * height)))
    with np.errstate(over="ignore"):
        corners = np.array(boxes, np.float32).reshape(-1, 2, 2)
    for row in np.flatnonzero(~np.isfinite(corners).all((1, 2)))[:1]:
        raise ValueError(f"{_which('annotation', records[row])} has bbox={records[row]['bbox']!r}, which is not finite")
    objects: dict[str, NDArray[Any]] = {
        "boxes": np.sort(corners, 1).reshape(-1, 4),  # a box that was dragged up or left has a negative size
        "labels": np.array(labels, np.int64),
        "iscrowd": np.array(crowds, np.int64),
        "area": np.array(areas, np.float32),
    }
    if longest := max((len(record.get("keypoints", ())) for record in records), default=3 * least):
        keypoints = np.zeros((len(records), longest), np.float32)  # classes with fewer points get invisible ones
        for row, record in zip(keypoints, records, strict=True):
            points = record.get("keypoints", ())
            row[: len(points)] = points
        objects["keypoints"] = keypoints.reshape(len(records), longest // 3, 3)
    return objects


def _four(values: Iterable[Any]) -> tuple[float, float, float, float]:
    x, y, width, height = map(float, () if isinstance(values, str) else values)
    return x, y, width, height


_TRIPLES = "triples of x, y and visibility"


def _triples(values: Any) -> NDArray[np.float32]:
    points = np.array(values, np.float32).ravel()  # null becomes NaN
    if len(points) % 3:
        raise ValueError(values)
    points.reshape(-1, 3)[np.isnan(points).reshape(-1, 3).any(1)] = 0
    return points


def _box_around(record: Record) -> list[float] | None:
    """The box of an object that has only an outline, or only keypoints."""
    corners = extent(record.get("segmentation") or [])
    if corners is None:
        points = np.reshape(record.get("keypoints", ()), (-1, 3))
        if not len(points := points[points[:, 2] > 0, :2]):
            return None
        corners = (*points.min(0).tolist(), *points.max(0).tolist())
    return [corners[0], corners[1], corners[2] - corners[0], corners[3] - corners[1]]
