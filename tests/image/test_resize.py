import itertools

import numpy as np
import PIL
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as F

from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decoder import DecodeOptions
from tests.image.support import gap, program_for, run, textured, to_pil, to_planes

# Up, down, one axis only, a single pixel, ratios that put sums exactly between two levels, and very many taps.
SIZES = [
    ((17, 11), (40, 37)),
    ((291, 305), (224, 224)),
    ((336, 280), (224, 224)),
    ((375, 500), (64, 85)),
    ((50, 70), (50, 33)),
    ((50, 70), (21, 70)),
    ((1, 1), (5, 9)),
    ((33, 47), (1, 2)),
    ((120, 97), (300, 25)),
    ((9, 3001), (30, 7)),
    ((2003, 8), (3, 19)),
]


needs_pillow_13 = pytest.mark.skipif(
    int(PIL.__version__.split(".")[0]) < 13, reason="an older Pillow takes the passes of a bicubic in another order"
)


def resized(image, size, mode, antialias=True):
    return run(image, lambda program: program.resize(*size, mode, antialias))


def by_torch(image, size, mode, antialias=True):
    return F.resize(torch.from_numpy(image), list(size), InterpolationMode(mode), antialias=antialias)


def by_pillow(image, size, mode):
    return to_planes(to_pil(image).resize(size[::-1], Image.Resampling[mode.upper()]))


@pytest.mark.parametrize(("source", "size"), SIZES)
@pytest.mark.parametrize("oracle", [by_pillow, by_torch])
def test_bilinear_is_within_a_level_of_pillow_and_of_torch(source, size, oracle):
    image = textured(*source)
    assert gap(resized(image, size, "bilinear"), oracle(image, size, "bilinear")).max() <= 1


def test_bilinear_is_within_a_level_of_both_even_where_sums_fall_halfway():
    rng = np.random.default_rng(0)
    for height, width in itertools.product([112, 168, 252, 280, 336, 448], repeat=2):
        image = (rng.integers(0, 250) + rng.integers(0, 4, (3, height, width))).astype(np.uint8)
        ours = resized(image, (224, 224), "bilinear")
        assert max(gap(ours, oracle(image, (224, 224), "bilinear")).max() for oracle in (by_pillow, by_torch)) <= 1


@needs_pillow_13
def test_bicubic_is_within_a_level_of_torch_and_as_close_to_pillow_as_that_allows():
    """Where an overshoot is clipped between the passes, torch and Pillow are up to 9 levels apart on these images."""
    for source, size in [*SIZES, *np.random.default_rng(2).integers(20, 120, (150, 2, 2)).tolist()]:
        image = textured(*source)
        ours, torchs, pillows = (resize(image, size, "bicubic") for resize in (resized, by_torch, by_pillow))
        assert gap(ours, torchs).max() <= 1, (source, size)
        assert (gap(ours, pillows) - gap(torchs, pillows)).max() <= 1, (source, size)
        assert gap(ours, pillows).mean() < 0.03, (source, size)


@needs_pillow_13
def test_resizes_of_real_crops_match_pillow(real_data):
    rng = np.random.default_rng(0)
    bicubic = []
    for path in sorted(real_data.glob("imagenet/*/*"))[::2]:
        image = to_planes(Image.open(path).convert("RGB"))
        height, width = (rng.integers(side // 4, side) + 1 for side in image.shape[1:])
        crop = image[:, :height, :width]
        assert gap(resized(crop, (224, 224), "bilinear"), by_pillow(crop, (224, 224), "bilinear")).max() <= 1
        bicubic.append(gap(resized(crop, (224, 224), "bicubic"), by_pillow(crop, (224, 224), "bicubic")).mean())
    assert len(bicubic) > 50
    assert max(bicubic) < 0.1


@pytest.mark.parametrize(("source", "size"), SIZES)
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_resizing_without_antialiasing_matches_torch(source, size, mode):
    image = textured(*source)
    assert gap(resized(image, size, mode, False), by_torch(image, size, mode, False)).max() <= 1


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("channels", [1, 3])
def test_nearest_picks_the_pixels_that_torch_picks(mode, channels):
    rng = np.random.default_rng(1)
    for source, size in [*SIZES, *rng.integers(1, 160, (300, 2, 2)).tolist()]:
        image = rng.integers(0, 256, (channels, *source), np.uint8)
        assert not gap(resized(image, size, mode), by_torch(image, size, mode)).any(), (source, size)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_a_window_of_a_resize_is_that_part_of_the_whole(mode):
    image = textured(93, 131)

    def windowed(program):
        program.hflip()
        program.resize(64, 90, mode, True)
        program.crop(4, 17, 56, 56)
        program.hflip()

    whole = resized(image[..., ::-1].copy(), (64, 90), mode)
    assert not gap(run(image, windowed), whole[:, 4:60, 17:73][..., ::-1]).any()


def test_only_the_kept_window_of_a_huge_resize_is_computed():
    image = textured(2, 100000)

    def centre_of_a_strip(program):
        program.resize(256, 128 * 100000, "bilinear", True)
        program.crop(16, 128 * 15000, 224, 224)

    expected = by_pillow(image[..., 14990:15010], (256, 128 * 20), "bilinear")[:, 16:240, 1280:1504]
    assert gap(run(image, centre_of_a_strip), expected).max() <= 1


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize("width", [80, 96, 101])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_floats_written_during_a_resize_are_those_of_its_levels(interpolation, width, offset):
    image = (textured(90, 130) > 128) * np.uint8(255)  # which bicubic overshoots

    def build(program):
        program.resize(70, width, interpolation, True)
        program.hflip()

    mean, deviation = np.float32([[0.4, 0.5, 0.6], [0.2, 0.3, 0.25]])
    expected = (run(image, build) * np.float32(1 / 255) - mean[:, None, None]) / deviation[:, None, None]
    batch = ImageBatch([image], DecodeOptions())
    program = program_for(batch)
    build(program)
    program.to_float(1 / 255)
    program.normalize(mean.tolist(), deviation.tolist())
    memory = np.full(expected.size + 64, 77, np.float32)
    start = -memory.ctypes.data % 64 // 4 + offset  # whole cache lines take another path
    batch.run([(program, [memory[start : start + expected.size].reshape(expected.shape)])])
    assert np.array_equal(memory, np.pad(expected.ravel(), (start, 64 - start), constant_values=77))
