"""timm's RandAugment, AutoAugment and AugMix. Each holds a table of operations, with their own levels and chances."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from pixelpipe.transforms import arguments, draws, layout
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.arguments import Fill
from pixelpipe.transforms.base import NO_KERNEL, RandomTransform
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import convert
from pixelpipe.transforms.functional.dtypes import as_float
from pixelpipe.transforms.scripting import Column

# An action's number is its place here. 1 to 7 are warps, and the later ones change colours.
_ACTIONS = [
    *("nothing", "rotate", "shear_x", "shear_y", "shift_x", "shift_y", "shift_x_by_share", "shift_y_by_share"),
    *("posterize", "solarize", "solarize_add", "saturation", "contrast", "brightness", "sharpness"),
    *("autocontrast", "equalize", "invert", "box_blur", "box_blur_up_to"),
]


class Effect(NamedTuple):
    """An action, whose amount is `base + slope * level / 10`, kept between `low` and `high`."""

    action: str
    base: float = 0
    slope: float = 0
    signed: bool = False  # half of the time the slope is negated
    whole: bool = False  # what the slope adds is cut to a whole number
    low: float = -math.inf
    high: float = math.inf


class Operation(NamedTuple):
    """An effect that happens with probability `p`, at a level from 0 to `top`.

    The level is normal about `magnitude` with the deviation `spread`, or uniform up to it if that is infinite.
    """

    name: str
    effect: Effect
    p: float = 0
    magnitude: float = 0
    spread: float = 0
    top: float = 10


class _TimmPolicy(RandomTransform):
    """`table` has a column for each number of the operations. A warp picks one of `interpolations` at random."""

    def __init__(self, operations: Sequence[Operation], interpolations: Sequence[str], fill: Fill) -> None:
        super().__init__()
        self.interpolations = list(interpolations)
        self.fill, self.mask_fill = arguments.fill(fill)
        self.operations = [operation.name for operation in operations]
        actions = [_ACTIONS.index(operation.effect.action) for operation in operations]
        self.recolorings = {action: _ACTIONS[action].removesuffix("_up_to") for action in sorted(actions) if action > 7}
        rows = [(action, *each.effect[1:], *each[2:]) for action, each in zip(actions, operations, strict=True)]
        self.table = [[float(value) for value in column] for column in zip(*rows, strict=True)]

    def _operate(self, canvas: Canvas, operation: Column, keys: Column) -> None:
        canvas.check()
        action, base, slope, signed, whole, low, high, p, magnitude, spread, top = [
            C.lookup(column, operation) for column in self.table
        ]
        happens, first, second, sign, extra = draws.uniforms(keys, 5)
        uniform = spread == math.inf
        normal = C.sqrt(C.log(1 - first) * -2) * C.cos_sin(second * 360)[0]
        level = C.where(uniform, magnitude * first, magnitude + normal * C.where(uniform, 0.0, spread))
        added = C.minimum(C.maximum(level, 0), top) / 10 * C.where(sign < signed / 2, -slope, slope)
        amount = C.minimum(C.maximum(base + C.where(whole > 0, C.trunc(added), added), low), high)
        solarize, box_blur_up_to = action == 9, action == 19
        amount = C.where(box_blur_up_to, extra * (amount - 0.1) + 0.1, amount)
        action = action * ((happens < p) & (~solarize | (amount < 256)))  # no level reaches a threshold of 256
        for index, interpolation in enumerate(self.interpolations):
            if canvas.begin((action >= 1) & (action <= 7) & (draws.below(extra, len(self.interpolations)) == index)):
                self._move(canvas, action, amount, interpolation)
                canvas.end()
        amount = C.where(solarize, amount * canvas.white() / 255, amount)
        for number, name in self.recolorings.items():
            if canvas.begin(action == number):
                canvas.adjust(name, [amount * (action == number)])
                canvas.end()

    def _move(self, canvas: Canvas, action: Column, amount: Column, interpolation: str) -> None:
        height, width = canvas.size()
        rotate, shear_x, shear_y, shift_x, shift_y, share_x, share_y = [(action == i) * amount for i in range(1, 8)]
        a, b, c, d, e, f = layout.rotation(rotate, width * 0.5, height * 0.5)
        b, d = b + shear_x, d + shear_y
        c, f = c + shift_x + share_x * width, f + shift_y + share_y * height
        canvas.affine([a, b, c, d, e, f], height, width, interpolation, self.fill, self.mask_fill)


class TimmRandAugment(_TimmPolicy):
    """Applies `layers` random operations. With `weights` they are chosen in proportion, and none twice."""

    def __init__(
        self,
        operations: Sequence[Operation],
        interpolations: Sequence[str],
        fill: Fill,
        layers: int,
        weights: Sequence[float] | None,
    ) -> None:
        super().__init__(operations, interpolations, fill)
        self.weights = None if weights is None else arguments.floats("weights", weights, (len(operations),), 0)
        most = math.inf if self.weights is None else sum(weight > 0 for weight in self.weights)
        self.layers = arguments.integer("num_layers", layers, 0, most)

    def _choose(self, draw: Column, taken: list[Column]) -> Column:
        weights = self.weights
        if weights is None:
            return draws.below(draw, len(self.operations))
        sums: list[Column] = [draw * 0]
        for index, weight in enumerate(weights):
            share = C.column(weight)
            for earlier in taken:
                share = share * (earlier != index)
            sums.append(sums[-1] + share)
        chosen = draw * 0
        for total in sums[1:-1]:
            chosen = chosen + (total <= draw * sums[-1])
        return chosen

    def _run(self, canvas: Canvas, keys: Column) -> None:
        taken: list[Column] = []
        for layer in range(self.layers):
            taken.append(self._choose(draws.uniform(keys, self.layers + layer), taken))
            self._operate(canvas, taken[-1], draws.child(keys, layer))


class TimmAutoAugment(_TimmPolicy):
    """Applies one random run of `length` operations. The table holds the runs one after another."""

    def __init__(self, operations: Sequence[Operation], interpolations: Sequence[str], fill: Fill, length: int) -> None:
        super().__init__(operations, interpolations, fill)
        self.length = length

    def _run(self, canvas: Canvas, keys: Column) -> None:
        first = draws.below(draws.uniform(keys, self.length), len(self.operations) // self.length) * self.length
        for turn in range(self.length):
            self._operate(canvas, first + turn, draws.child(keys, turn))


class TimmAugMix(_TimmPolicy):
    """Blends the image with `width` copies, each through `depth` operations, or through 1 to 3 if that is -1."""

    _unfused = NO_KERNEL

    def __init__(
        self,
        operations: Sequence[Operation],
        interpolations: Sequence[str],
        fill: Fill,
        alpha: float,
        width: int,
        depth: int,
    ) -> None:
        super().__init__(operations, interpolations, fill)
        self.alpha = arguments.positive("alpha", alpha)
        self.width = arguments.integer("width", width, 1)
        self.depth = arguments.integer("depth", depth)

    def _chain(self, image: Tensor, key: Column) -> Tensor:
        canvas = Canvas({"image": image}, {"image": "image"})
        depth = self.depth if self.depth > 0 else C.to_int(draws.below(draws.uniform(key), 3)) + 1
        for turn in range(depth):
            operation = draws.below(draws.uniform(key, 1 + 2 * turn), len(self.operations))
            self._operate(canvas, operation, draws.child(key, 2 + 2 * turn))
        return convert.to_image(canvas.image)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.refuse("AugMix", "use RandAugment, or drop that field first")
        image = convert.to_image(canvas.image)
        kept, changed = draws.dirichlet(draws.child(keys, 0), self.alpha, 2)
        blend = as_float(image) * kept
        for index, weight in enumerate(draws.dirichlet(draws.child(keys, 1), self.alpha, self.width)):
            blend = blend + self._chain(image, draws.child(keys, 2 + index)) * (weight * changed)
        canvas.image = convert.same_form_as(blend.to(image.dtype), canvas.image)  # timm rounds down
