"""Each converted transform against its original: its result at fixed parameters, and how it draws random ones."""

import json
import random
from pathlib import Path

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from albumentations.augmentations.geometric import functional as geometry
from albumentations.pytorch import ToTensorV2
from scipy.stats import ks_2samp, kstest

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.transforms.adapters.albumentations import pixels, warps
from pixelpipe.transforms.adapters.albumentations.tree import STEPS
from tests.adapters.albumentations_cases import (
    BORDERS,
    FILLS,
    FIXED_COLOR,
    annotate,
    as_albumentations,
    assert_alike,
    build,
    composed,
    exactly,
    fixed_geometry,
    in_pipe,
    label,
)
from tests.image.support import textured

pytestmark = pytest.mark.filterwarnings("ignore:The image is already gray", "ignore:HueSat")

SAMPLE = annotate(textured(61, 97))
RASTERS = {name: SAMPLE[name] for name in ("image", "segmentation")}
FIXED = fixed_geometry(61, 97) + FIXED_COLOR


def fused(pipeline, sample):
    pipe = in_pipe(pipeline, sample)
    assert not any(word in pipe.explain() for word in ("not fused", "in Python"))
    return pipe[0]


@pytest.mark.parametrize("case", FIXED, ids=label)
def test_fixed_parameters_give_the_originals_result(case):
    mirrors = case[1].get("border_mode") in (cv2.BORDER_REFLECT, cv2.BORDER_REFLECT_101) and case[0] != "CropAndPad"
    sample = RASTERS if mirrors else SAMPLE
    pipeline = composed([build(*case)], sample)
    assert_alike(fused(pipeline, sample), as_albumentations(pipeline, sample))


@pytest.mark.parametrize("channels", [1, 4])
def test_other_numbers_of_channels(channels):
    sample = {"image": torch.from_numpy(textured(61, 97, channels))}
    for case in FIXED[::3]:
        if channels == 1 or case[0] not in ("HueSaturationValue", "ColorJitter", "ToGray", "CoarseDropout"):
            step = build(case[0], case[1] | ({"fill": 40} if "fill" in case[1] else {}))
            assert_alike(T.convert(step)(sample), as_albumentations(step, sample))


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("step", [A.Normalize(), A.Normalize(0.3, 0.6, 200), A.ToFloat(), A.ToFloat(100)], ids=repr)
def test_conversions_to_floats(step, channels):
    sample = {"image": torch.from_numpy(textured(21, 33, channels))}
    pipeline = A.Compose([step, A.VerticalFlip(p=1), ToTensorV2()])
    torch.testing.assert_close(fused(pipeline, sample), as_albumentations(pipeline, sample))


def recording(monkeypatch, owner, method):
    """The arguments of the method's last call, after the canvas."""
    seen, original = [], getattr(owner, method)

    def record(self, canvas, *arguments):
        seen[:] = arguments
        return original(self, canvas, *arguments)

    monkeypatch.setattr(owner, method, record)
    return seen


@pytest.mark.parametrize(
    "settings",
    [{}, {"keep_size": False, "fill": 99}, {"fit_output": True} | FILLS, {"fit_output": True, "keep_size": False}]
    + [{"border_mode": border, "interpolation": cv2.INTER_CUBIC} for border in BORDERS[1:]],
    ids=str,
)
def test_a_perspective_with_the_same_corners(settings, monkeypatch):
    corners = recording(monkeypatch, warps.Perspective, "_stretch")
    pipeline = composed([A.Perspective(p=1, **settings)], SAMPLE)
    ours = T.convert(pipeline).forward_sample(SAMPLE, 5)
    monkeypatch.setattr(geometry, "generate_perspective_points", lambda *_: np.hstack(corners))
    assert_alike(ours, as_albumentations(pipeline, SAMPLE))


@pytest.mark.parametrize("before", [[], [A.Normalize()]], ids=["levels", "floats"])
@pytest.mark.parametrize("rules", [{}, {"min_visibility": 0.7}, {"min_area": 150}], ids=str)
def test_the_same_holes_hide_the_same_objects(rules, before, monkeypatch):
    holes, sample = recording(monkeypatch, pixels.CoarseDropout, "_cut"), annotate(textured(61, 97), 60)
    step = A.CoarseDropout((3, 7), (5, 30), (9, 40), fill=(3, 2, 1), fill_mask=250, p=1)
    pipeline = composed([*before, step], sample, rules)
    results = [(T.convert(pipeline).forward_sample(sample, key), *holes[:4]) for key in range(3)]
    for ours, top, left, height, width in results:
        edges = np.hstack([left, top, left + width, top + height]).astype(int)
        monkeypatch.setattr(step, "get_params_dependent_on_data", lambda params, data, e=edges: {"holes": e, "seed": 0})
        assert_alike(ours, as_albumentations(pipeline, sample))
        assert 0 < len(ours["boxes"]) < 60


# Two channels say where a pixel came from.
RAMPS = np.stack([*np.mgrid[10:250:10, 4:252:8], textured(24, 31)[0]]).astype(np.uint8)
PLAIN = {"image": torch.from_numpy(RAMPS)}
BOXED = PLAIN | {"boxes": torch.tensor([[9.0, 8, 15, 14], [14, 11, 22, 16]]), "labels": torch.arange(2)}
NO_BOXES = {"boxes": torch.zeros(0, 4), "labels": torch.arange(0)}
DOT = {"image": torch.zeros(3, 15, 15, dtype=torch.uint8)}
DOT["image"][:, 7, 7] = 255
FLIPS = [A.HorizontalFlip(p=0.3), A.VerticalFlip(p=0.9), A.Transpose(p=0.6)]
SHIFTS = [build("RandomBrightnessContrast", exactly(brightness_limit=x, contrast_limit=0)) for x in (0.02, 0.1, 0.3)]
RANDOM = [
    ("HorizontalFlip", {"p": 0.2}, PLAIN),
    ("RandomRotate90", {}, PLAIN),
    ("D4", {}, PLAIN),
    ("SquareSymmetry", {"p": 0.6}, PLAIN),
    ("RandomCrop", {"height": 21, "width": 12}, PLAIN),
    ("RandomCrop", {"height": 29, "width": 20, "pad_if_needed": True, "pad_position": "random"}, PLAIN),
    ("RandomResizedCrop", {"size": (9, 11), "scale": (0.3, 0.9), "ratio": (0.5, 1.6)}, PLAIN),
    ("RandomSizedCrop", {"size": (9, 11), "min_max_height": (8, 12), "w2h_ratio": 1.7}, PLAIN),
    ("RandomCropFromBorders", {"crop_left": 0.1, "crop_right": 0.5, "crop_top": 0.3, "crop_bottom": 0.1}, PLAIN),
    ("BBoxSafeRandomCrop", {"erosion_rate": 0.4}, BOXED),
    ("RandomSizedBBoxSafeCrop", {"height": 9, "width": 9, "erosion_rate": 0.6}, BOXED | NO_BOXES),
    ("AtLeastOneBBoxRandomCrop", {"height": 9, "width": 12, "erosion_factor": 0.5}, BOXED),
    ("CropAndPad", {"px": (-3, 2), "keep_size": False}, PLAIN),
    ("CropAndPad", {"percent": (-0.2, 0.3), "keep_size": False, "sample_independently": False}, PLAIN),
    ("PadIfNeeded", {"min_height": 27, "min_width": 40, "position": "random"}, PLAIN),
    ("RandomScale", {"scale_limit": (-0.5, 0.2), "interpolation": cv2.INTER_NEAREST}, PLAIN),
    ("LongestMaxSize", {"max_size": [12, 12, 20], "interpolation": cv2.INTER_NEAREST}, PLAIN),
    ("Rotate", {"limit": (-10, 50)}, BOXED),
    ("SafeRotate", {"limit": (10, 40)}, BOXED),
    (
        "ShiftScaleRotate",
        {"shift_limit_x": (0, 0.2), "shift_limit_y": 0.1, "scale_limit": 0.3, "rotate_limit": 20},
        BOXED,
    ),
    ("Affine", {"scale": (0.3, 1.2), "balanced_scale": True, "keep_ratio": True, "translate_px": (-1, 1)}, BOXED),
    ("Affine", {"shear": {"x": (-5, 30), "y": (-20, 0)}}, BOXED),
    ("Perspective", {"scale": (0.05, 0.2)}, BOXED),
    ("RandomBrightnessContrast", {"brightness_limit": (-0.1, 0.2), "contrast_limit": (-0.5, 0.1)}, PLAIN),
    ("RandomGamma", {"gamma_limit": (60, 130)}, PLAIN),
    ("HueSaturationValue", {"hue_shift_limit": (-5, 30), "sat_shift_limit": 50, "val_shift_limit": (-40, 0)}, PLAIN),
    ("ColorJitter", {"brightness": (0.9, 2), "contrast": (0.2, 1), "saturation": 0.6, "hue": (-0.05, 0.2)}, PLAIN),
    ("Blur", {"blur_limit": (3, 9)}, DOT),
    ("GaussianBlur", {"blur_limit": (3, 8), "sigma_limit": (0.6, 2)}, DOT),
    ("MotionBlur", {"blur_limit": (5, 11), "angle_range": (10, 70), "direction_range": (-0.2, 0.9)}, DOT),
    ("GaussNoise", {"std_range": (0.02, 0.1), "mean_range": (-0.02, 0.1)}, PLAIN),
    ("CoarseDropout", {"num_holes_range": (1, 3), "hole_height_range": (2, 5), "hole_width_range": (4, 12)}, PLAIN),
    ("CoarseDropout", {"hole_height_range": (0.2, 0.7), "fill": "random"}, DOT),
    ("CoarseDropout", {"hole_width_range": (0.3, 0.9), "fill": "random_uniform"}, DOT),
    ("OneOf", {"transforms": [*FLIPS, A.ToGray(p=0)], "p": 0.8}, PLAIN),
    ("SomeOf", {"transforms": FLIPS, "n": 2, "p": 0.9}, PLAIN),
    ("SomeOf", {"transforms": SHIFTS, "n": 2, "replace": True}, DOT),
    ("RandomOrder", {"transforms": [*FLIPS, A.CenterCrop(8, 20)][1:], "n": 2}, PLAIN),
    ("Sequential", {"transforms": FLIPS, "p": 0.5}, PLAIN),
    ("OneOrOther", {"transforms": FLIPS[:2], "p": 0.25}, PLAIN),
    (
        "OneOf",
        {"transforms": [A.Sequential(SHIFTS[:1], p=0.2), A.SomeOf(SHIFTS[1:], p=0.5), A.Compose([], p=0.3)]},
        DOT,
    ),
]
DRAWS = 400


def measures(result):
    """Numbers that between them show each parameter."""
    image = result["image"].numpy().astype(float)
    edges = [edge.mean() for edge in (image[0, 0], image[0, -1], image[1, :, 0], image[1, :, -1])]
    rows, columns = np.nonzero(image[2]) if image[2].any() else [[0], [0]]
    extent = [len(rows), min(rows), max(rows), min(columns), max(columns), image[2].max()]
    spreads = [
        (edges[1] - edges[0]) * (edges[3] - edges[2]) / 200,
        image[0].std(),
        np.abs(image[0] - image[2]).mean(),
        np.abs(np.diff(image[0])).mean(),
    ]
    boxes = result["boxes"][:1].sum(0).tolist() if "boxes" in result else [0] * 4
    sides = [boxes[2] - boxes[0], boxes[3] - boxes[1], boxes[2] - boxes[0] - (boxes[3] - boxes[1])]
    return [*image.shape, *image.mean((1, 2)), *edges, *extent, *spreads, *boxes, *sides]


def likeness(ours, theirs, sample):
    """The least p-value of two pipelines' measures being from one distribution."""
    theirs.set_random_state(np.random.default_rng(1), random.Random(2))
    batch = next(iter(pp.Loader(in_pipe(ours, sample, DRAWS), DRAWS, num_workers=0, collate_fn=list)))
    found = np.array([list(map(measures, batch)), [measures(as_albumentations(theirs, sample)) for _ in range(DRAWS)]])
    found += np.random.default_rng(0).uniform(-1, 1, found.shape)  # which splits the ties that rounding breaks apart
    return ks_2samp(*found, method="asymp").pvalue.min()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "settings", "sample"), RANDOM, ids=[case[0] for case in RANDOM])
def test_random_parameters_have_the_originals_distribution(name, settings, sample):
    pipeline = composed([build(name, settings)], sample)
    assert likeness(T.convert(pipeline), pipeline, sample) > 1e-5


@pytest.mark.parametrize(
    ("place", "wrong"),
    [
        (6, {"scale": (0.3, 0.7)}),
        (7, {"min_max_height": (8, 14)}),
        (17, {"limit": (-10, 35)}),
        (22, {"scale": (0.05, 0.1)}),
        (24, {"gamma_limit": (60, 112)}),
        (27, {"blur_limit": (3, 7)}),
        (30, {"std_range": (0.02, 0.08)}),
    ],
)
def test_that_comparison_fails_for_a_wrong_range(place, wrong):
    name, settings, sample = RANDOM[place]
    ours, theirs = (composed([build(name, settings | more)], sample) for more in (wrong, {}))
    assert likeness(ours, theirs, sample) < 1e-5


@pytest.mark.parametrize("per_channel", [True, False])
def test_noise_is_normal_and_independent(per_channel):
    step = A.GaussNoise((0.1, 0.1), per_channel=per_channel, p=1)
    noise = T.convert(step).forward_sample({"image": torch.full((3, 199, 201), 128, dtype=torch.uint8)}, 0)["image"]
    noise = noise.numpy() - 128.0
    share = np.random.default_rng(0).uniform(0, 1, noise[0].shape)  # undoes the truncation towards zero
    spread = np.where(noise[0] == 0, 2 * share - 1, noise[0] + np.sign(noise[0]) * share)
    assert kstest(spread.ravel() / 25.5, "norm").pvalue > 0.01
    assert (noise[0] == noise[1]).all() != per_channel
    others = [np.roll(noise[0], shift) for shift in (1, 2, 201, 4096)] + [noise[1]] * per_channel
    assert np.abs(np.corrcoef([plane.ravel() for plane in (noise[0], *others)])[0, 1:]).max() < 0.02


def summed_measures():
    converted = [(T.convert(build(name, settings)), sample) for name, settings, sample in RANDOM]
    return [
        round(sum(key * sum(measures(step.forward_sample(sample, key))) for key in range(1, 6)))
        for step, sample in converted
    ]


def test_the_draws_are_those_that_checkpoints_rely_on():
    pinned = json.loads(Path(__file__).with_name("albumentations-draws.json").read_text())
    assert summed_measures() == pytest.approx(pinned, rel=1e-3)


def test_every_step_has_a_case():
    tested = {case[0] for case in FIXED + RANDOM} | {"Normalize", "ToFloat", "ToTensorV2"}
    assert STEPS.keys() <= tested
