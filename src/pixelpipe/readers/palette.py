"""Masks whose colours stand for classes, and the files that give each class its colour."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import ImageColor

from pixelpipe.formats.text import lines
from pixelpipe.image.decoder import decode_mask, decode_tensor
from pixelpipe.image.errors import name_of, undecodable
from pixelpipe.image.options import DecodeOptions
from pixelpipe.storage.streams import Readable
from pixelpipe.types import Array

Colour: TypeAlias = tuple[int, int, int]
PaletteLike: TypeAlias = Sequence[Any] | Mapping[Any, Any] | str | os.PathLike[str]

_AS_STORED = DecodeOptions(exif=False)
_MAX_CLASS = 65_534
_CODES = 1 << 24
_RGB = r"(?P<r>\d{1,3})[\s,;]+(?P<g>\d{1,3})[\s,;]+(?P<b>\d{1,3})"
_HEADER = re.compile(r"\br(ed)?\W+g(reen)?\W+b(lue)?\b|rgb\W*$", re.I)
_FORMS = [
    re.compile(rf"(?P<name>[^:]+):\s*{_RGB}\s*(:.*)?"),  # CVAT's labelmap.txt
    re.compile(rf"(?P<name>.+?)\s*[,;\t]\s*{_RGB}[\s,;]*"),  # name,r,g,b
    re.compile(rf"{_RGB}[\s,;]+(?P<name>.+)"),  # CamVid's label_colors.txt
]


class Palette:
    """Turns a mask's file into class numbers. `names` are the classes', if they were given.

    It is made from colours in the order of their classes, from a dict of colours to classes, or from a dict of names
    or classes to colours. A colour is (red, green, blue) or `"#804080"`, or a single value that grey masks hold.
    """

    def __init__(self, palette: Any) -> None:
        palette = palette.tolist() if hasattr(palette, "tolist") else palette
        self.names: list[str] | None = None
        if not isinstance(palette, Mapping | Sequence) or not len(palette):
            raise TypeError(
                f"palette= takes a list of colours, a dict of colours to classes, or a file, not {palette!r}"
            )
        if not isinstance(palette, Mapping):
            pairs = [(colour, label) for label, colour in enumerate(palette)]
        elif all(isinstance(key, str) and not key.startswith("#") for key in palette):
            self.names, pairs = list(palette), [(colour, label) for label, colour in enumerate(palette.values())]
        elif all(map(_is_number, palette.values())):
            pairs = list(palette.items())
        else:
            pairs = [(colour, label) for label, colour in palette.items()]
        self._grey = all(_is_number(colour) for colour, _ in pairs)
        self._classes: dict[int, int] = {}
        for colour, label in pairs:
            if not (_is_number(label) and -_MAX_CLASS <= label <= _MAX_CLASS):
                raise ValueError(
                    f"palette= gives {colour!r} the class {label!r}, not a whole number up to {_MAX_CLASS}"
                )
            if self._classes.setdefault(self._code(colour), int(label)) != label:
                raise ValueError(f"palette= has {colour!r} for more than one class: give each class its own colour")

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_places"}

    def __call__(self, file: Readable) -> torch.Tensor:
        if self._grey:
            codes = stored_values(file).numpy()
        else:
            red, green, blue = decode_tensor(file, _AS_STORED).numpy()
            codes = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
        places = self._places.take(codes.clip(-1, _CODES) if self._grey and codes.itemsize > 1 else codes)
        if not places.all():
            y, x = np.unravel_index(places.argmin(), places.shape)
            code = int(codes[y, x])
            value = f"the value {code}" if self._grey else f"the colour {tuple(code.to_bytes(3, 'big'))}"
            raise undecodable(
                name_of(file),
                f"it has {value} at x={x}, y={y}, which the palette lacks; add it, or save the mask as a PNG with no "
                "smoothing, which makes new colours along edges",
            )
        labels = np.array([0, *self._classes.values()])
        narrow = labels.min() >= 0 and labels.max() <= 255
        return torch.from_numpy(labels.astype(np.uint8 if narrow else np.int32).take(places))

    @cached_property
    def _places(self) -> Array:
        """For each code, its place in `_classes` counting from 1. Only the pages that are used take memory."""
        places = np.zeros(_CODES + 1, np.uint8 if len(self._classes) < 256 else np.int32)
        places[list(self._classes)] = np.arange(1, len(self._classes) + 1)
        return places

    def _code(self, colour: Any) -> int:
        try:
            if self._grey and 0 <= colour < _CODES:
                return int(colour)
            parts = (
                ImageColor.getrgb(colour) if isinstance(colour, str) else [colour] * 3 if _is_number(colour) else colour
            )
            red, green, blue = map(operator.index, parts)
            return int.from_bytes(bytes([red, green, blue]), "big")
        except (TypeError, ValueError):
            raise ValueError(f"palette= has {colour!r}, not a colour such as (128, 64, 128) or '#804080'") from None


def stored_values(file: Readable) -> torch.Tensor:
    """The H×W numbers in a mask's file, which may be a NumPy array."""
    if not name_of(file).lower().endswith(".npy"):
        return decode_mask(file)
    values = decode_tensor(file, DecodeOptions(None, bits=None))
    numbers = values.to(torch.uint8 if values.element_size() == 1 and not values.is_signed() else torch.int32)
    if len(values) > 1 or not numbers.to(values.dtype).equal(values):
        raise undecodable(name_of(file), "a mask must hold one whole number for each pixel")
    return numbers[0]


def _is_number(value: object) -> bool:
    return isinstance(value, int | np.integer)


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
