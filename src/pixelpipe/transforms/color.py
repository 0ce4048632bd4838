"""Changes of colour."""

import math

from pixelpipe.transforms import arguments, draws
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.base import RandomTransform, Sometimes, Transform
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.scripting import Column, Floats


class Grayscale(Transform):
    """To grey, in one channel or three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = int(arguments.choice("num_output_channels", num_output_channels, (1, 3)))

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.grayscale(self.num_output_channels)


class RGB(Transform):
    """Repeats a grey image's channel three times."""

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.to_rgb()


class RandomGrayscale(Sometimes):
    """To grey with probability `p`, keeping the number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _change(self, canvas: Canvas, keys: Column) -> None:
        canvas.grayscale(0)


def _adjust(canvas: Canvas, which: int, amount: Column, mask: Column) -> None:
    canvas.adjust_where(mask, ["brightness", "contrast", "saturation", "hue"][which], amount)


def _jitter(name: str, value: Floats | None) -> list[float] | None:
    """Bounds, from two or from a lone spread about the neutral value. None if they would change nothing."""
    if value is None:
        return None
    neutral, low, high = (0.0, -0.5, 0.5) if name == "hue" else (1.0, 0.0, math.inf)
    pair = arguments.several(name, value, (1, 2))
    if len(pair) == 1:
        spread = arguments.number(name, pair[0], 0, high)
        pair = [max(neutral - spread, low), neutral + spread]
    return None if pair == [neutral, neutral] else arguments.bounds(name, pair, low, high)


class _Jitter(RandomTransform):
    def __init__(
        self,
        brightness: Floats | None = None,
        contrast: Floats | None = None,
        saturation: Floats | None = None,
        hue: Floats | None = None,
    ) -> None:
        super().__init__()
        self.brightness = _jitter("brightness", brightness)
        self.contrast = _jitter("contrast", contrast)
        self.saturation = _jitter("saturation", saturation)
        self.hue = _jitter("hue", hue)

    def _amounts(self, keys: Column) -> dict[int, Column]:
        """Draws 0 to 3, for the adjustments that are switched on, numbered as in `_adjust`."""
        every: list[list[float] | None] = [self.brightness, self.contrast, self.saturation, self.hue]
        amounts: dict[int, Column] = {}
        for which, draw in enumerate(draws.uniforms(keys, 4)):
            bounds = every[which]
            if bounds is not None:
                amounts[which] = draws.between(draw, bounds)
        return amounts


class ColorJitter(_Jitter):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Each argument is (low, high), or a spread about the value that changes nothing: 1, or 0 for hue.
    """

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.check()
        amounts, places = self._amounts(keys), draws.ranks(keys, 4, 4)
        for turn in range(4):
            for which, amount in amounts.items():
                _adjust(canvas, which, amount, places[which] == turn)


class RandomPhotometricDistort(_Jitter):
    """SSD's colour changes, each with probability `p`. Contrast comes early or late, and channels are shuffled last."""

    def __init__(
        self,
        brightness: Floats = (0.875, 1.125),
        contrast: Floats = (0.5, 1.5),
        saturation: Floats = (0.5, 1.5),
        hue: Floats = (-0.05, 0.05),
        p: float = 0.5,
    ) -> None:
        super().__init__(brightness, contrast, saturation, hue)
        self.p = arguments.probability(p)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.check()
        amounts, chances = self._amounts(keys), draws.uniforms(keys, 6, 4)
        for turn, which in enumerate([0, 1, 2, 3, 1]):
            if which in amounts:
                mask = chances[which] < self.p
                if which == 1:
                    mask = mask & (chances[4] < 0.5 if turn == 1 else chances[4] >= 0.5)
                _adjust(canvas, which, amounts[which], mask)
        if canvas.begin(chances[5] < self.p):
            canvas.adjust("permute", draws.ranks(keys, canvas.channels(), 10))
            canvas.end()


class RandomChannelPermutation(RandomTransform):
    """Shuffles the channels."""

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.adjust("permute", draws.ranks(keys, canvas.channels()))


class RandomInvert(Sometimes):
    """Makes a negative with probability `p`."""

    def _change(self, canvas: Canvas, keys: Column) -> None:
        canvas.adjust("invert", [])


class RandomAutocontrast(Sometimes):
    """Stretches each channel from black to white with probability `p`."""

    def _change(self, canvas: Canvas, keys: Column) -> None:
        canvas.adjust("autocontrast", [])


class RandomEqualize(Sometimes):
    """Flattens each channel's histogram with probability `p`."""

    def _change(self, canvas: Canvas, keys: Column) -> None:
        canvas.adjust("equalize", [])


class RandomPosterize(Sometimes):
    """Keeps only the top `bits` bits with probability `p`."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self.bits = arguments.integer("bits", bits, 0, 8)

    def _change(self, canvas: Canvas, keys: Column) -> None:
        canvas.adjust("posterize", [C.column(self.bits)])


class RandomSolarize(Sometimes):
    """Inverts the values from `threshold` up with probability `p`."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = arguments.number("threshold", threshold, 0)

    def _change(self, canvas: Canvas, keys: Column) -> None:
        canvas.adjust("solarize", [C.column(self.threshold)])
