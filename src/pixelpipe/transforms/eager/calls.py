"""Turns the arguments of a call such as `t(image, target)` or `t(image, mask, boxes)` into a sample, and back."""

from collections.abc import Mapping
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from pixelpipe.fields import Sample
from pixelpipe.transforms.eager.annotations import has_entries
from pixelpipe.transforms.eager.samples import kind_of_type, kinds_by_type, wrapped_like


class ArgumentTuple(tuple[object, ...]):
    """Three or more arguments of one call, on their way through `forward` as one."""


def as_arguments(inpt: object) -> tuple[object, ...] | None:
    """The arguments that a lone input stands for, unless it is an image, several crops of one, or a sample."""
    if isinstance(inpt, (tuple, list)):
        typed = any(kind_of_type(type(item)) or isinstance(item, Mapping) for item in inpt)
        return tuple(inpt) if typed or len(inpt) == 2 or isinstance(inpt, ArgumentTuple) else None
    return None if kind_of_type(type(inpt)) in (None, "image") else (inpt,)


class PackedArguments:
    """The arguments as one sample. Each is named for its kind if that name is free."""

    def __init__(self, inputs: tuple[Any, ...]) -> None:
        self._inputs = inputs
        self.sample: Sample = {}
        self.declared: dict[str, str] = {}
        for item in inputs:
            if isinstance(item, Mapping):
                self.sample.update(item)
        if len(self.sample) < sum(len(item) for item in inputs if isinstance(item, Mapping)):
            raise ValueError("two dicts in one call have a field of the same name: rename one")
        kinds = [kind_of_type(type(item)) for item in inputs]
        self.typed = any(kinds)
        if not (kinds[0] or isinstance(inputs[0], Mapping)):
            kinds[0] = "image"
        self._names = [self._add(place, kind, kinds) for place, kind in enumerate(kinds)]
        if "image" not in self.sample and "image" not in kinds_by_type(self.sample, {}).values():
            self._add_blank_image()

    def _add(self, place: int, kind: str | None, kinds: list[str | None]) -> str | None:
        """Adds an argument that is not a dict to the sample, and returns its name there."""
        item = self._inputs[place]
        if isinstance(item, Mapping):
            return None
        boxes = self._inputs[kinds.index("boxes")] if "boxes" in kinds else self.sample.get("boxes")
        per_object = boxes is not None and has_entries(item) and len(item) == len(boxes)
        if kind is None and isinstance(item, Image.Image):
            kind = "segmentation" if len(item.getbands()) == 1 and "image" in self.sample else "image"
        elif kind is None and "image" not in kinds and "image" not in self.sample and getattr(item, "ndim", 0) > 2:
            kind = "image"
        elif kind == "segmentation" and per_object and item.dim() == 3:
            kind = "masks"
        elif kind is None and per_object and getattr(item, "ndim", 1) == 1:
            kind = "object"
        name = "labels" if kind == "object" else kind or "label"
        if name in self.sample:
            name = f"argument {place + 1}"
            self.declared.update({name: kind} if kind else {})
        self.sample[name] = item
        return name

    def _add_blank_image(self) -> None:
        """Masks or boxes alone move as they would beside an image."""
        for value in self.sample.values():
            if kind_of_type(type(value)):
                size = getattr(value, "canvas_size", value.shape[-2:])
                self.sample["image"] = torch.zeros(3, *size, dtype=torch.uint8)
                return

    def results(self, sample: Sample, wraps: bool) -> tuple[object, ...]:
        """Takes the transformed sample apart into a value for each argument."""
        if "image" in self.sample and "image" not in sample:
            raise TypeError("T.Views makes several images, so call it with a sample (a dict), not with several values")
        image = sample.get("image")
        size = list(image.shape[-2:] if isinstance(image, Tensor) else getattr(image, "size", ())[::-1])
        results: list[object] = []
        for item, name in zip(self._inputs, self._names, strict=True):
            if name is None:  # a dict also takes the fields that a transform has added
                results.append({key: sample[key] for key in sample if key in item or key not in self.sample})
            else:
                results.append(wrapped_like(item, sample[name], size) if wraps else sample[name])
        return tuple(results)
