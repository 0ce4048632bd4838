"""The files that give each class its colour."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from pixelpipe.formats.text import lines
from pixelpipe.image.palette import Colours, LabelMap

PaletteLike: TypeAlias = Colours | str | os.PathLike[str]

_RGB = r"(?P<r>\d{1,3})[\s,;]+(?P<g>\d{1,3})[\s,;]+(?P<b>\d{1,3})"
_FORMS = [
    re.compile(rf"(?P<name>[^:]+):\s*{_RGB}\s*(:.*)?"),  # CVAT's labelmap.txt
    re.compile(rf"(?P<name>.+?)\s*[,;\t]\s*{_RGB}[\s,;]*"),  # name,r,g,b
    re.compile(rf"{_RGB}[\s,;]+(?P<name>.+)"),  # CamVid's label_colors.txt
]
_HAS_NUMBER = re.compile(r"-?\d+\s*[,;\t].*|.*[,;\t]\s*-?\d+")
_NUMBER = re.compile(r"-?\d+(\.0*)?")
_HEX = re.compile(r"#[0-9a-f]{6}", re.I)
_COLUMNS = {
    "r": "r|red",
    "g": "g|green",
    "b": "b|blue",
    "colour": "(colou?r)?(rgb|hex)?(colou?r|code|values?)?",
    "id": "(class|label|category)?(id|index|idx|number|no)",
    "alpha": "a|alpha",
}
_NAME = re.compile("(class|label|category)?(name|title)s?")


class _Row(NamedTuple):
    line: str
    name: str
    colour: tuple[int, ...]
    id: str | None = None


def read_label_map(data: bytes, name: str) -> LabelMap:
    """Each class's colour. Classes are numbered by a column of ids if there is one, and otherwise by their lines."""
    texts = [line for line in lines(data, name) if not _is_comment(line) and line.strip('",;')]
    rows = list(_under_header(texts, name)) or [_plain_row(line, name) for line in texts if not _header_delimiter(line)]
    if not rows:
        raise ValueError(f"{name} lists no classes: give a line such as road:128,64,128 for each")
    colours = LabelMap()
    for place, row in enumerate(rows):
        if len(row.colour) != 3 or max(row.colour) > 255 or not row.name or not _NUMBER.fullmatch(row.id or "0"):
            raise _bad_line(row.line, name)
        if row.name in colours:
            raise ValueError(f"{name} lists the class {row.name!r} twice: keep one line for it")
        colours[row.name] = row.colour
        colours.ids.append(place if row.id is None else int(float(row.id)))
    if all(row.id is None and row.name.isdecimal() for row in rows):
        colours.ids = list(map(int, colours))
    return colours


def _is_comment(line: str) -> bool:
    return line.startswith("#") and not _HEX.match(line)


def _bad_line(line: str, name: str) -> ValueError:
    return ValueError(f"{name} has the line {line[:100]!r}, not a class and its colour such as road:128,64,128")


def _plain_row(line: str, name: str) -> _Row:
    text = line.replace('"', "")[:1000]
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        raise _bad_line(line, name)
    if match.re is not _FORMS[0] and _HAS_NUMBER.fullmatch(match["name"]):
        raise ValueError(
            f"{name} has the line {line[:100]!r}, with more numbers than a colour has: name its columns in a header, "
            "such as id,name,r,g,b"
        )
    return _Row(line, match["name"].strip(), (int(match["r"]), int(match["g"]), int(match["b"])))


def _cells(line: str, delimiter: str) -> list[str]:
    text = line[:1000].replace("\0", "")
    return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]


def _role(title: str) -> str:
    letters = re.sub(r"[\W_]", "", title.lower())
    if _NAME.fullmatch(letters):
        return "name"
    return next((role for role, form in _COLUMNS.items() if letters and re.fullmatch(form, letters)), "other")


def _header_delimiter(line: str) -> str | None:
    """The line's delimiter, if it is a header that names the columns of a colour."""
    for delimiter in ",;\t: ":
        roles = set(map(_role, _cells(line, delimiter)))
        if len(roles) > 1 and (roles >= set("rgb") or "colour" in roles) and not re.search(r"\d\W+\d", line):
            return delimiter
    return None


def _under_header(texts: list[str], name: str) -> Iterator[_Row]:
    start, delimiter = next(
        ((at, found) for at, line in enumerate(texts[:10]) if (found := _header_delimiter(line))), (0, None)
    )
    if delimiter is None:
        return
    titles = _cells(texts[start], delimiter)
    table = [(line, _cells(line, delimiter)) for line in texts[start + 1 :]]
    if any(len(cells) < len(list(filter(None, titles))) or any(cells[len(titles) :]) for _, cells in table):
        if "id" in map(_role, titles):
            raise ValueError(f"{name} has lines whose cells are not those of its header, {texts[start][:100]!r}")
        yield from (_plain_row(line, name) for line, _ in table)  # such as a colour's three numbers under one title
        return
    places: dict[str, list[int]] = {}
    for place, title in enumerate(titles):
        values, role = [cells[place] for _, cells in table if place < len(cells)], _role(title)
        if role == "other" and any(values):
            role = "number" if all(map(_NUMBER.fullmatch, values)) and title else "text"
        places.setdefault(role, []).append(place)
    ids = places.get("id", []) + [
        place for place in places.get("number", ()) if re.search("id|class|label|value", titles[place], re.I)
    ]
    if len(ids) > 1:
        choices = " and ".join(repr(titles[place]) for place in ids)
        raise ValueError(f"the columns {choices} of {name} could each number its classes: keep one of them")
    named = places.get("name") or places.get("text") or ids
    parts = [places[part][0] for part in "rgb"] if places.keys() >= set("rgb") else places["colour"][:1]
    for line, cells in table:
        if not named or len(cells) <= max(named[0], *parts, *ids):
            raise _bad_line(line, name)
        colour = _colour(" ".join(cells[place] for place in parts))
        if ids and not cells[ids[0]]:
            raise _bad_line(line, name)
        yield _Row(line, cells[named[0]], colour, cells[ids[0]] if ids else None)


def _colour(text: str) -> tuple[int, ...]:
    if _HEX.fullmatch(text):
        return tuple(bytes.fromhex(text[1:]))
    parts = re.split(r"[\s,]+", text.strip("()[] "))
    return tuple(int(float(part)) for part in parts) if all(re.fullmatch(r"\d+(\.0*)?", part) for part in parts) else ()
