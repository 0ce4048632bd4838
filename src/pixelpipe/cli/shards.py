"""`pixelpipe pack` and `index`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from pixelpipe.cli.output import AsJson, counted, in_bytes, print_json
from pixelpipe.cli.source_kind import shard_urls
from pixelpipe.cli.sources import SourceArguments, reads_source
from pixelpipe.formats.shard_index import Shard, is_index_name, parse_index
from pixelpipe.loader.launchers import launches
from pixelpipe.packing.job import Options
from pixelpipe.packing.output import Output
from pixelpipe.packing.resizing import Shrink
from pixelpipe.packing.writer import write
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.pipes.shard_writer import write_index
from pixelpipe.storage.terminal import printable


class OnError(Enum):
    RAISE = "raise"
    SKIP = "skip"


@reads_source
def pack(
    source: SourceArguments,
    out: Annotated[Path, typer.Argument(help="A folder, or a pattern such as out/train-%05d.tar.")],
    max_size: Annotated[str, typer.Option(help="The most bytes in a shard.")] = "1GB",
    max_count: Annotated[int | None, typer.Option(min=1, help="The most samples in a shard.")] = None,
    resize: Annotated[
        int | None, typer.Option(min=1, help="Shrink images whose shorter side is longer than this, to this.")
    ] = None,
    quality: Annotated[
        int | None, typer.Option(min=1, max=100, help="Write resized photos as JPEG of this quality, and not as PNG.")
    ] = None,
    shuffle: Annotated[bool, typer.Option(help="Mix the samples, so that no shard holds just a few classes.")] = True,
    seed: Annotated[int, typer.Option(help="Decides the order when shuffling.")] = 0,
    on_error: Annotated[OnError, typer.Option(help="Stop at a bad file, or skip it and list it.")] = OnError.RAISE,
    max_errors: Annotated[
        int | None, typer.Option(min=0, help="The most files to skip; by default 100 or 5%, whichever is more.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=0, help="Threads; by default one for each usable core.")] = None,
    alone: Annotated[
        bool, typer.Option("--alone", help="Under torchrun, srun or mpirun, share no work with the other ranks.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write WebDataset shards and their index. Images keep their original bytes, unless they are resized."""
    if "%" not in out.name:
        out = out.with_name(f"{out.stem}-%05d.tar") if out.suffix == ".tar" else out / "shard-%05d.tar"
    output, options = Output(out), Options.of(max_size, max_count, quality, workers, on_error.value, max_errors)

    def open_pipe() -> Pipe:
        pipe = source.open() if resize is None else source.images()
        _refuse_as_class(output.folder, source.source, pipe)
        pipe = pipe.shuffle(seed) if shuffle else pipe
        return pipe if resize is None else pipe._then(Shrink(pipe._schema, resize, quality))

    launch = next(iter(launches()), None)
    if alone or (launch is not None and launch.world == 1):
        launch = None
    write(open_pipe, output, options, launch)
    if launch is None or launch.rank == 0:
        shards = parse_index(output.index.read_bytes(), str(output.index)).shards
        _report(shards, output.index, as_json, output.skipped)


def _refuse_as_class(out: Path, source: str, pipe: Pipe) -> None:
    """Refuses an output folder that the source takes for a class, which would shift the later classes' labels."""
    inside = Path(os.path.relpath(out.resolve(), os.path.realpath(os.path.expanduser(source)))).parts
    if inside and inside[0] in (pipe.categories or ()):
        raise ValueError(
            f"{out} lies within {source}, where {inside[0]!r} counts as a class: write the shards elsewhere"
        )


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


def _report(shards: Sequence[Shard], written: Path, as_json: bool, skipped: Path | None = None) -> None:
    samples, size = sum(shard.nsamples for shard in shards), sum(shard.filesize or 0 for shard in shards)
    bad = skipped.read_bytes().count(b"\n") if skipped is not None and skipped.exists() else 0
    if as_json:
        result = {"index": written, "shards": len(shards), "samples": samples, "size": size}
        return print_json(result | ({"skipped": bad} if bad else {}))
    print(f"{counted(samples, 'sample')} in {counted(len(shards), 'shard')}, {in_bytes(size)}")
    if bad:
        print(f"Skipped {counted(bad, 'bad sample')}, listed in {printable(skipped)}")
    print(f"Read them with pp.webdataset({printable(repr(str(written)))})")
