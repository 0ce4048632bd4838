"""Albumentations' crops, pads and resizes."""

from typing import Any

import numpy as np

from pixelpipe.transforms import arguments, draws
from pixelpipe.transforms.adapters.albumentations.canvas import AlbumentationsCanvas, Edges, Resampling
from pixelpipe.transforms.adapters.albumentations.step import Step, edges_of, integer_between, resampling_of, span
from pixelpipe.transforms.adapters.recognition import NoCounterpart
from pixelpipe.transforms.scripting import Column
from pixelpipe.types import Floats, Ints

# The share of the padding that goes above the image, and to its left.
_POSITIONS = {
    "center": (0.5, 0.5),
    "top_left": (0, 0),
    "top_right": (0, 1),
    "bottom_left": (1, 0),
    "bottom_right": (1, 1),
}


def _size_of(original: Any) -> list[int]:
    return arguments.integers("height and width", [original.height, original.width], (2,), 1)


def _position(position: str) -> str:
    if position != "random" and position not in _POSITIONS:
        raise NoCounterpart(f"its position is {position!r}")
    return position


def _margins_before(position: str, lacking: list[Column], keys: Ints) -> list[Column]:
    """How much of the padding of each axis comes before the image. Uses draws 2 and 3."""
    if position == "random":
        return [integer_between(draws.uniform(keys, 2 + axis), 0, lacking[axis]) for axis in (0, 1)]
    return [np.floor(total * share) for total, share in zip(lacking, _POSITIONS[position], strict=True)]


def _pad_by(canvas: AlbumentationsCanvas, lacking: list[Column], position: str, edges: Edges, keys: Ints) -> None:
    top, left = _margins_before(position, lacking, keys)
    canvas.pad(top, lacking[0] - top, left, lacking[1] - left, edges)


def _crop_anywhere(canvas: AlbumentationsCanvas, height: Column, width: Column, keys: Ints) -> None:
    """A crop that is too large is cut down to the image. Uses draws 0 and 1."""
    rows, columns = canvas.size
    height, width = np.minimum(height, rows), np.minimum(width, columns)
    y, x = draws.uniforms(keys, 2)
    canvas.crop(integer_between(y, 0, rows - height), integer_between(x, 0, columns - width), height, width)


def _require_room(canvas: AlbumentationsCanvas, height: int, width: int) -> None:
    rows, columns = canvas.size
    canvas.batch.reject(
        (rows < height) | (columns < width), f"the crop needs {height}×{width} pixels, but the image is {{}}×{{}}"
    )


class Resize(Step):
    is_random = False
    resampling: Resampling

    def __init__(self, original: Any) -> None:
        self.size, self.resampling = _size_of(original), resampling_of(original)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        canvas.resize(self.size[0], self.size[1], self.resampling)


class LongestMaxSize(Step):
    resampling: Resampling
    _covers = False

    def __init__(self, original: Any) -> None:
        self.resampling = resampling_of(original)
        self.choices = [] if original.max_size is None else arguments.floats("max_size", original.max_size, None, 1)
        self.limits: list[int | None] = [] if self.choices else list(original.max_size_hw)
        if not (self.choices or any(self.limits)):
            raise NoCounterpart("it has no size")
        self.is_random = len(self.choices) > 1

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        limits: list[Column] = self.limits or [self.choices[0]] * 2
        if self.is_random:
            limits = [np.take(self.choices, draws.below(draws.uniform(keys), len(self.choices)).astype(np.intp))] * 2
        factors = [limit / side for limit, side in zip(limits, canvas.size, strict=True) if limit is not None]
        factor = (np.maximum if self._covers else np.minimum)(factors[0], factors[-1])
        height, width = (np.maximum(np.rint(side * factor), 1) for side in canvas.size)
        canvas.resize(height, width, self.resampling, factor)


class SmallestMaxSize(LongestMaxSize):
    _covers = True


class RandomScale(Step):
    resampling: Resampling

    def __init__(self, original: Any) -> None:
        self.change, self.resampling = span("scale_limit", original.scale_limit), resampling_of(original)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        factor = draws.between(draws.uniform(keys), self.change) + 1
        height, width = (np.floor(side * factor) for side in canvas.size)
        canvas.resize(height, width, self.resampling, factor)


class Pad(Step):
    is_random = False
    edges: Edges

    def __init__(self, original: Any) -> None:
        self.margins = (arguments.integers("padding", original.padding, (1, 2, 4), 0) * 4)[:4]
        self.edges = edges_of(original)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        left, top, right, bottom = self.margins
        canvas.pad(top, bottom, left, right, self.edges)


class PadIfNeeded(Step):
    edges: Edges

    def __init__(self, original: Any) -> None:
        self.least: list[int | None] = [original.min_height, original.min_width]
        self.divisors: list[int] = [original.pad_height_divisor or 1, original.pad_width_divisor or 1]
        self.position, self.edges = _position(original.position), edges_of(original)
        self.is_random = self.position == "random"

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        axes = zip(canvas.size, self.least, self.divisors, strict=True)
        lacking = [-side % divisor if least is None else np.maximum(least - side, 0) for side, least, divisor in axes]
        _pad_by(canvas, lacking, self.position, self.edges, keys)


class _PaddingCrop(Step):
    """A crop that needs an image of `size`, and pads a smaller one if it has `edges`."""

    def __init__(self, original: Any, size: list[int]) -> None:
        self.size, self.position = size, _position(original.pad_position)
        self.edges = edges_of(original) if original.pad_if_needed else None
        self.is_random = self.edges is not None and self.position == "random"

    def _lacking(self, canvas: AlbumentationsCanvas) -> list[Column]:
        if self.edges is None:
            _require_room(canvas, *self.size)
        return [np.maximum(least - side, 0) for least, side in zip(self.size, canvas.size, strict=True)]


class CenterCrop(_PaddingCrop):
    def __init__(self, original: Any) -> None:
        super().__init__(original, _size_of(original))

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        lacking = self._lacking(canvas)
        if self.edges is not None:
            _pad_by(canvas, lacking, self.position, self.edges, keys)
        self._crop(canvas, self.size[0], self.size[1], keys)

    def _crop(self, canvas: AlbumentationsCanvas, height: int, width: int, keys: Ints) -> None:
        rows, columns = canvas.size
        canvas.crop((rows - height) // 2, (columns - width) // 2, height, width)


class RandomCrop(CenterCrop):
    def __init__(self, original: Any) -> None:
        super().__init__(original)
        self.is_random = True

    def _crop(self, canvas: AlbumentationsCanvas, height: int, width: int, keys: Ints) -> None:
        _crop_anywhere(canvas, height, width, keys)


class Crop(_PaddingCrop):
    def __init__(self, original: Any) -> None:
        self.corner = arguments.integers("y_min and x_min", [original.y_min, original.x_min], (2,), 0)
        super().__init__(original, arguments.integers("y_max and x_max", [original.y_max, original.x_max], (2,), 1))
        if min(end - start for start, end in zip(self.corner, self.size, strict=True)) < 1:
            raise NoCounterpart("it is empty")

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        lacking = self._lacking(canvas)
        if self.edges is not None:  # as the original does, it pads all that is lacking after the image, too
            top, left = _margins_before(self.position, lacking, keys)
            canvas.pad(top, lacking[0], left, lacking[1], self.edges)
        top, left = self.corner
        canvas.crop(top, left, self.size[0] - top, self.size[1] - left)


class RandomResizedCrop(Step):
    resampling: Resampling

    def __init__(self, original: Any) -> None:
        self.size, self.resampling = arguments.integers("size", original.size, (2,), 1), resampling_of(original)
        self.scale, self.ratio = span("scale", original.scale), arguments.positive_bounds("ratio", original.ratio)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        rows, columns = canvas.size
        height, width = draws.rectangle(keys, rows * columns, self.scale, self.ratio, rows, columns)
        y, x = draws.uniforms(keys, 2)
        top, left = integer_between(y, 0, rows - height), integer_between(x, 0, columns - width)
        if np.count_nonzero(failed := height == 0):  # then the middle, as large as the ratio allows
            shape, (narrowest, widest) = columns / rows, self.ratio
            height = np.where(failed, np.where(shape < narrowest, np.rint(columns / narrowest), rows), height)
            width = np.where(failed, np.where(shape > widest, np.rint(rows * widest), columns), width)
            top, left = np.where(failed, (rows - height) // 2, top), np.where(failed, (columns - width) // 2, left)
        canvas.crop(top, left, height, width)
        canvas.resize(self.size[0], self.size[1], self.resampling)


class RandomSizedCrop(Step):
    resampling: Resampling

    def __init__(self, original: Any) -> None:
        self.size, self.resampling = arguments.integers("size", original.size, (2,), 1), resampling_of(original)
        self.heights = arguments.bounds("min_max_height", original.min_max_height, 1)
        self.ratio = arguments.positive("w2h_ratio", original.w2h_ratio)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        height = integer_between(draws.uniform(keys, 2), *self.heights)
        _crop_anywhere(canvas, height, np.floor(height * self.ratio), keys)
        canvas.resize(self.size[0], self.size[1], self.resampling)


class RandomCropFromBorders(Step):
    def __init__(self, original: Any) -> None:
        self.shares = [(original.crop_top, original.crop_bottom), (original.crop_left, original.crop_right)]

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        starts, lengths = [], []
        for axis, (side, (before, after)) in enumerate(zip(canvas.size, self.shares, strict=True)):
            first, last = draws.uniforms(keys, 2, 2 * axis)
            starts.append(start := integer_between(first, 0, np.floor(before * side)))
            end = integer_between(last, np.maximum(start + 1, np.floor((1 - after) * side)), side)
            lengths.append(np.minimum(end, side) - start)
        canvas.crop(starts[0], starts[1], lengths[0], lengths[1])


def _boxes_by_sample(canvas: AlbumentationsCanvas) -> list[Floats]:
    return canvas.objects.boxes_by_sample() if canvas.objects else [np.zeros((4, 0))] * len(canvas.size[0])


class BBoxSafeRandomCrop(Step):
    def __init__(self, original: Any) -> None:
        self.erosion = arguments.probability(original.erosion_rate)

    def _kept_part(self, boxes: Floats) -> list[float]:
        """What has to stay of one sample's image, or NaNs if nothing does. A box that is alone is not eroded."""
        if not boxes.size or self.erosion == 1:
            return [np.nan] * 4
        (x1, y1), (x2, y2) = boxes[:2].min(1).tolist(), boxes[2:].max(1).tolist()
        share = self.erosion / 2 if boxes.shape[1] > 1 else 0
        across, down = (x2 - x1) * share, (y2 - y1) * share
        return [x1 + across, y1 + down, x2 - across, y2 - down]

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        rows, columns = canvas.size
        x1, y1, x2, y2 = np.reshape([self._kept_part(boxes) for boxes in _boxes_by_sample(canvas)], (-1, 4)).T.clip(
            0, 1
        )
        if canvas.batch.begin(np.isnan(x1)):
            height = integer_between(draws.uniform(keys, 2), np.floor(rows * (1 - self.erosion)), rows)
            _crop_anywhere(canvas, height, np.floor(height * columns / rows), keys)
            canvas.batch.end()
        if canvas.batch.begin(~np.isnan(x1)):
            shares = draws.uniforms(keys, 4)
            left, top = np.floor(x1 * shares[0] * columns), np.floor(y1 * shares[1] * rows)
            right, bottom = (
                np.floor((x2 + (1 - x2) * shares[2]) * columns),
                np.floor((y2 + (1 - y2) * shares[3]) * rows),
            )
            canvas.crop(top, left, bottom - top, right - left)
            canvas.batch.end()


class RandomSizedBBoxSafeCrop(BBoxSafeRandomCrop):
    resampling: Resampling

    def __init__(self, original: Any) -> None:
        super().__init__(original)
        self.size, self.resampling = _size_of(original), resampling_of(original)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        super().run(canvas, keys)
        canvas.resize(self.size[0], self.size[1], self.resampling)


class AtLeastOneBBoxRandomCrop(Step):
    def __init__(self, original: Any) -> None:
        self.size, self.erosion = _size_of(original), arguments.probability(original.erosion_factor)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        _require_room(canvas, *self.size)
        picks = zip(_boxes_by_sample(canvas), draws.uniform(keys, 2).tolist(), strict=True)
        chosen = [boxes[:, int(pick * boxes.shape[1])] if boxes.size else [np.nan] * 4 for boxes, pick in picks]
        x1, y1, x2, y2 = np.array(chosen, np.float64).reshape(-1, 4).T
        starts = []
        for low, high, side, length, draw in zip(
            (y1, x1), (y2, x2), canvas.size, self.size, draws.uniforms(keys, 2), strict=True
        ):
            overlap, room = (high - low) * (1 - self.erosion) * side, side - length
            first = np.where(np.isnan(low), 0, np.clip(low * side + overlap - length, 0, room))
            last = np.where(np.isnan(low), room, np.clip(high * side - overlap, 0, room))
            starts.append(np.floor(first + (last - first) * draw))
        canvas.crop(starts[0], starts[1], self.size[0], self.size[1])


class CropAndPad(Step):
    """`ranges` are for the top, right, bottom and left, in pixels or in shares. What is negative crops."""

    mirrors_objects = False
    edges: Edges

    def __init__(self, original: Any) -> None:
        self.in_pixels = original.px is not None
        given = original.px if self.in_pixels else original.percent
        sides = list(given) if np.ndim(np.array(given, object)) and len(given) == 4 else [given] * 4
        self.ranges = [span("px or percent", side if np.ndim(side) else [side, side]) for side in sides]
        self.shared = sides[0] is given and not original.sample_independently
        self.is_random = any(low != high for low, high in self.ranges)
        if np.ndim(original.fill):
            raise NoCounterpart("it draws its fill")
        self.edges, self.resampling = edges_of(original), resampling_of(original) if original.keep_size else None

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        rows, columns = canvas.size
        margins = []
        for place, (bounds, side) in enumerate(zip(self.ranges, [rows, columns] * 2, strict=True)):
            value = (
                draws.between(draws.uniform(keys, 0 if self.shared else place), bounds) if self.is_random else bounds[0]
            )
            margins.append(np.floor(value) if self.in_pixels else np.trunc(value * side))
        top, bottom = _limited_cuts(np.maximum(-margins[0], 0), np.maximum(-margins[2], 0), rows)
        right, left = _limited_cuts(np.maximum(-margins[1], 0), np.maximum(-margins[3], 0), columns)
        canvas.crop(top, left, rows - top - bottom, columns - left - right)
        top, right, bottom, left = (np.maximum(margin, 0) for margin in margins)
        canvas.pad(top, bottom, left, right, self.edges)
        if self.resampling is not None:
            canvas.resize(rows, columns, self.resampling)


def _limited_cuts(first: Column, second: Column, side: Ints) -> tuple[Column, Column]:
    """Shortens cuts from both ends that would leave nothing. Together they lose `side + 1`, as evenly as they can."""
    empty, total = first + second >= side, np.maximum(first + second - (side + 1), 0)
    less = np.minimum(np.maximum(first - (side + 2) // 2, 0), total)
    return np.where(empty, less, first), np.where(empty, total - less, second)
