"""`pp.coco`: images with annotations in COCO's JSON, which may be instances, keypoints or captions."""

from __future__ import annotations

import gc
import json
import os
import reprlib
from array import array
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
from numpy.typing import NDArray

from pixelpipe.fields import did_you_mean
from pixelpipe.formats.outlines import Outlines, extent, outline_of
from pixelpipe.formats.problems import is_collecting, refuse
from pixelpipe.formats.spelling import UNNAMED, labels_by_name
from pixelpipe.formats.table import stored
from pixelpipe.image.decoder import Decoder
from pixelpipe.image.options import Bits
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.annotations import FORMAT, ImageAnnotations, LabelledSize
from pixelpipe.readers.keypoints import mirror_order
from pixelpipe.readers.options import Decoding, category_names
from pixelpipe.sources.files.location import locate
from pixelpipe.sources.files.matching import annotated_rows
from pixelpipe.sources.objects import MAX_CLASS, ObjectTable, Values
from pixelpipe.storage.files import derived_paths, stamp
from pixelpipe.storage.streams import FileSlice, read_all
from pixelpipe.storage.terminal import with_printable_errors
from pixelpipe.transforms.mirroring import mirror_text
from pixelpipe.types import Json

_WORTH_STORING = 1 << 20  # bytes
_AN_ID = "a whole number or a string"
_TRIPLES = "triples of x, y and visibility"
_NO_POINTS = np.zeros(0, np.float32)

Record = dict[str, Json]
Id = int | str
_Value = TypeVar("_Value")


@with_printable_errors
def coco(
    images: str | os.PathLike[str],
    annotations: str | os.PathLike[str],
    *,
    categories: Sequence[str] | str | os.PathLike[str] | None = None,
    labelled_size: LabelledSize = None,
    decoder: Decoder = "tensor",
    color: str | None = "auto",
    exif: bool | None = None,
    draft: bool = False,
    bits: Bits = "auto",
) -> Pipe:
    """The images that a COCO JSON file lists, in order of id, from a folder, zip or tar. The pipe is indexed.

    A sample has `image`, `image_id`, and what the file holds: `boxes`, `labels` (the category ids, which index
    `.categories`), `iscrowd`, `area`, `masks`, `keypoints` or `captions`. Masks are drawn only if they are kept:

        boxes = pp.coco("train", "instances.json").select("image", "boxes", "labels")

    Args:
        images: a directory, an archive, or a folder inside an archive.
        annotations: the JSON file. A large one is parsed once, and stored beside it.
        categories: the class names in the order of their labels, or a file of them, in place of the file's own ids.
        labelled_size: for images that do not have the size that the file records. `"recorded"` scales their
            annotations from that size, and `"actual"` takes them as they are.
        exif: whether to turn photos upright. By default each is read the way up that it was labelled.
        decoder, color, draft, bits: as for `Pipe.decode`.
    """
    path = Path(annotations).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the images first, then the JSON file of their annotations")
    parsed = open_coco(FileSlice(str(path))) if path.is_file() else parse_coco(path.read_bytes(), str(path))
    if categories is None:
        parsed.check_spelling(str(path))
    else:
        _renumber(parsed, category_names(categories), str(path))
    tree = locate(images).tree()
    rows = annotated_rows(parsed.keys, tree.names, os.fspath(images))
    decoding = Decoding(decoder, color, exif, draft, bits)
    name, owner = f"coco({os.fspath(annotations)!r})", os.path.realpath(path)
    return parsed.pipe(name, tree.take(rows.clip(0)), decoding, owner, labelled_size, rows < 0)


def _renumber(parsed: ImageAnnotations, categories: Sequence[str], name: str) -> None:
    """Gives each object the label of its name. Two classes of one name keep their ids, if both have that name."""
    objects, fields = parsed.objects, dict(parsed.objects.fields)
    used = {label: objects.categories[label] for label in parsed.used_labels()}
    labels, renumbered = labels_by_name(set(used.values()), categories), np.zeros(len(objects.categories), np.int64)
    for label, text in used.items():
        if text not in labels:
            refuse(f"{name} has the class {text!r}, which categories= lacks.{did_you_mean(text, categories)}")
        renumbered[label] = label if text in categories[label : label + 1] else labels.get(text, 0)
    if used:
        fields["labels"] = renumbered[fields["labels"]]
    parsed.objects = replace(objects, fields=fields, categories=categories)


def open_coco(stream: FileSlice | IO[bytes]) -> ImageAnnotations:
    """A large file on the disk, or in an archive there, is parsed by one process and then mapped by all."""

    def parse() -> ImageAnnotations:
        return parse_coco(read_all(stream), stream.name)

    if is_collecting():
        return parse()
    piece = getattr(stream, "packed", stream)
    if not (isinstance(piece, FileSlice) and isinstance(piece.file, str) and piece.length() >= _WORTH_STORING):
        return parse()
    places = derived_paths(piece.file, f".at-{piece.offset}.coco" if piece.offset else ".coco")
    return ImageAnnotations.from_table(stored(places, [FORMAT, *stamp(piece.file)], lambda: parse().to_table()))


def parse_coco(data: bytes, name: str) -> ImageAnnotations:
    """Images come in order of id. What would lose or mislabel an object is a ValueError that names the record."""
    collecting = gc.isenabled()
    gc.disable()  # it would go through millions of records again and again, and find no garbage
    try:
        return _parse(data, name)
    finally:
        if collecting:
            gc.enable()


def _parse(data: bytes, name: str) -> ImageAnnotations:
    try:
        document = json.loads(data, object_hook=_compact)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is not valid JSON: {error}") from error
    if not isinstance(document, dict) or not isinstance(document.get("images"), list):
        raise ValueError(f'{name} is not a COCO annotation file, which is an object with a list named "images"')
    try:
        return _annotations(document, name).check(name)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def _compact(record: Record) -> Record:
    # As Python floats, the polygons of the training set would take gigabytes while the rest is parsed.
    if record.get("segmentation") and "image_id" in record:
        record["segmentation"] = outline_of(record["segmentation"])
    return record


def _annotations(document: Record, name: str) -> ImageAnnotations:
    images = _images(_records(document, "images"))
    categories = _records(document, "categories")
    classes = _classes(categories, name)
    counts, records = _by_image(document, images, classes, name)

    fields: dict[str, Values] = {}
    outlines = None
    if records and "caption" in records[0]:
        fields["captions"] = [_get("annotation", record, "caption", str, "text") for record in records]
    elif "annotations" in document:
        fields = _object_fields(records, classes)
        if any(record.get("segmentation") for record in records):
            outlines = Outlines.of([record.pop("segmentation", None) or [] for record in records])
    del records
    document.pop("annotations", None)  # the table is made in the memory that they took
    ids, files, labels = list(images), [file for file, _, _ in images.values()], range(max(classes, default=-1) + 1)
    objects = ObjectTable.of(
        counts,
        fields,
        lambda image: f"image {ids[image]!r} (file_name {files[image]!r})",
        box_format="xywh",
        sizes=[(height, width) for _, height, width in images.values()],
        categories=[classes.get(label, UNNAMED if label else "__background__") for label in labels],
        outlines=outlines,
    )
    drawn_upright = isinstance(info := document.get("info"), dict) and info.get("contributor") == "Label Studio"
    return ImageAnnotations(files, objects, ids, [], drawn_upright, _mirror_pairs(categories, fields))


def _mirror_pairs(categories: list[Record], fields: dict[str, Values]) -> str:
    """The left and right pairs among the names of the keypoints, for the classes that have any labelled."""
    if not isinstance(points := fields.get("keypoints"), np.ndarray):
        return ""
    posed = set(np.asarray(fields["labels"])[points[..., 2].any(1)].tolist())
    names = [record.get("keypoints") for record in categories if _id(record["id"]) in posed]
    orders = [mirror_order(list(map(str, own)) if isinstance(own, list) else [], points.shape[1]) for own in names]
    return mirror_text(orders)


def _by_image(
    document: Record, images: Iterable[Id], classes: dict[int, str], name: str
) -> tuple[list[int], list[Record]]:
    """How many annotations each image has, and all of them in that order."""
    groups: dict[Id, list[Record]] = {image: [] for image in images}
    records = _records(document, "annotations")
    if is_collecting():
        records = [record for record in records if _is_sound(record, groups, classes, name)]
    for record in records:
        group = groups.get(_get("annotation", record, "image_id", _id, _AN_ID))
        if group is None:
            raise _without_image(record)
        group.append(record)
    return list(map(len, groups.values())), [record for group in groups.values() for record in group]


def _without_image(record: Record) -> ValueError:
    which = _which("annotation", record)
    return ValueError(f'{which} is for an image that is not in "images"; add it, or drop the annotation')


def _is_sound(record: Record, images: Container[Id], classes: dict[int, str], name: str) -> bool:
    """Tries one annotation alone, so that a bad one hides no other."""
    try:
        if _get("annotation", record, "image_id", _id, _AN_ID) not in images:
            raise _without_image(record)
        if "caption" not in record and "segments_info" not in record:
            _object_fields([dict(record)], classes)
    except ValueError as error:
        refuse(f"{name}: {error}")
        return False
    return True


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
    """How an error refers to a record."""
    known = f"{record['id']!r}" if record.get("id") is not None else f"number {record['entry']} in its list"
    detail = {"annotation": "image_id", "image": "file_name"}.get(kind, "name")
    return f"{kind} {known}" + (f" ({detail} {record[detail]!r})" if record.get(detail) is not None else "")


def _get(
    kind: str,
    record: Record,
    field: str,
    convert: Callable[[Json], _Value],
    expected: str,
    default: _Value | None = None,
) -> _Value:
    """A field of a record. If it is missing, null or empty, it is `default`, where there is one."""
    value = record.get(field)
    if default is not None and not value and value != 0:
        return default
    if value is None:
        raise ValueError(f"{_which(kind, record)} lacks its {field!r}, which must be {expected}")
    try:
        return convert(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{_which(kind, record)} has {field}={reprlib.repr(value)}, not {expected}") from None


def _id(value: Json) -> Id:
    """Tools write the same id as 7, 7.0 or "7"."""
    if type(value) is int or (isinstance(value, str) and not (value.isdecimal() and str(int(value)) == value)):
        return value
    if isinstance(value, int | str) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise ValueError(value)


def _pixels(value: Json) -> int:
    if abs(float(value)) >= 2**31:
        raise ValueError(value)
    return max(int(float(value)), 0)


def _images(records: list[Record]) -> dict[Id, tuple[str, int, int]]:
    """Each one's file name, height and width, in order of id."""
    images: dict[Id, tuple[str, int, int]] = {}
    for record in records:
        if not record.get("file_name") and isinstance(url := record.get("coco_url"), str):  # as in LVIS
            record["file_name"] = "/".join(url.split("/")[-2:])
        height, width = (_get("image", record, side, _pixels, "a number of pixels", 0) for side in ("height", "width"))
        image = _get("image", record, "file_name", str, "the image's path"), height, width
        if (first := images.setdefault(_get("image", record, "id", _id, _AN_ID), image)) != image:
            raise ValueError(f"2 images have the id {record['id']!r}, {first[0]} and {image[0]}; give each its own")
    return {key: images[key] for key in sorted(images, key=lambda key: (isinstance(key, str), key))}


def _classes(records: list[Record], name: str) -> dict[int, str]:
    classes: dict[int, str] = {}
    for record in records:
        label, text = _get("category", record, "id", _id, _AN_ID), _get("category", record, "name", str, "text").strip()
        if isinstance(label, str) or not 0 <= label <= MAX_CLASS:
            raise ValueError(f"category {text!r} has the id {label!r}; number them from 0 to {MAX_CLASS} at most")
        if classes.get(label, text) != text:
            refuse(f"{name} gives the id {label} to both {classes[label]!r} and {text!r}; give each its own")
        classes[label] = text
    return classes


def _object_fields(records: list[Record], classes: dict[int, str]) -> dict[str, Values]:
    boxes, areas, labels, crowds = array("d"), array("d"), array("q"), array("q")
    for record in records:
        if "segments_info" in record:
            raise ValueError("panoptic annotations are not read; give a file of instances, keypoints or captions")
        if "keypoints" in record:
            record["keypoints"] = _get("annotation", record, "keypoints", _triples, _TRIPLES, _NO_POINTS)
        if not record.get("bbox"):
            record["bbox"] = _box_around(record)
        x, y, width, height = _get("annotation", record, "bbox", _four, "[x, y, width, height]")
        label = _get("annotation", record, "category_id", _id, 'the id of one of the "categories"')
        if isinstance(label, str) or label not in classes:
            raise ValueError(
                f'{_which("annotation", record)} has category_id={label!r}, which is not in "categories"; add it'
            )
        boxes.extend((x, y, width, height))
        labels.append(label)
        crowds.append(_get("annotation", record, "iscrowd", _pixels, "0 or 1", 0))
        areas.append(_get("annotation", record, "area", float, "a number", abs(width * height)))
    fields: dict[str, Values] = {
        "boxes": np.asarray(boxes),
        "labels": np.array(labels, np.int64),
        "iscrowd": np.array(crowds, np.int64),
        "area": np.array(areas, np.float32),
    }
    if longest := max((len(record.get("keypoints", ())) for record in records), default=0):
        keypoints = np.zeros((len(records), longest), np.float32)  # classes with fewer points get invisible ones
        for row, record in zip(keypoints, records, strict=True):
            points = record.get("keypoints", ())
            row[: len(points)] = points
        fields["keypoints"] = keypoints.reshape(len(records), longest // 3, 3)
    return fields


def _four(values: Json) -> tuple[float, float, float, float]:
    x, y, width, height = map(float, () if isinstance(values, str) else values)
    return x, y, width, height


def _triples(values: Json) -> NDArray[np.float32]:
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
