"""Pillow's operations on pixels, as steps of the native core.

Each function takes the arguments of a function of Pillow's C core. It gives None for any that the steps do not cover,
and so for all that Pillow refuses.
"""

from __future__ import annotations

import operator
from array import array
from collections.abc import Iterable

import numpy as np
import PIL

from pixelpipe.deferred.nodes import BANDS, MAX_SIDE, Node, NodeStep, Size, fits

NEAREST, LANCZOS, BILINEAR, BICUBIC = range(4)
AFFINE, PERSPECTIVE = 0, 2
_FILTERS = range(8)
_MAY_GO_DOWN_FIRST = int(PIL.__version__.split(".")[0]) >= 13
_FIXED_POINT_LIMIT = 32000  # a little under where Pillow leaves 16.16 arithmetic
_MAX_BLUR = 100
_LARGE = 1e9

_HFLIP: NodeStep = ("hflip", None, (), ())
_VFLIP: NodeStep = ("vflip", None, (), ())
_TRANSPOSE: NodeStep = ("transpose", None, (), ())
_REPEAT_GREY: NodeStep = ("grayscale", None, (3,), ())
_MEAN_GREY: NodeStep = ("pillow_contrast", None, (0,), ())
# In the order of Image.Transpose.
_TURNS = (
    (_HFLIP,),
    (_VFLIP,),
    (_TRANSPOSE, _VFLIP),
    (_HFLIP, _VFLIP),
    (_TRANSPOSE, _HFLIP),
    (_TRANSPOSE,),
    (_TRANSPOSE, _HFLIP, _VFLIP),
)
_CONVERSIONS: dict[tuple[str, str], NodeStep] = {
    ("L", "RGB"): _REPEAT_GREY,
    ("RGB", "L"): ("pillow_grey", None, (), ()),
    ("RGB", "HSV"): ("to_hsv", None, (), ()),
    ("HSV", "RGB"): ("from_hsv", None, (), ()),
}


def integers(values: object, count: int) -> tuple[int, ...] | None:
    if not (type(values) is tuple or type(values) is list) or len(values) != count:
        return None
    try:
        whole = tuple(map(operator.index, values))
    except TypeError:
        return None
    return whole if min(whole) >= -MAX_SIDE and max(whole) <= MAX_SIDE else None


def _reals(values: object, count: int, c_type: str) -> list[float] | None:
    """Moderate numbers, rounded to a C float ("f") or double ("d")."""
    if not (type(values) is tuple or type(values) is list) or len(values) != count:
        return None
    try:
        numbers = array(c_type, values).tolist()
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None
    return numbers if sum(map(abs, numbers)) < _LARGE else None


def _size(values: object) -> Size | None:
    size = integers(values, 2)
    return (size[0], size[1]) if size is not None and fits((size[0], size[1])) else None


def crop(node: Node, box: object) -> Node | None:
    if (corners := integers(box, 4)) is None:
        return None
    left, top, right, bottom = corners
    size = right - left, bottom - top
    return node.then(("crop", None, (top, left, size[1], size[0]), ()), size=size) if fits(size) else None


def pad(node: Node, margins: tuple[int, ...], edge: int, fill: tuple[int, ...]) -> Node | None:
    """Margins are left, top, right and bottom, and crop where they are negative."""
    left, top, right, bottom = (min(margin, 0) for margin in margins)
    inner = crop(node, (-left, -top, node.size[0] + right, node.size[1] + bottom))
    size = node.size[0] + margins[0] + margins[2], node.size[1] + margins[1] + margins[3]
    if inner is None or not fits(size):
        return None
    return inner.then(("pad", None, (*(max(margin, 0) for margin in margins), edge), fill), size=size)


def transpose(node: Node, method: object) -> Node | None:
    if not isinstance(method, int) or not 0 <= method < len(_TURNS):
        return None
    steps = _TURNS[method]
    return node.then(*steps, size=node.size[::-1] if steps[0] is _TRANSPOSE else node.size)


def resize(node: Node, size: object, resample: object, box: object) -> Node | None:
    target, corners = _size(size), _reals(box, 4, "f")
    if target is None or corners is None or not isinstance(resample, int) or resample not in _FILTERS:
        return None
    (width, height), (left, top, right, bottom) = node.size, corners
    if not (0 <= left < right <= width and 0 <= top < bottom <= height) or (node.mode == "P" and resample != NEAREST):
        return None
    if not fits((max(width, target[0]), max(height, target[1]))):
        return None
    if left.is_integer() and top.is_integer() and tuple(array("f", (right - left, bottom - top))) == target:
        return crop(node, (int(left), int(top), int(right), int(bottom))) if (right + bottom).is_integer() else None
    passes: list[NodeStep] = []
    if target[0] != width or left or right != width:
        passes.append(("resample", None, (0, target[0], resample, left, right), ()))
    if target[1] != height or top or bottom != height:
        passes.append(("resample", None, (1, target[1], resample, top, bottom), ()))
    if _MAY_GO_DOWN_FIRST and height - target[1] > max(2 * (width - target[0]), 0):
        passes.reverse()
    return node.then(*passes, size=target)


def transform(
    node: Node, size: Size, method: object, data: object, resample: int, fill: tuple[int, ...]
) -> Node | None:
    matrix = _reals(data, 6 if method == AFFINE else 8, "d")
    if method not in (AFFINE, PERSPECTIVE) or matrix is None or resample not in (NEAREST, BILINEAR, BICUBIC):
        return None
    for x in (0, size[0]):
        for y in (0, size[1]):
            if method == PERSPECTIVE:
                usable = matrix[6] * x + matrix[7] * y + 1 > 1e-3  # the horizon is out of sight
            else:
                usable = all(abs(a * x + b * y + c) + abs(a) + abs(b) < _FIXED_POINT_LIMIT for a, b, c in _rows(matrix))
            if not usable:
                return None
    return node.then(("pillow_warp", None, (size[1], size[0], resample, *matrix), fill), size=size)


def _rows(matrix: list[float]) -> Iterable[list[float]]:
    return matrix[:3], matrix[3:]


def convert(node: Node, mode: str) -> Node | None:
    if node.colour is not None and (node.mode, mode) == ("L", "RGB"):
        return Node.of_colour(mode, node.size, node.colour * 3)
    if (node.mode, mode) == ("RGBA", "RGB"):
        return Node.of_planes(mode, node.render()[:3], node.origin)
    step = _CONVERSIONS.get((node.mode, mode))
    return None if step is None else node.then(step, mode=mode)


def look_up(node: Node, tables: bytes, mode: str) -> Node:
    """`tables` has 256 levels for each band of `mode`. A single band may go into three."""
    step: NodeStep = ("look_up", None, (), tables)
    return node.then(step, mode=mode) if BANDS[mode] == BANDS[node.mode] else node.then(_REPEAT_GREY, step, mode=mode)


def point(node: Node, table: object, mode: object) -> Node | None:
    if mode is not None or type(table) is not list or len(table) != 256 * BANDS[node.mode]:
        return None
    try:
        return look_up(node, bytes(table), node.mode)
    except TypeError:
        return None
    except ValueError:  # Pillow clips them
        is_usable = all(type(level) is int and abs(level) < _LARGE for level in table)
        return point(node, np.clip(table, 0, 255).tolist(), mode) if is_usable else None


def gaussian_blur(node: Node, radii: object) -> Node | None:
    sigmas = _reals(radii, 2, "f")
    if node.mode not in ("L", "RGB") or sigmas is None or not 0 <= min(sigmas) <= max(sigmas) <= _MAX_BLUR:
        return None
    return node.then(("box_blur", None, tuple(sigmas), ()))


def convolve(node: Node, size: object, divisor: object, offset: object, kernel: object) -> Node | None:
    numbers, weights = _reals((divisor, offset), 2, "f"), _reals(kernel, 9, "f")
    if node.mode not in ("L", "RGB") or size != (3, 3) or numbers is None or weights is None or abs(numbers[0]) < 1e-6:
        return None
    return node.then(("convolve", None, (0, numbers[1]), tuple(weight / numbers[0] for weight in weights)))


def mean_grey(node: Node) -> Node:
    """The flat image from which ImageEnhance.Contrast blends."""
    return node.then(_MEAN_GREY)


def blend(base: Node, node: Node, alpha: object) -> Node | None:
    """Covers ImageEnhance, which blends an image with one level, with its grey or the mean of that, or with a filtered
    copy."""
    shares = _reals((alpha,), 1, "f")
    if shares is None or node.mode not in ("L", "RGB") or (base.mode, base.size) != (node.mode, node.size):
        return None
    if base is node:
        return node
    if base.colour is not None and min(base.colour) == max(base.colour):
        return node.then(("blend", None, (shares[0], base.colour[0]), ()))
    if base.parent is node and base.steps == (_MEAN_GREY,):
        return node.then(("pillow_contrast", None, (shares[0],), ()))
    if base.is_made_by("convolve") and base.parent is node:
        _, _, (share, offset), kernel = base.steps[0]
        return None if share else node.then(("convolve", None, (shares[0], offset), kernel))
    grey = base.parent
    if grey is not None and base.is_made_by("grayscale") and grey.is_made_by("pillow_grey") and grey.parent is node:
        return node.then(("pillow_saturation", None, (shares[0],), ()))
    return None


def paste(canvas: Node, node: Node, box: object) -> Node | None:
    """Covers a canvas of one colour."""
    corners = integers(box, 4)
    if canvas.colour is None or corners is None or canvas.mode != node.mode:
        return None
    left, top, right, bottom = corners
    if (right - left, bottom - top) != node.size:
        return None
    return pad(node, (left, top, canvas.size[0] - right, canvas.size[1] - bottom), 0, canvas.colour)
