"""`pp.yolo`: images with labels in YOLO's format."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from pixelpipe.formats.outlines import Outlines
from pixelpipe.formats.problems import refuse
from pixelpipe.image.decoder import Decoder
from pixelpipe.image.options import Bits
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.annotations import FORMAT, ImageAnnotations
from pixelpipe.readers.options import Decoding, category_names, closest
from pixelpipe.readers.yolo.classes import YoloClasses, find_classes
from pixelpipe.readers.yolo.config import YoloConfig, keypoint_shape
from pixelpipe.readers.yolo.layout import YoloLayout, YoloSplit
from pixelpipe.readers.yolo.rows import ROW_FORMATS, Row, RowParser
from pixelpipe.sources.base import digest
from pixelpipe.sources.files.sizes import measure
from pixelpipe.sources.objects import ObjectTable, Values
from pixelpipe.storage.overlap import overlapped
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import read_all
from pixelpipe.storage.terminal import with_printable_errors
from pixelpipe.transforms.mirroring import mirror_text


@with_printable_errors
def yolo(
    path: str | os.PathLike[str],
    *,
    split: str | None = None,
    categories: Sequence[str] | str | os.PathLike[str] | None = None,
    row_format: str | None = None,
    kpt_shape: Sequence[int] | None = None,
    decoder: Decoder = "tensor",
    color: str | None = "auto",
    exif: bool = True,
    draft: bool = False,
    bits: Bits = "auto",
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
        categories: the class names or a file of them, in place of those in the dataset. If its folders have
            their own `classes.txt` and those disagree, each object gets the label of its name.
        row_format: what follows the class in a row, where that is in doubt: `"box"`, after which numbers are ignored,
            `"outline"`, `"outline+confidence"` or `"outline+confidence+id"`.
        kpt_shape: how many keypoints follow each box, and 2 or 3 numbers for each, in place of the configuration's.
        decoder, color, exif, draft, bits: as for `Pipe.decode`.
    """
    if row_format not in (None, *ROW_FORMATS):
        raise ValueError(f"there is no row_format={row_format!r}. {closest(row_format, ROW_FORMATS)}")
    if row_format is not None and kpt_shape is not None:
        raise ValueError("row_format= and kpt_shape= each say what a row holds: give only one")
    layout = YoloLayout(os.fspath(path))
    files = layout.split(split)
    classes = find_classes(layout, files, None if categories is None else category_names(categories))
    count = None if classes.own else len(classes.names) if classes.names else layout.config.count
    shape = layout.config.keypoints if kpt_shape is None else keypoint_shape(list(map(str, kpt_shape)))
    config = replace(layout.config, count=count, keypoints=None if row_format else shape)
    table = files.images.derived(
        f"yolo-{digest(split, exif)}",
        lambda: [FORMAT, digest(config, classes, row_format), files.images.stamp(), files.labels.stamp()],
        lambda: _parse(files, config, classes, row_format, exif).to_table(),
    )
    annotations = ImageAnnotations.from_table(table)
    if categories is None:
        annotations.check_spelling(files.images.path, "renumber one in the label files, or list both in categories=")
    if config.keypoints and config.flips:
        if sorted(config.flips) == list(range(config.keypoints[0])):
            annotations.mirrored = mirror_text([config.flips])
        else:
            refuse(f"`flip_idx` of {layout.base} must have each of 0 to {config.keypoints[0] - 1} once: correct it")
    annotations.doubts[:0] = files.doubts
    decoding = Decoding(decoder, color, exif, draft, bits)
    return annotations.pipe(f"yolo({os.fspath(path)!r})", files.images, decoding, owner=None)


def _parse(
    files: YoloSplit, config: YoloConfig, classes: YoloClasses, row_format: str | None, exif: bool
) -> ImageAnnotations:
    """Labels are fractions of an image's sides, so its size is needed to put them in pixels."""
    sizes = measure(files.images, np.arange(len(files.images)), exif).tolist()
    labelled = np.flatnonzero(files.rows >= 0)

    def read(start: int) -> list[tuple[str, bytes]]:
        return [(file.name, read_all(file)) for file in files.labels.files(files.rows[labelled[start : start + 16]])]

    counts, rows, parser = [0] * len(sizes), list[Row](), RowParser(config, row_format)
    with progress(f"Reading the labels in {files.labels.path}", len(labelled)) as advance:
        contents = chain.from_iterable(overlapped(read, range(0, len(labelled), 16)))
        for image, (name, data) in zip(labelled.tolist(), contents, strict=True):
            own = list(parser.rows(data, name, sizes[image]))
            if classes.own:
                own = _renumbered(own, classes, f"{files.labels.path}/{files.labels.names.at(files.rows[image])}")
            counts[image] = len(own)
            rows += own
            advance(1)
    parser.check()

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
    keys, names = list(files.images.names), [str(name).strip() for name in classes.names or range(count)]
    objects = ObjectTable.of(
        counts,
        fields,
        keys.__getitem__,
        box_format="xywh",
        centred=True,
        sizes=sizes,
        categories=names,
        outlines=outlines,
    )
    return ImageAnnotations(keys, objects, list(range(len(keys)))).check(files.images.path)


def _renumbered(rows: list[Row], classes: YoloClasses, file: str) -> list[Row]:
    if (labels := classes.renumbering(file)) is None:
        labels = {label: label for label in range(len(classes.names or ()))}
    for number in sorted({row.label for row in rows} - labels.keys()):
        refuse(f"{file} has the class {number}, whose name in its folder's classes.txt is not among categories=")
    return [row._replace(label=labels[row.label]) for row in rows if row.label in labels]
