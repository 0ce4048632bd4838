"""Decoding all of one sample, for `pixelpipe check`."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from pixelpipe.chunks.lazy import Call, UnreadFile, resolve, settle
from pixelpipe.chunks.scene_masks import by_region, is_mask_call
from pixelpipe.cli.scene_parts import is_over_limit, parts_of, scene_of, size_of
from pixelpipe.errors import PipelineError, SampleError
from pixelpipe.fields import IMAGE, KEY, LABEL, PICTURE_KINDS, Sample, Schema
from pixelpipe.image import mask_ids
from pixelpipe.image.errors import DecodeError, name_of, needs_full_depth, undecodable
from pixelpipe.image.options import BANDS, DEPTH, DecodeOptions
from pixelpipe.image.pillow import PillowImage
from pixelpipe.image.scenes import Scene
from pixelpipe.storage.streams import FileSlice, read_all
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
        elif kind in PICTURE_KINDS and name != IMAGE and (large := _large_plane(value, kind)):
            facts.misfits += _other_size(name, large[0], facts.size, multiples=False)
            if kind == "segmentation":
                facts.masks[name] = large[1]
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
    value = settle(value)
    if not isinstance(value, UnreadFile) or value.image_decoder is None:
        return _of_pixels(resolve(value))
    options = value.image_decoder.options
    try:
        if is_over_limit(value) and (scene := scene_of(value, options)):
            return _of_scene(scene)
        return _of_pixels(resolve(value)) if options.bits is None else _in_8_bits(value, options.exif)
    except DecodeError as error:
        if not needs_full_depth(error) or (scene := scene_of(value)) is None:
            raise
        return _of_scene(scene, str(error).removeprefix(str(undecodable(scene.name, ""))))


def _of_scene(scene: Scene, *losses: str) -> SampleFacts:
    """Reads it a part at a time. With `losses`, its values do not count towards the mean and std."""
    digest, histogram = hashlib.sha256(), np.zeros((1, 256), np.int64)
    for region in parts_of(scene.layout):
        digest.update((part := _of_pixels(scene.planes(region))).digest)
        if not losses:
            histogram = histogram + part.histogram
    return SampleFacts(digest.digest()[:16], part.kind, size_of(scene.layout), histogram, losses=list(losses))


def _large_plane(value: object, kind: str) -> tuple[tuple[int, int], dict[int, int]] | None:
    """The size of a mask or a map that is over the pixel limit, and the pixels of each class of a mask."""
    file = value
    if isinstance(value, Call) and is_mask_call(value) and isinstance(value.value, FileSlice):
        file = UnreadFile(value.value, "img")
    if not isinstance(file, UnreadFile) or not is_over_limit(file):
        return None
    is_mask = kind == "segmentation"
    converted = by_region(value) if is_mask else None
    scene = scene_of(file, DecodeOptions(), masks=True) if is_mask and not converted else scene_of(file)
    if scene is None:
        return None
    classes: Counter[int] = Counter()
    for region in parts_of(scene.layout):
        values = converted.planes().read(region) if converted else scene.planes(region)
        if is_mask:
            classes.update(_pixels_by_class(values if converted else mask_ids.joined(values)))
    return size_of(scene.layout), classes


def _in_8_bits(value: UnreadFile, exif: bool) -> SampleFacts:
    """Pillow reads the whole file, so it also finds damage that lies outside a crop."""
    data = read_all(value.source)
    opened = PillowImage(data, name_of(value.source), "RGB", exif, (DEPTH, BANDS))
    kind = f"{opened.image.format} {opened.image.mode}"
    levels, lost = opened.in_8_bits()
    if lost and (scene := Scene.open(data, opened.name, (), None, False)):
        bands, in_a_segment = scene.layout.shape[0], scene.layout.segment[0]
        if bands > max(len(opened.image.getbands()), in_a_segment):
            _of_scene(scene)  # for damage in the planes that Pillow has not read
    histogram, losses = np.reshape(levels.convert("RGB").histogram(), (3, 256)), [lost] if lost else []
    return SampleFacts(
        hashlib.sha256(data).digest()[:16], kind, (opened.width, opened.height), histogram, losses=losses
    )


def _of_pixels(image: torch.Tensor | Array) -> SampleFacts:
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
