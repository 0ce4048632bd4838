"""The steps for each of N images, as rows of the native core's table of operations (native/run/operations.cpp)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from pixelpipe.image import _core
from pixelpipe.image.half_floats import HALVES
from pixelpipe.order.indices import common
from pixelpipe.types import Array, Ints, Mask

Argument: TypeAlias = float | Array
# The name, the rows it applies to (None: all), an argument for each row, and constants shared by the rows.
Step: TypeAlias = tuple[str, Mask | None, tuple[Argument, ...], tuple[float, ...]]

# For each operation: whether it needs 1 or 3 channels, and whether it may follow the conversion to floats.
OPERATIONS = _core.operations()
_RESIZES = ("nearest", "nearest-exact", "pillow-nearest", "bilinear", "bicubic", "lanczos")
_WARPS = ("nearest", "bilinear", "bicubic", "pillow-bilinear", "pillow-bicubic")
PAD_MODES = ("constant", "edge", "reflect", "symmetric")
# What the core does to deep images: those that are not uint8, or have more than 4 channels.
_MOVES = frozenset({"crop", "hflip", "vflip", "transpose"})
_GEOMETRY = _MOVES | {"resize", "pad", "affine"}
_ERASING = frozenset({"erase", "noise"})
_ON_DEEP = _GEOMETRY | _ERASING | {"to_float", "to_half", "normalize"}


def _raise(why: str) -> None:
    raise ValueError(f"the step {why}")


def _merged(old: Ints, new: Argument, mask: Mask | None) -> Ints:
    merged = old.copy()
    if mask is None:
        merged[:] = new
    else:
        np.copyto(merged, new, casting="unsafe", where=mask)
    return merged


class Program:
    """Steps with the meaning that `torchvision.transforms.v2.functional` gives them on tensors of `dtype`.

    Every numeric argument is a scalar or an array with a value per image. Arrays are kept, not copied, and their
    values are checked when the program runs. `heights`, `widths`, `channels`, `is_float` and `half` describe the images
    after the steps so far; arrays are replaced, never changed in place. New steps apply to the rows of `mask`.

    An operation that changes only values has no method of its own: use `program.add("hue", 0.1)`.
    `refuse` is told why the core cannot run a step, and by default raises.
    """

    __slots__ = (
        "_heights",
        "_new_size",
        "_widths",
        "channels",
        "dtype",
        "half",
        "is_deep",
        "is_float",
        "mask",
        "refuse",
        "source_channels",
        "steps",
    )

    def __init__(self, heights: Ints, widths: Ints, channels: int, dtype: torch.dtype = torch.uint8) -> None:
        self._heights: Ints = np.asanyarray(heights, np.int64)
        self._widths: Ints = np.asanyarray(widths, np.int64)
        self._new_size: tuple[Argument, Argument] | None = None  # of all rows; few are ever needed as arrays
        self.channels = self.source_channels = int(channels)
        self.dtype = dtype
        self.is_deep = dtype != torch.uint8 or channels > 4
        self.is_float = dtype == torch.float32
        self.half: torch.dtype | None = None
        self.steps: list[Step] = []
        self.mask: Mask | None = None
        self.refuse: Callable[[str], None] = _raise

    def copy(self) -> Program:
        """A fork: steps added to either leave the other alone."""
        fork = Program(self._heights, self._widths, self.source_channels, self.dtype)
        fork.channels, fork.is_float, fork.steps, fork.mask = self.channels, self.is_float, self.steps.copy(), self.mask
        fork.half, fork.refuse, fork._new_size = self.half, self.refuse, self._new_size
        return fork

    @property
    def heights(self) -> Ints:
        return self._sizes()[0]

    @property
    def widths(self) -> Ints:
        return self._sizes()[1]

    def common_size(self) -> tuple[int, int] | None:
        """The height and width, if all rows have the same."""
        height, width = self._new_size or (None, None)
        if type(height) is not int or type(width) is not int:
            height, width = map(common, self._sizes())
        return (height, width) if height and width else None

    def add(self, name: str, *arguments: Argument, constants: tuple[float, ...] = ()) -> None:
        if name not in OPERATIONS:
            return self.refuse("has no native kernel")
        grey_or_rgb, on_floats = OPERATIONS[name]
        if self.is_deep or (self.is_float and name in _GEOMETRY):
            self._check_deep(name, on_floats)
        elif self.is_float and not on_floats:
            self.refuse("follows the conversion to float, and its native kernel takes uint8: move it earlier")
        if grey_or_rgb and self.channels not in (1, 3):
            self.refuse(f"needs 1 or 3 channels, but the images have {self.channels}: use color='RGB'")
        self.steps.append((name, self.mask, arguments, constants))

    @property
    def result_type(self) -> torch.dtype:
        return self.half or (torch.float32 if self.is_float else self.dtype)

    def crop(self, top: Argument, left: Argument, height: Argument, width: Argument) -> None:
        """Zeros fill whatever lies outside the image."""
        self.add("crop", top, left, height, width)
        self.set_size(height, width)

    def resize(
        self, height: Argument, width: Argument, interpolation: str = "bilinear", antialias: bool = True
    ) -> None:
        if interpolation == "lanczos" and not antialias:
            self.refuse("has no native kernel for lanczos interpolation without antialiasing")
        self.add("resize", height, width, self._choice("interpolation", interpolation, _RESIZES), bool(antialias))
        self.set_size(height, width)

    def transpose(self) -> None:
        self.add("transpose")
        self.set_size(self.widths, self.heights)

    def pad(
        self,
        left: Argument,
        top: Argument,
        right: Argument,
        bottom: Argument,
        mode: str = "constant",
        fill: Sequence[float] = (0,),
    ) -> None:
        """Margins are not negative. One wider than the image reflects again and again, as in NumPy."""
        kind = self._choice("padding", mode, PAD_MODES)
        self.add("pad", left, top, right, bottom, kind, constants=self.per_channel("fill", fill))
        self.set_size(self.heights + (top + bottom), self.widths + (left + right))

    def affine(
        self,
        matrix: Sequence[Argument] | NDArray[np.float64],
        height: Argument,
        width: Argument,
        interpolation: str = "nearest",
        fill: Sequence[float] | None = None,
    ) -> None:
        """`matrix` takes an output pixel's centre (x + 0.5, y + 0.5) to the source's coordinates. It has 6 terms, or
        8 for a perspective: a list of arguments, or an array with a row for each image."""
        terms = matrix.T if isinstance(matrix, np.ndarray) else matrix
        constants = () if fill is None else self.per_channel("fill", fill)
        sampling = self._choice("interpolation", interpolation, _WARPS[:3] if self.is_deep or self.is_float else _WARPS)
        self.add("affine", height, width, sampling, *terms, constants=constants)
        self.set_size(height, width)

    def grayscale(self, channels: int = 1) -> None:
        self.add("grayscale", channels)
        if channels != self.channels:
            self.require_all_rows()
            self.channels = channels

    def to_rgb(self) -> None:
        if self.channels < 3:
            self.grayscale(3)

    def permute(self, order: Array | Sequence[int]) -> None:
        """Channel c of the result is channel `order[..., c]` of the image."""
        columns = tuple(np.asarray(order, np.int64).T)
        if len(columns) != self.channels:
            self.refuse(f"has an order of {len(columns)} channels, but the images have {self.channels}")
        self.add("permute", *columns)

    def erase(
        self,
        top: Argument,
        left: Argument,
        height: Argument,
        width: Argument,
        value: Sequence[float] | None,
        keys: Ints | None = None,
        flat: bool = False,
    ) -> None:
        """A `value` of None is standard normal noise: element i of the C×H×W patch is
        `sqrt(-2 log(1 - unit(fold(key, 2i)))) * cos(2 pi unit(fold(key, 2i + 1)))`, to float32's precision. A `flat`
        patch has element c in all of channel c."""
        if value is not None:
            self.add("erase", top, left, height, width, constants=self.per_channel("value", value))
        elif keys is None:
            raise ValueError("erasing with noise needs keys, one for each image")
        else:
            # In halves, since arguments travel as float64.
            self.add("noise", top, left, height, width, keys >> 32, keys & 0xFFFFFFFF, flat)

    def to_float(self, scale: float = 1.0) -> None:
        """To float32, times `scale`. Only geometry, normalize and erase may follow."""
        self.require_all_rows()
        self.add("to_float", scale)
        self.is_float = True

    def to_half(self, dtype: torch.dtype) -> None:
        """From float32 to float16 or bfloat16. A normalize that follows rounds as arithmetic in that type does."""
        self.require_all_rows()
        self.add("to_half", list(HALVES).index(dtype))
        self.half = dtype

    def normalize(self, mean: Sequence[float], std: Sequence[float]) -> None:
        self.require_all_rows()
        if not self.is_float:
            self.refuse("needs floats: put T.ToDtype(torch.float32, scale=True) before it")
        if not all(std):
            raise ValueError(f"std is {list(std)}, but dividing by zero is not possible")
        self.add("normalize", constants=(*self.per_channel("mean", mean), *self.per_channel("std", std)))

    def _check_deep(self, name: str, on_floats: bool) -> None:
        if name not in _ON_DEEP or (name in _ERASING and not self.is_float):
            self.refuse("has a native kernel only for uint8 images of up to 4 channels")
        elif self.dtype == torch.float16 and name not in _MOVES:
            self.refuse("has no native kernel for float16")
        elif not on_floats and (self.half or any(step[0] in _ERASING for step in self.steps)):
            self.refuse("follows erasing or the conversion to 16-bit floats: move it earlier")

    def set_size(self, height: Argument, width: Argument) -> None:
        if self.mask is None:
            self._new_size = height, width
        else:
            heights, widths = self._sizes()
            self._heights, self._widths = _merged(heights, height, self.mask), _merged(widths, width, self.mask)

    def _sizes(self) -> tuple[Ints, Ints]:
        if self._new_size is not None:
            (height, width), self._new_size = self._new_size, None
            self._heights, self._widths = _merged(self._heights, height, None), _merged(self._widths, width, None)
        return self._heights, self._widths

    def require_all_rows(self) -> None:
        if self.mask is not None:
            self.refuse("changes the type or the channels of only some images")

    def _choice(self, what: str, value: str, allowed: tuple[str, ...]) -> int:
        if value in allowed:
            return allowed.index(value)
        self.refuse(f"has no native kernel for {value} {what}")
        return 0

    def per_channel(self, what: str, values: Sequence[float]) -> tuple[float, ...]:
        if len(values) not in (1, self.channels):
            self.refuse(f"fails: {what} has {len(values)} values, but the images have {self.channels} channels")
        return (values[0],) * self.channels if len(values) == 1 else tuple(values)
