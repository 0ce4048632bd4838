"""Running an original on a PIL image, and its counterpart in a pipe, so that the two can be compared."""

import numpy as np
import torch
from PIL import Image
from scipy.stats import ks_2samp

import pixelpipe as pp
from tests.image.support import textured, to_pil, to_planes

PIXELS = textured(45, 61)
PICTURE = to_pil(PIXELS)


def pipe_of(transform, pixels=PIXELS, count=1):
    return pp.Pipe({"image": np.broadcast_to(pixels, (count, *pixels.shape))}).transform(transform)


def fused(transform, pixels=PIXELS, count=1):
    """`count` results from a pipe, all of whose transform has to be fused."""
    pipe = pipe_of(transform, pixels, count)
    assert "not fused" not in pipe.explain()
    return [sample["image"] for sample in pipe]


def values(image):
    return torch.as_tensor(to_planes(image).copy() if isinstance(image, Image.Image) else image).double()


def gap(ours, theirs):
    ours, theirs = values(ours), values(theirs)
    assert ours.shape == theirs.shape
    return (ours - theirs).abs()


def _measures(image):
    image = values(image).numpy()
    first = image[0]
    spreads = [image.std(), np.abs(np.diff(image)).mean(), np.abs(np.diff(image, axis=1)).mean()]
    return [*image.shape, image.mean(), first.mean(), first[:5].mean(), first[:, :5].mean(), *spreads]


def assert_spread_alike(ours, theirs, level=1.0):
    """Compares the distributions of a few numbers that describe each result."""
    ours, theirs = (np.array([_measures(image) for image in results]) for results in (ours, theirs))
    # Jitter of a level splits the ties that rounding would otherwise break one way for us and another for them.
    jitter = np.random.default_rng(0).uniform(-level, level, (2, *ours.shape))
    assert ks_2samp(ours + jitter[0], theirs + jitter[1], method="asymp").pvalue.min() > 1e-4
