"""The decoded cache, behind `Pipe.cache`. `keys.py` says what decides an entry's key.

`placement.py` puts two kinds of stage into each branch of a pipe. A `ResultCache` stands in place of a run of costly
stages, which are transforms and the user's functions, and keeps what they make of each sample. An `ImageCache` stands
where `.cache()` was called, and keeps the pixels of any image that is still a file there.

`spot_check.py` compares a few entries with what the user's code makes now. A hit is a `Lazy` value, from which the core
crops without a copy. `store.py` finds and adds entries, and `segments.py` shares the disk among processes.

The file cache, which keeps remote files as they are, is separate: `storage/file_cache.py`.
"""
