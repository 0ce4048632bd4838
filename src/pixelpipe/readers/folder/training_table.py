"""Compares the classes in a held-out set's table, such as `val.csv`, with those in the `train.csv` beside it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress

from pixelpipe.formats.spelling import composed
from pixelpipe.readers.folder.csv_sheet import column_sample
from pixelpipe.readers.folder.label_table import LabelTable
from pixelpipe.readers.other_splits import check_shared_labels, training_twins
from pixelpipe.sources.files.location import Location

_SAMPLED = 1 << 20  # bytes


def check_training_table(table: LabelTable, classes: list[str] | None) -> None:
    """Names are numbered in sorted order, so a class that only one table has would shift the labels after it."""
    if table.place is None or table.named_by is None or not classes or all(map(str.isdecimal, classes)):
        return
    for twin in filter(Location.is_file, training_twins(table.place)):
        with_end = twin.read(_SAMPLED)
        is_whole = len(with_end) < _SAMPLED
        data = with_end if is_whole else with_end.rpartition(b"\n")[0]
        names = {composed(name).strip() for name in set(_names(data, table.delimiter, *table.named_by))} - {""}
        if not names.isdisjoint(classes):
            theirs = sorted(names if is_whole else names.union(classes))
            check_shared_labels(classes, classes, theirs, f"{table.name} and {twin}")


def _names(data: bytes, delimiter: str, title: str, place: int) -> Iterator[str]:
    with suppress(ValueError, TypeError, KeyError, RecursionError):  # reading that table reports it
        if delimiter:
            yield from column_sample(data, delimiter, title, place)
        else:
            yield from (str(json.loads(line)[title]) for line in data.splitlines() if line.strip())
