"""`pp.urls` and `pp.webdataset`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from pixelpipe.image.decoder import Decoder
from pixelpipe.image.options import Bits
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.shards.urls import Urls
from pixelpipe.storage.file_cache import open_cache
from pixelpipe.storage.files import StrPath


def urls(spec: StrPath | Iterable[StrPath]) -> Pipe:
    """Names, from a list (taken as it is) or a pattern such as `s3://bucket/train-{000..146}.tar` or `data/*.tar`.

    A pattern is split at `::`, `${NAME}` becomes the variable `WDS_NAME`, and braces and wildcards are expanded.

        labels = pp.urls("shards/*.tar").popen().members("*.cls")
    """
    return Pipe(Urls(spec))


def webdataset(
    urls: StrPath | Iterable[StrPath],
    cache: StrPath | None = None,
    *,
    max_size: int | str | None = None,
    counts: object = None,
    decoder: Decoder = "tensor",
    color: str | None = "auto",
    exif: bool = True,
    draft: bool = False,
    bits: Bits = "auto",
    storage_options: Mapping[str, object] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Pipe:
    """Decoded samples from tar shards: `pp.urls(urls).popen().filecache(cache, max_size).webdataset(counts).decode()`.

    The index that `pp.write_shards` wrote gives the fields that were written. Otherwise fields are named by their
    extensions, so go on with `.rename(image="jpg;png", label="cls")`.

    Args:
        urls: shards, as `pp.urls` takes them, or a JSON index of shards.
        cache: a folder to keep remote shards in. `PIXELPIPE_CACHE` is the default.
        max_size: the most bytes that the cache may hold.
        counts: how many samples each shard holds, which makes remote shards an indexed pipe.
        decoder, color, exif, draft, bits: as for `Pipe.decode`.
        storage_options, headers: as for `Pipe.popen`.

    Example:
        data = pp.webdataset("s3://bucket/train-index.json", cache="/ssd/cache")
    """
    opened = Pipe(Urls(urls, open_cache(cache, max_size))).popen(storage_options=storage_options, headers=headers)
    shards = opened.filecache(cache, max_size).webdataset(counts)
    return shards.decode(decoder, color=color, exif=exif, draft=draft, bits=bits)
