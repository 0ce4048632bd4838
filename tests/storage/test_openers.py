"""`.popen()` on local files, fsspec and commands."""

import json
import os

import fsspec
import psutil
import pytest

import pixelpipe as pp
from pixelpipe.errors import SampleError
from tests.storage.fixtures import eventually
from tests.storage.making import files_in, shard, tar_of


def read(name, **options):
    return [stream.read() for _, stream in pp.urls(name).popen(**options)]


def test_paths_and_file_urls_name_the_same_file(tmp_path, monkeypatch):
    (path := tmp_path / "a b.bin").write_bytes(b"x")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    names = [path, "a b.bin", "~/a b.bin", path.as_uri(), f"file:{path}", f"file://localhost{path}", "file:a b.bin"]
    assert read(names) == [b"x"] * len(names)


def test_whatever_fsspec_opens_is_listed_read_and_cached(tmp_path):
    memory, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.pipe({f"{root}/2.bin": b"2", f"{root}/1.bin": b"1", f"{root}/other": b""})
    assert list(pp.urls(f"{root}/*.bin")) == [f"{root}/1.bin", f"{root}/2.bin"]
    for data in (b"first", b"later"):
        memory.pipe(f"{root}/2.bin", data)
        assert [stream.read() for _, stream in pp.urls(f"{root}/*.bin").popen().filecache(tmp_path)] == [b"1", data]
    with pytest.raises(pp.FetchError, match=f"{root}/3.bin: no such file"):
        read(f"{root}/3.bin")


def test_a_missing_extra_names_itself(monkeypatch):
    def missing(*arguments, **options):
        raise ImportError("no gcsfs")

    monkeypatch.setattr(fsspec.core, "url_to_fs", missing)
    with pytest.raises(pp.FetchError, match=r"pixelpipe\[gcs\]"):
        read("gs://bucket/a.tar")


def test_a_store_that_forbids_is_not_asked_again(monkeypatch):
    def forbid(*arguments, **options):
        calls.append(1)
        raise OSError("Forbidden: b/bucket/o/a.tar")

    calls = []
    monkeypatch.setattr(fsspec.core, "url_to_fs", forbid)
    with pytest.raises(pp.FetchError, match=r"Forbidden.*credentials"):
        read("gs://bucket/a.tar")
    assert len(calls) == 1


def test_a_command_gives_its_output():
    assert read("pipe:echo {1..2} | tr 12 ab") == [b"a\n", b"b\n"]
    assert read("pipe:echo x; exit 141") == [b"x\n"]


def test_a_failed_command_carries_its_stderr_and_is_not_cached(tmp_path):
    (tmp_path / "a.tar").write_bytes(shard(0, 2))
    pipe = pp.webdataset([f"pipe:cat {tmp_path}/a.tar; printf 'no %s' luck >&2; exit 3"], tmp_path / "cache")
    with pytest.raises(pp.FetchError, match="exit status 3: no luck"):
        list(pipe)
    assert not files_in(tmp_path / "cache")


def test_a_cached_command_runs_once(tmp_path):
    (tmp_path / "a.tar").write_bytes(shard(0, 2))
    for _ in range(2):
        assert len(list(pp.webdataset(f"pipe:cd {tmp_path}; echo >> runs; cat a.tar", tmp_path / "cache"))) == 2
    assert (tmp_path / "runs").read_text() == "\n"


@pytest.mark.parametrize("closed", [True, False])
def test_closing_or_dropping_a_stream_ends_its_command(closed):
    _, stream = pp.urls("pipe:sleep 60 & echo $!; wait").popen()[0]
    child = psutil.Process(int(stream.readline()))
    if closed:
        stream.close()
    else:
        del stream
    assert eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_no_command_runs_from_an_index_a_listing_or_a_member(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = "pipe:touch ran"
    (tmp_path / "index.json").write_text(json.dumps({"shardlist": [{"url": command, "nsamples": 1}]}))
    with pytest.raises(ValueError, match="may not run a command"):
        pp.webdataset("index.json")
    (tmp_path / command).write_bytes(b"only a file")
    assert read("*ran") == [b"only a file"]
    (tmp_path / "a.tar").write_bytes(tar_of({command: b""}))
    with pytest.raises(SampleError, match="came from data"):
        list(pp.urls("a.tar").popen().members().map(lambda pair: pair[0]).popen())
    monkeypatch.setenv("WDS_SECURE", "1")
    with pytest.raises(ValueError, match="WDS_SECURE"):
        read(command)
    assert not os.path.exists("ran")
