"""The forms in which eager code takes its input: an image, a sample, or an image and its target."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from pixelpipe.fields import is_spatial_field
from pixelpipe.transforms.eager.canvas import Canvas


def as_tensor(name: str, value: Any) -> torch.Tensor:
    """A spatial field as a plain tensor."""
    if type(value) is torch.Tensor:
        return value
    if isinstance(value, torch.Tensor):
        box_format = getattr(getattr(value, "format", None), "name", "XYXY")
        if box_format != "XYXY":
            raise ValueError(f"{name} are {box_format}, but must be XYXY: use functional.convert_bounding_box_format")
        return value.as_subclass(torch.Tensor) if type(value).__name__ in _FIELD_OF_TYPE else value
    if isinstance(value, (list, tuple)) and any(isinstance(item, torch.Tensor) for item in value):
        raise TypeError(f"{name} is a list of tensors, as in a batch: transform samples that have {name} one by one")
    if not isinstance(value, (np.ndarray, Image.Image, list, tuple)):
        raise TypeError(f"{name} must be a tensor, but is a {type(value).__name__}: decode it first, or rename it")
    return torch.from_numpy(np.array(value))


_FIELD_OF_TYPE = {"Mask": "segmentation", "BoundingBoxes": "boxes", "KeyPoints": "keypoints"}  # torchvision's types


def open_sample(sample: Mapping[str, Any]) -> Canvas:
    if "image" not in sample:
        raise KeyError(
            f"a transform needs an 'image' field, but the sample has {list(sample)}: "
            "name one so, as in .rename(image='jpg;png')"
        )
    fields = {
        name: as_tensor(name, value) if isinstance(name, str) and is_spatial_field(name) else value
        for name, value in sample.items()
    }
    return Canvas(sample["image"], fields)


def pack(image: Any, target: Any) -> dict[str, Any]:
    """torchvision's `(image, target)` as a sample."""
    if isinstance(target, Mapping):
        return {**target, "image": image}
    if isinstance(target, Image.Image):
        return {"image": image, "segmentation": target}
    return {"image": image, _FIELD_OF_TYPE.get(type(target).__name__, "label"): target}


def unpack(sample: dict[str, Any], target: Any) -> tuple[Any, Any]:
    if "image" not in sample:
        raise TypeError("T.Views makes several images, so call it with a sample (a dict), not an image and a target")
    image = sample.pop("image")
    return image, sample if isinstance(target, Mapping) else next(iter(sample.values()))
