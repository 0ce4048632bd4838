"""`pp.folder`: the user's own images, in a directory, a zip or a tar."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Literal

from pixelpipe.formats.spelling import composed
from pixelpipe.image.decoder import Decoder
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.image.options import Bits
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.folder.builder import FolderBuilder
from pixelpipe.readers.folder.source import FolderSource
from pixelpipe.readers.options import Decoding
from pixelpipe.readers.other_splits import training_versions
from pixelpipe.readers.palette import PaletteLike
from pixelpipe.sources.base import digest
from pixelpipe.sources.box_formats import checked_format
from pixelpipe.sources.files.location import locate
from pixelpipe.storage.terminal import warn, with_printable_errors


@with_printable_errors
def folder(
    path: str | os.PathLike[str],
    *,
    categories: Sequence[str] | Mapping[str, int] | None = None,
    labels: str | os.PathLike[str] | Literal[False] | None = None,
    metadata: object = None,
    file_column: str | int | None = None,
    label_column: str | int | Sequence[str | int] | None = None,
    box_format: str | None = None,
    decimal: Literal[".", ","] | None = None,
    paired: Mapping[str, str | os.PathLike[str]] | None = None,
    palette: PaletteLike | None = None,
    extensions: str | Iterable[str] | None = None,
    decoder: Decoder = "tensor",
    color: str | None = "auto",
    exif: bool = True,
    draft: bool = False,
    bits: Bits = "auto",
) -> Pipe:
    """The images in a directory, zip or tar, as an indexed pipe of `{"__key__", "image", "label"}`.

    Each folder in `path` is a class, with the labels and the order of torchvision's ImageFolder. Images that are in no
    folder have no `label`. Hidden files, and files without an image's extension, are left out.

        train = pp.folder("pets/train")
        val = pp.folder("pets.zip/val", categories=train.categories)
        rated = pp.folder("photos", labels="ratings.csv", file_column="photo", label_column="stars")
        captioned = pp.folder("photos", metadata="metadata.jsonl")
        streets = pp.folder("data/images", paired={"segmentation": "data/masks"})

    Args:
        path: a directory, an archive, or a folder inside an archive.
        categories: the class names in the order of their labels, whichever of them `path` has.
        labels: a CSV file that lists the images to read and their labels, or False for every image and no labels.
        metadata: a CSV, JSON Lines or Parquet file, or a DataFrame. Its rows are the samples, and its columns fields.
        file_column: the table's column of file names, by header or position. It is needed only if that is not plain.
        box_format: what the numbers of the boxes in `metadata` are, as for `pp.parquet`.
        label_column: likewise, its column of labels. With `metadata`, a list of 0/1 columns makes `label` a vector.
        decimal: the decimal mark in a `metadata` table of text. It is needed only where a column such as `1,234` could
            be read in two ways.
        paired: for each new field, the folder of files that share the images' stems. It may end in a pattern, as
            `masks/*_road.png` does. A field whose name has a word such as `mask` or `seg` in it holds class numbers,
            one with `depth` or `disparity` is a map, and any other is a second image.
        palette: turns the colours of masks into classes. It is a list of (red, green, blue) in the order of the
            classes, a dict of colours to classes or of names to colours, or a file such as CVAT's `labelmap.txt`.
        extensions: those of the files that count as images, such as `["npy"]`, in place of the usual ones.
        decoder, color, exif, draft, bits: as for `Pipe.decode`.
    """
    names = None if categories is None else _categories(categories)
    if not (labels is None or labels is False or isinstance(labels, str | os.PathLike)):
        raise TypeError(f"labels= takes the path of a CSV file, or False, not a {type(labels).__name__}; see metadata=")
    if not isinstance(paired, Mapping | None):
        raise TypeError(f"paired= takes a dict of fields and their folders, such as {{'segmentation': {paired!r}}}")
    table = labels if labels is None or labels is False else os.fspath(labels)
    plain = metadata is None and not paired and palette is None
    if not table and metadata is None and (file_column is not None or label_column is not None):
        raise ValueError(
            "file_column= and label_column= name the columns of a table: give it with labels= or metadata="
        )
    if (table or metadata is None) and not isinstance(label_column, str | int | None):
        raise TypeError("labels= gives each image one label, from one column: for several, use metadata= alone")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    if box_format is not None and metadata is None:
        raise ValueError("box_format= describes the boxes in a table: give that with metadata=")
    if labels is False and names is not None and plain:
        raise ValueError("categories= has no use with labels=False: leave one of them out")

    path, kept = os.fspath(path), _extensions(extensions)
    location = locate(path)
    builder = FolderBuilder(
        path,
        location,
        kept,
        names,
        table,
        metadata,
        file_column,
        label_column,
        paired or {},
        palette,
        exif,
        decimal=decimal,
        box_format=checked_format(box_format),
    )
    if plain and not table:
        training = [] if location.archive is None else training_versions(location)
        options = digest(location.inside, names, labels, *([] if extensions is None else sorted(kept)), *training)
        source = FolderSource.stored(path, location, options, builder.build)
    else:
        source = FolderSource.of(path, builder.build())
    for doubt in source.doubts:
        warn(doubt, stacklevel=2)
    return Decoding(decoder, color, exif, draft, bits).apply(Pipe(source))


def _categories(categories: Sequence[str] | Mapping[str, int]) -> list[str]:
    if isinstance(categories, str | bytes | int | os.PathLike | Set):
        raise TypeError(f"categories={categories!r} is not a list of class names in the order of their labels")
    if isinstance(categories, Mapping):  # torchvision's class_to_idx
        if set(categories.values()) != set(range(len(categories))):
            raise ValueError(f"categories= must map {len(categories)} names to the labels 0 to {len(categories) - 1}")
        categories = sorted(categories, key=categories.__getitem__)
    names = [str(name) for name in categories]
    if repeated := [name for name, count in Counter(map(composed, names)).items() if count > 1 and name != "N/A"]:
        raise ValueError(f"categories= has {repeated[0]!r} more than once: give each class one place")
    return names


def _extensions(given: str | Iterable[str] | None) -> frozenset[str]:
    if given is None:
        return IMAGE_EXTENSIONS
    listed = given.replace(",", " ").split() if isinstance(given, str) else list(given)
    if not listed or not all(isinstance(one, str) and one.lstrip("*.") for one in listed):
        raise ValueError(f"extensions={given!r} is not a list such as ['tif', 'npy']")
    return frozenset(one.lstrip("*.").lower() for one in listed)
