"""Fields of every kind through `.transform`, and what `explain()` and `stats()` say of them."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.image import decoder as decoding
from pixelpipe.image import planes
from tests.image.support import encoded, exif_of, textured
from tests.pipes.test_fusing import batches, one_by_one
from tests.samples import ONE_LEVEL
from tests.transforms.cases import FLIP, FLOAT, annotated, assert_same

KINDS = {"high": "image", "mask": "segmentation", "depth": "map"}
STEPS = [T.RandomResizedCrop(24), FLIP, T.Pad(2, {"image": 9, "segmentation": 255}), FLOAT]


def files(count=6):
    rows = []
    for seed in range(count):
        image = textured(40 + seed, 50, seed=seed)
        classes = image[:1].astype(np.uint16) * 200 if seed % 3 == 2 else image[:1]
        high, depth = image.repeat(2, 1).repeat(2, 2), torch.from_numpy(image[1] / 7).float()
        rows.append(
            {"image": encoded(image), "high": encoded(high, "PNG"), "mask": encoded(classes, "PNG"), "depth": depth}
        )
    return rows


def drawn(pipe):
    return [sample for batch in batches(pipe, collate_fn=list) for sample in batch]


@pytest.mark.parametrize("on_pipe", [True, False])
def test_every_file_of_a_sample_is_decoded_and_moved_by_the_core(monkeypatch, on_pipe):
    data, transform = pp.Pipe(files()).declare(**KINDS).decode(), T.Compose(STEPS, KINDS)
    expected = one_by_one(data, transform)
    for name in ("decode_tensor", "decode_mask"):
        monkeypatch.setattr(decoding, name, lambda *_: pytest.fail("a file was decoded whole"))
    if not on_pipe:
        data = pp.Pipe([{**row, "high.png": row["high"], "mask.png": row["mask"]} for row in files()]).decode()
        data = data.select("image", "high.png", "mask.png", "depth").rename(high="high.png", mask="mask.png")
    for sample, wanted in zip(drawn(data.transform(T.Compose(STEPS) if on_pipe else transform)), expected, strict=True):
        assert_same(sample["mask"], wanted["mask"])
        for name in ("image", "high", "depth"):
            torch.testing.assert_close(sample[name], wanted[name], rtol=0, atol=ONE_LEVEL)


def test_map_files_are_decoded_by_region_as_they_are_stored(monkeypatch):
    rows, upside_down = [], exif_of(3)
    for channels, kind, depth in [
        (1, "PNG", 257),
        (1, "PNG", 31),
        (1, "PNG", 1),
        (3, "PNG", 1),
        (4, "PNG", 1),
        (3, "JPEG", 1),
    ]:
        values = textured(40, 50, channels) * (np.uint16(depth) if depth > 1 else 1)
        rows.append({"image": encoded(textured(40, 50)), "depth": encoded(values, kind, exif=upside_down)})
    data = pp.Pipe(rows).declare(depth="map").decode()
    views = T.Views(a=T.Compose(STEPS, {"depth": "map"}), b=T.CenterCrop(9))
    expected = one_by_one(data, views)
    monkeypatch.setattr(decoding, "decode_tensor", lambda *_: pytest.fail("a file was decoded whole"))
    for sample, wanted in zip(drawn(data.transform(views)), expected, strict=True):
        assert_same(sample["depth_b"], wanted["depth_b"])
        assert (sample["depth_a"].int() - wanted["depth_a"].int()).abs().max() <= 1


def test_a_mask_of_another_size_fails_its_own_sample():
    rows = files(2) + files(1)
    rows[1]["mask"] = rows[0]["mask"]
    pipe = pp.Pipe(rows).declare(**KINDS).decode().transform(T.Compose(STEPS))
    with pytest.raises(ValueError, match=r"mask has shape \[40, 50\], .* \[41, 50\]"):
        batches(pipe)
    assert batches(pipe, on_error="skip")[0]["mask"].shape == (2, 28, 28)


@pytest.fixture
def coco(tmp_path):
    rng, images, objects = np.random.default_rng(0), [], []
    for number in range(8):
        (tmp_path / f"{number}.jpg").write_bytes(encoded(textured(40, 50 + number)))
        images.append({"id": number, "file_name": f"{number}.jpg", "height": 40, "width": 50 + number})
        for _ in range(number % 5):
            points = rng.uniform(0, 15, (5, 2)) + rng.uniform(0, 25, 2)
            shapes = {"segmentation": [points.ravel().tolist()], "keypoints": [*points[0], 2, 0, 0, 0]}
            box = [*points.min(0), *np.ptp(points, 0)]
            objects.append({"id": len(objects), "image_id": number, "category_id": 1, "bbox": box, **shapes})
    document = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "thing"}]}
    (tmp_path / "coco.json").write_text(json.dumps(document))
    return pp.coco(tmp_path, tmp_path / "coco.json")


def test_outlines_are_never_drawn_whole_and_equal_those_that_are(coco, monkeypatch):
    steps = [
        T.ScaleJitter((32, 32), (0.5, 3)),
        T.RandomCrop(32, pad_if_needed=True),
        T.RandomHorizontalFlip(0.5, [(0, 1)]),
    ]
    transform = T.Compose([*steps, T.SanitizeBoundingBoxes(min_visibility=0.2)])
    expected = one_by_one(coco, transform)
    assert 0 < sum(len(sample["masks"]) for sample in expected) < 13
    monkeypatch.setattr(planes.Undrawn, "draw", lambda *_: pytest.fail("masks were drawn whole"))
    for sample, wanted in zip(drawn(coco.transform(transform)), expected, strict=True):
        for name in ("boxes", "masks", "keypoints", "labels", "area", "iscrowd"):
            assert_same(sample[name], wanted[name])


def test_pixels_that_are_not_kept_are_not_made():
    rows = files(3)
    cut = [{**row, "image": row["image"][:-300], "high": row["high"][:-300], "mask": row["mask"]} for row in rows]
    pipes = [pp.Pipe(data).declare(**KINDS).decode().transform(T.Compose(STEPS)).select("mask") for data in (cut, rows)]
    assert_same(*([sample["mask"] for sample in drawn(pipe)] for pipe in pipes))


def test_tv_tensors_move_and_are_batched_by_their_kinds():
    def typed(sample):
        boxes = tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=(45, 61))
        return {"img": tv_tensors.Image(sample["image"]), "mask": tv_tensors.Mask(sample["segmentation"]), "b": boxes}

    plain = pp.Pipe([annotated(seed=seed, objects=1 + seed) for seed in range(3)])
    transform = T.Compose([T.RandomCrop(30), FLIP])
    (batch,), (expected,) = batches(plain.map(typed).transform(transform)), batches(plain.transform(transform))
    assert torch.equal(batch["img"], expected["image"])
    assert torch.equal(batch["mask"], expected["segmentation"])
    assert [boxes.tolist() for boxes in batch["b"]] == [boxes.tolist() for boxes in expected["boxes"]]
    assert "moves: img (image), mask (segmentation), b (boxes)" in plain.map(typed).transform(transform).explain()


@pytest.mark.parametrize("first", [FLIP, T.JPEG(90)], ids=["fused", "unfused"])
@pytest.mark.parametrize("name", ["mask.png", "depth"])
def test_an_undeclared_field_of_the_images_size_is_refused(first, name):
    data = pp.Pipe([{"image": row["image"], name: row[name.partition(".")[0]]} for row in files(2) * 9]).decode()
    transform = T.Compose([first, T.CenterCrop(20)])
    pipe = data.transform(transform)
    assert batches(pipe.select("image"))[0]["image"].shape[2:] == (20, 20)
    for _ in range(2):
        with pytest.raises(ValueError, match=f"'{name}' has the image's height and width.*declare"):
            batches(pipe, 4, collate_fn=list, on_error="skip")
    assert data.declare(**{name: "value"}).transform(transform)[0][name].equal(data[0][name])


def test_an_undeclared_field_is_found_in_a_later_sample_and_inside_a_dict():
    image = torch.zeros(3, 11, 17, dtype=torch.uint8)
    pipe = pp.Pipe([{"image": image, "more": None}, {"image": image, "more": {"weights": image[0]}}]).transform(FLIP)
    assert pipe[0]["more"] is None
    with pytest.raises(ValueError, match="'more' has the image's height and width"):
        pipe[1]


def test_record_maps_the_output_back_to_the_original(coco):
    transform = T.Compose([T.Letterbox(64), FLIP])
    pipe = coco.select("image", "boxes").transform(transform, record=True)
    (batch,) = batches(pipe)
    assert batch["original_size"].tolist() == [[40, 50 + number] for number in range(8)]
    for sample, boxes, matrix in zip(coco, batch["boxes"], batch["to_original"], strict=True):
        corners = boxes.reshape(-1, 2, 2) @ matrix[:2, :2].T + matrix[:2, 2]
        torch.testing.assert_close(corners.sort(1).values.flatten(1), sample["boxes"], rtol=0, atol=1e-4)
    assert_same(batches(pipe.select("to_original"))[0]["to_original"], batch["to_original"])
    assert_same(batches(coco.select("image", "boxes").transform(transform))[0]["image"], batch["image"])


def test_the_objects_of_views_are_batched_as_lists(coco):
    crop = T.Compose([T.RandomCrop(20), T.SanitizeBoundingBoxes()])
    (batch,) = batches(coco.transform(T.Views(a=crop, b=T.Resize((8, 8)))))
    assert (batch["a"].shape, batch["b"].shape, "boxes" in batch) == ((8, 3, 20, 20), (8, 3, 8, 8), False)
    assert list(map(len, batch["labels_b"])) == list(map(len, batch["masks_b"])) == [0, 1, 2, 3, 4, 0, 1, 2]
    assert list(map(len, batch["labels_a"])) == list(map(len, batch["boxes_a"])) != list(map(len, batch["boxes_b"]))


def test_a_sample_lambda_runs_even_if_only_its_own_field_is_kept(photos):
    def relabel(sample, generator):
        return {**sample, "label": sample["image"].shape[-1]}

    pipe = pp.folder(photos).transform(T.Compose([T.RandomCrop(7), T.SampleLambda(relabel)]))
    assert batches(pipe.select("label"))[0]["label"].unique() == 7
    assert "decode, RandomCrop\n" in pipe.explain()


def test_explain_says_which_fields_move():
    pipe = pp.Pipe([{**row, "label": 1} for row in files(2)]).declare(**KINDS).decode().transform(T.Compose(STEPS))
    assert "moves: image, high (image), mask (segmentation), depth (map)\n    does not move: label" in pipe.explain()
    recoloured = pp.Pipe(files(2)).declare(**KINDS).decode().transform(T.Compose([T.RandomInvert(), T.JPEG(50)]))
    assert "changes: image, high (image)\n    does not move: mask, depth" in recoloured.explain()


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        (Image.new("RGB", (9, 9)), "image is a PIL image"),
        (torch.zeros(3, 9, 9, dtype=torch.float16), "image is float16"),
        (torch.zeros(2, 3, 9, 9), "image is not one C×H×W image"),
    ],
)
def test_what_leaves_the_fast_path_is_explained_and_counted(image, reason):
    pipe = pp.Pipe([{"image": image}] * 5).transform(T.RandomCrop(5))
    assert "fused," not in pipe.explain()
    assert f"not fused: RandomCrop ({reason})" in pipe.explain()
    loader = pp.Loader(pipe, 5, collate_fn=list)
    list(loader)
    assert loader.stats()["slow_images"] == {reason: 5}


def test_a_file_that_pillow_decodes_is_explained():
    pipe = pp.Pipe([{"image": encoded(textured(9, 9), "BMP")}]).decode().transform(T.RandomCrop(5))
    assert "decoded by Pillow, which is slower: BMP files" in pipe.explain()


@pytest.mark.parametrize("more", [[], [T.ColorJitter(contrast=0.4)], [T.RandomRotation(10, expand=True)]])
def test_a_very_thin_image_fails_only_its_own_sample(more):
    rows = [{"image": encoded(Image.new("L", size), "PNG")} for size in [(9, 9), (5000 if more else 70_000, 1), (9, 9)]]
    pipe = pp.Pipe(rows).decode().transform(T.Compose([T.Resize(256), *more, T.CenterCrop(8)]))
    assert len(batches(pipe, on_error="skip")[0]["image"]) == 2
    with pytest.raises(ValueError, match="in sample"):
        batches(pipe)


def test_a_fixed_order_does_not_fix_the_draws():
    data = pp.Pipe({"image": np.stack([textured(20, 20)] * 8)}).transform(T.RandomCrop(4))
    loader = pp.Loader(data.filter(bool).take(8).shuffle(0), 8)
    first, second = (list(loader)[0] for _ in range(2))  # noqa: RUF015 (an epoch must end)
    assert first["__key__"] == second["__key__"]
    assert not torch.equal(first["image"], second["image"])


def test_a_bug_of_our_own_is_never_skipped_as_a_bad_sample(monkeypatch):
    pipe = pp.Pipe([{"image": torch.zeros(3, 9, 9)}] * 2).transform(T.GaussianNoise())
    monkeypatch.delattr("pixelpipe.transforms.draws.normal_field")
    with pytest.raises(AttributeError, match="normal_field"):
        batches(pipe, on_error="skip")
