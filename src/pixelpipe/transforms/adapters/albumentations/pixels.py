"""Albumentations' changes of colour and type, its blurs, its noise and its holes."""

import math
from typing import Any

import numpy as np

from pixelpipe.transforms import arguments, draws
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.adapters.albumentations.canvas import AlbumentationsCanvas, FieldCounts, mask_fill
from pixelpipe.transforms.adapters.albumentations.step import Step, integer_between, span
from pixelpipe.transforms.adapters.recognition import NoCounterpart
from pixelpipe.transforms.scripting import Column
from pixelpipe.types import Ints

_HUES = 180  # in OpenCV's 8-bit HSV
_LONGEST_STROKE = 255
_GREYS = ("weighted_average", "desaturation", "average", "max")
_RANDOM_FILLS = ("random", "random_uniform")


def _key_halves(keys: Ints) -> tuple[Ints, Ints]:
    """Splits keys into two of 32 bits, since the core's arguments are float64."""
    return keys >> 32, keys & 0xFFFFFFFF


class RandomBrightnessContrast(Step):
    def __init__(self, original: Any) -> None:
        self.brightness = span("brightness_limit", original.brightness_limit)
        self.contrast = span("contrast_limit", original.contrast_limit)
        self.by_mean, self.is_safe = not original.brightness_by_max, bool(original.ensure_safe_range)
        if self.by_mean and self.is_safe:
            raise NoCounterpart("it keeps a safe range about the image's mean")

    def obstacle(self, fields: FieldCounts) -> str | None:
        return "it brightens every image by the first one's mean" if self.by_mean and fields.images else None

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        contrast, brightness = draws.uniforms(keys, 2)
        factor, offset = 1 + draws.between(contrast, self.contrast), draws.between(brightness, self.brightness)
        if self.by_mean:
            return canvas.adjust("scale_with_mean", factor, offset)
        if self.is_safe:
            offset = np.where(factor > 0, offset.clip(0, 1), np.minimum(offset, 1))
            factor = np.where(factor > 0, np.minimum(factor, 1 - offset), np.maximum(factor, -offset))
        canvas.adjust("scale_levels", factor, offset * 255)


class RandomGamma(Step):
    def __init__(self, original: Any) -> None:
        self.percents = arguments.floats("gamma_limit", original.gamma_limit, (2,), 0)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        canvas.adjust("gamma", draws.between(draws.uniform(keys), self.percents) / 100)


class HueSaturationValue(Step):
    def __init__(self, original: Any) -> None:
        self.shifts = [
            span(name, getattr(original, name)) for name in ("hue_shift_limit", "sat_shift_limit", "val_shift_limit")
        ]

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        if any(map(any, self.shifts)):  # the way to HSV and back changes levels by itself
            hue, *others = map(draws.between, draws.uniforms(keys, 3), self.shifts)
            canvas.adjust("shift_hsv", np.floor(hue) % _HUES, *(np.trunc(shift).clip(-255, 255) for shift in others))


class ColorJitter(Step):
    def __init__(self, original: Any) -> None:
        factors = {
            "brightness": original.brightness,
            "opencv_contrast": original.contrast,
            "opencv_saturation": original.saturation,
        }
        self.ranges = {name: arguments.floats(name, bounds, (2,), 0) for name, bounds in factors.items()}
        self.ranges = {name: bounds for name, bounds in self.ranges.items() if bounds != [1, 1]}
        if any(hue := span("hue", original.hue)):
            self.ranges["hue"] = hue

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        count = len(self.ranges)
        values = list(map(draws.between, draws.uniforms(keys, count), self.ranges.values()))
        places = draws.ranks(keys, count, count)
        for turn in range(count):
            for name, value, place in zip(self.ranges, values, places, strict=True):
                if canvas.batch.begin(place == turn):
                    self._adjust(canvas, name, value)
                    canvas.batch.end()

    def _adjust(self, canvas: AlbumentationsCanvas, name: str, value: Column) -> None:
        if name != "hue":
            return canvas.adjust(name, value)
        for program in canvas.images:
            if program.channels > 1:
                program.add("shift_hsv", np.floor(value * _HUES) % _HUES, 0, 0)


class ToGray(Step):
    is_random = False

    def __init__(self, original: Any) -> None:
        if original.method not in _GREYS or original.num_output_channels not in (1, 3):
            raise NoCounterpart(f"it makes {original.num_output_channels} channels by {original.method}")
        self.method, self.channels = _GREYS.index(original.method), original.num_output_channels
        self.changes_channels = self.channels == 1

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        for program in canvas.images:
            if program.channels > 1:
                program.add("opencv_grey", self.method, self.channels)
                if program.channels == 3 and self.changes_channels:
                    program.require_all_rows()
                    program.channels = 1


class Blur(Step):
    def __init__(self, original: Any) -> None:
        low, high = (max(side // 2, 1) for side in arguments.integers("blur_limit", original.blur_limit, (2,)))
        self.radii = [low, max(low, high)]

    def _radius(self, keys: Ints) -> Column:
        return integer_between(draws.uniform(keys), *self.radii)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        size = 2 * self._radius(keys) + 1
        canvas.adjust("blur", size, size, 1e30, 1e30)  # a Gaussian that wide is a box


class MotionBlur(Blur):
    def __init__(self, original: Any) -> None:
        super().__init__(original)
        if 2 * self.radii[1] + 1 > _LONGEST_STROKE:
            raise NoCounterpart(f"its kernel is over {_LONGEST_STROKE} pixels")
        self.degrees, self.bias = (
            span("angle_range", original.angle_range),
            span("direction_range", original.direction_range),
        )
        self.shifts = [-0.5, 0.5] if original.allow_shifted else [0.0, 0.0]

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        radius, (angle, bias, *shifts) = self._radius(keys), draws.uniforms(keys, 4, 1)
        bias = draws.between(bias, self.bias).clip(-1, 1)
        ends = -radius * (1 - np.maximum(bias, 0)), radius * (1 + np.minimum(bias, 0))
        direction = C.cos_sin(draws.between(angle, self.degrees))
        canvas.adjust(
            "motion_blur", 2 * radius + 1, *ends, *direction, *(draws.between(x, self.shifts) * radius for x in shifts)
        )


class GaussianBlur(Step):
    def __init__(self, original: Any) -> None:
        self.sizes = arguments.bounds("blur_limit", original.blur_limit, 0)
        self.sigmas = arguments.floats("sigma_limit", original.sigma_limit, (2,), 0)
        if not any(self.sigmas):
            raise NoCounterpart("its sigma is 0")

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        sigma, size = draws.uniforms(keys, 2)
        sigma, size = np.maximum(draws.between(sigma, self.sigmas), 1e-9), integer_between(size, *self.sizes)
        size = 2 * np.floor(np.where(size == 0, sigma * 3.5, size / 2)) + 1
        canvas.adjust("blur", size, size, sigma, sigma)


class GaussNoise(Step):
    def __init__(self, original: Any) -> None:
        if original.noise_scale_factor != 1:
            raise NoCounterpart("it enlarges its noise")
        self.means, self.is_shared = span("mean_range", original.mean_range), not original.per_channel
        self.deviations = arguments.floats("std_range", original.std_range, (2,), 0)

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        mean, deviation = (
            255 * value for value in map(draws.between, draws.uniforms(keys, 2), (self.means, self.deviations))
        )
        canvas.adjust("add_noise", mean, deviation, *_key_halves(draws.child(keys, 2)), self.is_shared)


class CoarseDropout(Step):
    def __init__(self, original: Any) -> None:
        self.counts = arguments.integers(
            "num_holes_range", arguments.bounds("num_holes_range", original.num_holes_range, 1)
        )
        self.sides = [
            arguments.bounds(name, getattr(original, name), 0) for name in ("hole_height_range", "hole_width_range")
        ]
        self.in_pixels = self.sides[0][1] >= 1
        if isinstance(original.fill, str) and original.fill not in _RANDOM_FILLS:
            raise NoCounterpart(f"it fills by {original.fill}")
        self.kind = _RANDOM_FILLS.index(original.fill) + 1 if isinstance(original.fill, str) else 0
        self.fill = [0.0] if self.kind else arguments.floats("fill", original.fill)
        self.mask_fill = (
            None if original.fill_mask is None else arguments.floats("fill_mask", original.fill_mask, (1,))[0]
        )
        self.takes_floats, self.warps = not self.kind, self.mask_fill is not None

    def _lengths(self, canvas: AlbumentationsCanvas, axis: int, drawn: Column) -> Column:
        side, (low, high) = canvas.size[axis], self.sides[axis]
        if self.in_pixels:
            lengths = integer_between(drawn, int(low), np.maximum(np.minimum(int(high), side), int(low)))
        else:
            lengths = np.floor(draws.between(drawn, [low, high]) * side)
        canvas.batch.reject((lengths > side).any(0), "a hole would be larger than the image, which is {}×{}")
        return lengths

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        (rows, columns), most = canvas.size, self.counts[1]
        drawn = draws.block(keys, 2, 4 * most).reshape(4, most, len(keys))
        exists = np.arange(most)[:, None] < integer_between(draws.uniform(keys), *self.counts)
        heights, widths = (self._lengths(canvas, axis, drawn[axis]) * exists for axis in (0, 1))
        tops, lefts = integer_between(drawn[2], 0, rows - heights), integer_between(drawn[3], 0, columns - widths)
        self._cut(canvas, tops, lefts, heights, widths, draws.child(keys, 1))

    def _cut(
        self, canvas: AlbumentationsCanvas, tops: Column, lefts: Column, heights: Column, widths: Column, keys: Ints
    ) -> None:
        """Each argument but `keys` is holes × rows."""
        holes = list(zip(tops, lefts, heights, widths, strict=True))
        places = (*_key_halves(keys), *(term for hole in holes for term in hole))
        for program in canvas.images:
            if program.is_float:
                for hole in holes:
                    program.erase(*hole, self.fill)
            elif not all(0 <= level < 256 for level in self.fill):
                program.refuse(f"fills uint8 images with {self.fill}")
            else:
                program.add("holes", self.kind, *places, constants=program.per_channel("fill", self.fill))
        if self.mask_fill is not None:
            for track in canvas.masks:
                track.program.add("holes", 0, *places, constants=tuple(mask_fill(track, self.mask_fill, math.trunc)))
        canvas.batch.rasters.moved = True  # so that other fields are checked against the image
        if canvas.objects:
            canvas.objects.cover(canvas.size, tops, lefts, tops + heights, lefts + widths)


class Normalize(Step):
    is_random, makes = False, "floats"

    def __init__(self, original: Any) -> None:
        if original.normalization != "standard":
            raise NoCounterpart("it normalizes by each image's own values")
        self.mean = arguments.floats("mean", original.mean_np.tolist())
        self.std = [1 / value for value in arguments.floats("1 / std", original.denominator.tolist())]

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        for program in canvas.images:
            # Given too few values, Albumentations takes the first for every channel.
            mean, std = (
                values[: program.channels if len(values) >= program.channels else 1] for values in (self.mean, self.std)
            )
            program.to_float()
            program.normalize(mean, std)


class ToFloat(Normalize):
    def __init__(self, original: Any) -> None:
        self.mean, self.std = (
            [0.0],
            [255.0 if original.max_value is None else arguments.positive("max_value", original.max_value)],
        )


class ToTensorV2(Step):
    is_random, takes_floats, makes = False, True, "tensors"

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        canvas.to_tensor = True
