import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as mask_tools

from pixelpipe.image.planes import Undrawn
from pixelpipe.readers.annotations import ImageAnnotations
from pixelpipe.readers.coco import parse_coco


def document(**changes):
    annotation = {"id": 4, "image_id": 7, "category_id": 2, "bbox": [1, 2, 3, 4]} | changes
    images = [{"id": 7, "file_name": "é.jpg", "height": 40, "width": 60}]
    return {"images": images, "annotations": [annotation], "categories": [{"id": 2, "name": "cat"}]}


def read(content, encoding="utf-8"):
    parsed = parse_coco(json.dumps(content, ensure_ascii=False).encode(encoding), "mine.json")
    return ImageAnnotations.from_table(parsed.to_table())


def mask_of(segmentation):
    return Undrawn(read(document(segmentation=segmentation)).objects.outlines, range(1), 40, 60).draw()[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"image_id": "7", "category_id": 2.0},
        {"bbox": ["1", "2.0", "3", "4"]},
        {"bbox": [4, 6, -3, -4]},
        {"keypoints": None, "iscrowd": None},
        {"segmentation": [], "area": None, "iscrowd": False},
    ],
)
def test_what_tools_write_reads_the_same(changes, encoding):
    coco = read(document(**changes), encoding)
    assert {field: values.tolist() for field, values in coco.objects.fields.items()} == {
        "boxes": [[1, 2, 4, 6]],
        "labels": [2],
        "iscrowd": [0],
        "area": [12],
    }
    assert (coco.keys, coco.objects.categories, coco.objects.outlines) == (
        ["é.jpg"],
        ["__background__", "N/A", "cat"],
        None,
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (document(image_id=8), r'annotation 4 \(image_id 8\) is for an image that is not in "images"'),
        (document(category_id=3), "annotation 4 .* category_id=3"),
        (document(bbox=[1, 2, 3]), r"annotation 4 .* bbox=\[1, 2, 3\]"),
        (document(bbox=[1, 2, 3, float("nan")]), "not finite"),
        (document(keypoints=[1, 2]), "triples"),
        (document(segments_info=[]), "panoptic"),
        (document() | {"images": [*document()["images"], {"id": 7, "file_name": "b"}]}, "2 images have the id 7"),
        (document(category_id=None), "annotation 4 .* lacks its 'category_id'"),
        (document(id=None, bbox=None), "annotation number 1 in its list .* lacks its 'bbox'"),
        (document(area="big"), "annotation 4 .* area='big', not a number"),
        (document(image_id=[7]), r"annotation 4 .* image_id=\[7\], not a whole number"),
        (document() | {"annotations": [None]}, 'entry 1 of "annotations" is None'),
        (document() | {"categories": {"2": "cat"}}, '"categories" is .* not a list'),
        (document() | {"images": [{"id": 7, "file_name": "a", "width": "60px"}]}, "image 7 .* width='60px'"),
        (document() | {"images": [{"id": 7}]}, "lacks its 'file_name'"),
        (document() | {"categories": [{"id": 10**12, "name": "cat"}]}, "'cat' has the id 1000000000000"),
        (document() | {"categories": [{"id": 2, "name": None}]}, "lacks its 'name'"),
        (document()["annotations"], "not a COCO annotation file"),
    ],
)
def test_what_would_lose_or_mislabel_an_object_is_refused(content, message):
    with pytest.raises(ValueError, match=f"mine.json.*{message}"):
        read(content)


@pytest.mark.parametrize("data", [b'{"images": [', b"", b"[" * 100_000], ids=["cut", "empty", "deep"])
def test_broken_json_names_the_file(data):
    with pytest.raises(ValueError, match=r"mine\.json is not valid JSON"):
        parse_coco(data, "mine.json")


@pytest.mark.parametrize(
    "shape",
    [
        {"segmentation": [[1, 2, 4, 2, 3, 3], [2, 5, 2, 6, 3, 6]]},
        {"segmentation": {"size": [40, 60], "counts": [42, 1, 80, 3, 2274]}},
        {"keypoints": [1, 6, 2, 0, 0, 0, 4, 2, 1, None, None, None]},
    ],
)
@pytest.mark.parametrize("bbox", [None, []])
def test_a_missing_box_follows_from_the_shape(shape, bbox):
    assert read(document(bbox=bbox, **shape)).objects.boxes.tolist() == [[1, 2, 4, 6]]


def test_an_image_may_be_named_by_its_url_or_repeated():
    image = {"id": 7, "coco_url": "http://example.org/train2017/9.jpg"}
    coco = read(document() | {"images": [image, image]})
    assert (coco.keys, coco.doubts) == (["train2017/9.jpg"], [])


@pytest.mark.parametrize("name", ["Cat", "cat"])
def test_one_class_under_two_ids_is_refused_only_if_both_are_used(name):
    content = document()
    content["categories"].append({"id": 3, "name": name})
    read(content).check_spelling("mine.json")
    content["annotations"] += document(category_id=3)["annotations"]
    with pytest.raises(ValueError, match=f"'cat' and '{name}'"):
        read(content).check_spelling("mine.json")


@given(st.lists(st.integers(0, 2400), max_size=30))
def test_packed_run_lengths_match_pycocotools(edges):
    mask = np.asfortranarray((np.searchsorted(sorted(edges), np.arange(2400)) % 2).reshape(60, 40).T, np.uint8)
    runs = mask_tools.encode(mask)
    assert np.array_equal(mask_of({"size": runs["size"], "counts": runs["counts"].decode()}), mask)


@pytest.mark.parametrize(
    "segmentation",
    [
        [[2, 3, 12, 3, 12, 8, 2, 8]],
        [2, 3, 12, 3, 12, 8, 2, 8],
        [[20, 20, 9, 9], [2, 3, 12, 3, 12, 8, 2, 8]],
        [[[2, 3], [12, 3], [12, 8], [2, 8]]],
    ],
)
def test_polygons_may_be_flat_paired_or_degenerate(segmentation):
    expected = np.zeros((40, 60), np.uint8)
    expected[3:8, 2:12] = 1
    assert np.array_equal(mask_of(segmentation), expected)


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ({"size": [40, 60], "counts": [5, 10**12]}, "a run of"),
        ({"size": [40, 60], "counts": [5, 10]}, "covers 15"),
        ({"size": [60, 40], "counts": [2400]}, "has size"),
        ([[0, 0, 1e12, 0, 5, 5]], "under a million"),
    ],
)
def test_outlines_that_do_not_fit_are_refused(segmentation, message):
    with pytest.raises(ValueError, match=message):
        mask_of(segmentation)


def test_run_lengths_may_be_written_as_text():
    assert mask_of({"size": ["40", "60"], "counts": ["41", "2", "2357"]}).nonzero()[0].tolist() == [1, 2]
