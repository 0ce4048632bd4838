"""`pp.coco` and `pp.voc`, on files as labelling tools leave them."""

import json

import pytest
from PIL import Image

import pixelpipe as pp
from pixelpipe import datasets
from tests.datasets.comparing import plain
from tests.datasets.making import picture, under, voc_xml, write_tree, zipped
from tests.datasets.standins import STANDINS, coco_documents, voc_members

PHOTOS = {name: picture() for name in ("a.jpg", "b.jpg", "café.jpg")}
CAT = voc_xml(("cat", 2, 2, 9, 8))


def sideways():
    exif = Image.Exif()
    exif[0x0112] = 6
    return picture(exif=exif)


def coco(root, names, images="images"):
    (root / "labels.json").write_text(json.dumps(coco_documents(names)["instances"]))
    return pp.coco(root / images, root / "labels.json")


def without_keys(pipe):
    return plain({field: value for field, value in sample.items() if field != "__key__"} for sample in pipe)


def test_coco_gives_what_the_builtin_dataset_does(publish, tmp_path):
    publish("coco")
    write_tree(tmp_path, STANDINS["coco"]())
    pipe = coco(tmp_path, [f"{id:012}.jpg" for id in (9, 5, 7)], "train2017.zip")
    assert plain(pipe) == plain(datasets.load("coco"))
    assert [pipe.categories[label] for label in (0, 1, 2, 90)] == ["__background__", "person", "N/A", "toothbrush"]


@pytest.mark.parametrize(
    "names",
    [["./a.jpg", "images/b.jpg", "../images/café.jpg"], ["C:\\data\\a.JPG", "/home/me/b.jpg", "cafe\u0301.jpg"]],
)
def test_coco_finds_images_by_the_paths_that_tools_write(tmp_path, names):
    write_tree(tmp_path, under("images", PHOTOS))
    assert without_keys(coco(tmp_path, names)) == without_keys(coco(tmp_path, list(PHOTOS)))


def test_coco_does_not_guess_between_folders(tmp_path):
    write_tree(tmp_path, {"all.zip": zipped(under("train", PHOTOS) | under("val", PHOTOS))})
    with pytest.raises(ValueError, match=r"b\.jpg may be train/b\.jpg or val/b\.jpg"):
        coco(tmp_path, list(PHOTOS), "all.zip")
    assert len(coco(tmp_path, list(PHOTOS), "all.zip/val")) == 3


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.jpg", "b.jpg", "lost.jpg"], "lacks 1 of the 3 annotated images, such as lost.jpg"),
        (["a.jpg", "x/b.jpg", "y/b.jpg"], "both fit b.jpg"),
    ],
)
def test_coco_refuses_to_lose_or_share_an_image(tmp_path, names, message):
    write_tree(tmp_path, under("images", PHOTOS))
    with pytest.raises((FileNotFoundError, ValueError), match=message):
        coco(tmp_path, names)


@pytest.mark.parametrize("size", [(17, 11), (11, 17)])
def test_a_phones_photo_is_turned_the_way_it_was_labelled(tmp_path, size):
    images = [{"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}]
    write_tree(tmp_path, {"a.jpg": sideways(), "a.xml": voc_xml(size=size), "a.json": json.dumps({"images": images})})
    for pipe in (pp.voc(tmp_path), pp.coco(tmp_path, tmp_path / "a.json")):
        assert pipe[0]["image"].shape == (3, size[1], size[0])


def test_photos_labelled_both_ways_need_a_choice(tmp_path):
    write_tree(
        tmp_path, {"a.jpg": sideways(), "a.xml": voc_xml(), "b.jpg": sideways(), "b.xml": voc_xml(size=(11, 17))}
    )
    with pytest.raises(ValueError, match=r"b\.jpg was labelled upright, but .*a\.jpg as it is stored"):
        pp.voc(tmp_path)
    assert pp.voc(tmp_path, exif=False)[1]["image"].shape == (3, 11, 17)


def test_images_resized_after_labelling_get_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="is 17×11, but was labelled as 34×22"):
        pp.voc(write_tree(tmp_path, {"a.jpg": picture(), "a.xml": voc_xml(size=(34, 22))}))


@pytest.mark.parametrize("task", ["detection", "segmentation"])
def test_voc_gives_what_the_builtin_dataset_does(publish, tmp_path, task):
    publish("voc")
    archive = write_tree(tmp_path, STANDINS["voc"]()) / "VOCtrainval_11-May-2012.tar"
    pipe, builtin = pp.voc(archive, split="train", task=task), datasets.load("voc", task=task)
    assert (plain(pipe), pipe.categories) == (plain(builtin), builtin.categories)


@pytest.mark.parametrize(
    ("images", "annotations"),
    [
        ("", ""),
        ("JPEGImages/", "Annotations/"),
        ("set/images/", "set/labels/"),
        ("photos/", ""),
        ("x/JPEGImages/", "x/annotations/"),
    ],
)
def test_voc_pairs_files_in_the_usual_layouts(tmp_path, images, annotations):
    files = {f"{images}a.b.JPG": picture(), f"{images}c.png": picture("PNG", size=(5, 4)), f"{annotations}._c.xml": "x"}
    files |= {f"{annotations}a.b.xml": CAT, f"{annotations}c.xml": voc_xml(size=(5, 4))}
    samples = [(sample["image"].shape, sample["boxes"].shape) for sample in pp.voc(write_tree(tmp_path, files))]
    assert samples == [((3, 11, 17), (1, 4)), ((3, 4, 5), (0, 4))]


def test_vocs_labels_are_the_same_in_every_split(tmp_path):
    files = {f"JPEGImages/{name}.jpg": picture() for name in "ab"}
    files |= {"Annotations/a.xml": CAT, "Annotations/b.xml": voc_xml(("zebra", 2, 2, 9, 8))}
    write_tree(tmp_path, files | {"ImageSets/Main/val.txt": "\ufeffJPEGImages\\b.jpg \r\n\r\n"})
    pipe = pp.voc(tmp_path, split="val")
    assert (pipe.categories, pipe[0]["labels"].tolist()) == (["__background__", "cat", "zebra"], [2])
    assert pp.voc(tmp_path, categories=["zebra", "cat"])[0]["labels"].tolist() == [1]
    with pytest.raises(ValueError, match=r"b\.xml has the class 'zebra'. Did you mean 'Zebra'"):
        pp.voc(tmp_path, categories=["Zebra", "cat"])
    with pytest.raises(FileNotFoundError, match="Did you mean 'val'"):
        pp.voc(tmp_path, split="valid")


def test_voc_says_which_images_it_leaves_out(tmp_path):
    with pytest.warns(UserWarning, match="2 of the 3 images .* have no XML file"):
        assert len(pp.voc(write_tree(tmp_path, PHOTOS | {"a.xml": CAT}))) == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (PHOTOS, "holds no XML files"),
        ({"a.xml": CAT}, "lacks 1 of the 1 annotated images"),
        ({"a.xml": CAT, "b.xml": CAT, "a.jpg": picture(), "a.png": picture("PNG")}, "would share one annotation"),
        (under("VOC2007", voc_members({"val": ["1"]})) | under("VOC2012", voc_members({"val": ["1"]})), "several sets"),
    ],
)
def test_voc_names_what_is_wrong_with_a_folder(tmp_path, files, message):
    with pytest.raises((FileNotFoundError, ValueError), match=message):
        pp.voc(write_tree(tmp_path, files))
