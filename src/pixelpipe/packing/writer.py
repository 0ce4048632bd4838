"""`pp.write_shards`, and the same job on several ranks."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from pixelpipe.chunks.failures import blames_sample
from pixelpipe.loader.launchers import Launch
from pixelpipe.packing.job import Job, Options
from pixelpipe.packing.output import Output
from pixelpipe.packing.ranks import joined
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.storage.files import StrPath, explaining_full_disk, lock


def write_shards(
    pipe: object,
    pattern: StrPath,
    *,
    max_size: int | str = "1GB",
    max_count: int | None = None,
    quality: int | None = None,
    num_workers: int | None = None,
    on_error: str = "raise",
    max_errors: int | None = None,
) -> Path:
    """Write a pipe's samples, in order, as WebDataset shards, and return the path of their index.

    `"out-%05d.tar"` gives `out-00000.tar` and so on, and `out-index.json`. Image files keep their original bytes.
    Nothing appears, or is replaced, until every shard has been written. A job that was killed keeps its finished shards
    when it is run again. `pp.webdataset` of the index gives the same fields back.

        small = pp.folder("photos").shuffle(0).transform(T.Resize(256))
        index = pp.write_shards(small, "shards/train-%05d.tar", max_size="500MB", quality=95)

    Args:
        max_size, max_count: the most bytes in a shard, unless one sample has more, and the most samples.
        quality: from 1 to 100, writes decoded photos as JPEG in place of PNG. Masks, maps and alpha never are.
        num_workers: threads; by default one for each core. Your own functions run on them only if it is given.
        on_error: `"skip"` leaves bad samples out, and lists them in `out-skipped.jsonl`.
        max_errors: the most that may be skipped; by default as in a Loader.
    """
    options = Options.of(max_size, max_count, quality, num_workers, on_error, max_errors)
    if getattr(pipe, "batch_size", None) is not None and hasattr(pipe, "num_workers") and hasattr(pipe, "dataset"):
        raise TypeError(f"a {type(pipe).__name__} gives batches, but shards hold samples: pass its pipe or dataset")
    write(lambda: Pipe(pipe), output := Output(pattern), options, None)
    return output.index


def write(open_pipe: Callable[[], Pipe], output: Output, options: Options, launch: Launch | None) -> None:
    """Writes the shards. All ranks of a `launch` must call it, and they meet before the slow opening of the pipe."""
    is_first = launch is None or launch.rank == 0
    pipe = None if launch else open_pipe()  # before the output's folder is made, which may lie within the source's
    with ExitStack() as stack:
        fix = f"free some space and run the job again, or remove its finished shards, {output.staging}"
        stack.enter_context(explaining_full_disk(output.folder, fix))
        if is_first:
            stack.enter_context(lock(output.index))
        has_earlier_run = output.staging.exists()
        try:
            with joined(launch, output) as ranks:
                Job(open_pipe() if pipe is None else pipe, output, options, ranks).run()
        except BaseException as error:
            if launch is None and not has_earlier_run and not _is_worth_resuming(output, error):
                shutil.rmtree(output.staging, ignore_errors=True)
            raise
        if is_first:
            shutil.rmtree(output.staging, ignore_errors=True)


def _is_worth_resuming(output: Output, error: BaseException) -> bool:
    is_wrong_pipe = isinstance(error, TypeError | ValueError) and not blames_sample(error)
    return not is_wrong_pipe and len(list(output.spool(0).glob("*.tar"))) > 1
