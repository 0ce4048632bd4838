"""Fuzzing the readers of archives, shard indexes and IDX files. Bad input must give a ValueError, and nothing else.

pip install atheris
python -m tests.fuzz.readers {archive,shard_index,idx} CORPUS_FOLDER -max_total_time=300
"""

import gzip
import io
import lzma
import sys
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from pixelpipe.formats import archive, idx, shard_index, tar, webdataset
from pixelpipe.formats import zip as zips
from pixelpipe.storage.local import Held
from pixelpipe.storage.streams import FileSlice
from tests.storage.making import entry, tar_of, zip_of


def with_checksums(data):
    """Mend whatever looks like a tar header, since a mutation would hardly ever get past its checksum."""
    mended = bytearray(data)
    for start in range(0, len(data) - 511, 512):
        if data[start + 257 : start + 262] == b"ustar":
            total = sum(data[start : start + 148]) + 256 + sum(data[start + 156 : start + 512])
            mended[start + 148 : start + 156] = b"%06o\0 " % total
    return bytes(mended)


def read_archive(data):
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(with_checksums(data))
        whole = FileSlice(Held.of(file), 0, len(data), "fuzzed")
    with suppress(archive.ArchiveError):
        index = archive.index_archive(whole, nested=True)
        index.directories()
        assert sorted(index.sorted_rows.tolist()) == list(range(len(index)))
        for stream in index.streams(np.arange(len(index))):
            with suppress(archive.ArchiveError):
                assert len(stream.read()) == stream.size
        webdataset.group_samples(index)


def read_shard_index(data):
    try:
        shards = shard_index.parse_index(data, "https://example.org/index.json").shards
    except ValueError as error:
        assert "index.json" in str(error)
    else:
        assert all("://" in shard.url and not shard.url.startswith(("pipe:", "file:")) for shard in shards)


def read_idx(data):
    try:
        idx.read_idx(io.BytesIO(data))
    except ValueError as error:
        assert "the stream" in str(error)


_MEMBERS = {"a.cls": b"1", "é/" * 60 + "b.txt": b"words " * 9}
_LINKS = [
    ("a.x", b"1"),
    (entry("b.x", type=tarfile.LNKTYPE, linkname="a.x"), b""),
    ("c.tar", tar_of({"d": b""})[:1536]),
]
_INDEX = b'{"base": "x", "wids_version": 1, "categories": ["a"], "shardlist": [{"url": "http://h:1/a", "nsamples": 1}]}'
_IDX = b"\0\0\x0c\2" + b"\0\0\0\2" * 2 + bytes(16)
TARGETS = {
    "archive": (
        read_archive,
        [tar_of(_MEMBERS, format)[:4096] for format in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)]
        + [tar_of(_LINKS)[:4096]]
        + [tar_of(_MEMBERS, mode=mode) for mode in ("w:gz", "w:bz2", "w:xz")]
        + [zip_of(_MEMBERS, method) for method in (0, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)],
    ),
    "shard_index": (read_shard_index, [_INDEX, gzip.compress(_INDEX)]),
    "idx": (read_idx, [_IDX, gzip.compress(_IDX), lzma.compress(_IDX)]),
}


def main():
    import atheris

    target, seeds = TARGETS[sys.argv[1]]
    (corpus := Path(sys.argv[2])).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    # Instrumenting on import would take in all of torch.
    for module in (archive, idx, shard_index, tar, webdataset, zips, zipfile):
        owners = [module, *(each for each in vars(module).values() if isinstance(each, type))]
        for function in (each for owner in owners for each in list(vars(owner).values())):
            if hasattr(function, "__code__") and function.__module__ == module.__name__:
                atheris.instrument_func(function)
    atheris.Setup([sys.argv[0], *sys.argv[2:]], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
