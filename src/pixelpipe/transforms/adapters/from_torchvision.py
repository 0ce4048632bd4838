"""torchvision's transforms, v1 and v2, and the presets that `weights.transforms()` returns."""

import inspect
import sys
from typing import Any

from pixelpipe.transforms import auto_augment, boxes, color, filters, geometry, mixing, resizing, warp
from pixelpipe.transforms.adapters.recognition import ContainerSpec, NoCounterpart, name_in
from pixelpipe.transforms.arguments import by_kind, several
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.convert import ConvertImageDtype, Normalize

_MODULES = (auto_augment, boxes, color, filters, geometry, mixing, resizing, warp, sys.modules[Normalize.__module__])
_NAMESAKES: dict[str, type[Transform]] = {
    name: kind
    for module in _MODULES
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Transform) and kind.__module__ == module.__name__
}


def counterpart(original: Any) -> Transform | ContainerSpec | None:
    name = name_in("torchvision.transforms", original)
    if name in ("Compose", "RandomOrder"):
        return ContainerSpec(name, list(original.transforms))
    if name in ("RandomApply", "RandomChoice"):
        return ContainerSpec(name, list(original.transforms), (original.p,))
    if name == "Identity" or (name == "ConvertBoundingBoxFormat" and _format(original) == "XYXY"):
        return ContainerSpec("Compose", [])
    if name in ("ImageClassification", "SemanticSegmentation", "ObjectDetection"):
        return _preset(original)
    return _NAMESAKES[name](**_arguments(original)) if name in _NAMESAKES else None


def _format(original: Any) -> str:
    return str(getattr(original.format, "name", original.format)).upper()


def _arguments(original: Any) -> dict[str, object]:
    """The arguments that would build `original` again. One that a later torchvision adds fails in our constructor."""
    state, name = dict(vars(original)), type(original).__name__
    if name_in("torchvision.transforms.v2", original):
        if "_fill" in state:
            state["fill"] = _fill(state["_fill"])
        if name == "RandomCrop" and original.padding is not None:
            left, right, top, bottom = original.padding
            state["padding"] = [left, top, right, bottom]
        if name == "RandomIoUCrop":
            state["sampler_options"] = original.options
        if name in ("MixUp", "CutMix"):
            getter = original._labels_getter
            state["labels_getter"] = "default" if getter.__module__.startswith("torchvision.") else getter
    policies = state.get("policies", state.get("_policies"))
    if name == "AutoAugment" and policies != original._get_policies(original.policy):
        raise NoCounterpart("its table of policies was changed")
    parameters = inspect.signature(type(original).__init__).parameters.values()
    named = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return {argument: state[argument] if argument in state else getattr(original, argument) for argument in named[1:]}


def _fill(fills: dict[object, object]) -> dict[str, object]:
    """In v2 a plain fill is for masks too."""
    image, mask = by_kind("fill", fills)
    return {"image": image, "segmentation": mask if len(several("fill", mask)) == 1 else None}


def _preset(preset: Any) -> ContainerSpec:
    steps: list[Transform] = []
    if getattr(preset, "resize_size", None) is not None:
        steps.append(resizing.Resize(preset.resize_size, preset.interpolation, antialias=preset.antialias))
    if hasattr(preset, "crop_size"):
        steps.append(geometry.CenterCrop(preset.crop_size))
    steps.append(ConvertImageDtype())
    if hasattr(preset, "mean"):
        steps.append(Normalize(preset.mean, preset.std))
    return ContainerSpec("Compose", steps)
