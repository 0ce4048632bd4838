"""The WebDataset format: which members of a tar make a sample, and what their bytes mean."""

from __future__ import annotations

import io
import json
import zipfile
from array import array
from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from pixelpipe.formats.archive import ArchiveIndex
from pixelpipe.formats.compression import memory_limit
from pixelpipe.formats.listing import ArchiveError
from pixelpipe.formats.npy import read_npy
from pixelpipe.formats.table import Table, pack_names
from pixelpipe.storage.paths import mark_paths


def _text(data: bytes) -> str:
    return data.decode().removeprefix("\ufeff")  # several times faster than the utf-8-sig codec


def _array(data: bytes) -> NDArray[np.generic]:
    return read_npy(data).copy("K")


def _arrays(data: bytes) -> dict[str, NDArray[np.generic] | bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > memory_limit(len(data)):
            raise ValueError(f"an npz of {len(data):,} bytes claims to unpack to {size:,}")
        arrays: dict[str, NDArray[np.generic] | bytes] = {}
        for member in archive.infolist():
            with archive.open(member) as file:
                content = file.read(member.file_size)
            is_array = content.startswith(np.lib.format.MAGIC_PREFIX)
            arrays[member.filename.removesuffix(".npy")] = _array(content) if is_array else content
        return arrays


_DECODERS: dict[str, Callable[[bytes], object]] = {
    "txt": lambda data: mark_paths(_text(data), "", "a shard"),
    "cls": lambda data: int(_text(data)),
    "json": lambda data: mark_paths(json.loads(data), "", "a shard"),
    "npy": _array,
    "npz": _arrays,
}
_SYNONYMS = {"text": "txt", "transcript": "txt", "jsn": "json"} | dict.fromkeys(("cls2", "index", "inx", "id"), "cls")
DECODED = frozenset({*_DECODERS, *_SYNONYMS})


def decoded_as(extension: str) -> str:
    """The usual name for a last extension: "json" for "jsn"."""
    return _SYNONYMS.get(extension, extension)


def decode_field(extension: str, data: bytes) -> object:
    """The value of a field, by its last extension. Unknown kinds stay bytes, as do pickles, which could run code."""
    decoder = _DECODERS.get(decoded_as(extension.rpartition(".")[2]))
    return data if decoder is None else decoder(data)


def split_name(name: str) -> tuple[str, str] | None:
    """A member's key and field: `a/b.seg.png` gives `a/b` and `seg.png`. None for a member that is not in a sample."""
    start = name.rfind("/") + 1
    dot = name.find(".", start)
    if dot <= start:  # no extension, or hidden, like macOS's `._*`
        return None
    if name.startswith("__"):
        first = name.partition("/")[0]
        if first.endswith("__") or first == "__MACOSX":
            return None
    return name[:dot], name[dot + 1 :].lower()


def group_samples(index: ArchiveIndex) -> Table:
    """A shard's samples, as arrays.

    Sample i has the key `keys[key_bounds[i]:key_bounds[i + 1]]` and the members `bounds[i]` to `bounds[i + 1]`.
    A member has an offset, a size and a kind, which counts through `fields`: names that each end with a zero byte.
    If its size is negative, its "offset" is its content, as a little-endian number of that many bytes.
    """
    if index.table["packing"][::3].any():
        raise ArchiveError(f"{index.name} is a compressed zip, but a shard must be a tar: use .members() for it")
    rows, kinds, bounds = array("q"), array("i"), array("q")
    keys, fields = list[bytes](), dict[str, int]()
    last, seen, reached = None, set[str](), -1
    offsets, zipped = index.table["offsets"].tolist(), len(index.table["packing"]) > 0
    for row, parts in enumerate(map(split_name, index.names())):
        if offsets[row] <= reached and not zipped:  # a hard link, which the format does not count
            continue
        reached = offsets[row]
        if parts is None:
            continue
        key, field = parts
        if key != last:
            last, seen = key, set()
            bounds.append(len(rows))
            keys.append(key.encode("utf-8", "surrogateescape"))
        elif field in seen:
            raise ArchiveError(f"{index.name} has the field {field!r} twice in sample {key!r}: give each its own key")
        seen.add(field)
        rows.append(row)
        kinds.append(fields.setdefault(field, len(fields)))
    bounds.append(len(rows))
    if len(set(keys)) < len(keys):
        keys, members, bounds = _joined_by_key(keys, bounds, kinds)
        rows, kinds = array("q", [rows[at] for at in members]), array("i", [kinds[at] for at in members])
    chosen = np.frombuffer(rows, np.int64)
    starts, sizes = index.table["offsets"][chosen], index.table["sizes"][chosen]
    label_starts, labels = index.table["labels"].reshape(-1, 2).T
    inline = np.isin(starts, label_starts)
    places = starts + index.plain.offset
    places[inline] = labels[np.searchsorted(label_starts, starts[inline])]
    return {
        "offsets": places,
        "sizes": np.where(inline, -sizes, sizes),
        "kinds": np.frombuffer(kinds, np.int32),
        "bounds": np.frombuffer(bounds, np.int64),
        "key_bounds": np.fromiter(accumulate(map(len, keys), initial=0), np.int64),
        "keys": np.frombuffer(b"".join(keys), np.uint8),
        "fields": pack_names(fields),
    }


def _joined_by_key(
    keys: list[bytes], bounds: array[int], kinds: array[int]
) -> tuple[list[bytes], list[int], array[int]]:
    """Join the parts of samples whose files are not adjacent, as plain `tar cf` leaves them: keys, members, bounds.

    A key that comes again with a field that it already has starts another sample.
    """
    samples: list[tuple[bytes, dict[int, int]]] = []
    latest: dict[bytes, dict[int, int]] = {}
    for key, (start, end) in zip(keys, pairwise(bounds), strict=True):
        part = {kinds[member]: member for member in range(start, end)}
        if key in latest and latest[key].keys().isdisjoint(part):
            latest[key].update(part)
        else:
            latest[key] = part
            samples.append((key, part))
    members = [member for _, part in samples for member in part.values()]
    return [key for key, _ in samples], members, array("q", accumulate((len(part) for _, part in samples), initial=0))
