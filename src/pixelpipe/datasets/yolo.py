"""`pp.yolo`: images with labels in YOLO's format."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from pixelpipe.datasets.annotated import inside
from pixelpipe.datasets.coco import coco_samples
from pixelpipe.datasets.files import called
from pixelpipe.datasets.options import category_names
from pixelpipe.datasets.yolo_layout import Layout, Part
from pixelpipe.formats import coco
from pixelpipe.formats.table import Table
from pixelpipe.formats.yolo import YoloConfig, read_objects
from pixelpipe.image.decoder import Decoder
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.base import digest
from pixelpipe.sources.files.sizes import Recorded, measure
from pixelpipe.sources.files.tree import TreeFiles
from pixelpipe.storage.overlap import overlapped
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import read_all
from pixelpipe.storage.terminal import warn, with_printable_errors

_FORMAT = 1  # of the stored table, beside COCO's own


@with_printable_errors
def yolo(
    path: str | os.PathLike[str],
    *,
    split: str | None = None,
    categories: Sequence[str] | str | os.PathLike[str] | None = None,
    decoder: Decoder = "tensor",
    color: str | None = "RGB",
    exif: bool = True,
    draft: bool = False,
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
        decoder, color, exif, draft: as for `Pipe.decode`.
    """
    layout = Layout(os.fspath(path))
    part = layout.part(split)
    names = layout.names(part) if categories is None else list(category_names(categories))
    config = replace(layout.config, names=names, count=len(names) if names else layout.config.count)

    def made_for() -> list[Any]:
        return [_FORMAT, coco.FORMAT, digest(config), part.images.stamp(), part.labels.stamp()]

    table = part.images.derived(f"yolo-{digest(split, exif)}", made_for, lambda: _read(part, config, exif))
    parsed = coco.Coco.of(table)
    if categories is None and names and layout.config.count not in (None, len(names)):
        warn(f"{layout.base} is said to have {layout.config.count} classes, but names {len(names)}", stacklevel=2)
    for doubt in (*part.doubts, *parsed.doubts):
        warn(doubt, stacklevel=2)
    boxes = inside(part.images, parsed.annotations["boxes"], parsed.starts, parsed.sizes, depth=0)
    parsed = replace(parsed, annotations={**parsed.annotations, "boxes": boxes})
    samples = coco_samples(parsed, Recorded(TreeFiles(part.images), parsed.sizes), parsed.categories)
    return called(samples, f"yolo({os.fspath(path)!r})").decode(decoder, color=color, exif=exif, draft=draft)


def _read(part: Part, config: YoloConfig, exif: bool) -> Table:
    """Labels are fractions of an image's sides, so its size is needed to put them in pixels."""
    sizes = measure(part.images, np.arange(len(part.images)), exif).tolist()
    labelled = np.flatnonzero(part.rows >= 0)

    def read(start: int) -> list[tuple[str, bytes]]:
        return [(file.name, read_all(file)) for file in part.labels.files(part.rows[labelled[start : start + 16]])]

    objects: list[coco.Record] = []
    with progress(f"Reading the labels in {part.labels.path}", len(labelled)) as advance:
        files = chain.from_iterable(overlapped(read, range(0, len(labelled), 16)))
        for image, (name, data) in zip(labelled.tolist(), files, strict=True):
            objects += ({"image_id": image, **one} for one in read_objects(data, name, sizes[image], config))
            advance(1)
    count = config.count or max((one["category_id"] for one in objects), default=-1) + 1
    document = {
        "images": [
            {"id": image, "file_name": name, "height": height, "width": width}
            for image, (name, (height, width)) in enumerate(zip(part.images.names, sizes, strict=True))
        ],
        "annotations": objects,
        "categories": [{"id": label, "name": name} for label, name in enumerate(config.names or range(count))],
    }
    return coco.arrange(document, part.images.path, points=config.keypoints[0] if config.keypoints else 0)
