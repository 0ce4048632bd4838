"""An Albumentations pipeline runs as it is, but with the sample's annotations and with a seed from its key."""

import random
import sys
from copy import copy, deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pixelpipe.errors import PipelineError, call_user_code
from pixelpipe.fields import is_per_object, kind_of
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.adapters.recognition import descends_from
from pixelpipe.transforms.base import RandomTransform, cannot_script
from pixelpipe.transforms.eager.annotations import has_entries
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.foreign import as_array, from_array, name_of
from pixelpipe.transforms.functional.inputs import get_size
from pixelpipe.transforms.scripting import Column

_Layout = tuple[int, int, bool, bool]  # how many images and other rasters, and whether there are boxes and keypoints


def is_pipeline(value: Any) -> bool:
    return descends_from("albumentations", value)


class Albumentations(RandomTransform):
    """A pipeline holds its generators and its last parameters, so each call borrows a copy that no other thread has."""

    _unfused = "runs Python code"

    def __init__(self, pipeline: Any) -> None:
        super().__init__()
        self.pipeline = pipeline
        self.name = name_of(pipeline)
        self._idle: dict[_Layout, list[Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": {}}

    def _run(self, canvas: Canvas, keys: Column) -> None:
        fields, images, rasters = dict(canvas.fields), canvas.images(), canvas.rasters.others
        rasters = [name for name in rasters if name not in images]
        boxes, keypoints = canvas.annotations.boxes, canvas.annotations.keypoints
        if canvas.annotations.records or len(boxes) > 1 or len(keypoints) > 1:
            raise PipelineError(
                "Albumentations moves one field of boxes and one of keypoints, and gives no to_original"
            )
        size = get_size(canvas.image) if not isinstance(canvas.image, np.ndarray) else list(canvas.image.shape[:2])
        given = {_target("image", place): as_array(fields[name]) for place, name in enumerate(images)}
        given |= {_target("mask", place): _as_mask(fields[name]) for place, name in enumerate(rasters)}
        if boxes:
            given["bboxes"] = _numbered_boxes(fields[boxes[0]], size)
        if keypoints:
            given["keypoints"] = _numbered_points(fields[keypoints[0]], size)

        result = self._call((len(images), len(rasters), bool(boxes), bool(keypoints)), given, C.whole(keys))

        image = result["image"]
        size = list(image.shape[1:] if isinstance(image, Tensor) else image.shape[:2])
        fields |= {name: from_array(result[_target("image", place)], fields[name]) for place, name in enumerate(images)}
        fields |= {
            name: _from_mask(result[_target("mask", place)], fields[name], size) for place, name in enumerate(rasters)
        }
        fields |= {name: _placed_points(result["keypoints"], fields[name], size) for name in keypoints}
        for name in boxes:
            moved = torch.tensor(np.asarray(result["bboxes"], np.float32).reshape(-1, 5))
            fields = _with_objects(fields, canvas.declared, moved[:, 4].long()) | {name: moved[:, :4].contiguous()}
        canvas.replace(fields)

    def _call(self, layout: _Layout, given: dict[str, Any], key: int) -> Any:
        idle = self._idle.setdefault(layout, [])
        try:
            pipeline = idle.pop()
        except IndexError:
            pipeline = self._wrapped(*layout)
        # Not set_random_seed, which gives every step the same numbers.
        pipeline.set_random_state(np.random.default_rng(key % 2**64), random.Random(key % 2**64))
        result = call_user_code(pipeline, **given)
        idle.append(pipeline)
        return result

    def _wrapped(self, images: int, rasters: int, boxes: bool, keypoints: bool) -> Any:
        """A copy that takes our formats, whichever it was built for, and keeps its own rules for dropping objects."""
        library, pipeline = sys.modules["albumentations"], deepcopy(self.pipeline)
        own = {name: processor.params for name, processor in getattr(pipeline, "processors", {}).items()}

        def settings(name: str, default: Any) -> Any:
            chosen = copy(own.get(name, default))
            chosen.format, chosen.label_fields = default.format, None
            return chosen

        more = {
            _target(kind, place): kind
            for kind, count in [("image", images), ("mask", rasters)]
            for place in range(1, count)
        }
        return library.Compose(
            [pipeline],
            bbox_params=settings("bboxes", library.BboxParams("pascal_voc")) if boxes else None,
            keypoint_params=settings("keypoints", library.KeypointParams("xy")) if keypoints else None,
            additional_targets=more,
        )

    def __prepare_scriptable__(self) -> "Albumentations":
        raise cannot_script(self.name, "is Python code, not an nn.Module")

    def __repr__(self) -> str:
        return repr(self.pipeline)


def _target(kind: str, place: int) -> str:
    return f"{kind}_field_{place}" if place else kind


def _as_mask(values: Tensor) -> Any:
    """H×W×N, with at least one plane, in a type that OpenCV takes."""
    planes = values.reshape(values.shape[:-2].numel(), *values.shape[-2:])
    planes = planes if len(planes) else planes.new_zeros(1, *values.shape[-2:])
    narrower = {torch.bool: torch.uint8, torch.int64: torch.int32}.get(values.dtype, values.dtype)
    return np.ascontiguousarray(planes.to(narrower).permute(1, 2, 0).squeeze(2).numpy())


def _from_mask(result: Any, before: Tensor, size: list[int]) -> Tensor:
    planes = torch.as_tensor(np.array(np.asarray(result)))
    if list(planes.shape[:2]) == size and planes.dim() == 3:  # ToTensorV2 may have turned it already
        planes = planes.permute(2, 0, 1)
    planes = planes.reshape(-1, *size)[: before.shape[:-2].numel()]
    return planes.reshape(*before.shape[:-2], *size).to(before.dtype).contiguous()


def _numbered_boxes(boxes: Tensor, size: list[int]) -> Any:
    """Albumentations refuses a box that is empty or overhangs."""
    edges = np.clip(boxes.reshape(-1, 4).float().numpy(), 0, size[::-1] * 2)
    rows = np.column_stack([edges, np.arange(len(edges))]).astype(np.float32)
    return rows[(edges[:, 2:] > edges[:, :2]).all(1)]


def _visible(points: Any, size: list[int]) -> Any:
    return ((points[:, :2] >= 0) & (points[:, :2] < size[::-1])).all(1)


def _numbered_points(keypoints: Tensor, size: list[int]) -> Any:
    points = keypoints.flatten(0, -2).float().numpy()
    rows = np.column_stack([points[:, :2], np.arange(len(points))]).astype(np.float32)
    return rows[_visible(points, size) & (points[:, 2:] != 0).all(1)]


def _placed_points(result: Any, before: Tensor, size: list[int]) -> Tensor:
    """A joint that is gone, or had no label, is at (0, 0) with visibility 0."""
    rows = np.asarray(result, np.float32).reshape(-1, 3)
    rows = rows[_visible(rows, size)]
    numbers, first = np.unique(rows[:, 2].astype(np.int64), return_index=True)  # a mirrored border repeats joints
    old = before.flatten(0, -2).float().numpy()
    points = np.zeros_like(old)
    points[numbers] = np.column_stack([rows[first, :2], old[numbers, 2:]])
    return torch.from_numpy(points).reshape(before.shape)


def _with_objects(fields: dict[str, Any], declared: dict[str, str], kept: Tensor) -> dict[str, Any]:
    def taken(name: Any, values: Any) -> Any:
        if not (isinstance(name, str) and is_per_object(kind_of(name, declared)) and has_entries(values)):
            return values
        return [values[row] for row in kept.tolist()] if isinstance(values, list | tuple) else values[kept.numpy()]

    return {name: taken(name, values) for name, values in fields.items()}
