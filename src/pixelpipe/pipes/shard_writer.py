"""Writing shards, and the index that makes remote shards exact."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from pixelpipe.formats.shard_index import Shard, dump_index, parse_index
from pixelpipe.formats.tar import BLOCK
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.pipes.shard_encoding import Packer, member_key
from pixelpipe.pipes.subset import whole_number
from pixelpipe.sources.mix_checks import Cause, require_every_epoch
from pixelpipe.sources.shards.archives import Archives, fetch_archive
from pixelpipe.sources.shards.fetching import Fetcher
from pixelpipe.sources.shards.samples import shard_samples
from pixelpipe.sources.shards.urls import Urls
from pixelpipe.storage.files import StrPath, atomic_write, explaining_full_disk, lock
from pixelpipe.storage.names import redact, scheme
from pixelpipe.storage.openers import local_path
from pixelpipe.storage.progress import progress
from pixelpipe.storage.sizes import parse_size

_NUMBERED = re.compile(r"([^%]*)(%\d*d)([^%]*)\.tar")
_END = bytes(2 * BLOCK)
_AHEAD = 4


def write_shards(pipe: object, pattern: StrPath, *, max_size: int | str = "1GB", max_count: int | None = None) -> Path:
    """Write a pipe's samples, in order, as WebDataset shards, and return the path of their index.

    `"out-%05d.tar"` gives `out-00000.tar` and so on, and `out-index.json`. Images keep their original bytes. No shard
    exceeds `max_size` unless one sample does, or holds over `max_count` samples. Nothing appears, or is replaced, until
    every shard has been written. `pp.webdataset` of the index gives the same fields back.

        index = pp.write_shards(pp.folder("photos").shuffle(0), "shards/train-%05d.tar", max_size="500MB")
    """
    path = local_path(os.fspath(pattern))
    if path is None:
        raise ValueError(f"cannot write to {redact(os.fspath(pattern))}: write to a local folder, and upload that")
    folder, name = Path(path).parent, Path(path).name
    if not (parts := _NUMBERED.fullmatch(name)):
        raise ValueError(f'the pattern {name!r} needs one number and the ending .tar, as in "train-%05d.tar"')
    limits = parse_size(max_size, "max_size"), None if max_count is None else whole_number("max_count", max_count, 1)
    if getattr(pipe, "batch_size", None) is not None and hasattr(pipe, "num_workers") and hasattr(pipe, "dataset"):
        raise TypeError(f"a {type(pipe).__name__} gives batches, but shards hold samples: pass its pipe or dataset")
    pipe = Pipe(pipe)
    require_every_epoch(
        pipe._node, Cause("write_shards", "write each pipe and mix the shards, or choose samples with .take")
    )
    index = folder / f"{parts[1]}index{parts[3]}.json"
    staging = folder / f".{index.stem}.part"
    with lock(index), explaining_full_disk(folder):
        shutil.rmtree(staging, ignore_errors=True)  # what a killed writer left
        staging.mkdir()
        try:
            packer = Packer(pipe._schema)
            shards = _write(pipe, packer, (staging / (name % number) for number in count()), *limits)
            if not shards:
                raise ValueError(f"there is nothing to write: {pipe!r} has no samples")
            _replace_shards(index, name, staging, len(shards))
            with atomic_write(index) as file:
                file.write(dump_index(shards, pipe.categories, packer.packing))
            _journal(index).unlink()
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return index


def _replace_shards(index: Path, name: str, staging: Path, written: int) -> None:
    """Move the new shards into place, and remove the old ones beyond them, which a wildcard would find."""
    folder, ours = index.parent, written
    with suppress(OSError, ValueError):
        listed = {shard.url for shard in parse_index(index.read_bytes(), str(index)).shards}
        ours = max(ours, sum(os.path.abspath(folder / (name % number)) in listed for number in range(len(listed))))
    with suppress(OSError, ValueError):
        ours = max(ours, int(_journal(index).read_text()))
    if ours == written and (other := folder / (name % written)).exists():
        raise FileExistsError(
            f"{other} is of another set, but a wildcard would read it with these shards: remove it, or use another "
            "pattern. Nothing was replaced"
        )
    with atomic_write(_journal(index)) as file:
        file.write(b"%d" % ours)
    index.unlink(missing_ok=True)  # so that no index ever lists a mix of old and new shards
    for number in range(written):
        os.replace(staging / (name % number), folder / (name % number))
    for number in range(written, ours):
        (folder / (name % number)).unlink(missing_ok=True)


def _journal(index: Path) -> Path:
    """While there is no index, this says how many shards are the set's, for the next writer if this one is killed."""
    return index.with_name(f".{index.stem}.replacing")


class _ShardFile:
    """The same samples always give the same bytes."""

    def __init__(self, path: Path) -> None:
        self.file = open(path, "xb")  # noqa: SIM115
        self.keys: set[str] = set()
        self._name = path.name
        self._md5 = hashlib.md5(usedforsecurity=False)

    def write(self, blocks: Iterable[bytes]) -> None:
        for block in blocks:
            self.file.write(block)
            self._md5.update(block)

    def finish(self) -> Shard:
        self.write([_END])
        with self.file:
            self.file.flush()
            os.fsync(self.file.fileno())
            return Shard(self._name, len(self.keys), self.file.tell(), self._md5.hexdigest())


def _write(pipe: Pipe, packer: Packer, paths: Iterator[Path], max_size: int, max_count: int | None) -> list[Shard]:
    shards: list[Shard] = []
    current: _ShardFile | None = None
    try:
        with progress("Writing shards", len(pipe) if pipe._indexed else None) as advance:
            for number, sample in enumerate(pipe._raw()):
                key, members = _encoded(packer, sample, number)
                if current is not None and key in current.keys:  # a.jpg and a.png, say, which readers would merge
                    key = next(free for n in count(number) if (free := f"{key}_{n}") not in current.keys)
                blocks = list(_blocks(key, members))
                if current is not None and (
                    len(current.keys) == max_count or current.file.tell() + sum(map(len, blocks)) + len(_END) > max_size
                ):
                    shards.append(current.finish())
                    current = None
                current = current or _ShardFile(next(paths))
                current.write(blocks)
                current.keys.add(key)
                advance(1)
        return shards if current is None else [*shards, current.finish()]
    finally:
        if current is not None:
            current.file.close()


def _encoded(packer: Packer, sample: object, number: int) -> tuple[str, dict[str, bytes]]:
    if not isinstance(sample, Mapping):
        raise TypeError(f"a shard holds dicts, but sample {number} is a {type(sample).__name__}: convert it with .map")
    if isinstance(keys := sample.get("__key__"), list) or getattr(keys, "ndim", 0) > 0:
        raise TypeError(f"item {number} is a batch, with a list of keys: pass the pipe of samples, and not its Loader")
    key = str(sample.get("__key__", f"{number:09d}"))
    try:
        members = packer.encode(dict(sample))
    except TypeError as error:
        raise TypeError(f"in sample {key!r}, {error}") from None
    if not members:
        raise ValueError(f"sample {key!r} has no field to write")
    return member_key(key), members


def _blocks(key: str, members: Mapping[str, bytes]) -> Iterator[bytes]:
    for extension, data in members.items():
        header = tarfile.TarInfo(f"{key}.{extension}")
        header.size = len(data)
        yield from (_as_bytes(header), data, bytes(-len(data) % BLOCK))


def _as_bytes(header: tarfile.TarInfo) -> bytes:
    """A long name costs PAX another kilobyte, which is much beside a few boxes. Ustar can often split it at a slash."""
    if header.name.isascii():
        with suppress(ValueError):
            return header.tobuf(tarfile.USTAR_FORMAT)
    return header.tobuf(tarfile.PAX_FORMAT, "utf-8")


def write_index(
    urls: StrPath | Iterable[StrPath],
    path: StrPath,
    *,
    cache: StrPath | None = None,
    storage_options: Mapping[str, object] | None = None,
    headers: Mapping[str, str] | None = None,
) -> list[Shard]:
    """Count the samples in each shard, reading it once, and write their index to the local `path`.

    Local shards are listed relative to the index, so the two can be moved or uploaded together. URLs are listed
    without their credentials.
    """
    pipe = Pipe(Urls(urls)).popen(storage_options=storage_options, headers=headers).filecache(cache)
    archives, path = Archives(pipe._node, ".webdataset()"), Path(path).expanduser()

    def measure(row: int) -> Shard:
        name, stream = archives.one(row)
        if scheme(name) == "pipe":
            raise ValueError(f"an index cannot list the command {name!r}: give the shards' URLs, or use counts=")
        samples, size = fetch_archive(
            name, stream, lambda _, index: (len(shard_samples(name, index)), index.packed_size)
        )
        local = local_path(name)
        relative = local and os.path.relpath(local, path.parent)
        return Shard(f"./{relative}" if relative and scheme(relative) else relative or redact(name), samples, size)

    shards: list[Shard] = []
    with closing(Fetcher(measure)) as fetcher, progress("Counting samples", len(pipe)) as advance:
        for row in range(len(pipe)):
            fetcher.want(range(row, min(row + _AHEAD, len(pipe))))
            shards += fetcher.get([row])
            advance(1)
    with atomic_write(path) as file:
        file.write(dump_index(shards))
    return shards
