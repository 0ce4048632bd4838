"""`pp.coco`: images with annotations in COCO's format."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pixelpipe.datasets.annotated import labelled_upright, masks_column, match_names
from pixelpipe.datasets.files import Ragged, Streams, files_at
from pixelpipe.formats.coco import Coco, read_coco
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.stages.decode import Decoder


def coco(
    images: str | os.PathLike[str],
    annotations: str | os.PathLike[str],
    *,
    decoder: Decoder = "tensor",
    color: str | None = "RGB",
    exif: bool | None = None,
    draft: bool = False,
) -> Pipe:
    """The images that a COCO JSON file lists, in order of id, from a folder, zip or tar. The pipe is indexed.

    A sample has `image`, `image_id`, and what the file holds: `boxes`, `labels` (the category ids, which index
    `.categories`), `iscrowd`, `area`, `masks`, `keypoints` or `captions`. Masks are drawn only if they are kept:

        boxes = pp.coco("train", "instances.json").select("image", "boxes", "labels")

    With `exif=None`, the sizes in the file tell whether to turn images upright. The rest are as for `Pipe.decode`.
    """
    path = Path(annotations).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the images first, then the JSON file of their annotations")
    parsed = Coco.of(read_coco(path.read_bytes(), str(path)))
    files = files_at(images)
    present = files.names()
    streams = files.streams(present[place] for place in match_names(parsed.file_names, present, os.fspath(images)))
    upright = labelled_upright(streams, parsed.sizes) if exif is None else exif
    return coco_samples(parsed, streams, parsed.categories).decode(decoder, color=color, exif=upright, draft=draft)


def coco_samples(parsed: Coco, images: Streams, categories: Sequence[str]) -> Pipe:
    numbered = all(isinstance(image, int) and abs(image) < 2**63 for image in parsed.ids)
    columns: dict[str, Any] = {
        "__key__": parsed.file_names,
        "image": images,
        "image_id": np.array(parsed.ids, np.int64) if numbered else list(map(str, parsed.ids)),
        **{field: Ragged(values, parsed.starts) for field, values in parsed.annotations.items()},
    }
    if parsed.outlines is None or "boxes" not in columns:
        return Pipe(columns, categories=categories or None)
    return masks_column(columns, categories, parsed.outlines, parsed.starts, parsed.sizes)
