"""COCO's JSON: instances, keypoints and captions, held as flat arrays that are grouped by image."""

from __future__ import annotations

import json
import marshal
from array import array
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelpipe.formats.extras import need

MAX_CATEGORY_ID = 1_000_000  # labels are ids, so the list of names is as long as the largest


@dataclass(frozen=True)
class Coco:
    """Images in order of id. Image i has rows `starts[i]` to `starts[i + 1]` of each entry of `annotations`."""

    ids: list[int | str]
    file_names: list[str]
    sizes: NDArray[np.int64]  # N×2: height and width, or 0 where the file gives none
    categories: list[str]  # by id
    starts: NDArray[np.int64]
    annotations: dict[str, Any]  # any of: boxes, labels, iscrowd, area, keypoints; or captions
    outlines: bytes | None  # what `draw_masks` takes, for image i from `outline_starts[i]` to `outline_starts[i + 1]`
    outline_starts: NDArray[np.int64]


def read_coco(data: bytes, name: str) -> Coco:
    """Parse an annotation file. Anything that would lose or mislabel an object is a ValueError that names it."""
    try:
        document = json.loads(data, object_hook=_compact)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is not valid JSON: {error}") from error
    if not isinstance(document, dict) or not isinstance(document.get("images"), list):
        raise ValueError(f'{name} is not a COCO annotation file, which is an object with a list named "images"')
    try:
        return _arrange(document)
    except KeyError as error:
        raise ValueError(f"{name}: an image, annotation or category lacks its {error}") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ValueError(f"{name}: {error}") from error


def _compact(record: dict[str, Any]) -> dict[str, Any]:
    # As Python floats, the polygons of the training set would take gigabytes while the rest is parsed.
    if record.get("segmentation") and "image_id" in record:
        record["segmentation"] = marshal.dumps(record["segmentation"])
    return record


def _id(value: Any) -> int | str:
    """Tools write the same id as 7, 7.0 or "7"."""
    if isinstance(value, str) and not (value.isdecimal() and str(int(value)) == value):
        return value
    if isinstance(value, int | str) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise ValueError(f"{value!r} is not an id, which is a whole number or a string")


def _text(record: dict[str, Any], field: str) -> str:
    if record[field] is None:
        raise KeyError(field)
    return str(record[field])


def _arrange(document: dict[str, Any]) -> Coco:
    images = sorted(document["images"], key=lambda image: (isinstance(key := _id(image["id"]), str), key))
    ids = [_id(image["id"]) for image in images]
    file_names = [_text(image, "file_name") for image in images]
    for what, values in (("id", ids), ("file_name", file_names)):
        for value, count in Counter(values).most_common(1):
            if count > 1:
                raise ValueError(f"{count} images have the {what} {value!r}; give each its own")
    sizes = [[float(image.get(side) or 0) for side in ("height", "width")] for image in images]

    groups: dict[int | str, list[dict[str, Any]]] = {image: [] for image in ids}
    for record in document.get("annotations") or ():
        group = groups.get(_id(record["image_id"]))
        if group is None:
            raise ValueError(
                f'{_which(record)} is for an image that is not in "images"; add it, or drop the annotation'
            )
        group.append(record)
    records = [record for group in groups.values() for record in group]

    classes = {_id(category["id"]): _text(category, "name").strip() for category in document.get("categories") or ()}
    categories = _names_by_id(classes)
    outlines: list[bytes] = []
    if records and "caption" in records[0]:
        annotations: dict[str, Any] = {"captions": [_text(record, "caption") for record in records]}
    elif "annotations" in document:
        annotations = _objects(records, classes)
        if any(record.get("segmentation") for record in records):
            outlines = [
                marshal.dumps((*map(int, size), [record.pop("segmentation", None) for record in group]))
                for size, group in zip(sizes, groups.values(), strict=True)
            ]
    else:
        annotations = {}
    return Coco(
        ids=ids,
        file_names=file_names,
        sizes=np.array(sizes, np.int64).reshape(-1, 2),
        categories=categories,
        starts=np.cumsum([0, *map(len, groups.values())]),
        annotations=annotations,
        outlines=b"".join(outlines) or None,
        outline_starts=np.cumsum([0, *map(len, outlines)]),
    )


def _names_by_id(classes: dict[Any, str]) -> list[str]:
    for label, name in classes.items():
        if isinstance(label, str) or not 0 <= label <= MAX_CATEGORY_ID:
            raise ValueError(f"category {name!r} has the id {label!r}; number them from 0 to {MAX_CATEGORY_ID} at most")
    return [classes.get(label, "N/A" if label else "__background__") for label in range(max(classes, default=-1) + 1)]


def _objects(records: list[dict[str, Any]], classes: dict[Any, str]) -> dict[str, Any]:
    boxes, areas, labels, crowds = array("d"), array("d"), array("q"), array("q")
    for record in records:
        if "segments_info" in record:
            raise ValueError("panoptic annotations are not read; give a file of instances, keypoints or captions")
        try:
            x, y, width, height = map(float, record["bbox"])
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"{_which(record)} has bbox={record.get('bbox')!r}, not [x, y, width, height]") from None
        label = _id(record["category_id"])
        if isinstance(label, str) or label not in classes:
            raise ValueError(f'{_which(record)} has category_id={label!r}, which is not in "categories"; add it')
        boxes.extend((x, y, x + width, y + height))
        labels.append(label)
        crowds.append(int(record.get("iscrowd") or 0))
        areas.append(abs(width * height) if record.get("area") is None else float(record["area"]))
    corners = np.array(boxes, np.float32).reshape(-1, 2, 2)
    for row in np.flatnonzero(~np.isfinite(corners).all((1, 2)))[:1]:
        raise ValueError(f"{_which(records[row])} has bbox={records[row]['bbox']!r}, which is not finite")
    objects = {
        "boxes": np.sort(corners, 1).reshape(-1, 4),  # a box that was dragged up or left has a negative size
        "labels": np.array(labels, np.int64),
        "iscrowd": np.array(crowds, np.int64),
        "area": np.array(areas, np.float32),
    }
    longest = max((len(record.get("keypoints") or ()) for record in records), default=0)
    if longest:
        keypoints = np.zeros((len(records), longest), np.float32)  # classes with fewer points get invisible ones
        for row, record in zip(keypoints, records, strict=True):
            points = record.get("keypoints") or ()
            if len(points) % 3:
                raise ValueError(f"{_which(record)} has {len(points)} keypoint values, not triples of x, y, visibility")
            row[: len(points)] = points
        objects["keypoints"] = keypoints.reshape(len(records), -1, 3)
    return objects


def _which(record: dict[str, Any]) -> str:
    return f"annotation {record.get('id', 'without an id')} (image_id {record['image_id']!r})"


def draw_masks(outlines: bytes) -> NDArray[np.uint8]:
    """One image's part of `Coco.outlines` as N×H×W of 0 and 1. An object with no outline gets an empty mask."""
    height, width, segmentations = marshal.loads(outlines)  # written by _arrange in this run, never read from a file
    if height <= 0 or width <= 0:
        raise ValueError("masks need the image's height and width; add them to its entry in the annotation file")
    masks = np.zeros((len(segmentations), height, width), np.uint8)
    for mask, packed in zip(masks, segmentations, strict=True):
        segmentation = marshal.loads(packed) if packed else []
        if isinstance(segmentation, dict):
            mask[:] = _draw_runs(segmentation, height, width)
        elif polygons := _polygons(segmentation):
            tools = need("pycocotools.mask", "coco", "Drawing COCO's polygons (or drop `masks` with .select)")
            mask[:] = tools.decode(tools.merge(tools.frPyObjects(polygons, height, width)))
    return masks


def _polygons(segmentation: list[Any]) -> list[Any]:
    polygons = [segmentation] if segmentation and not isinstance(segmentation[0], list) else segmentation
    # Two points have no inside, and pycocotools would take their four numbers for a box.
    flat = [np.array(polygon, np.float64).ravel() for polygon in polygons]
    for polygon in flat:
        if len(polygon) % 2 or not (np.abs(polygon) < 1e6).all():  # pycocotools walks every pixel of every edge
            raise ValueError(f"a polygon must be pairs of x and y under a million, but one is {polygon.tolist()}")
    return [polygon.tolist() for polygon in flat if len(polygon) >= 6]


def _draw_runs(segmentation: dict[str, Any], height: int, width: int) -> NDArray[np.uint8]:
    """Runs go down the columns, and start with zeros."""
    counts = segmentation["counts"]
    runs = _unpack_runs(counts) if isinstance(counts, str) else list(map(int, counts))
    if list(map(int, segmentation["size"])) != [height, width] or sum(runs) != height * width:
        raise ValueError(
            f"a run-length mask has size {segmentation['size']} and covers {sum(runs)} pixels, "
            f"but its image has height {height} and width {width}"
        )
    return np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs).reshape(width, height).T


def _unpack_runs(text: str) -> list[int]:
    """Five bits a character, lowest first, signed. From the fourth on, a run is stored less the run two before it."""
    runs: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - 48
        value |= (bits & 31) << shift
        shift += 5
        if not bits & 32:
            value -= (bits & 16) << (shift - 4)
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
