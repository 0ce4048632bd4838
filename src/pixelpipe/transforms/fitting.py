"""Transforms that bring images of any shape to a fixed size, or to one of several, without stretching them."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pixelpipe.transforms import arguments, draws
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.arguments import Fill
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import geometry
from pixelpipe.transforms.interpolation import Mode
from pixelpipe.transforms.resizing import Resizing
from pixelpipe.transforms.scripting import Column, Ints, Value


def _in_proportion(side: Column, other: Column, new_other: Value) -> Column:
    """How long `side` is, to the nearest pixel, when the other side has a new length."""
    return (side * C.column(new_other) * 2 + other) // (other * 2)


def _margins(taller: Column, wider: Column, center: bool) -> list[Column]:
    left, top = (wider // 2, taller // 2) if center else (C.column(0), C.column(0))
    return [left, top, wider - left, taller - top]


class Letterbox(Resizing):
    """Resizes the image to just fit in `size`, keeping its shape, and pads it to that size with `fill`.

    The image lies in the middle, or without `center` at the top left. YOLO's grey is `fill=114`.
    """

    def __init__(
        self,
        size: Ints,
        fill: Fill = 0,
        interpolation: Mode = "bilinear",
        antialias: bool | None = True,
        center: bool = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.size = arguments.size(size)
        self.fill, self.mask_fill = arguments.fill(fill)
        self.center = bool(center)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        height = C.maximum(C.minimum(_in_proportion(rows, columns, self.size[1]), self.size[0]), 1)
        width = C.maximum(C.minimum(_in_proportion(columns, rows, self.size[0]), self.size[1]), 1)
        canvas.resize(height, width, self.interpolation, self.antialias)
        margins = _margins(self.size[0] - height, self.size[1] - width, self.center)
        canvas.pad(margins, "constant", self.fill, self.mask_fill)


class PadTo(Transform):
    """Pads the image to at least `size`, and then until its sides are a `multiple` of that number. It never crops.

    The margins go at the right and the bottom, or with `center` all around. `fill` and `padding_mode` are as in `Pad`.
    """

    def __init__(
        self,
        size: Ints | None = None,
        multiple: int = 1,
        fill: Fill = 0,
        padding_mode: str = "constant",
        center: bool = False,
    ) -> None:
        super().__init__()
        self.size = arguments.size(1 if size is None else size)
        self.multiple = arguments.integer("multiple", multiple, 1)
        if size is None and self.multiple == 1:
            raise ValueError("PadTo needs a size or a multiple, as in T.PadTo(640) or T.PadTo(multiple=32)")
        self.fill, self.mask_fill = arguments.fill(fill)
        self.padding_mode = geometry.check_padding_mode(padding_mode)
        self.center = bool(center)

    def _shortfall(self, side: Column, least: int) -> Column:
        return (C.maximum(side, least) + (self.multiple - 1)) // self.multiple * self.multiple - side

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        margins = _margins(self._shortfall(rows, self.size[0]), self._shortfall(columns, self.size[1]), self.center)
        canvas.pad(margins, self.padding_mode, self.fill, self.mask_fill)


class BucketCrop(Resizing):
    """Picks the one of `sizes`, each (height, width), that is nearest to the image in shape, resizes the image to just
    cover it, and crops the rest away: at a random place, or with `center` in the middle.

    `buckets` tells a Loader which samples will have the same size:

        crop = T.BucketCrop([(1024, 1024), (896, 1152), (1152, 896)])
        loader = pp.Loader(data.transform(crop), 16, group_by=crop.buckets(data.sizes()))
    """

    def __init__(
        self,
        sizes: Sequence[Ints],
        interpolation: Mode = "bilinear",
        antialias: bool | None = True,
        center: bool = False,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.sizes = [arguments.integers("each of sizes", size, (2,), 1) for size in arguments.several("sizes", sizes)]
        self.center = bool(center)
        aspects = [height / width for height, width in self.sizes]
        # The buckets from the widest to the tallest, and the aspect above which each is nearer than the one before.
        # Of several with one aspect, only the first is ever picked.
        self.order = [aspects.index(aspect) for aspect in sorted(set(aspects))]
        self.limits = [0.0] + [math.sqrt(aspects[a] * aspects[b]) for a, b in itertools.pairwise(self.order)]

    def buckets(self, sizes: ArrayLike) -> NDArray[np.int64]:
        """For N×2 heights and widths, as `pipe.sizes()` gives them, the place in `self.sizes` that each will get."""
        sides = np.asarray(sizes)
        if sides.ndim != 2 or sides.shape[1] != 2:
            raise ValueError(f"sizes must be N×2, as heights and widths, but its shape is {list(sides.shape)}")
        aspects = np.maximum(sides[:, 0], 1) / np.maximum(sides[:, 1], 1).astype(np.float64)
        places: NDArray[np.int64] = np.array(self.order, np.int64)[np.searchsorted(self.limits, aspects) - 1]
        return places

    def _is_random(self) -> bool:
        return not self.center

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        aspect, height, width = rows / columns, rows, columns
        for place, bucket in enumerate(self.order):
            nearer = aspect > self.limits[place]
            height = C.where(nearer, self.sizes[bucket][0], height)
            width = C.where(nearer, self.sizes[bucket][1], width)
        taller = C.maximum(_in_proportion(rows, columns, width) - height, 0)
        wider = C.maximum(_in_proportion(columns, rows, height) - width, 0)
        canvas.resize(height + taller, width + wider, self.interpolation, self.antialias)
        if self.center:
            canvas.crop(taller // 2, wider // 2, height, width)
        else:
            y, x = draws.uniforms(keys, 2)
            canvas.crop(draws.below(y, taller + 1), draws.below(x, wider + 1), height, width)
