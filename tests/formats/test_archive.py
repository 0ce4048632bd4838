import gzip
import io
import os
import pickle
import struct
import tarfile
import tracemalloc
import zipfile
import zlib
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pixelpipe.formats import archive, compression, table
from pixelpipe.formats.archive import index_archive
from pixelpipe.formats.listing import ArchiveError
from pixelpipe.storage.streams import FileSlice
from tests.storage.fixtures import together
from tests.storage.making import entry, files_in, noise, tar_of, zip_of
from tests.storage.server import PAGE

FILES = {"b/é 猫.jpg": noise(300_000), "a.txt": b"one\ntwo\n", "empty": b"", f"{'deep/' * 25}{'x' * 90}": noise(513)}
KINDS = {
    "ustar": lambda files: tar_of(files, tarfile.USTAR_FORMAT),
    "gnu": lambda files: tar_of(files, tarfile.GNU_FORMAT),
    "pax": tar_of,
    "gz": lambda files: tar_of(files, mode="w:gz"),
    "bz2": lambda files: tar_of(files, mode="w:bz2"),
    "xz": lambda files: tar_of(files, mode="w:xz"),
    "stored": zip_of,
    "deflated": lambda files: zip_of(files, zipfile.ZIP_DEFLATED),
    "zip-lzma": lambda files: zip_of(files, zipfile.ZIP_LZMA),
}


def listed(index):
    rows = np.arange(len(index))
    return list(zip(index.names(), (stream.read() for stream in index.streams(rows)), strict=True))


def indexed(data, **options):
    return index_archive(io.BytesIO(data), **options)


def saved(folder, data):
    (folder / "archive").write_bytes(data)
    return folder / "archive"


@pytest.fixture
def scans(monkeypatch):
    calls, real = [], archive._scan
    monkeypatch.setattr(archive, "_scan", lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_told_by_content_and_scanned_once(tmp_path, kind, scans):
    path = saved(tmp_path, KINDS[kind](FILES))
    index = index_archive(path)
    assert listed(index) == listed(index_archive(path)) == listed(pickle.loads(pickle.dumps(index))) == [*FILES.items()]
    assert len(scans) == 1
    assert len(pickle.dumps(index)) < 1000
    assert index.names(index.sorted_rows) == sorted(FILES)
    assert index.fingerprint() == indexed(tar_of(FILES)).fingerprint() != indexed(tar_of({"a": b""})).fingerprint()
    assert len(files_in(tmp_path)) == (3 if kind in ("gz", "bz2", "xz") else 2)


@pytest.mark.parametrize("kind", ["pax", "stored", "deflated"])
def test_members_are_seekable_named_streams_that_pickle(tmp_path, kind):
    (stream,) = index_archive(path := saved(tmp_path, KINDS[kind](FILES))).streams(np.array([1]))
    assert (stream.name, isinstance(stream, FileSlice)) == (f"{path}/a.txt", kind != "deflated")
    assert (stream.readline(), stream.seek(1), stream.read(2), stream.getvalue()) == (b"one\n", 1, b"ne", b"one\ntwo\n")
    assert pickle.loads(pickle.dumps(stream)).read() == b"one\ntwo\n"


@pytest.mark.parametrize("outer", ["pax", "gz", "stored", "deflated"])
@pytest.mark.parametrize("inner", ["pax", "gz", "deflated"])
def test_an_archive_is_read_inside_another(tmp_path, outer, inner, scans):
    other = {"other": noise(300_000, 1)}
    path = saved(tmp_path, KINDS[outer]({"one": KINDS[inner](FILES), "two": KINDS[inner](other)}))
    for _ in range(2):
        one, two = index_archive(path).streams(np.arange(2))
        assert (dict(listed(index_archive(one))), dict(listed(index_archive(two)))) == (FILES, other)
    assert len(scans) == 3


def test_tars_in_a_tar_are_listed_in_place():
    data = tar_of({"n1.tar": tar_of({"./a": b"1", "b": b"2"}), "not.tar": noise(600), "n2.tar": tar_of({})})
    index = indexed(data, nested=True)
    assert listed(index) == [("n1.tar/a", b"1"), ("n1.tar/b", b"2"), ("not.tar", noise(600))]
    assert index.directories() == ["n1.tar", "n2.tar"]
    assert indexed(data).names() == ["n1.tar", "not.tar", "n2.tar"]


@given(
    st.lists(st.tuples(st.text("ab/é猫 ", min_size=1, max_size=300).map("x{}y".format), st.binary(max_size=1100))),
    st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
)
def test_any_tar_reads_as_it_was_written(members, format):
    index = indexed(tar_of(members, format))
    assert listed(index) == members
    assert index.names(index.sorted_rows) == sorted(name for name, _ in members)


def test_only_files_count_and_a_hard_link_is_one():
    members = [
        (entry("./", type=tarfile.DIRTYPE), b""),
        (entry("./empty", type=tarfile.DIRTYPE), b""),
        (entry("./a", pax_headers={"mtime": "1.5", "SCHILY.xattr.x": "y=\n"}), b"data"),
        (entry("soft", type=tarfile.SYMTYPE, linkname="a"), b""),
        (entry("hard", type=tarfile.LNKTYPE, linkname="./a"), b""),
        (entry("broken", type=tarfile.LNKTYPE, linkname="soft"), b""),
    ]
    index = indexed(tar_of(members))
    assert (listed(index), index.directories()) == ([("a", b"data"), ("hard", b"data")], ["empty"])
    assert index.symlinks() == ["soft"]


def test_tars_that_were_joined_with_cat_lose_nothing():
    assert indexed(tar_of({"a": b"1"}) + tar_of({"b": b"2"})).names() == ["a", "b"]


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_member_may_exceed_eight_gigabytes(tmp_path, format):
    with open(tmp_path / "big", "wb") as file:
        file.write(entry("big", size=9 << 30).tobuf(format))
        file.seek(9 << 30, os.SEEK_CUR)
        file.write(tar_of({"after": b"x"}))
    big, after = index_archive(tmp_path / "big").streams(np.arange(2))
    assert (big.size, after.read()) == (9 << 30, b"x")


def test_zip_names_from_other_systems_are_ordinary():
    data = zip_of({"XX.jpg": b"1", "Y.jpg": b"2", "a\\b.jpg": b"3", "folder/": b""})
    index = indexed(data.replace(b"XX.jpg", "é.jpg".encode()).replace(b"Y.jpg", "ü.jpg".encode("cp437")))
    assert (index.names(), index.directories()) == (["é.jpg", "ü.jpg", "a/b.jpg"], ["folder"])


@pytest.mark.parametrize(("written_for", "expected"), [("猫/a.jpg", "猫/a.jpg"), ("old", "├¿/a.jpg")])
def test_a_zips_unicode_path_is_the_name_unless_it_is_out_of_date(written_for, expected):
    member, field = zipfile.ZipInfo("XX/a.jpg"), struct.pack("<BI", 1, zlib.crc32(written_for.encode("gbk")))
    field += "猫/a.jpg".encode()
    member.extra = struct.pack("<HH", 0x7075, len(field)) + field
    names = indexed(zip_of({member: b"1"}).replace(b"XX/a", "猫/a".encode("gbk"))).names()
    assert names == [expected.encode("cp437").decode() if written_for == "old" else expected]


def claiming(size, data, method):
    """A zip of one member, whose directory gives this size."""
    zipped = bytearray(zip_of({"a.jpg": data}, method))
    struct.pack_into("<I", zipped, zipped.rindex(b"PK\1\2") + 24, size)
    return indexed(bytes(zipped)).streams(np.array([0]))[0]


def test_a_zip_member_that_unpacks_past_the_limit_is_refused_but_can_be_streamed():
    stream = claiming(1 << 30, bytes(100_000), zipfile.ZIP_DEFLATED)
    for whole in (stream.getvalue, stream.read):
        with pytest.raises(ArchiveError, match=r"a\.jpg unpacks from .* to 1,073,741,824 bytes"):
            whole()
    assert stream.read(10) == bytes(10)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_zip_member_is_never_unpacked_past_its_stated_size(method):
    stream = claiming(1000, bytes(20 << 20), method)
    tracemalloc.start()
    with pytest.raises(ArchiveError, match="damaged"):
        stream.getvalue()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_long_and_empty_zip_members_are_read_and_sought(method):
    data = noise(3000) * 500
    long, empty = indexed(zip_of({"long": data, "empty": b""}, method)).streams(np.arange(2))
    assert (long.getvalue(), empty.getvalue(), empty.read()) == (data, b"", b"")
    assert (long.seek(-5, 2), long.read(), long.seek(7), long.read(9000)) == (len(data) - 5, data[-5:], 7, data[7:9007])


@pytest.mark.parametrize("kind", ["pax", "gz", "stored"])
def test_the_index_is_rebuilt_when_the_archive_changes(tmp_path, kind):
    path = saved(tmp_path, KINDS[kind]({"a": noise(300_000)}))
    old, before, count = pickle.dumps(index_archive(path)), path.stat(), len(files_in(tmp_path))
    saved(tmp_path, KINDS[kind]({"b": noise(300_000)}))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (index_archive(path).names(), len(files_in(tmp_path))) == (["b"], count)
    with pytest.raises(ArchiveError, match="has changed"):
        pickle.loads(old)


@pytest.mark.parametrize("kind", ["pax", "gz"])
def test_a_read_only_folder_is_left_alone_and_still_scanned_once(tmp_path, kind, scans):
    path = saved(tmp_path, KINDS[kind](FILES))
    tmp_path.chmod(0o555)
    assert dict(listed(index_archive(path))) == dict(listed(index_archive(path))) == FILES
    assert (len(scans), os.listdir(tmp_path)) == (1, ["archive"])


def test_several_processes_index_together(tmp_path):
    path = saved(tmp_path, KINDS["gz"](FILES))

    def read():
        assert dict(listed(index_archive(path))) == FILES

    together(4, read)
    assert len(files_in(tmp_path)) == 3


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"a.txt", b"b.txt")]
)
@pytest.mark.parametrize("mapped_from", [1, 1 << 30])
def test_a_damaged_index_is_rebuilt(tmp_path, monkeypatch, damage, mapped_from):
    monkeypatch.setattr("pixelpipe.formats.table._MAP_FROM", mapped_from)
    index_archive(path := saved(tmp_path, tar_of(FILES)))
    stored = tmp_path / ".pixelpipe" / "archive.index"
    stored.write_bytes(damage(stored.read_bytes()))
    assert dict(listed(index_archive(path))) == FILES


def test_what_is_derived_from_an_index_is_stored_until_its_options_change(tmp_path):
    path, builds = saved(tmp_path, tar_of(FILES)), []

    def build():
        builds.append(1)
        return {"n": np.array([len(builds)])}

    assert [index_archive(path).derived("x", [(option,)], build)["n"][0] for option in "aab"] == [1, 1, 2]


def test_a_large_index_is_mapped(tmp_path, monkeypatch, scans):
    monkeypatch.setattr(table, "_MAP_FROM", 1)
    index_archive(path := saved(tmp_path, tar_of(FILES)))
    assert (dict(listed(index_archive(path))), len(scans)) == (FILES, 1)


def test_a_large_index_is_summed_once_until_it_is_written_to(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_MAP_FROM", 1)
    monkeypatch.setattr(table, "_crc", crc := Mock(wraps=table._crc))
    path, stored = saved(tmp_path, tar_of(FILES)), tmp_path / ".pixelpipe" / "archive.index"
    for sums in (1, 2):
        assert all(dict(listed(index_archive(path))) == FILES for _ in range(3))
        assert crc.call_count == sums
        stored.write_bytes(stored.read_bytes())


def test_a_large_index_whose_end_is_lost_is_not_taken_for_a_marked_one(tmp_path, monkeypatch, scans):
    monkeypatch.setattr(table, "_MAP_FROM", 1)
    path, stored = saved(tmp_path, tar_of(FILES)), tmp_path / ".pixelpipe" / "archive.index"
    index_archive(path)
    stored.write_bytes(stored.read_bytes()[:-20] + bytes(20))
    os.utime(stored, (10**9, 10**9))
    assert (dict(listed(index_archive(path))), len(scans)) == (FILES, 2)


def test_the_stored_format_is_pinned():
    file = io.BytesIO()
    table.write(file, [1], {"n": np.array([7], "<i8")})
    header = b'{"stamp": [1], "columns": {"n": ["<i8", 1]}}'
    assert file.getvalue()[:-4] == b"pixelpipe\0\0\1" + struct.pack("<I44s4xq", 44, header, 7)
    columns = {
        "offsets",
        "sizes",
        "bounds",
        "packing",
        "names",
        "folders",
        "symlinks",
        "labels",
        "order",
        "fingerprint",
    }
    assert (archive._FORMAT, set(indexed(tar_of({})).table)) == (3, columns)


TAR = tar_of({"a": noise(2000), "b": noise(20_000)}, tarfile.USTAR_FORMAT)
ZIP = zip_of({"a": noise(2000)})
BAD = {
    "empty": (b"", "is empty"),
    "page": (PAGE, "HTML page titled 'Quota exceeded'"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "zstd": (b"\x28\xb5\x2f\xfd" + bytes(600), "zstd -d"),
    "cut in a header": (TAR[:2700], "cut short"),
    "cut in data": (TAR[:1000], "cut short: a lacks 1,512 bytes"),
    "cut between members": (TAR[:2560], "cut short"),
    "bad header": (TAR[:2560] + b"?" + TAR[2561:], "no tar header at byte 2,560"),
    "hole": (TAR[:2560] + bytes(1024) + TAR[3584:], "follow its end marker"),
    "preallocated": (TAR[:2560] + bytes(17 << 20), "unfinished download"),
    "sparse": (tar_of([(entry("a", pax_headers={"GNU.sparse.major": "1"}), b"")]), "--sparse"),
    "cut gzip": (gzip.compress(TAR)[:-9], "cut short"),
    "gzip of text": (gzip.compress(b"words" * 200), "not a tar"),
    "cut zip": (ZIP[:-30], "cut short"),
    "encrypted": (ZIP.replace(b"PK\1\2\x14\3\x14\0\0", b"PK\1\2\x14\3\x14\0\1"), "password"),
    "deflate64": (ZIP.replace(b"PK\1\2\x14\3\x14\0\0\0\0", b"PK\1\2\x14\3\x14\0\0\0\x09"), "deflate64"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_archive_is_named_with_the_cause(tmp_path, case):
    data, cause = BAD[case]
    with pytest.raises(ArchiveError, match=f"{tmp_path}/archive .*{cause}"):
        index_archive(saved(tmp_path, data))
    assert files_in(tmp_path) == [tmp_path / "archive"]


def test_a_damaged_zip_member_is_named_when_read():
    data = bytearray(zip_of({"a": noise(2000)}, zipfile.ZIP_DEFLATED))
    data[1000] ^= 1
    with pytest.raises(ArchiveError, match="/a is damaged"):
        listed(indexed(bytes(data)))


def test_a_zip_member_shorter_than_its_directory_says_is_an_error():
    data = zip_of({"a": bytes(2000)}, zipfile.ZIP_DEFLATED).replace(struct.pack("<I", 2000), struct.pack("<I", 2001))
    with pytest.raises(ArchiveError, match="/a is damaged: it is shorter"):
        listed(indexed(data))


def test_a_tar_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(compression, "_ALWAYS_ALLOWED", 1000)
    with pytest.raises(ArchiveError, match="unpacks to over"):
        indexed(tar_of({"a": bytes(3 << 20)}, mode="w:gz"))
