"""nginx and SeaweedFS's S3 server, on loopback. Each is skipped unless it is on the PATH."""

import hashlib
import json
import shutil
import subprocess

import pytest

import pixelpipe as pp
from benchmarks.nginx import free_port, nginx, wait_for_port
from pixelpipe.storage.download import download
from pixelpipe.storage.openers import Opener
from pixelpipe.storage.transfer import Transfer
from tests.storage.making import files_in, noise, shard

SECRET = "dummy-secret-HUSH"


def classes(pipe):
    return sorted(label for batch in pp.Loader(pipe, 4, shuffle=True) for label in batch["cls"].tolist())


def inodes(cache):
    return [path.stat().st_ino for path in files_in(cache)]


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_nginx_serves_shards_and_resumed_downloads(tmp_path):
    site, cache, data = tmp_path / "site", tmp_path / "cache", noise(3_000_000)
    pp.write_shards([{"cls": number} for number in range(30)], site / "%d.tar", max_count=7)
    (site / "big").write_bytes(data)
    (tmp_path / ".big.part").write_bytes(data[:1000])
    with nginx(site) as root:
        assert Opener().origin(f"{root}/big").version().size == len(data)
        assert b"".join(Transfer(Opener().origin(f"{root}/big"), 1000).blocks()) == data[1000:]
        download([f"{root}/missing", f"{root}/big"], tmp_path / "big", sha256=hashlib.sha256(data).hexdigest())
        assert classes(pp.webdataset(f"{root}/index.json", cache)) == list(range(30))
        before = inodes(cache)
        assert classes(pp.webdataset(f"{root}/{{0..4}}.tar", cache)) == list(range(30))
        assert inodes(cache) == before
        pp.write_shards([{"cls": -number} for number in range(30)], site / "%d.tar", max_count=8)
        assert classes(pp.webdataset(f"{root}/index.json", cache)) == list(range(-29, 1))
    assert classes(pp.webdataset(f"{root}/index.json", cache)) == list(range(-29, 1))


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """The storage options of a running S3 server, and its process."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed")
    pytest.importorskip("s3fs")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    (folder := tmp_path / "weed").mkdir()
    keys = [{"accessKey": "dummy", "secretKey": SECRET}]
    user = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = [f"-{name}={port}" for name, port in ports.items()]
    options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false"]
    options += ["-dir=.", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64"]
    options += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-master.raftHashicorp"]
    command = ["weed", "-logtostderr", "server", *options]
    with open(folder / "log", "wb") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
        try:
            wait_for_port(ports["s3.port"], process)
            yield {"key": "dummy", "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{ports['s3.port']}"}, process
        finally:
            process.kill()


def test_an_s3_server_serves_shards(s3, tmp_path, monkeypatch):
    import s3fs

    (options, process), cache = s3, tmp_path / "cache"
    store = s3fs.S3FileSystem(**options)
    store.mkdir("bucket")
    store.pipe({"bucket/0.tar": shard(0, 3, 6_000_000), "bucket/1.tar": shard(1, 2)})

    def read(urls, folder=cache, **more):
        return classes(pp.webdataset(urls, folder, storage_options=options | more).select("cls"))

    assert read("s3://bucket/*.tar") == read("s3://bucket/{0..1}.tar", None) == [0, 1, 2, 1000, 1001]
    before = inodes(cache)
    assert (read("s3://bucket/{0..1}.tar"), inodes(cache)) == ([0, 1, 2, 1000, 1001], before)
    store.pipe("bucket/1.tar", shard(2, 2))
    assert read("s3://bucket/{0..1}.tar") == [0, 1, 2, 2000, 2001]

    signed = [store.url("bucket/1.tar", expires=seconds) for seconds in (600, 700)]
    assert read(signed[0], tmp_path / "signed") == [2000, 2001]
    before = inodes(tmp_path / "signed")
    assert (read(signed[1], tmp_path / "signed"), inodes(tmp_path / "signed")) == ([2000, 2001], before)
    store.pipe("bucket/1.tar", shard(3, 1))
    assert read(signed[1], tmp_path / "signed") == [3000]

    with pytest.raises(pp.FetchError, match=r"s3://bucket/9\.tar: no such file"):
        read("s3://bucket/9.tar")
    with pytest.raises(pp.FetchError, match=r"s3://bucket/1\.tar") as caught:
        read("s3://bucket/1.tar", None, secret="wrong-HUSH")
    assert "HUSH" not in str(caught.value)

    process.kill()
    monkeypatch.setenv("PIXELPIPE_TIMEOUT", "0.5")
    assert read("s3://bucket/{0..1}.tar") == [0, 1, 2, 2000, 2001]
