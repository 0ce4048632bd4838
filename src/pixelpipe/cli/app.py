"""The table of commands, and how their errors and warnings reach the user."""

from __future__ import annotations

import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from pixelpipe import __version__
from pixelpipe.cli import bench, cache, check, datasets, run, shards, show
from pixelpipe.cli.output import as_options
from pixelpipe.storage.terminal import printable

_FAILED = 2  # 1 is for a check that ran, and found bad files

app = typer.Typer(
    add_completion=False, rich_markup_mode="markdown", context_settings={"help_option_names": ["-h", "--help"]}
)
app.command("run", context_settings=run.SETTINGS)(run.run)
app.command("list")(datasets.list_datasets)
app.command("info")(datasets.info)
app.command("download")(datasets.download)
app.command("show")(show.show)
app.command("check")(check.check)
app.command("bench")(bench.bench)
app.command("pack")(shards.pack)
app.command("index")(shards.index)
app.add_typer(cache.app, name="cache")


def _version(asked: bool) -> None:
    if asked:
        print(f"pixelpipe {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Print a traceback with an error.")] = False,
) -> None:
    """Fetch, look at, check, time and pack image datasets. Try: `pixelpipe show shapes --recipe train`"""
    context.obj["debug"] = debug


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, and gives its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    state = {"debug": False}
    with warnings.catch_warnings():
        warnings.showwarning = _warn
        try:
            return int(app(arguments, prog_name="pixelpipe", standalone_mode=False, obj=state) or 0)
        except typer.Abort:
            return 130
        except Exception as error:
            if state["debug"]:
                traceback.print_exc()
            _say("error", _message(error))
            return _FAILED


def _message(error: Any) -> str:
    if hasattr(error, "format_message"):  # a mistake in the arguments
        command = error.ctx.command_path if getattr(error, "ctx", None) else "pixelpipe"
        return f"{error.format_message()} (see '{command} --help')"
    expected = isinstance(error, OSError | ValueError | RuntimeError | ImportError) and str(error)
    return "; ".join([str(error) if expected else repr(error), *getattr(error, "__notes__", ())])


def _warn(message: Warning | str, *_: object, **__: object) -> None:
    _say("warning", str(message))


def _say(kind: str, message: str) -> None:
    message = as_options(message)
    print(f"{kind}: {printable(' '.join(line.strip() for line in message.splitlines()))}", file=sys.stderr)
