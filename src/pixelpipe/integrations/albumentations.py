"""Albumentations' versions, and its own generators in worker processes. Checked on 1.4.21, 1.4.24, 2.0.0 and 2.0.8."""

import gc
import random
import re
import sys

import numpy as np

CHECKED = "1.4.21 to 2.0.8"


def version() -> str:
    return str(getattr(sys.modules.get("albumentations"), "__version__", "unknown"))


def is_checked() -> bool:
    """Whether it is in `CHECKED`. Earlier versions cannot be seeded, and AlbumentationsX renames arguments."""
    return (1, 4, 21) <= tuple(map(int, re.findall(r"\d+", version())[:3])) <= (2, 0, 8)


def can_convert() -> bool:
    """Whether it and OpenCV are of the versions whose parameters and pixels have been compared with ours."""
    return version() == "2.0.8" and opencv_major() in (4, 5)


def opencv_major() -> int:
    return int(str(getattr(sys.modules.get("cv2"), "__version__", 0)).partition(".")[0])


def use_global_generators() -> None:
    """Makes every pipeline in this process draw from the global generators of NumPy and `random`.

    A worker process calls this, since it gets a copy of the generators that are inside the user's datasets and
    functions, and would repeat the other workers' draws.
    """
    if (library := sys.modules.get("albumentations")) is None:
        return
    kinds = _with_subclasses(library.BaseCompose) | _with_subclasses(library.BasicTransform)
    generators = np.random.Generator(np.random.get_bit_generator()), random.random.__self__  # type: ignore[attr-defined]
    for found in gc.get_referrers(*kinds):
        if type(found) in kinds and hasattr(found, "set_random_state"):
            found.set_random_state(*generators)


def _with_subclasses(kind: type) -> set[type]:
    return {kind}.union(*map(_with_subclasses, kind.__subclasses__()))
