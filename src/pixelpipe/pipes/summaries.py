"""One fact about every sample of a pipe, with no image decoded."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from pixelpipe.cache.placement import without_cache
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays, Column
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import UnreadFile, resolve, settle
from pixelpipe.fields import IMAGE, RASTER_KINDS, Schema
from pixelpipe.image.decoder import image_size
from pixelpipe.image.errors import DecodeError
from pixelpipe.image.headers import read_sizes
from pixelpipe.integrations.torch_workers import alone
from pixelpipe.pipes.plan import Plan
from pixelpipe.sources.base import Share
from pixelpipe.sources.blocks import chunks
from pixelpipe.sources.node import Node
from pixelpipe.stages.base import fail_without
from pixelpipe.stages.select import Select, ToTuple
from pixelpipe.stages.transform import TransformStage
from pixelpipe.storage.progress import progress
from pixelpipe.transforms.functional import get_size
from pixelpipe.types import Array, Ints

_AT_ONCE = 16384


def column(node: Node, field: str) -> Array:
    node = _without(node, (ToTuple,))
    if (kind := node.info.schema.kind(field)) in RASTER_KINDS:
        raise ValueError(f".column is for labels and other small values, but {field!r} is of the kind {kind}")
    parts = []
    for chunk in _read(node, field, f".column({field!r})"):
        chunk.resolve([field])
        _raise_failure(chunk, node)
        found = chunk.columns[field]
        parts.append(found.stacked() if isinstance(found, Arrays) else _as_array(found.values()))
    if len({part.shape[1:] for part in parts}) > 1:
        parts = [_of_objects(list(part)) for part in parts]
    whole = np.concatenate(parts) if parts else np.zeros(0, np.int64)
    return whole.astype(np.int64) if whole.dtype.kind in "iu" and whole.dtype != np.uint64 else whole


def sizes(node: Node) -> Ints:
    node = _without(without_cache(node), (ToTuple, TransformStage))
    found = [_sizes(chunk.columns[IMAGE]) for chunk in _read(node, IMAGE, ".sizes()")]
    return np.concatenate([np.zeros((0, 2), np.int64), *found])


def _sizes(images: Column) -> Ints:
    if isinstance(images, Files):
        exif = images.decoder is None or images.decoder.options.exif
        return read_sizes(images.ranges.take, np.arange(len(images)), exif)
    if isinstance(images, Arrays):
        return np.tile(images.array.shape[-2:], (len(images), 1))
    return np.array([_size(settle(image)) for image in images], np.int64)


def _size(image: object) -> list[int]:
    if not isinstance(image, UnreadFile) or image.image_decoder is None:
        return get_size(resolve(image))
    try:
        return list(image_size(image.source, image.image_decoder.options.exif))
    except (DecodeError, FileNotFoundError):  # the Loader reports it, under its policy
        return [0, 0]


def _without(node: Node, kinds: tuple[type, ...]) -> Node:
    """The pipe without these stages, where they come after all of the user's code that could depend on them."""
    stages = list(node.stages)
    for place in reversed(range(len(stages))):
        if isinstance(stages[place], kinds):
            del stages[place]
        elif stages[place].reads(frozenset()) is None and not isinstance(stages[place], TransformStage):
            return Node(node.source, stages)
    source = node.source
    if source.nodes and source.passes_fields:
        source = source.over([_without(inner, kinds) for inner in source.nodes])
    return Node(source, stages)


def _read(node: Node, field: str, use: str) -> Iterator[Chunk]:
    node.samples(use)
    schema = node.info.schema
    schema.require([field], use)
    node = Plan(Node(node.source, (*node.stages, Select(Schema(None, schema.declared), [field])))).node
    # The user's code may make whole images, and shards are fetched a few at a time.
    costly = node.info.remote or schema.opaque
    starts = range(0, 0 if costly else len(node), _AT_ONCE)
    at_once = (np.arange(start, min(start + _AT_ONCE, len(node))) for start in starts)
    with progress(f"Reading {field}", len(node)) as advance, alone():
        for chunk in chunks(node, Share()) if costly else (node.read(rows, rows, Context()) for rows in at_once):
            fail_without(chunk, field, use)
            _raise_failure(chunk, node)
            yield chunk
            advance(len(chunk))


def _raise_failure(chunk: Chunk, node: Node) -> None:
    if chunk.failures:
        raise chunk.failures[0].explained(node.source.info.name)


def _as_array(values: list[Any]) -> Array:
    values = [value.numpy() if isinstance(value, torch.Tensor) else value for value in values]
    numbers = all(isinstance(value, int | float | np.number | np.bool_ | np.ndarray) for value in values)
    return np.array(values) if numbers and len(set(map(np.shape, values))) == 1 else _of_objects(values)


def _of_objects(values: list[object]) -> Array:
    return np.fromiter(values, object, len(values))
