"""Albumentations' flips, turns and warps."""

from functools import partial
from typing import Any

import numpy as np

from pixelpipe.image import opencv
from pixelpipe.transforms import arguments, draws, layout
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.adapters.albumentations.canvas import AlbumentationsCanvas, Edges, Resampling
from pixelpipe.transforms.adapters.albumentations.step import Step, edges_of, integer_between, resampling_of, span
from pixelpipe.transforms.scripting import Column
from pixelpipe.types import Ints, Mask

_JITTER = 0.32  # a perspective's corners move in by less than this share of each side


class NoOp(Step):
    is_random, takes_floats = False, True

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        pass


class HorizontalFlip(NoOp):
    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        canvas.flip(True)


class VerticalFlip(NoOp):
    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        canvas.flip(False)


class Transpose(Step):
    is_random = False

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        canvas.transpose()


def _reflect(canvas: AlbumentationsCanvas, diagonally: Mask, across: Mask, down: Mask) -> None:
    for chosen, reflect in (
        (diagonally, canvas.transpose),
        (across, partial(canvas.flip, True)),
        (down, partial(canvas.flip, False)),
    ):
        if canvas.batch.begin(chosen):
            reflect()
            canvas.batch.end()


class RandomRotate90(Step):
    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        turns = draws.below(draws.uniform(keys), 4)
        _reflect(canvas, turns % 2 == 1, turns >= 2, (turns == 1) | (turns == 2))


class D4(Step):
    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        _reflect(canvas, *(draw < 0.5 for draw in draws.uniforms(keys, 3)))


class SquareSymmetry(D4):
    pass


class _Warp(Step):
    warps = True
    resampling: Resampling
    edges: Edges

    def __init__(self, original: Any, spreads_fill: bool = True) -> None:
        self.resampling, self.edges = resampling_of(original, opencv.WARP_FILTERS), edges_of(original, spreads_fill)
        self.as_ellipses = getattr(original, "rotate_method", None) == "ellipse"

    def _warp(
        self, canvas: AlbumentationsCanvas, pixels: list[Column], boxes: list[Column], size: tuple[Column, Column]
    ) -> None:
        canvas.warp(pixels, boxes, size, self.resampling, self.edges, self.as_ellipses)
        if canvas.objects and len(boxes) == 6:  # a perspective leaves that to the next check
            canvas.objects.drop_outside()


def _about_middle(
    canvas: AlbumentationsCanvas, linear: list[Column], right: Column = 0, down: Column = 0
) -> list[list[Column]]:
    """A 2×2 matrix about the image's middle, and then a shift: for pixels' indices, and for boxes' edges."""
    (rows, columns), (a, b, d, e) = canvas.size, linear
    middles = [(columns / 2 - half, rows / 2 - half) for half in (0.5, 0)]
    return [[a, b, (x + right) - (a * x + b * y), d, e, (y + down) - (d * x + e * y)] for x, y in middles]


def _corners(canvas: AlbumentationsCanvas, matrix: list[Column]) -> tuple[Column, Column]:
    """Where the image's corners go, clockwise from the top left: each coordinate as 4×N."""
    rows, columns = canvas.size
    return layout.project(np.outer([0, 1, 1, 0], columns), np.outer([0, 0, 1, 1], rows), matrix)


class Rotate(_Warp):
    def __init__(self, original: Any) -> None:
        super().__init__(original)
        self.degrees, self.crops = span("limit", original.limit), bool(original.crop_border)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        cos, sin = C.cos_sin(draws.between(draws.uniform(keys), self.degrees) % 360)
        pixels, boxes = _about_middle(canvas, [cos, sin, -sin, cos])
        self._warp(canvas, pixels, boxes, canvas.size)
        if self.crops:
            self._crop_border(canvas, abs(cos), abs(sin))

    def _crop_border(self, canvas: AlbumentationsCanvas, cos: Column, sin: Column) -> None:
        """To the largest upright rectangle within the turned image. It touches two of its sides, or all four."""
        rows, columns = canvas.size
        short, long, is_wide = np.minimum(rows, columns), np.maximum(rows, columns), columns >= rows
        on_two = (short <= 2 * sin * cos * long) | (abs(sin - cos) < 1e-10)
        spread = cos * cos - sin * sin
        width = np.where(on_two, short / 2 / np.where(is_wide, sin, cos), (columns * cos - rows * sin) / spread)
        height = np.where(on_two, short / 2 / np.where(is_wide, cos, sin), (rows * cos - columns * sin) / spread)
        top, left = np.maximum(np.trunc(rows / 2 - height / 2), 0), np.maximum(np.trunc(columns / 2 - width / 2), 0)
        bottom = np.minimum(np.trunc(rows / 2 + height / 2), rows)
        right = np.minimum(np.trunc(columns / 2 + width / 2), columns)
        canvas.crop(top, left, bottom - top, right - left)


class SafeRotate(_Warp):
    def __init__(self, original: Any) -> None:
        super().__init__(original)
        self.degrees = span("limit", original.limit)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        rows, columns = canvas.size
        cos, sin = C.cos_sin(draws.between(draws.uniform(keys), self.degrees))
        across = columns / np.floor(rows * abs(sin) + columns * abs(cos))
        down = rows / np.floor(rows * abs(cos) + columns * abs(sin))
        linear = [cos * across, sin * across, -sin * down, cos * down]
        # The middle pixel goes to where the middle of the boxes' plane is, half a pixel further.
        self._warp(canvas, _about_middle(canvas, linear, 0.5, 0.5)[0], _about_middle(canvas, linear)[1], canvas.size)


class Affine(_Warp):
    def __init__(self, original: Any) -> None:
        super().__init__(original)
        self.in_pixels = original.translate_px is not None
        shifts = original.translate_px if self.in_pixels else original.translate_percent
        self.shifts = [span("translate", shifts[axis]) for axis in "xy"]
        self.scales = [span("scale", original.scale[axis]) for axis in "xy"]
        self.shears = [span("shear", original.shear[axis]) for axis in "xy"]
        self.degrees = span("rotate", original.rotate)
        self.keeps_ratio, self.is_balanced, self.fits = (
            original.keep_ratio,
            original.balanced_scale,
            original.fit_output,
        )

    def _scale(self, bounds: list[float], draw: Column, side: Column) -> Column:
        """A balanced one shrinks as often as it enlarges, and its range always reaches 1."""
        if not self.is_balanced:
            return draws.between(draw, bounds)
        ends = [end for end in (min(bounds[0], 1), max(bounds[1], 1)) if end != 1] or [1]
        return 1 + draw * (np.where(side < 0.5, ends[0], ends[-1]) - 1)

    def _shift(self, bounds: list[float], draw: Column, side: Ints) -> Column:
        if self.in_pixels:
            return integer_between(draw, int(bounds[0]), int(bounds[1]))
        return np.trunc(draws.between(draw, bounds) * side)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        (rows, columns), drawn = canvas.size, draws.uniforms(keys, 9)
        wider = self._scale(self.scales[0], drawn[0], drawn[1])
        taller = wider if self.keeps_ratio else self._scale(self.scales[1], drawn[2], drawn[3])
        cos, sin = C.cos_sin(draws.between(drawn[4], self.degrees) % 360)
        x, y = (np.tan(np.radians(-draws.between(drawn[5 + axis], self.shears[axis]))) for axis in (0, 1))
        linear = [(cos - x * sin) * wider, (sin + x * cos) * taller, (y * cos - sin) * wider, (y * sin + cos) * taller]
        right, down = self._shift(self.shifts[0], drawn[7], columns), self._shift(self.shifts[1], drawn[8], rows)
        pixels, boxes = _about_middle(canvas, linear, right, down)
        if not self.fits:
            return self._warp(canvas, pixels, boxes, canvas.size)
        (pixels, size), (boxes, _) = _fitted(canvas, pixels), _fitted(canvas, boxes)
        # Albumentations leaves the image alone, without its extra pixel, if the matrix has come to change nothing.
        moves = ~np.isclose(np.array(pixels).T, [1, 0, 0, 0, 1, 0]).min(1)
        if canvas.batch.begin(moves):
            self._warp(canvas, pixels, boxes, size)
            canvas.batch.end()


def _fitted(canvas: AlbumentationsCanvas, matrix: list[Column]) -> tuple[list[Column], tuple[Column, Column]]:
    """The matrix, shifted so that all of the image shows, and the size that this takes."""
    xs, ys = _corners(canvas, matrix)
    left, top = np.floor(xs.min(0)), np.floor(ys.min(0))
    a, b, c, d, e, f = matrix
    return [a, b, c - left, d, e, f - top], (np.ceil(ys.max(0)) - top + 1, np.ceil(xs.max(0)) - left + 1)


class ShiftScaleRotate(Affine):
    pass


class Perspective(_Warp):
    mirrors_objects = False

    def __init__(self, original: Any) -> None:
        super().__init__(original, spreads_fill=False)
        self.deviations = arguments.floats("scale", original.scale, (2,), 0)
        self.keeps_size, self.fits = bool(original.keep_size), bool(original.fit_output)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        rows, columns = canvas.size
        radii, turns = np.sqrt(-2 * np.log1p(-draws.block(keys, 1, 4))), draws.block(keys, 5, 4) * (2 * np.pi)
        radii *= draws.between(draws.uniform(keys), self.deviations)
        inwards = [abs(radii * wave(turns)) % _JITTER for wave in (np.cos, np.sin)]  # normal, for each of the corners
        xs = abs(np.array([[0], [1], [1], [0]]) - inwards[0]) * columns
        ys = abs(np.array([[0], [0], [1], [1]]) - inwards[1]) * rows
        self._stretch(canvas, C.single(xs), C.single(ys))

    def _stretch(self, canvas: AlbumentationsCanvas, xs: Column, ys: Column) -> None:
        """Stretches the part within these corners over the image. The result is as large as its longer sides."""
        rows, columns = canvas.size
        forward = _corners_to_image(xs, ys, rows, columns)
        sides = C.single(np.hypot(xs - np.roll(xs, -1, 0), ys - np.roll(ys, -1, 0)))
        width, height = (np.maximum(np.floor(sides[first::2].max(0)), 2) for first in (0, 1))
        if self.fits:
            xs, ys = (np.rint(place - place.min(0)) for place in _corners(canvas, forward))
            forward, height, width = layout.inverse(_corners_to_image(xs, ys, rows, columns)), ys.max(0), xs.max(0)
        if self.keeps_size:
            factors = [columns / width] * 3 + [rows / height] * 3 + [1, 1]
            forward, height, width = (
                [term * factor for term, factor in zip(forward, factors, strict=True)],
                rows,
                columns,
            )
        self._warp(canvas, forward, forward, (height, width))


def _corners_to_image(xs: Column, ys: Column, rows: Ints, columns: Ints) -> list[Column]:
    """The matrix that takes four corners to those of an image."""
    return layout.perspective([place for corner in zip(xs, ys, strict=True) for place in corner], columns, rows)
