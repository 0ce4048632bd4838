"""Pascal VOC's XML: the objects in one image."""

from __future__ import annotations

import math
import re
from typing import NamedTuple
from xml.etree import ElementTree

from pixelpipe.formats.spelling import composed

_DECLARED = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["'](?!utf-?(?:8|16))([\w.-]+)""", re.I)
_FLAGS = {"": False, "0": False, "false": False, "none": False, "unspecified": False, "1": True, "true": True}


class VocObject(NamedTuple):
    name: str
    box: tuple[float, float, float, float]  # XYXY, in pixels from the image's corner
    difficult: bool
    truncated: bool


class Voc(NamedTuple):
    size: tuple[int, int]  # height and width, or 0 where the file gives none
    objects: list[VocObject]


def read_voc(data: bytes, name: str) -> Voc:
    """Parse one annotation. Parts of objects, such as a person's hands, are not objects.

    The file numbers pixels from 1 and includes both ends, so `xmin` and `ymin` lose 1 (and stop at 0).
    """
    try:
        root = ElementTree.fromstring(_as_declared(data.lstrip()))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise ValueError(f"{name} is not valid XML: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError(f"{name} is not a VOC annotation: it starts with <{root.tag}>, not <annotation>")
    try:
        height, width = (_number(root, side, 0) for side in ("size/height", "size/width"))
        if max(abs(height), abs(width)) >= 2**31:
            raise ValueError(f"its <size> is {width:g}×{height:g} pixels, which no image has")
        objects = [_object(element, number) for number, element in enumerate(root.iterfind("object"), 1)]
        return Voc((max(int(height), 0), max(int(width), 0)), objects)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def _as_declared(data: bytes) -> bytes | str:
    """The parser itself reads no encoding with several bytes to a character but Unicode's, so not GB2312."""
    if (match := _DECLARED.match(data)) is None:
        return data
    return data.decode(re.sub(r"(?i)^gb(2312|k)$", "gb18030", match[1].decode()))  # Windows means the wider set


def _object(element: ElementTree.Element, number: int) -> VocObject:
    name = composed(_text(element, "name"))
    try:
        if not name:
            raise ValueError("it has no <name>; give it one, or remove it")
        xs, ys = _points(element)
        corners = max(min(xs) - 1, 0), max(min(ys) - 1, 0), max(*xs, 0), max(*ys, 0)
        return VocObject(name, corners, _flag(element, "difficult"), _flag(element, "truncated"))
    except ValueError as error:
        raise ValueError(f"in <object> number {number}{f' ({name})' if name else ''}, {error}") from error


def _points(element: ElementTree.Element) -> tuple[list[float], list[float]]:
    """The x and the y of a box's corners or, if there is none, of a polygon's."""
    if (box := element.find("bndbox")) is not None:
        return [_number(box, "xmin"), _number(box, "xmax")], [_number(box, "ymin"), _number(box, "ymax")]
    values = [value for polygon in element.iterfind("polygon") for value in polygon.iter()]
    xs, ys = ([_number(value, ".") for value in values if re.fullmatch(rf"{axis}\d*", value.tag)] for axis in "xy")
    if not xs or not ys:
        raise ValueError("it has no <bndbox>; give it one, or remove it")
    return xs, ys


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: ElementTree.Element, path: str, default: float | None = None) -> float:
    text = _text(element, path)
    if default is not None and text.lower() in ("", "none", "null", "unspecified"):
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"<{element.tag if path == '.' else path}> is {text!r}, not a number such as 48 or 48.5")
    return value


def _flag(element: ElementTree.Element, path: str) -> bool:
    text = _text(element, path)
    return _FLAGS[text.lower()] if text.lower() in _FLAGS else _number(element, path) != 0
