"""Resizes, to a fixed size or a random one."""

from collections.abc import Sequence

from pixelpipe.transforms import arguments, draws, layout
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.base import RandomTransform, Transform
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import resizing
from pixelpipe.transforms.interpolation import Mode, mode_name
from pixelpipe.transforms.scripting import Column, Ints


class Resizing(Transform):
    def __init__(self, interpolation: Mode, antialias: bool | None) -> None:
        super().__init__()
        self.interpolation = mode_name(interpolation)
        self.antialias = bool(antialias)

    def _scale(self, canvas: Canvas, factor: Column) -> None:
        rows, columns = canvas.size()
        height, width = C.maximum(C.floor(rows * factor), 1), C.maximum(C.floor(columns * factor), 1)
        canvas.resize(height, width, self.interpolation, self.antialias)


class Resize(Resizing):
    """To (height, width), or so that the shorter side is `size` and the longer at most `max_size`."""

    def __init__(
        self,
        size: Ints | None,
        interpolation: Mode = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.size = None if size is None else arguments.integers("size", size, (1, 2), 1)
        self.max_size = None if max_size is None else arguments.integer("max_size", max_size, 1)
        resizing.check_target(self.size, self.max_size)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        height, width = layout.resized(rows, columns, self.size, self.max_size)
        canvas.resize(height, width, self.interpolation, self.antialias)


class RandomResizedCrop(RandomTransform, Resizing):
    """Cuts out a share `scale` of the area, whose width over height is within `ratio`, and resizes it to `size`.

    If ten tries do not fit, it takes the largest centred crop that `ratio` allows.
    """

    def __init__(
        self,
        size: Ints,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Mode = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.size = arguments.size(size)
        self.scale = arguments.bounds("scale", scale, 0)
        self.ratio = arguments.positive_bounds("ratio", ratio)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        top, left, height, width = draws.crop(keys, self.scale, self.ratio, rows, columns)
        canvas.crop(top, left, height, width)
        canvas.resize(self.size[0], self.size[1], self.interpolation, self.antialias)


class RandomResize(RandomTransform, Resizing):
    """Makes the shorter side a whole number from `min_size` up to, but not including, `max_size`."""

    def __init__(
        self, min_size: int, max_size: int, interpolation: Mode = "bilinear", antialias: bool | None = True
    ) -> None:
        super().__init__(interpolation, antialias)
        self.min_size = arguments.integer("min_size", min_size, 1)
        self.max_size = arguments.integer("max_size", max_size, self.min_size + 1)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        side = draws.below(draws.uniform(keys), self.max_size - self.min_size) + self.min_size
        short = C.minimum(rows, columns)
        canvas.resize(rows * side // short, columns * side // short, self.interpolation, self.antialias)


class RandomShortestSize(RandomTransform, Resizing):
    """Makes the shorter side one of `min_size`, or less if the longer would exceed `max_size`."""

    def __init__(
        self,
        min_size: Ints,
        max_size: int | None = None,
        interpolation: Mode = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.min_size = arguments.integers("min_size", min_size, None, 1)
        self.max_size = None if max_size is None else arguments.integer("max_size", max_size, 1)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        sides = [float(side) for side in self.min_size]
        factor = C.lookup(sides, draws.below(draws.uniform(keys), len(sides))) / C.minimum(rows, columns)
        if self.max_size is not None:
            factor = C.minimum(factor, C.column(self.max_size) / C.maximum(rows, columns))
        self._scale(canvas, factor)


class ScaleJitter(RandomTransform, Resizing):
    """Fits the image into `target_size`, (width, height) as in torchvision, times a factor within `scale_range`."""

    def __init__(
        self,
        target_size: Ints,
        scale_range: Sequence[float] = (0.1, 2.0),
        interpolation: Mode = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.target_size = arguments.size(target_size, "target_size")
        self.scale_range = arguments.positive_bounds("scale_range", scale_range)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        fit = C.minimum(C.column(self.target_size[1]) / rows, C.column(self.target_size[0]) / columns)
        # A little more, so that a side that should be whole is not rounded down.
        self._scale(canvas, fit * draws.within(keys, self.scale_range) + 1e-12)
