"""Transforms of a whole batch, which mix each image and its label with the one before it."""

import math
from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor

from pixelpipe.fields import Sample
from pixelpipe.transforms import arguments, draws
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.base import NO_KERNEL, RandomTransform, cannot_script
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import convert, geometry, inputs
from pixelpipe.transforms.functional.dtypes import as_float, rounded_like
from pixelpipe.transforms.scripting import Column


class Mixing(RandomTransform):
    _unfused = NO_KERNEL
    _added: ClassVar[dict[str, object]] = {"label_smoothing": 0.0, "p": 1.0}

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        labels_getter: str | Callable[[Sample], object] = "default",
        label_smoothing: float = 0.0,
        p: float = 1.0,
    ) -> None:
        super().__init__()
        self.label_smoothing = arguments.number("label_smoothing", label_smoothing, 0, 1)
        self.p = arguments.probability(p)
        self.alpha = arguments.positive("alpha", alpha)
        self.num_classes = None if num_classes is None else arguments.integer("num_classes", num_classes, 1)
        if not (isinstance(labels_getter, str) or callable(labels_getter)):
            raise TypeError(f"labels_getter must be a field's name or a callable, but is {labels_getter!r}")
        self.labels_getter = labels_getter

    def _mix(self, images: Tensor, scale: int, share: float, keys: Column) -> tuple[Tensor, float]:
        """The mixed images, and the share of each that really is its own. They are `scale` times the first's size."""
        raise NotImplementedError

    def _label_field(self, fields: dict[str, Tensor]) -> str:
        if isinstance(self.labels_getter, str):
            for name in ["label", "labels"] if self.labels_getter == "default" else [self.labels_getter]:
                if name in fields:
                    return name
        else:
            labels = self.labels_getter(fields)
            for name in fields:
                if fields[name] is labels:
                    return name
        raise ValueError(
            f"MixUp and CutMix found no labels among {list(fields.keys())}: "
            "pass a batch with a 'label' field, or images and labels, or name the field in labels_getter"
        )

    def _one_hot(self, labels: Tensor, count: int) -> Tensor:
        if labels.dim() not in [1, 2] or len(labels) != count:
            raise ValueError(f"{count} images need labels of shape N or N×classes, but got {list(labels.shape)}")
        classes: int | None = self.num_classes
        if labels.dim() == 2:
            if classes is not None and labels.shape[1] != classes:
                raise ValueError(f"the labels have {labels.shape[1]} columns, but num_classes is {classes}")
            return labels if labels.is_floating_point() else labels.float()
        if classes is None:
            raise ValueError("MixUp and CutMix need num_classes, unless the labels are N×classes already")
        # On a GPU this check would wait for the device, and one_hot has its own there.
        if labels.is_cpu and bool(((labels < 0) | (labels >= classes)).any()):
            raise ValueError(
                f"labels run from {int(labels.min())} to {int(labels.max())}, but num_classes is {classes}"
            )
        return torch.nn.functional.one_hot(labels.long(), classes).float()

    def _labels(self, canvas: Canvas) -> tuple[str, Tensor]:
        """Checks the batch, and gives the name of its labels and those as N×classes floats."""
        canvas.refuse("Mixing images", "drop that field first", True)
        canvas.check()
        images, fields = convert.to_image(canvas.image), canvas.fields
        if images.dim() < 4:
            raise ValueError(
                f"MixUp and CutMix take a batch, N×C×H×W, but the shape is {list(images.shape)}: "
                "pass them as Loader(batch_transform=...)"
            )
        name = self._label_field(fields)
        return name, self._one_hot(torch.as_tensor(fields[name]), len(images))

    def _run(self, canvas: Canvas, keys: Column) -> None:
        fields = canvas.fields
        name, labels = self._labels(canvas)
        if C.to_float(draws.uniform(keys, 3)) < self.p:
            share = drawn = draws.dirichlet(draws.child(keys, 0), self.alpha, 2)[0]
            for field in canvas.images():
                mixed, share = self._mix(convert.to_image(fields[field]), canvas.rasters.scale(field), drawn, keys)
                fields[field] = mixed
            labels = labels * share + labels.roll(1, 0) * (1 - share)
        fields[name] = labels * (1 - self.label_smoothing) + self.label_smoothing / labels.shape[1]

    def __prepare_scriptable__(self) -> "Mixing":
        if callable(self.labels_getter):
            raise cannot_script("A labels_getter that is not a field's name", "is Python code")
        return self


class MixUp(Mixing):
    """Blends each image of a batch, and its label, with the one before it. Labels become N×`num_classes` floats.

    Args:
        alpha: an image's own share is drawn from Beta(alpha, alpha), once for the batch.
        num_classes: needed unless the labels are N×classes already.
        labels_getter: the name of the labels' field, or a function that picks them from the batch's dict.
        label_smoothing: the share of each label that is spread evenly over all classes.
        p: the probability that a batch is mixed. If it is not, its labels are still smoothed floats.
    """

    def _mix(self, images: Tensor, scale: int, share: float, keys: Column) -> tuple[Tensor, float]:
        values = as_float(images)
        return rounded_like(values.roll(1, 0).lerp_(values, share), images), share


class CutMix(Mixing):
    """Pastes into each image of a batch a rectangle from the one before it, and blends their labels by area.

    The arguments are those of `MixUp`.
    """

    def _mix(self, images: Tensor, scale: int, share: float, keys: Column) -> tuple[Tensor, float]:
        height, width = [side // scale for side in inputs.get_size(images)]
        y, x = C.to_floats(draws.uniforms(keys, 2, 1))
        row, column, reach = int(y * height), int(x * width), math.sqrt(1 - share) / 2
        top, bottom = max(row - int(reach * height), 0), min(row + int(reach * height), height)
        left, right = max(column - int(reach * width), 0), min(column + int(reach * width), width)
        patch = images[..., top * scale : bottom * scale, left * scale : right * scale].roll(1, 0)
        mixed = geometry.erase(images, top * scale, left * scale, patch.shape[-2], patch.shape[-1], patch)
        return mixed, 1 - (bottom - top) * (right - left) / (height * width)
