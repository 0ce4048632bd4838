"""Whole programs: planning must not change a pixel, and a wrong program must not write one."""

import numpy as np
import pytest

from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decoder import DecodeOptions
from tests.image.support import Steps, encoded, gap, outputs_for, pillow, program_for, run, run_batch, textured

PAD_MODES = ["constant", "edge", "reflect", "symmetric"]


def random_step(rng, height, width):
    def number(low, high):
        return int(rng.integers(low, high + 1))

    top, left = number(0, height - 1), number(0, width - 1)
    choices = [
        ("crop", top, left, number(1, height - top), number(1, width - left)),
        ("crop", number(-20, height + 5), number(-20, width + 5), number(1, 70), number(1, 70)),
        ("resize", number(1, 90), number(1, 90), ["nearest", "bilinear", "bicubic"][number(0, 2)], bool(number(0, 1))),
        ("pad", *(number(0, 40) for _ in range(4)), PAD_MODES[number(0, 3)], [9, 99, 199]),
        ("hflip",),
        ("hflip",),
        ("vflip",),
        ("affine", rng.normal([1, 0, 0, 0, 1, 0], 0.3), number(1, 60), number(1, 60), "bilinear", [1, 2, 3]),
        ("erase", top, left, number(0, 9), number(0, 9), [7]),
        ("blur", 5, 3, 1.0, 0.7),
        ("permute", rng.permutation(3)),
        ("grayscale", 3),
        ("equalize",),
        *[(name, rng.uniform(0, 0.5)) for name in ("brightness", "contrast", "saturation", "hue", "sharpness")],
    ]
    return choices[number(0, 6) if rng.random() < 0.7 else number(0, len(choices) - 1)]


def apply_all(chain):
    return lambda program: [getattr(program, name)(*arguments) for name, *arguments in chain]


@pytest.mark.parametrize("seed", range(4))
def test_a_chain_gives_what_its_steps_give_one_at_a_time(seed):
    rng = np.random.default_rng(seed)
    data = encoded(textured(53, 75, 1 if seed == 0 else 3))
    for _ in range(250):
        image, chain = pillow(data), []
        for _ in range(rng.integers(2, 7)):
            chain.append(random_step(rng, *image.shape[1:]))
            image = run(image, apply_all(chain[-1:]))
        assert not gap(run(data, apply_all(chain)), image).any(), chain


@pytest.mark.parametrize("mode", PAD_MODES)
def test_every_window_of_a_padded_line_is_right(mode):
    line = textured(1, 5, 1)
    padded = np.pad(line, [(0, 0), (0, 0), (13, 13)], mode)
    lefts, widths = np.array([(left, width) for left in range(31) for width in range(1, 32 - left)]).T
    batch = ImageBatch([line] * len(lefts), DecodeOptions())
    windows = run_batch(batch, apply_all([("pad", 13, 0, 13, 0, mode, [0]), ("crop", 0, lefts, 1, widths)]))
    for window, left, width in zip(windows, lefts, widths, strict=True):
        assert not gap(window, padded[..., left : left + width]).any()


def test_steps_apply_only_where_all_the_masks_hold():
    images = [textured(9, 7, seed=seed) for seed in range(4)]

    def build(program):
        with program.where(np.array([True, True, False, False])):
            program.hflip()
            with program.where(np.array([True, False, True, False])):
                program.crop(np.arange(4) + 1, 0, 5, 6)
            with program.where(np.array([False, False, True, True])):
                program.invert()
        program.vflip()
        assert [step[0] for step in program.steps] == ["hflip", "crop", "invert", "vflip"]

    expected = [images[0][..., ::-1][:, 1:6, :6], images[1][..., ::-1], images[2], images[3]]
    for actual, wanted in zip(run_batch(ImageBatch(images, DecodeOptions()), build), expected, strict=True):
        assert not gap(actual, wanted[:, ::-1]).any()


def test_views_fork_from_one_program_and_one_decode():
    data = encoded(textured(64, 80))
    batch = ImageBatch([data], DecodeOptions())
    first = program_for(batch)
    first.hflip()
    second = first.copy()
    first.crop(2, 3, 10, 20)
    first.invert()
    second.crop(40, 10, 24, 70)
    jobs = [(program, outputs_for(program)) for program in (first, second)]
    batch.run(jobs)
    mirrored = pillow(data)[..., ::-1]
    assert not gap(jobs[0][1][0], 255 - mirrored[:, 2:12, 3:23]).any()
    assert not gap(jobs[1][1][0], mirrored[:, 40:, 10:]).any()


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint8, np.uint64, np.float32, ">i8"])
def test_arguments_may_be_numbers_of_any_type(dtype):
    image = textured(9, 7)
    crop = ("crop", np.array([2], dtype), np.dtype(dtype).type(1), np.array(4, dtype), 3.0)
    assert not gap(run(image, apply_all([crop])), image[:, 2:6, 1:4]).any()


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ([("crop", 0.5, 0, 9, 7)], "top is 0.5, but must be a whole number"),
        ([("crop", 2**40, 0, 9, 7)], "top is 1.0995"),
        ([("crop", np.zeros(2), 0, 9, 7)], "a value for each image"),
        ([("resize", 0, 7, "bilinear", True), ("resize", 9, 7, "bilinear", True)], "height is 0"),
        (
            [("resize", 10**5, 10**5, "bilinear", True), ("equalize",), ("crop", 0, 0, 9, 7)],
            "more than can be worked on",
        ),
        ([("resize", 9, 7, "hamming", True)], "no native kernel for hamming"),
        ([("pad", -1, 0, 1, 0, "edge", [0])], "margin is -1"),
        ([("pad", 0, 0, 0, 0, "constant", [1, 2])], "fill has 2 values"),
        ([("affine", np.full(6, np.nan), 9, 7, "nearest", None)], "matrix entry is -?nan"),
        ([("affine", np.ones(4), 9, 7, "nearest", None)], "lacks its matrix entry"),
        ([("hue", 0.6)], "factor is 0.6"),
        ([("brightness", -1)], "factor is -1"),
        ([("posterize", 9)], "bits is 9"),
        ([("permute", [0, 1, 3])], "channel is 3"),
        ([("blur", 4, 3, 1.0, 1.0)], "must be odd"),
        ([("blur", 3, 3, 0.0, 1.0)], "sigma is 0"),
        ([("erase", -1, 0, 2, 2, [0])], "top is -1"),
        ([("erase", 0, 0, 2, 2, None)], "needs keys"),
        ([("crop", 0, 0, 8, 7)], "result is uint8 3×8×7, but its place in the batch is uint8 3×9×7"),
        ([("to_float", 1.0)], "result is float32"),
        ([("to_float", 1.0), ("normalize", [0], [0])], "dividing by zero"),
        ([("to_float", 1.0), ("invert",)], "follows the conversion to float"),
        ([("normalize", [0], [1])], "needs floats"),
    ],
)
def test_a_wrong_program_is_refused_and_writes_nothing(chain, message):
    batch = ImageBatch([textured(9, 7)], DecodeOptions())
    program, out = program_for(batch), np.zeros((3, 9, 7), np.uint8)
    with pytest.raises((ValueError, TypeError), match=message):
        apply_all(chain)(program)
        batch.run([(program, [out])])
        raise batch.errors[0]
    assert not out.any()


def test_a_program_for_other_images_is_refused():
    batch = ImageBatch([textured(9, 7, 1)], DecodeOptions())
    program = Steps(batch.heights, batch.widths, 3)
    batch.run([(program, outputs_for(program))])
    assert "is for 3 channels, but the image has 1" in str(batch.errors[0])


def test_the_kind_of_image_cannot_change_for_only_some_rows():
    program = Steps(np.array([4, 4]), np.array([4, 4]), 3)
    with program.where(np.array([True, False])):
        program.grayscale(3)
        with pytest.raises(ValueError, match="only some images"):
            program.grayscale(1)
        with pytest.raises(ValueError, match="only some images"):
            program.to_float(1.0)
