"""Transforms that wrap a user's or another library's code."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from pixelpipe.errors import PipelineError, SampleTypeError, TransformError, add_note, call_user_code
from pixelpipe.fields import Sample, kind_of
from pixelpipe.image import _core
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.adapters.recognition import descends_from
from pixelpipe.transforms.base import RandomTransform, Transform, cannot_script, declaring
from pixelpipe.transforms.eager.annotations import VISIBLE
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.eager.samples import as_tensors
from pixelpipe.transforms.functional import convert
from pixelpipe.transforms.scripting import Column, Picture, is_scripting
from pixelpipe.types import Array

_PYTHON = "runs Python code"


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def as_array(image: Picture) -> Array:
    """An H×W×C copy, as Albumentations takes it."""
    if not isinstance(image, torch.Tensor):
        return np.array(image, order="C")
    planes = image.numpy()
    pixels = planes.transpose(1, 2, 0)
    if planes.dtype != np.uint8 or not planes.size or len(planes) > 4 or planes.strides[2] != 1:
        return np.array(pixels, order="C")
    interleaved = np.empty(pixels.shape, np.uint8)
    _core.interleave(planes, interleaved)  # which is many times faster than NumPy's copy
    return interleaved


def from_array(result: Picture, before: Picture, copies: bool = True) -> Picture:
    """What Albumentations made of an image, in the form that the image had. Unless it `copies`, a tensor is a view."""
    if isinstance(before, Image.Image) and result.dtype == np.uint8:
        return convert.to_pil_image(result)
    if isinstance(before, np.ndarray):
        return result
    if not copies and isinstance(result, np.ndarray) and result.ndim == 3 and result.flags.carray:
        return torch.from_numpy(result.transpose(2, 0, 1))
    return convert.to_image(result)


def _call(function: Callable[..., Picture], image: Picture) -> Picture:
    if descends_from("albumentations", function):
        return from_array(call_user_code(function, image=as_array(image))["image"], image)
    return call_user_code(function, image)


class Foreign(Transform):
    """A callable that gets the image alone, and so is refused where the image has annotations."""

    _unfused = _PYTHON

    def __init__(self, function: Callable[..., Picture]) -> None:
        super().__init__()
        self.function = function
        self.name = name_of(function)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.refuse(
            f"{self.name} is not one of pixelpipe's transforms, so it",
            "wrap it in T.Lambda if it moves no pixel, or give it the whole sample with T.SampleLambda",
        )
        image: Picture = canvas.image
        canvas.image = self.function(image) if is_scripting() else self._call_on(image)

    def _call_on(self, image: Picture) -> Picture:
        return _call(self.function, image)

    def __prepare_scriptable__(self) -> "Foreign":
        if not isinstance(self.function, nn.Module):
            raise cannot_script(self.name, "is Python code, not an nn.Module")
        return self

    def __repr__(self) -> str:
        return repr(self.function)


class ForeignOnPillow(Foreign):
    """A callable in a chain that was written for PIL images. It gets one in place of a uint8 tensor."""

    def _call_on(self, image: Picture) -> Picture:
        if not all(map(_fits_pillow, image if isinstance(image, tuple) else [image])):
            return _call(self.function, image)
        try:
            return _each(_from_pillow, _call(self.function, _each(convert.to_pil_image, image)))
        except (TypeError, AttributeError) as error:
            add_note(error, f"{self.name} got a PIL image: if it takes a tensor, build its chain with T.Compose")
            raise


class OnPillow(ForeignOnPillow):
    """Only in transforms that 0.2.0 saved, which do not record whether their callable takes a PIL image or a tensor."""

    def _call_on(self, image: Picture) -> Picture:
        try:
            return super()._call_on(image)
        except (TypeError, AttributeError):
            return _call(self.function, image)


def _fits_pillow(image: object) -> bool:
    if not isinstance(image, torch.Tensor):
        return False
    return image.dtype == torch.uint8 and image.is_cpu and image.dim() == 3 and len(image) in (1, 3)


def _each(function: Callable[[Picture], Picture], images: Picture) -> Picture:
    return tuple(map(function, images)) if type(images) is tuple else function(images)


def _from_pillow(image: Picture) -> Picture:
    return convert.to_image(image) if isinstance(image, Image.Image) and image.mode in ("L", "RGB") else image


class Scripted(RandomTransform):
    """A transform that was scripted already: it still moves annotations, and takes a key."""

    _unfused = "was scripted already"

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module

    def _run(self, canvas: Canvas, keys: Column) -> None:
        fields, tensors = canvas.fields.copy(), canvas.fields.copy()
        for name, value in canvas.fields.items():
            if isinstance(value, torch.Tensor):
                del fields[name]
            else:
                del tensors[name]
        seed = C.to_int(keys)
        if hasattr(self.module, "_forward_declared"):
            kinds = self.module._declared()
            kinds.update(canvas.declared)
            fields.update(self.module._forward_declared(tensors, seed, kinds))
        else:  # as version 0.1 saved it, with no declared kinds
            for name in canvas.moving():
                if name == "to_original" or kind_of(name, canvas.declared) != kind_of(name, {"": ""}):
                    raise PipelineError(f"a transform that version 0.1 scripted cannot move {name}: script it again")
            fields.update(self.module.forward_sample(tensors, seed))
        canvas.has_views = canvas.images()[0] not in fields
        canvas.replace(fields)


class Subclassed(RandomTransform):
    """A user's subclass with a `forward_sample` of its own."""

    _unfused = "has a forward_sample of its own"

    def __init__(self, module: Transform) -> None:
        super().__init__()
        self.module = module
        self.name = name_of(module)

    def _declared(self) -> dict[str, str]:
        return self.module._declared()

    def _run(self, canvas: Canvas, keys: Column) -> None:
        seed = C.to_int(keys)
        if is_scripting():
            fields = self.module.forward_sample(canvas.fields.copy(), seed)
        else:
            with declaring(canvas.declared):
                fields = call_user_code(self.module.forward_sample, canvas.fields.copy(), seed)
            fields = as_tensors(fields, canvas.declared)
        canvas.has_views = canvas.images()[0] not in fields
        canvas.replace(fields)

    def __repr__(self) -> str:
        return repr(self.module)


class SampleLambda(RandomTransform):
    """Calls `fn(sample, generator)`, which returns the new sample: a transform of your own that may move annotations.

    Draw random numbers from `generator`, a `torch.Generator` that is keyed like any other transform. `fn` gets a copy
    of the dict, but must not change its tensors in place. If it moves pixels, it must move the other fields too.
    """

    _unfused = _PYTHON

    def __init__(self, fn: Callable[[Sample, torch.Generator], Mapping[str, object]]) -> None:
        super().__init__()
        if not callable(fn):
            raise TypeError(f"fn must be a function of a sample and a generator, but is {fn!r}")
        self.fn = fn

    def _run(self, canvas: Canvas, keys: Column) -> None:
        sample = canvas.fields.copy()
        visible, record, size = sample.pop(VISIBLE, None), sample.get("to_original"), canvas.rasters.size()
        with declaring(canvas.declared):
            generator = torch.Generator().manual_seed(C.to_int(keys))
            result = call_user_code(self.fn, sample, generator)
        if not (isinstance(result, Mapping) and canvas.images()[0] in result):
            found = f"only {list(result)}" if isinstance(result, Mapping) else f"a {type(result).__name__}"
            raise SampleTypeError(
                f"{name_of(self.fn)} must return the sample, as a dict with its image, but gave {found}"
            )
        canvas.replace(as_tensors(result, canvas.declared))
        if visible is not None and len(visible) == len(canvas.fields.get(VISIBLE, ())):
            canvas.fields[VISIBLE] = visible
        if record is not None and record is result.get("to_original") and canvas.rasters.size() != size:
            raise TransformError(f"{name_of(self.fn)} changed the image's size, so it must also update to_original")

    def __prepare_scriptable__(self) -> "SampleLambda":
        raise cannot_script("T.SampleLambda", "wraps Python code")

    def extra_repr(self) -> str:
        return f"fn={name_of(self.fn)}"


class Lambda(Transform):
    """Calls `lambd` on each image, if it is of one of `types`, and vouches that no pixel moves.

    So, unlike a bare callable, it may be used on samples with boxes or masks, which it leaves as they are.
    """

    _unfused = _PYTHON

    def __init__(self, lambd: Callable[..., Picture], *types: type) -> None:
        super().__init__()
        if not callable(lambd):
            raise TypeError(f"lambd must be callable, but is {lambd!r}")
        self.lambd = lambd
        # A sample's image is a plain tensor where torchvision's is an Image.
        self.types = tuple(
            torch.Tensor if kind.__name__ == "Image" and issubclass(kind, torch.Tensor) else kind for kind in types
        )

    def _run(self, canvas: Canvas, keys: Column) -> None:
        for name in canvas.images():
            if isinstance(canvas.fields[name], self.types or object):
                canvas.fields[name] = _call(self.lambd, canvas.fields[name])

    def __prepare_scriptable__(self) -> "Lambda":
        raise cannot_script("T.Lambda", "wraps Python code")

    def extra_repr(self) -> str:
        return ", ".join(map(name_of, [self.lambd, *self.types]))
