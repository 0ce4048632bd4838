"""Random rotations, shears, perspectives and deformations."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pixelpipe.transforms import arguments, draws, layout
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.arguments import Fill
from pixelpipe.transforms.base import NO_KERNEL, RandomTransform
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import filters, inputs
from pixelpipe.transforms.interpolation import Mode, mode_name
from pixelpipe.transforms.scripting import Column, Floats


class Warping(RandomTransform):
    def __init__(self, interpolation: Mode, fill: Fill) -> None:
        super().__init__()
        self.interpolation = mode_name(interpolation, warp=True)
        self.fill, self.mask_fill = arguments.fill(fill)


class RandomRotation(Warping):
    """Turns anticlockwise by an angle within `degrees`. With `expand` the result holds the whole image."""

    def __init__(
        self,
        degrees: Floats,
        interpolation: Mode = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__(interpolation, fill)
        self.degrees = arguments.angles("degrees", degrees)
        self.expand = bool(expand)
        self.center = None if center is None else arguments.floats("center", center, (2,))

    def _run(self, canvas: Canvas, keys: Column) -> None:
        height, width = canvas.size()
        degrees = draws.within(keys, self.degrees)
        matrix, height, width = layout.rotated(degrees, height, width, self.center, self.expand)
        if self.interpolation.startswith("pillow-"):  # so that a quarter turn is exact, as in Pillow
            matrix = [
                C.where(abs(term * 2 - C.rounded(term * 2)) < 1e-9, C.rounded(term * 2) / 2, term) for term in matrix
            ]
        canvas.affine(matrix, height, width, self.interpolation, self.fill, self.mask_fill)


class RandomAffine(Warping):
    """Shears, turns clockwise, scales and shifts, each by a random amount.

    `translate` is the largest shift as shares of (width, height). `shear` has bounds in degrees for x, or for x and y.
    """

    def __init__(
        self,
        degrees: Floats,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Floats | None = None,
        interpolation: Mode = "nearest",
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__(interpolation, fill)
        self.degrees = arguments.angles("degrees", degrees)
        self.translate = arguments.floats("translate", (0, 0) if translate is None else translate, (2,), 0, 1)
        self.scale = arguments.positive_bounds("scale", (1, 1) if scale is None else scale)
        shears = arguments.several("shear", 0 if shear is None else shear, (1, 2, 4))
        self.shear = arguments.angles("shear", shears[:2]) + arguments.angles("shear", shears[2:] or 0)
        self.center = None if center is None else arguments.floats("center", center, (2,))

    def _run(self, canvas: Canvas, keys: Column) -> None:
        height, width = canvas.size()
        turn, right, down, zoom, slant_x, slant_y = draws.uniforms(keys, 6)
        right, down = (right * 2 - 1) * self.translate[0] * width, (down * 2 - 1) * self.translate[1] * height
        shear = [draws.between(slant_x, self.shear[:2]), draws.between(slant_y, self.shear[2:])]
        x, y = layout.pivot(height, width, self.center)
        degrees, scale = draws.between(turn, self.degrees), draws.between(zoom, self.scale)
        matrix = layout.affine(degrees, [C.rounded(right), C.rounded(down)], scale, shear, x, y)
        canvas.affine(matrix, height, width, self.interpolation, self.fill, self.mask_fill)


class RandomPerspective(Warping):
    """With probability `p`, moves each corner inwards by up to `distortion_scale` of half the image."""

    def __init__(
        self, distortion_scale: float = 0.5, p: float = 0.5, interpolation: Mode = "bilinear", fill: Fill = 0
    ) -> None:
        super().__init__(interpolation, fill)
        self.distortion_scale = arguments.number("distortion_scale", distortion_scale, 0, 1)
        self.p = arguments.probability(p)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        height, width = canvas.size()
        if canvas.begin(draws.chance(keys, self.p) & (C.minimum(height, width) > 1)):
            sides = [width * 1.0, height * 1.0]
            corners: list[Column] = []
            for i, draw in enumerate(draws.uniforms(keys, 8, 1)):
                step = draws.below(draw, C.floor(sides[i % 2] // 2 * self.distortion_scale) + 1)
                corners.append(sides[i % 2] - 1 - step if i in [2, 4, 5, 7] else step)
            matrix = layout.perspective(corners, sides[0] - 1, sides[1] - 1)
            if self.interpolation.startswith("pillow-"):  # the rim runs through pixels' centres, so rounding decides
                matrix = [C.single(term) for term in matrix]
            canvas.affine(matrix, height, width, self.interpolation, self.fill, self.mask_fill)
            canvas.end()


class ElasticTransform(Warping):
    """Displaces pixels by smoothed noise: `alpha` sets how far and `sigma` how smooth. Each is one value or (x, y)."""

    _unfused = NO_KERNEL

    def __init__(
        self, alpha: Floats = 50.0, sigma: Floats = 5.0, interpolation: Mode = "bilinear", fill: Fill = 0
    ) -> None:
        super().__init__(interpolation, fill)
        self.alpha = arguments.floats("alpha", arguments.two("alpha", alpha))
        self.sigma = arguments.floats("sigma", arguments.two("sigma", sigma), low=0)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        height, width = inputs.get_size(canvas.image)
        noise = draws.uniform_field(keys, 2 * height * width, torch.device("cpu")).float() * 2 - 1
        shifts: list[Tensor] = []
        for axis, side in enumerate([width, height]):
            field = noise.reshape(2, 1, height, width)[axis]
            if self.sigma[axis] > 0:
                sigma = [value if value > 0 else 1e-3 for value in self.sigma]
                field = filters.gaussian_blur(field, [int(8 * self.sigma[axis] + 1) | 1], sigma)
            shifts.append(field * (self.alpha[axis] / side))
        canvas.elastic(torch.stack(shifts, -1), self.interpolation, self.fill, self.mask_fill)
