"""`pp.urls` and `pp.webdataset`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.shards.urls import Urls
from pixelpipe.stages.decode import Decoder
from pixelpipe.storage.files import StrPath


def urls(spec: StrPath | Iterable[StrPath]) -> Pipe:
    """Names, from a list (taken as it is) or a pattern such as `s3://bucket/train-{000..146}.tar` or `data/*.tar`.

    A pattern is split at `::`, `${NAME}` becomes the variable `WDS_NAME`, and braces and wildcards are expanded.
    """
    return Pipe(Urls(spec))


def webdataset(
    urls: StrPath | Iterable[StrPath],
    cache: StrPath | None = None,
    *,
    max_size: int | str | None = None,
    counts: Any = None,
    decoder: Decoder = "tensor",
    color: str | None = "RGB",
    exif: bool = True,
    draft: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Pipe:
    """Decoded samples from tar shards: `pp.urls(urls).popen().filecache(cache, max_size).webdataset(counts).decode()`.

    `urls` may name a JSON index of the shards. Fields are named by extension, so go on with
    `.rename(image="jpg;png", label="cls")`.
    """
    opened = Pipe(Urls(urls)).popen(storage_options=storage_options, headers=headers)
    return opened.filecache(cache, max_size).webdataset(counts).decode(decoder, color=color, exif=exif, draft=draft)
