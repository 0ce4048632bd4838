"""Parquet files as a SOURCE."""

import json
from pathlib import Path

import pytest

import pixelpipe as pp
from pixelpipe.cli.source_kind import is_parquet
from tests.samples import picture

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")


@pytest.fixture
def repository(run):
    Path("repo/data").mkdir(parents=True)
    for split, images in {"train": [picture(0), picture(1)], "test": [picture(2), None]}.items():
        pq.write_table(pa.table({"img": images, "label": [0, 1]}), f"repo/data/{split}-00000-of-00001.parquet")


@pytest.mark.parametrize("source", [["repo", "--split", "train"], ["repo/data/train-*.parquet"]])
def test_every_command_takes_parquet(run, repository, source):
    assert json.loads(run("check", *source, "--json").out)["samples"] == 2
    run("show", *source, "-o", "sheet.png")
    run("bench", *source, "--seconds", 0.05)
    run("pack", *source, "out", "--no-shuffle")
    assert [sample["jpg"] for sample in pp.webdataset("out/shard-index.json", decoder=None)] == [picture(0), picture(1)]


def test_check_names_a_null_image(run, repository):
    assert "column 'img', row 1 is null" in run("check", "repo", "-s", "test", status=1).out


def test_a_table_beside_images_does_not_make_their_folder_parquet(repository):
    assert is_parquet("repo") and is_parquet("hf://datasets/a/b") and not is_parquet("hf://datasets/a/b/*.tar")
    Path("repo/a.jpg").touch()
    assert not is_parquet("repo")
