"""What to do to each of N images, as a list of steps that the native core runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Column: TypeAlias = float | NDArray[Any]
# The name, the rows it applies to (None: all), an argument for each row, and constants shared by the rows.
Step: TypeAlias = tuple[str, Mask | None, tuple[Column, ...], tuple[float, ...]]

_INTERPOLATIONS = ("nearest", "nearest-exact", "bilinear", "bicubic")
_PAD_MODES = ("constant", "edge", "reflect", "symmetric")
_ON_FLOATS = frozenset({"normalize", "erase", "noise", "hflip", "vflip"})


class Program:
    """Steps with the meaning that `torchvision.transforms.v2.functional` gives them on uint8 tensors.

    Every numeric argument is a scalar or an array with a value per image. Arrays are kept, not copied, and their
    values are checked when the program runs. `heights`, `widths`, `channels` and `is_float` describe the images after
    the steps so far; the arrays are replaced, never changed in place.
    """

    __slots__ = ("_idle", "_mask", "channels", "heights", "is_float", "source_channels", "steps", "widths")

    def __init__(self, heights: Ints, widths: Ints, channels: int) -> None:
        self.heights = np.asarray(heights, np.int64)
        self.widths = np.asarray(widths, np.int64)
        self.channels = self.source_channels = int(channels)
        self.is_float = False
        self.steps: list[Step] = []
        self._mask: Mask | None = None
        self._idle = False

    def __len__(self) -> int:
        return len(self.heights)

    def where(self, mask: Mask) -> _Where:
        """A context in which steps apply only to the rows where `mask` holds. Contexts nest."""
        return _Where(self, mask)

    def copy(self) -> Program:
        """A fork: steps added to either leave the other alone."""
        fork = Program(self.heights, self.widths, self.source_channels)
        fork.channels, fork.is_float, fork.steps = self.channels, self.is_float, self.steps.copy()
        fork._mask, fork._idle = self._mask, self._idle
        return fork

    def crop(self, top: Column, left: Column, height: Column, width: Column) -> None:
        """Zeros fill whatever lies outside the image."""
        if self._add("crop", (top, left, height, width)):
            self._set_size(height, width)

    def resize(self, height: Column, width: Column, interpolation: str = "bilinear", antialias: bool = True) -> None:
        kind = _choice("interpolation", interpolation, _INTERPOLATIONS)
        if self._add("resize", (height, width, kind, bool(antialias))):
            self._set_size(height, width)

    def hflip(self) -> None:
        self._add("hflip")

    def vflip(self) -> None:
        self._add("vflip")

    def pad(
        self,
        left: Column,
        top: Column,
        right: Column,
        bottom: Column,
        mode: str = "constant",
        fill: Sequence[float] = (0,),
    ) -> None:
        """Margins are not negative. One wider than the image reflects again and again, as in NumPy."""
        kind = _choice("padding mode", mode, _PAD_MODES)
        if self._add("pad", (left, top, right, bottom, kind), self._per_channel("fill", fill)):
            self._set_size(self.heights + (top + bottom), self.widths + (left + right))

    def affine(
        self,
        matrix: NDArray[np.float64],
        height: Column,
        width: Column,
        interpolation: str = "nearest",
        fill: Sequence[float] | None = None,
    ) -> None:
        """`matrix`, N×6 or 6, takes an output pixel's centre (x + 0.5, y + 0.5) to the source's coordinates."""
        smooth = _choice("interpolation", interpolation, ("nearest", "bilinear"))
        constants = () if fill is None else self._per_channel("fill", fill)
        if self._add("affine", (height, width, smooth, *np.asarray(matrix, np.float64).T), constants):
            self._set_size(height, width)

    def brightness(self, factor: Column) -> None:
        self._add_color("brightness", (factor,))

    def contrast(self, factor: Column) -> None:
        self._add_color("contrast", (factor,))

    def saturation(self, factor: Column) -> None:
        self._add_color("saturation", (factor,))

    def hue(self, factor: Column) -> None:
        self._add_color("hue", (factor,))

    def sharpness(self, factor: Column) -> None:
        self._add_color("sharpness", (factor,))

    def posterize(self, bits: Column) -> None:
        self._add("posterize", (bits,))

    def solarize(self, threshold: Column) -> None:
        self._add("solarize", (threshold,))

    def invert(self) -> None:
        self._add("invert")

    def autocontrast(self) -> None:
        self._add_color("autocontrast")

    def equalize(self) -> None:
        self._add("equalize")

    def grayscale(self, channels: int = 1) -> None:
        _choice("number of channels", channels, (1, 3))
        self._add_color("grayscale", (channels,))
        self._set_channels("grayscale", channels)

    def to_rgb(self) -> None:
        if self.channels < 3:
            self.grayscale(3)

    def permute(self, order: NDArray[Any] | Sequence[int]) -> None:
        """Channel c of the result is channel `order[..., c]` of the image."""
        columns = tuple(np.asarray(order, np.int64).T)
        if len(columns) != self.channels:
            raise ValueError(f"an order of {len(columns)} channels does not fit images that have {self.channels}")
        self._add("permute", columns)

    def blur(self, kernel_width: Column, kernel_height: Column, sigma_x: Column, sigma_y: Column) -> None:
        self._add("blur", (kernel_width, kernel_height, sigma_x, sigma_y))

    def erase(
        self,
        top: Column,
        left: Column,
        height: Column,
        width: Column,
        value: Sequence[float] | None,
        keys: Ints | None = None,
    ) -> None:
        """A `value` of None is standard normal noise: element i of the C×H×W patch is
        `sqrt(-2 log(1 - unit(fold(key, 2i)))) * cos(2 pi unit(fold(key, 2i + 1)))`, to float32's precision."""
        if value is not None:
            self._add("erase", (top, left, height, width), self._per_channel("value", value))
        elif keys is None:
            raise ValueError("erasing with noise needs keys, one for each image")
        else:
            # In halves, since arguments travel as float64.
            self._add("noise", (top, left, height, width, keys >> 32, keys & 0xFFFFFFFF))

    def to_float(self, scale: float = 1.0) -> None:
        """To float32, times `scale`. Only normalize, erase and flips may follow."""
        self._require_all_rows("to_float")
        self._add("to_float", (scale,))
        self.is_float = True

    def normalize(self, mean: Sequence[float], std: Sequence[float]) -> None:
        self._require_all_rows("normalize")
        if not self.is_float:
            raise TypeError("Normalize needs floats, but the images are uint8: put ToDtype(torch.float32) before it")
        if not all(std):
            raise ValueError(f"std is {list(std)}, but dividing by zero is not possible")
        self._add("normalize", (), (*self._per_channel("mean", mean), *self._per_channel("std", std)))

    def _add(self, name: str, arguments: tuple[Column, ...] = (), constants: tuple[float, ...] = ()) -> bool:
        if self.is_float and name not in _ON_FLOATS:
            raise TypeError(f"{name} cannot follow to_float: only normalize, erase and flips can")
        if self._idle:
            return False
        self.steps.append((name, self._mask, arguments, constants))
        return True

    def _add_color(self, name: str, arguments: tuple[Column, ...] = ()) -> None:
        if self.channels not in (1, 3):
            raise TypeError(f"{name} needs 1 or 3 channels, but the images have {self.channels}: use color='RGB'")
        self._add(name, arguments)

    def _set_size(self, height: Column, width: Column) -> None:
        self.heights = self._merged(self.heights, height)
        self.widths = self._merged(self.widths, width)

    def _merged(self, old: Ints, new: Column) -> Ints:
        merged = old.copy()
        if self._mask is None:
            merged[:] = new
        else:
            np.copyto(merged, new, casting="unsafe", where=self._mask)
        return merged

    def _set_channels(self, name: str, channels: int) -> None:
        if channels != self.channels and not self._idle:
            self._require_all_rows(f"{name} to {channels} channels")
            self.channels = channels

    def _require_all_rows(self, what: str) -> None:
        if self._mask is not None:
            raise ValueError(f"{what} cannot apply to only some images of a batch: they would differ in kind")

    def _per_channel(self, what: str, values: Sequence[float]) -> tuple[float, ...]:
        if len(values) == 1:
            return (values[0],) * self.channels
        if len(values) != self.channels:
            raise ValueError(f"{what} has {len(values)} values, but the images have {self.channels} channels")
        return tuple(values)


class _Where:
    """A class, since a generator's context costs several times as much and there is one for each random step."""

    __slots__ = ("_mask", "_outer", "_program")

    def __init__(self, program: Program, mask: Mask) -> None:
        self._program = program
        self._mask = np.asarray(mask, np.bool_)
        if self._mask.shape != program.heights.shape:
            raise ValueError(f"a mask of shape {self._mask.shape} does not fit {len(program)} images")

    def __enter__(self) -> None:
        program = self._program
        self._outer = program._mask, program._idle
        mask = self._mask if program._mask is None else self._mask & program._mask
        count = np.count_nonzero(mask)
        program._mask, program._idle = None if count == len(mask) else mask, count == 0 and len(mask) > 0

    def __exit__(self, *error: object) -> None:
        self._program._mask, self._program._idle = self._outer


def _choice(what: str, value: object, allowed: tuple[object, ...]) -> int:
    if value not in allowed:
        raise ValueError(f"the {what} is {value!r}, but must be one of {', '.join(map(repr, allowed))}")
    return allowed.index(value)
