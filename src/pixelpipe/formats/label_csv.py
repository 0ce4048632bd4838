"""A table of labels: which file has which label."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache

from pixelpipe.formats.sheet import LABEL_WORDS, Choice, Sheet, cell, position, read_sheet, word

Labels = Iterator[tuple[int, str, str]]  # line, file and label


def read_labels(
    data: bytes, name: str, is_file: Callable[[str], bool], file_column: Choice = None, label_column: Choice = None
) -> tuple[Labels, list[str] | None]:
    """The rows, and the classes if the table has a column of 0 and 1 for each.

    Left out, the label's column is the only one beside the file's, or has a usual name.
    """
    sheet = read_sheet(data, name, is_file, file_column, [label_column])
    if label_column is not None:
        return _in_one_column(sheet, position(sheet.header, label_column, name)), None
    header = sheet.header
    filled = {place for _, cells in sheet.head for place, text in enumerate(cells) if text}
    others = sorted((filled | {place for place, text in enumerate(header) if text}) - {sheet.file})
    others = [place for place in others if cell(header, place)] or others
    usual = [place for place in others if word(cell(header, place)) in LABEL_WORDS]
    if len(usual or others) == 1:
        return _in_one_column(sheet, (usual or others)[0]), None
    columns = [cell(header, place) or place for place in others]
    marked = [place for place in others if all(_mark(cell(cells, place)) is not None for _, cells in sheet.head)]
    if header and (len(marked) > 2 or (marked and marked == others)):
        classes = sorted(cell(header, place) for place in marked)
        return _one_hot(sheet, marked), sorted(classes, key=int) if all(map(str.isdecimal, classes)) else classes
    raise ValueError(f"any of the columns {columns} of {name} could hold the labels: choose with label_column=")


def _in_one_column(sheet: Sheet, label: int) -> Labels:
    width, is_last = max(sheet.file, label) + 1, label == len(sheet.header) - 1
    for line, cells in sheet.rows:
        if len(cells) < width:
            cells = cells + [""] * width
        elif is_last and len(cells) > width:
            sheet.refuse_extra_cells(line, cells)
        file, value = cells[sheet.file], cells[label]
        if not file or not value:
            lacks = f"{file!r} has no label" if file else "it names no file"
            raise ValueError(f"{sheet.name}, line {line}: {lacks}; fill the cell in, or delete the row")
        if "\n" in value or "\r" in value:
            raise ValueError(f"{sheet.name}, line {line}: the label runs over several lines; is a quote left open?")
        yield line, file, value


@lru_cache(64)
def _mark(text: str) -> bool | None:
    """None for a cell that is neither yes nor no."""
    try:
        return {0.0: False, 1.0: True}.get(float(text.replace(",", ".") or 0))
    except ValueError:
        return {"false": False, "true": True}.get(text.lower())


def _one_hot(sheet: Sheet, places: list[int]) -> Labels:
    for line, cells in sheet.rows:
        sheet.refuse_extra_cells(line, cells)
        file = cell(cells, sheet.file)
        marked = [place for place in places if _mark(cell(cells, place)) is not False]
        if len(marked) != 1:
            raise ValueError(
                f"{sheet.name}, line {line}: {file!r} is in the classes {[cell(sheet.header, p) for p in marked]}, but "
                "labels= gives each image one; for any number, use metadata= with a list of columns as label_column="
            )
        if _mark(cells[marked[0]]) is None:
            raise ValueError(f"{sheet.name}, line {line}: {cells[marked[0]]!r} is neither 0 nor 1")
        yield line, file, cell(sheet.header, marked[0])
