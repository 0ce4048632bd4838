"""Which of a folder's Parquet files are read as one set."""

import fsspec
import pytest

import pixelpipe as pp

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")


@pytest.fixture(params=["local", "remote"])
def read(request, tmp_path):
    """Writes files that each hold their own number, and gives the numbers that come back."""

    def read(names, split=None, pattern=""):
        root = str(tmp_path) if request.param == "local" else f"memory://{tmp_path.name}"
        for number, name in enumerate(names.split()):
            with fsspec.open(f"{root}/{name}.parquet", "wb") as file:
                pq.write_table(pa.table({"n": [number]}), file)
        return sorted(sample["n"] for sample in pp.parquet(root + pattern, split=split))

    return read


@pytest.mark.parametrize(
    ("names", "split", "expected"),
    [
        ("2023/part-0 2024/part-0", None, [0, 1]),
        ("2023/0000 2024/0000", None, [0, 1]),
        ("cats dogs", None, [0, 1]),
        ("label=train/0 label=car/0", None, [0, 1]),
        ("train/a/0 train/b/0", None, [0, 1]),
        ("0/train-00000-of-00002 1/train-00001-of-00002", None, [0, 1]),
        ("0/train-00000-of-00002 1/train-00001-of-00002 test-00000-of-00001", "train", [0, 1]),
        ("part-0 _temporary/0/part-0 .cache/part-0", None, [0]),
        ("split=train/0 split=test/0", "train", [0]),
        ("year=1/split=a/0 year=2/split=a/0 year=2/split=ab/0", "a", [0, 1]),
        ("train-part0/0000 train-part1/0000 train_extra/0000", "train", [0, 1]),
        ("partial-train/0000 test/0000", "partial-train", [0]),
        ("partial-train/0000 test/0000", "test", [1]),
        ("training-00000-of-00001 evaluation-00000-of-00001", "evaluation", [1]),
        ("cats_train dogs_train cats_test", "train", [0, 1]),
    ],
)
def test_one_set_is_read(read, names, split, expected):
    assert read(names, split) == expected


@pytest.mark.parametrize(
    ("names", "split", "cause"),
    [
        ("query-00000-of-00001 gallery-00000-of-00001", None, "splits gallery, query"),
        ("query/0000 gallery/0000", None, "splits gallery, query"),
        ("Training Evaluation", None, "splits"),
        ("split=a/0 split=b/0", None, "splits a, b"),
        ("train unlabelled", None, "also unlabelled.parquet"),
        ("train-00000-of-00001 train_extra-00000-of-00001", None, "several splits"),
        ("full/train small/train", None, "configs"),
        ("data/full/train/0 data/small/train/0", "train", "configs"),
        ("test_a-00000-of-00001 test_b-00000-of-00001", "test", "several splits"),
        ("train-00000-of-00001 train-00000-of-00002 train-00001-of-00002", "train", "versions"),
        ("train-00000-of-00003 train-00002-of-00003", "train", "2 of the files"),
        ("partial-train/0000 test/0000", "train", "only the beginning"),
        ("default/partial-train/0000", None, "only the beginning"),
        ("part-0 _backup/part-0", None, "'_backup'"),
    ],
)
def test_several_sets_are_refused_but_a_pattern_reads_them(read, names, split, cause):
    with pytest.raises(ValueError, match=cause):
        read(names, split)
    assert read(names, pattern="/**/*.parquet") == list(range(len(names.split())))


@pytest.mark.parametrize("read", ["local"], indirect=True)
def test_a_card_tells_configs_apart_whatever_their_files_are_called(read, tmp_path):
    card = "---\nconfigs:\n- config_name: day\n  data_files: a*.parquet\n{}---\n# Photos\n"
    (tmp_path / "README.md").write_text(card.format(""))
    assert read("a1 a2") == [0, 1]
    (tmp_path / "README.md").write_text(card.format("- config_name: night\n  data_files: [b.parquet]\n"))
    with pytest.raises(ValueError, match=r"a1.parquet \(day, train\), b.parquet \(night, train\)"):
        read("a1 a2 b")


@pytest.mark.parametrize("read", ["local"], indirect=True)
def test_a_delta_table_is_refused(read, tmp_path):
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta table"):
        read("part-0")
