"""`pp.coco`: images with annotations in COCO's format."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pixelpipe.chunks.columns import Column, Ragged
from pixelpipe.datasets.annotated import Labelled, fit, masks_column
from pixelpipe.datasets.files import called
from pixelpipe.formats.coco import FORMAT, Coco, read_coco
from pixelpipe.formats.table import stored
from pixelpipe.image.decoder import Decoder
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.files.location import locate
from pixelpipe.sources.files.matching import annotated_rows
from pixelpipe.sources.files.sizes import Recorded
from pixelpipe.sources.files.tree import TreeFiles
from pixelpipe.storage.files import derived_paths, stamp
from pixelpipe.storage.streams import FileSlice, read_all
from pixelpipe.storage.terminal import warn, with_printable_errors

_WORTH_STORING = 1 << 20  # bytes


@with_printable_errors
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

    Args:
        images: a directory, an archive, or a folder inside an archive.
        annotations: the JSON file. A large one is parsed once, and stored beside it.
        exif: whether to turn photos upright. By default each is read the way up that it was labelled.
        decoder, color, draft: as for `Pipe.decode`.
    """
    path = Path(annotations).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the images first, then the JSON file of their annotations")
    parsed = open_coco(FileSlice(str(path))) if path.is_file() else Coco.of(read_coco(path.read_bytes(), str(path)))
    tree = locate(images).tree()
    tree = tree.take(annotated_rows(parsed.file_names, tree.names, os.fspath(images)))
    for doubt in parsed.doubts:
        warn(doubt, stacklevel=2)
    boxed = "boxes" in parsed.annotations
    boxes = parsed.annotations["boxes"] if boxed else np.zeros((0, 4), np.float32)
    labelled = Labelled(parsed.sizes, boxes, parsed.starts * boxed, parsed.drawn_upright)
    found = fit(tree, labelled, exif, os.path.realpath(path))
    parsed = replace(
        parsed, sizes=found.sizes, annotations=parsed.annotations | ({"boxes": found.boxes} if boxed else {})
    )
    samples = coco_samples(parsed, Recorded(TreeFiles(tree), found.real), parsed.categories)
    return found.decoded(called(samples, f"coco({os.fspath(annotations)!r})"), decoder, color=color, draft=draft)


def open_coco(stream: Any) -> Coco:
    """A large file on the disk, or in an archive there, is parsed by one process and then mapped by all."""
    piece = getattr(stream, "packed", stream)
    if not (isinstance(piece, FileSlice) and isinstance(piece.file, str) and piece.length() >= _WORTH_STORING):
        return Coco.of(read_coco(read_all(stream), stream.name))
    places = derived_paths(piece.file, f".at-{piece.offset}.coco" if piece.offset else ".coco")
    return Coco.of(stored(places, [FORMAT, *stamp(piece.file)], lambda: read_coco(read_all(stream), stream.name)))


def coco_samples(parsed: Coco, images: Column, categories: Sequence[str]) -> Pipe:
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
