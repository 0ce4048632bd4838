"""No error or warning passes a name's control codes on to the terminal."""

import json
import traceback
import warnings

import pytest

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.samples import picture

NAME = "x\x1b[31m\nforged"
BOX = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>a</xmax><ymax>5</ymax></bndbox>"
IMAGE = {"id": 1, "file_name": f"{NAME}.jpg", "height": 5, "width": 5}
COCO = {"images": [IMAGE], "categories": [{"id": 1, "name": NAME}], "annotations": []}

CASES = {
    "an empty folder": ({f"{NAME}/a.txt": b""}, lambda root: pp.folder(root / NAME)),
    "a bad image": ({f"a/{NAME}.jpg": b"no", "b/1.jpg": picture(0)}, pp.folder),
    "only bad images": ({f"{NAME}.jpg": b"no"}, lambda root: list(pp.Loader(pp.folder(root), 1, on_error="skip"))),
    "an image beside classes": ({f"{NAME}.jpg": picture(0), "a/1.jpg": picture(0), "b/1.jpg": picture(0)}, pp.folder),
    "a missing partner": (
        {f"images/{NAME}.jpg": picture(0), "images/a.jpg": picture(0), "masks/a.png": picture(0, "PNG")},
        lambda root: pp.folder(root / "images", paired={"segmentation": root / "masks"}),
    ),
    "a partner of another size": (
        {f"images/{NAME}.jpg": picture(0), f"masks/{NAME}.png": picture(1, "PNG")},
        lambda root: pp.folder(root / "images", paired={"target": root / "masks"}),
    ),
    "a missing COCO image": (
        {"a.jpg": picture(0), "c.json": json.dumps(COCO).encode()},
        lambda root: pp.coco(root, root / "c.json"),
    ),
    "a COCO image of another size": (
        {f"{NAME}.jpg": picture(0), "c.json": json.dumps(COCO).encode()},
        lambda root: pp.coco(root, root / "c.json"),
    ),
    "bad XML": ({f"JPEGImages/{NAME}.jpg": picture(0), f"Annotations/{NAME}.xml": b"<a"}, pp.voc),
    "a bad VOC box": (
        {
            f"JPEGImages/{NAME}.jpg": picture(0),
            f"Annotations/{NAME}.xml": f"<annotation><object><name>a</name>{BOX}</object></annotation>".encode(),
        },
        pp.voc,
    ),
    "a bad YOLO row": ({f"images/{NAME}.jpg": picture(0), f"labels/{NAME}.txt": b"0 a"}, pp.yolo),
    "a bad shard": ({f"{NAME}.tar": b"no"}, lambda root: pp.webdataset(f"{root}/*.tar")),
    "a bad index": ({f"{NAME}.json": b"no"}, lambda root: pp.webdataset(f"{root}/*.json")),
    "a shard that is a folder": ({f"{NAME}/a": b""}, lambda root: pp.webdataset([root / NAME])),
    "a small image": ({f"{NAME}.jpg": picture(0)}, lambda root: pp.folder(root).transform(T.RandomCrop(500))),
    "a file that has gone": (
        {f"{NAME}.jpg": picture(0)},
        lambda root: (pp.folder(root), (root / f"{NAME}.jpg").unlink())[0],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_name_is_shown_with_escapes(tmp_path, case):
    files, read = CASES[case]
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            list(read(tmp_path))
            said = ""
        except (ValueError, OSError, RuntimeError) as error:
            said = "".join(traceback.format_exception(error))
    said += "".join(str(warning.message) for warning in caught)
    assert "x\\x1b[31m\\nforged" in said
    assert "\x1b" not in said


def test_a_readers_warning_points_at_its_caller(tmp_path):
    for name in ("cat/1.jpg", "stray.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(picture(0))
    with pytest.warns(UserWarning, match="left out") as caught:
        pp.folder(tmp_path)
    assert caught[0].filename == __file__
