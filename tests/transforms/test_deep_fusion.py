"""Images of 16 bits, floats and many bands give the same fused as they do one at a time."""

import numpy as np
import pytest
import torch

from pixelpipe import transforms as T
from pixelpipe.transforms.fused import fusion
from pixelpipe.transforms.fused.fusion import FusedTransform
from pixelpipe.transforms.fused.rasters import FieldSpec
from tests.transforms.cases import FLIP, FLOAT, annotated, assert_same, run_fused

TYPES = ["uint8", "uint16", "int16", "float32"]


def noise(dtype, bands, height, width, seed=0):
    """Over all of its type's range, so that the least error in a position shows."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return torch.from_numpy(rng.uniform(-1, 1, (bands, height, width)).astype(dtype))
    limits = np.iinfo(dtype)
    return torch.from_numpy(rng.integers(limits.min, limits.max, (bands, height, width), dtype, endpoint=True))


def random_step(rng, bands, cubic):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    size, fill = rng.integers(5, 90, 2).tolist(), pick(0, 1, rng.integers(0, 2, bands).tolist())
    resize = pick("nearest", "nearest-exact", "bilinear", "bilinear", *["bicubic"] * cubic)
    warp, edge = pick("nearest", "bilinear", *["bicubic"] * cubic), pick("constant", "edge", "reflect", "symmetric")
    return pick(
        lambda: T.RandomResizedCrop(size, interpolation=resize, antialias=pick(True, False)),
        lambda: T.Resize(size, resize, antialias=pick(True, False)),
        lambda: T.RandomCrop(size, 2, pad_if_needed=True, fill=fill, padding_mode=edge),
        lambda: T.CenterCrop(size),
        lambda: T.Pad(rng.integers(0, 30, 4).tolist(), fill, edge),
        lambda: T.Compose([FLIP, T.RandomVerticalFlip()]),
        lambda: T.RandomRotate90(),
        lambda: T.RandomRotation(180, warp, expand=pick(True, False), fill=fill),
        lambda: T.RandomAffine(30, (0.4, 0.4), (0.5, 2), 20, warp, fill),
        lambda: T.RandomPerspective(0.6, 1, warp, fill),
    )()


def assert_fused_as_unfused(transform, samples, tolerance):
    image = samples[0]["image"]
    assert FusedTransform(transform).plan_for((FieldSpec("image", "image", len(image), image.dtype),)).reason is None
    keys = list(range(len(samples)))
    for sample, key, result in zip(samples, keys, run_fused(transform, samples, keys), strict=True):
        expected = fusion.apply(transform, sample, key)
        for name in {"image", "heights"} & expected.keys():
            ours, theirs = result.pop(name), expected.pop(name)
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            assert (ours.double() - theirs.double()).abs().max() <= tolerance, transform
        assert_same(result, expected)


@pytest.mark.parametrize("dtype", TYPES)
def test_random_chains_are_within_one_unit(dtype, chains=24):
    rng = np.random.default_rng(TYPES.index(dtype))
    for seed in range(chains):
        in_floats, tolerance = dtype == "float32" or seed % 3 == 0, 1
        bands = int(rng.choice([5, 13] if dtype == "uint8" and not in_floats else [1, 2, 3, 13]))
        steps = [random_step(rng, bands, in_floats or place == 0) for place in range(rng.integers(1, 4))]
        if in_floats:
            steps.insert(0, FLOAT)
            steps.insert(int(rng.integers(1, len(steps) + 1)), T.Normalize(rng.uniform(0, 0.1, bands).tolist(), [1.0]))
            tolerance = 1e-5
        samples = [{"image": noise(dtype, bands, *rng.integers(20, 120, 2), seed)} for _ in range(2)]
        assert_fused_as_unfused(T.Compose(steps), samples, tolerance)


def test_a_cubic_rarely_makes_two_units_of_an_earlier_rounding():
    transform = T.Compose([T.Resize(211, "bicubic"), T.Resize(300, "bicubic", antialias=False)])
    sample = {"image": noise("uint16", 3, 150, 170)}
    gaps = (run_fused(transform, [sample], [0])[0]["image"].int() - transform(sample)["image"].int()).abs()
    assert gaps.max() <= 2 and (gaps == 2).float().mean() < 1e-3


@pytest.mark.parametrize(
    "step",
    [
        T.Resize((31, 1700), "bilinear"),
        T.Resize((31, 1700), "bicubic", antialias=False),
        T.Resize((17, 333), "lanczos"),
        T.RandomRotation((0.3, 0.3), "bilinear"),
        T.RandomRotation((0.3, 0.3), "bicubic"),
    ],
    ids=repr,
)
def test_positions_far_along_a_wide_image_are_rounded_as_torch_rounds_them(step):
    assert_fused_as_unfused(step, [{"image": noise("uint16", 1, 40, 2111)}], 1)


@pytest.mark.parametrize("dtype", TYPES)
def test_boxes_masks_and_maps_move_with_them(dtype):
    steps = [T.RandomRotation(20, "bilinear"), T.RandomResizedCrop(24), FLIP, T.SanitizeBoundingBoxes()]
    samples = [
        annotated(45, 61, seed=seed) | {"image": noise(dtype, 6, 45, 61, seed), "heights": noise(dtype, 2, 45, 61)}
        for seed in range(4)
    ]
    assert_fused_as_unfused(T.Compose(steps, {"heights": "map"}), samples, 2e-5 if dtype == "float32" else 1)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "float64"])
def test_other_types_keep_every_bit_where_pixels_only_move(dtype):
    steps = [T.RandomCrop(20), FLIP, T.Pad(3, 5), T.Resize(31, "nearest"), T.RandomRotation(30, fill=9)]
    samples = [{"image": noise(dtype, 2, 33, 41, seed)} for seed in range(3)]
    assert_same(
        run_fused(T.Compose(steps), samples, [0, 1, 2]),
        [fusion.apply(T.Compose(steps), one, key) for key, one in enumerate(samples)],
    )


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16, torch.float32])
def test_erasing_and_half_floats_may_end_the_chain(half):
    ending = [T.ToDtype(half, scale=True), T.Normalize([0.5], [0.25]), T.RandomErasing(1, value="random"), FLIP]
    samples = [{"image": noise("uint16", 7, 33, 41, seed)} for seed in range(3)]
    assert_fused_as_unfused(T.Compose([T.RandomCrop(25), *ending]), samples, 8 * torch.finfo(half).eps)


def test_8_bit_steps_may_come_before_geometry_on_floats():
    steps = [T.RandomCrop(30), T.RandomChannelPermutation(), T.RandomInvert(), FLIP, FLOAT, T.Resize(19), T.Pad(2, -1)]
    assert_fused_as_unfused(T.Compose(steps), [{"image": noise("uint8", 3, 33, 41, seed)} for seed in range(6)], 1e-5)


def test_to_tensor_leaves_sixteen_bits_alone():
    assert_fused_as_unfused(T.Compose([FLIP, T.ToTensor()]), [{"image": noise("uint16", 1, 9, 11)}], 0)


def test_a_nan_spreads_only_to_the_pixels_that_it_has_a_part_in():
    image = noise("float32", 1, 40, 50)
    image[0, 20, 30] = torch.nan
    for step, count in [(T.Resize((40, 25)), 2), (T.Compose([T.CenterCrop(30), FLIP, T.Normalize([1], [2])]), 1)]:
        assert run_fused(step, [{"image": image}], [0])[0]["image"].isnan().sum() == count


def test_a_step_with_no_deep_kernel_runs_after_the_fused_ones():
    transform = T.Compose([T.RandomCrop(20), T.ColorJitter(0.4), FLOAT])
    plan = FusedTransform(transform).plan_for((FieldSpec("image", "image", 3, torch.uint16),))
    assert (plan.fused_names, plan.unfused_names) == (["RandomCrop"], ["ColorJitter", "ToDtype"])
    sample = {"image": noise("uint16", 3, 33, 41)}
    assert_same(run_fused(transform, [sample], [5])[0], fusion.apply(transform, sample, 5))


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_a_small_part_of_a_large_8_bit_warp_is_as_in_the_whole(mode):
    image = noise("uint8", 2, 2100, 2003)
    warp = T.Compose([T.RandomHorizontalFlip(1), T.RandomRotation((10, 10), mode, fill=[3, 200])])
    whole = run_fused(warp, [{"image": image}], [0])[0]["image"]
    for margins in ([-900, -1000, -1000, -1000], [0, -1900, -1800, 0], [0, 0, -1990, -2090]):
        trim = T.Pad(margins)
        part = run_fused(T.Compose([warp, trim]), [{"image": image}], [0])[0]["image"]
        assert (part.int() - trim(whole)).abs().max() <= (mode != "nearest")
