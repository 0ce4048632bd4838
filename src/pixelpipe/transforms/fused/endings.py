"""Takes the float steps off the end of a transform, so that uint8 is sent to a device and they run there."""

import numpy as np
import torch
from torch import Tensor

from pixelpipe.fields import IMAGE
from pixelpipe.transforms import draws
from pixelpipe.transforms.adapters.tensors import TimmRandomErasing
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import Compose, Identity, Views
from pixelpipe.transforms.convert import Normalize, ToDtype, ToImage, ToPureTensor, ToTensor
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.fused.canvas import BatchCanvas
from pixelpipe.transforms.fused.rasters import one_image
from pixelpipe.transforms.geometry import RandomErasing
from pixelpipe.transforms.scripting import Column
from pixelpipe.transforms.steps import Step, flatten, flatten_views, replace_steps, with_keys
from pixelpipe.types import Ints

_ERASERS = (RandomErasing, TimmRandomErasing)


class Ending:
    """Runs the float steps on a batch of images. Each image gets what they would have made of it with its key."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps

    def __call__(self, images: Tensor, keys: Ints) -> Tensor:
        for transform, own_keys in with_keys(self.steps, keys):
            if isinstance(transform, _ERASERS):
                transform._run(_ErasingCanvas(images), own_keys)
            else:
                images = transform(images)
        return images


def split_endings(root: Compose) -> tuple[Compose, dict[str, Ending]]:
    """Returns the transform without its endings, with the same draws; and the ending of `image`, or of each view."""
    chains = {IMAGE: flatten(root)}
    last = chains[IMAGE][-1]
    if type(last.transform) is Views:
        chains = flatten_views(last.transform, last.place)
    elif any(isinstance(module, Views) for module in root.modules()):
        return root, {}
    endings = {name: Ending(found) for name, steps in chains.items() if (found := _float_steps(steps))}
    moved = {step.place: _ForOthers(step.transform) for ending in endings.values() for step in ending.steps}
    rest = replace_steps(root, moved)
    assert isinstance(rest, Compose)
    return rest, endings


def _float_steps(steps: list[Step]) -> list[Step]:
    """The steps from a conversion to floats on, if only normalising, erasing and other such conversions follow it."""
    steps = [step for step in steps if not isinstance(step.transform, (Identity, ToImage, ToPureTensor))]
    start = len(steps)
    for index in reversed(range(len(steps))):
        if _converts_to_float(steps[index].transform):
            start = index
        elif type(steps[index].transform) not in (Normalize, *_ERASERS):
            break
    return steps[start:]


def _converts_to_float(transform: Transform) -> bool:
    if type(transform) is ToDtype:
        return transform.mask_dtype is None and transform.dtype is not None and transform.dtype.is_floating_point
    return type(transform) is ToTensor


class _ForOthers(Transform):
    """Runs a step on every image but the first, which gets it on the device."""

    def __init__(self, step: Transform) -> None:
        super().__init__()
        self.step = step

    def _is_random(self) -> bool:
        return self.step._is_random()

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.to_image()
        canvas.skips_first_image = True
        self.step._run(canvas, keys)
        canvas.skips_first_image = False


class _ErasingCanvas(BatchCanvas):
    """Fills all the images' rectangles in place, in a few operations on their device."""

    def __init__(self, images: Tensor) -> None:
        count, channels, height, width = images.shape
        blank = BatchCanvas.blank(one_image(channels), np.full(count, height), np.full(count, width))
        super().__init__(blank.rasters, blank.annotations, blank.errors)
        self._batch = images

    def erase(
        self, top: Ints, left: Ints, height: Ints, width: Ints, value: list[float] | None, keys: Ints, flat: bool
    ) -> None:
        images, mask = self._batch, self.program.mask
        chosen = np.arange(len(images)) if mask is None else np.flatnonzero(mask)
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
