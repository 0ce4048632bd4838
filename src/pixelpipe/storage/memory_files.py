"""Files that are only in memory. They come from the C library, since conda's Python has no `os.memfd_create`."""

import ctypes
import os

_create = getattr(ctypes.CDLL(None, use_errno=True), "memfd_create", None)
_CLOSE_ON_EXEC = 1


def memory_file(name: str) -> int:
    """The descriptor of a new, empty one. Raises OSError where the system has none, or forbids them."""
    if _create is None:
        raise OSError("this system has no files in memory")
    descriptor: int = _create(name.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return descriptor
