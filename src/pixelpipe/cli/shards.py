"""`pixelpipe pack` and `index`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pixelpipe.cli.output import AsJson, counted, in_bytes, print_json
from pixelpipe.cli.source_kind import shard_urls
from pixelpipe.cli.sources import SourceArguments, reads_source
from pixelpipe.formats.shard_index import Shard, is_index_name, parse_index
from pixelpipe.pipes.shard_writer import write_index, write_shards
from pixelpipe.storage.terminal import printable


@reads_source
def pack(
    source: SourceArguments,
    out: Annotated[Path, typer.Argument(help="A folder, or a pattern such as out/train-%05d.tar.")],
    max_size: Annotated[str, typer.Option(help="The most bytes in a shard.")] = "1GB",
    max_count: Annotated[int | None, typer.Option(min=1, help="The most samples in a shard.")] = None,
    shuffle: Annotated[bool, typer.Option(help="Mix the samples, so that no shard holds just a few classes.")] = True,
    seed: Annotated[int, typer.Option(help="Decides the order when shuffling.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Write WebDataset shards and their index. Images keep their original bytes."""
    if "%" not in out.name:
        out = out.with_name(f"{out.stem}-%05d.tar") if out.suffix == ".tar" else out / "shard-%05d.tar"
    pipe = source.open()
    written = write_shards(pipe.shuffle(seed) if shuffle else pipe, out, max_size=max_size, max_count=max_count)
    shards = parse_index(written.read_bytes(), str(written)).shards
    _report([replace(shard, filesize=os.path.getsize(shard.url)) for shard in shards], written, as_json)


def index(
    urls: Annotated[
        list[str], typer.Argument(help="Shards, or a pattern in quotes: 's3://bucket/train-{000..146}.tar'.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The index to write.")] = Path("index.json"),
    cache: Annotated[
        Path | None, typer.Option(help="Keep the shards in this file cache, as they must be read.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Count the samples in shards, and write the index that gives remote shards a length and exact epochs."""
    if not is_index_name(str(output)):
        raise ValueError(f"an index is known by its name, so {output} must end in .json")
    _report(write_index(shard_urls(urls), output, cache=cache), output, as_json)


def _report(shards: Sequence[Shard], written: Path, as_json: bool) -> None:
    samples, size = sum(shard.nsamples for shard in shards), sum(shard.filesize or 0 for shard in shards)
    if as_json:
        return print_json({"index": written, "shards": len(shards), "samples": samples, "size": size})
    print(f"{counted(samples, 'sample')} in {counted(len(shards), 'shard')}, {in_bytes(size)}")
    print(f"Read them with pp.webdataset({printable(repr(str(written)))})")
