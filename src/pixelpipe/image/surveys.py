"""Checks a few of a field's files for faults of the whole set, which one file cannot tell from an outlier."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from pixelpipe.image import depth_loss, mask_ids, png
from pixelpipe.image.encoders import JPEG
from pixelpipe.image.errors import DecodeError, UnclearImageError, blaming, unclear
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.pillow import PillowImage
from pixelpipe.types import Array

# A survey ends at the first of these limits. It goes further only while it has a doubt.
FILES, FILES_IN_DOUBT = 16, 256
_PIXELS, _PIXELS_IN_DOUBT = 8 << 20, 128 << 20


class Survey(ABC):
    """`add` files until it `is_done`, or `finish` it if there are no more. `refusal` then says what is wrong."""

    def __init__(self) -> None:
        self.is_done = False
        self.refusal: str | None = None
        self._files = self._pixels = 0
        self._unclear: list[str] = []

    def add(self, data: bytes, name: str) -> None:
        self._files += 1
        try:
            self._examine(data, name)
        except UnclearImageError as error:
            self._unclear.append(str(error))
        except (DecodeError, ImportError):
            pass  # raised when its sample is decoded, if it ever is in this way
        files, pixels = (FILES_IN_DOUBT, _PIXELS_IN_DOUBT) if self._doubt() else (FILES, _PIXELS)
        if not self.is_done and (self._files >= files or (self._pixels >= pixels and self._files > 1)):
            self.finish()

    def finish(self) -> None:
        self._end(self._unclear[0] if 2 * len(self._unclear) > self._files else self._doubt())

    def _end(self, refusal: str | None) -> None:
        self.refusal, self.is_done = refusal, True

    @abstractmethod
    def _examine(self, data: bytes, name: str) -> None: ...

    def _doubt(self) -> str | None:
        """What is wrong with the files, unless a later one shows otherwise."""
        return None


class ImageSurvey(Survey):
    """Whether images fit in 8-bit colour. If any `fills_its_depth`, the dim ones are only dark."""

    def __init__(self, options: DecodeOptions) -> None:
        super().__init__()
        self.fills_its_depth = False
        self._options = options

    def _examine(self, data: bytes, name: str) -> None:
        # Most pipes end here, and so never load Pillow's plugins.
        if data.startswith(JPEG) or (data.startswith(png.SIGNATURE) and not png.is_deep(data)):
            return None if self._unclear else self._end(None)
        opened = PillowImage(data, name, self._options.color, False, self._options.keeps)
        image = opened.image
        self._pixels += image.width * image.height
        with blaming(name):
            is_deep = depth_loss.stored_bits(data, image) > 8
            if is_deep and not depth_loss.is_blank(data, opened.load()):
                self.fills_its_depth |= not depth_loss.is_dim(data, image, depth_loss.in_8_bits(data, image)[0])
        if (is_deep or image.format == "TIFF") and (loss := opened.in_8_bits()[1]):
            raise unclear(name, loss)
        if self.fills_its_depth or not (is_deep or self._unclear):
            self._end(None)

    def _doubt(self) -> str | None:
        # Dark images may come first, so it looks further for one that uses all of its range.
        is_unsettled = not self.fills_its_depth and self._files <= 3 * FILES
        return self._unclear[0] if is_unsettled and 2 * len(self._unclear) > self._files else None


class _FilePalette(NamedTuple):
    name: str
    colours: Array  # 256×3
    used: Array  # the ids that the file's pixels have
    is_own: bool  # whether its other colours are only padding


class MaskSurvey(Survey):
    """Whether the values in masks are class numbers. `classes` is how many the pipe names, or 0."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self._classes = classes
        self._values: set[int] = set()
        self._palettes: list[_FilePalette] = []

    def _examine(self, data: bytes, name: str) -> None:
        opened = mask_ids.OpenedMask(data, name, False)
        ids = opened.ids()
        self._pixels += ids.size
        if opened.image.mode != "P" and mask_ids.is_smoothed(ids):
            return self._end(
                f"the mask {name} has smoothed edges, whose shades would be read as classes; list its true values, as "
                'in palette=[0, 255], and each pixel takes the nearest. If the shades are meant, declare it a "map"'
            )
        if ids.dtype == np.uint8:
            used = np.flatnonzero(np.bincount(ids.ravel()))
            self._values.update(used.tolist())
            if opened.image.mode == "P":
                colours, listed = np.zeros(768, np.uint8), (opened.image.getpalette() or [])[:768]
                colours[: len(listed)] = listed
                self._compare_palette(name, colours.reshape(256, 3), used)

    def _compare_palette(self, name: str, colours: Array, used: Array) -> None:
        """Refuses the set if this file numbers its colours otherwise than an earlier one.

        An editor gives each file a palette of only its own colours. So a number with two colours counts only in
        files of that kind that share some colour. A colour that has two numbers always counts.
        """
        spare = np.delete(np.arange(256), used)
        is_own = bool(((colours[spare] == 0).all(1) | (colours[spare] == spare[:, None]).all(1)).all())
        for other in self._palettes:
            is_shared = (colours[used, None] == other.colours[other.used]).all(2).any(1)
            could_merge = is_own and other.is_own and is_shared.any()
            differs = (colours[used] != other.colours[used]).any(1)
            for place, has_moved in zip(used[differs].tolist(), is_shared[differs], strict=True):
                if has_moved or (could_merge and place in other.used):
                    return self._end(
                        f"the masks {other.name} and {name} have different palettes: only the second has the colour "
                        f"{tuple(colours[place].tolist())} for class {place}; list the classes' colours with palette=, "
                        "or pass palette=range(256) if the numbers are right"
                    )
        self._palettes = [*self._palettes[:FILES], _FilePalette(name, colours, used, is_own)]

    def _doubt(self) -> str | None:
        # Some sets count their classes from 1, and any may have a further value for pixels that are to be ignored.
        if not self._classes or len(self._values) < 2 or any(0 < value <= self._classes for value in self._values):
            return None
        values = sorted(self._values)
        return (
            f"the masks hold {', '.join(map(str, values[:10]))}, which are not the numbers of the {self._classes} "
            f"categories; say which value is which class, as in palette={values[:10]}"
        )
