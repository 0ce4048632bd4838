import hashlib
import os

import pytest

from pixelpipe.storage import download as module
from pixelpipe.storage.download import download, verify
from pixelpipe.storage.errors import ChecksumError, FetchError
from pixelpipe.storage.files import state_dir
from tests.storage.fixtures import killed_during, together
from tests.storage.making import files_in, noise, size_of
from tests.storage.server import PAGE, Crawl, Cut, Stall, Status

DATA = noise(2_500_000)
SHA = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def hashings(monkeypatch):
    calls, real = [], module._fault
    monkeypatch.setattr(module, "_fault", lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


def test_a_file_is_fetched_and_hashed_once(server, tmp_path, hashings):
    for _ in range(3):
        download([server.put("a", DATA)], tmp_path / "new" / "a", sha256=SHA.upper(), size=len(DATA))
    assert (tmp_path / "new" / "a").read_bytes() == DATA
    assert (server.gets(), len(hashings)) == (1, 1)
    assert [path.name for path in files_in(tmp_path)] == ["a.verified", "a"]


def test_md5_serves_where_there_is_no_sha256(server, tmp_path):
    with pytest.raises(ChecksumError, match="md5"):
        download([server.put("a", DATA)], tmp_path / "a", sha256=None, md5="0" * 32)
    download([server.url("a")], tmp_path / "a", sha256=None, md5=hashlib.md5(DATA).hexdigest())
    assert (tmp_path / "a").read_bytes() == DATA


def test_a_checksum_allows_resuming_from_a_server_that_tells_no_version(server, tmp_path):
    server.etags = False
    server.fail("a", Cut(1_000_000))
    download([server.put("a", DATA)], tmp_path / "a", sha256=SHA)
    assert server.requests[-1].headers["Range"] == "bytes=1000000-"


def test_a_mismatch_names_both_hashes_and_what_came_back(server, tmp_path):
    with pytest.raises(ChecksumError) as caught:
        download([server.put("a", PAGE)], tmp_path / "a.zip", sha256=SHA)
    for part in ("a.zip", server.url("a"), SHA, hashlib.sha256(PAGE).hexdigest(), "HTML", "Quota exceeded"):
        assert part in str(caught.value)
    assert not files_in(tmp_path)


def test_a_page_is_refused_even_without_a_checksum(server, tmp_path):
    with pytest.raises(ChecksumError, match="HTML"):
        download([server.put("a", PAGE)], tmp_path / "a.zip", sha256=None)


def test_mirrors_are_tried_in_order(server, tmp_path):
    server.fail("busy", *[Status(503)] * 20)
    urls = [server.url("gone"), server.url("busy"), server.put("wrong", PAGE), server.put("a", DATA), server.url("z")]
    download(urls, tmp_path / "a", sha256=SHA)
    assert [request.path for request in server.requests] == ["gone", "busy", "busy", "wrong", "a"]


def test_a_busy_mirror_gets_its_full_retries_when_no_other_has_the_file(server, tmp_path):
    server.fail("a", *[Status(503)] * 5)
    download([server.put("a", DATA), server.url("gone")], tmp_path / "a", sha256=SHA)
    assert (server.gets("a"), server.gets("gone")) == (6, 1)


def test_a_host_that_crawls_gives_way_to_the_next(server, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "timeout", lambda: 0.1)
    server.fail("slow", Crawl())
    download([server.put("slow", DATA), server.put("a", DATA)], tmp_path / "a", sha256=SHA)
    assert (tmp_path / "a").read_bytes() == DATA
    assert [(request.path, "Range" in request.headers) for request in server.requests[:2]] == [("slow", 0), ("a", 1)]


def test_a_host_that_crawls_is_waited_for_when_no_other_has_the_file(server, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "timeout", lambda: 0.1)
    server.fail("slow", Crawl(), Crawl())
    download([server.put("slow", DATA[:400]), server.url("gone")], tmp_path / "a", sha256=None)
    assert (tmp_path / "a").read_bytes() == DATA[:400]


@pytest.mark.parametrize(("left", "gets"), [(DATA, 0), (DATA[::-1], 1)], ids=["right", "wrong"])
def test_a_download_killed_while_it_was_checked_leaves_no_copy(server, tmp_path, left, gets):
    (tmp_path / ".a.0123456789ab.part").write_bytes(left)
    download([server.put("a", DATA)], tmp_path / "a", sha256=SHA)
    assert ((tmp_path / "a").read_bytes(), server.gets()) == (DATA, gets)
    assert [path.name for path in files_in(tmp_path)] == ["a.verified", "a"]


def test_a_mirror_may_be_a_folder(tmp_path):
    (tmp_path / "mirror").write_bytes(DATA)
    download([str(tmp_path / "missing"), (tmp_path / "mirror").as_uri()], tmp_path / "a", sha256=SHA)
    assert (tmp_path / "a").read_bytes() == DATA


def test_the_error_lists_every_mirror_and_where_to_put_the_file(server, tmp_path):
    with pytest.raises(FetchError, match=f"(?s)/one.*404.*/two.*404.*save it as {tmp_path}"):
        download([server.url("one"), server.url("two")], tmp_path / "a", sha256=SHA)
    assert not files_in(tmp_path)


def test_a_killed_download_is_resumed_by_the_next_run(server, tmp_path):
    url = server.put("a", DATA)
    server.fail("a", stall := Stall(2_200_000))
    killed_during(stall, lambda: download([url], tmp_path / "a", sha256=SHA), lambda: size_of(tmp_path) > 2_000_000)
    assert not (tmp_path / "a").exists()
    download([url], tmp_path / "a", sha256=SHA)
    assert int(server.requests[-1].headers["Range"][6:-1]) > 2_000_000
    assert [path.name for path in files_in(tmp_path)] == ["a.verified", "a"]


@pytest.mark.parametrize("left", [noise(1000, 1), DATA, DATA + b"more"], ids=["other", "whole", "longer"])
def test_whatever_an_earlier_run_left_the_file_is_right(server, tmp_path, left):
    (tmp_path / ".a.part").write_bytes(left)
    download([server.put("a", DATA)], tmp_path / "a", sha256=SHA)
    assert (tmp_path / "a").read_bytes() == DATA


def test_eight_processes_download_once(server, tmp_path):
    url, server.delay = server.put("a", DATA), 0.1
    together(8, lambda: download([url], tmp_path / "a", sha256=SHA))
    assert server.gets() == 1


def test_a_wrong_file_of_the_users_is_reported_and_kept(server, tmp_path):
    (tmp_path / "a").write_bytes(b"mine")
    with pytest.raises(ChecksumError, match=SHA):
        download([server.put("a", DATA)], tmp_path / "a", sha256=SHA)
    assert ((tmp_path / "a").read_bytes(), server.gets()) == (b"mine", 0)


def test_a_change_is_noticed_even_with_the_old_size_and_time(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(DATA)
    verify(path, sha256=SHA)
    before = path.stat()
    path.write_bytes(DATA[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ChecksumError):
        verify(path, sha256=SHA)


def test_a_read_only_folder_is_left_alone_and_still_hashed_once(tmp_path, hashings):
    (tmp_path / "a").write_bytes(DATA)
    tmp_path.chmod(0o555)
    verify(tmp_path / "a", sha256=SHA)
    verify(tmp_path / "a", sha256=SHA)
    assert (len(hashings), os.listdir(tmp_path)) == (1, ["a"])
    assert list(state_dir().glob("*.verified"))
