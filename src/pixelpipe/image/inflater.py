"""Gives the native PNG decoder the fastest inflater at hand."""

from __future__ import annotations

import importlib.util
import os

from pixelpipe.image import _core


def choose() -> bool:
    """Selects ISA-L, and says whether it could. On CPUs for which `isal` has no wheel, the system's zlib stays."""
    if importlib.util.find_spec("isal") is None:
        return False
    from isal import igzip_lib

    return _core.use_isal(os.fsencode(igzip_lib.__file__))
