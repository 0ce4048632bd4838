"""Adds OpenCV's resizes and warps to a program (native/run/opencv_operations.cpp). Checked on OpenCV 4.14 and 5.1."""

from collections.abc import Sequence
from enum import IntEnum

from pixelpipe.image.program import Argument, Program
from pixelpipe.integrations.albumentations import opencv_major

NEAREST, LINEAR, CUBIC, AREA, LANCZOS, LINEAR_EXACT, NEAREST_EXACT = INTERPOLATIONS = range(7)  # OpenCV's numbers


class Border(IntEnum):
    CONSTANT = 0
    REPLICATE = 1
    REFLECT = 2
    WRAP = 3
    REFLECT_101 = 4


PAD_MODES = {
    Border.CONSTANT: "constant",
    Border.REPLICATE: "edge",
    Border.REFLECT: "symmetric",
    Border.REFLECT_101: "reflect",
}
# The core's numbers: `Filter` in native/pixels/opencv.h, and `Interpolation` in native/pixels/taps.h.
WARP_FILTERS = {NEAREST: 0, LINEAR: 1, AREA: 1, CUBIC: 2, LANCZOS: 3}
_RESIZE_MODES = {NEAREST: 0, NEAREST_EXACT: 1, LINEAR: 3, LINEAR_EXACT: 3, CUBIC: 4, LANCZOS: 5, AREA: 6}
_PILLOW_NEAREST = 2


def resize_mode(interpolation: int) -> int:
    """The core's number for one of OpenCV's interpolations."""
    return _PILLOW_NEAREST if interpolation == NEAREST_EXACT and opencv_major() >= 5 else _RESIZE_MODES[interpolation]


def resize(program: Program, height: Argument, width: Argument, mode: Argument) -> None:
    program.add("opencv_resize", height, width, mode)
    program.set_size(height, width)


def warp(
    program: Program,
    matrix: Sequence[Argument],
    height: Argument,
    width: Argument,
    interpolation: int,
    border: Border,
    fill: Sequence[float],
) -> None:
    """`matrix` takes an output pixel's indices to the source's. It has 6 terms, or 8 for a perspective."""
    border_code = border + len(Border) * (opencv_major() < 5)  # OpenCV 4 rounds its positions more coarsely
    program.add("opencv_warp", height, width, WARP_FILTERS[interpolation], border_code, *matrix, constants=tuple(fill))
    program.set_size(height, width)
