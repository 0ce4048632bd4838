"""The boxes and keypoints of a whole chunk, joined into NumPy columns. The base class has the geometry."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from pixelpipe.errors import TransformError
from pixelpipe.fields import TO_ORIGINAL
from pixelpipe.transforms.eager.annotations import SampleAnnotations
from pixelpipe.transforms.scripting import Column
from pixelpipe.types import Array, Mask


class BatchAnnotations(SampleAnnotations):
    """`arrays` has each sample's value of each field. A sample's boxes and keypoints are equal in number.

    Changes reach the samples of `mask`, or all if that is None. A dropped object stays in the columns until `results`.
    """

    fields: dict[str, Any]  # a list of columns for each

    def __init__(
        self,
        arrays: Mapping[str, Sequence[Array]],
        declared: dict[str, str],
        rows: int,
        errors: dict[int, Exception],
    ) -> None:
        self.mask: Mask | None = None
        self.filtered: Any = None  # a mask of the samples whose objects may have been dropped, once there are any
        self._errors = errors
        self.counts = [0] * rows
        if not arrays:  # as for most batches, which should pay nothing for annotations
            self.fields, self.boxes, self.keypoints = {}, [], []
            self.has_to_original, self.clamps = False, True
            return
        for name in arrays.keys() - {TO_ORIGINAL}:
            self.counts = [len(value) for value in arrays[name]]
        self._owners = np.array([row for row, count in enumerate(self.counts) for _ in range(count)], np.intp)
        self._kept = np.ones(len(self._owners), np.bool_)
        super().__init__({name: _columns(name, values) for name, values in arrays.items()}, declared)

    def copy(self) -> "BatchAnnotations":
        fork = object.__new__(type(self))  # `copy.copy` takes many times as long
        vars(fork).update(vars(self), fields=dict(self.fields))
        return fork

    @property
    def kept(self) -> Mask:
        """Which of the objects in the columns have not been dropped."""
        return self._kept

    def read(self, name: str) -> list[Column]:
        return list(self.fields[name])

    def write(self, name: str, parts: list[Column]) -> None:
        if self.mask is not None:
            picked = self._per_entry(self.mask, name)
            parts = [np.where(picked, new, old) for new, old in zip(parts, self.fields[name], strict=True)]
        self.fields[name] = parts

    def broadcast(self, values: list[Column], name: str) -> list[Column]:
        return [
            self._per_entry(value.astype(np.float32), name) if getattr(value, "ndim", 0) else np.float32(value)
            for value in values
        ]

    def fail(self, message: str) -> None:
        for row, count in enumerate(self.counts):
            if count and (self.mask is None or self.mask[row]):
                self._errors.setdefault(row, TransformError(message))

    def keep(self, mask: Mask) -> None:
        self._kept = self._kept & (mask if self.mask is None else mask | ~self.mask[self._owners])
        picked = np.ones(len(self.counts), np.bool_) if self.mask is None else self.mask
        self.filtered = picked if self.filtered is None else picked | self.filtered

    def boxes_by_sample(self) -> list[Column]:
        if not self.boxes:
            return [np.zeros((4, 0))] * len(self.counts)
        edges = np.array(self.read(self.boxes[0]), np.float64)
        return [edges[:, span][:, self._kept[span]] for span in self._spans()]

    def keep_by_sample(self, masks: list[Column]) -> None:
        if self.boxes:
            kept = self._kept.copy()
            kept[self._kept] = np.frombuffer(b"".join([mask.tobytes() for mask in masks]), np.bool_)
            self.keep(kept)

    def picks(self) -> list[list[int] | None] | None:
        """For each sample the objects that are left, or None if that is all of them. None if no step drops any."""
        if self.filtered is None:
            return None
        flags = self._kept.tolist()
        return [
            None if all(flags[span]) else [place for place, kept in enumerate(flags[span]) if kept]
            for span in self._spans()
        ]

    def results(self, name: str, picks: list[list[int] | None] | None) -> list[torch.Tensor]:
        """Each sample's value of a field, with only the objects in `picks`."""
        parts = self.read(name)
        values = np.empty((*parts[0].shape, len(parts)), np.float32)
        for place, part in enumerate(parts):
            values[..., place] = part
        if name == TO_ORIGINAL:
            return [torch.from_numpy(matrix.reshape(3, 3).copy()) for matrix in values]
        return [
            torch.from_numpy(values[span].copy() if pick is None else values[span][pick])
            for span, pick in zip(self._spans(), picks or [None] * len(self.counts), strict=True)
        ]

    def _spans(self) -> list[slice]:
        spans, start = [], 0
        for count in self.counts:
            spans.append(slice(start, start := start + count))
        return spans

    def _per_entry(self, values: Array, name: str) -> Array:
        """Repeats each sample's value for each of its entries in a field."""
        if name == TO_ORIGINAL:
            return values
        return values[self._owners].reshape(-1, *[1] * (self.fields[name][0].ndim - 1))


def _columns(name: str, values: Sequence[Array]) -> Any:
    """A list with a column for each coordinate, of all samples' entries one after another."""
    # Joined as bytes, since np.concatenate lets go of the GIL for each array.
    joined = np.frombuffer(b"".join([np.asarray(value, np.float32).tobytes() for value in values]), np.float32)
    shape = (9,) if name == TO_ORIGINAL else values[0].shape[1:]
    entries = joined.reshape(len(values) if name == TO_ORIGINAL else sum(map(len, values)), *shape)
    return [entries[..., place] for place in range(shape[-1])]
