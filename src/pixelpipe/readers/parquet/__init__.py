"""`pp.parquet`: the rows of Parquet files, local or remote. `sources/tables/` says what their columns mean."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

from pixelpipe.formats.parquet import arrow
from pixelpipe.formats.spelling import check_spelling
from pixelpipe.image.decoder import Decoder
from pixelpipe.image.options import Bits
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.options import Decoding
from pixelpipe.readers.parquet.listing import file_names, read_footers
from pixelpipe.readers.parquet.source import ParquetSource
from pixelpipe.sources.box_formats import checked_format
from pixelpipe.sources.tables.object_reader import BoxOptions
from pixelpipe.storage.file_cache import open_cache
from pixelpipe.storage.files import StrPath
from pixelpipe.storage.names import redact
from pixelpipe.storage.openers import Opener


def parquet(
    urls: StrPath | Iterable[StrPath],
    cache: StrPath | None = None,
    *,
    split: str | None = None,
    max_size: int | str | None = None,
    box_format: str | None = None,
    categories: Sequence[str] | None = None,
    decoder: Decoder = "tensor",
    color: str | None = "auto",
    exif: bool = True,
    draft: bool = False,
    bits: Bits = "auto",
    storage_options: Mapping[str, object] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Pipe:
    """An indexed pipe of the rows of Parquet files, with their images decoded. It needs `pixelpipe[parquet]`.

    Each column is a field. Hugging Face's class names become `categories`, and its `objects` column becomes `boxes`,
    `labels` and so on. Local and cached files are shuffled as a whole, and others a few files at a time.

    Args:
        urls: a file, a folder, a list, or a pattern as `pp.urls` takes it.
        cache: a folder to keep remote files in. `PIXELPIPE_CACHE` is the default.
        split: read only the files that are named for this split, such as `"train"`.
        max_size: the most bytes that the cache may hold.
        box_format: what a box's numbers are: `"xywh"`, `"xyxy"` or `"cxcywh"`, with `rel_` before it for fractions of
            the image's sides. By default `objects` holds `"xywh"`, unless its boxes say otherwise, which is an error.
        categories: the class names in the order of their labels, in place of those that the files record.
        decoder, color, exif, draft, bits: as for `Pipe.decode`.
        storage_options, headers: as for `Pipe.popen`.

    Example:
        data = pp.parquet("hf://datasets/ethz/food101", split="train", cache="/ssd/cache")
        loader = pp.Loader(data.transform(transform), 256, shuffle=True)
    """
    arrow()
    boxes = BoxOptions(checked_format(box_format), exif)
    opener, files = Opener(dict(storage_options or {}), dict(headers or {})), open_cache(cache, max_size)
    listed, layout = read_footers(file_names(urls, split, opener, files), opener, files, boxes)
    shown = redact(os.fspath(urls) if isinstance(urls, str | os.PathLike) else listed[0].name)
    more = "" if isinstance(urls, str | os.PathLike) or len(listed) == 1 else f", and {len(listed) - 1} more"
    source = ParquetSource(f"parquet({shown!r}{more})", listed, layout, opener, files)
    if categories is None:
        check_spelling(layout.categories or (), shown, "to keep them apart, give all the names as categories=")
    return Decoding(decoder, color, exif, draft, bits).apply(Pipe(source, categories=categories))
