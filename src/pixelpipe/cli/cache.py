"""`pixelpipe cache info` and `cache clear`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pixelpipe.cache.segments import clear_decoded, decoded_info, decoded_root
from pixelpipe.cli.output import AsJson, counted, in_bytes, print_json, print_rows
from pixelpipe.storage.file_cache import cache_info, clear_cache

app = typer.Typer(help="Look at or empty the caches of remote files and of decoded images.")

Folder = Annotated[
    Path | None,
    typer.Argument(help="The cache; by default PIXELPIPE_CACHE, then WDS_CACHE, then ~/.cache/torch/pixelpipe."),
]


@app.command()
def info(folder: Folder = None, as_json: AsJson = False) -> None:
    """Print where the cache is, what it holds, and its limit."""
    held, decoded = cache_info(decoded_root(folder)), decoded_info(folder)
    if as_json:
        return print_json(asdict(held) | {"decoded": asdict(decoded)})
    print_rows(
        [
            ("folder", f"{held.dir}{'' if held.dir.exists() else ' (does not exist)'}"),
            ("holds", f"{counted(held.files, 'file')}, {in_bytes(held.size)}"),
            ("limit", in_bytes(held.max_size) or "half of the free space"),
            ("decoded", f"{counted(decoded.entries, 'image')}, {in_bytes(decoded.size)}"),
        ]
    )


@app.command()
def clear(folder: Folder = None, as_json: AsJson = False) -> None:
    """Remove the cached files and decoded images that are not in use. Other files in the folder are left alone."""
    root = decoded_root(folder)
    removed, left = clear_cache(root), cache_info(root)
    decoded, decoded_left = clear_decoded(root), decoded_info(root)
    if as_json:
        files = {"dir": removed.dir, "files": removed.files, "size": removed.size, "in_use": left.files}
        return print_json(files | {"decoded": asdict(decoded) | {"in_use": decoded_left.entries}})
    print(_removed("file", removed.files, removed.size, left.files))
    if decoded.size or decoded_left.size:
        print(_removed("decoded image", decoded.entries, decoded.size, decoded_left.entries))


def _removed(noun: str, count: int, size: int, left: int) -> str:
    kept = f"; kept {counted(left, noun)} in use" if left else ""
    return f"removed {counted(count, noun)}, {in_bytes(size)}{kept}"
