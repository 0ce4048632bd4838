"""Batches of images that differ in size."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import torch

from pixelpipe.chunks.buffers import Destination, rounded_up
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.collate import collate
from pixelpipe.chunks.columns import from_samples
from pixelpipe.fields import IMAGE, Sample, Schema
from pixelpipe.order.indices import span
from pixelpipe.transforms import arguments
from pixelpipe.transforms.functional import to_image


def collate_padded(samples: Sequence[Mapping[str, object]], multiple: int = 1, fill: arguments.Fill = 0) -> Sample:
    """A `collate_fn` that pads images on the right and at the bottom, to the size of the largest in the batch.

    It adds `pixel_mask`, N×H×W, which is True on the images and False on the padding. Segmentations and maps are padded
    too. Boxes, instance masks and keypoints stay lists, with the coordinates that they had.

        loader = pp.Loader(pipe, 8, collate_fn=functools.partial(pp.collate_padded, multiple=32))

    Args:
        samples: the samples of one batch.
        multiple: the height and the width are rounded up to a multiple of this.
        fill: the value of the padding, or a dict of them for `"image"` and `"segmentation"`.
    """
    return Padding(multiple, fill)(Chunk(from_samples(samples), span(0, len(samples))), Schema(), Destination())


class Padding:
    """`collate_padded` for a Loader, whose transform may have written the images where they belong already."""

    def __init__(self, multiple: int = 1, fill: arguments.Fill = 0) -> None:
        self.multiple = arguments.integer("multiple", multiple, 1)
        image, mask = arguments.fill(fill)
        self._fills = {"image": image or [0.0], "segmentation": [mask], "map": [0.0]}

    @staticmethod
    def of(collate_fn: Callable[..., object] | None) -> Padding | None:
        if type(collate_fn) is partial and collate_fn.func is collate_padded and not collate_fn.args:
            return Padding(**collate_fn.keywords)
        return Padding() if collate_fn is collate_padded else None

    def __call__(self, chunk: Chunk, schema: Schema, destination: Destination) -> Sample:
        fields = [field for field in chunk.columns if schema.kind(field) in self._fills]
        if IMAGE not in fields or not all(chunk.columns[field].complete for field in fields):
            raise ValueError(f"collate_padded needs dicts that all have {fields or [IMAGE]}: leave the others out")
        images = {field: [_tensor(value) for value in chunk.columns.pop(field)] for field in fields}
        batch: Sample = collate(chunk, schema, destination)
        for field, values in images.items():
            batch[field] = self._padded(field, values, self._fills[schema.kind(field)], destination)
        mask = np.zeros((len(chunk), *batch[IMAGE].shape[-2:]), np.bool_)
        for own, image in zip(mask, images[IMAGE], strict=True):
            own[: image.shape[-2], : image.shape[-1]] = True
        return batch | {"pixel_mask": torch.from_numpy(mask)}

    def _padded(
        self, field: str, images: list[torch.Tensor], fill: list[float], destination: Destination
    ) -> torch.Tensor:
        forms = {(image.dtype, tuple(image.shape[:-2])) for image in images}
        if len(forms) > 1:
            raise ValueError(f"cannot pad {field!r} into one batch, since its types or channels differ: {forms}")
        sides = [rounded_up(max(image.shape[axis] for image in images), self.multiple) for axis in (-2, -1)]
        shape, dtype = (len(images), *images[0].shape[:-2], *sides), images[0].dtype
        written = destination.written(field)
        size = images[0].element_size()
        fits = written is not None and (written.shape, written.itemsize) == (shape, size)
        memory = written if written is not None and fits else destination.empty(shape, f"i{size}", whole_batch=True)
        batch = torch.from_numpy(memory.view(f"i{size}")).view(dtype)
        value = torch.tensor(fill).to(dtype).view(-1, 1, 1) if len(fill) > 1 else fill[0]
        for place, image in zip(batch, images, strict=True):
            height, width = image.shape[-2:]
            if (place.data_ptr(), place.stride()) != (image.data_ptr(), image.stride()):
                place[..., :height, :width] = image
            place[..., height:, :] = value
            place[..., :height, width:] = value
        return batch


def _tensor(value: object) -> torch.Tensor:
    return torch.as_tensor(value) if isinstance(value, np.ndarray | torch.Tensor) else to_image(value)
