import shutil

import numpy as np
import pytest
from PIL import Image

import pixelpipe as pp
from pixelpipe.cli.report import make_report
from tests.cli.conftest import PETS
from tests.pipes.trees import pack, pixels


def test_sizes_balance_and_moments_are_those_of_the_pixels(run, pets):
    Image.new("L", (40, 5), 200).save(pets / "dog/5.png")
    values = np.concatenate([*(pixels(name).reshape(-1, 3) for name in PETS), np.full((200, 3), 200)]) / 255
    assert run("check", pets, "--json").json == {
        "samples": 5,
        "bad": [],
        "duplicates": [],
        "formats": {"PNG RGB": 4, "PNG L": 1},
        "width": {"min": 17, "median": 17, "max": 40},
        "height": {"min": 5, "median": 11, "max": 11},
        "classes": {"cat": 3, "dog": 2},
        "mean": pytest.approx(values.mean(0)),
        "std": pytest.approx(values.std(0)),
    }
    assert f"{values.mean(0)[0]:.4f}" in run("check", pets).out


@pytest.mark.parametrize("kind", [None, "zip", "tar", "shards"])
def test_every_bad_file_is_named_and_the_status_says_so(run, pets, kind):
    Image.fromarray(pixels("noise")).resize((99, 99)).save(pets / "dog/cut.jpg")
    (pets / "dog/cut.jpg").write_bytes((pets / "dog/cut.jpg").read_bytes()[:-200])
    (pets / "cat/it's empty.jpg").touch()
    source = pets if kind in (None, "shards") else pack(pets, kind)
    if kind == "shards":
        source = pp.write_shards(pp.folder(pets, decoder=None), "shards/%d.tar").parent
    report = run("check", source, "--json", status=1).json
    assert [bad["key"].removesuffix(".jpg") for bad in report["bad"]] == ["cat/it's empty", "dog/cut"]
    assert "truncated" in report["bad"][1]["error"]
    assert (report["samples"], report["classes"]) == (6, {"cat": 3, "dog": 1})
    assert "dog/cut" in run("check", source, status=1).out


def test_a_source_of_nothing_but_bad_files_is_reported_in_full(run, tmp_path):
    for number in range(150):
        (tmp_path / f"{number}.jpg").write_text("<html>")
    assert len(run("check", ".", "--json", status=1).json["bad"]) == 150
    assert "150 bad files" in run("check", ".", status=1).out


def test_a_broken_link_is_a_bad_file(run, pets):
    (pets / "dog/5.jpg").symlink_to("gone.jpg")
    assert [bad["key"] for bad in run("check", pets, "--json", status=1).json["bad"]] == ["dog/5.jpg"]


def test_duplicates_are_grouped_and_those_with_two_labels_are_marked(run, pets):
    shutil.copy(pets / "cat/1.jpg", pets / "cat/1 copy.jpg")
    shutil.copy(pets / "cat/2.jpg", pets / "dog/2.jpg")
    assert run("check", pets, "--json").json["duplicates"] == [
        {"keys": ["cat/1 copy.jpg", "cat/1.jpg"], "same_label": True},
        {"keys": ["cat/2.jpg", "dog/2.jpg"], "same_label": False},
    ]
    assert "cat/2.jpg = dog/2.jpg  (with different labels)" in run("check", pets).out


def test_all_is_checked_under_torchrun_too(run, pets, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert run("check", pets, "--json").json["samples"] == 4


def test_labels_come_from_a_table_or_not_at_all(run, pets, tmp_path):
    (tmp_path / "t.csv").write_text("photo;coat;age\n1.jpg;tabby;3\n4.jpg;black;5\n")
    assert "choose with --label-column" in run("check", pets, "--labels", "t.csv", status=2).err
    for column in ("coat", "1"):
        report = run("check", pets, "--labels", "t.csv", "--label-column", column, "--json").json
        assert report["classes"] == {"black": 1, "tabby": 1}
    assert run("check", pets, "--no-labels", "--json").json["classes"] == {}


def test_images_that_are_arrays_are_surveyed_in_their_own_channels():
    images = np.random.default_rng(0).integers(0, 256, (3, 1, 11, 17), np.uint8)[[0, 1, 2, 0]]
    report = make_report(pp.Pipe({"image": images, "label": [0, 1, -1, 0]}, categories=["crane", "crane"]), 1)
    assert report["mean"] == pytest.approx([images.mean() / 255])
    assert report["duplicates"] == [{"keys": ["0", "3"], "same_label": True}]
    assert report["classes"] == {"crane (0)": 2, "crane (1)": 1, "-1": 1}


def test_real_annotations_are_counted_by_object(run, real_data):
    annotations = real_data / "coco/annotations/instances_val2017.json"
    report = run("check", real_data / "coco/val2017", "--coco", annotations, "--json").json
    assert report["samples"] == 50
    assert max(report["classes"], key=report["classes"].get) == "person"


def test_a_voc_tree_is_read_with_its_boxes(run, real_data):
    root = real_data / "voc/VOCdevkit/VOC2007"
    report = run("check", root, "--json").json
    assert report["samples"] == len(list(root.glob("Annotations/*.xml")))
    assert report["classes"]["person"] > 0
