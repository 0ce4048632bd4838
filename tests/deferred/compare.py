"""Strict comparisons, and a scope in which images are deferred."""

import random
from collections.abc import Mapping

import numpy as np
import torch
from PIL import Image

from benchmarks.patterns import seed
from pixelpipe.deferred.deferrer import Deferrer
from pixelpipe.deferred.report import Report


def deferred(function, *arguments):
    return Deferrer().run(function, *arguments)


def frozen(value):
    """Something that compares equal only for the same types, layouts and bits."""
    if isinstance(value, torch.Tensor):
        kind, plain = id(type(value)), value.as_subclass(torch.Tensor)  # a deferred class equals its ordinary one
        return kind, plain.dtype, plain.shape, plain.stride(), plain.numpy().tobytes()
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides, value.flags.writeable, value.tobytes()
    if isinstance(value, Image.Image):
        return id(type(value)), value.mode, value.size, value.tobytes(), value.getpalette(), repr(value.info)
    if isinstance(value, Mapping):
        return type(value), [(key, frozen(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [frozen(item) for item in value]
    return type(value), value


def generator_states():
    return frozen([random.getstate(), np.random.get_state(), torch.get_rng_state()])


def assert_same(function, *arguments):
    """The function gives the same on deferred images as on plain ones, and draws the same numbers."""
    seed(0)
    plain = frozen(function(*arguments)), generator_states()
    seed(0)
    assert (frozen(deferred(function, *arguments)), generator_states()) == plain


def fates(function, *arguments):
    report = Report()
    Deferrer().run(function, *arguments, report=report)
    return report.fates


def epochs(make_loader, count=2):
    seed(0)
    loader = make_loader()
    return [frozen(batch) for _ in range(count) for batch in loader], generator_states()
