"""What timm builds against its counterparts."""

import pytest
import torch
from PIL import Image
from timm.data import Mixup, auto_augment, create_transform
from timm.data.random_erasing import RandomErasing
from timm.data.transforms import MaybePILToTensor
from torchvision import transforms as v1

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.adapters.support import PICTURE, PIXELS, assert_spread_alike, fused, gap, pipe_of
from tests.image.support import textured, to_pil
from tests.samples import ONE_LEVEL

pytestmark = pytest.mark.filterwarnings("error:pixelpipe has no")


@pytest.mark.parametrize(
    ("magnitude", "resample"), [(3, Image.BILINEAR), (9, Image.BICUBIC), (10, Image.BICUBIC), (0, Image.BICUBIC)]
)
@pytest.mark.parametrize("name", sorted(set(auto_augment.NAME_TO_OP) - {"GaussianBlurRand"}))
def test_each_operation_gives_timms_pixels_for_either_sign(name, magnitude, resample):
    settings = {"translate_const": 21, "img_mean": (124, 116, 104), "interpolation": resample}
    original = auto_augment.RandAugment([auto_augment.AugmentOp(name, 1, magnitude, settings)], 1)
    theirs = torch.stack([MaybePILToTensor()(original(PICTURE)) for _ in range(12)]).flatten(1).float()
    converted = T.convert(original)
    eager = [converted.forward_sample({"image": torch.from_numpy(PIXELS)}, seed)["image"] for seed in range(2)]
    ours = torch.stack([*fused(original, count=12), *eager, MaybePILToTensor()(converted(PICTURE))]).flatten(1).float()
    distances = torch.cdist(ours, theirs, p=float("inf"))
    assert distances.amin(0).max() <= 1
    assert distances.amin(1).max() <= 1


@pytest.mark.parametrize("size", [(45, 61), (70, 33), (20, 27)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"interpolation": "bicubic", "crop_pct": 0.95},
        {"interpolation": "lanczos"},
        {"interpolation": "nearest", "input_size": 31},
        {"crop_mode": "squash"},
        {"crop_mode": "border"},
        {"crop_border_pixels": 3},
        {"input_size": (3, 24, 40)},
        {"use_prefetcher": True},
        {"is_training": True, "no_aug": True},
        {"naflex": True, "patch_size": 4, "max_seq_len": 50},
    ],
    ids=str,
)
def test_evaluation_gives_timms_pixels(options, size):
    original, pixels = create_transform(**{"input_size": 32, **options}), textured(*size)
    theirs = original(to_pil(pixels))
    for ours in (*fused(original, pixels), T.convert(original)(to_pil(pixels))):
        assert ours.dtype == theirs.dtype
        assert gap(ours, theirs).max() <= (ONE_LEVEL if theirs.is_floating_point() else 1)


@pytest.mark.parametrize(
    "options",
    [
        {"interpolation": "random", "vflip": 0.3, "color_jitter_prob": 0.5, "grayscale_prob": 0.2},
        {"train_crop_mode": "rkrc", "color_jitter": None},
        {"train_crop_mode": "rkrr", "color_jitter": None, "scale": (0.5, 2)},
        {"naflex": True, "patch_size": 4, "max_seq_len": 12, "color_jitter": None},
        {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25, "re_mode": "pixel"},
    ],
    ids=str,
)
def test_training_is_spread_like_timms(options):
    original = create_transform(24, is_training=True, **options)
    assert_spread_alike(fused(original, count=400), [original(PICTURE) for _ in range(400)], ONE_LEVEL)


@pytest.mark.parametrize(
    "policy", ["rand-m7-n3-p0.9-mstd101", "rand-m12-mmax15-mstd2-inc1", "rand-t3aw-p1", "v0", "originalr-mstd0.5", "3a"]
)
def test_policies_are_spread_like_timms(policy):
    original = create_transform(24, True, auto_augment=policy, interpolation="random", separate=True)[1].transforms[0]
    assert_spread_alike(fused(original, count=600), [original(PICTURE) for _ in range(600)])


def test_weighted_operations_are_never_taken_twice():
    operations = [auto_augment.AugmentOp(name, 1) for name in ("Invert", "AutoContrast")]
    results = fused(auto_augment.RandAugment(operations, 2, [0.9, 0.1]), count=50)
    assert all(gap(image, 255 - PIXELS).max() <= 1 for image in results)


@pytest.mark.parametrize("policy", ["augmix-m5-w2", "augmix-d2-b1"])
def test_augmix_is_spread_like_timms(policy):
    original = auto_augment.augment_and_mix_transform(policy)
    converted = T.convert(original)
    assert_spread_alike(*([transform(PICTURE) for _ in range(150)] for transform in (converted, original)), 1.5)


@pytest.mark.parametrize("mode", ["const", "rand", "pixel"])
def test_erasing_is_spread_like_timms_and_the_same_unfused(mode):
    original = v1.Compose([v1.ToTensor(), RandomErasing(0.8, mode=mode, max_count=3, device="cpu")])
    ours = fused(original, count=400)
    assert_spread_alike(ours, [original(PICTURE) for _ in range(400)], 1e-3)
    pipe = pp.Pipe([{"image": torch.from_numpy(PIXELS)}] * 9)
    unfused = pipe.transform(T.Compose([T.Lambda(lambda image: image), original]))
    batches = [
        next(iter(pp.Loader(each, 9))) for each in (pipe.transform(T.Compose([T.Identity(), original])), unfused)
    ]
    assert gap(batches[0]["image"], batches[1]["image"]).max() < 1e-4


def test_erasing_a_batch_draws_for_each_image_and_spares_the_first_split():
    erased = T.convert(RandomErasing(1, num_splits=2, device="cpu"))(torch.ones(8, 3, 20, 20)) == 0
    assert not erased[:4].any()
    assert len(erased[4:].unique(dim=0)) == 4


@pytest.mark.parametrize("layout", [{}, {"patchify_channels_last": False}, {"patchify_flatten": False}])
def test_patches_are_timms(layout):
    original = create_transform(30, patchify=True, patch_size=4, **layout)
    torch.testing.assert_close(pipe_of(original)[0]["image"], original(PICTURE), atol=ONE_LEVEL, rtol=0)


def test_a_converted_recipe_scripts_with_the_same_draws():
    options = {"auto_augment": "rand-t3aw-p1", "train_crop_mode": "rkrr", "re_prob": 0.5, "re_mode": "rand"}
    converted = T.convert(create_transform(24, True, interpolation="random", **options))
    scripted, sample = torch.jit.script(converted), {"image": torch.from_numpy(PIXELS)}
    with torch.jit.optimized_execution(False):
        for seed in range(8):
            torch.testing.assert_close(scripted.forward_sample(sample, seed), converted.forward_sample(sample, seed))


def mixed(mixup, count):
    """Image i is all i, so a mixed pixel tells its sources."""
    images, labels = torch.arange(4.0).reshape(4, 1, 1, 1).expand(4, 1, 9, 12), torch.arange(4)
    results = [mixup(images.clone(), labels) for _ in range(count)]
    return torch.stack([images for images, _ in results]), torch.stack([labels for _, labels in results])


@pytest.mark.parametrize(
    "settings",
    [
        {"mixup_alpha": 0.8, "cutmix_alpha": 1.0, "prob": 0.8},
        {"mixup_alpha": 0, "cutmix_minmax": (0.2, 0.8), "mode": "pair"},
        {"mixup_alpha": 0.3, "cutmix_alpha": 2.0, "switch_prob": 0.7, "mode": "elem", "correct_lam": False},
    ],
)
def test_mixup_is_spread_like_timms(settings):
    original = Mixup(num_classes=4, label_smoothing=0.2, **settings)
    ours, theirs = mixed(T.convert(original), 300), mixed(original, 300)
    assert_spread_alike(ours[0][:, 0], theirs[0][:, 0], 1e-3)
    assert_spread_alike(ours[1][:, None], theirs[1][:, None], 1e-3)
    if original.correct_lam:
        torch.testing.assert_close(
            ours[0].mean((2, 3, 4)), (ours[1] - 0.05) / 0.8 @ torch.arange(4.0), atol=1e-5, rtol=0
        )


def test_mixup_is_a_keyed_batch_transform_that_can_be_turned_off():
    mixup = Mixup(0.8, 1.0, num_classes=4, label_smoothing=0)
    pipe = pp.Pipe({"image": torch.rand(12, 3, 8, 8), "label": torch.arange(12) % 4}).to_tuple("image", "label")
    loaders = [pp.Loader(pipe, 4, batch_transform=mixup, num_workers=workers) for workers in (0, 2)]
    first, second = map(list, loaders)
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert any(labels.max() < 1 for _, labels in first)
    mixup.mixup_enabled = False
    assert all(torch.equal(labels, torch.eye(4)) for _, labels in loaders[1])
