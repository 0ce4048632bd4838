"""The decoded cache, behind `Pipe.cache`. `keys.py` says what decides an entry's key."""
