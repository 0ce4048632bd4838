"""Each step against torchvision's kernel."""

import itertools
import math

import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as F

from pixelpipe import transforms as T
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.program import Program
from pixelpipe.order.keys import fold, unit
from tests.image.support import encoded, gap, pillow, run, textured

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SHAPES = [(3, 17, 11), (3, 70, 131), (1, 45, 33), (3, 2, 3)]

# The step, its arguments, and the kernel that takes the same.
EXACT = [
    ("crop", (1, 1, 1, 2), F.crop),
    ("crop", (-3, -5, 30, 150), F.crop),
    ("hflip", (), F.horizontal_flip),
    ("vflip", (), F.vertical_flip),
    ("invert", (), F.invert),
    ("equalize", (), F.equalize),
    ("autocontrast", (), F.autocontrast),
    *[("brightness", (factor,), F.adjust_brightness) for factor in (0, 0.37, 1, 1.9)],
    *[("posterize", (bits,), F.posterize) for bits in (0, 3, 8)],
    *[("solarize", (threshold,), F.solarize) for threshold in (0, 100, 127.5, 255)],
]
# torch rounds these differently from one CPU to another.
CLOSE = [
    *[("contrast", (factor,), F.adjust_contrast) for factor in (0, 0.3, 1.7)],
    *[("saturation", (factor,), F.adjust_saturation) for factor in (0, 0.3, 1.7)],
    *[("sharpness", (factor,), F.adjust_sharpness) for factor in (0, 0.3, 1.9)],
    *[("hue", (factor,), F.adjust_hue) for factor in (-0.5, -0.07, 0, 0.2, 0.5)],
    *[("grayscale", (channels,), F.rgb_to_grayscale) for channels in (1, 3)],
]


def step(name, *arguments):
    return lambda program: getattr(program, name)(*arguments)


def steps(*builders):
    return lambda program: [build(program) for build in builders]


def assert_close(actual, expected):
    differences = gap(actual, expected)
    assert differences.max() <= 1
    assert np.count_nonzero(differences) <= 2 + differences.size // 50


@pytest.fixture(params=SHAPES, ids=str)
def image(request):
    channels, height, width = request.param
    return textured(height, width, channels) // 3 * 2 + 20  # short of the full range, for autocontrast


@pytest.mark.parametrize(("name", "arguments", "kernel"), EXACT)
def test_steps_equal_torchvision(image, name, arguments, kernel):
    assert not gap(run(image, step(name, *arguments)), kernel(torch.from_numpy(image), *arguments)).any()


@pytest.mark.parametrize(("name", "arguments", "kernel"), CLOSE)
def test_steps_are_within_a_level_of_torchvision(image, name, arguments, kernel):
    assert_close(run(image, step(name, *arguments)), kernel(torch.from_numpy(image), *arguments))


@pytest.mark.parametrize(("name", "arguments", "kernel"), EXACT + CLOSE)
def test_a_grey_jpeg_asked_for_as_rgb_is_treated_as_three_channels(name, arguments, kernel):
    data = encoded(textured(37, 41, 1))
    assert not gap(run(data, step(name, *arguments)), run(pillow(data), step(name, *arguments))).any()


@pytest.mark.parametrize("factor", [-0.31, 0.1])
def test_hue_holds_over_the_whole_colour_cube(factor):
    levels = np.r_[0:256:5, 1, 254].astype(np.uint8)
    cube = np.stack(np.meshgrid(levels, levels, levels)).reshape(3, len(levels), -1)
    assert_close(run(cube, step("hue", factor)), F.adjust_hue(torch.from_numpy(cube), factor))


@pytest.mark.parametrize("name", ["autocontrast", "equalize"])
def test_a_flat_channel_is_not_stretched(name):
    image = textured(40, 50)
    image[1] = 93
    assert not gap(run(image, step(name)), getattr(F, name)(torch.from_numpy(image))).any()


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_padding_equals_torchvision(mode):
    image, fill = textured(17, 11), [5, 200, 31] if mode == "constant" else [0]
    expected = F.pad(torch.from_numpy(image), [3, 0, 10, 7], fill if mode == "constant" else None, mode)
    assert not gap(run(image, step("pad", 3, 0, 10, 7, mode, fill)), expected).any()


@pytest.mark.parametrize(("taps", "sigmas"), [((23, 23), (2.0, 2.0)), ((23, 23), (0.1, 0.1)), ((3, 9), (5.0, 0.8))])
def test_blur_is_within_a_level_of_torchvision(taps, sigmas):
    image = textured(41, 57)
    expected = F.gaussian_blur(torch.from_numpy(image), list(taps), list(sigmas))
    assert_close(run(image, step("blur", *taps, *sigmas)), expected)


def matrix_for(height, width, angle, shift, scale):
    """From output to source, for a clockwise turn and a zoom about the centre and then a shift."""
    cos, sin = math.cos(math.radians(angle)) / scale, math.sin(math.radians(angle)) / scale
    linear, centre = np.array([[cos, sin], [-sin, cos]]), np.array([width, height]) / 2
    return np.c_[linear, centre - linear @ (centre + shift)].ravel()


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("fill", [None, [128.0], [10.0, 250.0, 70.0]])
@pytest.mark.parametrize("pose", [(0, (7, -3), 1), (31.7, (0, 0), 1), (-113, (2.3, 5.1), 1.4), (9, (900, 0), 0.6)])
def test_affine_is_within_a_level_of_torchvision(mode, fill, pose):
    image = textured(61, 301)
    angle, shift, scale = pose
    expected = F.affine(torch.from_numpy(image), angle, list(shift), scale, [0.0, 0.0], InterpolationMode(mode), fill)
    assert_close(run(image, step("affine", matrix_for(61, 301, *pose), 61, 301, mode, fill)), expected)


@pytest.mark.parametrize("pose", [(0.0, (0.5, 0.5), 1.0), (0.0, (0, 0), 0.5), (90.0, (0, 0), 1.0)])
def test_a_position_between_two_pixels_falls_on_one_of_them_and_as_it_does_unfused(pose):
    """Which one torchvision takes depends on how its BLAS rounds, and so on the CPU."""
    image, (angle, shift, scale) = textured(18, 41), pose
    ours = run(image, step("affine", matrix_for(18, 41, *pose), 18, 41, "nearest", None))
    tensor, nudges = torch.from_numpy(image), itertools.product((-0.01, 0.01), repeat=2)
    around = [F.affine(tensor, angle, [shift[0] + x, shift[1] + y], scale, [0.0, 0.0]).numpy() for x, y in nudges]
    assert np.any([(ours == one).all(0) for one in around], axis=0).all()
    assert np.array_equal(ours, T.functional.affine(tensor, angle, list(shift), scale, [0.0, 0.0]))


def test_channels_are_permuted_and_grey_becomes_rgb():
    image = textured(17, 11)
    assert not gap(run(image, step("permute", [2, 0, 1])), image[[2, 0, 1]]).any()
    assert not gap(run(image[:1], step("to_rgb")), image[[0, 0, 0]]).any()


@pytest.mark.parametrize("size", [(17, 11), (99, 131)])
def test_converting_and_normalising_give_the_bits_that_torch_gives(size):
    image = textured(*size)
    floats = F.to_dtype(torch.from_numpy(image), torch.float32, scale=True)
    convert, normalize = step("to_float", 1 / 255), step("normalize", MEAN, STD)
    assert not gap(run(image, convert), floats).any()
    assert not gap(run(image, steps(convert, normalize)), F.normalize(floats, MEAN, STD)).any()


def test_steps_on_floats_happen_in_their_order():
    image = textured(17, 11)
    build = steps(
        step("to_float", 1.0),
        step("hflip"),
        step("erase", 2, 3, 5, 40, [1.5, 2.5, 3.5]),
        step("normalize", MEAN, STD),
        step("vflip"),
        step("normalize", [3.0], [2.0]),
        step("hflip"),
    )
    expected = torch.from_numpy(image).float().flip(-1)
    expected[:, 2:7, 3:] = torch.tensor([1.5, 2.5, 3.5])[:, None, None]
    assert not gap(run(image, build), F.normalize(F.normalize(expected, MEAN, STD), [3.0], [2.0]).flip(-1, -2)).any()


def test_erasing_levels_leaves_the_source_alone():
    images = np.stack([textured(17, 11)] * 3)
    expected = images[1].copy()
    expected[:, 4:9, 2:5] = 200
    assert not gap(run(images[1], step("erase", 4, 2, 5, 3, [200])), expected).any()
    assert not gap(images[1], images[0]).any()


@pytest.mark.parametrize("key", [0, -5, 2**63 - 1, -(2**63), 0x123456789ABCDEF])
def test_noise_is_the_stated_function_of_its_key(key):
    image = textured(90, 120)
    draws = unit(fold(key, np.arange(2 * 3 * 80 * 101))).reshape(3, 80, 101, 2)
    expected = image.astype(np.float64)
    expected[:, 3:83, 7:108] = np.sqrt(-2 * np.log(1 - draws[..., 0])) * np.cos(2 * np.pi * draws[..., 1])
    build = steps(step("to_float", 1.0), step("erase", 3, 7, 80, 101, None, np.array([key])))
    assert gap(run(image, build), expected).max() < 5e-6


def test_grey_stays_as_it_is_under_any_opencv_saturation():
    grey = np.arange(255, dtype=np.uint8).reshape(1, 15, 17).repeat(3, 0)
    batch, out = ImageBatch([grey], DecodeOptions()), np.empty_like(grey)
    program = Program(batch.heights, batch.widths, 3)
    program.add("opencv_saturation", 1e9)
    batch.run([(program, [out])])
    assert np.array_equal(out, grey)
