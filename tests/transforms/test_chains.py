"""Random chains of transforms: fusing changes no annotation."""

import numpy as np
import pytest
import torch

from pixelpipe import transforms as T
from pixelpipe.transforms.fused.fusion import FusedTransform
from tests.transforms.cases import annotated, assert_same, run_fused

FILL = {"image": 9, "segmentation": 255}
STEPS = [
    T.RandomResizedCrop((30, 41)),
    T.RandomCrop(35, 3, True, FILL),
    T.RandomCrop((20, 50), None, True, padding_mode="reflect"),
    T.CenterCrop((33, 70)),
    T.ScaleJitter((60, 60), (0.3, 2), "nearest-exact"),
    T.Letterbox((48, 64), FILL),
    T.BucketCrop([(24, 48), (40, 40)]),
    T.PadTo(multiple=16, fill=FILL, center=True),
    T.RandomZoomOut(FILL, (1, 2)),
    T.RandomIoUCrop(),
    T.RandomHorizontalFlip(keypoint_pairs=[(0, 2)]),
    T.RandomVerticalFlip(),
    T.RandomRotate90(),
    T.RandomRotation(180, expand=True, fill=FILL),
    T.RandomAffine(20, (0.2, 0.2), (0.5, 2), 10, "bilinear", FILL),
    T.RandomPerspective(fill=FILL),
    T.TrivialAugmentWide(),
    T.SanitizeBoundingBoxes(3, min_visibility=0.4),
    T.SanitizeKeyPoints(),
    T.ClampKeyPoints(),
    T.GaussianNoise(),
]


def random_chain(rng, depth=0):
    count = rng.integers(2, 6 - 2 * depth)
    steps = [random_chain(rng, 1) if not depth and rng.random() < 0.2 else rng.choice(STEPS) for _ in range(count)]
    return [T.RandomApply, T.RandomChoice, T.RandomOrder][rng.integers(3)](steps) if depth else T.Compose(steps)


def random_sample(rng, seed):
    sample = annotated(*rng.integers(20, 70, 2).tolist(), seed=seed, objects=seed % 5)
    joints = torch.from_numpy(rng.uniform(-1, [20, 20, 3], (seed % 5, 3, 3))).float()
    joints[..., 2] = joints[..., 2].floor().clamp(min=0)
    return {**sample, "keypoints": joints, "masks": sample["masks"].bool() if seed % 2 else sample["masks"]}


@pytest.mark.parametrize("seed", range(3))
def test_fused_annotations_equal_unfused_ones(seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        plan, samples = FusedTransform(random_chain(rng), record=True), [random_sample(rng, n) for n in range(6)]
        keys = rng.integers(0, 2**62, len(samples)).tolist()
        for sample, key, result in zip(samples, keys, run_fused(plan, samples, keys), strict=True):
            expected = plan.run_eagerly(sample, key)
            assert result.pop("image").shape == expected.pop("image").shape
            assert_same(result, expected)
