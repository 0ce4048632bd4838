"""Other people's code among the transforms."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from pixelpipe.transforms.aliases import Column, Picture, is_scripting
from pixelpipe.transforms.base import RandomTransform, Transform, cannot_script
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import convert


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _call(function: Callable[..., Any], image: Any) -> Any:
    if not any(kind.__module__.startswith("albumentations.") for kind in type(function).__mro__):
        return function(image)
    # Albumentations takes an H×W×C array by keyword, and returns a dict.
    array = image.permute(1, 2, 0).numpy() if isinstance(image, torch.Tensor) else image
    result = function(image=np.array(array, order="C"))["image"]
    if isinstance(image, Image.Image) and result.dtype == np.uint8:
        return convert.to_pil_image(result)
    return result if isinstance(image, np.ndarray) else convert.to_image(result)


class Foreign(Transform):
    """A callable that gets the image alone, and so is refused where the image has annotations."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function
        self.name = name_of(function)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.annotations.refuse(
            f"{self.name} is not one of pixelpipe's transforms, so it",
            "wrap it in T.Lambda if it moves no pixel, or give it the whole sample with .map",
        )
        image: Picture = canvas.image
        canvas.image = self.function(image) if is_scripting() else _call(self.function, image)

    def __prepare_scriptable__(self) -> "Foreign":
        if not isinstance(self.function, nn.Module):
            raise cannot_script(self.name, "is Python code, not an nn.Module")
        return self

    def __repr__(self) -> str:
        return repr(self.function)


class Scripted(RandomTransform):
    """A transform that was scripted already: it still moves annotations, and takes a key."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module

    def _run(self, canvas: Canvas, keys: Column) -> None:
        sample = canvas.sample()
        tensors: dict[str, Picture] = {}
        for name, value in sample.items():
            if isinstance(value, torch.Tensor):
                tensors[name] = value
        result = self.module.forward_sample(tensors, int(torch.as_tensor(keys).item()))
        if "image" in result:
            canvas.image = result["image"]
            sample.update(result)
        else:
            canvas.views = result


class Lambda(Transform):
    """Calls `lambd` on the image, if it is of one of `types`, and vouches that no pixel moves.

    So, unlike a bare callable, it may be used on samples with boxes or masks, which it leaves as they are.
    """

    def __init__(self, lambd: Callable[..., Any], *types: type) -> None:
        super().__init__()
        if not callable(lambd):
            raise TypeError(f"lambd must be callable, but is {lambd!r}")
        self.lambd = lambd
        # A sample's image is a plain tensor where torchvision's is an Image.
        self.types = tuple(
            torch.Tensor if kind.__name__ == "Image" and issubclass(kind, torch.Tensor) else kind for kind in types
        )

    def _run(self, canvas: Canvas, keys: Column) -> None:
        if isinstance(canvas.image, self.types or object):
            canvas.image = _call(self.lambd, canvas.image)

    def __prepare_scriptable__(self) -> "Lambda":
        raise cannot_script("T.Lambda", "wraps Python code")

    def extra_repr(self) -> str:
        return ", ".join(map(name_of, [self.lambd, *self.types]))
