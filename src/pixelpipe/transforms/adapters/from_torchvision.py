"""torchvision's transforms, v1 and v2, and the presets that `weights.transforms()` returns."""

import inspect
from typing import Any

from pixelpipe.transforms import auto_augment, boxes, color, filters, geometry, mixing, resizing, warp
from pixelpipe.transforms.adapters.recognition import Group, NoCounterpart, name_in
from pixelpipe.transforms.arguments import by_kind, several
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.convert import (
    ConvertImageDtype,
    LinearTransformation,
    Normalize,
    PILToTensor,
    ToDtype,
    ToImage,
    ToPILImage,
    ToPureTensor,
    ToTensor,
)

_CONVERSIONS = (ConvertImageDtype, Normalize, PILToTensor, ToDtype, ToImage, ToPILImage, ToPureTensor, ToTensor)
_NAMESAKES: dict[str, type[Transform]] = {
    **{
        name: kind
        for module in (auto_augment, boxes, color, filters, geometry, mixing, resizing, warp)
        for name, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, Transform) and kind.__module__ == module.__name__
    },
    **{kind.__name__: kind for kind in (*_CONVERSIONS, LinearTransformation)},
}


def counterpart(original: Any) -> Transform | Group | None:
    name = name_in("torchvision.transforms", original)
    if name in ("Compose", "RandomOrder"):
        return Group(name, list(original.transforms))
    if name in ("RandomApply", "RandomChoice"):
        return Group(name, list(original.transforms), (original.p,))
    if name == "Identity" or (name == "ConvertBoundingBoxFormat" and _format(original) == "XYXY"):
        return Group("Compose", [])
    if name in ("ImageClassification", "SemanticSegmentation", "ObjectDetection"):
        return _preset(original)
    return _NAMESAKES[name](**_arguments(original)) if name in _NAMESAKES else None


def _format(original: Any) -> str:
    return str(getattr(original.format, "name", original.format)).upper()


def _arguments(original: Any) -> dict[str, Any]:
    """What would build `original` again. An argument that a later torchvision adds fails in our constructor."""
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
    if name == "AutoAugment" and state.get("policies", state.get("_policies")) != original._get_policies(
        original.policy
    ):
        raise NoCounterpart("its table of policies was changed")
    parameters = inspect.signature(type(original).__init__).parameters.values()
    named = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return {argument: state[argument] if argument in state else getattr(original, argument) for argument in named[1:]}


def _fill(fills: dict[Any, Any]) -> dict[str, Any]:
    """In v2 a plain fill is for masks too."""
    image, mask = by_kind("fill", fills)
    return {"image": image, "segmentation": mask if len(several("fill", mask)) == 1 else None}


def _preset(preset: Any) -> Group:
    steps: list[Transform] = []
    if getattr(preset, "resize_size", None) is not None:
        steps.append(resizing.Resize(preset.resize_size, preset.interpolation, antialias=preset.antialias))
    if hasattr(preset, "crop_size"):
        steps.append(geometry.CenterCrop(preset.crop_size))
    steps.append(ConvertImageDtype())
    if hasattr(preset, "mean"):
        steps.append(Normalize(preset.mean, preset.std))
    return Group("Compose", steps)
