"""Strict comparisons, and a scope in which images are deferred."""

import random
from collections.abc import Mapping

import numpy as np
import torch
from PIL import Image

from pixelpipe.deferred.fetchers import Deferrer


def deferred(function, *arguments):
    return Deferrer().run(function, *arguments)


def frozen(value):
    """Something that compares equal only for the same types, layouts and bits."""
    if isinstance(value, torch.Tensor):
        plain = value.as_subclass(torch.Tensor)
        return type(value), plain.dtype, plain.shape, plain.stride(), plain.numpy().tobytes()
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides, value.flags.writeable, value.tobytes()
    if isinstance(value, Image.Image):
        return type(value), value.mode, value.size, value.tobytes(), value.getpalette(), repr(value.info)
    if isinstance(value, Mapping):
        return type(value), [(key, frozen(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [frozen(item) for item in value]
    return type(value), value


def generator_states():
    return frozen([random.getstate(), np.random.get_state(), torch.get_rng_state()])
