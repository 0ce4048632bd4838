"""Replacements for Pillow's functions during a fetch. Each calls the original for whatever it does not cover."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image, ImageFile

from pixelpipe.deferred import steps
from pixelpipe.deferred.checks import as_image, is_exact, probe_image
from pixelpipe.deferred.images import DeferredImage, adopt, defer_file, node_of
from pixelpipe.deferred.nodes import BANDS, Node, contiguous, fits, planes_of
from pixelpipe.deferred.pillow_core import DeferredCore
from pixelpipe.deferred.session import Session, outside_the_fetch

# Below this many pixels, Pillow's steps cost less than keeping a list of them.
_WORTH_ADOPTING = 128 * 128

Maker = Callable[..., Image.Image]


def open_file(session: Session, factory: Callable[..., ImageFile.ImageFile], *arguments: object) -> Image.Image:
    image = factory(*arguments)
    session.is_used = True
    if session.report:
        session.report.opened(image)
    defer_file(image, session)
    return image


def new(session: Session, original: Maker, mode: str, size: object, color: object = 0) -> Image.Image:
    """A canvas that a deferred image may be pasted on, warped onto or blended with."""
    sides = steps.integers(size, 2)
    if (
        not session.deferred
        or type(mode) is not str
        or mode not in BANDS
        or not sides
        or not fits((sides[0], sides[1]))
    ):
        image = original(mode, size, color)
        # Pillow is about to give this image's pixels deferred ones, which only a DeferredCore can take.
        return adopt(image, DeferredCore.around(image.im)) if session.recording else image
    image = original(mode, (1, 1), color)
    pixel = image.im.getpixel((0, 0))
    node = Node.of_colour(mode, (sides[0], sides[1]), pixel if isinstance(pixel, tuple) else (pixel,))
    return adopt(image, DeferredCore(node, image.im if mode == "P" else None))


def blend(session: Session, original: Maker, im1: Image.Image, im2: Image.Image, alpha: float) -> Image.Image:
    base = node_of(im1)
    node = base and (top := node_of(im2)) and steps.blend(base, top, alpha)
    if node is None or not isinstance(im1, DeferredImage) or not is_exact("blend", node.mode):
        return original(im1, im2, alpha)
    return im1._new(DeferredCore(node))


def start_contrast(session: Session, original: Callable[..., None], self: Any, image: Image.Image) -> None:
    """Stands for ImageEnhance.Contrast's constructor, which would compute the pixels to find their mean."""
    node = node_of(image) if isinstance(image, DeferredImage) and image.mode in ("L", "RGB") else None
    if node is None or not isinstance(image, DeferredImage) or not _has_our_mean(original, node.mode):
        return original(self, image)
    self.image, self.degenerate = image, image._new(DeferredCore(steps.mean_grey(node)))
    self.degenerate.info = {}
    return None


@cache
def _has_our_mean(constructor: Callable[..., None], mode: str) -> bool:
    node, core = probe_image(mode)
    enhancer = SimpleNamespace()
    with outside_the_fetch():
        constructor(enhancer, as_image(core))
    is_same = np.array_equal(steps.mean_grey(node).render(), planes_of(enhancer.degenerate))
    return is_same and vars(enhancer).keys() == {"image", "degenerate"} and is_exact("convert", "RGB", "L")


def from_array(session: Session, original: Maker, obj: Any, *arguments: object, **options: object) -> Image.Image:
    """Lets the steps go on natively after NumPy or OpenCV. Pillow copies RGB pixels too, and shares only others."""
    is_rgb = type(obj) is np.ndarray and obj.dtype == np.uint8 and obj.ndim == 3 and obj.shape[2] == 3
    if not is_rgb or obj.size < 3 * _WORTH_ADOPTING or not fits((obj.shape[1], obj.shape[0])):
        return original(obj, *arguments, **options)
    image = original(obj[:1, :1], *arguments, **options)
    if image.mode != "RGB":
        return original(obj, *arguments, **options)
    session.is_used = True
    return adopt(image, DeferredCore(Node.of_planes("RGB", contiguous(obj.transpose(2, 0, 1)))))
