"""Files that name a dataset's classes, and may give each its colour in the masks."""

from __future__ import annotations

import re

from pixelpipe.formats.text import lines

Colour = tuple[int, int, int]

_RGB = r"(?P<r>\d{1,3})[\s,;]+(?P<g>\d{1,3})[\s,;]+(?P<b>\d{1,3})"
_HEADER = re.compile(r"\br(ed)?\W+g(reen)?\W+b(lue)?\b|rgb\W*$", re.I)
_FORMS = [
    re.compile(rf"(?P<name>[^:]+):\s*{_RGB}\s*(:.*)?"),  # CVAT's labelmap.txt
    re.compile(rf"(?P<name>.+?)\s*[,;\t]\s*{_RGB}[\s,;]*"),  # name,r,g,b
    re.compile(rf"{_RGB}[\s,;]+(?P<name>.+)"),  # CamVid's label_colors.txt
]


def read_label_map(data: bytes, name: str) -> dict[str, Colour]:
    """Each class's colour, in the order of their labels. Comments and a header of r, g and b are passed over."""
    colours: dict[str, Colour] = {}
    rows = [line.replace('"', "") for line in lines(data, name) if not line.startswith("#") and line.strip('",;')]
    start = next((row + 1 for row, line in enumerate(rows[:10]) if _HEADER.search(line)), 0)
    for line in rows[start:]:
        match = next(filter(None, (form.fullmatch(line[:1000]) for form in _FORMS)), None)
        if match is None or max(colour := (int(match["r"]), int(match["g"]), int(match["b"]))) > 255:
            raise ValueError(f"{name} has the line {line[:100]!r}, not a class and its colour such as road:128,64,128")
        if (title := match["name"].strip()) in colours:
            raise ValueError(f"{name} lists the class {title!r} twice: keep one line for it")
        colours[title] = colour
    if not colours:
        raise ValueError(f"{name} lists no classes: give a line such as road:128,64,128 for each")
    return colours
