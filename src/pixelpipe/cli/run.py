"""`pixelpipe run`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

_STARTUP = Path(__file__).with_name("startup")
# What follows the script is the script's, even `--help`.
SETTINGS = {"ignore_unknown_options": True, "allow_interspersed_args": False}


def run(
    command: Annotated[list[str], typer.Argument(metavar="SCRIPT ARGS...", help="Or `-m MODULE ARGS...`")],
) -> None:
    """Run a Python script unchanged, with every torch DataLoader in it as fast as `pp.DataLoader`."""
    # This process becomes the script's, so signals and the exit status need no passing on.
    inherited = os.environ.get("PYTHONPATH")
    path = os.pathsep.join([str(_STARTUP), *([inherited] if inherited else [])])
    sys.stdout.flush()
    sys.stderr.flush()
    os.execve(sys.executable, [sys.executable, *_python_options(), *command], {**os.environ, "PYTHONPATH": path})


def _python_options() -> list[str]:
    """Those of `python OPTIONS -m pixelpipe`, such as torchrun's -u."""
    before = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise ValueError("pixelpipe run starts through PYTHONPATH, so Python cannot have the option -I, -E or -S")
    return before[:-2] if before[-2:] == ["-m", "pixelpipe"] else []
