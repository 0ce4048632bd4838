"""Images that do not have the size that their annotations record."""

import json

import pytest
import torch

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.datasets.making import picture, voc_xml, write_tree

SQUARE = [[8, 4, 24, 4, 24, 12, 8, 12]]
RUNS = {"size": [24, 32], "counts": [8 * 24 + 4, *[8, 16] * 15, 8, 12 + 8 * 24]}


def coco(root, segmentation=SQUARE, count=2, **options):
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 32, "height": 24} for n in range(count)]
    shape = {"category_id": 1, "bbox": [8, 4, 16, 8], "keypoints": [12, 8, 2], "segmentation": segmentation}
    objects = [{"image_id": n, **shape} for n in range(count)]
    document = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "cat"}]}
    (root / "a.json").write_text(json.dumps(document))
    return pp.coco(root, root / "a.json", **options)


@pytest.mark.parametrize("segmentation", [SQUARE, RUNS], ids=["polygon", "runs"])
def test_all_annotations_are_scaled_from_the_recorded_size(tmp_path, segmentation):
    write_tree(tmp_path, {"0.jpg": picture(size=(32, 24)), "1.jpg": picture(size=(16, 6))})
    with pytest.raises(ValueError, match=r"1\.jpg .* 16×6, but was labelled as 32×24.* labelled_size="):
        coco(tmp_path, segmentation)
    pipe = coco(tmp_path, segmentation, labelled_size="recorded")
    mask = torch.zeros(1, 6, 16, dtype=torch.uint8)
    mask[0, 1:3, 4:12] = 1
    assert [pipe[1][name].tolist() for name in ("boxes", "keypoints", "area")] == [[[4, 1, 12, 3]], [[[6, 2, 2]]], [16]]
    assert pipe[1]["masks"].equal(mask)
    whole, small = next(iter(pp.Loader(pipe.transform(T.Resize((24, 32))), 2, num_workers=0)))["masks"]
    assert whole.equal(small) and whole.sum() == 128


def test_a_wrong_record_moves_nothing(tmp_path):
    write_tree(tmp_path, {f"{n}.jpg": picture(size=(64, 48)) for n in range(2)})
    sample = coco(tmp_path, labelled_size="actual")[0]
    assert (sample["boxes"].tolist(), sample["masks"].shape) == ([[8, 4, 24, 12]], (1, 48, 64))
    assert sample["masks"][0, 4:12, 8:24].sum() == sample["masks"].sum() == 128


def test_voc_is_settled_in_the_same_way(tmp_path):
    write_tree(tmp_path, {"a.jpg": picture(), "a.xml": voc_xml(("cat", 3, 5, 10, 8), size=(34, 22))})
    with pytest.raises(ValueError, match="labelled_size="):
        pp.voc(tmp_path)
    boxes = [pp.voc(tmp_path, labelled_size=size)[0]["boxes"].tolist() for size in ("recorded", "actual")]
    assert boxes == [[[1, 2, 5, 4]], [[2, 4, 10, 8]]]


def test_resized_images_show_in_their_boxes_if_no_size_is_recorded(tmp_path):
    xml = voc_xml(("cat", 20, 5, 30, 8), ("cat", 2, 14, 9, 20), ("cat", 2, 2, 9, 8), size=(0, 0))
    with pytest.raises(ValueError, match=r"2 box.* outside their image.* resized"):
        pp.voc(write_tree(tmp_path, {"a.jpg": picture(), "a.xml": xml}))


def test_a_size_that_is_one_pixel_out_is_no_error(tmp_path):
    write_tree(tmp_path, {"0.jpg": picture(size=(33, 24))})
    with pytest.warns(UserWarning, match="33×24"):
        assert coco(tmp_path, RUNS, 1)[0]["masks"].shape == (1, 24, 33)


def test_images_that_are_resized_after_their_sizes_were_stored_are_found(tmp_path):
    names = [f"{n}.jpg" for n in range(256)]
    coco(root := write_tree(tmp_path / "set", dict.fromkeys(names, picture(size=(32, 24)))), count=256)
    write_tree(root, dict.fromkeys(names, picture(size=(16, 12))))
    assert coco(root, count=256, labelled_size="recorded")[7]["boxes"].tolist() == [[4, 2, 12, 6]]
