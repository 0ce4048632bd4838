"""`pp.folder`: the user's own images, in a directory, a zip or a tar."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, Literal

from pixelpipe.order.keys import Ints
from pixelpipe.pipes import labelling
from pixelpipe.pipes.chunk import Chunk
from pixelpipe.pipes.columns import ArrayColumn, Columns
from pixelpipe.pipes.listing import file_slices
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.pipes.source import Source
from pixelpipe.pipes.tree import Tree
from pixelpipe.pipes.views import digest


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

    tree = Tree(os.fspath(path), names or ())
    if not any(map(len, tree.folders.values())):
        others = ", ".join(f"{count:,} {kind or 'with no extension'}" for kind, count in tree.skipped.most_common(3))
        hint = "; read tar shards with pp.webdataset" if ".tar" in tree.skipped else ""
        raise FileNotFoundError(
            f"{tree.path} holds no images" + (f", only other files ({others}){hint}" * bool(others))
        )
    if labels is None:
        samples = labelling.by_folder(tree, names)
    elif labels is False:
        samples = labelling.unlabelled(tree)
    else:
        samples = labelling.by_table(tree, os.fspath(labels), file_column, label_column, names)
    return Pipe(_Folder(tree, samples)).decode(decoder, color=color, exif=exif, draft=draft)


class _Folder(Source):
    def __init__(self, tree: Tree, samples: labelling.Labelled) -> None:
        self.path = tree.path
        self.root = tree.root
        self.members = None if tree.archive is None else (tree.archive, samples.rows)
        self.names = samples.keys
        self.labels = samples.labels
        self.classes = samples.categories

    def __len__(self) -> int:
        return len(self.names)

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        names = self.names[indices]
        columns: Columns = {"__key__": names}
        if self.members is None:
            columns["image"] = file_slices(self.root, names)
        else:
            archive, rows = self.members
            columns["image"] = archive.streams(rows[indices])
        if self.labels is not None:
            columns["label"] = ArrayColumn(self.labels, indices)
        return Chunk(columns, keys)

    def describe(self) -> str:
        return f"folder({self.path!r})"

    def fingerprint(self) -> str:
        return digest(self.names.fingerprint(), self.labels)

    @property
    def categories(self) -> Sequence[str] | None:
        return None if self.classes is None else list(self.classes)

    @property
    def fields(self) -> frozenset[str]:
        return frozenset({"__key__", "image"} if self.labels is None else {"__key__", "image", "label"})
