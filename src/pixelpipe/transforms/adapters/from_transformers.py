"""Hugging Face's image processors, as transforms that give one image's `pixel_values`."""

from collections.abc import Mapping
from typing import Any

import torch

from pixelpipe.transforms.adapters.crops import BoundedResize, FlooredCenterCrop
from pixelpipe.transforms.adapters.qwen import MergedPatches, ResizeToBudget
from pixelpipe.transforms.adapters.recognition import ContainerSpec, NoCounterpart, name_in
from pixelpipe.transforms.arguments import floats
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.color import RGB
from pixelpipe.transforms.convert import Normalize, ToDtype, ToImage
from pixelpipe.transforms.interpolation import mode_name
from pixelpipe.transforms.resizing import Resize

# DINOv2 uses BiT's processor; ResNet and RegNet use ConvNeXt's; Swin and MAE use ViT's.
# The later Qwen models use Qwen2-VL's.
_PROCESSORS = {
    f"{model}ImageProcessor{variant}"
    for model in ("ViT", "DeiT", "CLIP", "Siglip", "Bit", "ConvNext", "Detr", "Qwen2VL")
    for variant in ("", "Pil", "Fast")
}
_SQUASHED_FROM = 384  # ConvNeXt's processor does not crop at this size or above


def counterpart(processor: Any) -> ContainerSpec | None:
    name = name_in("transformers.models", processor)
    if name not in _PROCESSORS:
        return None
    # DETR's pads only to the largest image of a batch, which is for `collate_padded` to do.
    if getattr(processor, "pad_size" if name.startswith("Detr") else "do_pad", None):
        raise NoCounterpart("it pads, with do_pad=True")
    on_tensors = works_on_tensors(processor)
    steps: list[Transform] = [RGB()] if getattr(processor, "do_convert_rgb", None) else []
    if on_tensors:
        steps.append(ToImage())
    if name.startswith("Qwen2VL"):
        return ContainerSpec("Compose", steps + _qwen_steps(processor))
    if processor.do_resize:
        steps += _resizing(processor, name.startswith("ConvNext"), on_tensors)
    if getattr(processor, "do_center_crop", None):
        crop = _sides(processor.crop_size)
        steps.append(FlooredCenterCrop([crop["height"], crop["width"]], on_tensors))
    return ContainerSpec("Compose", steps + _scaling(processor))


def works_on_tensors(processor: object) -> bool:
    """Whether it resizes with torchvision, rather than with Pillow."""
    return any(kind.__name__ in ("TorchvisionBackend", "BaseImageProcessorFast") for kind in type(processor).__mro__)


def _sides(size: Mapping[str, int | None]) -> dict[str, int]:
    return {name: side for name, side in dict(size).items() if side is not None}


def _mode(processor: Any) -> str:
    mode = mode_name("bilinear" if processor.resample is None else processor.resample)
    return "nearest-exact" if mode == "nearest" else mode


def _qwen_steps(processor: Any) -> list[Transform]:
    patches = MergedPatches(
        processor.patch_size, processor.merge_size, processor.temporal_patch_size, *_mean_and_std(processor)
    )
    if not processor.do_resize:
        return [patches]
    size = _sides(processor.size)
    if not size.keys() >= {"shortest_edge", "longest_edge"}:
        raise NoCounterpart(f"its size is {size}, not a shortest_edge and a longest_edge")
    budget = {"min_pixels": size["shortest_edge"], "max_pixels": size["longest_edge"]}
    for name, pixels in budget.items():  # which of the two counts depends on the version
        if getattr(processor, name, None) not in (None, pixels):
            raise NoCounterpart(f"its {name} is {getattr(processor, name)}, but its size says {pixels}")
    return [
        ResizeToBudget(patches.side * patches.merge, budget["min_pixels"], budget["max_pixels"], _mode(processor)),
        patches,
    ]


def _resizing(processor: Any, is_convnext: bool, on_tensors: bool) -> list[Transform]:
    mode, size = _mode(processor), _sides(processor.size)
    if size.keys() == {"height", "width"}:
        return [Resize([size["height"], size["width"]], mode)]
    if size.keys() == {"shortest_edge", "longest_edge"}:
        return [BoundedResize(size["shortest_edge"], size["longest_edge"], mode)]
    if size.keys() != {"shortest_edge"}:
        raise NoCounterpart(f"its size is {size}, not a height and a width or a shortest_edge")
    side = size["shortest_edge"]
    if not is_convnext:
        return [Resize(side, mode)]
    if side >= _SQUASHED_FROM:
        return [Resize([side, side], mode)]
    return [Resize(int(side / processor.crop_pct), mode), FlooredCenterCrop([side, side], on_tensors)]


def _scaling(processor: Any) -> list[Transform]:
    if not (processor.do_rescale or processor.do_normalize):
        return [ToImage()]
    return [ToDtype(torch.float32), Normalize(*_mean_and_std(processor))]


def _mean_and_std(processor: Any) -> tuple[list[float], list[float]]:
    """The mean and the deviation, in levels, that do both its rescaling and its normalising."""
    factor = processor.rescale_factor if processor.do_rescale else 1.0
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    shift, spread = ([value / factor for value in floats("image_mean and image_std", each)] for each in (mean, std))
    return shift, spread
