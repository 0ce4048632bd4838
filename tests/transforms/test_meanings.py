"""Transforms keep what values mean: a hole in a depth map, the format of boxes, and the scale of floats."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.ops import box_convert
from torchvision.transforms import v2

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.datasets.making import encode

IMAGE = torch.randint(256, (3, 23, 31), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
HOLES = IMAGE[0].numpy() < 60
MOVES = [
    T.Resize((11, 40), "bicubic"),
    T.RandomRotation((20, 20), "bilinear"),
    T.Compose([T.Pad(3), T.Letterbox(16)]),
    T.ElasticTransform(),
]


@pytest.mark.parametrize("move", MOVES, ids=lambda move: type(move).__name__)
@pytest.mark.parametrize("name", ["depth", "left_Disparity"])
def test_no_depth_is_made_up_beside_a_hole(move, name):
    file = encode(Image.fromarray(np.where(HOLES, 0, 5000).astype(np.uint16)), "PNG")
    maps = [file, *(np.where(HOLES, hole, 5000).astype(np.float32) for hole in (0, -1))]
    for values, hole in zip(maps, (0, 0, -1), strict=True):
        pipe = pp.Pipe([{"image": IMAGE, name: values}]).declare(**{name: "map"}).decode()
        for sample in (pipe.transform(move)[0], T.Compose([move], declare={name: "map"})(pipe[0])):
            assert {5000, hole} <= set(sample[name].float().unique().tolist()) <= {5000, hole, 0}


def test_other_maps_are_interpolated():
    resize, heat = T.Compose([T.Resize((11, 40))], declare={"heat": "map"}), torch.from_numpy(HOLES).float()
    expected = v2.functional.resize(heat[None], [11, 40])[0]
    torch.testing.assert_close(pp.Pipe([{"image": IMAGE, "heat": heat}]).transform(resize)[0]["heat"], expected)


@pytest.mark.parametrize("form", ["XYWH", "CXCYWH"])
def test_boxes_that_state_their_format_come_back_as_corners_and_say_so(form):
    boxes = tv_tensors.BoundingBoxes([[8, 9, 6, 4]], format=form, canvas_size=(23, 31))
    flip, sample = T.RandomHorizontalFlip(1), {"image": IMAGE, "boxes": boxes, "others": boxes}
    expected = box_convert(v2.functional.horizontal_flip(boxes).float(), form.lower(), "xyxy").tolist()
    for moved in (flip(sample), pp.Pipe([sample]).transform(flip)[0]):
        assert moved["boxes"].tolist() == moved["others"].tolist() == expected
        assert moved["others"].format.name == "XYXY"
    assert flip(IMAGE, boxes)[1].format.name == "XYXY"
    assert (boxes.format.name, boxes.tolist()) == (form, [[8, 9, 6, 4]])


NEED_WHITE = [
    T.ColorJitter(brightness=0.1),
    T.ColorJitter(contrast=0.1),
    T.RandomSolarize(0.5, 1),
    T.RandomPosterize(4, 1),
    T.RandomEqualize(1),
    T.RandomAdjustSharpness(2, 1),
    T.GaussianNoise(),
    T.ToDtype(torch.uint8, scale=True),
    T.ToPILImage(),
]


@pytest.mark.parametrize("step", NEED_WHITE, ids=lambda step: type(step).__name__)
def test_a_step_that_would_cut_floats_off_refuses_them(step):
    for before in ([T.ToDtype(torch.float32)], [T.ToTensor(), T.Normalize([0.45], [0.22])]):
        pipe = pp.Pipe([{"image": IMAGE}]).transform(T.Compose([*before, step]))
        with pytest.raises(ValueError, match="takes floats from 0 to 1"):
            list(pp.Loader(pipe, num_workers=0, on_error="skip"))
    overshot = T.Compose([T.ToTensor(), T.Resize((46, 62), "bicubic"), T.GaussianNoise(sigma=0.2, clip=False), step])
    assert T.ToImage()(overshot(IMAGE)).shape == (3, 46, 62)
