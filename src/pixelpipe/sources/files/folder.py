"""The user's own images, in a directory, a zip or a tar."""

from __future__ import annotations

import os
import warnings
from typing import Literal

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays, Columns, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.fields import IMAGE, KEY, LABEL, Schema
from pixelpipe.formats.table import Table, pack_names, unpack_names
from pixelpipe.order.keys import Ints
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.sources.files import labelling
from pixelpipe.sources.files.listing import Names
from pixelpipe.sources.files.members import member_files
from pixelpipe.sources.files.tree import Place, Tree, locate, member_keys

_FORMAT = 1  # of the table stored beside an archive's index; raise it when what counts as a sample changes


def open_folder(
    path: str,
    names: list[str] | None,
    labels: str | os.PathLike[str] | Literal[False] | None,
    file_column: str | int | None,
    label_column: str | int | None,
) -> Source:
    place = locate(path)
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
        warnings.warn(doubt, stacklevel=3)
    return _Folder(place, table, keys)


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

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        columns: Columns
        if self.names is not None:
            columns = {KEY: Objects(self.names[indices]), IMAGE: self.names.files(self.place.root, indices)}
        else:
            archive, rows = self.place.archive, self.table["rows"][indices]
            assert archive is not None
            names = archive.names(rows)
            columns = {
                KEY: Objects(member_keys(names, int(self.table["depth"][0]))),
                IMAGE: member_files(archive, rows, names),
            }
        if len(self.table["labels"]):
            columns[LABEL] = Arrays(self.table["labels"], indices)
        return Chunk(columns, keys)

    def _info(self) -> Info:
        fields = {KEY, IMAGE, LABEL} if len(self.table["labels"]) else {KEY, IMAGE}
        categories = unpack_names(self.table["categories"]) or None
        return Info(f"folder({self.place.path!r})", Schema(frozenset(fields)), categories)

    def fingerprint(self) -> str:
        return unpack_names(self.table["fingerprint"])[0]
