"""Gives the native core the fastest inflaters at hand."""

from __future__ import annotations

import functools
import importlib.util
import os

from pixelpipe.image import _core

# The core knows the layout of ISA-L's state, and finds its functions in the wheel, where they are not public.
_CHECKED = ((2, 31), (2, 32))


def choose() -> bool:
    """Selects ISA-L, and says whether it could. Without a version that has been checked, the system's zlib stays."""
    if importlib.util.find_spec("isal") is None:
        return False
    import isal
    from isal import igzip_lib

    version = getattr(isal, "ISAL_MAJOR_VERSION", None), getattr(isal, "ISAL_MINOR_VERSION", None)
    return version in _CHECKED and _core.use_isal(os.fsencode(igzip_lib.__file__))


@functools.cache
def choose_for_segments() -> bool:
    """Selects the libdeflate that imagecodecs links to, and says whether it could."""
    found = importlib.util.find_spec("imagecodecs") and importlib.util.find_spec("imagecodecs._deflate")
    return bool(found and found.origin and _core.use_libdeflate(os.fsencode(found.origin)))
