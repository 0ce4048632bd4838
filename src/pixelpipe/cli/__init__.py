"""The `pixelpipe` command."""

from pixelpipe.cli.app import main

__all__ = ["main"]
