import numpy as np
import pytest
import torch

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.image import decoder as decoding
from pixelpipe.order.keys import derive, fold
from tests.samples import MEAN, ONE_LEVEL, STD, assert_same_batches, picture, recipe


def batches(pipe, size=16, **options):
    return list(pp.Loader(pipe, size, seed=0, **options))


def images(pipe, **options):
    return torch.cat([batch["image"] for batch in batches(pipe, **options)])


def one_by_one(pipe, transform):
    """What the transform gives by itself, with the keys that the Loader uses in its first epoch."""
    keys = fold(fold(fold(derive(0, 0, "samples"), np.arange(len(pipe))), 0), 0).tolist()
    return [transform.forward_sample(sample, key) for sample, key in zip(pipe, keys, strict=True)]


@pytest.fixture
def nothing_decoded_apart(monkeypatch):
    monkeypatch.setattr(decoding, "decode_tensor", lambda *_: pytest.fail("an image was decoded outside the core"))


def test_the_fused_recipe_is_within_one_level_of_its_transforms(photos):
    expected = torch.stack([sample["image"] for sample in one_by_one(pp.folder(photos), recipe())])
    assert (images(pp.folder(photos).transform(recipe())) - expected).abs().max() <= ONE_LEVEL


def test_and_so_it_is_on_real_photos(real_data):
    folder = pp.folder(real_data / "imagenet")
    expected = torch.stack([sample["image"] for sample in one_by_one(folder, recipe(224))])
    assert (images(folder.transform(recipe(224)), size=50) - expected).abs().max() <= ONE_LEVEL


@pytest.mark.parametrize(
    "build",
    [
        lambda data, t: data.map(str, field="label").transform(t),
        lambda data, t: data.transform(t).map(str, field="label").select("image"),
        lambda data, t: data.rename(jpg="image").rename(image="png;jpg").transform(t),
        lambda data, t: data.filter(lambda sample: sample["label"] >= 0).transform(t),
        lambda data, t: data.transform(t).filter(lambda label: label >= 0, field="label"),
        lambda data, t: (data.take(20) + data[20:]).transform(t),
        lambda data, t: data.shuffle(1).subset(lambda sample: True).transform(t),
        lambda data, t: (
            data.transform(t.transforms[0]).map(str, field="label").transform(T.Compose(list(t.transforms[1:])))
        ),
    ],
)
def test_stages_that_leave_the_image_alone_keep_fusion(photos, nothing_decoded_apart, build):
    pipe = build(pp.folder(photos), recipe())
    assert images(pipe).shape == (53, 3, 32, 32)
    assert (
        "fused, in one native call: decode, RandomResizedCrop, RandomHorizontalFlip, ToDtype, Normalize"
        in pipe.explain()
    )


def test_a_chain_is_fused_as_far_as_it_can_be(photos, nothing_decoded_apart):
    head = [T.RandomResizedCrop(32), T.RandomHorizontalFlip()]
    tail = [lambda image: image, T.ToDtype(torch.float32, scale=True), T.Normalize(MEAN, STD)]
    pipe = pp.folder(photos).transform(T.Compose(head + tail))
    assert torch.allclose(images(pipe), images(pp.folder(photos).transform(recipe())), atol=1e-5)
    assert "decode, RandomResizedCrop, RandomHorizontalFlip\n" in pipe.explain()
    assert "runs Python code" in pipe.explain()
    assert "not repeatable with threads" in pipe.explain()


def test_a_map_over_whole_samples_decodes_first_and_changes_no_pixel(photos):
    pipe = pp.folder(photos).map(dict).transform(recipe())
    assert "decoding is not fused: .map(dict)" in pipe.explain()
    assert_same_batches(batches(pipe), batches(pp.folder(photos).transform(recipe())))


def test_pil_images_take_the_pil_kernels(photos):
    transform = T.Compose([T.RandomResizedCrop(32), T.ToTensor()])
    pipe = pp.folder(photos, decoder="pil").transform(transform)
    assert "not fused: RandomResizedCrop, ToTensor" in pipe.explain()
    assert (images(pipe) - images(pp.folder(photos).transform(transform))).abs().max() <= 1.001 / 255


def test_files_pixels_and_floats_may_share_a_batch():
    pixels = pp.Pipe([{"image": picture(0)}]).decode()[0]["image"]
    pipe = pp.Pipe([{"image": image} for image in (picture(0), pixels / 255, pixels)]).decode()
    result = images(pipe.transform(T.Compose([T.CenterCrop(20), T.ToDtype(torch.float32, scale=True)])))
    assert torch.allclose(result, T.CenterCrop(20)(pixels).expand(3, -1, -1, -1) / 255, atol=1e-6)


def test_arrays_go_through_the_core_a_batch_at_a_time():
    table = pp.Pipe({"image": np.random.default_rng(0).integers(0, 256, (300, 3, 17, 11), np.uint8)})
    transform = T.Compose([T.RandomCrop((17, 11), padding=4), T.RandomHorizontalFlip()])
    expected = torch.stack([sample["image"] for sample in one_by_one(table, transform)])
    assert torch.equal(images(table.transform(transform), size=280), expected)


def test_boxes_move_with_a_fused_image(nothing_decoded_apart):
    sample = {"image": picture(1), "boxes": torch.tensor([[0.0, 0.0, 10.0, 20.0]]), "labels": torch.tensor([3])}
    pipe = pp.Pipe([sample]).decode().transform(T.Compose([T.CenterCrop(40), T.Resize(80), T.RandomHorizontalFlip(1)]))
    (image,), (target,) = batches(pipe, collate_fn=pp.collate_detection)[0]
    assert image.shape == (3, 80, 80)
    assert target["boxes"][0, 2] == 80
    assert target["labels"].tolist() == [3]


def test_masks_dropped_after_a_transform_are_never_made():
    pipe = pp.Pipe([{"image": picture(1), "masks": None}]).map(pytest.fail, field="masks").decode()
    assert set(pipe.transform(recipe()).select("image")[0]) == {"image"}


def test_a_transform_that_cannot_take_one_image_names_it():
    pipe = pp.Pipe({"image": [torch.zeros(3, side, side, dtype=torch.uint8) for side in (9, 4, 9)]})
    with pytest.raises(ValueError, match="in sample '1'"):
        batches(pipe.transform(T.RandomCrop(8)))
    assert batches(pipe.transform(T.RandomCrop(8)), on_error="skip")[0]["__key__"] == ["0", "2"]
