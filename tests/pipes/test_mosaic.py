import io

import numpy as np
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.image.batch import ImageBatch
from tests.samples import assert_same_batches, keys_of


def shapes(count=12, bad=()):
    """Rectangles on black. Each has a label of its own, which is also its colour and its class in `segmentation`."""
    rng, samples = np.random.default_rng(0), []
    for number in range(count):
        height, width = rng.integers(40, 90, 2)
        labels = np.arange(number % 3) + 3 * number + 1
        masks, boxes = np.zeros((len(labels), height, width), np.uint8), np.zeros((len(labels), 4), np.float32)
        for place, mask in enumerate(masks):
            left, top = place * width // 2 + rng.integers(4), rng.integers(height // 2)
            boxes[place] = left, top, left + width // 2 - 4, top + height // 2
            mask[top : top + height // 2, left : left + width // 2 - 4] = 1
        classes = (masks * labels[:, None, None]).sum(0).astype(np.uint8)
        file = io.BytesIO()
        Image.fromarray(classes * 6).convert("RGB").save(file, "PNG")
        centres = np.concatenate([(boxes[:, :2] + boxes[:, 2:]) / 2, np.full((len(labels), 1), 2)], 1)[:, None]
        arrays = {"boxes": boxes, "labels": labels, "masks": masks, "segmentation": classes, "keypoints": centres}
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        image = b"not an image" if number in bad else file.getvalue()
        samples.append({"__key__": str(number), "image": image, "label": number, **tensors})
    return pp.Pipe(samples).decode()


def samples_of(pipe, **options):
    return [sample for batch in pp.Loader(pipe, 4, collate_fn=list, **options) for sample in batch]


def test_the_objects_are_the_same_where_the_image_is_not_wanted():
    mosaics = shapes().mosaic(64)
    whole, alone = samples_of(mosaics), samples_of(mosaics.select("boxes", "labels"))
    assert [sample["boxes"].tolist() for sample in alone] == [sample["boxes"].tolist() for sample in whole]
    assert [sample["labels"].tolist() for sample in alone] == [sample["labels"].tolist() for sample in whole]


def extent(mask):
    rows, columns = mask.nonzero().T
    return torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.mark.parametrize(
    "after",
    [
        T.Identity(),
        T.RandomHorizontalFlip(),
        T.RandomCrop(50),
        T.RandomResizedCrop(48, (0.6, 1), interpolation="nearest-exact"),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_boxes_masks_and_pixels_stay_together(after):
    pipe = shapes().mosaic((64, 80)).transform(T.Compose([after, T.SanitizeBoundingBoxes(min_size=2)]))
    checked = 0
    for sample in samples_of(pipe) + samples_of(pipe, seed=1):
        for box, label, mask in zip(sample["boxes"], sample["labels"], sample["masks"], strict=True):
            assert (extent(mask) - box).abs().max() <= 1
            assert (sample["segmentation"][mask.bool()] == label).all()
            if min(box[2:] - box[:2]) > 7:
                x, y = ((box[:2] + box[2:]) / 2).long().tolist()
                assert sample["image"][:, y, x].tolist() == [6 * label] * 3
                checked += 1
    assert checked > 20


def test_a_keypoint_that_shows_lies_on_its_object():
    seen = 0
    for sample in samples_of(shapes().mosaic(64)):
        for (x, y, visible), mask in zip(sample["keypoints"][:, 0].tolist(), sample["masks"], strict=True):
            if visible:
                seen += 1
                assert mask[max(int(y) - 1, 0) : int(y) + 2, max(int(x) - 1, 0) : int(x) + 2].any()
    assert seen > 5


def test_each_sample_is_one_of_its_four_and_keeps_its_values():
    colours = pp.Pipe({"image": np.arange(20, dtype=np.uint8).repeat(900).reshape(20, 1, 30, 30), "label": range(20)})
    samples = samples_of(colours.mosaic(32, fill=255))
    assert [sample["label"] for sample in samples] == list(range(20))
    assert all(sample["label"] in sample["image"] and 255 not in sample["image"] for sample in samples)
    assert max(len(sample["image"].unique()) for sample in samples) == 4


def test_without_a_mosaic_the_sample_is_alone_in_the_middle():
    sample = {"image": torch.zeros(3, 10, 20, dtype=torch.uint8), "boxes": torch.tensor([[0.0, 0, 20, 10]])}
    alone = pp.Pipe([sample | {"segmentation": torch.ones(10, 20, dtype=torch.uint8)}])
    result = alone.mosaic(40, p=0, fill={"image": 114, "segmentation": 255})[0]
    assert result["boxes"].tolist() == [[0, 10, 40, 30]]
    assert result["image"][0, :, 5].tolist() == [114] * 10 + [0] * 20 + [114] * 10
    assert result["segmentation"][:, 5].tolist() == [255] * 10 + [1] * 20 + [255] * 10


def test_a_larger_target_stays_aligned_to_the_pixel():
    low = torch.randint(256, (6, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    pairs = pp.Pipe({"image": low, "target": low.repeat_interleave(4, 2).repeat_interleave(4, 3)})
    pipe = pairs.declare(target="image").mosaic(32).transform(T.Compose([T.RandomCrop(20), T.RandomVerticalFlip()]))
    (batch,) = pp.Loader(pipe, 6)
    assert torch.equal(batch["target"], batch["image"].repeat_interleave(4, 2).repeat_interleave(4, 3))


def test_it_is_keyed_and_resumes():
    pipe = shapes().mosaic(48, p=0.7).select("image", "boxes")
    loader = pp.Loader(pipe, 4, shuffle=True, num_workers=2)
    batches = iter(loader)
    next(batches)
    resumed = pp.Loader(pipe, 4, shuffle=True, num_workers=0)
    resumed.load_state_dict(loader.state_dict())
    assert_same_batches(batches, resumed)


def test_a_bad_file_costs_only_its_own_sample():
    loader = pp.Loader(shapes(bad=[2, 5]).mosaic(48).select("image"), 4, on_error="skip")
    assert keys_of(loader) == [str(number) for number in range(12) if number not in (2, 5)]
    assert loader.stats()["failures"] == 2


def test_labels_alone_decode_nothing(monkeypatch):
    monkeypatch.setattr(ImageBatch, "__init__", lambda *_, **__: pytest.fail("an image was opened"))
    assert shapes().mosaic(48).column("label").tolist() == list(range(12))


def test_a_later_resize_samples_masks_as_torchvision_does_and_so_may_add_a_pixel():
    """Its "nearest" rounds down, which moves an edge by up to one pixel. The mosaic's own half pixel is scaled too."""
    for sample in samples_of(shapes().mosaic(64).transform(T.Resize(58))):
        for box, mask in zip(sample["boxes"], sample["masks"], strict=True):
            assert not mask.any() or (extent(mask) - box).abs().max() <= 1 + 0.5 * 58 / 64


def test_pil_images_and_floats_make_the_same_mosaic(photos):
    fused = samples_of(pp.folder(photos).take(4).mosaic(48))
    for pipe in (pp.folder(photos, decoder="pil"), pp.folder(photos).map(torch.Tensor.float, field="image")):
        for ours, other in zip(fused, samples_of(pipe.take(4).mosaic(48)), strict=True):
            assert (ours["image"].float() - other["image"].float()).abs().max() <= 1.5


def test_a_canvas_over_the_pixel_limit_is_refused_at_once(monkeypatch):
    monkeypatch.setenv("PIXELPIPE_MAX_PIXELS", "100")
    data = pp.Pipe([{"image": torch.zeros(3, 2, 2, dtype=torch.uint8)}])
    assert data.mosaic(10)[0]["image"].shape == (3, 10, 10)
    with pytest.raises(ValueError, match=r"\.mosaic\(\(10, 11\)\) .* over the limit of 100"):
        data.mosaic((10, 11))
