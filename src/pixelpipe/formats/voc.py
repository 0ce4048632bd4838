"""Pascal VOC's XML: the objects in one image."""

from __future__ import annotations

import math
from typing import NamedTuple
from xml.etree import ElementTree

_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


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
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise ValueError(f"{name} is not valid XML: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError(f"{name} is not a VOC annotation: it starts with <{root.tag}>, not <annotation>")
    try:
        height, width = (_number(root, side, "0") for side in ("size/height", "size/width"))
        return Voc((int(height), int(width)), [_object(element) for element in root.iterfind("object")])
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def _object(element: ElementTree.Element) -> VocObject:
    name, box = _text(element, "name"), element.find("bndbox")
    if not name or box is None:
        raise ValueError(f"an <object> has no <{'bndbox' if name else 'name'}>; give it one, or remove it")
    left, right = sorted((_number(box, "xmin"), _number(box, "xmax")))
    top, bottom = sorted((_number(box, "ymin"), _number(box, "ymax")))
    corners = max(left - 1, 0), max(top - 1, 0), max(right, 0), max(bottom, 0)
    return VocObject(name, corners, _flag(element, "difficult"), _flag(element, "truncated"))


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: ElementTree.Element, path: str, default: str = "") -> float:
    text = _text(element, path) or default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"<{path}> is {text!r}, not a number such as 48 or 48.5")
    return value


def _flag(element: ElementTree.Element, path: str) -> bool:
    text = _text(element, path)
    return _FLAGS[text.lower()] if text.lower() in _FLAGS else _number(element, path) != 0
