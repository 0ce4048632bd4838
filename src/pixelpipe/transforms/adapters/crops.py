"""The crops and resizes of timm and Hugging Face that torchvision lacks. Each rounds as its original does."""

import math
from collections.abc import Sequence

from pixelpipe.transforms import arguments, draws, layout
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.arguments import Fill
from pixelpipe.transforms.base import RandomTransform, Transform
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import geometry
from pixelpipe.transforms.interpolation import Mode
from pixelpipe.transforms.resizing import Resizing
from pixelpipe.transforms.scripting import Column, Ints


class FlooredCenterCrop(Transform):
    """Cuts out the middle, and leaves an odd pixel of margin at the end.

    A smaller image is padded with zeros. The odd pixel of that goes to the end if `pads_end`, else to the start.
    """

    def __init__(self, size: Ints, pads_end: bool) -> None:
        super().__init__()
        self.size = arguments.size(size)
        self.pads_end = bool(pads_end)

    def _start(self, side: Column, crop: int) -> Column:
        return C.maximum(side - crop, 0) // 2 - (C.maximum(crop - side, 0) + (0 if self.pads_end else 1)) // 2

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        height, width = self.size
        canvas.crop(self._start(rows, height), self._start(columns, width), height, width)


class BoundedResize(Resizing):
    """Resizes the shorter side to `shortest`, or to less if the longer would then exceed `longest`."""

    def __init__(self, shortest: int, longest: int, interpolation: Mode) -> None:
        super().__init__(interpolation, True)
        self.shortest = arguments.integer("shortest_edge", shortest, 1)
        self.longest = arguments.integer("longest_edge", longest, 1)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        short, long = C.minimum(rows, columns), C.maximum(rows, columns)
        exact = C.where(long / short * self.shortest > self.longest, short * self.longest / long, self.shortest)
        new_short = C.maximum(C.rounded(exact), 1)
        new_long = C.where(new_short == short, long, C.floor(exact * long / short))
        tall = rows > columns
        height, width = C.where(tall, new_long, new_short), C.where(tall, new_short, new_long)
        canvas.resize(height, width, self.interpolation, self.antialias)


class CropOrPad(Transform):
    """Crops or pads each axis to `size`, about the middle or at a `random` place."""

    def __init__(self, size: Ints, fill: Fill, padding_mode: str, random: bool) -> None:
        super().__init__()
        self.size = arguments.size(size)
        self.fill, self.mask_fill = arguments.fill(fill)
        self.padding_mode = geometry.check_padding_mode(padding_mode)
        self.random = bool(random)

    def _is_random(self) -> bool:
        return self.random

    def _start(self, side: Column, axis: int, keys: Column) -> Column:
        crop = self.size[axis]
        if not self.random:
            return layout.centered(side, crop)
        return draws.below(draws.uniform(keys, axis), abs(side - crop) + 1) + C.minimum(side - crop, 0)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        height, width = self.size
        top, left = self._start(rows, 0, keys), self._start(columns, 1, keys)
        margins = [C.maximum(margin, 0) for margin in [-left, -top, left + width - columns, top + height - rows]]
        canvas.pad(margins, self.padding_mode, self.fill, self.mask_fill)
        canvas.crop(C.maximum(top, 0), C.maximum(left, 0), height, width)


class ResizeKeepRatio(Resizing):
    """Scales the image to cover `size` (`longest` is 0) or to fit in it (1), and may then zoom and stretch it.

    A zoom is drawn within `scale` with probability `scale_p`, and a stretch within `ratio` with `ratio_p`.
    """

    def __init__(
        self,
        size: Ints,
        longest: float,
        scale_p: float,
        scale: Sequence[float],
        scales_area: bool,
        ratio_p: float,
        ratio: Sequence[float],
        interpolation: Mode,
    ) -> None:
        super().__init__(interpolation, True)
        self.size = arguments.size(size)
        self.longest = arguments.number("longest", longest)
        self.scale_p, self.scale = arguments.probability(scale_p), arguments.positive_bounds("scale", scale)
        self.ratio_p, self.ratio = arguments.probability(ratio_p), arguments.positive_bounds("ratio", ratio)
        self.scales_area = bool(scales_area)

    def _is_random(self) -> bool:
        return self.scale_p > 0 or self.ratio_p > 0

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        down, across = rows / C.column(self.size[0]), columns / C.column(self.size[1])
        shrink = C.maximum(down, across) * self.longest + C.minimum(down, across) * (1 - self.longest)
        if self._is_random():
            zooms, zoom, stretches, stretch = draws.uniforms(keys, 4)
            zoom = C.where(zooms < self.scale_p, draws.between(zoom, self.scale), 1.0)
            zoom = C.column(1.0) / C.sqrt(zoom) if self.scales_area else zoom
            stretch = C.exp(draws.between(stretch, [math.log(self.ratio[0]), math.log(self.ratio[1])]) / 2)
            stretch = C.where(stretches < self.ratio_p, stretch, 1.0)
            rows, columns = rows * (zoom / stretch), columns * (zoom * stretch)
        height, width = C.maximum(C.rounded(rows / shrink), 1), C.maximum(C.rounded(columns / shrink), 1)
        canvas.resize(height, width, self.interpolation, self.antialias)


class ResizeToPatches(Resizing):
    """Resizes to the largest whole number of patches, at most `count`, that keeps the image's proportions."""

    def __init__(self, patch: Ints, count: int, interpolation: Mode) -> None:
        super().__init__(interpolation, True)
        self.patch = arguments.size(patch, "patch_size")
        self.count = arguments.integer("max_seq_len", count, 1)

    def _patches(self, side: Column, axis: int, zoom: Column) -> Column:
        return -C.floor(-(side * zoom) / C.column(self.patch[axis]))

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        # timm bisects between these bounds this often, and an exact answer would now and then be another size.
        low, high = C.column(1e-6), C.column(100.0)
        for _ in range(24):
            zoom = (low + high) / 2
            fits = self._patches(rows, 0, zoom) * self._patches(columns, 1, zoom) <= self.count
            low, high = C.where(fits, zoom, low), C.where(fits, high, zoom)
        height, width = self._patches(rows, 0, low) * self.patch[0], self._patches(columns, 1, low) * self.patch[1]
        canvas.resize(height, width, self.interpolation, self.antialias)


class RandomProportionalCrop(RandomTransform):
    """Cuts out a share `scale` of the area, whose proportions are the image's times a factor within `ratio`."""

    def __init__(self, scale: Sequence[float], ratio: Sequence[float]) -> None:
        super().__init__()
        self.scale = arguments.bounds("scale", scale, 0)
        self.ratio = arguments.positive_bounds("ratio", ratio)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        log_ratio = [math.log(self.ratio[0]), math.log(self.ratio[1])]
        height = C.maximum(C.rounded(rows / max(self.ratio[0], 1.0)), 1)
        width = C.maximum(C.rounded(columns * min(self.ratio[1], 1.0)), 1)
        top, left = (rows - height) // 2, (columns - width) // 2
        y, x = draws.uniforms(keys, 2)
        for attempt in range(10):  # the last that fits is as random as the first
            share, stretch = draws.uniforms(keys, 2, 2 + 2 * attempt)
            share, stretch = draws.between(share, self.scale), C.exp(draws.between(stretch, log_ratio))
            down, across = C.rounded(rows * C.sqrt(share / stretch)), C.rounded(columns * C.sqrt(share * stretch))
            fits = (down <= rows) & (across <= columns) & (down * across > 0)
            height, width = C.where(fits, down, height), C.where(fits, across, width)
            top = C.where(fits, draws.below(y, rows - down + 1), top)
            left = C.where(fits, draws.below(x, columns - across + 1), left)
        canvas.crop(top, left, height, width)
