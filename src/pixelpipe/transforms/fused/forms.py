"""Which values the native core can take, and how they are opened. Samples whose fields have equal forms share a run."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from pixelpipe.fields import TO_ORIGINAL, is_spatial, kind_of, of_kind
from pixelpipe.image import planes
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.maps import DeepMaps
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.planes import PlaneBatch, Undrawn
from pixelpipe.storage.cancel import Cancellation
from pixelpipe.transforms.eager.annotations import shape_fault
from pixelpipe.transforms.eager.samples import kind_of_type

MASK_FILES = DecodeOptions(exif=False)
_ARRAYS = DecodeOptions(color=None)
_MOST_CHANNELS = 4


class File(NamedTuple):
    """Bytes, a `FileSlice` or a `MemoryStream`. The options are `MASK_FILES` for a segmentation, and those that
    `maps.options_for` gave for a map."""

    source: Any
    options: DecodeOptions


class Slow(NamedTuple):
    """The form of what the core cannot take."""

    reason: str


def changed_fields(names: Iterable[Any], declared: dict[str, str]) -> dict[str, str]:
    """The kind of each of `names` that a transform may change. The images come first, in their order."""
    names = [name for name in names if isinstance(name, str)]
    kinds = dict.fromkeys(of_kind("image", names, declared), "image")
    return kinds | {name: kind for name in names if (kind := kind_of(name, declared)) != "value" or name == TO_ORIGINAL}


def as_array(kind: str, value: Any) -> Any:
    """The array that `form_of` looks at, if the value is one, and otherwise the value."""
    if isinstance(value, torch.Tensor):
        plain = type(value) is torch.Tensor or kind_of_type(type(value))
        upright = getattr(getattr(value, "format", None), "name", "XYXY") == "XYXY"
        usual = value.is_cpu and not value.requires_grad and value.layout == torch.strided
        value = value.numpy() if plain and upright and usual and value.dtype != torch.bfloat16 else value
    elif isinstance(value, Image.Image) and kind == "segmentation" and value.mode != "1":
        value = np.asarray(value)
    elif isinstance(value, np.ndarray) and kind == "image":
        return Slow("an image is a NumPy array, not a tensor")
    elif (
        kind == "boxes"
        and isinstance(value, list)
        and all(type(box) in (list, tuple) and len(box) == 4 for box in value)
    ):
        value = np.array(value)
    return (
        np.zeros((0, 4), np.float32) if kind == "boxes" and isinstance(value, np.ndarray) and not value.size else value
    )


def form_of(name: str, kind: str, value: Any) -> Hashable:
    """`value` is what `as_array` gave."""
    if isinstance(value, File):
        return value.options
    if isinstance(value, Undrawn):
        return Undrawn
    if isinstance(value, np.ndarray):
        return form_of_array(name, kind, value.shape, value.dtype)
    if isinstance(value, Slow):
        return value
    found = "a PIL image" if isinstance(value, Image.Image) else f"a {type(value).__name__} that the core cannot take"
    return Slow(f"{name} is {found}")


def form_of_array(name: str, kind: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Hashable:
    is_picture = dtype == np.uint8 and len(shape) == 3 and 0 < shape[0] <= _MOST_CHANNELS and 0 not in shape
    if kind in ("image", "map") and is_picture:
        return shape[0]
    if kind == "image" and dtype != np.uint8:
        return Slow(f"{name} is {dtype}, not uint8")
    if kind == "image":
        odd = len(shape) != 3 or 0 in shape
        return Slow(f"{name} is not one C×H×W image" if odd else f"{name} has {shape[0]} channels")
    if dtype not in planes.DTYPES:
        return Slow(f"{name} is {dtype}")
    if kind in ("boxes", "keypoints"):
        return Slow(f"{name} has the wrong shape") if shape_fault(name, kind, list(shape)) else shape[1:]
    if is_spatial(kind):
        return dtype if len(shape) > 1 or shape == (0,) else Slow(f"{name} has the wrong shape")
    return shape if shape == (3, 3) else Slow(f"{name} is not 3×3")


def form_of_sample(
    kinds: Mapping[str, str], values: Mapping[str, Any], known: Mapping[str, Hashable] | None = None
) -> tuple[tuple[str, str, Hashable], ...] | Slow:
    """The name, kind and form of each field. Of those whose forms are `known`, only boxes and keypoints need values."""
    if next(iter(kinds.values()), None) != "image":
        return Slow("it has no image")
    found = []
    for name, kind in kinds.items():
        form = (
            kind if kind == "object" else known[name] if known and name in known else form_of(name, kind, values[name])
        )
        if isinstance(form, Slow):
            return form
        found.append((name, kind, form))
    counts = {len(values[name]) for name, kind in kinds.items() if kind in ("boxes", "keypoints")}
    return Slow("its boxes and keypoints differ in number") if len(counts) > 1 else tuple(found)


def opened(kind: str, form: Hashable, values: Sequence[Any], cancel: Cancellation | None = None) -> Any:
    """Values of one form, as `Run` takes them."""
    if isinstance(form, DecodeOptions) and form.bits is None:
        return DeepMaps([file.source for file in values], form.exif, cancel)
    if isinstance(form, DecodeOptions):
        return ImageBatch([file.source for file in values], form, cancel, masks=kind == "segmentation")
    if isinstance(form, int):
        return ImageBatch(values, _ARRAYS, cancel)
    return PlaneBatch(values) if kind in ("map", "segmentation", "masks") else values
