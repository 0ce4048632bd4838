"""A column gives the values that were stored, at a cost in proportion to them."""

import io

import numpy as np
import pytest
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.formats import parquet
from pixelpipe.storage.streams import FileSlice
from tests.tables.test_parquet import written

pa = pytest.importorskip("pyarrow")

FINE = 1700000001.5


@pytest.mark.parametrize(
    ("narrow", "wide", "value"),
    [
        (pa.array([1], "float32"), "float64", FINE),
        (pa.array([1], "uint8"), "uint64", 2**63 + 1),
        (pa.array([[1, 2]], pa.list_(pa.float32(), 2)), pa.list_(pa.float64(), 2), [0, FINE]),
        (pa.array([[1, 2]], pa.list_(pa.uint8(), 2)), pa.list_(pa.int16(), 2), [-1, 300]),
    ],
)
def test_a_later_file_with_a_wider_type_loses_nothing(tmp_path, narrow, wide, value):
    written(tmp_path / "0.parquet", {"x": narrow})
    written(tmp_path / "1.parquet", {"x": pa.array([value], wide)})
    assert [np.asarray(sample["x"]).tolist() for sample in pp.parquet(tmp_path)] == [narrow[0].as_py(), value]


def test_the_members_of_objects_are_widened_too(tmp_path):
    for name, type in enumerate(["float32", "float64"]):
        members = pa.struct({"bbox": pa.list_(pa.int8()), "area": type})
        cells = pa.array([[{"bbox": [2, 3, 4, 5], "area": FINE}]], pa.list_(members))
        written(tmp_path / f"{name}.parquet", {"objects": cells})
    assert pp.parquet(tmp_path)[1]["area"].tolist() == [FINE]


def test_integers_that_no_one_type_holds_are_refused(tmp_path):
    written(tmp_path / "0.parquet", {"x": [-1]})
    written(tmp_path / "1.parquet", {"x": pa.array([2**63], "uint64")})
    with pytest.raises(ValueError, match=r"column 'x'.*uint64.*int64"):
        pp.parquet(tmp_path)


def test_half_floats_are_read(tmp_path):
    halves = pa.array(np.array([0.5, 1.5], np.float16))
    path = written(tmp_path / "a.parquet", {"x": halves[:1], "v": pa.FixedSizeListArray.from_arrays(halves, 2)})
    assert (pp.parquet(path)[0]["x"], pp.parquet(path)[0]["v"].tolist()) == (0.5, [0.5, 1.5])


@pytest.mark.parametrize("axes", [None, [2, 0, 1]])
def test_a_tensor_has_the_shape_of_its_type(tmp_path, axes):
    stored = np.arange(48).reshape(2, 2, 3, 4)
    type = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=axes)
    column = pa.ExtensionArray.from_storage(type, pa.FixedSizeListArray.from_arrays(stored.ravel(), 24))
    for pipe in (pp.parquet(written(tmp_path / "a.parquet", {"x": column})), pp.Pipe(pa.table({"x": column}))):
        assert pipe[1]["x"].tolist() == stored[1].transpose(axes or [0, 1, 2]).tolist()


@pytest.mark.parametrize("nested", [False, True])
def test_a_long_value_that_repeats_is_never_unpacked_many_times_at_once(tmp_path, nested):
    column = pa.DictionaryArray.from_arrays(np.minimum(np.arange(1000), 1), ["short", "a" * 100_000])
    column = pa.ListArray.from_arrays(np.arange(1001), column) if nested else column
    path = written(tmp_path / "a.parquet", {"x": column}, store_schema=False, row_group_size=600)
    opened = parquet.OpenParquet(FileSlice(str(path)))
    assert sum(array.nbytes for _, array in opened.batches("x", keep_dictionaries=True)) < 300_000
    assert max(array.nbytes for _, array in opened.batches("x")) < 3_000_000
    assert [pp.parquet(path)[row]["x"] for row in (0, 1, 999)] == [column[row].as_py() for row in (0, 1, 999)]


def test_a_footer_is_parsed_no_more_often_for_more_columns(tmp_path, monkeypatch):
    calls, real = [], parquet.Footer.parse
    monkeypatch.setattr(parquet.Footer, "parse", lambda *arguments: calls.append(arguments[0]) or real(*arguments))
    paths = [written(tmp_path / f"{n}.parquet", {f"c{column}": [column] for column in range(n)}) for n in (2, 50)]
    assert [pp.parquet(path)[0]["c1"] for path in paths] == [1, 1]
    assert calls.count(str(paths[0])) == calls.count(str(paths[1])) > 0


def stored(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return [{"bytes": file.getvalue(), "path": None}]


@pytest.mark.parametrize("mask", ["mask", "annotation", "label"])
def test_masks_and_depths_keep_their_values_and_move(tmp_path, mask):
    classes = np.arange(11 * 17, dtype=np.uint8).reshape(11, 17) % 5
    depth = classes.astype(np.uint16) * 1000 + 500
    columns = {"photo": stored(np.dstack([classes] * 3)), mask: stored(classes), "depth_map": stored(depth)}
    for pipe in (pp.parquet(written(tmp_path / "a.parquet", columns)), pp.Pipe(pa.table(columns)).decode()):
        sample = pipe.rename(image="photo").transform(T.RandomHorizontalFlip(1.0))[0]
        assert sample[mask].tolist() == sample["image"][0].tolist() == classes[:, ::-1].tolist()
        assert sample["depth_map"].squeeze().tolist() == depth[:, ::-1].tolist()


def test_categories_are_those_of_the_column_that_the_labels_came_from(hf, tmp_path):
    fine, coarse = ["ant", "bee", "cod"], ["insect", "fish"]
    features = hf.Features(fine=hf.ClassLabel(names=fine), coarse=hf.ClassLabel(names=coarse), n=hf.Value("int8"))
    dataset = hf.Dataset.from_dict({"fine": [2], "coarse": [1], "n": [0]}, features)
    dataset.to_parquet(tmp_path / "a.parquet")
    for pipe in (pp.parquet(tmp_path), pp.Pipe(dataset), pp.Pipe(dataset.data.table)):
        assert pipe.categories == pipe.rename(label="fine").categories == pipe.rename(a="fine").categories == fine
        assert pipe.select("coarse").categories == (pipe + pipe).take(1).rename(label="coarse").categories == coarse
        assert pipe.rename(label="fine").rename(label="coarse").categories == coarse
        assert pipe.rename(label="n").categories is pipe.map(dict).categories is None
        assert pipe.rename(label="coarse").map(dict).categories == coarse
        assert pp.Pipe(pipe, categories=["x", "y"]).rename(label="coarse").categories == ["x", "y"]
    assert pp.Pipe(dataset.rename_column("n", "label")).categories is None
