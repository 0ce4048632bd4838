"""The counterparts of all that `timm.data.create_transform` builds, and of timm's `Mixup`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from pixelpipe.transforms.adapters import crops
from pixelpipe.transforms.adapters.policies import Effect, Operation, TimmAugMix, TimmAutoAugment, TimmRandAugment
from pixelpipe.transforms.adapters.recognition import ContainerSpec, NoCounterpart, name_in
from pixelpipe.transforms.adapters.tensors import Patchify, TimmMixup, TimmRandomErasing
from pixelpipe.transforms.arguments import Fill
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.convert import ToDtype, ToImage, ToTensor
from pixelpipe.transforms.geometry import Pad
from pixelpipe.transforms.interpolation import Mode, as_in_pillow, mode_name
from pixelpipe.transforms.resizing import RandomResizedCrop
from pixelpipe.transforms.scripting import Ints

_ENHANCEMENTS = {"Color": "saturation", "Contrast": "contrast", "Brightness": "brightness", "Sharpness": "sharpness"}
# The slopes of the shifts are multiplied by a setting of the operation's.
_EFFECTS = {
    "Rotate": Effect("rotate", 0, 30, signed=True),
    "ShearX": Effect("shear_x", 0, 0.3, signed=True),
    "ShearY": Effect("shear_y", 0, 0.3, signed=True),
    "TranslateX": Effect("shift_x", 0, 1, signed=True),
    "TranslateY": Effect("shift_y", 0, 1, signed=True),
    "TranslateXRel": Effect("shift_x_by_share", 0, 1, signed=True),
    "TranslateYRel": Effect("shift_y_by_share", 0, 1, signed=True),
    "Posterize": Effect("posterize", 0, 4, whole=True, high=8),
    "PosterizeIncreasing": Effect("posterize", 4, -4, whole=True, low=0),
    "PosterizeOriginal": Effect("posterize", 4, 4, whole=True, high=8),
    "Solarize": Effect("solarize", 0, 256, whole=True, high=256),
    "SolarizeIncreasing": Effect("solarize", 256, -256, whole=True, low=0),
    "SolarizeAdd": Effect("solarize_add", 0, 110, whole=True, high=128),
    **{name: Effect(action, 0.1, 1.8) for name, action in _ENHANCEMENTS.items()},
    **{f"{name}Increasing": Effect(action, 1, 0.9, signed=True, low=0.1) for name, action in _ENHANCEMENTS.items()},
    "Desaturate": Effect("saturation", 0.5, -0.5, low=0),
    "AutoContrast": Effect("autocontrast"),
    "Equalize": Effect("equalize"),
    "Invert": Effect("invert"),
    "GaussianBlur": Effect("box_blur", 0.1, 1.9, high=2),
    "GaussianBlurRand": Effect("box_blur_up_to", 0, 2, high=2),
}


def counterpart(original: object) -> Transform | ContainerSpec | None:
    build = _BUILDERS.get(name_in("timm.data", original) or "")
    return None if build is None else build(original)


def _modes(interpolation: Mode | list[Mode] | tuple[Mode, ...]) -> list[str]:
    """timm holds several if it picks one at random."""
    return [mode_name(mode) for mode in (interpolation if isinstance(interpolation, list | tuple) else [interpolation])]


def _for_each_mode(original: Any, build: Callable[[str], Transform]) -> Transform | ContainerSpec:
    choices = [build(mode) for mode in _modes(original.interpolation)]
    return choices[0] if len(choices) == 1 else ContainerSpec("RandomChoice", choices)


def _keep_ratio(t: Any) -> Transform | ContainerSpec:
    zoom = t.random_scale_prob, t.random_scale_range, t.random_scale_area
    stretch = t.random_aspect_prob, t.random_aspect_range
    return _for_each_mode(t, lambda mode: crops.ResizeKeepRatio(t.size, t.longest, *zoom, *stretch, mode))


def _to_patches(t: Any, patch: Ints) -> Transform | ContainerSpec:
    if not t.divisible_by_patch or t.max_ratio is not None:
        raise NoCounterpart("it has a max_ratio, or divisible_by_patch=False")
    return _for_each_mode(t, lambda mode: crops.ResizeToPatches(patch, t.max_seq_len, mode))


def _crop_to_patches(t: Any) -> ContainerSpec:
    if t.final_scale_range is not None or t.attempts != 10:
        raise NoCounterpart("it has a final_scale_range, or its own number of attempts")
    crop = crops.RandomProportionalCrop(t.scale, t.ratio)
    return ContainerSpec("Compose", [crop, _to_patches(t, (t.patch_h, t.patch_w))])


def _operation(op: Any) -> Operation:
    if name_in("timm.data", op) != "AugmentOp" or op.name not in _EFFECTS or not _is_timms(op.aug_fn, op.level_fn):
        raise NoCounterpart(f"its operation {getattr(op, 'name', op)!r} is not one of timm's own")
    effect = _EFFECTS[op.name]
    if effect.action.startswith("shift"):
        reach = op.hparams.get("translate_pct", 0.45) if op.name.endswith("Rel") else op.hparams["translate_const"]
        effect = effect._replace(slope=reach)
    return Operation(op.name, effect, op.prob, op.magnitude, max(op.magnitude_std, 0), op.magnitude_max or 10)


def _is_timms(*functions: object) -> bool:
    return all(each is None or getattr(each, "func", each).__module__.startswith("timm.") for each in functions)


def _warping(ops: Sequence[Any]) -> tuple[list[str], Fill]:
    """The interpolations and the fill that all the operations share."""
    settings = ops[0].kwargs
    if any(op.kwargs != settings for op in ops):
        raise NoCounterpart("its operations differ in their interpolation or fill")
    return [as_in_pillow(mode_name(mode, warp=True)) for mode in _modes(settings["resample"])], settings["fillcolor"]


def _auto_augment(t: Any) -> Transform:
    length = max(map(len, t.policy))
    idle = [Operation("", Effect("nothing"))] * length
    operations = [operation for run in t.policy for operation in [*map(_operation, run), *idle][:length]]
    return TimmAutoAugment(operations, *_warping([op for run in t.policy for op in run]), length)


def _erasing(t: Any) -> Transform:
    mode = "pixel" if t.per_pixel else "rand" if t.rand_color else "const"
    ratio = [math.exp(bound) for bound in t.log_aspect_ratio]
    return TimmRandomErasing(
        t.probability, (t.min_area, t.max_area), ratio, mode, (t.min_count, t.max_count), t.num_splits
    )


_BUILDERS: dict[str, Callable[[Any], Transform | ContainerSpec]] = {
    "MaybeToTensor": lambda t: ToTensor(),
    "MaybePILToTensor": lambda t: ToImage(),
    "ToTensor": lambda t: ToDtype(t.dtype),
    "RandomResizedCropAndInterpolation": lambda t: _for_each_mode(
        t, lambda mode: RandomResizedCrop(t.size, t.scale, t.ratio, mode)
    ),
    "ResizeKeepRatio": _keep_ratio,
    "CenterCropOrPad": lambda t: crops.CropOrPad(t.size, t.fill, t.padding_mode, random=False),
    "RandomCropOrPad": lambda t: crops.CropOrPad(t.size, t.fill, t.padding_mode, random=True),
    "TrimBorder": lambda t: Pad(-t.border_size),
    "ResizeToSequence": lambda t: _to_patches(t, t.patch_size),
    "RandomResizedCropToSequence": _crop_to_patches,
    "Patchify": lambda t: Patchify(t.patch_size, t.flatten_patches, t.channels_last),
    "RandAugment": lambda t: TimmRandAugment(
        [*map(_operation, t.ops)], *_warping(t.ops), t.num_layers, t.choice_weights
    ),
    "AutoAugment": _auto_augment,
    "AugMixAugment": lambda t: TimmAugMix([*map(_operation, t.ops)], *_warping(t.ops), t.alpha, t.width, t.depth),
    "RandomErasing": _erasing,
    "Mixup": TimmMixup,
}
