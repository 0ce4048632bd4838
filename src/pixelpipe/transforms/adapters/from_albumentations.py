"""An Albumentations pipeline runs as it is, but with the sample's annotations and with a seed from its key."""

import random
import sys
from copy import copy, deepcopy
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pixelpipe.errors import PipelineError, call_user_code
from pixelpipe.fields import Sample
from pixelpipe.integrations import albumentations
from pixelpipe.integrations.albumentations_flips import FlipCounter
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.base import RandomTransform, cannot_script
from pixelpipe.transforms.eager.annotations import is_object_field, pick
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.foreign import Foreign, as_array, from_array, name_of
from pixelpipe.transforms.functional.inputs import get_size
from pixelpipe.transforms.mirroring import mirror_keypoints
from pixelpipe.transforms.scripting import Column
from pixelpipe.types import Array

_Targets = tuple[int, int, bool, bool]  # how many images and other rasters, and whether there are boxes and keypoints


def adapted(pipeline: Any) -> "Albumentations | OtherVersion":
    return Albumentations(pipeline) if albumentations.is_checked() else OtherVersion(pipeline)


class OtherVersion(Foreign):
    """A pipeline of a version that has not been checked. It gets the image alone, and makes its own random draws."""

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.refuse(
            f"Albumentations {albumentations.version()}",
            f"use a version from {albumentations.CHECKED}, or call the pipeline yourself in a .map",
        )
        super()._run(canvas, keys)


class Albumentations(RandomTransform):
    """Runs a pipeline. That holds its generators and last parameters, so each call borrows a copy for itself."""

    _unfused = "runs Python code"

    def __init__(self, pipeline: Any) -> None:
        super().__init__()
        self.pipeline = pipeline
        self.name = name_of(pipeline)
        self._idle: dict[_Targets, list[Any]] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_idle": {}}

    def _run(self, canvas: Canvas, keys: Column) -> None:
        fields, images, rasters = dict(canvas.fields), canvas.images(), canvas.rasters.others
        rasters = [name for name in rasters if name not in images]
        boxes, keypoints = canvas.annotations.boxes, canvas.annotations.keypoints
        if canvas.annotations.has_to_original or len(boxes) > 1 or len(keypoints) > 1:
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

        result = self._call((len(images), len(rasters), bool(boxes), bool(keypoints)), given, C.to_int(keys))

        image = result["image"]
        size = list(image.shape[1:] if isinstance(image, Tensor) else image.shape[:2])
        for place, name in enumerate(images):
            fields[name] = from_array(result[_target("image", place)], fields[name])
        for place, name in enumerate(rasters):
            fields[name] = _from_mask(result[_target("mask", place)], fields[name], size)
        for name in keypoints:
            fields[name] = _placed_points(result["keypoints"], fields[name], size)
        for name in boxes:
            moved = torch.tensor(np.asarray(result["bboxes"], np.float32).reshape(-1, 5))
            of_objects = [field for field, values in fields.items() if is_object_field(field, values, canvas.declared)]
            fields |= {field: pick(fields[field], moved[:, 4].long()) for field in of_objects}
            fields[name] = moved[:, :4].contiguous()
        canvas.replace(fields)
        if result["__flipped__"]:
            mirror_keypoints(canvas.annotations)

    def _call(self, targets: _Targets, given: dict[str, Array], key: int) -> Sample:
        idle = self._idle.setdefault(targets, [])
        try:
            pipeline = idle.pop()
        except IndexError:
            pipeline = self._wrapped(*targets)
            pipeline.pixelpipe_flips = FlipCounter(pipeline)
        # Not set_random_seed, which gives every step the same numbers.
        pipeline.set_random_state(np.random.default_rng(key % 2**64), random.Random(key % 2**64))
        result: Sample = call_user_code(pipeline, **given)
        result["__flipped__"] = pipeline.pixelpipe_flips.take()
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

        more = {_target("image", place): "image" for place in range(1, images)}
        more |= {_target("mask", place): "mask" for place in range(1, rasters)}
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


def _as_mask(values: Tensor) -> Array:
    """H×W×N, with at least one plane, in a type that OpenCV takes."""
    planes = values.reshape(values.shape[:-2].numel(), *values.shape[-2:])
    planes = planes if len(planes) else planes.new_zeros(1, *values.shape[-2:])
    narrower = {torch.bool: torch.uint8, torch.int64: torch.int32}.get(values.dtype, values.dtype)
    return np.ascontiguousarray(planes.to(narrower).permute(1, 2, 0).squeeze(2).numpy())


def _from_mask(result: ArrayLike, before: Tensor, size: list[int]) -> Tensor:
    planes = torch.as_tensor(np.array(np.asarray(result)))
    if list(planes.shape[:2]) == size and planes.dim() == 3:  # ToTensorV2 may have turned it already
        planes = planes.permute(2, 0, 1)
    planes = planes.reshape(-1, *size)[: before.shape[:-2].numel()]
    return planes.reshape(*before.shape[:-2], *size).to(before.dtype).contiguous()


def _numbered_boxes(boxes: Tensor, size: list[int]) -> Array:
    """The boxes, each followed by its row. Albumentations refuses one that is empty or overhangs."""
    edges = np.clip(boxes.reshape(-1, 4).float().numpy(), 0, size[::-1] * 2)
    rows = np.column_stack([edges, np.arange(len(edges))]).astype(np.float32)
    return rows.compress((edges[:, 2:] > edges[:, :2]).all(1), axis=0)


def _visible(points: Array, size: list[int]) -> Array:
    x, y = points[:, 0], points[:, 1]
    return (x >= 0) & (x < size[1]) & (y >= 0) & (y < size[0])


def _numbered_points(keypoints: Tensor, size: list[int]) -> Array:
    points = keypoints.flatten(0, -2).float().numpy()
    rows = np.column_stack([points[:, :2], np.arange(len(points))]).astype(np.float32)
    return rows.compress(_visible(points, size) & (points[:, 2:] != 0).all(1), axis=0)


def _placed_points(result: ArrayLike, before: Tensor, size: list[int]) -> Tensor:
    """A joint that is gone, or had no label, is at (0, 0) with visibility 0."""
    rows = np.asarray(result, np.float32).reshape(-1, 3)
    rows = rows[_visible(rows, size)]
    numbers, first = np.unique(rows[:, 2].astype(np.int64), return_index=True)  # a mirrored border repeats joints
    old = before.flatten(0, -2).float().numpy()
    points = np.zeros_like(old)
    points[numbers] = np.column_stack([rows[first, :2], old[numbers, 2:]])
    return torch.from_numpy(points).reshape(before.shape)
