from functools import partial

import pytest
import torch

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.chunks.padding import Padding
from tests.samples import MEAN, STD


def by_hand(samples, multiple=1, fill=0):
    height, width = (-(-max(s["image"].shape[axis] for s in samples) // multiple) * multiple for axis in (1, 2))
    images = torch.full((len(samples), 3, height, width), fill, dtype=samples[0]["image"].dtype)
    mask = torch.zeros(len(samples), height, width, dtype=torch.bool)
    for row, sample in enumerate(samples):
        _, rows, columns = sample["image"].shape
        images[row, :, :rows, :columns], mask[row, :rows, :columns] = sample["image"], True
    return images, mask


@pytest.mark.parametrize("options", [{}, {"multiple": 32, "fill": 7}])
@pytest.mark.parametrize(
    "steps",
    [
        [T.Resize(30)],
        [T.Resize(300), T.ToTensor()],
        [T.Resize((30, 33))],
        [T.RandomResize(20, 70), T.ToTensor(), T.Normalize(MEAN, STD)],
        [T.Resize(30), T.ToTensor(), T.RandomErasing(1), T.RandomHorizontalFlip()],
        [T.Resize(30), T.ToDtype(torch.bfloat16, scale=True)],
        [T.Resize(30), T.Lambda(torch.clone)],
    ],
)
def test_a_padded_batch_holds_each_image_in_its_corner(photos, steps, options):
    pipe = pp.folder(photos).transform(T.Compose(steps))
    padded = pp.Loader(pipe, 7, collate_fn=partial(pp.collate_padded, **options), num_workers=1)
    for batch, samples in zip(padded, pp.Loader(pipe, 7, collate_fn=list), strict=True):
        images, mask = by_hand(samples, **options)
        for result in (batch, pp.collate_padded(samples, **options)):
            assert torch.equal(result["image"], images)
            assert torch.equal(result["pixel_mask"], mask)
            assert result["label"].tolist() == [sample["label"] for sample in samples]


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_bad_file_leaves_the_others_in_place(photos, on_error):
    data = pp.folder(photos, decoder=None).take(6)
    rows = [sample | {"image": sample["image"][: 700 if row == 1 else None]} for row, sample in enumerate(data)]
    pipe = pp.Pipe(rows).decode().transform(T.Resize(30))
    (batch,), (samples,) = (pp.Loader(pipe, 6, collate_fn=fn, on_error=on_error) for fn in (pp.collate_padded, list))
    assert len(samples) == (5 if on_error == "skip" else 6)
    assert torch.equal(batch["image"], by_hand(samples)[0])


def test_segmentations_are_padded_and_objects_stay_lists():
    samples = [
        {"image": torch.ones(3, *size), "mask": torch.ones(size).long(), "boxes": torch.ones(count, 4)}
        for count, size in enumerate([(2, 3), (3, 1)])
    ]
    collate = partial(pp.collate_padded, fill={"image": 0, "segmentation": 255})
    (batch,) = pp.Loader(pp.Pipe(samples).declare(mask="segmentation"), 2, collate_fn=collate)
    assert batch["mask"].tolist() == [[[1, 1, 1], [1, 1, 1], [255] * 3], [[1, 255, 255]] * 3]
    assert [len(boxes) for boxes in batch["boxes"]] == [0, 1]


def test_the_core_writes_into_the_padded_batch(photos, monkeypatch):
    places, original = [], Padding._padded

    def padded(self, field, images, *rest):
        places.extend(image.data_ptr() for image in images)
        return original(self, field, images, *rest)

    monkeypatch.setattr(Padding, "_padded", padded)
    pipe = pp.folder(photos).take(9).transform(T.Compose([T.Resize(30), T.ToTensor()]))
    (batch,) = pp.Loader(pipe, 9, collate_fn=partial(pp.collate_padded, multiple=8))
    assert places == [image.data_ptr() for image in batch["image"]]
