"""Albumentations' transforms at fixed and at random settings, and their results when the library itself is called."""

import itertools
import warnings

import albumentations as A
import cv2
import numpy as np
import pytest
import torch

import pixelpipe as pp

if A.__version__ != "2.0.8":
    pytest.skip("other versions run as they are", allow_module_level=True)

BORDERS = [cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT, cv2.BORDER_WRAP, cv2.BORDER_REFLECT_101]
FILTERS = [cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA, cv2.INTER_LANCZOS4]
POSITIONS = ["center", "top_left", "top_right", "bottom_left", "bottom_right"]
FILLS = {"fill": (10, 200, 90), "fill_mask": 7}


def build(name, settings):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "ShiftScaleRotate is a special case")
        return getattr(A, name)(**{"p": 1} | settings)


def exactly(**values):
    return {name: (value, value) for name, value in values.items()}


def label(case):
    return case[0] + "(" + ",".join(f"{name}={value}" for name, value in case[1].items()).replace(" ", "") + ")"


def fixed_geometry(height, width):
    """For an image of this size."""
    sizes = [(height * 3 // 7, width * 4 // 7), (height + 23, width * 5 // 3), (height // 2, width + 9)]
    larger = {"height": height + 13, "width": width - 9, "pad_if_needed": True}
    corners = {"x_min": 3, "y_min": 8, "x_max": width + 7, "y_max": height - 4, "pad_if_needed": True}
    return [
        *[(name, {}) for name in ("HorizontalFlip", "VerticalFlip", "Transpose", "NoOp")],
        *[
            ("Resize", {"height": h, "width": w, "interpolation": i})
            for (h, w), i in itertools.product(sizes, range(7))
        ],
        ("Resize", {"height": 31, "width": 44, "mask_interpolation": cv2.INTER_NEAREST_EXACT}),
        ("Resize", {"height": height, "width": width}),
        *[("Resize", {"height": h, "width": w, "area_for_downscale": "image"}) for h, w in sizes],
        *[(name, {"max_size": 57}) for name in ("LongestMaxSize", "SmallestMaxSize")],
        *[
            (name, {"max_size_hw": hw})
            for name in ("LongestMaxSize", "SmallestMaxSize")
            for hw in [(50, 90), (None, 41)]
        ],
        ("RandomScale", exactly(scale_limit=0.37)),
        ("CenterCrop", {"height": 32, "width": 40}),
        *[("CenterCrop", larger | FILLS | {"pad_position": position}) for position in POSITIONS],
        ("RandomCrop", larger | {"width": width + 5, "border_mode": cv2.BORDER_REPLICATE}),
        ("Crop", {"x_min": 3, "y_min": 8, "x_max": 50, "y_max": 39}),
        *[("Crop", corners | FILLS | {"pad_position": position}) for position in ("center", "bottom_right")],
        *[("RandomResizedCrop", {"size": (33, 47)} | exactly(scale=1, ratio=ratio)) for ratio in (0.4, 2.5)],
        ("RandomSizedCrop", {"size": (33, 47), "w2h_ratio": 9} | exactly(min_max_height=9000)),
        *[("Pad", {"padding": (3, 70, 11, 0), "border_mode": border} | FILLS) for border in BORDERS],
        *[("Pad", {"padding": padding, "fill": 77.6}) for padding in (4, (2, 9))],
        *[("PadIfNeeded", {"min_height": height + 9, "min_width": width + 4, "position": at}) for at in POSITIONS],
        ("PadIfNeeded", {"min_height": None, "min_width": None, "pad_height_divisor": 32, "pad_width_divisor": 7}),
        ("CropAndPad", {"px": (-5, 8, 3, -11), "fill": 90, "fill_mask": 3}),
        ("CropAndPad", {"percent": (0.1, -0.2, -0.1, 0.3), "keep_size": False, "border_mode": cv2.BORDER_REFLECT}),
        ("CropAndPad", {"percent": (-0.9, 0.0, -0.3, 0.0), "keep_size": False}),
        *[
            ("Rotate", exactly(limit=-33.3) | FILLS | {"interpolation": i, "border_mode": border})
            for i, border in itertools.product(FILTERS, BORDERS)
        ],
        *[("Rotate", exactly(limit=degrees) | {"crop_border": True}) for degrees in (9.1, 44.2, -101.7)],
        ("Rotate", exactly(limit=21.7) | {"rotate_method": "ellipse"}),
        ("SafeRotate", exactly(limit=61.3)),
        ("ShiftScaleRotate", exactly(shift_limit=0.11, scale_limit=-0.23, rotate_limit=17.1) | {"fill": 128}),
        *[("Affine", {"scale": 0.5, "border_mode": border}) for border in BORDERS],  # each position is a tie
        ("Affine", {"scale": {"x": 0.21, "y": 0.33}, "rotate": 70.1, "border_mode": cv2.BORDER_REFLECT_101}),
        ("Affine", {"scale": 1.7, "translate_px": {"x": -9, "y": 4}, "shear": {"x": 12.0, "y": -7.0}, "rotate": 8.3}),
        ("Affine", {"rotate": 31.0, "translate_percent": -0.13, "shear": 5.0, "fit_output": True} | FILLS),
        ("Affine", {"fit_output": True}),
    ]


FIXED_COLOR = [
    ("RandomBrightnessContrast", exactly(brightness_limit=0.13, contrast_limit=-0.17)),
    ("RandomBrightnessContrast", exactly(brightness_limit=-0.3, contrast_limit=0.4) | {"brightness_by_max": False}),
    ("RandomBrightnessContrast", exactly(brightness_limit=0.2, contrast_limit=0.3) | {"ensure_safe_range": True}),
    *[("RandomGamma", exactly(gamma_limit=percent)) for percent in (63, 100, 140)],
    ("HueSaturationValue", exactly(hue_shift_limit=-13.4, sat_shift_limit=21.7, val_shift_limit=-9.6)),
    ("HueSaturationValue", exactly(hue_shift_limit=77.5, sat_shift_limit=-40.2, val_shift_limit=30.9)),
    ("HueSaturationValue", exactly(hue_shift_limit=0, sat_shift_limit=0, val_shift_limit=0)),
    *[
        ("ColorJitter", exactly(**{"brightness": 1, "contrast": 1, "saturation": 1, "hue": 0, name: value}))
        for name, values in [("brightness", [0.7]), ("contrast", [0, 1.9]), ("saturation", [0, 1.6]), ("hue", [-0.21])]
        for value in values
    ],
    *[("ToGray", {"method": method}) for method in ("weighted_average", "desaturation", "average", "max")],
    ("ToGray", {"num_output_channels": 1}),
    *[("Blur", exactly(blur_limit=size)) for size in (3, 9)],
    *[("GaussianBlur", exactly(blur_limit=size, sigma_limit=sigma)) for size, sigma in [(0, 0.6), (0, 2.7), (4, 1.9)]],
    *[
        ("MotionBlur", exactly(blur_limit=size, angle_range=angle, direction_range=bias) | {"allow_shifted": False})
        for size, angle, bias in [(3, 0, 0), (7, 45, 0.5), (7, 90, -0.5), (15, 200, -0.3), (9, 117, 1)]
    ],
    ("GaussNoise", exactly(std_range=0, mean_range=-0.05)),
    ("CoarseDropout", exactly(hole_height_range=0.99999, hole_width_range=0.0) | FILLS),
]


def as_albumentations(pipeline, sample):
    """What the library makes of a sample, in a pipe's form. The pipeline must take XYXY boxes and XY keypoints."""
    given = {"image": np.ascontiguousarray(sample["image"].permute(1, 2, 0).numpy())}
    if "segmentation" in sample:
        given["mask"] = sample["segmentation"].numpy()
    if "boxes" in sample:
        given["bboxes"] = np.column_stack([sample["boxes"], sample["labels"]]).astype(np.float32)
    if "keypoints" in sample:
        points = sample["keypoints"].flatten(0, 1).numpy()
        given["keypoints"] = np.column_stack([points[:, :2], np.arange(len(points))]).astype(np.float32)
    made = pipeline(**given)
    image = made["image"]
    result = {"image": image if torch.is_tensor(image) else torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)}
    if "segmentation" in sample:
        result["segmentation"] = torch.as_tensor(made["mask"])
    rows = slice(None)
    if "boxes" in sample:
        boxes = torch.as_tensor(made["bboxes"]).float().reshape(-1, 5)
        result["boxes"], result["labels"] = boxes[:, :4], (rows := boxes[:, 4].long())
    if "keypoints" in sample:
        placed, (_, height, width) = torch.zeros(points.shape), result["image"].shape
        for x, y, number in np.reshape(made["keypoints"], (-1, 3)).tolist()[::-1]:
            if 0 <= x < width and 0 <= y < height:
                placed[int(number)] = torch.tensor([x, y, 2][: points.shape[1]])
        result["keypoints"] = placed.reshape(sample["keypoints"].shape)[rows]
    return result


def composed(steps, sample, boxes=None, points=None, **options):
    """A Compose that takes this sample's annotations, with these rules for dropping them."""
    if "boxes" in sample:
        options["bbox_params"] = A.BboxParams("pascal_voc", **boxes or {})
    if "keypoints" in sample:
        options["keypoint_params"] = A.KeypointParams("xy", **points or {})
    return A.Compose([*steps, A.NoOp()], **options)


def annotate(pixels, objects=9, seed=0):
    """A sample with a segmentation, boxes whose labels are their rows, and two keypoints for each."""
    rng, (_, height, width) = np.random.default_rng(seed), pixels.shape
    corners = np.sort(rng.uniform(0, 1, (objects, 2, 2)), 1) * [width, height]
    points = np.dstack([rng.uniform(0, 1, (objects, 2, 2)) * [width - 1, height - 1], np.full((objects, 2), 2)])
    return {
        "image": torch.from_numpy(pixels),
        "segmentation": torch.from_numpy(rng.integers(0, 200, (height, width), np.uint8)),
        "boxes": torch.from_numpy(corners.reshape(-1, 4)).float(),
        "labels": torch.arange(objects),
        "keypoints": torch.from_numpy(points).float(),
    }


def in_pipe(pipeline, sample, count=1):
    return pp.Pipe([sample] * count).transform(pipeline)


def assert_alike(ours, theirs, level=1.0):
    """Pixels within a mean of half a level and nearly all within four, and the same objects within 0.01 pixel."""
    assert (ours["image"].shape, ours["image"].dtype) == (theirs["image"].shape, theirs["image"].dtype)
    errors = (ours["image"].double() - theirs["image"]).abs() / level
    assert errors.mean() < 0.5 and (errors > 4).double().mean() <= 0.001
    if "segmentation" in theirs:
        assert ours["segmentation"].dtype == theirs["segmentation"].dtype
        assert (ours["segmentation"] != theirs["segmentation"]).double().mean() <= 0.001
    names = [name for name in ("labels", "boxes", "keypoints") if name in theirs]
    torch.testing.assert_close({n: ours[n] for n in names}, {n: theirs[n] for n in names}, atol=0.01, rtol=0)
