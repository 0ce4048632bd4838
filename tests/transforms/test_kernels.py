"""Bicubic and perspective warps, Lanczos resizes and 16-bit floats: fused, against torch and against Pillow."""

import numpy as np
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.transforms import layout
from pixelpipe.transforms.functional.warp import homography
from tests.image.support import gap, run, textured, to_pil, to_planes
from tests.samples import MEAN, STD


def both_ways(steps, pixels, **options):
    """A batch that is fused, and the same from tensor operations."""
    pipe = pp.Pipe({"image": np.stack([pixels] * 8)})
    fused, eager = (pipe.transform(T.Compose([first, *steps])) for first in (T.Identity(), T.Lambda(torch.clone)))
    assert "not fused" not in fused.explain()
    assert "not fused" in eager.explain()
    return [next(iter(pp.Loader(each, 8, **options)))["image"] for each in (fused, eager)]


@pytest.mark.parametrize("shape", [(45, 61, 3), (19, 300, 1), (3, 2, 3)])
@pytest.mark.parametrize(
    "transform",
    [
        T.RandomRotation(50, "bicubic", expand=True, fill=None),
        T.RandomAffine(20, (0.2, 0.2), (0.6, 1.5), 10, "bicubic", fill=200),
        T.RandomPerspective(0.6, 0.8),
        T.RandomPerspective(0.6, 0.8, "bicubic", fill=90),
        T.Resize((13, 40), "lanczos"),
        T.RandomResizedCrop(50, interpolation="lanczos"),
    ],
    ids=repr,
)
def test_fused_pixels_are_within_a_level_of_torchs(transform, shape):
    pixels = textured(*shape)
    fused, eager = both_ways([transform, T.CenterCrop(shape[:2])], pixels)
    assert gap(fused, eager).max() <= 1


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("corners", [[[5, 2], [50, 9], [58, 40], [11, 33]], [[26, 20], [35, 19], [60, 44], [0, 44]]])
def test_a_perspective_can_have_pillows_pixels(corners, mode):
    """The second's horizon lies within the image."""
    pixels, whole = textured(45, 61), [[0, 0], [60, 0], [60, 44], [0, 44]]
    matrix = layout.perspective([float(value) for corner in corners for value in corner], 60.0, 44.0)
    assert matrix == pytest.approx(homography(corners, whole), rel=1e-5, abs=1e-6)
    ours = run(pixels, lambda program: program.affine(matrix, 45, 61, f"pillow-{mode}", [9, 99, 199]))
    resample = Image.Resampling[mode.upper()]
    theirs = to_pil(pixels).transform((61, 45), Image.Transform.PERSPECTIVE, matrix, resample, fillcolor=(9, 99, 199))
    assert gap(ours, to_planes(theirs)).max() <= 1


@pytest.mark.filterwarnings("error")
def test_corners_that_give_no_perspective_change_nothing():
    assert layout.perspective([0.0, 0.0, 1.0, 1.0, 2.0, 2.0, 0.0, 2.0], 2.0, 2.0) == [1, 0, 0, 0, 1, 0, 0, 0]
    fused, eager = both_ways([T.RandomPerspective(1, 1)], textured(2, 2))
    assert gap(fused, eager).max() <= 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "ending",
    [
        lambda dtype: [T.ToDtype(dtype)],
        lambda dtype: [T.ToTensor(), T.Normalize(MEAN, STD), T.RandomErasing(value=0.3), T.ToDtype(dtype)],
        lambda dtype: [T.ToDtype(dtype, scale=True), T.Normalize(MEAN, STD), T.RandomHorizontalFlip()],
        lambda dtype: [T.ToTensor(), T.Normalize([0.5], [1e-6, 3e3, -7e6]), T.ToDtype(dtype)],  # too large, too small
    ],
)
def test_16_bit_floats_are_torchs_to_the_bit(ending, dtype):
    fused, eager = both_ways(ending(dtype), textured(17, 11))
    assert fused.dtype == dtype
    assert torch.equal(fused, eager)


def test_bfloat16_reaches_samples_later_stages_and_worker_processes():
    pixels = textured(17, 11)
    pipe = pp.Pipe({"image": pixels[None]}).transform(T.ToDtype(torch.bfloat16))
    later = pipe.map(torch.neg, field="image").transform(T.RandomHorizontalFlip(0))
    (batch,) = pp.Loader(pipe, 1, num_workers=1, processes=True)
    for image in (pipe[0]["image"], -later[0]["image"], batch["image"][0]):
        assert torch.equal(image, torch.from_numpy(pixels).bfloat16())
