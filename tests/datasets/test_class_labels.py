"""A class has one label, however it is spelled and whichever split it is in."""

import json

import pytest

import pixelpipe as pp
from tests.datasets.making import picture, under, voc_xml, write_tree, zipped

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PHOTO = picture()


def files_of(reader, names):
    """An image of each class."""
    photos = {f"{n}.jpg": PHOTO for n in range(len(names))}
    if reader == "folder":
        return {f"{name}/{n}.jpg": PHOTO for n, name in enumerate(names)}
    if reader == "voc":
        return photos | {f"{n}.xml": voc_xml((name, 2, 2, 9, 8)) for n, name in enumerate(names)}
    if reader == "labels":
        return photos | {"t.csv": "file,label\n" + "".join(f"{n}.jpg,{name}\n" for n, name in enumerate(names))}
    if reader == "metadata":
        rows = [json.dumps({"file_name": f"{n}.jpg", "label": name}) for n, name in enumerate(names)]
        return photos | {"t.jsonl": "\n".join(rows)}
    document = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(photos)],
        "annotations": [{"image_id": n, "category_id": n + 1, "bbox": [1, 1, 4, 4]} for n in range(len(names))],
        "categories": [{"id": n, "name": name} for n, name in enumerate([names[0], *names])],  # as Roboflow's start
    }
    return photos | {"t.json": json.dumps(document)}


READERS = {
    "folder": pp.folder,
    "voc": pp.voc,
    "labels": lambda root, **options: pp.folder(root, labels="t.csv", **options),
    "metadata": lambda root, **options: pp.folder(root, metadata="t.jsonl", **options),
    "coco": lambda root, **options: pp.coco(root, root / "t.json", **options),
}


def labels(pipe):
    return [int(sample["label"] if "label" in sample else sample["labels"][0]) for sample in pipe]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("slip", ["Hot dog", "hot  dog", "hot dog.", "hot_dog"])
def test_two_spellings_are_refused_until_categories_merges_them_or_keeps_them_apart(tmp_path, reader, slip):
    names = sorted(["hot dog", slip])
    write_tree(tmp_path, files_of(reader, names))
    with pytest.raises(ValueError, match=r"hot dog.* categories="):
        READERS[reader](tmp_path)
    assert labels(READERS[reader](tmp_path, categories=["bun", "hot dog"])) == [1, 1]
    assert labels(READERS[reader](tmp_path, categories=names[::-1])) == [1, 0]


@pytest.mark.parametrize("reader", ["folder", "voc", "coco"])
def test_letters_and_names_that_only_look_alike_are_different_classes(tmp_path, reader):
    names = ["A", "a", ",", ";", "A+", "A-", "1-2", "12"]
    assert len(set(labels(READERS[reader](write_tree(tmp_path, files_of(reader, names)))))) == len(names)


@pytest.mark.parametrize("reader", ["folder", "labels", "coco"])
def test_imagenets_own_homonyms_are_different_classes(tmp_path, reader):
    names = ["Cardigan", "cardigan", *(f"class {number}" for number in range(98))]
    assert len(set(labels(READERS[reader](write_tree(tmp_path / "imagenet", files_of(reader, names)))))) == 100
    with pytest.raises(ValueError, match="Cardigan"):
        READERS[reader](write_tree(tmp_path / "clothes", files_of(reader, names[:10])))


def splits(reader, train, val, names=("train", "val")):
    return under(names[0], files_of(reader, train)) | under(names[1], files_of(reader, val))


@pytest.mark.parametrize("reader", ["folder", "voc"])
@pytest.mark.parametrize("names", [("train", "val"), ("Training", "Test"), ("train/images", "valid/images")])
@pytest.mark.parametrize("archive", [False, True])
def test_a_held_out_set_has_the_labels_of_its_training_set(tmp_path, reader, names, archive):
    files = splits(reader, ["ant", "bee", "fox"], ["ant", "fox"], names)
    root = write_tree(tmp_path, {"set.zip": zipped(files)}) / "set.zip" if archive else write_tree(tmp_path, files)
    train, val = (READERS[reader](root / name) for name in names)
    assert (labels(val), val.categories) == (labels(train)[::2], train.categories)


@pytest.mark.parametrize("reader", ["folder", "voc", "labels"])
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("names", [("train.zip", "val.zip"), ("train", "val.zip"), ("pets_train.zip", "pets_test")])
def test_splits_in_archives_of_their_own_are_compared_too(tmp_path, reader, wrapped, names):
    def write(name, classes):
        files, stem = files_of(reader, classes), name.removesuffix(".zip")
        archive = {name: zipped(under(stem, files) if wrapped else files)}
        return write_tree(tmp_path, under(name, files) if name == stem else archive) / name

    val = write(names[1], ["ant", "fox"])
    assert len(READERS[reader](val)) == 2  # which stores an archive's listing
    train = write(names[0], ["ant", "bee", "fox"])
    if reader == "labels":
        with pytest.raises(ValueError, match=r"'bee'.* categories="):
            READERS[reader](val)
    else:
        assert labels(READERS[reader](val)) == labels(READERS[reader](train))[::2]


@pytest.mark.parametrize(
    ("reader", "val"),
    [
        *((reader, ["ant", "cow", "fox"]) for reader in ("folder", "voc", "labels", "metadata")),
        *((reader, ["ant", "fox"]) for reader in ("labels", "metadata")),
    ],
)
def test_splits_whose_labels_would_differ_need_categories(tmp_path, reader, val):
    write_tree(tmp_path, splits(reader, ["ant", "bee", "fox"], val))
    with pytest.raises(ValueError, match=r"'bee'.* categories="):
        READERS[reader](tmp_path / "val")
    assert labels(READERS[reader](tmp_path / "val", categories=["ant", "bee", "fox", "cow"]))[-1] == 2


@pytest.mark.parametrize("reader", ["folder", "labels", "metadata"])
@pytest.mark.parametrize("val", [["yak", "zebu"], ["ant", "bee", "fox", "yak"], ["ant", "bee"]])
def test_splits_that_share_no_class_or_agree_on_all_that_they_share_are_read(tmp_path, reader, val):
    write_tree(tmp_path, splits(reader, ["ant", "bee", "fox"], val))
    assert labels(READERS[reader](tmp_path / "val")) == list(range(len(val)))


CELLS = {
    "label": lambda name: {"label": name},
    "list of labels": lambda name: {"label": [name]},
    "objects": lambda name: {"objects": [{"bbox": [1, 1, 4, 4], "category": name}]},
}
TABLES = {
    "json": lambda frame: frame.to_json(orient="records"),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True),
    "csv": lambda frame: frame.to_csv(index=False),
    "parquet": lambda frame: frame.to_parquet(),
}


@pytest.mark.parametrize("extension", TABLES)
@pytest.mark.parametrize("cell", CELLS)
def test_tables_of_every_format_are_compared_with_their_training_table(tmp_path, cell, extension):
    pd, _ = map(pytest.importorskip, ["pandas", "pyarrow"])
    classes = {"train": ["ant", "bee", "fox"], "val": ["ant", "fox"], "test": ["ant", "bee"]}
    for split, names in classes.items():
        frame = pd.DataFrame([{"file_name": "0.jpg", **CELLS[cell](name)} for name in names])
        write_tree(tmp_path, {"0.jpg": PHOTO, f"{split}.{extension}": TABLES[extension](frame)})
    with pytest.raises(ValueError, match=r"'bee'.* categories="):
        pp.folder(tmp_path, metadata=f"val.{extension}")
    assert pp.folder(tmp_path, metadata=f"test.{extension}").categories == ["ant", "bee"]


def test_a_training_set_of_good_parts_alone_does_not_number_the_defects(tmp_path):
    write_tree(tmp_path, splits("folder", ["good"], ["bent", "good"]))
    assert labels(pp.folder(tmp_path / "val")) == [0, 1]
