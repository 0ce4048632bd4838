"""Masks whose colours stand for classes."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image, ImageColor

from pixelpipe.image import full_depth, mask_ids, png
from pixelpipe.image.decoder import decode_mask, decode_tensor
from pixelpipe.image.errors import blaming, name_of, undecodable
from pixelpipe.image.identify import NPY
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.pillow import PillowImage
from pixelpipe.storage.streams import MemoryStream, Readable, read_all
from pixelpipe.types import Array

Colour: TypeAlias = tuple[int, ...]
Colours: TypeAlias = Sequence[Any] | Mapping[Any, Any]

_UNTURNED = DecodeOptions(exif=False)
_MAX_CLASS = 65_534
_CODES = 1 << 24
_IGNORED = 255  # the usual class of pixels that have none
# (distance, spread): a patch that is further from every colour, and varies by no more, is a class that is missing.
_LOSSY, _SMOOTHED = (32, 24), (8, 0)


class LabelMap(dict[str, Colour]):
    """Classes' names and colours, as a file lists them. `ids` has the number of each."""

    def __init__(self) -> None:
        super().__init__()
        self.ids: list[int] = []

    def names(self) -> list[str]:
        """The names, in the order of their numbers. A class of pixels to ignore, such as 255 or -1, is no category."""
        named = dict(reversed(list(zip(self.ids, self, strict=True))))
        last = max((label for label in named if label != _IGNORED or _IGNORED - 1 in named), default=-1)
        return [named.get(label, "N/A") for label in range(min(last, _MAX_CLASS) + 1)]


class Palette:
    """Turns a mask into class numbers. `names` are the classes', if they were given.

    It is made from colours in the order of their classes, from a dict of colours to classes, or from a dict of names
    or classes to colours. A colour is (red, green, blue) or `"#804080"`, with or without alpha, or a single value that
    grey masks hold. In a lossy or smoothed mask, each pixel takes the nearest colour.
    """

    def __init__(self, palette: Any) -> None:
        palette = palette.tolist() if hasattr(palette, "tolist") else palette
        self.names: list[str] | None = None
        if not isinstance(palette, Mapping | Sequence) or isinstance(palette, str) or not len(palette):
            raise TypeError(
                f"palette= takes a list of colours, a dict of colours to classes, or in pp.folder a file, "
                f"not {palette!r}"
            )
        if not isinstance(palette, Mapping):
            pairs = [(colour, label) for label, colour in enumerate(palette)]
        elif isinstance(palette, LabelMap):
            self.names, pairs = palette.names(), list(zip(palette.values(), palette.ids, strict=True))
        elif all(isinstance(key, str) and not key.startswith("#") for key in palette):
            self.names, pairs = list(palette), [(colour, label) for label, colour in enumerate(palette.values())]
        elif all(map(_is_number, palette.values())):
            pairs = list(palette.items())
        else:
            pairs = [(colour, label) for label, colour in palette.items()]
        self._grey = all(_is_number(colour) for colour, _ in pairs)
        colours = [self._parts(colour) for colour, _ in pairs]
        self._has_alpha = any(parts[3:] not in ((), (255,)) for parts in colours)
        self._classes: dict[Colour, int] = {}
        for parts, (colour, label) in zip(colours, pairs, strict=True):
            if not (_is_number(label) and -_MAX_CLASS <= label <= _MAX_CLASS):
                raise ValueError(
                    f"palette= gives {colour!r} the class {label!r}, not a whole number up to {_MAX_CLASS}"
                )
            parts = parts[:3] if not self._has_alpha else (0, 0, 0, 0) if parts[3:] == (0,) else (*parts, 255)[:4]
            if self._classes.setdefault(parts, int(label)) != label:
                raise ValueError(f"palette= has {colour!r} for more than one class: give each class its own colour")

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_places"}

    def __call__(self, mask: Readable | Image.Image | torch.Tensor | Array) -> torch.Tensor:
        name = name_of(mask) if not isinstance(mask, torch.Tensor) else "a mask in memory"
        return self._classes_of(*self._planes(mask, name), name)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The type of the class numbers that it gives."""
        labels = self._classes.values()
        return np.dtype(np.uint8 if min(labels) >= 0 and max(labels) <= 255 else np.int32)

    def of_bands(self, bands: Array, name: str) -> torch.Tensor:
        """The classes of an array that is known to be C×H×W."""
        with blaming(name):
            planes = full_depth.finished(bands, None if self._grey else self._mode)
        return self._classes_of(whole_numbers(planes, name)[None] if self._grey else planes, False, name)

    def _classes_of(self, planes: Array, is_lossy: bool, name: str) -> torch.Tensor:
        places = self._find(planes)
        if not places.all():
            self._take_nearest(places, planes, is_lossy, name)
        return torch.from_numpy(np.array([0, *self._classes.values()], self.dtype).take(places))

    def _planes(self, mask: Readable | Image.Image | torch.Tensor | Array, name: str) -> tuple[Array, bool]:
        """C×H×W with a channel for each part of a colour, and whether it was stored with loss."""
        if isinstance(mask, torch.Tensor | np.ndarray):
            with blaming(name):
                planes = full_depth.as_image(np.asarray(mask), None if self._grey else self._mode)
            return whole_numbers(planes, name)[None] if self._grey else planes, False
        if isinstance(mask, Image.Image):
            return self._of_image(mask, mask.format == "JPEG", name)
        file = MemoryStream(data := read_all(mask), name)
        if data.startswith(NPY):
            return self._planes(full_depth.read_array(data, name), name)
        if png.is_opaque(data) and not self._has_alpha and (self._grey or not png.is_deep(data)):  # the core is faster
            return (decode_mask(file)[None] if self._grey else decode_tensor(file, _UNTURNED)).numpy(), False
        image = PillowImage(data, name, None, False).load()
        mask_ids.check_depth(image, data, name)
        return self._of_image(image, mask_ids.is_lossy(image, data), name)

    @property
    def _mode(self) -> str:
        return "RGBA" if self._has_alpha else "RGB"

    def _of_image(self, image: Image.Image, is_lossy: bool, name: str) -> tuple[Array, bool]:
        if self._grey:
            return mask_ids.stored_ids(image.convert("L") if is_lossy else image, name)[None], is_lossy
        if image.mode.startswith("I") and (levels := np.asarray(image)).max() > 255:  # which Pillow would clip
            if levels.min() < 0 or levels.max() > 65535 or png.is_unscaled(levels, 8):
                raise undecodable(name, "its grey values are too large for colours; list them, as in palette=[0, 300]")
            image = Image.fromarray((levels >> 8).astype(np.uint8))
        planes = np.asarray(image.convert("RGBA")).transpose(2, 0, 1)
        if self._has_alpha:
            return planes * (planes[3] > 0), is_lossy  # clear pixels are alike, whatever colour they hide
        mask_ids.check_alpha(_codes(planes[:3]), planes[3], name)
        return planes[:3], is_lossy

    def _find(self, planes: Array) -> Array:
        """For each pixel, the place of its colour in `_classes` counting from 1, or else 0."""
        if self._has_alpha or (planes.itemsize > 1 and not self._grey):
            places = np.zeros(planes.shape[1:], np.int32)
            for place, colour in enumerate(self._classes, 1):
                places[(planes == np.reshape(colour, (-1, 1, 1))).all(0)] = place
            return places
        codes = _codes(planes)
        return self._places.take(codes.astype(np.int64).clip(-1, _CODES) if planes.itemsize > 1 else codes)

    @cached_property
    def _places(self) -> Array:
        """`_find`'s answer for each code. Only the pages that are used take memory."""
        places = np.zeros(_CODES + 1, np.uint8 if len(self._classes) < 256 else np.int32)
        places[_codes(np.array(list(self._classes)).T)] = np.arange(1, len(self._classes) + 1)
        return places

    def _take_nearest(self, places: Array, planes: Array, is_lossy: bool, name: str) -> None:
        """Fills in the pixels whose colour is noise, or a blend along an edge. Any other is a class that is missing."""
        rows, columns = np.nonzero(places == 0)
        found = planes[:, rows, columns].astype(np.int64)
        _, first, which = np.unique(_codes(found), return_index=True, return_inverse=True)
        colours = np.array(list(self._classes))
        nearest = ((colours**2).sum(1) - 2 * found[:, first].T @ colours.T).argmin(1)[which]
        if is_lossy or (len(first) > 2 and _are_blends(planes, rows, columns)):
            near, flat = _LOSSY if is_lossy else _SMOOTHED
            missing = np.abs(found - colours[nearest].T).max(0) > near
            missing[missing] = _spread(planes, rows[missing], columns[missing], 2) <= flat
        else:
            missing = np.ones(len(rows), bool)
        if missing.any():
            at = missing.argmax()
            value = f"the value {found[0, at]}" if self._grey else f"the colour {tuple(found[:, at].tolist())}"
            raise undecodable(name, f"it has {value} at x={columns[at]}, y={rows[at]}, which the palette lacks; add it")
        places[rows, columns] = nearest + 1

    def _parts(self, colour: Any) -> Colour:
        try:
            if self._grey and 0 <= colour < _CODES:
                return (int(colour),)
            parts = (
                ImageColor.getrgb(colour) if isinstance(colour, str) else [colour] * 3 if _is_number(colour) else colour
            )
            if len(parts) in (3, 4):
                return tuple(bytes(map(operator.index, parts)))
        except (TypeError, ValueError):
            pass
        raise ValueError(f"palette= has {colour!r}, not a colour such as (128, 64, 128) or '#804080'")


def _codes(planes: Array) -> Array:
    """One number for each colour, whose parts are along the first axis."""
    codes: Array = planes[0]
    for plane in planes[1:]:
        codes = codes.astype(np.uint32, copy=False) << 8 | plane.astype(np.uint8, copy=False)
    return codes


def _around(planes: Array, rows: Array, columns: Array, reach: int) -> Array:
    """C×9×N: these pixels, and their neighbours at this distance."""
    down, across = np.mgrid[-1:2, -1:2].reshape(2, 9, 1) * reach
    return planes[:, (rows + down).clip(0, planes.shape[1] - 1), (columns + across).clip(0, planes.shape[2] - 1)]


def _spread(planes: Array, rows: Array, columns: Array, reach: int) -> Array:
    spread: Array = np.ptp(_around(planes, rows, columns, reach), axis=1).max(0)
    return spread


def _are_blends(planes: Array, rows: Array, columns: Array) -> bool:
    """Whether these pixels mostly lie on slopes between their neighbours, where a class is flat or stands out."""
    around, own = _around(planes, rows, columns, 1), planes[:, rows, columns]
    return bool(3 * np.count_nonzero(((around.min(1) < own) & (own < around.max(1))).any(0)) > len(rows))


def stored_values(file: Readable) -> torch.Tensor:
    """The H×W numbers in a mask's file, which may be a NumPy array."""
    if not name_of(file).lower().endswith(".npy"):
        return decode_mask(file)
    return torch.from_numpy(whole_numbers(decode_tensor(file, DecodeOptions(None, bits=None)).numpy(), name_of(file)))


def whole_numbers_type(stored: np.dtype[np.generic]) -> np.dtype[np.generic]:
    return np.dtype(np.uint8 if stored.itemsize == 1 and stored.kind != "i" else np.int32)


def whole_numbers(planes: Array, name: str) -> Array:
    with np.errstate(invalid="ignore"):
        numbers = planes.astype(whole_numbers_type(planes.dtype))
    if len(planes) > 1 or not np.array_equal(numbers, planes):
        raise undecodable(name, "a mask must hold one whole number for each pixel")
    first: Array = numbers[0]
    return first


def _is_number(value: object) -> bool:
    return isinstance(value, int | np.integer)
