"""Lists the remote files that match a pattern, and keeps the list for when there is no network."""

from __future__ import annotations

import io
import json
import os
from contextlib import AbstractContextManager, suppress

from pixelpipe.storage.errors import FetchError, OfflineError, TransientError
from pixelpipe.storage.file_cache import FileCache
from pixelpipe.storage.files import state_dir
from pixelpipe.storage.names import scheme
from pixelpipe.storage.objects import ObjectOrigin
from pixelpipe.storage.origin import Origin, Reply, StreamOrigin
from pixelpipe.storage.transfer import retried

_OWN_SIZE = 64 << 20  # bytes of the listings that are kept for pipes whose cache is not known yet


class _Unreachable(Origin):
    """An origin of which only a cached copy can be had."""

    def __init__(self, name: str, error: FetchError) -> None:
        super().__init__(name)
        self._error = error

    def request(self, offset: int, end: int | None = None) -> AbstractContextManager[Reply]:
        raise OfflineError(str(self._error))


def matching_urls(pattern: str, origin: ObjectOrigin, cache: FileCache | None) -> list[str]:
    """The store's own listing; or if it cannot be reached, the last one that it gave."""
    if scheme(pattern) == "memory":
        return origin.glob()
    cache, name = cache or FileCache(state_dir() / "listings", _OWN_SIZE), f"{pattern}#listing"
    try:
        urls = retried(origin.glob)
    except (OfflineError, TransientError) as error:
        try:
            ends = cache.with_local(_Unreachable(name, error), lambda local: json.loads(local.getvalue()))
        except OSError:
            raise error from None
        return [pattern[: len(pattern) - ends["cut"]] + end for end in ends["names"]]
    shared = len(os.path.commonprefix([pattern, *urls]))  # noqa: RUF071
    # Only the ends are kept, since the start of a URL may hold a password.
    data = json.dumps({"cut": len(pattern) - shared, "names": [url[shared:] for url in urls]}).encode()
    with suppress(OSError):  # a read-only cache is no reason to stop
        if urls:
            cache.with_local(StreamOrigin(name, io.BytesIO(data)), lambda _: None)  # only stores it
    return urls
