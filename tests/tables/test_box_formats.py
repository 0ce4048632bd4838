"""Boxes are checked against their format in the same way, whichever reader they came through."""

import io
import json

import numpy as np
import pytest
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

WIDTH, HEIGHT = 170, 110
SIDES = np.array([WIDTH, HEIGHT] * 2)
CORNERS = np.sort(np.random.default_rng(0).integers(0, [WIDTH, HEIGHT], (40, 2, 2)), 1).reshape(-1, 4) + np.array(
    [0.0, 0, 1, 1]
)
SIZES = CORNERS[:, 2:] - CORNERS[:, :2]
WRITTEN = {
    "xyxy": CORNERS,
    "xywh": np.hstack([CORNERS[:, :2], SIZES]),
    "cxcywh": np.hstack([CORNERS[:, :2] + SIZES / 2, SIZES]),
}
WRITTEN |= {f"rel_{name}": boxes / SIDES for name, boxes in WRITTEN.items()}
TABLES = ["parquet", "paths", "arrow", "metadata"]
FLIP = T.RandomHorizontalFlip(1.0)


@pytest.fixture
def image(tmp_path):
    Image.new("RGB", (WIDTH, HEIGHT)).save(file := io.BytesIO(), "PNG")
    (tmp_path / "images").mkdir()
    (tmp_path / "images/a.png").write_bytes(file.getvalue())
    return file.getvalue()


@pytest.fixture
def table(tmp_path, image):
    def table(reader, rows, **options):
        root = tmp_path / "images"
        if reader == "metadata":
            (root / "m.jsonl").write_text("".join(json.dumps({"file_name": "a.png", **row}) + "\n" for row in rows))
            return pp.folder(root, metadata="m.jsonl", **options)
        made = pa.Table.from_pylist([{"image": "a.png" if reader == "paths" else image, **row} for row in rows])
        if reader == "arrow":
            return pp.Pipe(made, **options).decode()
        pq.write_table(made, root / "a.parquet")
        return pp.parquet(root / "a.parquet", **options)

    return table


@pytest.fixture
def annotated(tmp_path, image):
    def annotated(reader, boxes):
        if reader == "yolo":
            (tmp_path / "labels").mkdir(exist_ok=True)
            np.savetxt(tmp_path / "labels/a.txt", np.insert(boxes, 0, 0, 1), "%g")
            return pp.yolo(tmp_path / "images", categories=["a"])
        found = [{"id": n, "image_id": 1, "category_id": 1, "bbox": box} for n, box in enumerate(boxes.tolist())]
        images = [{"id": 1, "file_name": "a.png", "width": WIDTH, "height": HEIGHT}]
        document = {"images": images, "annotations": found, "categories": [{"id": 1, "name": "a"}]}
        (tmp_path / "a.json").write_text(json.dumps(document))
        return pp.coco(tmp_path / "images", tmp_path / "a.json")

    return annotated


def objects(boxes, key="bbox"):
    return [{"objects": {key: pair.tolist(), "category": [0, 1]}} for pair in boxes.reshape(-1, 2, 4)]


def boxes_of(pipe):
    return np.concatenate([sample["boxes"].numpy() for sample in pipe])


@pytest.mark.parametrize("reader", TABLES)
@pytest.mark.parametrize("box_format", WRITTEN)
def test_a_table_in_any_format_is_right_or_asks_for_that_format(table, reader, box_format):
    rows = objects(WRITTEN[box_format])
    np.testing.assert_allclose(boxes_of(table(reader, rows, box_format=box_format)), CORNERS, atol=1e-4)
    if box_format == "xywh":
        np.testing.assert_equal(boxes_of(table(reader, rows)), CORNERS)
    else:
        with pytest.raises(ValueError, match=f'box_format=.*"{box_format}"'):
            list(pp.Loader(table(reader, rows), 4, on_error="skip", num_workers=0))


@pytest.mark.parametrize("reader", ["parquet", "metadata"])
@pytest.mark.parametrize(("written", "said"), [("xywh", "xyxy"), ("rel_xywh", "xywh"), ("xywh", "rel_xywh")])
def test_a_format_that_cannot_be_right_is_refused(table, reader, written, said):
    with pytest.raises(ValueError, match=f'box_format=.*"{written}"'):
        boxes_of(table(reader, objects(WRITTEN[written]), box_format=said))


def test_boxes_of_larger_images_are_refused_until_the_user_vouches_for_them(table):
    rows = objects(WRITTEN["xywh"] * 3)
    with pytest.raises(ValueError, match="may have been resized"):
        boxes_of(table("parquet", rows))
    assert len(list(table("parquet", rows).select("image", "labels"))) == 20
    np.testing.assert_equal(boxes_of(table("parquet", rows, box_format="xywh")), CORNERS * 3)


@pytest.mark.parametrize(
    ("reader", "written", "cause"),
    [("coco", "xyxy", "two corners"), ("coco", "rel_xywh", "fractions"), ("yolo", "rel_xyxy", "two corners")],
)
def test_annotation_files_that_break_their_standard_are_refused(annotated, reader, written, cause):
    with pytest.raises(ValueError, match=f"{cause}.*correct the annotations"):
        annotated(reader, WRITTEN[written])


def test_boxes_that_overhang_are_not_refused(table, annotated):
    slightly = np.array([[0.0, 0, WIDTH + 2, HEIGHT + 1], [3, 2, WIDTH, HEIGHT]])
    hidden = WRITTEN["xywh"] + np.tile([[0, 0, 0, 0], [0, 0, 0, 60], [0, 0, 0, 0], [0, 0, 0, 0]], (10, 1))
    specks = np.vstack([WRITTEN["xywh"], [[0.5, 0.5, 1, 1]] * 2])
    for boxes in (slightly, hidden, specks):
        expected = boxes.reshape(-1, 2, 2).cumsum(1).reshape(-1, 4)
        for reader in TABLES:
            np.testing.assert_equal(boxes_of(table(reader, objects(boxes))), expected)
        np.testing.assert_equal(boxes_of(annotated("coco", boxes)), np.minimum(expected, SIDES))


@pytest.mark.parametrize("reader", ["parquet", "metadata"])
@pytest.mark.parametrize("key", ["bboxes", "boxes", "box"])
def test_every_table_knows_the_same_names_for_a_box(table, reader, key):
    np.testing.assert_equal(boxes_of(table(reader, objects(WRITTEN["xywh"], key))), CORNERS)


@pytest.mark.parametrize("reader", ["parquet", "arrow", "metadata"])
@pytest.mark.parametrize(
    "row",
    [{"bbox": [2, 3, 10, 20]}, {"bboxes": [[2.0, 3, 10, 20]]}, {"faces": [{"bbox": [2, 3, 10, 20], "blur": 1}]}],
)
def test_boxes_in_another_column_move_once_they_have_a_format(table, reader, row):
    (column,) = row
    pipe = table(reader, [row])
    with pytest.raises(ValueError, match=f"'{column}' would stay.*box_format="):
        list(pp.Loader(pipe.transform(FLIP), 1, on_error="skip", num_workers=0))
    assert pipe.transform(FLIP).select("image")[0]["image"].shape == (3, HEIGHT, WIDTH)
    for unmoved in (pipe.declare(**{column: "value"}).transform(FLIP), pipe.transform(T.Grayscale())):
        np.testing.assert_equal(np.array(unmoved[0][column]), np.array(row[column]))
    assert table(reader, [row], box_format="xywh").transform(FLIP)[0]["boxes"].tolist() == [[158, 3, 168, 23]]


@pytest.mark.parametrize("reader", ["parquet", "metadata"])
def test_a_column_of_classes_loses_what_its_column_of_boxes_does(table, reader):
    pipe = table(reader, [{"bbox": [[1, 1, 5, 5], [80, 50, 9, 9]], "category": [3, 4]}], box_format="xywh")
    assert list(pipe.transform(T.Compose([T.CenterCrop(40), T.SanitizeBoundingBoxes()]))[0]["category"]) == [4]


@pytest.mark.parametrize("reader", ["parquet", "metadata"])
def test_columns_named_boxes_and_keypoints_move(table, reader):
    pipe = table(reader, [{"boxes": [[2, 3, 12, 23]], "keypoints": [[[4.0, 5.0, 2.0]]]}]).transform(FLIP)
    assert (pipe[0]["boxes"].tolist(), pipe[0]["keypoints"].tolist()) == ([[158, 3, 168, 23]], [[[165, 5, 2]]])


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        ([{"xmin": 1, "ymin": 2, "xmax": 5, "ymax": 6}], "'xmax', 'xmin'"),
        ([{"faces": []}] * 3 + [{"faces": [{"landmarks": [[1, 2]]}]}], "'faces'"),
        ([{"objects": [{"bbox": [2, 3, 10, 20], "segmentation": [[2, 3, 9, 3, 9, 9]]}]}], "'object_segmentation'"),
    ],
)
def test_other_coordinates_are_not_left_behind(table, rows, named):
    pipe = table("parquet", rows).transform(FLIP)
    for _ in range(2):
        with pytest.raises(ValueError, match=f"coordinates in {named}"):
            [pipe[row] for row in range(len(rows))]


def test_fields_that_only_sound_like_coordinates_pass(table):
    row = {"landmark": 7, "box": "red", "sandbox": [1, 2], "box_scores": [0.5, 0.25], "polygons": ["square", "star"]}
    assert row.items() <= table("parquet", [row]).transform(FLIP)[0].items()


def test_a_datasets_objects_stay_its_own_until_they_have_a_format(hf, image):
    own = {"bbox": [[2.0, 3, 10, 20]], "category": [1]}
    members = {"bbox": hf.List(hf.Value("float32")), "category": hf.ClassLabel(names=["a", "b"])}
    features = hf.Features(image=hf.Image(), objects=hf.Sequence(members))
    dataset = hf.Dataset.from_dict({"image": [image], "objects": [own]}, features)
    assert (pp.Pipe(dataset)[0]["objects"], pp.Pipe(dataset).categories) == (own, ["a", "b"])
    with pytest.raises(ValueError, match="'objects' would stay"):
        pp.Pipe(dataset).decode().transform(FLIP)[0]
    pipe = pp.Pipe(dataset, box_format="xywh").decode().transform(FLIP)
    assert (pipe[0]["boxes"].tolist(), pipe.categories[pipe[0]["labels"][0]]) == ([[158, 3, 168, 23]], "b")
    with pytest.raises(TypeError, match="box_format= is for"):
        pp.Pipe([own], box_format="xywh")
