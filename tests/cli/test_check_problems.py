"""`pixelpipe check` lists every problem that would stop a pipe, and still examines the samples."""

import json

import pytest

import pixelpipe as pp
from tests.datasets.making import picture, voc_xml, write_tree

PHOTOS = {f"{n}.jpg": picture() for n in range(3)} | {"3.jpg": "no image"}
BOX = {"category_id": 1, "bbox": [1, 1, 4, 4]}
COCO = {
    "images": [{"id": n, "file_name": f"{n}.jpg", "width": 17 if n else 34, "height": 11} for n in range(5)],
    "annotations": [
        {**BOX, "image_id": 0},
        {**BOX, "image_id": 1, "category_id": 2},
        {**BOX, "image_id": 2, "bbox": [1, 2]},
        {**BOX, "image_id": 9},
    ],
    "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "Cat"}],
}
TABLE = "file,label\n0.jpg,cat\n7.jpg,cat\n1.jpg,Cat\n8.jpg,dog\n2.jpg,\n3.jpg,dog\n"
OF_TABLE = ["line 3", "line 5", "line 6", "'Cat' is 'cat'"]
SETS = {
    "coco": ({"a.json": json.dumps(COCO)}, ["--coco", "a.json"], ["bbox=", "image_id 9", "'Cat'", "4.jpg", "34×11"]),
    "yolo": (
        {"0.txt": "0 .5 .5 .2\n0 .5 .5 .2 .2 89.5", "1.txt": "1 .5 .5 .2 .2\n7 .5 .5 .2 .2", "classes.txt": "ox\nOx"},
        ["--kind", "yolo"],
        ["0.txt, line 1", "1.txt, line 2", "-O row_format='box'", "'Ox'"],
    ),
    "voc": (
        {"0.xml": "<a", "1.xml": voc_xml(("ox", 2, 2, 9, 8), ("Ox", 2, 2, 9, 8), size=(34, 22))}
        | dict.fromkeys(["3.xml", "4.xml"], voc_xml()),
        ["--kind", "voc"],
        ["such as 4", "0.xml", "'Ox'", "-O labelled_size="],
    ),
    "labels": ({"t.csv": TABLE}, ["--labels", "t.csv"], OF_TABLE),
    "metadata": ({"t.csv": TABLE}, ["--metadata", "t.csv"], OF_TABLE),
}


@pytest.mark.parametrize("name", SETS)
def test_one_run_lists_them_all(run, tmp_path, name):
    files, arguments, causes = SETS[name]
    write_tree(tmp_path, PHOTOS | files)
    report = run("check", ".", *arguments, "--json", status=1).json
    assert [cause for cause, problem in zip(causes, report["problems"], strict=True) if cause in problem] == causes
    assert [bad["key"][0] for bad in report["bad"]] == ["3"]
    assert causes[-1] in run("check", ".", *arguments, status=1).out
    refusal = run("show", ".", *arguments, status=2).err
    assert sum(cause in refusal for cause in causes) == 1


def test_problems_are_listed_before_an_error_that_ends_the_check(run, tmp_path):
    write_tree(
        tmp_path, {"Cat/1.jpg": picture(), "cat/2.jpg": picture(), "far/.keep": "", "near/9.png": picture("PNG")}
    )
    result = run("check", ".", "--paired", "target=near", status=2)
    assert "'Cat' and 'cat'" in result.out and result.err.startswith("error")


def test_a_check_stores_nothing_that_lets_a_pipe_pass(run, tmp_path):
    root = write_tree(tmp_path / "set", dict.fromkeys([f"{n}.jpg" for n in range(256)], picture()) | {"0.txt": "0 1"})
    run("check", root, "--kind", "yolo", status=1)
    with pytest.raises(ValueError, match="line 1"):
        pp.yolo(root)


def test_the_options_that_settle_a_problem_are_taken(run, tmp_path):
    write_tree(tmp_path, {"0.jpg": picture(), "0.txt": "0 .5 .5 .2 .2 .5 .5 2", "t.csv": 'file,kg\n0.jpg,"1,5"'})
    for arguments, option in [(["--kind", "yolo"], "kpt_shape=1,3"), (["--metadata", "t.csv"], "decimal=,")]:
        assert f"-O {option[:8]}" in run("check", ".", *arguments, status=1).out
        run("check", ".", *arguments, "-O", option)
