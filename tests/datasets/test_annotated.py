"""`pp.coco` and `pp.voc`, on files as labelling tools leave them."""

import contextlib
import json

import numpy as np
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import datasets
from pixelpipe import transforms as T
from tests.datasets.comparing import plain
from tests.datasets.making import encode, noise, palette_mask, picture, under, voc_xml, write_tree, zipped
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


def annotate(root, sizes, boxes, **more):
    """A COCO file for 0.jpg, 1.jpg and so on, with a width and height and one box for each."""
    images = [{"id": n, "file_name": f"{n}.jpg", "width": w, "height": h} for n, (w, h) in enumerate(sizes)]
    objects = [
        {"image_id": n, "category_id": 1, "bbox": [x, y, w, h], "segmentation": [[x, y, x + w, y, x + w, y + h]]}
        for n, (x, y, w, h) in enumerate(boxes)
    ]
    document = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "cat"}], **more}
    (root / "a.json").write_text(json.dumps(document))
    return root, root / "a.json"


def test_photos_labelled_both_ways_are_each_read_as_they_were_labelled(tmp_path):
    write_tree(
        tmp_path, {"a.jpg": sideways(), "a.xml": voc_xml(), "b.jpg": sideways(), "b.xml": voc_xml(size=(11, 17))}
    )
    with pytest.warns(UserWarning, match=r"b\.jpg was labelled upright, but a\.jpg as it is stored"):
        pipe = pp.voc(tmp_path)
    for form in (pipe, pipe.transform(T.RandomHorizontalFlip())):
        assert [sample["image"].shape for sample in form] == [(3, 11, 17), (3, 17, 11)]
    with pytest.warns(UserWarning, match=r"b\.jpg: it is 17×11, but was labelled as 11×17; check exif="):
        assert pp.voc(tmp_path, exif=False)[1]["image"].shape == (3, 11, 17)


@pytest.mark.filterwarnings("error::UserWarning")
def test_one_photo_among_many_tells_which_way_up_all_were_labelled(tmp_path):
    upside_down = Image.Exif()
    upside_down[0x0112] = 3
    photos = dict.fromkeys([f"{n}.jpg" for n in range(600)], picture())
    root = write_tree(tmp_path / "set", photos | {"1.jpg": sideways(), "2.jpg": picture(exif=upside_down)})
    files = annotate(root, [(17, 11)] * 600, [])
    for _ in ("measured", "stored"):
        assert pp.coco(*files)[1]["image"].shape == (3, 11, 17)
        assert pp.coco(*files)[2]["image"].equal(pp.coco(*files, exif=False)[2]["image"])
    (root / "1.jpg").write_bytes(picture(size=(34, 22)))
    with pytest.warns(UserWarning, match=r"1 image.* 1\.jpg: it is 34×22"):
        pp.coco(*files)
    (root / "1.jpg").write_bytes(picture())
    pp.coco(*files)


@pytest.mark.parametrize("fused", [False, True])
def test_an_image_that_changes_later_is_held_against_its_record_as_it_is_read(tmp_path, fused):
    files = {"0.jpg": picture(), "0.xml": CAT, "0.txt": "0 0.5 0.5 0.1 0.1", "0.png": picture("PNG", "L")}
    write_tree(tmp_path / "set", files)
    pipes = [
        pp.coco(*annotate(tmp_path / "set", [(17, 11)], [])),
        pp.folder(tmp_path / "set", paired={"mask": "*.png"}),
    ]
    (tmp_path / "set/0.png").rename(tmp_path / "0.png")
    pipes += [pp.voc(tmp_path / "set"), pp.yolo(tmp_path / "set")]
    write_tree(tmp_path / "set", {"0.jpg": picture(size=(34, 22))})
    for pipe in pipes:
        pipe = pipe.select("image").transform(T.CenterCrop(4)) if fused else pipe.select("image")
        with pytest.raises(ValueError, match=r"0\.jpg is 34×22, but was labelled as 17×11"):
            list(pipe)


@pytest.mark.parametrize(("info", "box"), [({"contributor": "Label Studio"}, [1, 1, 4, 4]), ({}, [1, 12, 4, 4])])
def test_a_tool_may_record_the_stored_size_and_label_upright(tmp_path, info, box):
    files = annotate(write_tree(tmp_path, {"0.jpg": sideways()}), [(17, 11)], [box], info=info)
    with contextlib.nullcontext() if info else pytest.warns(UserWarning, match="boxes fit only when it is upright"):
        sample = pp.coco(*files)[0]
    assert (sample["image"].shape, sample["masks"].shape) == ((3, 17, 11), (1, 17, 11))
    assert sample["boxes"].tolist() == [[1, box[1], 5, box[1] + 4]]


def test_every_reader_takes_the_options_of_decode(tmp_path):
    write_tree(tmp_path, {"0.jpg": encode(Image.new("I;16", (17, 11), 32768), "PNG"), "0.xml": CAT, "0.txt": ""})
    files = annotate(tmp_path, [(17, 11)], [])
    for read, arguments in {pp.folder: [tmp_path], pp.voc: [tmp_path], pp.yolo: [tmp_path], pp.coco: files}.items():
        images = [read(*arguments, **options)[0]["image"] for options in ({}, {"color": "L"}, {"bits": None})]
        assert [(len(image), image.dtype) for image in images] == [
            (3, torch.uint8),
            (1, torch.uint8),
            (1, torch.uint16),
        ]


def test_masks_count_as_a_stage_in_the_seeds_that_checkpoints_depend_on(tmp_path):
    write_tree(tmp_path, {"0.jpg": picture()})
    pipes = [pp.coco(*annotate(tmp_path, [(17, 11)], boxes)).map(dict) for boxes in ([], [[1, 1, 4, 4]])]
    assert [pipe._node.stages[-1].number for pipe in pipes] == [1, 2]


def test_a_missing_size_follows_from_the_image(tmp_path):
    files = annotate(write_tree(tmp_path, {"0.jpg": picture()}), [(None, 0)], [[1, 1, 4, 4]])
    assert pp.coco(*files)[0]["masks"].shape == (1, 11, 17)


def test_a_box_that_overhangs_is_cut_down_and_kept(tmp_path):
    write_tree(tmp_path, {"0.jpg": picture(), "0.xml": voc_xml(("cat", 11, 1, 17.1, 12))})
    for pipe in (pp.coco(*annotate(tmp_path, [(17, 11)], [[10, -0.2, 7.1, 12]])), pp.voc(tmp_path)):
        assert pipe.transform(T.SanitizeBoundingBoxes())[0]["boxes"].tolist() == [[10, 0, 17, 11]]
    with pytest.warns(UserWarning, match=r"1 box.* outside their image, as in 0\.jpg"):
        assert pp.coco(*annotate(tmp_path, [(17, 11)], [[20, 2, 3, 3]]))[0]["boxes"].tolist() == [[20, 2, 23, 5]]


def test_an_image_that_is_listed_twice_gives_two_samples(tmp_path):
    files = annotate(write_tree(tmp_path, {"0.jpg": picture()}), [(17, 11)] * 2, [[1, 1, 2, 2], [3, 3, 2, 2]])
    files[1].write_text(files[1].read_text().replace("1.jpg", "0.jpg"))
    with pytest.warns(UserWarning, match="again under another id"):
        assert [sample["boxes"].tolist() for sample in pp.coco(*files)] == [[[1, 1, 3, 3]], [[3, 3, 5, 5]]]


def test_the_only_file_of_a_name_is_found_unless_it_is_in_another_split(tmp_path):
    write_tree(tmp_path, under("export/train", PHOTOS))
    assert len(coco(tmp_path, [f"..\\media\\upload\\4\\{name}" for name in PHOTOS], "export")) == 3
    with pytest.raises(FileNotFoundError, match="lacks 3 of the 3"):
        coco(tmp_path, [f"val/{name}" for name in PHOTOS], "export")


def test_a_large_coco_file_is_parsed_once_for_each_version(tmp_path, monkeypatch):
    files = annotate(write_tree(tmp_path, {"0.jpg": picture()}), [(17, 11)], [[1, 1, 8, 8]], padding="x" * 2**20)
    first = plain(pp.coco(*files))
    with monkeypatch.context() as patch:
        patch.setattr("pixelpipe.readers.coco.parse_coco", None)
        assert plain(pp.coco(*files)) == first
    files[1].write_text(files[1].read_text().replace("[1, 1, 8, 8]", "[2, 1, 8, 8]"))
    assert pp.coco(*files)[0]["boxes"].tolist() == [[2, 1, 10, 9]]


def test_vocs_lists_may_say_more_after_each_id(tmp_path):
    files = {f"JPEGImages/{name}.jpg": picture() for name in ("a", "b", "c 1", "d")}
    files |= {f"Annotations/{name}.xml": CAT for name in ("a", "b", "c 1", "d")}
    text = "a.jpg  1\nb -1\nc 1\nJPEGImages/d.jpg Annotations/d.xml"
    write_tree(tmp_path, files | {"ImageSets/Main/cat_train.txt": text})
    assert [sample["__key__"] for sample in pp.voc(tmp_path, split="cat_train")] == ["a", "b", "c 1", "d"]


IDS = noise(11, 17, high=2)
COLOURED = encode(Image.fromarray(np.array([[0, 0, 0], [250, 50, 83]], np.uint8)[IDS]), "PNG")
LABEL_MAP = {"labelmap.txt": "# label:color_rgb:parts:actions\nground:0,0,0::\nbolt:250,50,83::\n"}


@pytest.mark.parametrize(
    ("mask", "more", "names"),
    [
        (COLOURED, LABEL_MAP, ["ground", "bolt"]),
        (palette_mask(IDS), LABEL_MAP, ["ground", "bolt"]),
        (palette_mask(IDS), {"class_names.txt": "ground\nbolt"}, ["ground", "bolt"]),
        (palette_mask(IDS), {}, None),
    ],
    ids=["colours", "indices", "labelme", "no names"],
)
def test_vocs_masks_have_the_classes_that_their_tool_wrote(tmp_path, mask, more, names):
    write_tree(tmp_path, {"JPEGImages/a.jpg": picture(), "SegmentationClass/a.png": mask, **more})
    pipe = pp.voc(tmp_path, task="segmentation")
    assert (pipe.categories, pipe[0]["segmentation"].tolist()) == (names, IDS.tolist())


def test_vocs_masks_are_held_against_their_images(tmp_path):
    write_tree(tmp_path, {"JPEGImages/a.jpg": sideways(), "SegmentationClass/a.png": palette_mask(IDS)})
    assert pp.voc(tmp_path, task="segmentation")[0]["image"].shape == (3, 11, 17)
    write_tree(tmp_path, {"JPEGImages/a.jpg": picture(size=(34, 22))})
    with pytest.raises(ValueError, match="is 34×22, but was labelled as 17×11; bring each mask"):
        pp.voc(tmp_path, task="segmentation")


def test_a_resized_image_with_no_objects_gets_only_a_warning(tmp_path):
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
