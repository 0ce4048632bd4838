"""The format's rules, on shards of our own and of other projects."""

import gzip
import io
import pickle
import shutil
import tarfile

import numpy as np
import pytest
import torch

import pixelpipe as pp
from pixelpipe.formats.listing import ArchiveError
from tests.samples import picture
from tests.storage.making import entry, tar_of


def samples(tmp_path, members, **options):
    (tmp_path / "a.tar").write_bytes(tar_of(members))
    found = list(pp.webdataset(tmp_path / "a.tar", **options))
    assert {(sample.pop("__url__"), sample.pop("__local_path__")) for sample in found} == {
        (str(tmp_path / "a.tar"),) * 2
    }
    return found


def saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def test_members_are_grouped_by_the_formats_rules(tmp_path):
    members = [
        ("__meta__/a.txt", b"skipped"),
        (entry("v1.0", type=tarfile.DIRTYPE), b""),
        ("v1.0/._a.JPG", b"skipped"),
        (entry("v1.0/a.JPG", pax_headers={"mtime": "1.5"}), b"1"),
        ("v1.0/._a.seg.png", b"skipped"),
        ("v1.0/a.seg.png", b"2"),
        (entry("soft.jpg", type=tarfile.SYMTYPE, linkname="v1.0/a.JPG"), b""),
        (entry("hard.jpg", type=tarfile.LNKTYPE, linkname="v1.0/a.JPG"), b""),
        ("README", b"skipped"),
        (".DS_Store", b"skipped"),
        ("b.cls", b"3"),
        ("v1.0/a.jpg", b"4"),
    ]
    assert samples(tmp_path, members, decoder=None) == [
        {"__key__": "v1.0/a", "jpg": b"1", "seg.png": b"2"},
        {"__key__": "b", "cls": b"3"},
        {"__key__": "v1.0/a", "jpg": b"4"},
    ]


def test_files_of_one_sample_need_not_be_adjacent(tmp_path):
    members = {name: name.encode() for name in ["1.jpg", "2.jpg", "2.cls", "3.jpg", "1.cls", "3.cls"]}
    whole = [{"__key__": key, "jpg": f"{key}.jpg".encode(), "cls": f"{key}.cls".encode()} for key in "123"]
    assert samples(tmp_path, members, decoder=None) == whole


def test_a_repeated_field_is_an_error(tmp_path):
    with pytest.raises(ArchiveError, match="'jpg' twice in sample 'a'"):
        samples(tmp_path, [("a.jpg", b""), ("a.JPG", b"")])


def test_the_usual_kinds_are_decoded_and_pickles_are_not(tmp_path):
    members = {
        "a.cls": b"7\n",
        "a.txt": "\ufeffé".encode(),
        "a.meta.json": b'{"x": [1]}',
        "a.json.gz": gzip.compress(b"[2]"),
        "a.pkl": pickle.dumps(1),
        "a.other": b"raw",
        "a.npy": saved(np.save, np.arange(3)),
        "a.npz": saved(np.savez, x=np.arange(2)),
        "a.png": picture(0, "PNG"),
    }
    (sample,) = samples(tmp_path, members)
    assert (sample.pop("npy").tolist(), sample.pop("npz")["x"].tolist()) == ([0, 1, 2], [0, 1])
    assert sample.pop("png").dtype == torch.uint8
    expected = {"cls": 7, "txt": "é", "meta.json": {"x": [1]}, "json.gz": [2], "pkl": pickle.dumps(1), "other": b"raw"}
    assert sample == {"__key__": "a", **expected}


def test_an_array_that_needs_a_pickle_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"a\.tar/a\.npy.*allow_pickle"):
        samples(tmp_path, {"a.npy": saved(np.save, np.array([{}]))})


def test_other_projects_shards_read_as_in_the_webdataset_package(real_data, tmp_path):
    webdataset = pytest.importorskip("webdataset")
    paths = [shutil.copy(path, tmp_path) for path in real_data.glob("wds/*/*")]
    assert paths
    for path in paths:
        theirs = list(webdataset.WebDataset([path], shardshuffle=False))
        assert list(pp.webdataset(path, decoder=None)) == theirs
        assert len(list(pp.webdataset(path))) == len(theirs)
