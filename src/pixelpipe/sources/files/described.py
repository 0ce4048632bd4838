"""Fields from a table of metadata about images."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pixelpipe.chunks.columns import Objects
from pixelpipe.fields import IMAGE, KEY, LABEL, Schema, is_spatial
from pixelpipe.formats.metadata import FILE_COLUMN, Metadata, from_columns, read_metadata
from pixelpipe.formats.sheet import Choice, position
from pixelpipe.formats.spelling import composed
from pixelpipe.order.keys import Ints
from pixelpipe.sources.files.label_table import finder_of, listed_rows, number_labels
from pixelpipe.sources.files.labelling import Samples, partner_kind
from pixelpipe.sources.files.location import Location, companion
from pixelpipe.sources.files.objects import object_columns
from pixelpipe.sources.files.tree import Tree, TreeFiles


class Described:
    """A table, and the `rows` in a tree of the images that it lists. A path in it can name only a file in that tree."""

    def __init__(self, given: Any, tree: Tree, location: Location, path: str, file_column: Choice) -> None:
        self._tree, self._path, self._finder = tree, path, finder_of(tree)
        self._prefix = ""
        if isinstance(given, str | os.PathLike):
            place, data = companion(given, location, "metadata")
            if location.holds(place):  # as on the Hub, its paths start from its own folder
                self._prefix = os.path.relpath(str(place), str(location))[: -len(place.name)]
            self.table = read_metadata(data, os.fspath(given), self._is_file, file_column)
        else:
            self.table = from_columns(_columns_of(given), "the metadata", self._is_file, file_column)
        self.rows = self._find(self.table.files)

    def fill(self, samples: Samples, chosen: Ints, label_column: Choice | Sequence[str | int]) -> None:
        """Gives the samples the fields in these rows of the table. Its labels count only if they have none."""
        columns = dict(self.table.columns)
        if samples.labels is None:
            self._label(samples, chosen, columns, label_column)
        objects = columns.get("objects")
        if isinstance(objects, list) and (made := object_columns(objects, self.table.where, samples)):
            del columns["objects"]
            samples.columns |= {name: column.take(chosen) for name, column in made.items()}
        for name, values in columns.items():
            if name in (KEY, IMAGE) or name in samples.columns or (name == LABEL and samples.labels is not None):
                raise ValueError(
                    f"{self.table.name} has a column {name!r}, a field that samples have already: rename it"
                )
            if name.endswith(f"_{FILE_COLUMN}") and isinstance(values, list):
                name = name.removesuffix(f"_{FILE_COLUMN}")
                samples.columns[name] = TreeFiles(self._tree.take(self._find(list(map(str, values)))[chosen]))
                samples.kinds[name] = partner_kind(name)
                continue
            samples.columns[name] = values[chosen] if isinstance(values, np.ndarray) else Objects(values).take(chosen)
            if (kind := Schema().kind(name)) != "value" and (is_spatial(kind) or "boxes" not in samples.columns):
                samples.kinds[name] = "value"  # `labels` and `area` are the image's own
        samples.doubts += self.table.doubts

    def _is_file(self, text: str) -> bool:
        return bool(text and (self._finder.fits(self._prefix + text) or self._finder.fits(text)))

    def _find(self, files: list[str]) -> Ints:
        if self._prefix:
            near = self._finder.find([self._prefix + file for file in files]).tolist()
            files = [self._prefix + file if row >= 0 else file for file, row in zip(files, near, strict=True)]
        return listed_rows(self._finder, files, self._path, self.table.where)

    def _label(self, samples: Samples, chosen: Ints, columns: dict[str, Any], choice: Any) -> None:
        table = self.table
        if not isinstance(choice, str | int | None):
            names = [_title(table, one) for one in choice]
            if samples.categories not in (None, names):
                raise ValueError("the columns in label_column= are the classes: leave categories= out")
            marks = [_marks(columns.pop(name), name, table) for name in names]
            samples.columns[LABEL], samples.categories = np.stack(marks, 1)[chosen], names
            return
        name = LABEL if choice is None else _title(table, choice)
        if (values := columns.pop(name, None)) is None:
            return
        if isinstance(values, np.ndarray) and (values.ndim > 1 or values.dtype.kind != "i" or values.min() < 0):
            for row in np.flatnonzero(np.isnan(values).reshape(len(values), -1).any(1))[:1].tolist():
                raise _no_label(table, row, name)
            samples.columns[LABEL] = values[chosen]  # a target for regression, or a row of 0 and 1
            return
        values = values.tolist() if isinstance(values, np.ndarray) else values
        several = any(isinstance(value, list) for value in values)
        groups = [[composed(str(one)).strip() for one in _listed(value, several)] for value in values]
        first_use: dict[str, str] = {}
        for row, group in enumerate(groups):
            if "" in group or not (group or several):
                raise _no_label(table, row, name)
            first_use |= {text: table.where(row).rpartition(", ")[2] for text in group if text not in first_use}
        label_of, samples.categories = number_labels(first_use, samples.categories, table.name)
        if not several:
            samples.labels = np.array([label_of[group[0]] for group in groups], np.int64)[chosen]
            return
        samples.columns[LABEL] = hot = np.zeros((len(chosen), len(samples.categories)), np.float32)
        for row, at in enumerate(chosen.tolist()):
            hot[row, [label_of[text] for text in groups[at]]] = 1


def _no_label(table: Metadata, row: int, name: str) -> ValueError:
    return ValueError(f"{table.where(row)}: {table.files[row]!r} has no {name}; fill it in, or delete the row")


def _listed(value: Any, several: bool) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None or (several and value == "") else [value]


def _title(table: Metadata, column: str | int) -> str:
    place = position(table.header, column, table.name)
    if place >= len(table.header) or table.header[place] not in table.columns:
        raise ValueError(f"column {column!r} of {table.name} cannot hold labels: choose from {list(table.columns)}")
    return table.header[place]


def _marks(values: Any, name: str, table: Metadata) -> Any:
    if not isinstance(values, np.ndarray) or values.ndim > 1:
        raise ValueError(f"the column {name!r} of {table.name} must hold a number for each image, such as 0 or 1")
    for row in np.flatnonzero(np.isnan(values))[:1].tolist():
        raise ValueError(f"{table.where(row)}: the column {name!r} is empty; write 0 or 1")
    return values.astype(np.float32)


def _columns_of(data: Any) -> dict[str, list[Any]]:
    """Of a DataFrame, an Arrow table or a dict, as Python's own values. What is missing is None."""
    if hasattr(data, "to_pydict"):
        data = data.to_pydict()
    elif hasattr(data, "iloc") and hasattr(data, "columns"):
        data = data.reset_index() if all(data.index.names) and data.index.name not in data.columns else data
        if not data.columns.is_unique:
            raise ValueError(f"the metadata has several columns of one name: {list(data.columns)}")
        data = data.astype(object).where(data.notna(), None).to_dict("list")
    if not isinstance(data, Mapping):
        raise TypeError(f"metadata= takes a file's path, a DataFrame or a dict of columns, not a {type(data).__name__}")
    columns = {str(name): [_plain(value) for value in values] for name, values in data.items()}
    if len(set(lengths := {name: len(values) for name, values in columns.items()}.values())) > 1:
        raise ValueError(f"the columns of the metadata must be equally long, but have {list(lengths)} rows")
    return columns


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, tuple) else value
