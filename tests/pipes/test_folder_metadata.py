import json
import math
import re

import pandas as pd
import pytest
import torch

import pixelpipe as pp
from tests.pipes.trees import listed, make_tree, pack, pixels

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FILES = ["1.jpg", "more/2.jpg", "unlisted.jpg"]
ROWS = [
    {"file_name": "more/2.jpg", "text": 'a "dog",\nasleep', "age": 3, "kg": 1.5, "tags": [0, 1], "id": "007"},
    {"file_name": "1.jpg", "text": "é\u2028猫", "age": 11, "kg": 20.25, "tags": [1, 1], "id": "008"},
]
FRAME = pd.DataFrame(ROWS)


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@pytest.fixture
def load(tmp_path):
    def load(content, name="metadata.csv", files=FILES, **options):
        root = make_tree(tmp_path / "photos", files)
        if isinstance(content, list):
            content, name = jsonl(content), "metadata.jsonl"
        if isinstance(content, str | bytes):
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
            content = name
        return pp.folder(root, metadata=content, **options)

    return load


FORMS = {
    "JSON Lines": (ROWS,),
    "JSON Lines from Windows": ("\ufeff" + jsonl(ROWS).replace("\n", "\r\n\r\n"), "m.jsonl"),
    "JSON": (json.dumps(ROWS, indent=1), "m.json"),
    "CSV": (FRAME.to_csv(),),
    "CSV with decimal commas": (FRAME.to_csv(sep=";", decimal=",", index=False),),
    "Parquet": (FRAME.to_parquet(), "m.parquet"),
    "DataFrame": (FRAME.set_axis([9, 4]),),
    "DataFrame by file": (FRAME.rename(columns={"file_name": "photo"}).set_index("photo"),),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_fields(load, form):
    batch = next(iter(pp.Loader(load(*FORMS[form]), 2, num_workers=0)))
    assert batch.pop("image")[0].permute(1, 2, 0).tolist() == pixels("2.jpg").tolist()
    assert {field: values.tolist() if torch.is_tensor(values) else values for field, values in batch.items()} == {
        "__key__" if field == "file_name" else field: [row[field] for row in ROWS] for field in ROWS[0]
    }
    assert (batch["age"].dtype, batch["tags"].dtype) == (torch.int64, torch.int64)


def test_a_table_may_lie_in_an_archive_and_its_paths_start_from_its_own_folder(tmp_path):
    root = make_tree(tmp_path / "set", ["train/1.jpg", "val/1.jpg"])
    (root / "val/metadata.csv").write_text("file_name,text\n1.jpg,a\n1.jpg,b\n")
    for path in (root, pack(root, "zip", True)):
        pipe = pp.folder(path, metadata="val/metadata.csv")
        assert [(sample["__key__"], sample["text"]) for sample in pipe] == [("val/1.jpg", "a"), ("val/1.jpg", "b")]


@pytest.mark.parametrize("column", ["file_name", "mask_file_name"])
@pytest.mark.parametrize("outside", ["../secret.jpg", "{}/secret.jpg", "more/../../secret.jpg", "../1.jpg"])
def test_a_path_never_leads_out_of_the_folder(load, tmp_path, column, outside):
    make_tree(tmp_path, ["secret.jpg", "1.jpg"])
    with pytest.raises(FileNotFoundError, match=r"line 1: .* has no image"):
        load([{"file_name": "1.jpg", column: outside.format(tmp_path)}])


def test_other_columns_of_files_become_images(load):
    sample = load([{"file_name": "1.jpg", "guide_file_name": "unlisted.jpg"}])[0]
    assert sample["guide"].permute(1, 2, 0).tolist() == pixels("unlisted.jpg").tolist()


def test_labels_may_be_names_numbers_or_several(load):
    named = load("file,label,note\n1.jpg,dog,x\n2.jpg,cat,y\n")
    assert (named.categories, listed(named)) == (["cat", "dog"], [("1.jpg", 1), ("more/2.jpg", 0)])
    assert listed(load("file,kg\n1.jpg,0.5\n", label_column="kg")) == [("1.jpg", 0.5)]
    columns = load("file,sun,sea,n\n1.jpg,1,1,5\n2.jpg,0,1,6\n", label_column=["sea", "sun"])
    lists = load([{"file": "1.jpg", "is": ["sun", "sea"]}, {"file": "2.jpg", "is": ["sea"]}], label_column="is")
    for pipe in (columns, lists):
        assert (pipe.categories, [sample["label"].tolist() for sample in pipe]) == (["sea", "sun"], [[1, 1], [1, 0]])


def test_labels_of_the_whole_image_are_stacked(load):
    pipe = load([{"file_name": "1.jpg", "labels": [0, 1]}, {"file_name": "2.jpg", "labels": [1, 1]}])
    assert next(iter(pp.Loader(pipe, 2, num_workers=0)))["labels"].tolist() == [[0, 1], [1, 1]]


def test_labels_still_come_from_class_folders_or_another_table(load, tmp_path):
    files, text = ["ant/0.jpg", "cat/1.jpg", "dog/2.jpg"], "file,text\n2.jpg,b\n1.jpg,a\n"
    assert listed(load(text, files=files)) == [("dog/2.jpg", 2), ("cat/1.jpg", 1)]
    assert listed(load(text, files=files, labels=False))[0] == ("dog/2.jpg", None)
    (tmp_path / "l.csv").write_text("file,label\n1.jpg,7\n")
    assert [(one["label"], one["text"]) for one in load(text, files=files, labels=tmp_path / "l.csv")] == [(7, "a")]


def test_objects_become_boxes(load):
    objects = {"bbox": [[1, 2, 3, 4], [5, 5, 2, 2]], "categories": ["dog", "cat"], "id": [7, 8]}
    pipe = load([{"file_name": "1.jpg", "objects": objects}, {"file_name": "2.jpg", "objects": None}])
    assert [pipe[0][field].tolist() for field in ("boxes", "labels", "object_id")] == [
        [[1, 2, 4, 6], [5, 5, 7, 7]],
        [1, 0],
        [7, 8],
    ]
    assert (pipe.categories, pipe[1]["boxes"].shape) == (["cat", "dog"], (0, 4))


@pytest.mark.parametrize(("text", "value"), [("−2.5", -2.5), ("２", 2), ("1234,5", 1234.5), ("", math.nan)])
def test_numbers_are_read_as_people_write_them(load, text, value):
    assert load(f"file;kg;x\n1.jpg;5;a\n2.jpg;{text};b\n")[1]["kg"] == pytest.approx(value, nan_ok=True)


@pytest.mark.parametrize("text", ["1,234", "1.234", "$3", "(3)", "#DIV/0!"])
def test_a_number_in_doubt_stays_text_and_is_pointed_out(load, text):
    with pytest.warns(UserWarning, match=f"line 3: '{re.escape(text)}' is not a plain number"):
        assert load(f"file;kg\n1.jpg;5\n2.jpg;{text}\n")[1]["kg"] == text


def test_a_comma_is_no_decimal_mark_where_commas_part_the_cells(load):
    text = 'file,tags\n1.jpg,"1,5"\n2.jpg,4\n'
    with pytest.warns(UserWarning, match="line 2: '1,5' is not a plain number, so the column 'tags'"):
        assert load(text)[0]["tags"] == "1,5"
    with pytest.raises(ValueError, match="line 2: the label '1,5' is not a whole number"):
        load(text, label_column="tags")


@pytest.mark.parametrize("form", ["csv", "json"])
def test_file_name_names_the_images_unless_it_cannot(load, form):
    def keys(files, **columns):
        frame = pd.DataFrame(columns)
        pipe = load(frame.to_csv(index=False) if form == "csv" else frame.to_dict("records"), files=files)
        return [sample["__key__"] for sample in pipe]

    assert keys(FILES, file_name=["unlisted.jpg"] * 2, id=[1, 2]) == ["unlisted.jpg"] * 2
    paths = ["a/3.jpg", "b/3.jpg"]
    assert keys(paths, file_name=["3.jpg"] * 2, place=paths) == paths
    with pytest.raises(FileNotFoundError, match=r"no image 'lost\.jpg'"):
        keys(FILES, file_name=["lost.jpg"], mask_file_name=["1.jpg"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (("1.jpg,a cat\n",), "no header"),
        (("file,text\n1.jpg,a cat, asleep\n",), "line 2: 3 cells under 2 headers"),
        (("file,label\n1.jpg,cat\n2.jpg,Cat\n",), "line 3: the label 'Cat' is 'cat' on line 2"),
        (("file,label,x\n1.jpg,cat,a\n2.jpg,,b\n",), "line 3: '2.jpg' has no label"),
        (("file,label,x\n1.jpg,1,a\n2.jpg,,b\n",), "line 3: '2.jpg' has no label"),
        ((jsonl(ROWS)[:-5], "m.jsonl"), "line 2 is not valid JSON"),
        (([ROWS[0], {"text": "x"}],), "line 2: .* has no image ''"),
        ((FRAME.to_parquet()[:-9], "m.parquet"), "not a whole Parquet file"),
        ((FRAME.assign(image=1),), "column 'image'"),
        (([{"file_name": "1.jpg", "objects": {"bbox": [[1, 2]]}}],), r"line 1: a bbox is \[1, 2\]"),
        (([{"file_name": "1.jpg", "objects": {"bbox": [[1, 2, 3, math.nan]]}}],), "line 1: the box .* is not finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_table_is_named_with_the_cause(load, content, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load(*content)
