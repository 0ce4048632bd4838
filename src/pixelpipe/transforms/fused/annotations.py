"""The annotations of a batch on the fused path.

All boxes are moved together in NumPy, by the arithmetic that `Annotations` uses, in the same precision. Masks,
segmentations and keypoints go through `Annotations` itself, a sample at a time.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from pixelpipe.fields import is_object_field
from pixelpipe.transforms import layout
from pixelpipe.transforms.eager.annotations import Annotations, check_boxes, check_count, pick
from pixelpipe.transforms.eager.samples import as_tensor

_ONE_BY_ONE = ("masks", "segmentation", "keypoints")
_NO_BOXES = np.zeros((0, 4), np.float32)


def _box_array(boxes: Any) -> Any:
    if boxes is None:
        return _NO_BOXES
    array = boxes if isinstance(boxes, np.ndarray) else as_tensor("boxes", boxes).numpy()
    if array.size == 0:
        return _NO_BOXES
    check_boxes(list(array.shape))
    return array


class BatchAnnotations:
    """`mask` arguments pick samples, and None picks all. The samples' dicts change only in `store`."""

    def __init__(self, samples: list[dict[str, Any]]) -> None:
        self._samples = samples
        self._boxes = [_box_array(sample.get("boxes")) for sample in samples]
        self._counts = [len(boxes) for boxes in self._boxes]
        self._owners = np.array([row for row, count in enumerate(self._counts) for _ in range(count)], np.intp)
        # Joined as bytes, since np.concatenate lets go of the GIL for each array.
        joined = b"".join([np.asarray(boxes, np.float32).tobytes() for boxes in self._boxes])
        self._edges = list(np.frombuffer(joined, np.float32).reshape(-1, 4).T)
        self._kept = np.ones(len(self._owners), np.bool_)
        self._others = {
            row: Annotations({name: as_tensor(name, sample[name]) for name in _ONE_BY_ONE if name in sample})
            for row, sample in enumerate(samples)
            if not sample.keys().isdisjoint(_ONE_BY_ONE)
        }

    def each(self, mask: Any, *columns: Any) -> Iterator[tuple[Annotations, list[Any]]]:
        """The picked samples that have more than boxes, each with its values of `columns`."""
        for row, annotations in self._others.items():
            if mask is None or mask[row]:
                yield annotations, [column[row].item() if np.ndim(column) else column for column in columns]

    def move(self, mask: Any, forward: list[Any]) -> None:
        self._update(mask, layout.moved_boxes(self._edges, [self._per_box(value) for value in forward]))

    def clamp(self, mask: Any, heights: Any, widths: Any) -> None:
        self._update(mask, layout.clamped_boxes(self._edges, self._per_box(heights), self._per_box(widths)))

    def sanitize(self, mask: Any, heights: Any, widths: Any, min_size: float, min_area: float) -> None:
        sound = layout.sound_boxes(self._edges, self._per_box(heights), self._per_box(widths), min_size, min_area)
        self._kept &= sound if mask is None else sound | ~mask[self._owners]

    def boxes(self) -> list[Any]:
        edges = np.array(self._edges, np.float64)
        return [edges[:, span][:, self._kept[span]] for span in self._spans()]

    def keep(self, mask: Any, keeps: list[Any]) -> None:
        for row, (span, keep) in enumerate(zip(self._spans(), keeps, strict=True)):
            if mask is None or mask[row]:
                kept = self._kept[span]
                kept[kept.copy()] = keep

    def store(self) -> None:
        """Puts the results into the samples, or raises and leaves them all as they were."""
        boxes = np.empty((len(self._owners), 4), np.float32)
        for index, edge in enumerate(self._edges):
            boxes[:, index] = edge
        some_dropped = np.count_nonzero(self._kept) < len(self._kept)
        results = []
        for row, (sample, span) in enumerate(zip(self._samples, self._spans(), strict=True)):
            result = {**sample, **self._others[row].fields} if row in self._others else dict(sample)
            if "boxes" in sample:
                result["boxes"] = boxes[span].copy()
                if some_dropped and not self._kept[span].all():
                    _drop(result, self._kept[span])
                result["boxes"] = torch.from_numpy(result["boxes"])
            results.append(result)
        for sample, result in zip(self._samples, results, strict=True):
            sample.update(result)

    def _spans(self) -> Iterator[slice]:
        start = 0
        for count in self._counts:
            yield slice(start, start + count)
            start += count

    def _per_box(self, value: Any) -> Any:
        return value.astype(np.float32)[self._owners] if isinstance(value, np.ndarray) else np.float32(value)

    def _update(self, mask: Any, edges: list[Any]) -> None:
        if mask is not None:
            picked = mask[self._owners]
            edges = [np.where(picked, new, old) for new, old in zip(edges, self._edges, strict=True)]
        self._edges = edges


def _drop(sample: dict[str, Any], kept: Any) -> None:
    for name, values in sample.items():
        if is_object_field(name):
            check_count(name, len(values), len(kept))
            if isinstance(values, torch.Tensor):
                sample[name] = torch.from_numpy(values.numpy()[kept])
            else:
                sample[name] = values[kept] if isinstance(values, np.ndarray) else pick(values, torch.from_numpy(kept))
