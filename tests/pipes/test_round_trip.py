"""What `write_shards` packs, `pp.webdataset` of its index gives back."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.release.pipes import stored, write_data
from tests.samples import picture, recipe
from tests.storage.fixtures import server  # noqa: F401


def packed(pipe, folder, **options):
    return pp.webdataset(pp.write_shards(pipe, folder / "%d.tar"), **options)


def assert_same_samples(found, written):
    for ours, theirs in zip(found, written, strict=True):
        ours, theirs = ({k: v for k, v in each.items() if not k.startswith("__")} for each in (ours, theirs))
        assert {k: type(v) for k, v in ours.items()} == {k: type(v) for k, v in theirs.items()}
        for field, value in theirs.items():
            if isinstance(value, torch.Tensor | np.ndarray):
                torch.testing.assert_close(ours[field], value, rtol=0, atol=0)
            else:
                assert ours[field] == value


def sample(seed):
    generator = torch.Generator().manual_seed(seed)

    def draw(top, *shape, dtype=torch.uint8):
        return torch.randint(top, shape, generator=generator, dtype=dtype)

    return {
        "image": draw(256, 3, 11, 17),
        "Target": draw(256, 3, 11, 17),
        "parts": draw(3000, 11, 17, dtype=torch.int32),
        "segmentation": draw(21, 11, 17),
        "depth": draw(100, 1, 11, 17).float(),
        "boxes": torch.tensor([[1.0, 2, 9, 8]])[:seed],
        "masks": draw(2, seed, 11, 17),
        "labels": draw(5, seed, dtype=torch.int64),
        "label": seed,
        "weight": torch.tensor(0.1),
        "score": np.float32(0.1),
        "array": np.arange(3),
        "caption": "é",
        "meta": {"a": [1, None]},
    }


@pytest.mark.parametrize("remote", [False, True])
def test_names_kinds_and_types_come_back(tmp_path, server, remote):  # noqa: F811
    source = pp.Pipe([sample(0), sample(1)]).declare(Target="image", parts="segmentation", depth="map")
    found = packed(source, tmp_path)
    if remote:
        for path in tmp_path.glob("[0i]*"):
            server.put(path.name, path.read_bytes())
        found = pp.urls(server.url("index.json")).popen().webdataset().decode()
    assert_same_samples(found, source)
    assert_same_samples(*(each.transform(T.RandomHorizontalFlip(1.0)) for each in (found, source)))
    assert_same_samples(packed(found, tmp_path / "again"), source)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = write_data(tmp_path_factory.mktemp("data"))
    for folder in ("high", "masks"):
        (root / folder).mkdir()
    for path in (root / "voc/JPEGImages").iterdir():
        image = Image.open(path)
        image.resize((2 * image.width, 2 * image.height)).save(root / "high" / path.name)
        image.quantize(5).save(root / "masks" / path.name)
    return root


@pytest.mark.parametrize(
    "read",
    [
        lambda root: pp.folder(root / "photos", color="L"),
        lambda root: pp.folder(root / "photos").decode(bits=None),
        lambda root: pp.coco(root / "photos", root / "coco.json"),
        lambda root: pp.voc(root / "voc"),
        lambda root: pp.folder(
            root / "voc/JPEGImages", paired={"target": root / "high", "segmentation": root / "masks"}
        ),
    ],
)
def test_sources_come_back_with_their_options(data, tmp_path, read):
    source, found = read(data), packed(read(data), tmp_path)
    assert_same_samples(found, source)
    assert found.categories == source.categories
    assert_same_samples(*(each.transform(T.CenterCrop(7)) for each in (found, source)))


def test_an_option_that_is_given_overrules_the_recorded_one(data, tmp_path):
    assert len(packed(pp.folder(data / "photos", color="L"), tmp_path, color="RGB")[0]["image"]) == 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("exif", [False, True])
def test_a_photo_is_turned_only_if_it_was_before(tmp_path, kind, exif):
    file, turned = io.BytesIO(), Image.Exif()
    turned[0x112] = 6
    Image.open(io.BytesIO(picture(0))).save(file, kind, exif=turned)
    source = pp.Pipe([{"image": file.getvalue()}]).decode(exif=exif)
    assert_same_samples(packed(source, tmp_path), source)
    assert_same_samples(pp.webdataset(tmp_path / "0.tar").rename(image="jpg;png"), source)


def test_a_program_that_names_members_works_on_old_and_new_shards(data, tmp_path):
    old, new = pp.webdataset(stored("0.1.0") / "shards/s-index.json"), packed(pp.folder(data / "photos"), tmp_path)
    programs = [
        lambda pipe: pipe.rename(image="jpg;png", label="cls"),
        lambda pipe: pipe.select("png", "cls"),
        lambda pipe: pipe.select("png", "cls").map(lambda sample: {"image": sample["png"], "n": sample["cls"]}),
        lambda pipe: pipe.map(str, field="cls").select("cls"),
        lambda pipe: pipe.filter(bool, field="cls").rename(x="png").select("x"),
    ]
    for program in programs:
        assert_same_samples(program(new), program(old))
        assert_same_samples(program(old + new), program(old + old))
    assert type(new[23]) is dict
    assert (new[23]["label"], "cls" in new[23], new.column("cls")[23]) == (2, False, 2)
    assert "fused" in new.rename(image="png").transform(recipe()).explain()
    assert packed(pp.folder(data / "photos"), tmp_path, decoder=None)[0]["cls"] == b"0"


def test_annotations_by_their_members_names_are_arrays_as_before(data, tmp_path):
    old = pp.webdataset(stored("0.1.0") / "coco-shards/c-index.json")
    new = packed(pp.coco(data / "photos", data / "coco.json").take(len(old)), tmp_path)
    names = {"boxes": "boxes.npy", "labels": "labels.npy", "masks": "masks.outlines;masks.npy"}
    for pipe in (new, pp.webdataset(tmp_path / "0.tar")):
        assert_same_samples(
            *(each.rename(**names).select(*names).map(np.asarray, field="masks") for each in (pipe, old))
        )


def test_real_yolo_sets_come_back(real_data, tmp_path):
    for name in ("crops", "flowers"):
        source = pp.yolo(real_data / "yolo" / name)
        assert_same_samples(packed(source, tmp_path), source)
        size = sum(path.stat().st_size for path in (real_data / "yolo" / name).glob("train/*/*"))
        assert (tmp_path / "0.tar").stat().st_size <= 1.2 * size


def test_real_annotations_take_little_more_room_than_their_files(real_data, tmp_path):
    images, annotations = real_data / "coco/val2017", real_data / "coco/annotations/instances_val2017.json"
    source = pp.coco(images, annotations)
    assert_same_samples(packed(source, tmp_path), source)
    size = annotations.stat().st_size + sum(
        (images / sample["__key__"]).stat().st_size for sample in source.select("labels")
    )
    assert (tmp_path / "0.tar").stat().st_size <= 1.2 * size
