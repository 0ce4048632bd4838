"""The forms that arguments and inputs come in, and the errors for wrong ones."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torchvision import tv_tensors
from torchvision.transforms import v2

from pixelpipe import transforms as T
from pixelpipe.transforms.fused import fusion
from tests.transforms.cases import FLIP, FLOAT, annotated, assert_same, pil, run_fused, textured

MIRROR = T.RandomHorizontalFlip(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.Resize(0), "size must be at least 1"),
        (lambda: T.Resize((1, 2, 3)), "1 or 2 values"),
        (lambda: T.Resize("224"), "must be a number"),
        (lambda: T.Resize((9, 9), max_size=20), "max_size"),
        (lambda: T.Resize(None), "both None"),
        (lambda: T.Resize(9, "linear"), "one of nearest"),
        (lambda: T.CenterCrop(2.5), "whole number"),
        (lambda: T.RandomResizedCrop(9, scale=(1, 0.1)), "lower bound must come first"),
        (lambda: T.RandomResizedCrop(9, ratio=(0, 1)), "above 0"),
        (lambda: T.RandomHorizontalFlip(50), "between 0 and 1"),
        (lambda: T.RandomHorizontalFlip(float("nan")), "between 0 and 1"),
        (lambda: T.Pad((1, 2, 3)), "1, 2 or 4"),
        (lambda: T.Pad(1, padding_mode="wrap"), "reflect or symmetric"),
        (lambda: T.Pad(1, fill={"img": 1}), "a key of fill"),
        (lambda: T.RandomRotation(-5), "at least 0"),
        (lambda: T.RandomRotation(5, "lanczos"), "one of nearest"),
        (lambda: T.RandomAffine(0, translate=(9, 9)), "between 0 and 1"),
        (lambda: T.ColorJitter(hue=0.6), "hue must be between"),
        (lambda: T.GaussianBlur(4), "odd"),
        (lambda: T.RandomPosterize(9), "between 0 and 8"),
        (lambda: T.RandomErasing(value="noise"), "'random'"),
        (lambda: T.RandAugment(magnitude=31), "between 0 and 30"),
        (lambda: T.AutoAugment("mnist"), "'imagenet'"),
        (lambda: T.JPEG(0), "between 1 and 100"),
        (lambda: T.Normalize([0.5] * 3, [0.2] * 2), "std must have"),
        (lambda: T.Normalize(0.5, 0), "zero"),
        (lambda: T.ToDtype(np.float32), "torch.dtype"),
        (lambda: T.MixUp(alpha=0), "above 0"),
        (lambda: T.DecodeImage("BGR"), "'RGB'"),
        (lambda: T.Compose([]), "empty"),
        (lambda: T.Compose(FLIP), "brackets"),
        (lambda: T.Compose([T.ToTensor]), r"write ToTensor\("),
        (lambda: T.RandomChoice([FLIP, FLIP], p=[1]), "p must have 2"),
        (lambda: T.Compose([T.Views(a=FLIP), FLOAT]), "must come last"),
        (lambda: T.Views(a=T.Views(b=FLIP)), "must come last"),
    ],
)
def test_a_wrong_argument_fails_at_construction(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize(
    ("transform", "inpt", "message"),
    [
        (T.Resize(9), torch.zeros(17, 11, 3), r"permute\(2, 0, 1\)"),
        (T.RandomHorizontalFlip(0), torch.zeros(17, 11, 3), r"permute\(2, 0, 1\)"),
        (T.ToTensor(), torch.zeros(17, 11, 3), r"permute\(2, 0, 1\)"),
        (T.Resize(9), torch.zeros(17, 11), r"image\[None\]"),
        (T.Resize(9), torch.zeros(99), "DecodeImage"),
        (T.Resize(9), np.zeros((17, 11, 3)), "ToImage"),
        (T.Resize(9), {"jpg": textured()}, "rename"),
        (T.Normalize(0.5, 0.2), textured(), r"ToDtype\(torch.float32, scale=True\)"),
        (T.Normalize(0.5, 0.2), pil(textured()), r"ToDtype\(torch.float32, scale=True\)"),
        (T.Normalize([0.5] * 3, [0.2] * 3), torch.zeros(1, 9, 9), "3 values, but the image has 1"),
        (T.RandomCrop(12), textured(), "pad_if_needed=True"),
        (T.RandomSolarize(128, 1), torch.zeros(3, 9, 9), "divide the threshold by 255"),
        (T.ColorJitter(0.5), textured(channels=4), "color='RGB'"),
        (T.MixUp(num_classes=3), {"image": textured(), "label": 1}, "batch_transform"),
        (T.MixUp(), (torch.zeros(2, 3, 9, 9), torch.arange(2)), "need num_classes"),
        (T.CutMix(num_classes=2), (torch.zeros(2, 3, 9, 9), torch.tensor([0, 2])), "labels run from 0 to 2"),
        (MIRROR, {"image": textured(), "boxes": torch.zeros(2, 5)}, "N×4"),
        (MIRROR, {"image": textured(), "boxes": [torch.zeros(2, 4)]}, "one by one"),
        (MIRROR, {"image": textured(), "masks": torch.zeros(2, 11, 17)}, "height and width"),
        (
            MIRROR,
            (textured(), tv_tensors.BoundingBoxes([[1.0, 1, 2, 2, 9]], format="XYWHR", canvas_size=(17, 11))),
            "XYXY",
        ),
        (T.SanitizeBoundingBoxes(), {**annotated(), "labels": torch.arange(2)}, "2 entries for 3 objects"),
    ],
)
def test_a_wrong_input_names_the_fix(transform, inpt, message):
    with pytest.raises((KeyError, TypeError, ValueError), match=message):
        transform(inpt)


def test_arguments_come_in_the_forms_that_recipes_use():
    for mode in ("bicubic", T.InterpolationMode.BICUBIC, v2.InterpolationMode.BICUBIC, Image.Resampling.BICUBIC, 3):
        assert T.Resize(np.int64(9), mode).interpolation == "bicubic"
    assert repr(T.Normalize(torch.tensor([0.5, 0.25]), np.array([1, 2]))) == repr(T.Normalize((0.5, 0.25), [1.0, 2.0]))


def test_an_image_and_its_target_come_back_as_a_pair():
    sample = annotated()
    expected, image = MIRROR(sample), sample.pop("image")
    assert_same(MIRROR(image, sample), (expected.pop("image"), expected))
    assert MIRROR((image, 7))[1] == 7
    assert_same(MIRROR(image, pil(sample["masks"][:1]))[1], expected["masks"][0])


@pytest.mark.parametrize("mix", [T.MixUp(num_classes=3), T.CutMix(num_classes=3)])
def test_mixed_labels_tell_how_much_of_each_image_is_shown(mix):
    images = torch.eye(3)[..., None, None].expand(3, 3, 17, 11)  # image i lights channel i
    for _ in range(5):
        mixed, labels = mix(images, torch.arange(3))
        torch.testing.assert_close(mixed.mean((2, 3)), labels)


def test_mixing_finds_labels_in_another_field():
    batch = {"image": torch.rand(2, 3, 9, 9), "label": torch.arange(2), "coarse": torch.arange(2)}
    for getter in ("coarse", lambda batch: batch["coarse"]):
        result = T.MixUp(num_classes=4, labels_getter=getter)(batch)
        assert (result["coarse"].shape, result["label"].shape) == ((2, 4), (2,))


@pytest.mark.parametrize("run", [fusion.apply, lambda t, sample, key: run_fused(t, [sample], [key])[0]])
def test_a_dropped_box_takes_every_kind_of_per_object_field(run):
    sample = {
        "image": textured(),
        "boxes": [[0, 0, 2, 2], [4, 6, 7, 11]],
        "area": np.array([4, 15]),
        "iscrowd": torch.tensor([True, False]),
        "object_names": ["moth", "owl"],
        "captions": ["two", "captions"],
    }
    result = run(T.Compose([T.CenterCrop(5), T.SanitizeBoundingBoxes()]), sample, 0)
    assert result["boxes"].tolist() == [[1, 0, 4, 5]]
    assert (result["area"].tolist(), result["iscrowd"].tolist(), result["object_names"]) == ([15], [False], ["owl"])
    assert result["captions"] == ["two", "captions"]


def test_keypoints_that_leave_the_image_are_hidden_clamped_or_dropped():
    sample = {"image": textured(), "keypoints": torch.tensor([[[5.0, 8, 2]], [[0, 8, 2]]]), "labels": torch.arange(2)}
    cropped = T.CenterCrop(5)(sample)
    assert cropped["keypoints"].tolist() == [[[2, 2, 2]], [[-3, 2, 0]]]
    assert T.ClampKeyPoints()(cropped)["keypoints"].tolist() == [[[2, 2, 2]], [[0, 2, 0]]]
    assert T.SanitizeKeyPoints()(cropped)["labels"].tolist() == [0]


def test_an_images_fill_stays_out_of_its_masks():
    result = T.Pad(1, fill=99)(annotated())
    assert [result[name].flatten()[0] for name in ("image", "masks", "segmentation")] == [99, 0, 0]


def test_a_crop_that_can_never_be_good_enough_leaves_the_sample():
    sample = annotated()
    assert_same(T.RandomIoUCrop(0.9, sampler_options=[0.99])(sample), sample)


def test_the_fields_that_a_labels_getter_picks_follow_their_objects():
    target = {"boxes": torch.tensor([[1.0, 1, 1, 1], [1, 1, 5, 5]]), "ids": torch.tensor([7, 8]), "size": torch.ones(2)}
    _, kept = T.SanitizeBoundingBoxes(labels_getter=lambda inputs: (inputs[1]["ids"],))(textured(), target)
    assert (kept["ids"].tolist(), len(kept["size"])) == ([8], 2)
    with pytest.raises(ValueError, match="declare those fields as 'object'"):
        T.SanitizeBoundingBoxes(labels_getter=lambda sample: list(sample.values()))


def test_foreign_callables_get_the_image_alone():
    image = textured()
    chain = T.Compose([v2.CenterCrop(9), lambda image: image // 2, T.ToTensor()])
    assert_same(chain({"image": image, "label": 3}), {"image": FLOAT(image[:, 4:13, 1:10] // 2), "label": 3})
    with pytest.raises(ValueError, match=r"<lambda> .* cannot move the sample's boxes .* T\.Lambda"):
        chain(annotated())


def test_lambda_vouches_for_a_callable_and_may_pick_types():
    sample = annotated()
    assert_same(T.Lambda(v2.RandomInvert(1))(sample), {**sample, "image": 255 - sample["image"]})
    assert_same(T.Lambda(torch.zeros_like, Image.Image)(sample), sample)


def test_albumentations_gets_the_array_that_it_expects(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    albumentations = pytest.importorskip("albumentations")
    chain = T.Compose([albumentations.Compose([albumentations.HorizontalFlip(p=1)])])
    assert_same(chain(textured()), textured().flip(-1))
    assert chain(pil(textured())) == pil(textured().flip(-1))


def test_a_subclass_keeps_its_own_forward():
    class Darker(T.Resize):
        def forward(self, image):
            return super().forward(image) // 2

    assert_same(T.Compose([Darker(5)])(textured()), T.Resize(5)(textured()) // 2)


def test_several_crops_go_on_through_a_chain():
    chain, image = T.Compose([T.FiveCrop(5), T.ToTensor(), T.Normalize(0.5, 0.5)]), textured()
    expected = torch.stack([FLOAT(crop) * 2 - 1 for crop in T.FiveCrop(5)(image)])
    assert_same(chain(image), expected)
    assert_same(chain(pil(image)), expected)


def test_a_transform_added_to_a_compose_later_is_random_too():
    chain = T.Compose([nn.Identity()])
    chain.transforms.insert(0, T.RandomCrop(3))
    assert len({chain(textured()).sum().item() for _ in range(5)}) > 1
