"""Whether a native step gives the bytes of the installed Pillow. Each is tried once in a process, on a small image.

Builds differ: pillow-simd rounds otherwise, another libjpeg upsamples otherwise, and a compiler may fuse a
multiplication with an addition. A step that differs is left to the library.
"""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageFilter, JpegImagePlugin

from pixelpipe.deferred import steps
from pixelpipe.deferred.nodes import BANDS, Node, Planes, decode, interleaved, planes_of
from pixelpipe.image.encoders import jpeg_segments

PillowCore: TypeAlias = Any  # the ImagingCore behind an image, for which Pillow has no types
IMAGING: Any = vars(Image)["core"]  # Pillow's C module
# What the steps make, and what Pillow makes.
Trials: TypeAlias = Iterator[tuple[Node | None, PillowCore]]

_WIDTH, _HEIGHT = 67, 53
_SHARES = (0.3, 0.7, 0.9137, 1.1, 1.7, -0.4)
_USUAL_SAMPLINGS = [[luma, (1, 1), (1, 1)] for luma in [(1, 1), (2, 1), (2, 2)]]
_RARE_JPEG = "JPEG with a rare sampling"
_BASELINE_FRAME = 0xC0


def real_core(node: Node, planes: Planes, empty: PillowCore | None = None) -> PillowCore:
    """Pillow's own pixels for a node. `empty` is where to put them, if that has to have a palette."""
    core = IMAGING.new(node.mode, node.size) if empty is None else empty
    as_image(core).frombytes(interleaved(planes).data)
    return core


def as_image(core: PillowCore) -> Image.Image:
    return Image.Image()._new(core)


def probe_image(mode: str) -> tuple[Node, PillowCore]:
    """Noise, with a flat corner, in which a sum that should be whole shows how it was rounded."""
    noise = hashlib.shake_128(mode.encode()).digest(BANDS[mode] * _HEIGHT * _WIDTH)
    planes = np.frombuffer(noise, np.uint8).reshape(-1, _HEIGHT, _WIDTH).copy()
    planes[:, :12, :12] = 201
    node = Node.of_planes(mode, planes)
    return node, real_core(node, planes)


def jpeg_kind(sampling: list[tuple[int, int]]) -> str:
    """Which probe files stand for a JPEG whose components have these factors, across and down."""
    return "JPEG" if len(sampling) == 1 or sampling in _USUAL_SAMPLINGS else _RARE_JPEG


def _on_its_side(data: bytes) -> bytes:
    """A 4:2:2 file's blocks as 4:4:0, which Pillow cannot write, and an old libjpeg upsamples otherwise."""
    at = next(start for marker, start, _ in jpeg_segments(data) if marker == _BASELINE_FRAME) + 5
    height, width, count_and_id = (data[at + place : at + place + 2] for place in (0, 2, 4))
    return data[:at] + width + height + count_and_id + b"\x12" + data[at + 7 :]


@cache
def probe_files(kind: str, mode: str) -> list[bytes]:
    """Small files of a kind: "PNG", or one that `jpeg_kind` gives."""
    if kind == _RARE_JPEG:
        return [*probe_files("JPEG", mode), _on_its_side(probe_files("JPEG", mode)[1])]
    image = as_image(probe_image(mode)[1])
    if mode == "P":
        image.putpalette(hashlib.shake_128(b"palette").digest(768))
    settings: list[dict[str, int]] = [{}]
    if kind == "JPEG" and mode == "RGB":
        settings = [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2, "progressive": True}]
    files = [io.BytesIO() for _ in settings]
    for file, setting in zip(files, settings, strict=True):
        image.save(file, kind, **setting)
    return [file.getvalue() for file in files]


def _decoding(mode: str, kind: str) -> Trials:
    for file in probe_files(kind, mode):
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(file))
        planes = decode(file, BANDS[mode], image.size)
        image.load()
        yield None if planes is None else Node.of_planes(mode, planes), image.im


def _resizes(mode: str, resample: int) -> Trials:
    node, core = probe_image(mode)
    whole = (0, 0, _WIDTH, _HEIGHT)
    # Pillow 13 goes down first in the second of these, and not in the first.
    for size, box in [((57, 33), whole), ((57, 32), whole), ((90, 71), whole), ((13, 40), (1.3, 2, 60.75, 50.1))]:
        yield steps.resize(node, size, resample, box), core.resize(size, resample, box)
    # All filters but the nearest share one loop, and a box's few weights may hide how that rounds.
    if resample not in (steps.NEAREST, steps.BICUBIC):
        yield from _resizes(mode, steps.BICUBIC)


def _transforms(mode: str, resample: int) -> Trials:
    node, core = probe_image(mode)
    turned = [0.8, 0.6, -9.1, -0.6, 0.8, 21.7]
    matrices = [turned, [0.7, 0, -3.3, 0, 1.1, 2.5], [1, 0.3, 0, 0, 1, 0], [*turned, 0.002, -0.001]]
    for matrix in matrices:
        method = steps.AFFINE if len(matrix) == 6 else steps.PERSPECTIVE
        out = IMAGING.new(mode, node.size)
        out.transform((0, 0, *node.size), core, method, matrix, resample, True)
        yield steps.transform(node, node.size, method, matrix, resample, (0,) * BANDS[mode]), out


def _conversions(mode: str, target: str) -> Trials:
    node, core = probe_image(mode)
    yield steps.convert(node, target), core.convert(target)


def _with_narrow_parts(mode: str) -> Iterator[tuple[Node, PillowCore]]:
    """The probe image, and crops of it that are 1 to 3 pixels across, for which vector code has paths of its own."""
    node, core = probe_image(mode)
    yield node, core
    for box in [(20, 0, 21, 30), (20, 0, 23, 30), (0, 20, 30, 22)]:
        if part := steps.crop(node, box):
            yield part, core.crop(box)


def _blurs(mode: str, _: object) -> Trials:
    for node, core in _with_narrow_parts(mode):
        for radii in [(0.1, 0.1), (1.37, 1.37), (2, 7.5)]:
            yield steps.gaussian_blur(node, radii), core.gaussian_blur(radii)


def _convolutions(mode: str, _: object) -> Trials:
    # A build with loops of its own may show that in only one mode.
    for node, core in (*_with_narrow_parts("RGB"), *_with_narrow_parts("L")):
        for arguments in [ImageFilter.SMOOTH.filterargs, ((3, 3), 0.6, 3, (1, -2, 3, 0.5, 4, 0, -1, 2, -7))]:
            yield steps.convolve(node, *arguments), core.filter(*arguments)


def _blends(mode: str, _: object) -> Trials:
    node, core = probe_image(mode)
    bases = [(Node.of_colour(mode, node.size, (90,) * BANDS[mode]), IMAGING.fill(mode, node.size, (90,) * BANDS[mode]))]
    if mode == "RGB" and (grey := steps.convert(node, "L")) and (base := steps.convert(grey, "RGB")):
        bases.append((base, core.convert("L").convert("RGB")))
    for base, base_core in bases:
        for share in _SHARES:
            yield steps.blend(base, node, share), IMAGING.blend(base_core, core, share)


_TRIALS: dict[str, Callable[[str, Any], Trials]] = {
    "decode": _decoding,
    "resize": _resizes,
    "transform": _transforms,
    "convert": _conversions,
    "gaussian_blur": _blurs,
    "filter": _convolutions,
    "blend": _blends,
}


@cache
def is_exact(operation: str, mode: str, variant: object = None) -> bool:
    """Whether our step gives Pillow's bytes. `variant` is a filter, a kind of JPEG, or the mode that is made."""
    try:
        return all(
            node is not None and np.array_equal(node.render(), planes_of(as_image(core)))
            for node, core in _TRIALS[operation](mode, variant)
        )
    except (AttributeError, TypeError, ValueError, OSError):  # this version's core has other functions
        return False
