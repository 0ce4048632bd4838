"""Taking the float steps off the end of a transform, so that bytes are sent to a device and finished there."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pixelpipe.fields import IMAGE
from pixelpipe.order.keys import Ints
from pixelpipe.transforms import draws
from pixelpipe.transforms.adapters.tensors import TimmRandomErasing
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import Compose, Identity, Views
from pixelpipe.transforms.convert import Normalize, ToDtype, ToImage, ToPureTensor, ToTensor
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.fused.fusion import _Step, _steps
from pixelpipe.transforms.geometry import RandomErasing

_ERASERS = (RandomErasing, TimmRandomErasing)


class Ending:
    """Steps for a whole batch of images, which give what they would have given to each image with its key."""

    def __init__(self, steps: list[_Step]) -> None:
        self._steps = steps

    def __call__(self, images: Tensor, keys: Ints) -> Tensor:
        for step in self._steps:
            if isinstance(step.transform, _ERASERS):
                step.run(_Erasing(images), keys)
            else:
                images = step.transform(images)
        return images


def split_endings(root: Compose) -> tuple[Compose, dict[str, Ending]]:
    """The transform without its endings, whose draws stay the same; and the ending of `image`, or of each view."""
    chains, last = {IMAGE: _steps(root)}, _steps(root)[-1]
    if type(last.transform) is Views:
        views = enumerate(zip(last.transform.names, last.transform.transforms, strict=True))
        chains = {name: _steps(view, (*last.path, index)) for index, (name, view) in views}
    elif any(isinstance(module, Views) for module in root.modules()):
        return root, {}
    endings = {name: ending for name, steps in chains.items() if (ending := _ending(steps))}
    taken = {step.path for ending in endings.values() for step in ending}

    def without(module: Any, path: tuple[int, ...]) -> Any:
        if path in taken:
            return _ForOthers(module)
        if not any(inner[: len(path)] == path for inner in taken):
            return module
        children = [without(child, (*path, index)) for index, child in enumerate(module.transforms)]
        if isinstance(module, Views):
            return Views(**dict(zip(module.names, children, strict=True)))
        return Compose(children, module.declare)

    return without(root, ()), {name: Ending(steps) for name, steps in endings.items()}


def _ending(steps: list[_Step]) -> list[_Step]:
    """From a conversion to floats on, if only normalising, erasing and other such conversions follow it."""
    found: list[_Step] = []
    start = 0
    for step in reversed(steps):
        kind: Any = step.transform
        to_float = type(kind) is ToDtype and kind.mask_dtype is None and kind.dtype and kind.dtype.is_floating_point
        if to_float or type(kind) is ToTensor:
            start = len(found) + 1
        elif isinstance(kind, (Identity, ToImage, ToPureTensor)):
            continue
        elif type(kind) not in (Normalize, *_ERASERS):
            break
        found.append(step)
    return found[:start][::-1]


class _ForOthers(Transform):
    """A step for every image but the first."""

    def __init__(self, step: Transform) -> None:
        super().__init__()
        self.step = step

    def _is_random(self) -> bool:
        return self.step._is_random()

    def _run(self, canvas: Canvas, keys: Any) -> None:
        canvas.to_image()
        canvas.spares_first = True
        self.step._run(canvas, keys)
        canvas.spares_first = False


class _Erasing:
    """As much of a canvas as erasing needs. It fills all images' rectangles in place, in a few operations."""

    def __init__(self, images: Tensor) -> None:
        self._images = images
        self._masks = [np.ones(len(images), bool)]

    def check(self) -> None:
        pass

    def is_batch(self) -> bool:
        return False

    def size(self) -> tuple[Ints, Ints]:
        count, _, height, width = self._images.shape
        return np.full(count, height), np.full(count, width)

    def begin(self, mask: Any) -> bool:
        if (mask := mask & self._masks[-1]).any():
            self._masks.append(mask)
        return self._masks[-1] is mask

    def end(self) -> None:
        self._masks.pop()

    def erase(
        self, top: Any, left: Any, height: Any, width: Any, value: list[float] | None, keys: Ints, flat: bool = False
    ) -> None:
        images, chosen = self._images, np.flatnonzero(self._masks[-1])
        if value is not None and len(value) not in (1, images.shape[1]):
            raise ValueError(f"erasing has {len(value)} values, but the images have {images.shape[1]} channels")
        columns = [np.asarray(column)[chosen].astype(np.int64) for column in (top, left, height, width, keys)]
        counts = images.shape[1] * columns[2] * columns[3]
        place = torch.device("cpu") if images.device.type == "mps" else images.device  # MPS has no float64
        table = torch.from_numpy(np.stack([chosen, *columns, np.cumsum(counts) - counts, counts])).to(place)
        # For each value that is erased: its image, rectangle and key, and where that rectangle's values begin.
        row, y, x, rows, across, key, first = table[:-1].repeat_interleave(table[-1], 1, output_size=int(counts.sum()))
        number = torch.arange(len(row), device=place) - first
        channel = number // (rows * across)
        if value is None:
            values = draws.normals(key, channel if flat else number)
        else:
            values = torch.tensor(value, device=place).expand(images.shape[1])[channel]
        where = (row, channel, y + number // across % rows, x + number % across)
        images.index_put_(tuple(index.to(images.device) for index in where), values.to(images.device, images.dtype))
