"""torchvision's automatic augmentations. They pick from one set of operations, each at a level from 0 to `top`."""

from torch import Tensor

from pixelpipe.transforms import arguments, draws, layout
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.arguments import Fill
from pixelpipe.transforms.base import NO_KERNEL
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import convert
from pixelpipe.transforms.functional.dtypes import as_float, rounded_like
from pixelpipe.transforms.interpolation import Mode
from pixelpipe.transforms.policies import POLICIES, AutoAugmentPolicy
from pixelpipe.transforms.scripting import Column
from pixelpipe.transforms.warp import Warping

# An operation's number is its place here. Each policy draws from one stretch of the list.
_OPERATIONS = [
    *("identity", "shear_x", "shear_y", "translate_x", "translate_y", "rotate"),
    *("posterize", "solarize", "autocontrast", "equalize"),
    *("brightness", "saturation", "contrast", "sharpness", "invert"),
]


class _TorchvisionPolicy(Warping):
    """The attributes set here are the strength of each operation at the top level."""

    def __init__(self, levels: int, interpolation: Mode, fill: Fill) -> None:
        super().__init__(interpolation, fill)
        self.top = levels - 1
        self.shear, self.degrees, self.enhancement = 0.3, 30.0, 0.9
        self.shift_share, self.shift_pixels = 150 / 331, 0.0
        self.bits, self.bits_lost = 8, 4

    def _operate(self, canvas: Canvas, operation: Column, level: Column, sign_draw: Column) -> None:
        canvas.check()
        strength = level / self.top
        signed = C.where(sign_draw < 0.5, -strength, strength)
        if canvas.begin((operation >= 1) & (operation <= 5)):
            self._move(canvas, operation, signed)
            canvas.end()
        bits, factor = C.rounded(self.bits - strength * self.bits_lost), signed * self.enhancement + 1
        threshold = (self.top - level) * canvas.white() / self.top
        # `_OPERATIONS` from 6 on. TorchScript cannot read a module's constants.
        names = "posterize solarize autocontrast equalize brightness saturation contrast sharpness invert"
        for number, name in enumerate(names.split(" "), 6):
            if canvas.begin(operation == number):
                values = [bits if name == "posterize" else threshold if name == "solarize" else factor]
                canvas.adjust(name, values[:0] if name in ["autocontrast", "equalize", "invert"] else values)
                canvas.end()

    def _move(self, canvas: Canvas, operation: Column, signed: Column) -> None:
        """All five geometric operations as one matrix. Shears keep the top left corner in place."""
        height, width = canvas.size()
        shear_x, shear_y, translate_x, translate_y, rotate = [operation == number for number in range(1, 6)]
        a, b, c, d, e, f = layout.rotation(rotate * signed * self.degrees, width * 0.5, height * 0.5)
        shear = signed * self.shear
        reach = C.where(translate_x, width, height) * self.shift_share + self.shift_pixels
        shift = C.trunc(signed * (reach + 1e-9))  # a whole number of pixels must not be rounded down
        b, d = b + shear_x * shear, d + shear_y * shear
        c, f = c - translate_x * shift, f - translate_y * shift
        canvas.affine([a, b, c, d, e, f], height, width, self.interpolation, self.fill, self.mask_fill)


class AutoAugment(_TorchvisionPolicy):
    """Applies one of the 25 pairs of operations that were learnt for a dataset."""

    def __init__(
        self,
        policy: AutoAugmentPolicy | str = AutoAugmentPolicy.IMAGENET,
        interpolation: Mode = "nearest",
        fill: Fill = None,
    ) -> None:
        super().__init__(10, interpolation, fill)
        self.policy = arguments.choice("policy", getattr(policy, "value", policy), list(POLICIES))
        words = POLICIES[self.policy].split()
        self.operations = [float(_OPERATIONS.index(word)) for word in words[0::3]]
        self.chances = [float(word) for word in words[1::3]]
        self.levels = [float(word.replace("-", "0")) for word in words[2::3]]

    def _run(self, canvas: Canvas, keys: Column) -> None:
        drawn = draws.uniforms(keys, 5)
        pair = draws.below(drawn[0], len(self.operations) // 2)
        for turn in range(2):
            step = pair * 2 + turn
            operation = C.lookup(self.operations, step) * (drawn[1 + turn] < C.lookup(self.chances, step))
            self._operate(canvas, operation, C.lookup(self.levels, step), drawn[3 + turn])


class RandAugment(_TorchvisionPolicy):
    """Applies `num_ops` random operations, all at level `magnitude`."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Mode = "nearest",
        fill: Fill = None,
    ) -> None:
        super().__init__(arguments.integer("num_magnitude_bins", num_magnitude_bins, 2), interpolation, fill)
        self.num_ops = arguments.integer("num_ops", num_ops, 0)
        self.magnitude = arguments.integer("magnitude", magnitude, 0, self.top)
        self.num_magnitude_bins = self.top + 1

    def _run(self, canvas: Canvas, keys: Column) -> None:
        drawn = draws.uniforms(keys, 2 * self.num_ops)
        for turn in range(self.num_ops):
            self._operate(canvas, draws.below(drawn[2 * turn], 14), C.column(self.magnitude), drawn[2 * turn + 1])


class TrivialAugmentWide(_TorchvisionPolicy):
    """Applies one random operation at a random level, from a wide range."""

    def __init__(self, num_magnitude_bins: int = 31, interpolation: Mode = "nearest", fill: Fill = None) -> None:
        super().__init__(arguments.integer("num_magnitude_bins", num_magnitude_bins, 2), interpolation, fill)
        self.num_magnitude_bins = self.top + 1
        self.shear, self.degrees, self.enhancement = 0.99, 135.0, 0.99
        self.shift_share, self.shift_pixels, self.bits_lost = 0.0, 32.0, 6

    def _run(self, canvas: Canvas, keys: Column) -> None:
        operation, level, sign = draws.uniforms(keys, 3)
        self._operate(canvas, draws.below(operation, 14), draws.below(level, self.top + 1), sign)


class AugMix(_TorchvisionPolicy):
    """Blends the image with `mixture_width` copies, each through a chain of operations. A batch shares one blend."""

    _unfused = NO_KERNEL

    def __init__(
        self,
        severity: int = 3,
        mixture_width: int = 3,
        chain_depth: int = -1,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: Mode = "bilinear",
        fill: Fill = None,
    ) -> None:
        super().__init__(10, interpolation, fill)
        self.severity = arguments.integer("severity", severity, 1, 10)
        self.mixture_width = arguments.integer("mixture_width", mixture_width, 1)
        self.chain_depth = arguments.integer("chain_depth", chain_depth)
        self.alpha = arguments.positive("alpha", alpha)
        self.all_ops = bool(all_ops)
        self.shift_share, self.bits = 1 / 3, 4

    def _chain(self, canvas: Canvas, key: Column) -> dict[str, Tensor]:
        depth = self.chain_depth if self.chain_depth > 0 else C.to_int(draws.below(draws.uniform(key), 3)) + 1
        for turn in range(depth):
            operation, level, sign = draws.uniforms(key, 3, 1 + 3 * turn)
            operation = draws.below(operation, 13 if self.all_ops else 9) + 1
            self._operate(canvas, operation, draws.below(level, self.severity), sign)
        return canvas.fields

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.refuse("AugMix", "use RandAugment, or drop that field first", True)
        images = {name: convert.to_image(canvas.fields[name]) for name in canvas.images()}
        kept, changed = draws.dirichlet(draws.child(keys, 0), self.alpha, 2)
        blends = {name: as_float(image) * kept for name, image in images.items()}
        for index, weight in enumerate(draws.dirichlet(draws.child(keys, 1), self.alpha, self.mixture_width)):
            chained = self._chain(Canvas(images.copy(), canvas.declared), draws.child(keys, 2 + index))
            for name, image in chained.items():
                blends[name] = blends[name] + image * (weight * changed)
        for name, image in images.items():
            canvas.fields[name] = convert.same_form_as(rounded_like(blends[name], image), canvas.fields[name])
