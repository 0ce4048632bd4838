"""Blur, sharpening, noise and compression."""

from pixelpipe.transforms import arguments, draws
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.base import NO_KERNEL, RandomTransform, Sometimes
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import compression, filters
from pixelpipe.transforms.functional.dtypes import check_range
from pixelpipe.transforms.scripting import Column, Floats, Ints


class GaussianBlur(RandomTransform):
    """Blurs by a random `sigma`, which is (low, high) or fixed. `kernel_size` is odd: one value, or (x, y)."""

    def __init__(self, kernel_size: Ints, sigma: Floats = (0.1, 2.0)) -> None:
        super().__init__()
        self.kernel_size = filters.kernel_sides(arguments.size(kernel_size, "kernel_size"))
        self.sigma = arguments.positive_bounds("sigma", arguments.two("sigma", sigma))

    def _is_random(self) -> bool:
        return self.sigma[0] < self.sigma[1]

    def _run(self, canvas: Canvas, keys: Column) -> None:
        sigma = draws.within(keys, self.sigma)
        canvas.adjust("blur", [C.column(self.kernel_size[0]), C.column(self.kernel_size[1]), sigma, sigma])


class RandomAdjustSharpness(Sometimes):
    """With probability `p`, blurs (factor 0) or sharpens (factor 2)."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = arguments.number("sharpness_factor", sharpness_factor, 0)

    def _change(self, canvas: Canvas, keys: Column) -> None:
        canvas.adjust("sharpness", [C.column(self.sharpness_factor)])


class GaussianNoise(RandomTransform):
    """Adds normal noise to every value. `mean` and `sigma` are on the scale where white is 1."""

    _unfused = NO_KERNEL

    def __init__(self, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> None:
        super().__init__()
        self.mean = arguments.number("mean", mean)
        self.sigma = arguments.number("sigma", sigma, 0)
        self.clip = bool(clip)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        for name in canvas.images():
            if self.clip:
                check_range("GaussianNoise with clip=True", canvas.fields[name])
            shape, device = filters.noise_layout(canvas.fields[name])
            noise = draws.normal_field(keys, shape, device) * self.sigma + self.mean
            canvas.fields[name] = filters.add_noise(canvas.fields[name], noise, self.clip)


class JPEG(RandomTransform):
    """Adds the flaws of JPEG compression at a `quality` from 1 to 100, which is (low, high) or fixed."""

    _unfused = NO_KERNEL

    def __init__(self, quality: Ints) -> None:
        super().__init__()
        pair = arguments.bounds("quality", arguments.two("quality", quality), 1, 100)
        self.quality = arguments.integers("quality", pair)

    def _is_random(self) -> bool:
        return self.quality[0] < self.quality[1]

    def _run(self, canvas: Canvas, keys: Column) -> None:
        quality, highest = self.quality
        if self._is_random():
            quality += C.to_int(draws.below(draws.uniform(keys), highest - quality + 1))
        for name in canvas.images():
            check_range("JPEG", canvas.fields[name])
            canvas.fields[name] = compression.jpeg(canvas.fields[name], quality)
