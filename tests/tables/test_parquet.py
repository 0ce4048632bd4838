"""`pp.parquet` on local files."""

import os
import pickle
import shutil
from itertools import islice

import numpy as np
import pytest
import torch

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.readers.parquet import file as files
from pixelpipe.readers.parquet import source as module
from tests.samples import assert_same_batches, keys_of, picture, recipe
from tests.storage.making import files_in
from tests.tables.conftest import COUNT, LABELS, NAMES, pixels

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")


def written(path, columns, **options):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def overwrite(path, leaf, group=0):
    """Ruin one row group's part of a column."""
    metadata = pq.read_metadata(path).row_group(group)
    chunk = next(metadata.column(n) for n in range(metadata.num_columns) if metadata.column(n).path_in_schema == leaf)
    with open(path, "r+b") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)


def test_rows_are_the_datasets_own(dataset, repository):
    pipe = pp.parquet(repository, split="train")
    assert (len(pipe), pipe.categories, pipe[16]["__key__"]) == (COUNT, NAMES, "train-00001-of-00004/1")
    for ours, theirs in zip(pipe, dataset, strict=True):
        assert torch.equal(ours["image"], pixels(theirs["image"]))
        assert (ours["label"], ours["text"], type(ours["text"])) == (theirs["label"], theirs["text"], str)
    assert not list(repository.rglob("*.values")), "uncompressed images are read where they lie"


def test_a_folder_of_several_splits_needs_one_named(repository):
    assert len(pp.parquet(repository, split="test")) == len(pp.parquet(f"{repository}/data/test-*.parquet")) == 5
    with pytest.raises(ValueError, match="splits train, test: choose one"):
        pp.parquet(repository)
    with pytest.raises(ValueError, match="no file is of the split 'val'"):
        pp.parquet(repository, split="val")
    with pytest.raises(FileNotFoundError, match=r"x-0.parquet"):
        pp.parquet(f"{repository}/x-{{0..999999}}.parquet")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zstd", "data_page_version": "2.0", "row_group_size": 7},
        {"compression": "none"},
        {"compression": "none", "dictionary_pagesize_limit": 5000, "write_batch_size": 2, "data_page_size": 4000},
        {"compression": "none", "use_dictionary": False, "data_page_version": "2.0", "write_batch_size": 3},
        {"compression": "none", "use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
    ],
)
@pytest.mark.parametrize("kind", ["binary", "large_binary", "struct"])
def test_every_encoding_gives_the_stored_bytes(tmp_path, options, kind):
    images = [picture(number % 13) for number in range(20)]
    column = [{"bytes": data, "path": "a.jpg"} for data in images] if kind == "struct" else pa.array(images, kind)
    path = written(tmp_path / "a.parquet", {"image": column}, **options)
    for _ in range(2):
        assert [sample["image"] for sample in pp.parquet(path, decoder=None)] == images


def test_images_reach_the_core_as_ranges_and_the_transform_is_fused(repository):
    pipe = pp.parquet(repository, split="train")
    rows = np.array([50, 3, 20])
    assert type(pipe._node.source.read(rows, rows, Context()).columns["image"]) is Files
    assert "fused" in pipe.transform(recipe()).explain()


def test_the_index_is_stored_until_the_file_changes(tmp_path, monkeypatch):
    scans, real = [], files.locate_values
    monkeypatch.setattr(files, "locate_values", lambda *arguments: scans.append(1) or real(*arguments))
    for seed, scanned in [(0, 1), (1, 2)]:
        path = written(tmp_path / "a.parquet", {"image": [picture(seed)]})
        assert [pp.parquet(path, decoder=None)[0]["image"] for _ in range(2)] == [picture(seed)] * 2
        assert len(scans) == scanned
    next(tmp_path.rglob("*.values")).unlink()
    assert pp.parquet(path, decoder=None)[0]["image"] == picture(1)


def test_a_read_only_folder_is_left_alone(tmp_path):
    path = written(tmp_path / "a.parquet", {"image": [picture(0)]})
    tmp_path.chmod(0o555)
    assert (pp.parquet(path, decoder=None)[0]["image"], files_in(tmp_path)) == (picture(0), [path])


@pytest.mark.parametrize("read_first", [False, True])
def test_a_file_rewritten_under_a_pipe_is_an_error_that_no_policy_skips(tmp_path, read_first):
    options = {"compression": "none", "use_dictionary": False}
    pipe = pp.parquet(written(tmp_path / "a.parquet", {"image": [picture(0)]}, **options)).transform(recipe())
    assert not read_first or pipe[0]
    written(tmp_path / "a.parquet", {"image": [picture(1)]}, **options)
    with pytest.raises(pp.FetchError, match="has changed"):
        list(pp.Loader(pipe, 1, on_error="skip"))


def test_sorted_files_are_shuffled_as_a_list_is(repository):
    order = [batch["label"].tolist() for batch in pp.Loader(pp.Pipe({"label": LABELS}), 8, shuffle=True, seed=1)]
    loader = pp.Loader(pp.parquet(repository, split="train").select("label"), 8, shuffle=True, seed=1)
    assert [batch["label"].tolist() for batch in loader] == order


def test_a_checkpoint_resumes_on_a_copy_on_other_ranks_and_in_processes(repository, tmp_path):
    def loader(root, size=8, **options):
        return pp.Loader(pp.parquet(root, split="train").transform(recipe()), size, shuffle=True, **options)

    first = loader(repository)
    batches = iter(first)
    seen, state, rest = list(islice(batches, 3)), first.state_dict(), list(batches)
    again = loader(copy := shutil.copytree(repository, tmp_path / "copy"), processes=True, num_workers=1)
    again.load_state_dict(state)
    assert_same_batches(again, rest)
    ranks = [loader(copy, 4, rank=rank, world_size=2) for rank in range(2)]
    for each in ranks:
        each.load_state_dict(state)
    keys = keys_of(seen) + [key for each in ranks for key in keys_of(each)]
    assert len(keys) == len(set(keys)) == COUNT
    with pytest.raises(ValueError, match="different run"):
        other = pp.Loader(pp.parquet(repository, split="test").transform(recipe()), 8, shuffle=True)
        other.load_state_dict(state)
        next(iter(other))


def test_a_pipe_pickles_without_its_data(repository):
    pipe = pp.parquet(repository, split="train")
    image = pipe[40]["image"]
    assert len(pickle.dumps(pipe)) < 5000 and torch.equal(pickle.loads(pickle.dumps(pipe))[40]["image"], image)


@pytest.mark.parametrize(("leaf", "kept"), [("image.bytes", "label"), ("text", "image"), ("image.path", "image")])
def test_a_dropped_column_is_not_parsed_and_a_damaged_one_is_named(repository, tmp_path, leaf, kept):
    overwrite(path := shutil.copy(repository / "data/train-00000-of-00004.parquet", tmp_path / "a.parquet"), leaf, 1)
    assert len(list(pp.parquet(path).select(kept))) == 15
    if leaf != "image.path":
        with pytest.raises(ValueError, match=f"a.parquet is damaged in the column '{leaf}', between row 6 and row 11"):
            list(pp.Loader(pp.parquet(path).transform(recipe()), 4, on_error="skip"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:-100], "is cut short"),
        (lambda data: b"", "the file is empty"),
        (lambda data: data[:-200] + bytes(192) + data[-8:], "damaged footer"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_file_with_no_footer_is_named_with_the_cause(tmp_path, change, cause):
    path = written(tmp_path / "a.parquet", {"image": [picture(0)]})
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ValueError, match=f"a.parquet .*{cause}"):
        pp.parquet(path)


def test_a_column_of_the_wrong_type_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"a.parquet, column 'image', row 0 and on: it holds integers"):
        pp.parquet(written(tmp_path / "a.parquet", {"image": [1]}))
    with pytest.raises(ValueError, match=r"'a cat' in .*a.parquet, column 'image', row 0 is taken for a path"):
        pp.parquet(written(tmp_path / "a.parquet", {"image": ["a cat"]}))[0]
    columns = [pa.array([1], "int8"), [2], [None], ["cat"]]
    paths = [written(tmp_path / f"{number}.parquet", {"label": column}) for number, column in enumerate(columns)]
    assert [sample["label"] for sample in pp.parquet(paths[:3])] == [1, 2, None]
    assert [sample["label"] for sample in pp.parquet(paths[2::-1])] == [None, 2, 1]
    with pytest.raises(ValueError, match=r"3.parquet, column 'label', row 0 and on: it holds text, .* integers"):
        pp.parquet(paths)


def test_a_file_whose_images_are_all_null_may_come_first(tmp_path):
    written(tmp_path / "0.parquet", {"image": [None]})
    written(tmp_path / "1.parquet", {"image": [{"bytes": picture(0), "path": "a.jpg"}]})
    assert keys_of(pp.Loader(pp.parquet(tmp_path), 2, on_error="skip")) == ["1/0"]


def test_files_whose_class_names_differ_are_refused(hf, tmp_path):
    for names in ("ab", "ba"):
        features = hf.Features(label=hf.ClassLabel(names=list(names)))
        hf.Dataset.from_dict({"label": [0]}, features).to_parquet(tmp_path / f"{names}.parquet")
    with pytest.raises(ValueError, match="other class names"):
        pp.parquet(tmp_path)


@pytest.mark.parametrize("bad", [None, {"bytes": None, "path": None}, {"bytes": b"junk", "path": "1.jpg"}])
def test_a_null_or_broken_image_is_a_bad_sample(tmp_path, bad):
    images = [{"bytes": picture(0), "path": "0.jpg"}, bad, {"bytes": picture(2), "path": "2.jpg"}]
    pipe = pp.parquet(written(tmp_path / "a.parquet", {"image": images, "label": [0, 1, 2]}))
    with pytest.raises(pp.DecodeError, match=r"a.parquet, column 'image', row 1"):
        list(pp.Loader(pipe.transform(recipe()), 3))
    assert set(keys_of(pp.Loader(pipe.transform(recipe()), 3, on_error="skip"))) == {"a/0", "a/2"}
    assert len(pipe.subset(lambda sample: sample["label"] > 0)) == 2


@pytest.mark.parametrize("room", [1 << 20, 1])
def test_other_columns_keep_their_values(tmp_path, monkeypatch, room):
    monkeypatch.setattr(module, "_IN_MEMORY", room)
    plain = {"id": [b"\0", None], "tags": [["a"], []], "meta": [{"x": 1}, None], "ok": [True, False], "n": [1, None]}
    columns = {
        **plain,
        "map": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
        "kind": pa.array(["x", "y"]).dictionary_encode(),
        "score": pa.array([0.5, None], "float32"),
        "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
    }
    pipe = pp.parquet(written(tmp_path / "a.parquet", columns, row_group_size=1))
    assert {field: [sample[field] for sample in pipe] for field in [*plain, "kind"]} == {**plain, "kind": ["x", "y"]}
    assert pipe[0]["map"] == [("a", 1)]
    (batch,) = pp.Loader(pipe.select("score", "vector"), 2)
    torch.testing.assert_close(batch["score"], torch.tensor([0.5, np.nan]), equal_nan=True)
    torch.testing.assert_close(batch["vector"], torch.tensor([[1.0, 2], [3, 4]]))


def test_folders_named_for_a_value_give_a_field(tmp_path):
    table = pa.table({"n": [0, 1, 2], "label": [7, 8, 7], "place": ["a b", "c", "c"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["label", "place"])
    found = sorted((sample["n"], sample["label"], sample["place"]) for sample in pp.parquet(tmp_path))
    assert found == [(0, 7, "a b"), (1, 8, "c"), (2, 7, "c")]


@pytest.mark.parametrize("as_lists", [True, False])
def test_objects_become_boxes_that_move_with_the_image(hf, tmp_path, as_lists):
    member = {"bbox": hf.List(hf.Value("float32"), length=4), "category": hf.ClassLabel(names=NAMES)}
    member |= {"id": hf.Value("int64"), "note": hf.Value("string")}
    rows = [[{"bbox": [2, 3, 10, 20], "category": 3, "id": 9, "note": "x"}], []]
    if as_lists:
        rows = [{key: [each[key] for each in row] for key in member} for row in rows]
    features = hf.Features(image=hf.Image(), objects=hf.Sequence(member) if as_lists else hf.List(member))
    hf.Dataset.from_dict({"image": [picture(0)] * 2, "objects": rows}, features).to_parquet(tmp_path / "a.parquet")
    pipe = pp.parquet(tmp_path)
    one, none = pipe.transform(T.RandomHorizontalFlip(1.0))
    width = one["image"].shape[2]
    assert (pipe.categories, one["boxes"].tolist()) == (NAMES, [[width - 12, 3, width - 2, 23]])
    assert (one["labels"].tolist(), one["object_id"].tolist(), one["object_note"]) == ([3], [9], ["x"])
    assert (none["boxes"].shape, none["labels"].shape, none["labels"].dtype) == ((0, 4), (0,), torch.int64)
    assert pp.parquet(tmp_path, box_format="xyxy")[0]["boxes"].tolist() == [[2, 3, 10, 20]]


def test_boxes_that_look_like_corners_need_a_format_and_a_bad_one_is_named(tmp_path):
    rows = [{"bbox": [[40.0, 30, 50, 45]]}] * 25 + [{"bbox": [[1.0, 2, 3]]}]
    path = written(tmp_path / "a.parquet", {"objects": rows})
    with pytest.raises(ValueError, match=r"look like two corners.*box_format"):
        pp.parquet(path)[0]
    pipe = pp.parquet(path, box_format="xywh")
    assert pipe[0]["boxes"].tolist() == [[40, 30, 90, 75]]
    with pytest.raises(ValueError, match=r"column 'objects', row 25: a bbox is \[1.0, 2.0, 3.0\], not four numbers"):
        pipe[25]


def test_objects_mean_the_same_in_parquet_and_in_metadata(tmp_path):
    (tmp_path / "a.jpg").write_bytes(picture(0))
    objects = [{"bbox": [4.0, 6, -3, -4], "category_id": 7, "label": 1, "id": 5}]
    path = written(tmp_path / "a.parquet", {"file_name": ["a.jpg"], "objects": [objects]})
    for sample in (pp.parquet(path)[0], pp.folder(tmp_path, metadata=path)[0]):
        found = [sample[field].tolist() for field in ("boxes", "labels", "object_category_id", "object_id")]
        assert found == [[[1, 2, 4, 6]], [1], [7], [5]]


def test_a_malformed_object_or_a_null_costs_only_its_own_row(tmp_path):
    good = {"bbox": [[1.0, 2, 3, 4]], "category": [1], "id": [5]}
    rows = [good, good | {"bbox": [[1, 2, 3, np.inf]]}, good | {"category": [None]}, good | {"id": [None]}]
    pipe = pp.parquet(written(tmp_path / "a.parquet", {"objects": rows}))
    chunk = pipe._node.read(np.arange(4), np.arange(4), Context())
    assert {failure.slot: str(failure.error).rpartition(": ")[2] for failure in chunk.failures} == {
        1: "the box [1.0, 2.0, 3.0, inf] is not finite",
        2: "an object has no category",
    }
    first, last = (sample["object_id"] for sample in chunk.samples())
    assert (first.dtype, first.tolist(), last) == (torch.int64, [5], [None])


@pytest.mark.parametrize("column", ["image", "struct", "file_name", "nested"])
def test_a_path_in_a_file_is_opened_only_inside_its_folder(tmp_path, column):
    (tmp_path / "data/images").mkdir(parents=True)
    for path in ("data/images/a.jpg", "secret.jpg"):
        (tmp_path / path).write_bytes(picture(0))
    os.symlink(tmp_path, tmp_path / "data/link")
    inside = ["images/a.jpg", "images\\a.jpg", str(tmp_path / "data/images/a.jpg")]
    paths = [*inside, "../secret.jpg", str(tmp_path / "secret.jpg"), "link/secret.jpg"]
    columns = {"image": [{"bytes": None, "path": path} for path in paths]} if column == "struct" else {column: paths}
    columns = {column: [[{"bytes": None, "path": path}] for path in paths]} if column == "nested" else columns
    pipe = pp.parquet(written(tmp_path / "data/a.parquet", columns))
    pipe = pipe.map(lambda sample: {"image": sample[column][0]}).decode() if column == "nested" else pipe
    pipe = pipe.map(dict).rename(image=column).decode() if column == "file_name" else pipe
    assert all(
        torch.equal(sample["image"], pp.Pipe([{"image": picture(0)}]).decode()[0]["image"]) for sample in pipe[:3]
    )
    for row in range(3, 6):
        with pytest.raises(ValueError, match=f"a.parquet, column .*, row {row} leads out"):
            pipe[row]


def test_a_column_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pixelpipe.formats.compression._ALWAYS_ALLOWED", 0)
    path = written(tmp_path / "a.parquet", {"image": [picture(0)] * 3000})
    with pytest.raises(ValueError, match=r"'image.*unpacks to over the limit"):
        pp.parquet(path)[0]
