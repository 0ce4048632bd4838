"""Writes a pipe as shards: on all cores, on several machines, and from where a killed job stopped."""

from pixelpipe.packing.writer import write_shards

__all__ = ["write_shards"]
