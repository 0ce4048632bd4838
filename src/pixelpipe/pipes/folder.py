"""`pp.folder`: the user's own images, in a directory, a zip or a tar."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, Literal

from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.files import labelling
from pixelpipe.sources.files.folder import open_folder


def folder(
    path: str | os.PathLike[str],
    *,
    categories: Sequence[str] | Mapping[str, int] | None = None,
    labels: str | os.PathLike[str] | Literal[False] | None = None,
    file_column: str | int | None = None,
    label_column: str | int | None = None,
    decoder: str | Callable[[IO[bytes]], Any] | None = "tensor",
    color: str | None = "RGB",
    exif: bool = True,
    draft: bool = False,
) -> Pipe:
    """The images in a directory, zip or tar, as an indexed pipe of `{"__key__", "image", "label"}`.

    Each folder in `path` is a class, with the labels and the order of torchvision's ImageFolder. Images that are in no
    folder have no `label`. Hidden files, and files without an image's extension, are left out.

        train = pp.folder("pets/train")
        val = pp.folder("pets.zip/val", categories=train.categories)
        rated = pp.folder("photos", labels="ratings.csv", file_column="photo", label_column="stars")

    Args:
        path: a directory, an archive, or a folder inside an archive.
        categories: the class names in the order of their labels, whichever of them `path` has.
        labels: a CSV file that lists the images to read and their labels, or False for every image and no labels.
        file_column: the CSV's column of file names, by header or position. It is needed only if that is not plain.
        label_column: likewise, its column of labels.
        decoder, color, exif, draft: as for `Pipe.decode`.
    """
    names = None if categories is None else labelling.check_categories(categories)
    if not isinstance(labels, str | os.PathLike):
        if labels is not None and labels is not False:
            raise TypeError(f"labels= takes the path of a CSV file, or False, not a {type(labels).__name__}")
        if file_column is not None or label_column is not None:
            raise ValueError("file_column= and label_column= name the columns of a CSV file: give it with labels=")
        if labels is False and names is not None:
            raise ValueError("categories= has no use with labels=False: leave one of them out")

    source = open_folder(os.fspath(path), names, labels, file_column, label_column)
    return Pipe(source).decode(decoder, color=color, exif=exif, draft=draft)
