"""Runs Albumentations' own code, with the sample's annotations and with a seed from its key.

`albumentations/` converts pipelines, and comes here for what it cannot convert.
"""

import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy, deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pixelpipe.errors import PipelineError, call_user_code
from pixelpipe.fields import Sample, kind_of
from pixelpipe.integrations import albumentations
from pixelpipe.integrations.albumentations_flips import FlipCounter
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.base import RandomTransform, cannot_script
from pixelpipe.transforms.eager.annotations import is_object_field, pick
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.eager.samples import as_tensors
from pixelpipe.transforms.foreign import Foreign, as_array, from_array, name_of
from pixelpipe.transforms.functional.inputs import get_size
from pixelpipe.transforms.mirroring import mirror_keypoints
from pixelpipe.transforms.scripting import Column
from pixelpipe.types import Array

_KINDS = {"image": "image", "mask": "segmentation", "masks": "masks", "bboxes": "boxes", "keypoints": "keypoints"}


class Targets(NamedTuple):
    """How many of each of Albumentations' targets a sample has."""

    image: int
    mask: int = 0
    bboxes: int = 0
    keypoints: int = 0


_Run = Callable[[Targets, Sample], tuple[Sample, bool]]  # gives the result, and whether it is a mirror image


class OtherVersion(Foreign):
    """A pipeline of a version that has not been checked. It gets the image alone, and makes its own random draws."""

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.refuse(
            f"Albumentations {albumentations.version()}",
            f"use a version from {albumentations.CHECKED}, or call the pipeline yourself in a .map",
        )
        super()._run(canvas, keys)


class Albumentations(RandomTransform):
    """Runs a whole pipeline as it is."""

    _unfused = "runs Python code"

    def __init__(self, pipeline: Any) -> None:
        super().__init__()
        self.pipeline = pipeline
        self.name = name_of(pipeline)
        self._idle: dict[Targets, list[Any]] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_idle": {}}

    def _run(self, canvas: Canvas, keys: Column) -> None:
        def run(targets: Targets, given: Sample) -> tuple[Sample, bool]:
            with borrowed(self._idle, self.pipeline, [self.pipeline], targets) as pipeline:
                pipeline.set_random_state(*generators(C.to_int(keys)))
                return call_user_code(pipeline, **given), pipeline.pixelpipe_flips.take()

        declare_additional(canvas, self.pipeline)
        call_on_sample(canvas, run, self.pipeline)

    def __prepare_scriptable__(self) -> "Albumentations":
        raise cannot_script(self.name, "is Python code, not an nn.Module")

    def __repr__(self) -> str:
        return repr(self.pipeline)


def additional_kinds(pipeline: Any) -> dict[str, str]:
    """The kinds of the fields that its `additional_targets` name."""
    named = getattr(pipeline, "_additional_targets", {})
    return {name: _KINDS[target] for name, target in named.items() if target in _KINDS}


def declare_additional(canvas: Canvas, pipeline: Any) -> None:
    """Declares its `additional_kinds` in a direct call, unless an earlier step has moved the image without them."""
    named = additional_kinds(pipeline).items()
    new = {name: kind for name, kind in named if name not in canvas.declared and kind_of(name, {}) == "value"}
    if new and not canvas.rasters.size_before:
        canvas.declared = canvas.declared | new
        canvas.replace(as_tensors(canvas.fields, canvas.declared))


def generators(key: int) -> tuple[np.random.Generator, random.Random]:
    """Seeds the arguments of `set_random_state`. `set_random_seed` would give every step the same numbers."""
    return np.random.default_rng(key % 2**64), random.Random(key % 2**64)


@contextmanager
def borrowed(idle: dict[Targets, list[Any]], pipeline: Any, members: list[Any], targets: Targets) -> Iterator[Any]:
    """Lends a `Compose` of copies of `members`, which joins the `idle` ones afterwards.

    Transforms hold their generators and last parameters, so threads cannot share them. The `Compose` takes our formats,
    whichever `pipeline` was built for, and keeps its rules for dropping objects.
    """
    try:
        compose = idle.setdefault(targets, []).pop()
    except IndexError:
        library = sys.modules["albumentations"]
        own = {name: processor.params for name, processor in getattr(pipeline, "processors", {}).items()}

        def settings(name: str, default: Any) -> Any:
            chosen = copy(own.get(name, default))
            chosen.format, chosen.label_fields = default.format, None
            return chosen

        compose = library.Compose(
            deepcopy(members),
            bbox_params=settings("bboxes", library.BboxParams("pascal_voc")) if targets.bboxes else None,
            keypoint_params=settings("keypoints", library.KeypointParams("xy")) if targets.keypoints else None,
            additional_targets={
                _target(kind, place): kind for kind, count in targets._asdict().items() for place in range(1, count)
            },
        )
        compose.pixelpipe_flips = FlipCounter(compose)
    yield compose
    idle[targets].append(compose)


def call_on_images(canvas: Canvas, run: _Run) -> None:
    """Gives `run` only the images, and keeps its results uncopied. It must move no pixel, nor end the pipeline."""
    images = _numbered("image", canvas.images())
    result, _ = run(Targets(len(images)), {target: as_array(canvas.fields[name]) for target, name in images.items()})
    for target, name in images.items():
        canvas.fields[name] = from_array(result[target], canvas.fields[name], copies=False)


def call_on_sample(canvas: Canvas, run: _Run, pipeline: Any, is_first: bool = True, is_last: bool = True) -> None:
    """Moves a sample by `run`, which is all of `pipeline` or a part of it.

    Between parts, a lost keypoint is NaN, and one that is not lost may lie outside the image.
    """
    fields, images = dict(canvas.fields), _numbered("image", canvas.images())
    rasters = _numbered("mask", [name for name in canvas.rasters.others if name not in images.values()])
    boxes, keypoints = (
        _numbered("bboxes", canvas.annotations.boxes),
        _numbered("keypoints", canvas.annotations.keypoints),
    )
    if canvas.annotations.has_to_original:
        raise PipelineError("Albumentations' own code gives no to_original: use only transforms that T.convert takes")
    for name in canvas.annotations.boxes[1:]:
        if name not in additional_kinds(pipeline):
            raise PipelineError(
                f"Albumentations drops each field's boxes apart: if that suits {name}, add it to additional_targets"
            )
    size = get_size(canvas.image) if not isinstance(canvas.image, np.ndarray) else list(canvas.image.shape[:2])
    rules = getattr(getattr(pipeline, "processors", {}).get("keypoints"), "params", None)
    only_inside = is_first or getattr(rules, "remove_invisible", True)
    given = {target: as_array(fields[name]) for target, name in images.items()}
    given |= {target: _as_mask(fields[name]) for target, name in rasters.items()}
    given |= {target: _numbered_boxes(fields[name], size) for target, name in boxes.items()}
    given |= {target: _numbered_points(fields[name], size, only_inside) for target, name in keypoints.items()}

    result, is_mirrored = run(Targets(len(images), len(rasters), len(boxes), len(keypoints)), given)

    image = result["image"]
    size = list(image.shape[1:] if isinstance(image, Tensor) else image.shape[:2])
    fields |= {name: from_array(result[target], fields[name], copies=is_last) for target, name in images.items()}
    fields |= {name: _from_mask(result[target], fields[name], size) for target, name in rasters.items()}
    fields |= {name: _placed_points(result[target], fields[name], size, is_last) for target, name in keypoints.items()}
    moved = {
        name: torch.tensor(np.asarray(result[target], np.float32).reshape(-1, 5)) for target, name in boxes.items()
    }
    for name in canvas.annotations.boxes[:1]:
        apart = [
            *moved,
            *(field for field in canvas.annotations.keypoints[1:] if len(fields[field]) != len(fields[name])),
        ]
        for field, values in fields.items():
            if field not in apart and is_object_field(field, values, canvas.declared):
                fields[field] = pick(values, moved[name][:, 4].long())
    canvas.replace(fields | {name: rows[:, :4].contiguous() for name, rows in moved.items()})
    if is_mirrored:
        mirror_keypoints(canvas.annotations)


def _numbered(kind: str, names: Sequence[str]) -> dict[str, str]:
    return {_target(kind, place): name for place, name in enumerate(names)}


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


def _numbered_points(keypoints: Tensor, size: list[int], only_inside: bool) -> Array:
    points = keypoints.flatten(0, -2).float().numpy()
    rows = np.column_stack([points[:, :2], np.arange(len(points))]).astype(np.float32)
    found = _visible(points, size) if only_inside else ~np.isnan(points[:, 0])
    return rows.compress(found & (points[:, 2:] != 0).all(1), axis=0)


def _placed_points(result: ArrayLike, before: Tensor, size: list[int], is_last: bool) -> Tensor:
    """In the end, a joint that is gone, or had no label, is at (0, 0) with visibility 0."""
    rows = np.asarray(result, np.float32).reshape(-1, 3)
    rows = rows[_visible(rows, size)] if is_last else rows
    numbers, first = np.unique(rows[:, 2].astype(np.int64), return_index=True)  # a mirrored border repeats joints
    old = before.flatten(0, -2).float().numpy()
    points = np.full_like(old, 0 if is_last else np.nan)
    points[numbers] = np.column_stack([rows[first, :2], old[numbers, 2:]])
    return torch.from_numpy(points).reshape(before.shape)
