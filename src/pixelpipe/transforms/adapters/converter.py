"""Converts other libraries' transforms, and all that they hold, to ours.

torchvision's v1 and timm work on PIL images until their `ToTensor`, where a pipe has uint8 tensors from the start. So
the steps before it are told to act as Pillow does, and foreign code among them is handed a PIL image.
"""

import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

from torch import nn

from pixelpipe.transforms.adapters import from_timm, from_torchvision, from_transformers
from pixelpipe.transforms.adapters.albumentations import pipeline
from pixelpipe.transforms.adapters.recognition import ContainerSpec, NoCounterpart, descends_from, name_in
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.convert import ToDtype, ToPILImage
from pixelpipe.transforms.foreign import Foreign, ForeignOnPillow, name_of
from pixelpipe.transforms.interpolation import as_in_pillow
from pixelpipe.transforms.resizing import Resizing
from pixelpipe.transforms.warp import ElasticTransform, Warping

_FROM_PILLOW = ("ToTensor", "PILToTensor", "MaybeToTensor", "MaybePILToTensor")
_ON_TENSORS = ("ToImage", "ToPILImage", "ConvertImageDtype", "ToDtype", "Normalize", "RandomErasing")
_MAKE_TUPLES = ("FiveCrop", "TenCrop")  # ours stack their crops in a chain


class Converter:
    """Gives a `Transform` or a `ContainerSpec` for each object that belongs to a library, and any other as it is.

    Afterwards `unconverted` names the parts that have no counterpart. Those whose result would change its form are
    converted only `on_request`. `in_dataset`, the steps get a PIL image where a pipe has a tensor. In the methods,
    `inner` says that the object stands in a library's container, and `pillow` that it may get a PIL image there.
    """

    def __init__(self, on_request: bool, in_dataset: bool = False) -> None:
        self.in_dataset = in_dataset
        self.on_request = on_request
        self.unconverted: list[str] = []

    def convert_all(
        self, members: Sequence[object], ordered: bool, inner: bool = False, pillow: bool = False
    ) -> list[object]:
        """Converts a container's members. Those before the first that takes or makes a tensor may get PIL images."""
        firsts = [_first_conversion(member) for member in members]
        end = next((place for place, first in enumerate(firsts) if first is not None), len(firsts))
        certain = ordered and end < len(firsts) and _name(firsts[end]) in _FROM_PILLOW and _takes_pillow(firsts[end])
        pillow = certain or (pillow and "ToPILImage" not in map(_name, firsts[end : end + 1]))
        # A chain that holds the conversion starts with PIL images too.
        stop = end + (end < len(firsts) and firsts[end] is not members[end])
        found = [self.convert(member, inner, pillow and place < stop) for place, member in enumerate(members)]
        return [acting_as_pillow(step) if certain and place < end else step for place, step in enumerate(found)]

    def convert(self, original: object, inner: bool = False, pillow: bool = False) -> object:
        if hasattr(original, "forward_sample") or isinstance(original, type) or not callable(original):
            return original
        if descends_from("albumentations", original):
            adapted, unconverted = pipeline.adapted(deepcopy(original) if self.on_request else original)
            self.unconverted += unconverted if self.on_request else []  # in a pipe they cost only their own time
            return adapted
        is_v1_chain = name_in("torchvision.transforms", original) == "Compose" and _takes_pillow(original)
        pillow = pillow or (not inner and (is_v1_chain or descends_from("timm", original)))
        try:
            found = self._counterpart(original, inner)
        except (NoCounterpart, AttributeError, KeyError, TypeError, ValueError) as error:  # as from another version
            return self._run_as_it_is(original, f" ({error})", pillow)
        if isinstance(found, ContainerSpec):
            inner = inner or not isinstance(original, nn.Sequential)
            return found._replace(members=self.convert_all(found.members, found.kind == "Compose", inner, pillow))
        if found is not None:
            return found
        of_a_library = descends_from("torchvision.transforms", original) or descends_from("timm", original)
        return self._run_as_it_is(original, "", pillow) if inner or pillow or of_a_library else original

    def warn(self) -> None:
        if self.unconverted:
            warnings.warn(
                f"pixelpipe has no counterpart of {', '.join(self.unconverted)}. From there on the transform runs as "
                "it is, in Python, one image at a time: often several times slower than the fused steps before it, and "
                "slower still across threads. Put it as late as you can, replace it with one of pixelpipe.transforms, "
                "or pass processes=True to the Loader",
                stacklevel=2,
            )

    def _counterpart(self, original: object, inner: bool) -> object:
        if type(original) in (nn.Sequential, nn.Identity):
            return ContainerSpec("Compose", list(original) if isinstance(original, nn.Sequential) else [])
        found = from_torchvision.counterpart(original) or from_timm.counterpart(original)
        if found is None:
            return _processor_counterpart(original, inner)
        if any(vars(original).get(name) for name in ("forward", "_forward_hooks", "_forward_pre_hooks")):
            raise NoCounterpart("it has a hook")
        if not self.on_request and type(original).__name__ in _MAKE_TUPLES:
            raise NoCounterpart("it makes a tuple of images")
        if self.in_dataset and isinstance(found, ToDtype):
            found.tensors_only = True
        return found

    def _run_as_it_is(self, original: Callable[..., object], why: str, pillow: bool) -> Transform:
        self.unconverted.append(name_of(original) + why)
        return ForeignOnPillow(original) if pillow else Foreign(original)


def _processor_counterpart(original: object, inner: bool) -> object:
    found = from_transformers.counterpart(original)
    if found is not None and inner:
        raise NoCounterpart("here it has to return a BatchFeature, and T.convert of it gives pixel_values alone")
    return found if found is None or from_transformers.works_on_tensors(original) else acting_as_pillow(found)


def _name(value: object) -> str | None:
    return name_in("torchvision.transforms", value) or name_in("timm.data", value)


def _first_conversion(step: Any) -> object:
    """The step that takes or makes a tensor, if it is one, or the first such in a chain."""
    if _name(step) == "Compose":
        return next((found for found in map(_first_conversion, step.transforms) if found is not None), None)
    return step if _name(step) in _FROM_PILLOW + _ON_TENSORS else None


def _takes_pillow(value: object) -> bool:
    older = descends_from("torchvision.transforms", value) and not descends_from("torchvision.transforms.v2", value)
    return older or descends_from("timm", value)


def acting_as_pillow(step: object) -> object:
    """Returns a step that does to a uint8 tensor what `step` does to a PIL image."""
    if isinstance(step, ContainerSpec):
        return step._replace(members=[acting_as_pillow(member) for member in step.members])
    if not isinstance(step, Transform):
        return step
    modules = list(step.modules())
    if any(isinstance(module, Resizing) and module.interpolation in ("box", "hamming") for module in modules):
        return ContainerSpec("Compose", [ToPILImage(), step])
    if all(vars(module).items() >= _pillows_settings(module).items() for module in modules):
        return step
    step = deepcopy(step)
    for module in step.modules():
        vars(module).update(_pillows_settings(module))
    return step


def _pillows_settings(module: nn.Module) -> dict[str, object]:
    if isinstance(module, Resizing):
        mode = "pillow-nearest" if module.interpolation.startswith("nearest") else module.interpolation
        return {"interpolation": mode, "antialias": True}
    if isinstance(module, Warping) and not isinstance(module, ElasticTransform):
        return {"interpolation": as_in_pillow(module.interpolation)}
    return {}
