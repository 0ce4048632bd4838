"""`pixelpipe cache info` and `cache clear`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pixelpipe.cli.output import AsJson, counted, in_bytes, print_json, print_rows
from pixelpipe.storage.cache import cache_info, clear_cache

app = typer.Typer(help="Look at or empty the cache of remote files.")

Folder = Annotated[Path | None, typer.Argument(help="The cache; by default PIXELPIPE_CACHE, then WDS_CACHE.")]


@app.command()
def info(folder: Folder = None, as_json: AsJson = False) -> None:
    """Print where the cache is, what it holds, and its limit."""
    held = cache_info(folder)
    if as_json:
        return print_json(asdict(held))
    print_rows(
        [
            ("folder", f"{held.dir}{'' if held.dir.exists() else ' (does not exist)'}"),
            ("holds", f"{counted(held.files, 'file')}, {in_bytes(held.size)}"),
            ("limit", in_bytes(held.max_size) or "none"),
        ]
    )


@app.command()
def clear(folder: Folder = None, as_json: AsJson = False) -> None:
    """Remove the cached files that are not in use. Other files in the folder are left alone."""
    removed, left = clear_cache(folder), cache_info(folder)
    if as_json:
        return print_json({"dir": removed.dir, "files": removed.files, "size": removed.size, "in_use": left.files})
    kept = f"; kept {counted(left.files, 'file')} in use" if left.files else ""
    print(f"removed {counted(removed.files, 'file')}, {in_bytes(removed.size)}{kept}")
