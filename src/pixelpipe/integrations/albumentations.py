"""Albumentations' own generators, in worker processes. Checked on Albumentations 2.0.8."""

import gc
import random
import sys

import numpy as np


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
        if type(found) in kinds and hasattr(found, "py_random"):
            found.set_random_state(*generators)


def _with_subclasses(kind: type) -> set[type]:
    return {kind}.union(*map(_with_subclasses, kind.__subclasses__()))
