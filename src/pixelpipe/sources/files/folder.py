"""`pp.folder`: the user's own images, in a directory, a zip or a tar."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, Literal

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import ArrayColumn, Columns
from pixelpipe.formats.table import Table, pack_names, unpack_names
from pixelpipe.order.keys import Ints
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.base import Source
from pixelpipe.sources.files import labelling
from pixelpipe.sources.files.listing import Names, file_slices
from pixelpipe.sources.files.tree import Place, Tree, locate, member_keys
from pixelpipe.sources.gather import digest

_FORMAT = 1  # of the table stored beside an archive's index; raise it when what counts as a sample changes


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

    place = locate(os.fspath(path))
    keys: Names | None = None

    def survey() -> Table:
        nonlocal keys
        tree = Tree(place, names or ())
        _require_images(tree)
        if labels is None:
            samples = labelling.by_folder(tree, names)
        elif labels is False:
            samples = labelling.unlabelled(tree)
        else:
            samples = labelling.by_table(tree, os.fspath(labels), file_column, label_column, names)
        keys = samples.keys if place.archive is None else None  # an archive's index has the names already
        return _as_table(tree, samples)

    if place.archive is None or isinstance(labels, str | os.PathLike):
        table = survey()
    else:  # stored beside the index, so that opening the archive again takes no time per sample
        purpose = f"folder-{digest(place.inside, names, labels)}"
        table = place.archive.derived(purpose, [_FORMAT, place.path], survey)
    for doubt in unpack_names(table["doubts"]):
        warnings.warn(doubt, stacklevel=2)
    return Pipe(_Folder(place, table, keys)).decode(decoder, color=color, exif=exif, draft=draft)


def _require_images(tree: Tree) -> None:
    if not any(map(len, tree.folders.values())):
        others = ", ".join(f"{count:,} {kind or 'with no extension'}" for kind, count in tree.skipped.most_common(3))
        hint = "; read tar shards with pp.webdataset" if ".tar" in tree.skipped else ""
        found = f", only other files ({others}){hint}" if others else ""
        raise FileNotFoundError("; ".join([f"{tree.path} holds no images{found}", *tree.doubts]))


def _as_table(tree: Tree, samples: labelling.Labelled) -> Table:
    """`labels` is empty if there are none, and `rows` if the samples are not in an archive."""
    return {
        "rows": np.array(() if tree.archive is None else samples.rows, np.uint32),
        "labels": np.array(() if samples.labels is None else samples.labels, np.int32),
        "depth": np.array([len(tree.top)], np.int64),
        "categories": pack_names(samples.categories or ()),
        "doubts": pack_names(tree.doubts),
        "fingerprint": pack_names([digest(samples.keys.fingerprint(), samples.labels)]),
    }


class _Folder(Source):
    def __init__(self, place: Place, table: Table, names: Names | None) -> None:
        self.place = place
        self.table = table
        self.names = names

    def __len__(self) -> int:
        return len(self.table["rows"] if self.names is None else self.names)

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        columns: Columns
        if self.names is not None:
            names = self.names[indices]
            columns = {"__key__": names, "image": file_slices(self.place.root, names)}
        else:
            archive, rows = self.place.archive, self.table["rows"][indices]
            assert archive is not None
            names = archive.names(rows)
            columns = {
                "__key__": member_keys(names, int(self.table["depth"][0])),
                "image": archive.streams(rows, names),
            }
        if len(self.table["labels"]):
            columns["label"] = ArrayColumn(self.table["labels"], indices)
        return Chunk(columns, keys)

    def describe(self) -> str:
        return f"folder({self.place.path!r})"

    def fingerprint(self) -> str:
        return unpack_names(self.table["fingerprint"])[0]

    @property
    def categories(self) -> Sequence[str] | None:
        return unpack_names(self.table["categories"]) or None

    @property
    def fields(self) -> frozenset[str]:
        return frozenset({"__key__", "image", "label"} if len(self.table["labels"]) else {"__key__", "image"})
