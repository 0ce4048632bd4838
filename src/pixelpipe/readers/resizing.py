"""Annotations for images that were resized after they were labelled."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch

from pixelpipe.chunks.columns import Column, Objects
from pixelpipe.chunks.lazy import Call
from pixelpipe.sources.objects import ObjectTable
from pixelpipe.types import Ints, Mask


def scaled(objects: ObjectTable, sizes: Ints) -> ObjectTable:
    """Scales boxes, areas and keypoints to these heights and widths. For masks there is `ResizedMasks`."""
    fields = dict(objects.fields)
    factors = np.where(sizes == objects.sizes, 1, sizes / np.maximum(objects.sizes, 1))
    xy = factors[:, ::-1].repeat(np.diff(objects.starts), 0)
    by_field = {"boxes": np.tile(xy, 2), "area": xy.prod(1), "keypoints": np.insert(xy, 2, 1, 1)[:, None]}
    for name in by_field.keys() & fields.keys():
        fields[name] = (np.asarray(fields[name]) * by_field[name]).astype(np.float32)
    return replace(objects, fields=fields, sizes=sizes)


@dataclass(frozen=True)
class ResizedMasks(Column):
    """Masks that are drawn at the size that they were labelled at, and then brought to `sizes` where those `differ`."""

    masks: Column
    sizes: Ints
    differ: Mask

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, rows: Ints) -> Column:
        images = zip(self.masks.take(rows), self.sizes[rows].tolist(), self.differ[rows].tolist(), strict=True)
        return Objects([Call(_resize, masks, size) if differs else masks for masks, size, differs in images])

    def values(self) -> list[object]:
        return self.take(np.arange(len(self))).values()


def _resize(masks: torch.Tensor, size: list[int]) -> torch.Tensor:
    rows, columns = (
        (2 * torch.arange(new) + 1) * old // (2 * new) for new, old in zip(size, masks.shape[1:], strict=True)
    )
    return masks[:, rows[:, None], columns]
