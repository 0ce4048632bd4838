"""The commands, on sources with boxes, masks and other fields."""

import json

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe.image import layout, scenes
from tests.datasets.making import encode, noise, picture, under, write_tree, zipped

COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 0, 255)], np.uint8)
IDS = np.arange(11 * 17).reshape(11, 17).astype(np.uint8) % 3


def damage(path):
    with tifffile.TiffFile(path) as file:
        last = file.pages[0].dataoffsets[-1]
    with open(path, "r+b") as file:
        file.seek(last + 9)
        file.write(b"damage")


def png(values):
    return encode(Image.fromarray(values), "PNG")


def each(pattern, make):
    return {pattern.format(number): make() for number in range(3)}


IMAGES = each("images/{}.jpg", picture)
YOLO = IMAGES | {"labels/0.txt": "1 0.5 0.5 0.4 0.4\n0 0.1 0.1 0.9 0.1 0.5 0.9", "classes.txt": "cat\ndog"}
POSE = IMAGES | {"labels/1.txt": "0 0.5 0.5 0.4 0.4 0.5 0.5 2", "my.yaml": "train: images\nkpt_shape: [1, 3]"}
ROWS = "".join(
    json.dumps({"file_name": f"{n}.jpg", "text": "a cat", "kg": n / 2, "hot": [n, 1]}) + "\n" for n in range(3)
)
# The files, the arguments, and the same in Python.
SOURCES = {
    "yolo": (YOLO, ["set"], lambda: pp.yolo("set")),
    "yolo in a zip": ({"y.zip": zipped(under("y", YOLO))}, ["set/y.zip"], lambda: pp.yolo("set/y.zip")),
    "pose": (POSE, ["set/my.yaml", "--split", "train"], lambda: pp.yolo("set")),
    "masks": (
        IMAGES | each("masks/{}.png", lambda: png(IDS)),
        ["set/images", "--paired", "masks"],
        lambda: pp.folder("set/images", paired={"segmentation": "masks"}),
    ),
    "colours": (
        IMAGES | each("masks/{}.png", lambda: png(COLOURS[IDS])),
        ["set/images", "--paired", "mask=masks", "--palette", "#000,#f00,#00f"],
        lambda: pp.folder("set/images", paired={"mask": "masks"}, palette=COLOURS),
    ),
    "targets and depth": (
        IMAGES
        | each("high/{}.jpg", lambda: picture(size=(34, 22)))
        | each("far/{}.png", lambda: png(IDS * np.uint16(999))),
        ["set/images", "--paired", "target=high", "--paired", "depth=far"],
        lambda: pp.folder("set/images", paired={"target": "high", "depth": "far"}),
    ),
    "metadata": (
        IMAGES | {"images/m.jsonl": ROWS},
        ["set/images", "--metadata", "m.jsonl", "--extensions", "jpg"],
        lambda: pp.folder("set/images", metadata="m.jsonl"),
    ),
    "voc masks": (
        each("JPEGImages/{}.jpg", picture) | each("SegmentationClass/{}.png", lambda: png(IDS)),
        ["set"],
        lambda: pp.voc("set", task="segmentation"),
    ),
}


def values(pipe):
    return [
        {name: (v.dtype, v.tolist()) if torch.is_tensor(v) else v for name, v in sample.items() if name[:2] != "__"}
        for sample in pipe
    ]


@pytest.mark.parametrize("name", SOURCES)
def test_every_command_takes_every_source(run, tmp_path, name):
    files, arguments, direct = SOURCES[name]
    write_tree(tmp_path / "set", files)
    result = run("check", *arguments, "--json")
    assert (result.json["samples"], result.err) == (3, "")
    run("show", *arguments, "--recipe", "detection", "--size", 16)
    assert Image.open("sheet.png").width > 448
    assert "fused, in one native call: decode" in run("bench", *arguments, "--seconds", 0, "-b", 2, "--workers", 0).out
    index = run("pack", arguments[0], "out", *arguments[1:], "--no-shuffle", "--json").json["index"]
    assert values(pp.webdataset(index)) == values(direct())
    assert run("check", "out", "--json").json.get("masks") == result.json.get("masks")


def test_check_reports_a_masks_classes_and_points_out_black_and_white(run, tmp_path):
    write_tree(tmp_path, IMAGES | each("masks/{}.png", lambda: png((IDS == 1) * np.uint8(255))) | {"c.txt": "sky\nsea"})
    result = run("check", "images", "--paired", "masks")
    assert "only 0 and 255" in result.err and "--palette 0,255" in result.err
    assert "255    3 images   33.2% of pixels" in result.out
    result = run("check", "images", "--paired", "masks", "--palette", "0,255", "--categories", "c.txt", "--json")
    assert result.json["masks"]["segmentation"][1] == {"class": 1, "name": "sea", "images": 3, "pixels": 3 * 62}
    assert not result.err
    assert "--paired segmentation='masks'" in run("check", ".", status=1).out


def test_check_lists_every_annotation_that_does_not_fit(run, tmp_path):
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 17 * (1 + n), "height": 11} for n in range(3)]
    write_tree(tmp_path, IMAGES | {"a.json": json.dumps({"images": images})} | each("masks/{}.png", lambda: png(IDS)))
    report = run("check", "images", "--coco", "a.json", "--json", status=1).json
    assert report["misfits"] == [
        {"key": f"{n}.jpg", "error": f"it is 17×11, but was labelled as {17 * (1 + n)}×11"} for n in (1, 2)
    ]
    write_tree(tmp_path, {"masks/1.png": png(IDS[1:])})
    assert "1.png' is 17×10" in run("check", "images", "--paired", "masks", status=1).out
    samples = [{"image": torch.zeros(3, 11, 17, dtype=torch.uint8), "segmentation": torch.from_numpy(IDS[1:])}]
    pp.write_shards(pp.Pipe(samples), tmp_path / "s/%d.tar")
    assert "but its segmentation is 17×10" in run("check", "s", status=1).out


def test_check_lists_the_files_that_lose_depth_or_bands(run, tmp_path):
    files = {"a.png": png(np.uint16(noise(11, 17)) * 16), "b.tif": encode(Image.fromarray(noise(11, 17, 4)), "TIFF")}
    write_tree(tmp_path, files | {"c.png": png(noise(11, 17) * np.uint16(257))})
    losses = run("check", ".", "--json").json["losses"]
    assert [loss["key"] for loss in losses] == ["a.png", "b.tif"]
    assert "0 to 15" in losses[0]["loss"] and "4 bands" in losses[1]["loss"]
    assert "b.tif: it has 4 bands" in run("check", ".").out


@pytest.mark.parametrize(("order", "shape"), [("separate", (13, 40, 50)), ("contig", (40, 50, 13))])
def test_check_tells_many_bands_from_damage(run, tmp_path, order, shape):
    for name in ("a.tif", "b.tif"):
        bands = np.uint16(noise(*shape)) * 16
        tifffile.imwrite(tmp_path / name, bands, planarconfig=order, photometric="minisblack", compression="zlib")
    damage(tmp_path / "b.tif")
    report = run("check", ".", "--json", status=1).json
    assert [bad["key"] for bad in report["bad"]] == ["b.tif"] and report["width"]["max"] == 50
    assert [(loss["key"], "bits=None" in loss["loss"]) for loss in report["losses"]] == [("a.tif", True)]


def test_check_reads_a_file_again_only_for_the_planes_that_pillow_skips(run, tmp_path, monkeypatch):
    def noting(source, name, *arguments, layout_of=scenes.layout_of):
        opened.add(name.rpartition("/")[2])
        return layout_of(source, name, *arguments)

    def reading(scene, region, planes=scenes.Scene.planes):
        read.add(scene.name.rpartition("/")[2])
        return planes(scene, region)

    opened, read = set(), set()
    monkeypatch.setattr(scenes, "layout_of", noting)
    monkeypatch.setattr(scenes.Scene, "planes", reading)
    (tmp_path / "photo.jpg").write_bytes(picture())
    tifffile.imwrite(tmp_path / "dim.tif", np.uint16(noise(40, 50)) * 16)
    tifffile.imwrite(tmp_path / "infrared.tif", noise(40, 50, 4), photometric="rgb", extrasamples=[0])
    tifffile.imwrite(tmp_path / "pages.tif", noise(3, 40, 50), photometric="minisblack", compression="zlib")
    assert [loss["key"] for loss in run("check", ".", "--json").json["losses"]] == [
        "dim.tif",
        "infrared.tif",
        "pages.tif",
    ]
    assert read == {"pages.tif"} and "photo.jpg" not in opened


@pytest.mark.parametrize(
    "values",
    [noise(40, 50) * np.float32(9), noise(40, 50, 2), noise(2, 40, 50) * np.uint16(257)],
    ids=["unscaled floats", "two bands", "deep planes"],
)
def test_check_calls_no_sound_file_bad_for_needing_full_depth(run, tmp_path, values):
    order = {"planarconfig": "separate" if len(values) == 2 else "contig"} if values.ndim == 3 else {}
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="minisblack", **order)
    np.save(tmp_path / "b.npy", values)
    report = run("check", ".", "--extensions", "tif,npy", "--json").json
    assert [loss["key"] for loss in report["losses"] if "bits=None" in loss["loss"]] == ["a.tif", "b.npy"]


@pytest.mark.parametrize("palette", [(), ("--palette", "0,255")])
def test_check_reads_scenes_over_the_pixel_limit_in_parts(run, tmp_path, monkeypatch, palette):
    monkeypatch.setattr(layout, "SCENE_PIXELS", 1000)
    image = noise(70, 100, 3)
    for folder, values in (("images", image), ("masks", (image[..., 0] > 99) * np.uint8(255))):
        (tmp_path / folder).mkdir()
        tifffile.imwrite(tmp_path / folder / "a.tif", values, tile=(16, 16), compression="zlib")
    command = "check", "images", "--paired", "masks", *palette, "--json"
    whole = run(*command).json
    monkeypatch.setenv("PIXELPIPE_MAX_PIXELS", "5000")
    in_parts = run(*command).json
    assert in_parts | {"formats": 0} == whole | {"formats": 0} and whole["masks"] and whole["mean"]
    damage(tmp_path / "images/a.tif")
    assert "damaged" in run(*command, status=1).json["bad"][0]["error"]
