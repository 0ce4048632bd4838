"""Decoding all of one sample, for `pixelpipe check`."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from pixelpipe.chunks.lazy import UnreadFile, resolve, settle
from pixelpipe.errors import PipelineError, SampleError
from pixelpipe.fields import IMAGE, KEY, LABEL, Sample, Schema
from pixelpipe.image.errors import name_of
from pixelpipe.image.options import BANDS, DEPTH
from pixelpipe.image.pillow import PillowImage
from pixelpipe.storage.streams import read_all
from pixelpipe.types import Array

Classes = tuple[int | str, ...]


@dataclass
class SampleFacts:
    """What the report needs of one sample."""

    digest: bytes
    kind: str
    size: tuple[int, int]  # width, height
    histogram: NDArray[np.int64]  # C×256
    key: str = ""
    classes: Classes = ()
    losses: list[str] = field(default_factory=list)
    misfits: list[str] = field(default_factory=list)
    masks: dict[str, dict[int, int]] = field(default_factory=dict)  # the pixels of each class, in each field


def examine(sample: Sample, schema: Schema) -> SampleFacts:
    """Decodes every field of a sample, whose values may be lazy. A bad sample raises its error."""
    if sample.get(IMAGE) is None:
        raise SampleError(f"it has no image, only {[name for name in sample if not name.startswith('__')]}")
    facts = _of_image(sample[IMAGE])
    values: Sample = {}
    for name, value in sample.items():
        kind = schema.kind(name)
        if kind == "image" and name != IMAGE:
            other = _of_image(value)
            facts.losses += (f"its {name}: {loss}" for loss in other.losses)
            facts.misfits += _other_size(name, other.size, facts.size, multiples=True)
        elif name != IMAGE:
            try:
                values[name] = resolve(value)
            except PipelineError as error:  # a fault of the whole set, which would end a pipe
                facts.misfits.append(str(error))
                continue
            facts.misfits += _misfits(name, kind, values[name], facts.size)
            if kind == "segmentation":
                facts.masks[name] = _pixels_by_class(np.asarray(values[name]))
    facts.key, facts.classes = str(values.get(KEY, "")), _classes(values)
    return facts


def _of_image(value: object) -> SampleFacts:
    """Pillow reads the whole file, so it also finds damage that lies outside a crop."""
    value = settle(value)
    if not isinstance(value, UnreadFile) or value.image_decoder is None or value.image_decoder.options.bits is None:
        return _of_pixels(resolve(value))
    data = read_all(value.source)
    opened = PillowImage(data, name_of(value.source), "RGB", value.image_decoder.options.exif, (DEPTH, BANDS))
    kind = f"{opened.image.format} {opened.image.mode}"
    levels, lost = opened.in_8_bits()
    histogram, losses = np.reshape(levels.convert("RGB").histogram(), (3, 256)), [lost] if lost else []
    return SampleFacts(
        hashlib.sha256(data).digest()[:16], kind, (opened.width, opened.height), histogram, losses=losses
    )


def _of_pixels(image: torch.Tensor) -> SampleFacts:
    pixels = np.ascontiguousarray(np.asarray(image))
    kind = "array " + {1: "L", 3: "RGB"}.get(len(pixels), str(len(pixels)))
    histogram = np.zeros((1, 256), np.int64)
    if pixels.dtype == np.uint8:
        histogram = np.stack([np.bincount(plane.ravel(), minlength=256) for plane in pixels])
    else:
        kind += f" {pixels.dtype}"
    return SampleFacts(hashlib.sha256(pixels.data).digest()[:16], kind, (pixels.shape[2], pixels.shape[1]), histogram)


def _misfits(name: str, kind: str, value: object, size: tuple[int, int]) -> Iterator[str]:
    if kind in ("segmentation", "map", "masks") and getattr(value, "ndim", 0) >= 2:
        height, width = np.asarray(value).shape[-2:]
        yield from _other_size(name, (width, height), size, multiples=False)
    elif kind == "boxes" and len(boxes := np.reshape(np.asarray(value), (-1, 4))):
        for box in boxes[((boxes[:, :2] > size) | (boxes[:, 2:] < 0)).any(1)][:1]:
            yield f"it is {size[0]}×{size[1]}, but has a box at {box.tolist()}"


def _other_size(name: str, theirs: tuple[int, int], size: tuple[int, int], multiples: bool) -> Iterator[str]:
    small, large = sorted([theirs, size])
    times = large[0] // max(small[0], 1) if multiples else 1
    if (small[0] * times, small[1] * times) != large:
        yield f"it is {size[0]}×{size[1]}, but its {name} is {theirs[0]}×{theirs[1]}"


def _pixels_by_class(mask: Array) -> dict[int, int]:
    if mask.dtype == np.uint8:
        return {value: count for value, count in enumerate(np.bincount(mask.ravel()).tolist()) if count}
    values, counts = np.unique(mask, return_counts=True)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))


def _classes(values: Sample) -> Classes:
    """A class for each object, for each 1 in a row of 0 and 1, or for the whole image."""
    labels = values.get("labels" if "boxes" in values or LABEL not in values else LABEL, ())
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    if not isinstance(labels, list):
        return (labels,) if isinstance(labels, int | str) else ()
    if LABEL in values and "boxes" not in values:
        return tuple(label for label, mark in enumerate(labels) if mark) if all(m in (0, 1) for m in labels) else ()
    return tuple(label for label in labels if isinstance(label, int | str))
