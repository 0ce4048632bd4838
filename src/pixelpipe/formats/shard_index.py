"""The JSON index of a set of shards, as `wids` defines it, and img2dataset's `_stats.json` files."""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeGuard
from urllib.parse import quote

from pixelpipe.formats.shard_fields import Packing
from pixelpipe.storage.content import describe_content
from pixelpipe.storage.http import same_site
from pixelpipe.storage.names import OffsiteUrl, UntrustedName, base_name, redact, scheme
from pixelpipe.storage.openers import local_path

_KIND, _VERSION = "wids-shard-index-v1", 1
_WEB = ("http", "https")
_STORES = (*_WEB, "s3", "s3a", "gs", "gcs", "hf", "az", "abfs", "abfss")
_QUERY = re.compile(r"\?(?:[^?]*=|[^.]*$)")  # unlike the ? in `what?-0.tar`
_MD5 = re.compile("[0-9a-f]{32}")
_LARGEST = 1 << 30  # bytes of an unpacked index: millions of shards
_MOST_SAMPLES = 1 << 40


@dataclass(frozen=True)
class Shard:
    url: str
    nsamples: int
    filesize: int | None = None
    md5sum: str | None = None


class ShardIndex(NamedTuple):
    shards: list[Shard]
    categories: list[str] | None = None
    packing: Packing | None = None


def is_index_name(name: str) -> bool:
    path = base_name(name) if scheme(name) in _WEB or _QUERY.search(name) else name
    return path.lower().endswith((".json", ".json.gz"))


def dump_index(
    shards: Sequence[Shard], categories: Sequence[str] | None = None, packing: Packing | None = None
) -> bytes:
    listed = [{key: value for key, value in vars(shard).items() if value is not None} for shard in shards]
    index: dict[str, object] = {"__kind__": _KIND, "wids_version": _VERSION, "shardlist": listed}
    if categories is not None:
        index["categories"] = list(categories)
    if packing is not None:
        index["pixelpipe"] = packing.to_json()
    return json.dumps(index, indent=1).encode() + b"\n"


def parse_index(data: bytes, name: str) -> ShardIndex:
    """Its shards' URLs are resolved against `name`, where the index is."""
    index, shown = _json(data, name), redact(name)
    if not isinstance(index.get("shardlist"), list) or index.get("datasets"):
        raise ValueError(
            f'{shown} is not a shard index: it needs a "shardlist" of its own. Write one with `pixelpipe index`'
        )
    if str(index.get("wids_version", _VERSION)) != str(_VERSION):
        raise ValueError(
            f"{shown} has version {index['wids_version']!r}, but this pixelpipe reads {_VERSION}: upgrade it"
        )
    folder = _folder(name)
    if index.get("base"):
        folder = _resolve(str(index["base"]), folder, name).rstrip("/") + "/"
    shards = []
    for number, shard in enumerate(index["shardlist"]):
        if not (isinstance(shard, dict) and isinstance(shard.get("url"), str) and _is_count(shard.get("nsamples"))):
            raise ValueError(f'shard {number} of {shown} needs a "url" and a whole number of "nsamples"')
        url = _resolve(shard["url"], folder, name)
        size, md5 = shard.get("filesize"), _MD5.fullmatch(str(shard.get("md5sum")).lower())
        shards.append(Shard(url, shard["nsamples"], size if _is_count(size) and size else None, md5 and md5[0]))
    categories = [str(each) for each in index["categories"]] if isinstance(index.get("categories"), list) else None
    packing = Packing.from_json(index["pixelpipe"], shown) if "pixelpipe" in index else None
    return ShardIndex(shards, categories, packing)


def parse_stats(data: bytes, name: str) -> int:
    """How many samples img2dataset wrote to a shard."""
    if not _is_count(count := _json(data, name).get("successes")):
        raise ValueError(f'{redact(name)} is not a stats file of img2dataset: it has no number of "successes"')
    return count


def _is_count(value: object) -> TypeGuard[int]:
    return type(value) is int and 0 <= value < _MOST_SAMPLES


def _number(text: str) -> float:
    """pandas writes a count as 1200.0."""
    return int(value) if (value := float(text)).is_integer() else value


def _json(data: bytes, name: str) -> dict[str, Any]:
    try:
        text = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_LARGEST) if data.startswith(b"\x1f\x8b") else data
        value = json.loads(text, parse_float=_number)
    except (ValueError, OSError, EOFError, zlib.error, RecursionError) as error:
        raise ValueError(f"{redact(name)} is not JSON: {describe_content(data[:4096]) or error}") from None
    return value if isinstance(value, dict) else {}


def _folder(name: str) -> str | None:
    if scheme(name) == "pipe":
        return None
    if (path := local_path(name)) is not None:
        return os.path.join(os.path.dirname(os.path.abspath(path)), "")
    return (name.partition("?")[0] if scheme(name) in _WEB else name).rpartition("/")[0] + "/"


def _resolve(url: str, folder: str | None, index: str) -> str:
    """A name that an index lists, made absolute. An index is data, so what it may name is limited."""
    kind, home = scheme(url), scheme(index)
    if kind == "pipe" or "::" in url.partition("://")[0] or ("::" in url and "://" in url.partition("::")[2]):
        raise ValueError(
            f"{redact(index)} lists {redact(url)!r}, but an index may not run a command or chain protocols: "
            "list plain URLs in it, or pass the commands from your own code"
        )
    remote = local_path(index) is None
    if remote and kind and kind not in (*_STORES, home):
        raise ValueError(
            f"{redact(index)} is remote, so it may not list {redact(url)!r}: use a local copy of the index"
        )
    if kind:
        other_site = kind in _WEB and not (home in _WEB and same_site(url, index))
        return OffsiteUrl(url) if remote and other_site else UntrustedName(url)
    if folder is None:
        raise ValueError(f"{redact(index)} lists {url!r} by a relative name: give the index by its path or URL")
    if url.startswith("/"):
        folder = "/".join(folder.split("/")[:3]) if "://" in folder else ""
    if scheme(folder) in _WEB:
        cut = query.start() if (query := _QUERY.search(url)) else len(url)
        url = re.sub("[#?]", lambda mark: quote(mark[0]), url[:cut]) + url[cut:]
    return _resolve(folder + url, None, index) if "://" in folder else UntrustedName(folder + url)
