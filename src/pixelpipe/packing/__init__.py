"""Writes a pipe as shards: on all cores, on several machines, and from where a killed job stopped.

1. `pieces.py` cuts a pipe into a head, which always runs, and a tail of our own transforms. A piece's digest covers the
   settings and what the head gave.
2. Workers run the tail, and encode (`encoding.py`). Each rank stages its shards in a spool, and a later run keeps the
   entries whose digests are the same. Raise `VERSION` in `spool.py` whenever a sample's encoding changes.
3. `merging.py` works out the set's shards from all ranks' records. One that is staged already is renamed, and any other
   is copied together. `Layout` in `pipes/shard_writer.py` alone decides keys and where shards end, from sizes.
"""

from pixelpipe.packing.writer import write_shards

__all__ = ["write_shards"]
