"""`pp.read` on columns, past bad rows, and on a given number of threads."""

import pickle
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.samples import picture

FILES = [picture(seed, kind) for seed, kind in enumerate(["JPEG", "PNG", "JPEG", "WEBP", "BMP", "JPEG"])]
PREPARE = T.Compose([T.Resize(19), T.CenterCrop((11, 17)), T.ToTensor()])
NULL = 2


def padded(values):
    return np.ma.array([value or b"" for value in values], mask=[value is None for value in values])


def records(files, paths):
    rows = enumerate(zip(files, paths, strict=True))
    return [file and {"bytes": file if row % 2 else None, "path": path} for row, (file, path) in rows]


COLUMNS = {
    "list": lambda files, paths: files,
    "binary": lambda files, paths: pa.array(files),
    "large": lambda files, paths: pa.array(files, pa.large_binary()),
    "views": lambda files, paths: pa.array(files, pa.binary_view()),
    "sliced chunks": lambda files, paths: pa.chunked_array([pa.array([b"x", *files[:3]])[1:], [], files[3:]]),
    "dictionary": lambda files, paths: pa.array(files).dictionary_encode(),
    "struct": lambda files, paths: pa.array([None, *records(files, paths)])[1:],
    "records": records,
    "text": lambda files, paths: pa.array(paths),
    "objects": lambda files, paths: np.array(files, object),
    "padded": lambda files, paths: padded(files),
    "NumPy text": lambda files, paths: np.ma.array([path or "" for path in paths], mask=[not path for path in paths]),
    "pandas": lambda files, paths: pd.Series(files, index=range(9, 3, -1)),
    "pandas text": lambda files, paths: pd.Series(paths),
    "pandas on Arrow": lambda files, paths: pd.Series(files, dtype=pd.ArrowDtype(pa.binary())),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_gives_what_a_list_does(tmp_path, name):
    files, paths = list(FILES), [str(tmp_path / str(row)) for row in range(len(FILES))]
    for row, data in enumerate(files):
        (tmp_path / str(row)).write_bytes(data)
    assert torch.equal(pp.read(COLUMNS[name](files, paths), PREPARE), expected := pp.read(FILES, PREPARE))
    files[NULL] = paths[NULL] = None
    batch, errors = pp.read(column := COLUMNS[name](files, paths), PREPARE, return_errors=True)
    assert torch.equal(batch, expected[np.arange(len(FILES)) != NULL])
    assert {row: str(error) for row, error in errors.items()} == {NULL: "cannot decode files[2]: it is null"}
    with pytest.raises(pp.DecodeError, match=r"files\[2\]: it is null"):
        pp.read(column, PREPARE)


@pytest.mark.parametrize("name", ["binary", "views", "sliced chunks", "dictionary", "objects", "padded"])
def test_a_columns_bytes_are_not_copied(name):
    column = COLUMNS[name]([FILES[0] + bytes([row + 1]) * 2_000_000 for row in range(4)], None)
    pp.read(column, PREPARE)
    pool = pa.proxy_memory_pool(before := pa.default_memory_pool())
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        pp.read(column, PREPARE, return_errors=True)
        assert tracemalloc.get_traced_memory()[1] + pool.max_memory() < 500_000
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(before)


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("as_column", [False, True])
@pytest.mark.parametrize(
    ("options", "steps"),
    [({}, []), ({"bits": None}, []), ({}, [T.DecodeImage()]), ({}, [T.RandomApply([T.Identity()]), T.DecodeImage()])],
)
def test_each_kind_of_bad_row_is_a_decode_error(tmp_path, workers, as_column, options, steps):
    crop = T.Compose([*steps, T.RandomCrop(30), T.Resize(5)])
    tiny = pp.read(FILES[0], T.Compose([T.Resize(9), T.ToPILImage()]))
    tiny.save(tmp_path / "tiny.png")
    bad = [b"", FILES[0][:-300], str(tmp_path / "lost.jpg"), str(tmp_path), "a\0b", str(tmp_path / "tiny.png")]
    files = [file for pair in zip(FILES, bad, strict=True) for file in pair]
    source = np.array(files, object) if as_column else files
    batch, errors = pp.read(source, crop, **options, num_workers=workers, return_errors=True)
    assert batch.shape == (6, 3, 5, 5)
    assert list(errors) == [1, 3, 5, 7, 9, 11]
    assert all(type(error) is pp.DecodeError for error in pickle.loads(pickle.dumps(errors)).values())
    assert "lost.jpg: No such file" in str(errors[5]) and "tiny.png" in str(errors[11])


@pytest.mark.parametrize("files", [[], [b"bad"], pa.array([None, None])])
def test_with_no_good_row_the_batch_is_empty_and_has_its_shape(files):
    batch, errors = pp.read(files, PREPARE, return_errors=True)
    assert (batch.shape, batch.dtype, len(errors)) == ((0, 3, 11, 17), torch.float32, len(files))
    views = pp.read(files, T.Views(a=PREPARE, b=T.Resize((4, 5))), return_errors=True)[0]
    assert [view.shape for view in views.values()] == [(0, 3, 11, 17), (0, 3, 4, 5)]
    assert len(pp.read(files, lambda image: pytest.fail("it was called"), return_errors=True)[0]) == 0


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_num_workers_is_the_number_of_threads(workers):
    threads, all_there = set(), threading.Barrier(max(workers, 1), timeout=60)

    def note(image):
        threads.add(threading.current_thread())
        all_there.wait()
        return image[:, :4, :4]

    pp.read(FILES, note, num_workers=workers)
    assert len(threads) == 3 if workers == 3 else threads == {threading.current_thread()}


def test_what_is_no_column_of_files_is_refused():
    assert pp.read(np.frombuffer(FILES[0], np.uint8)).ndim == 3
    with pytest.raises(TypeError, match="holds int64"):
        pp.read(pa.array([1, 2]))
    with pytest.raises(TypeError, match=r"pass \[file\]"):
        pp.read(FILES[0], return_errors=True)
    with pytest.raises(ValueError, match="num_workers"):
        pp.read(FILES, num_workers=-1)
