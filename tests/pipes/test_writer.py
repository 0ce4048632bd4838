import hashlib
import json
import os
import shutil

import fsspec
import numpy as np
import pytest
import torch

import pixelpipe as pp
from pixelpipe.pipes.shard_writer import write_index
from pixelpipe.storage import objects
from tests.samples import picture, write_folder
from tests.storage.fixtures import server  # noqa: F401
from tests.storage.making import files_in, noise, tar_of


def numbered(count):
    return pp.Pipe([{"cls": number} for number in range(count)])


def round_trip(samples, folder, **options):
    found = pp.webdataset(pp.write_shards(samples, folder / "%d.tar"), **options)
    return [
        {field: value for field, value in sample.items() if field not in ("__url__", "__local_path__")}
        for sample in found
    ]


def test_images_keep_their_bytes_and_the_webdataset_package_reads_them(tmp_path):
    webdataset = pytest.importorskip("webdataset")
    folder = pp.folder(write_folder(tmp_path / "images", 20))
    index = pp.write_shards(folder, tmp_path / "out" / "train-%03d.tar", max_size="20kB")
    listed = json.loads(index.read_text())["shardlist"]
    assert index.name == "train-index.json" and len(listed) > 2
    for shard in listed:
        data = (index.parent / shard["url"]).read_bytes()
        assert (len(data), hashlib.md5(data).hexdigest()) == (shard["filesize"], shard["md5sum"])
        assert len(data) <= 20_000
    theirs = webdataset.WebDataset([str(index.parent / shard["url"]) for shard in listed], shardshuffle=False)
    for written, original in zip(theirs, folder, strict=True):
        key, _, extension = original["__key__"].partition(".")
        assert (written["__key__"], int(written["cls"])) == (key, original["label"])
        assert written[extension.replace("jpeg", "jpg")] == (tmp_path / "images" / original["__key__"]).read_bytes()


def test_the_webdataset_packages_shards_are_read(tmp_path):
    webdataset = pytest.importorskip("webdataset")
    with webdataset.TarWriter(str(tmp_path / "a.tar")) as writer:
        writer.write({"__key__": "é" * 90, "jpg": picture(0), "cls": 3, "json": {"a": 1}, "npy": np.arange(2)})
    (sample,) = pp.webdataset(tmp_path / "a.tar")
    assert (sample["__key__"], sample["cls"], sample["json"], sample["npy"].tolist()) == ("é" * 90, 3, {"a": 1}, [0, 1])
    assert sample["jpg"].shape[0] == 3


def test_values_come_back_as_they_were(tmp_path):
    image, mask = torch.randint(256, (3, 11, 17), dtype=torch.uint8), torch.randint(21, (11, 17))
    plain = {"label": np.int64(4), "caption": "é", "score": 0.5, "id": 9, "json": "text", "tags": ["a"], "raw": b"\0"}
    sample = {"image": image, "segmentation": mask, "boxes": torch.ones(2, 4), **plain}
    index = pp.write_shards([sample], tmp_path / "%d.tar")
    (found,) = pp.webdataset(index).rename(image="png", segmentation="segmentation.png", boxes="boxes.npy")
    assert torch.equal(found["image"], image) and found["segmentation"].tolist() == mask.tolist()
    assert (found["boxes"].dtype, found["boxes"].shape) == (np.float32, (2, 4))
    assert {field: found[field] for field in plain} == plain
    members = {
        "cls": 4,
        "caption.txt": "é",
        "score.json": 0.5,
        "id": 9,
        "json": "text",
        "tags.json": ["a"],
        "raw": b"\0",
    }
    (found,) = pp.webdataset(tmp_path / "0.tar")
    assert {name: found[name] for name in members} == members


def test_shards_can_be_written_again_from_themselves(tmp_path):
    samples = [
        {"__key__": "a", "jpg": picture(0), "txt.gz": "words", "seg.png": picture(1, "PNG"), "cls": 1, "x": b"y"}
    ]
    first = round_trip(samples, tmp_path, decoder=None)
    assert round_trip(pp.webdataset(tmp_path / "0.tar"), tmp_path, decoder=None) == first
    assert first[0]["jpg"] == picture(0)


def test_awkward_keys_lose_no_sample(tmp_path):
    keys = ["a.jpg", "a.png", "a", "v1.2/b.c.jpg", "../up", "/abs", "__x__/y", "", ".hidden"]
    found = round_trip([{"__key__": key, "cls": number} for number, key in enumerate(keys)], tmp_path)
    assert [sample["cls"] for sample in found] == list(range(len(keys)))
    assert [sample["__key__"] for sample in found][:6] == ["a", "a_1", "a_2", "v1.2/b_c", "up", "abs"]


def test_a_long_key_takes_no_second_header_where_it_can_be_split(tmp_path):
    keys = ["f" * 60 + "/" + "a" * 60, "b" * 200]
    for key, size in zip(keys, (2048, 3072), strict=True):
        assert round_trip([{"__key__": key, "cls": 1}], tmp_path) == [{"__key__": key, "cls": 1}]
        assert (tmp_path / "0.tar").stat().st_size == size


def test_a_sample_over_the_limit_gets_a_shard_of_its_own(tmp_path):
    index = pp.write_shards([{"bin": noise(size)} for size in (10, 9000, 10, 10)], tmp_path / "%d.tar", max_size=5000)
    assert [shard["nsamples"] for shard in json.loads(index.read_text())["shardlist"]] == [1, 1, 2]


def test_a_failure_leaves_the_earlier_shards_as_they_were(tmp_path):
    pp.write_shards(numbered(4), tmp_path / "%d.tar", max_count=2)
    before = {path: path.read_bytes() for path in files_in(tmp_path)}
    with pytest.raises(TypeError, match=r"sample '000000005'.*'odd'"):
        pp.write_shards([{"cls": 9}] * 5 + [{"odd": object()}], tmp_path / "%d.tar", max_count=1)
    assert {path: path.read_bytes() for path in files_in(tmp_path)} == before


def test_writing_fewer_shards_removes_only_the_old_ones_of_the_set(tmp_path):
    pp.write_shards(numbered(3), tmp_path / "%d.tar", max_count=1)
    (tmp_path / "3.tar").write_bytes(b"mine")
    pp.write_shards(numbered(1), tmp_path / "%d.tar")
    assert [path.name for path in files_in(tmp_path)] == ["0.tar", "3.tar", "index.json"]


@pytest.mark.parametrize("first", [2, 8])
def test_a_writer_killed_while_it_replaces_shards_leaves_none_behind(tmp_path, monkeypatch, first):
    def die_at_the_last(source, target, replace=os.replace):
        if str(target).endswith("3.tar"):
            raise KeyboardInterrupt
        replace(source, target)

    pp.write_shards(numbered(first), tmp_path / "%d.tar", max_count=1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", die_at_the_last)
        pp.write_shards(numbered(4), tmp_path / "%d.tar", max_count=1)
    pp.write_shards(numbered(4), tmp_path / "%d.tar")
    assert [path.name for path in files_in(tmp_path)] == ["0.tar", "index.json"]


def test_a_stray_shard_that_a_wildcard_would_find_is_refused(tmp_path):
    (tmp_path / "1.tar").write_bytes(b"mine")
    with pytest.raises(FileExistsError, match=r"1\.tar is of another set"):
        pp.write_shards(numbered(1), tmp_path / "%d.tar")
    assert files_in(tmp_path) == [tmp_path / "1.tar"]


def test_batches_are_not_written_as_samples(tmp_path):
    pipe = pp.Pipe({"label": [0, 1, 2, 3]})
    loader, theirs = pp.Loader(pipe, 2, num_workers=0), torch.utils.data.DataLoader([{"label": 1}] * 4, 2)
    for batches in (loader, theirs, list(loader), lambda: iter(loader)):
        with pytest.raises(TypeError, match="batch"):
            pp.write_shards(batches, tmp_path / "%d.tar")
    unbatched = torch.utils.data.DataLoader(pipe, None)
    written = pp.webdataset(pp.write_shards(unbatched, tmp_path / "%d.tar"))
    assert [sample["label"] for sample in written] == [0, 1, 2, 3]


def test_shards_with_odd_names_are_found_through_a_remote_index(tmp_path, server):  # noqa: F811
    pp.write_shards(numbered(2), tmp_path / "run#2 why?-%d.tar", max_count=1)
    for path in tmp_path.iterdir():
        server.put(path.name, path.read_bytes())
    assert [sample["cls"] for sample in pp.webdataset(server.url("run%232%20why%3F-index.json"))] == [0, 1]


def test_an_index_keeps_azures_container(tmp_path, monkeypatch):
    fsspec.filesystem("memory").pipe(path := f"/{tmp_path.name}", tar_of({"a.cls": b"1"}))
    monkeypatch.setattr(objects, "_locate", lambda url, options: (fsspec.filesystem("memory"), path))
    name = "abfss://photos@account.dfs.core.windows.net/a.tar"
    assert write_index([name], tmp_path / "i.json")[0].url == name


@pytest.mark.parametrize(("change", "cause"), [(bytes(512), "bytes, not"), (b"", "md5sum")])
@pytest.mark.parametrize("where", ["local", "remote", "cached", "cached before"])
def test_a_shard_that_is_not_the_one_in_its_index_is_an_error(tmp_path, server, change, cause, where):  # noqa: F811
    index = pp.write_shards(numbered(1), tmp_path / "%d.tar")
    right, cache = (tmp_path / "0.tar").read_bytes(), tmp_path / "cache" if "cached" in where else None
    (tmp_path / "0.tar").write_bytes(stale := right[:512] + b"7" + right[513:] + change)
    server.etags, url = False, server.put("0.tar", stale)
    if where == "cached before":
        assert next(iter(pp.webdataset(url, cache)))["cls"] == 7
    name = index if where == "local" else server.put("index.json", index.read_bytes())
    with pytest.raises(ValueError if where == "local" else pp.FetchError, match=f"0.tar is not the shard.*{cause}"):
        list(pp.Loader(pp.webdataset(name, cache), 1, on_error="skip"))
    server.put("0.tar", right)
    assert where == "local" or pp.webdataset(name, cache)[0]["cls"] == 0


@pytest.mark.parametrize(
    ("pattern", "cause"), [("out.tar", "one number"), ("%d.zip", "ending"), ("s3://b/%d.tar", "upload")]
)
def test_a_bad_pattern_shows_the_fix(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        pp.write_shards(numbered(1), pattern)


def test_an_index_of_local_shards_moves_with_them(tmp_path):
    pp.write_shards(numbered(5), tmp_path / "here" / "shards" / "%d.tar", max_count=2)
    write_index(tmp_path / "here" / "shards" / "*.tar", tmp_path / "here" / "all.json")
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert [sample["cls"] for sample in pp.webdataset(tmp_path / "there" / "all.json")] == list(range(5))
