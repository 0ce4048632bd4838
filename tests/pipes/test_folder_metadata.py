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


@pytest.mark.parametrize(
    ("text", "value"),
    [("−2.5", -2.5), ("２", 2), ("1234,5", 1234.5), ("1.234,5", 1234.5), ("1,234.5", 1234.5), ("", math.nan)],
)
def test_numbers_are_read_as_people_write_them(load, text, value):
    assert load(f"file;kg;x\n1.jpg;5;a\n2.jpg;{text};b\n")[1]["kg"] == pytest.approx(value, nan_ok=True)


@pytest.mark.parametrize("text", ["$3", "(3)", "#DIV/0!"])
def test_what_is_no_plain_number_stays_text_and_is_pointed_out(load, text):
    with pytest.warns(UserWarning, match=f"line 3: '{re.escape(text)}' is not a plain number"):
        assert load(f"file;kg\n1.jpg;5\n2.jpg;{text}\n")[1]["kg"] == text


@pytest.mark.parametrize(
    ("delimiter", "text", "with_point", "with_comma"),
    [
        (",", '"1,5"', "1,5", 1.5),
        (",", '"1,234"', 1234, 1.234),
        (";", "1.234", 1.234, 1234),
        ("\t", "1,234", 1234, 1.234),
    ],
)
def test_a_number_with_two_readings_needs_its_decimal_mark(load, delimiter, text, with_point, with_comma):
    table = f"file{delimiter}kg\n2.jpg{delimiter}4\n1.jpg{delimiter}{text}\n"
    with pytest.raises(ValueError, match=r"line 3: .* in the column 'kg', .* decimal="):
        load(table)
    assert [load(table, decimal=mark)[1]["kg"] for mark in ".,"] == [with_point, with_comma]


@pytest.mark.parametrize("header", ["Label", "LABEL", " label "])
def test_the_column_of_labels_is_found_in_any_case(load, header):
    files, rows = ["north/1.jpg", "south/2.jpg"], [{"file": "1.jpg", header: "fox"}, {"file": "2.jpg", header: "deer"}]
    for table in (rows, pd.DataFrame(rows), pd.DataFrame(rows).to_csv(index=False)):
        pipe = load(table, files=files)
        assert (pipe.categories, pipe.column("label").tolist()) == (["deer", "fox"], [1, 0])


def test_a_column_of_classes_that_contradicts_the_folders_is_refused(load):
    files, text = ["north/1.jpg", "south/2.jpg"], "file,Class\n1.jpg,fox\n2.jpg,deer\n"
    with pytest.raises(ValueError, match="label_column='Class'"):
        load(text, files=files)
    assert load(text, files=files, label_column="Class")[0]["label"] == 1
    assert load(text, files=files, categories=["north", "south"])[0]["label"] == 0
    assert load("file,Class\n1.jpg,north\n2.jpg,south\n", files=files)[0]["label"] == 0


CAPTIONS = [
    ['"Sunset over the', "a dog", 'pizza, 12"'],
    ['"Hello" world', "a dog", "a cat"],
    ["a dog", '"never closed', "a cat"],
    ['"Whole"', 'a 12" pizza', 'he said, "no'],
    ['"Whole"', 'she said "hi"', "a cat"],
]


@pytest.mark.parametrize("captions", CAPTIONS)
@pytest.mark.parametrize("columns", [["file_name", "text"], ["text", "file_name"]])
def test_quotes_in_a_table_with_tabs_are_kept(load, captions, columns):
    frame = pd.DataFrame({"file_name": FILES, "text": captions})[columns]
    unquoted = "".join("\t".join(row) + "\n" for row in [columns, *frame.values.tolist()])
    for table in (unquoted, frame.to_csv(sep="\t", index=False), frame.to_csv(index=False)):
        assert [sample["text"] for sample in load(table)] == captions


@pytest.mark.parametrize("captions", [['"Sunset', "a dog", 'pizza 12"'], *CAPTIONS[1:3]])
@pytest.mark.parametrize("delimiter", ",;")
def test_a_quote_that_would_join_rows_or_be_lost_is_refused(load, captions, delimiter):
    rows = [("file_name", "text"), *zip(FILES, captions, strict=True)]
    with pytest.raises(ValueError, match=r"line [23]: .*quote"):
        load("".join(delimiter.join(row) + "\n" for row in rows))


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_caption_may_run_over_several_lines(load, delimiter):
    captions = [f"steps:\n1{delimiter} cut\nthen {delimiter} fold", 'a "b"\n\n', "see\n1.jpg"]
    table = pd.DataFrame({"file_name": FILES, "text": captions}).to_csv(sep=delimiter, index=False)
    assert [sample["text"] for sample in load(table)] == [caption.strip() for caption in captions]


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
