"""`.mosaic`: four samples on one canvas.

Each tile is cut by a fused transform, which decodes only the part that shows and moves the annotations with it. What is
left to do here is to choose the partners, and to put the tiles together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import from_samples
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.lazy import resolve
from pixelpipe.errors import refusals_typed
from pixelpipe.fields import IMAGE, Sample, is_per_object
from pixelpipe.image.options import check_pixels, max_pixels
from pixelpipe.order.keys import derive, fold, unit
from pixelpipe.order.passes import split_offsets
from pixelpipe.sources.base import Info, digest
from pixelpipe.sources.gather import Gather
from pixelpipe.sources.node import Node
from pixelpipe.stages.transform import TransformStage
from pixelpipe.transforms import SanitizeBoundingBoxes, arguments, draws
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.base import RandomTransform
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import to_image
from pixelpipe.transforms.scripting import Column
from pixelpipe.types import Ints

_ALONE = 4  # the corners are 0 to 3, by rows from the top left
_TRIES = 8  # partners for one corner, of which all but the last were bad samples
_SALT = derive("mosaic") >> 1


class _Tile(NamedTuple):
    """A sample, or one of its fields, and where it goes on the canvas."""

    top: int
    left: int
    value: Any


def _meeting(keys: Column, size: Sequence[int]) -> list[Column]:
    """The row and the column at which the four tiles meet, in the middle half of the canvas."""
    return [C.floor((draw + 0.5) * side / 2) for draw, side in zip(draws.uniforms(keys, 2), size, strict=True)]


class Cut(RandomTransform):
    """Resizes an image to fit the canvas, and keeps what shows of it in one corner."""

    def __init__(self, size: list[int], corner: int) -> None:
        super().__init__()
        self.size, self.corner = size, corner

    def _run(self, canvas: Canvas, keys: Column) -> None:
        height, width = canvas.size()
        scale = C.minimum(self.size[0] / height, self.size[1] / width)
        sides = [C.maximum(C.rounded(side * scale), 1) for side in (height, width)]
        canvas.resize(sides[0], sides[1], "centred", True)
        if self.corner != _ALONE:
            starts, lengths = [], []
            for side, limit, meeting, after in zip(
                sides, self.size, _meeting(keys, self.size), divmod(self.corner, 2), strict=True
            ):
                lengths.append(C.minimum(side, limit - meeting if after else meeting))
                starts.append(side * 0 if after else side - lengths[-1])
            canvas.crop(*starts, *lengths)


class Mosaic(Gather):
    passes_fields = False

    def __init__(self, node: Node, size: int | Sequence[int], p: float, fill: arguments.Fill) -> None:
        super().__init__(node)
        self._size = arguments.integers("size", arguments.two("size", size), low=4)
        try:
            check_pixels(self._size[0], self._size[1], max_pixels())
        except ValueError as error:
            raise ValueError(f".mosaic({size}) cannot make its canvas: {error}") from None
        self._p = arguments.probability(p)
        self._fill, self._mask_fill = arguments.fill(fill)
        self._schema = node.info.schema
        self._schema.require([IMAGE], ".mosaic")
        self.cuts = [TransformStage(self._schema, [Cut(self._size, i), SanitizeBoundingBoxes()], 0) for i in range(5)]

    def __len__(self) -> int:
        return len(self.nodes[0])

    def locate(self, indices: Ints) -> tuple[None, Ints]:
        return None, indices

    def _info(self) -> Info:
        info = self.nodes[0].info
        return replace(info, name=f"{info.name}.mosaic({self._size[0]}×{self._size[1]})", small=False)

    def fingerprint(self) -> str:
        return digest(self.nodes[0].fingerprint(), "mosaic")

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        if context.wanted is not None and all(map(self._schema.is_inert, context.wanted)):
            return self.nodes[0].read(indices, keys, context)
        if context.wanted is not None:  # a tile's image gives its size
            context = context._replace(wanted=context.wanted | {IMAGE})
        offsets, places = split_offsets(indices) if self.advances else (indices * 0, indices)
        own = fold(keys, _SALT)
        homes = np.where(unit(fold(own, 1)) < self._p, fold(own, 2) % 4, _ALONE)  # where each sample itself goes
        tiles: list[list[_Tile]] = [[] for _ in indices]
        result = Chunk({}, keys)
        for corner in range(5):
            rows = np.flatnonzero(homes == _ALONE if corner == _ALONE else homes != _ALONE)
            for attempt in range(_TRIES):
                if not len(rows):
                    break
                at_home = homes[rows] == corner
                drawn = np.where(at_home, keys[rows], fold(own[rows], 3 + corner + 4 * attempt))
                chosen = np.where(at_home, indices[rows], offsets[rows] + self._partners(places[rows], drawn))
                chunk = self.nodes[0].read(chosen, drawn, context.apart()).renumber(rows)
                chunk.keys = own[chunk.slots]
                if len(chunk):
                    self.cuts[corner].run(chunk, context.apart())
                for row, tile in zip(chunk.slots.tolist(), self._placed(chunk, corner), strict=True):
                    tiles[row].insert(0 if homes[row] == corner else 4, tile)
                result.costs.add(chunk.costs)
                # A bad partner is reported when its own turn comes.
                result.failures += [failure for failure in chunk.failures if homes[failure.slot] == corner]
                rows = np.array([f.slot for f in chunk.failures if homes[f.slot] != corner], np.int64)
        result.keep(np.delete(result.slots, [failure.slot for failure in result.failures]))
        tiles = [tiles[row] for row in result.slots.tolist()]
        result.columns = from_samples([own[0].value for own in tiles])  # so that a failure has its name
        result.rebuild(partial(self._joined, context), tiles)
        return result

    def _partners(self, indices: Ints, keys: Ints) -> Ints:
        """Any sample; or from remote shards, one of the same shard, so that nothing more is fetched."""
        sizes = self.info.shard_sizes
        if sizes is None:
            return keys % len(self)
        ends = np.cumsum(sizes)
        shards = ends.searchsorted(indices, side="right")
        return ends[shards] - 1 - keys % sizes[shards]

    def _placed(self, chunk: Chunk, corner: int) -> list[_Tile]:
        rows, columns = (side.tolist() for side in _meeting(draws.child(draws.child(chunk.keys, 0), 0), self._size))
        placed = []
        for sample, row, column in zip(chunk.samples(), rows, columns, strict=True):
            sample[IMAGE] = to_image(sample[IMAGE])
            height, width = sample[IMAGE].shape[-2:]
            if corner == _ALONE:
                placed.append(_Tile((self._size[0] - height) // 2, (self._size[1] - width) // 2, sample))
            else:
                placed.append(_Tile(int(row) - height * (corner < 2), int(column) - width * (corner % 2 == 0), sample))
        return placed

    @refusals_typed()
    def _joined(self, context: Context, tiles: list[_Tile]) -> Sample:
        """The first tile's plain values, with every tile's pixels and objects."""
        sample = dict(tiles[0].value)
        for field in dict.fromkeys(field for _, _, tile in tiles for field in tile):
            kind = self._schema.kind(field)
            if kind == "value" or not (context.wants(field) or field == IMAGE):
                continue
            found = [_Tile(top, left, resolve(tile[field])) for top, left, tile in tiles if field in tile]
            if kind in ("boxes", "keypoints"):
                sample[field] = _end_to_end([_shifted(points, top, left, kind) for top, left, points in found])
            elif kind == "masks":
                sample[field] = self._masks(found)
            elif is_per_object(kind) and (isinstance(found[0].value, list) or np.ndim(found[0].value)):
                sample[field] = _end_to_end([values for _, _, values in found])
            elif not is_per_object(kind):
                scale = found[0].value.shape[-1] // tiles[0].value[IMAGE].shape[-1]  # of a super-resolution target
                fill = {"image": self._fill or [0.0], "segmentation": [self._mask_fill]}.get(kind, [0.0])
                sample[field] = self._pasted(found, scale, fill, context)
        return sample

    def _pasted(self, found: list[_Tile], scale: int, fill: list[float], context: Context) -> torch.Tensor:
        first = found[0].value.numpy()
        canvas = context.destination.empty((*first.shape[:-2], *(side * scale for side in self._size)), first.dtype)
        planes = canvas.reshape(-1, *canvas.shape[-2:])
        for plane, value in zip(planes, fill * len(planes) if len(fill) == 1 else fill, strict=True):
            plane.fill(value)
        for top, left, tile in found:
            top, left, (height, width) = top * scale, left * scale, tile.shape[-2:]
            canvas[..., top : top + height, left : left + width] = tile.numpy()
        return torch.from_numpy(canvas)

    def _masks(self, found: list[_Tile]) -> torch.Tensor:
        canvas, start = (
            np.zeros((sum(len(masks) for _, _, masks in found), *self._size), found[0].value.numpy().dtype),
            0,
        )
        for top, left, masks in found:
            count, height, width = masks.shape
            canvas[start : start + count, top : top + height, left : left + width] = masks.numpy()
            start += count
        return torch.from_numpy(canvas)


def _shifted(points: torch.Tensor, top: int, left: int, kind: str) -> torch.Tensor:
    shift = [left, top, left, top] if kind == "boxes" else [left, top, 0][: points.shape[-1]]
    return torch.from_numpy(points.numpy() + np.array(shift, np.float32))


def _end_to_end(parts: list[Any]) -> object:
    parts = [part for part in parts if len(part)] or parts[:1]
    if isinstance(parts[0], torch.Tensor):
        return torch.from_numpy(np.concatenate([part.numpy() for part in parts]))
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else [item for part in parts for item in part]
