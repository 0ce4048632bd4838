"""A path in data opens no file outside that data, and a real name is never taken for a pattern."""

import io
import json

import numpy as np
import pytest

import pixelpipe as pp
from tests.samples import keys_of, picture
from tests.storage.making import tar_of, zip_of


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "data/more").mkdir(parents=True)
    for name in ("secret.jpg", "secret", "data/0.jpg", "data/more/1.jpg"):
        (tmp_path / name).write_bytes(picture(0))
    monkeypatch.chdir(tmp_path)
    return tmp_path


OUTSIDE = ["{}/secret.jpg", "../secret.jpg", "secret.jpg", "secret", "./secret"]


@pytest.mark.parametrize("path", OUTSIDE)
def test_a_path_in_metadata_leads_only_into_the_folder(root, path):
    rows = [{"file_name": "0.jpg", "other": other, "all": [other]} for other in ("more/1.jpg", path.format(root))]
    (root / "data/m.json").write_text(json.dumps(rows))
    pipe = pp.folder("data", metadata="m.json", labels=False)
    for other in (pipe, pipe.map(dict), pipe.map(lambda sample: {**sample, "other": sample["all"][0]})):
        decoded = other.declare(other="image").decode()
        assert decoded[0]["other"].equal(decoded[0]["image"])
        with pytest.raises(pp.DecodeError, match="secret"):
            decoded[1]


@pytest.mark.parametrize("path", OUTSIDE)
@pytest.mark.parametrize("member", ["txt", "json"])
def test_text_in_a_shard_is_never_opened(root, path, member):
    path = path.format(root)
    (root / "a.tar").write_bytes(tar_of({"a.txt": path.encode(), "a.json": json.dumps({"path": path}).encode()}))
    pipe = pp.webdataset("a.tar")
    assert (pipe[0]["txt"], pipe[0]["json"]) == (path, {"path": path})
    written = pp.webdataset(pp.write_shards([{"image": path}], "written-%d.tar"))
    for refused in (pipe.rename(image=member), pipe.map(dict).rename(image=member), written):
        with pytest.raises(pp.DecodeError, match="secret"):
            refused.decode()[0]


def test_a_path_that_the_user_makes_is_opened(root):
    (root / "a.tar").write_bytes(tar_of({"a.txt": b"secret.jpg"}))
    pipe = pp.webdataset("a.tar").map(lambda name: f"{root}/{name}", field="txt").rename(image="txt").decode()
    assert pipe[0]["image"].equal(pp.Pipe([{"image": "./secret"}]).decode()[0]["image"])


@pytest.mark.parametrize("folder", ["photos [2024]", "run::2", "{a,b}", "${HOME}", "why?", "open{"])
@pytest.mark.parametrize("start", ["", "file:", "file://"])
def test_a_folder_that_exists_is_no_pattern(tmp_path, folder, start):
    pp.write_shards([{"cls": 1}, {"cls": 2}], tmp_path / folder / "%d.tar", max_count=1)
    for name in ("index.json", "*.tar", "{0..1}.tar", f"0.tar::{tmp_path}/{folder}/1.tar"):
        assert [sample["cls"] for sample in pp.webdataset(f"{start}{tmp_path}/{folder}/{name}")] == [1, 2]


@pytest.mark.parametrize("shape", [(10**6, 10**6), (-1,)])
@pytest.mark.parametrize("member", ["npy", "npz"])
def test_an_array_that_claims_more_than_it_holds_is_a_bad_sample(tmp_path, shape, member):
    np.save(good := io.BytesIO(), np.arange(6).reshape(2, 3).T)
    np.lib.format.write_array_header_1_0(bad := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": shape})
    files = {f"good.{member}": good.getvalue(), f"bad.{member}": bad.getvalue()}
    files = {name: zip_of({"x.npy": data}) if member == "npz" else data for name, data in files.items()}
    (tmp_path / "a.tar").write_bytes(tar_of(files))
    pipe = pp.webdataset(tmp_path / "a.tar")
    assert keys_of(pp.Loader(pipe, 2, on_error="skip", num_workers=0)) == ["good"]
    array = pipe[0]["npz"]["x"] if member == "npz" else pipe[0]["npy"]
    assert array.tolist() == [[0, 3], [1, 4], [2, 5]] and array.flags.writeable
