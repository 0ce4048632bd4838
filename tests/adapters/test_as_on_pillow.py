"""A chain that was written for PIL images gives, on a pipe's tensors, what it gives on those."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.transforms import layout

PIXELS = np.random.default_rng(0).integers(0, 256, (36, 53, 3), np.uint8)
PICTURE, TENSOR = Image.fromarray(PIXELS), torch.from_numpy(PIXELS).permute(2, 0, 1).contiguous()
SCALE = v2.ToDtype(torch.float32, scale=True)


def gap(ours, theirs):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    return (ours.double() - theirs.double()).abs().max() * (255 if ours.is_floating_point() else 1)


@pytest.mark.parametrize("ending", [v1.PILToTensor(), v1.Compose([v1.PILToTensor()])], ids=["plain", "nested"])
def test_a_perspective_has_pillows_rim(ending, monkeypatch):
    pipe = pp.Pipe([{"image": TENSOR}]).transform(v1.Compose([v1.RandomPerspective(p=1), ending]))
    pipe[0]
    drawn, perspective = [], layout.perspective
    monkeypatch.setattr(layout, "perspective", lambda *given: drawn.append(given[0]) or perspective(*given))
    torch.manual_seed(0)
    for _ in range(30):
        ours, corners = pipe[0]["image"], np.reshape(drawn[-1], (4, 2)).astype(int).tolist()
        theirs = v1.functional.perspective(PICTURE, [[0, 0], [52, 0], [52, 35], [0, 35]], corners)
        assert gap(ours, ending(theirs)) <= 1


@pytest.mark.parametrize(
    "steps",
    [
        [v1.RandomRotation((90, 90), v1.InterpolationMode.BILINEAR), v1.ToTensor()],
        [T.Letterbox(20, interpolation="nearest"), T.ToTensor()],
        [T.Letterbox(20, antialias=False), T.ToTensor()],
        [T.BucketCrop([(12, 20)], antialias=False, center=True), T.ToTensor()],
        [SCALE, v2.ToImage()],
        [v2.CenterCrop(9), v2.ConvertImageDtype(), v2.Pad(1), v2.PILToTensor()],
        [v2.RandomApply([SCALE], 1), v2.ToImage()],
        [lambda image: image, SCALE, v2.ToImage()],
        [v1.functional.pil_to_tensor, SCALE],
        [v2.Compose([v2.ToImage()]), SCALE],
    ],
    ids=lambda steps: "-".join(type(step).__name__ for step in steps),
)
def test_a_dataset_gives_its_own_images(tmp_path, steps):
    (tmp_path / "cat").mkdir()
    PICTURE.save(tmp_path / "cat/0.png")
    dataset = ImageFolder(tmp_path, v2.Compose(steps))
    images, _ = next(iter(pp.Loader(dataset, 1, num_workers=0)))
    assert gap(images[0], dataset[0][0]) < 1.001
