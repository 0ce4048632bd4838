"""`pp.yolo`: images with labels in YOLO's format."""

from __future__ import annotations

import math
import os
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from pixelpipe.formats.outlines import Outline, Outlines, outline_of
from pixelpipe.formats.text import decoded
from pixelpipe.image.decoder import Decoder
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.annotations import FORMAT, ImageAnnotations
from pixelpipe.readers.options import Decoding, category_names
from pixelpipe.readers.yolo.config import YoloConfig
from pixelpipe.readers.yolo.layout import YoloLayout, YoloSplit
from pixelpipe.sources.base import digest
from pixelpipe.sources.files.sizes import measure
from pixelpipe.sources.objects import MAX_CLASS, ObjectTable, Values
from pixelpipe.storage.overlap import overlapped
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import read_all
from pixelpipe.storage.terminal import warn, with_printable_errors

_OVERHANG = 0.5  # of the image's side; a number further out than this is not a fraction of it


@with_printable_errors
def yolo(
    path: str | os.PathLike[str],
    *,
    split: str | None = None,
    categories: Sequence[str] | str | os.PathLike[str] | None = None,
    decoder: Decoder = "tensor",
    color: str | None = "auto",
    exif: bool = True,
    draft: bool = False,
    bits: int | None = 8,
) -> Pipe:
    """The images of a YOLO dataset with their objects, as an indexed pipe.

    A sample has the fields of `pp.coco`: `image`, `image_id`, `boxes` (XYXY, in pixels), `labels` (YOLO's own class
    numbers, from 0), `iscrowd` and `area`; and `masks` or `keypoints`, if the labels have outlines or keypoints. An
    image with no label file has no objects.

        train = pp.yolo("flowers/data.yaml", split="train")
        val = pp.yolo("flowers.zip", split="val").select("image", "boxes", "labels")

    Args:
        path: a `data.yaml`, Darknet's `.data` file, or a folder or archive with one of those or with just the images
            and their labels.
        split: `"train"`, `"val"` or `"test"`. By default it is `"train"`, or the only one, or all if there are none.
        categories: the class names or a file of them, in place of those in the dataset.
        decoder, color, exif, draft, bits: as for `Pipe.decode`.
    """
    layout = YoloLayout(os.fspath(path))
    files = layout.split(split)
    names = layout.names(files) if categories is None else list(category_names(categories))
    config = replace(layout.config, names=names, count=len(names) if names else layout.config.count)
    table = files.images.derived(
        f"yolo-{digest(split, exif)}",
        lambda: [FORMAT, digest(config), files.images.stamp(), files.labels.stamp()],
        lambda: _parse(files, config, exif).to_table(),
    )
    if categories is None and names and layout.config.count not in (None, len(names)):
        warn(f"{layout.base} is said to have {layout.config.count} classes, but names {len(names)}", stacklevel=2)
    annotations = ImageAnnotations.from_table(table)
    annotations.doubts[:0] = files.doubts
    decoding = Decoding(decoder, color, exif, draft, bits)
    return annotations.pipe(f"yolo({os.fspath(path)!r})", files.images, decoding, owner=None)


def _parse(files: YoloSplit, config: YoloConfig, exif: bool) -> ImageAnnotations:
    """Labels are fractions of an image's sides, so its size is needed to put them in pixels."""
    sizes = measure(files.images, np.arange(len(files.images)), exif).tolist()
    labelled = np.flatnonzero(files.rows >= 0)

    def read(start: int) -> list[tuple[str, bytes]]:
        return [(file.name, read_all(file)) for file in files.labels.files(files.rows[labelled[start : start + 16]])]

    counts, rows = [0] * len(sizes), list[_Row]()
    with progress(f"Reading the labels in {files.labels.path}", len(labelled)) as advance:
        contents = chain.from_iterable(overlapped(read, range(0, len(labelled), 16)))
        for image, (name, data) in zip(labelled.tolist(), contents, strict=True):
            own = list(_rows(data, name, sizes[image], config))
            counts[image] = len(own)
            rows += own
            advance(1)

    fields: dict[str, Values] = {
        "boxes": [row.box for row in rows],
        "labels": np.array([row.label for row in rows], np.int64),
        "iscrowd": np.zeros(len(rows), np.int64),
        "area": np.array([row.area for row in rows], np.float32),
    }
    if config.keypoints:
        fields["keypoints"] = np.array([row.keypoints for row in rows], np.float32).reshape(-1, config.keypoints[0], 3)
    outlines = Outlines.of([row.outline or [] for row in rows]) if any(row.outline for row in rows) else None
    count = config.count or max((row.label for row in rows), default=-1) + 1
    keys, names = list(files.images.names), [str(name).strip() for name in config.names or range(count)]
    objects = ObjectTable.of(
        counts, fields, keys.__getitem__, box_format="xywh", sizes=sizes, categories=names, outlines=outlines
    )
    return ImageAnnotations(keys, objects, list(range(len(keys)))).check(files.images.path)


class _Row(NamedTuple):
    """One line of a label file, in pixels."""

    label: int
    box: tuple[float, float, float, float]  # left, top, width and height
    area: float
    keypoints: Sequence[tuple[float, float, float]] = ()
    outline: Outline | None = None


def _rows(data: bytes, name: str, size: tuple[int, int], config: YoloConfig) -> Iterator[_Row]:
    """The objects in the label file of an image of this height and width."""
    for number, line in enumerate(decoded(data, name).splitlines(), 1):
        if words := line.partition("#")[0].split():
            try:
                yield _row(words, *size, config)
            except ValueError as error:
                raise ValueError(f"{name}, line {number}: {error}") from None


def _row(words: list[str], height: int, width: int, config: YoloConfig) -> _Row:
    label, *values = _numbers(words)
    classes = MAX_CLASS + 1 if config.count is None else config.count
    if not (label.is_integer() and 0 <= label < classes):
        raise ValueError(
            f"the class is {words[0]}, not a whole number from 0 to {classes - 1:,}; correct it, or the names"
        )
    points, each = config.keypoints or (0, 0)
    if points and len(values) not in (4, 4 + points * each, 5 + points * each):
        raise ValueError(f"it has {len(words)} numbers, but a class, a box and kpt_shape make {5 + points * each}")
    if not points and len(values) not in (4, 5):  # a fifth is a confidence, or the id of a track
        return _outlined(int(label), values, height, width)
    x, y, wide, tall = _fractions(values[:4])
    if wide < 0 or tall < 0:
        raise ValueError(f"the box has a width of {wide:g} and a height of {tall:g}, and neither can be negative")
    box = (x - wide / 2) * width, (y - tall / 2) * height, wide * width, tall * height
    given = values[4 : 4 + points * each] or [0.0] * (points * each)
    keypoints = [_keypoint(given[each * point : each * (point + 1)], height, width) for point in range(points)]
    return _Row(int(label), box, box[2] * box[3], keypoints)


def _numbers(words: list[str]) -> list[float]:
    try:
        numbers = list(map(float, words))
    except ValueError:
        numbers = [_number(word) for word in words]
    if not math.isfinite(sum(numbers)):
        bad = next((word for word, number in zip(words, numbers, strict=True) if not math.isfinite(number)), words[-1])
        raise ValueError(f"{reprlib.repr(bad)} is not a number; a row is `class x y width height`, with spaces between")
    return numbers


def _number(word: str) -> float:
    try:
        return float(word.rstrip(",").replace(",", "."))  # spaces part the numbers, so a comma in one is its point
    except ValueError:
        return math.nan


def _fractions(values: list[float], hint: str = "") -> list[float]:
    for value in (min(values), max(values)):
        if not -_OVERHANG <= value <= 1 + _OVERHANG:
            raise ValueError(
                f"{value:g} is not a fraction of the image's width or height; divide pixels by those{hint}"
            )
    return values


def _outlined(label: int, values: list[float], height: int, width: int) -> _Row:
    hint = ". For keypoints, give kpt_shape in data.yaml"
    if len(values) < 6 or len(values) % 2:
        raise ValueError(
            f"it has {len(values) + 1} number(s), but a box has 5, and an outline a class and 3 or more pairs{hint}"
        )
    xs, ys = [x * width for x in _fractions(values, hint)[::2]], [y * height for y in values[1::2]]
    values[::2], values[1::2] = xs, ys
    twice = sum(xs[at - 1] * ys[at] - xs[at] * ys[at - 1] for at in range(len(xs)))  # the shoelace formula
    box = min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
    return _Row(label, box, abs(twice) / 2, outline=outline_of([values]))


def _keypoint(values: list[float], height: int, width: int) -> tuple[float, float, float]:
    """With no third number, a point at 0 or below is taken as not labelled, and any other as visible."""
    x, y, *given = values
    visibility = given[0] if given else 2 * (min(x, y) >= 0 and max(x, y) > 0)
    if not visibility:
        return 0, 0, 0
    _fractions([x, y])
    return x * width, y * height, visibility
