"""The geometry of transforms: the sizes, offsets and matrices that modules and functions share, on columns.

A matrix [a, b, c, d, e, f] takes (x, y) to (ax + by + c, dx + ey + f), in coordinates where the first pixel spans 0 to
1. A perspective adds g and h, and divides both by gx + hy + 1. Unless said otherwise a matrix leads from the output
back to the source.
"""

from pixelpipe.transforms import columns as C
from pixelpipe.transforms.scripting import Column, Value


def most_pixels() -> int:
    """No step makes a larger image than this, or than the one that it is given. native/run/plan.cpp agrees."""
    return 1 << 28


def area_message(height: int, width: int) -> str:
    return f"the image would become {height}×{width} pixels, over the limit of {most_pixels()}: ask for a smaller size"


def resized(height: Column, width: Column, size: list[int] | None, max_size: int | None) -> tuple[Column, Column]:
    """The size that `Resize` gives. It never branches on the image's, so one exported graph serves every shape."""
    if size is not None:
        if len(size) == 2:
            return C.column(size[0]), C.column(size[1])
        short = C.minimum(height, width)
        height, width = height * size[0] // short, width * size[0] // short
    if max_size is not None:
        long = C.maximum(height, width)
        if size is not None:
            long = C.maximum(long, max_size)
        height, width = C.maximum(height * max_size // long, 1), C.maximum(width * max_size // long, 1)
    return height, width


def centered(side: Column, crop: int) -> Column:
    """Where a centred crop starts: an odd margin is halved towards the even number, an odd shortfall towards zero."""
    margin = C.maximum(side - crop, 0)
    return (margin + margin // 2 % 2) // 2 - C.maximum(crop - side, 0) // 2


def pivot(height: Column, width: Column, center: list[float] | None) -> tuple[Column, Column]:
    if center is None:
        return width * 0.5, height * 0.5
    return C.column(center[0]), C.column(center[1])


def rotation(degrees: Column, x: Column, y: Column) -> list[Column]:
    """Anticlockwise, about (x, y)."""
    cos, sin = C.cos_sin(degrees)
    return [cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y]


def affine(
    degrees: Column, shift: list[Column], scale: Column, shear: list[Column], x: Column, y: Column
) -> list[Column]:
    """Shears in x and y, turns clockwise and scales about (x, y), then shifts."""
    cos, sin = C.cos_sin(degrees)
    cos_x, sin_x = C.cos_sin(shear[0])
    cos_y, sin_y = C.cos_sin(shear[1])
    slant_x, slant_y = sin_x / cos_x, sin_y / cos_y
    d, e = (slant_y * cos - sin) / scale, (slant_y * sin + cos) / scale
    a, b = cos / scale + slant_x * d, sin / scale + slant_x * e
    to_x, to_y = x + shift[0], y + shift[1]
    return [a, b, x - a * to_x - b * to_y, d, e, y - d * to_x - e * to_y]


def _extent(middle: Column, reach: Column) -> Column:
    """How many pixels an interval touches. One of whole length, as after a quarter turn, needs no more than that."""
    touched = -C.floor(1e-4 - middle - reach) - C.floor(middle - reach + 1e-4)
    length = C.rounded(reach * 2)
    return C.where(abs(reach * 2 - length) < 1e-9, length, touched)


def _expanded(matrix: list[Column], height: Column, width: Column) -> tuple[list[Column], Column, Column]:
    """A rotation's matrix and size, on a canvas grown about its middle to hold the whole image."""
    a, b, c, d, e, f = matrix
    x, y = width * 0.5, height * 0.5
    new_width = _extent(a * x + b * y + c, abs(a) * x + abs(b) * y)
    new_height = _extent(d * x + e * y + f, abs(d) * x + abs(e) * y)
    left, top = x - new_width * 0.5, y - new_height * 0.5
    return [a, b, c + a * left + b * top, d, e, f + d * left + e * top], new_height, new_width


def rotated(
    degrees: Column, height: Column, width: Column, center: list[float] | None, expand: bool
) -> tuple[list[Column], Column, Column]:
    """The matrix and size of a rotation. An expanded one holds the whole image, so its centre makes no difference."""
    x, y = pivot(height, width, None if expand else center)
    matrix = rotation(degrees, x, y)
    return _expanded(matrix, height, width) if expand else (matrix, height, width)


def scale_and_shift(scale_x: Value, shift_x: Value, scale_y: Value, shift_y: Value) -> list[Column]:
    zero = C.column(0)
    return [C.column(scale_x), zero, C.column(shift_x), zero, C.column(scale_y), C.column(shift_y)]


def inverse(matrix: list[Column]) -> list[Column]:
    a, b, c, d, e, f = matrix[:6]
    area = a * e - b * d
    if len(matrix) == 6:
        return [e / area, -b / area, (b * f - e * c) / area, -d / area, a / area, (d * c - a * f) / area]
    g, h = matrix[6:]
    area = C.where(area == 0, 1e-12, area)  # the corners of a tiny image can coincide
    terms = [e - f * h, c * h - b, b * f - c * e, f * g - d, a - c * g, c * d - a * f, d * h - e * g, b * g - a * h]
    return [term / area for term in terms]


def perspective(corners: list[Column], right: Column, bottom: Column) -> list[Column]:
    """The matrix that shows the rectangle from (0, 0) to (right, bottom) within four corners.

    Those are given as x and y of each, clockwise from the top left. If three lie on a line, the matrix changes nothing.
    """
    x0, y0, x1, y1, x2, y2, x3, y3 = corners
    # The way there from the unit square, times `scale`. Whole corners keep it exact, so a zero is a zero.
    scale = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2)
    g = (x0 - x1 + x2 - x3) * (y3 - y2) - (x3 - x2) * (y0 - y1 + y2 - y3)
    h = (x1 - x2) * (y0 - y1 + y2 - y3) - (x0 - x1 + x2 - x3) * (y1 - y2)
    a, b = (x1 - x0) * scale + g * x1, (x3 - x0) * scale + h * x3
    d, e = (y1 - y0) * scale + g * y1, (y3 - y0) * scale + h * y3
    valid = (scale * (scale + g) * (scale + h) * (scale + g + h) * right * bottom != 0) & (a * e != b * d)
    across, down = C.where(valid, scale * right, 1.0), C.where(valid, scale * bottom, 1.0)
    forward = [a / across, b / down, x0, d / across, e / down, y0, g / across, h / down]
    return inverse([C.where(valid, term, 1.0 if i in [0, 4] else 0.0) for i, term in enumerate(forward)])


def enlarged(matrix: list[Column], scale: Column) -> list[Column]:
    """The same warp, for an image that is `scale` times as large."""
    a, b, c, d, e, f = matrix[:6]
    return [a, b, c * scale, d, e, f * scale] + [term / scale for term in matrix[6:]]


def composed(first: list[Column], second: list[float]) -> list[Column]:
    """The product of a 3×3 matrix, given by rows, and one of 6 or 8 values."""
    m = second + [0.0, 0.0, 1.0][len(second) - 6 :]
    return [
        first[i // 3 * 3] * m[i % 3] + first[i // 3 * 3 + 1] * m[3 + i % 3] + first[i // 3 * 3 + 2] * m[6 + i % 3]
        for i in range(9)
    ]


def project(x: Column, y: Column, matrix: list[float]) -> tuple[Column, Column]:
    """Points through an affine matrix of 6 values, or a perspective one of 8."""
    to_x, to_y = x * matrix[0] + (y * matrix[1] + matrix[2]), x * matrix[3] + (y * matrix[4] + matrix[5])
    if len(matrix) == 6:
        return to_x, to_y
    depth = x * matrix[6] + (y * matrix[7] + 1)
    return to_x / depth, to_y / depth


def _interval(x1: Column, y1: Column, x2: Column, y2: Column, a: float, b: float, c: float) -> tuple[Column, Column]:
    x1, y1, x2, y2 = x1 * a, y1 * b, x2 * a, y2 * b
    return C.minimum(x1, x2) + C.minimum(y1, y2) + c, C.maximum(x1, x2) + C.maximum(y1, y2) + c


def moved_boxes(edges: list[Column], forward: list[float]) -> list[Column]:
    """The upright boxes around XYXY boxes that the matrix `forward` has moved."""
    x1, y1, x2, y2 = edges
    if len(forward) == 6:
        left, right = _interval(x1, y1, x2, y2, forward[0], forward[1], forward[2])
        top, bottom = _interval(x1, y1, x2, y2, forward[3], forward[4], forward[5])
    else:
        left, top = project(x1, y1, forward)
        right, bottom = left, top
        for x, y in [project(x2, y1, forward), project(x2, y2, forward), project(x1, y2, forward)]:
            left, top, right, bottom = C.minimum(left, x), C.minimum(top, y), C.maximum(right, x), C.maximum(bottom, y)
    return [left, top, right, bottom]


def clamped_boxes(edges: list[Column], height: Value, width: Value) -> list[Column]:
    return [C.minimum(C.maximum(edge, 0), height if i % 2 else width) for i, edge in enumerate(edges)]


def valid_boxes(edges: list[Column], height: float, width: float, min_size: float, min_area: float) -> Column:
    """Which boxes are large enough and lie within the image."""
    x1, y1, x2, y2 = edges
    large = (x2 - x1 >= min_size) & (y2 - y1 >= min_size) & ((x2 - x1) * (y2 - y1) >= min_area)
    return large & (x1 >= 0) & (y1 >= 0) & (x2 <= width) & (y2 <= height)
