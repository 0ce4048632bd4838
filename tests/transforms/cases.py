"""Every public transform, with the inputs that the suites run it on."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from pixelpipe import transforms as T
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import from_samples
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.lazy import resolve_sample
from pixelpipe.driver.driver import Driver
from pixelpipe.transforms.fused.fusion import FusedTransform

FLOAT = T.ToDtype(torch.float32, scale=True)
FLIP = T.RandomHorizontalFlip()


def textured(height=17, width=11, channels=3, seed=0, grain=40):
    """Waves under noise: no two places look alike, yet neighbours are related, as in a photograph."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x * a + y * b + 20 * c) for a, b, c in rng.uniform(-0.3, 0.3, (channels, 3))]
    noise = rng.uniform(-grain, grain, (channels, height, width))
    return torch.from_numpy((np.array(waves) * 75 + 128 + noise).astype(np.uint8))


def annotated(height=45, width=61, channels=3, seed=0, objects=3):
    """A sample whose boxes are painted into its masks, with a keypoint inside each."""
    rng = np.random.default_rng(seed)
    start = rng.uniform(0.05, 0.5, (objects, 2))
    corners = np.hstack([start, start + rng.uniform(0.25, 0.45, (objects, 2))]) * [width, height, width, height]
    boxes = torch.from_numpy(corners).floor().float()
    masks = torch.zeros(objects, height, width, dtype=torch.uint8)
    for mask, (x1, y1, x2, y2) in zip(masks, boxes.long().tolist(), strict=True):
        mask[y1:y2, x1:x2] = 1
    return {
        "image": textured(height, width, channels, seed),
        "boxes": boxes,
        "labels": torch.arange(objects),
        "object_ids": torch.arange(objects) + 100,
        "masks": masks,
        "segmentation": masks[:1].sum(0),
        "keypoints": torch.cat([(boxes[:, :2] + boxes[:, 2:]) // 2, torch.full((objects, 1), 2.0)], 1)[:, None],
    }


def pil(image):
    return Image.fromarray(image.permute(1, 2, 0).squeeze(2).numpy())


def gap(first, second):
    """The absolute differences of two images, in levels."""
    first, second = T.functional.to_image(first), T.functional.to_image(second)
    assert first.shape == second.shape
    assert first.dtype == second.dtype
    return (first.double() - second.double()).abs() * (255 if first.is_floating_point() else 1)


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def run_fused(transform, samples, keys):
    """What a pipe does with a transform, without the pipe."""
    chunk = Chunk(from_samples(samples), np.array(keys, np.int64))
    plan = transform if isinstance(transform, FusedTransform) else FusedTransform(transform)
    Driver(plan, opaque=True).run(chunk, Context())
    for failure in sorted(chunk.failures, key=lambda failure: failure.slot):
        raise failure.error
    return list(map(resolve_sample, chunk.samples()))


@dataclass
class Case:
    transform: Any
    takes: str = "image"  # or "float", "batch" or "bytes"
    fuses: bool = True
    scripts: bool = True
    annotations: bool = True
    random: bool = True
    one_step: bool = True  # so rounding cannot add up
    pil_error: float = 1.0  # the mean, in levels

    def sample(self, height=45, width=61, channels=3, seed=0, objects=3):
        sample = annotated(height, width, channels, seed, objects)
        if self.takes == "float":
            sample["image"] = FLOAT(sample["image"])
        elif self.takes == "bytes":
            sample["image"] = encoded(sample["image"])
        elif self.takes == "batch":
            images = torch.stack([textured(height, width, channels, seed + i) for i in range(4)])
            return {"image": images, "label": torch.tensor([0, 4, 2, 2])}
        return sample if self.annotations else {"image": sample["image"]}


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    pil(image).save(file, kind, **options)
    return torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8)


def darken(sample, generator):
    factor = torch.rand((), generator=generator).item()
    return {**sample, "image": T.functional.adjust_brightness(sample["image"], factor)}


def fixed(transform, **options):
    return Case(transform, random=False, **options)


# Pillow's hue has only 256 steps, and its warps treat the image's rim differently: hence the larger `pil_error`s.
CASES = [
    Case(T.AugMix(), fuses=False, annotations=False),
    Case(T.AutoAugment(), one_step=False, pil_error=2),
    Case(T.AutoAugment(T.AutoAugmentPolicy.SVHN, fill=128), one_step=False, pil_error=2),
    Case(T.BucketCrop([(24, 24), (16, 40), (32, 20)])),
    fixed(T.BucketCrop([(20, 28)], center=True)),
    fixed(T.CenterCrop((12, 9))),
    fixed(T.CenterCrop(50)),
    fixed(T.ClampBoundingBoxes()),
    fixed(T.ClampKeyPoints()),
    Case(T.ColorJitter(0.4, 0.4, 0.4, 0.1), one_step=False, pil_error=3),
    Case(T.ColorJitter(contrast=(0.5, 0.9))),
    Case(T.Compose([T.Resize(40), T.Compose([T.RandomCrop(32), FLIP]), T.SanitizeBoundingBoxes()])),
    fixed(T.ConvertImageDtype()),
    Case(T.CutMix(num_classes=5), "batch", fuses=False, annotations=False),
    fixed(T.DecodeImage(), takes="bytes", fuses=False),
    Case(T.ElasticTransform(30.0, 4.0), fuses=False),
    fixed(T.FiveCrop((7, 9)), fuses=False, annotations=False),
    Case(T.GaussianBlur((5, 3))),
    fixed(T.GaussianBlur(7, 1.5)),
    Case(T.GaussianNoise(), fuses=False),
    fixed(T.Grayscale()),
    fixed(T.Identity()),
    Case(T.JPEG((20, 90)), fuses=False, pil_error=0),
    fixed(T.Lambda(T.functional.invert), fuses=False, scripts=False),
    fixed(T.Letterbox((40, 32), fill={"image": 114, "segmentation": 255})),
    Case(T.MixUp(alpha=0.8, num_classes=5), "batch", fuses=False, annotations=False),
    fixed(T.Normalize([0.4], [0.3]), takes="float", fuses=False),
    fixed(T.PILToTensor()),
    fixed(T.Pad((1, 2, 3, 4), fill={"image": 9, "segmentation": 255})),
    fixed(T.Pad((3, -2), padding_mode="reflect")),
    fixed(T.Pad(20, padding_mode="symmetric")),
    fixed(T.PadTo(50, multiple=8, fill=7, center=True)),
    fixed(T.RGB()),
    Case(T.RandAugment(), one_step=False, pil_error=2),
    Case(T.RandomAdjustSharpness(2)),
    Case(T.RandomAffine(30, (0.1, 0.2), (0.8, 1.2), (-5, 5, -9, 9), "bilinear", 40), pil_error=4),
    Case(T.RandomApply([T.RandomCrop(30, pad_if_needed=True), FLIP, T.SanitizeBoundingBoxes(8)])),
    Case(T.RandomAutocontrast()),
    Case(T.RandomChannelPermutation()),
    Case(T.RandomChoice([T.Resize(30), T.Pad(2), T.RandomInvert()], p=[2, 1, 1])),
    Case(T.RandomCrop((11, 9))),
    Case(T.RandomCrop(50, padding=2, pad_if_needed=True, padding_mode="edge")),
    Case(T.RandomEqualize()),
    Case(T.RandomErasing(value=7)),
    Case(T.RandomErasing(value="random"), "float", fuses=False),
    Case(T.RandomGrayscale(0.5)),
    Case(FLIP),
    Case(T.RandomInvert()),
    Case(T.RandomIoUCrop()),
    Case(T.RandomOrder([T.Pad((4, 0, 0, 2)), T.RandomVerticalFlip(0.8), T.RandomInvert()])),
    Case(T.RandomPerspective(), pil_error=6),
    Case(T.RandomPhotometricDistort(), one_step=False, pil_error=3),
    Case(T.RandomPosterize(3)),
    Case(T.RandomResize(20, 60)),
    Case(T.RandomResizedCrop((24, 20))),
    Case(T.RandomRotate90()),
    Case(T.RandomRotation(60, expand=True)),
    Case(T.RandomRotation((10, 50), center=(20, 9), fill=200)),
    Case(T.RandomShortestSize([30, 40, 50], 60)),
    Case(T.RandomSolarize(0.5)),
    Case(T.RandomVerticalFlip()),
    Case(T.RandomZoomOut(fill=30, side_range=(1, 2))),
    fixed(T.Resize(30, max_size=36)),
    fixed(T.Resize((50, 23), T.InterpolationMode.BICUBIC)),
    fixed(T.Resize(None, "nearest-exact", 31)),
    Case(T.SampleLambda(darken), fuses=False, scripts=False),
    fixed(T.SanitizeBoundingBoxes(min_size=15)),
    fixed(T.SanitizeKeyPoints()),
    Case(T.ScaleJitter((50, 40), (0.5, 1.5))),
    fixed(T.SetClampingMode("hard")),
    fixed(T.SetClampingMode(None), fuses=False),
    fixed(T.TenCrop(8, vertical_flip=True), fuses=False, annotations=False),
    fixed(FLOAT),
    fixed(T.ToDtype({"image": torch.float32, "segmentation": torch.int32}, scale=True)),
    fixed(T.ToImage()),
    fixed(T.ToPILImage(), fuses=False, scripts=False),
    fixed(T.ToPureTensor()),
    fixed(T.ToTensor()),
    Case(T.TrivialAugmentWide(), pil_error=2),
    Case(T.Views(small=T.RandomResizedCrop(16), large=nn.Sequential(FLIP, T.Resize(30))), annotations=False),
]


class OneSize(Case):
    def sample(self, height=0, width=0, channels=0, seed=0, objects=3):
        return super().sample(12, 16, 1, seed, objects)


_MATRIX = torch.randn(192, 192, generator=torch.Generator().manual_seed(0)) / 14
CASES.append(OneSize(T.LinearTransformation(_MATRIX, _MATRIX[0]), "float", fuses=False, random=False))


def over(condition=lambda case: True):
    """Runs a test for each case that meets `condition`."""
    cases = [case for case in CASES if condition(case)]
    return pytest.mark.parametrize("case", cases, ids=[type(case.transform).__name__ for case in cases])
