"""Decodes one image. `ImageDecoder` holds the arguments of `.decode()`, and chooses among the functions here.

A source is bytes or a binary stream, whose `name` is used in errors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import IO, Any, TypeAlias

import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray

from pixelpipe.errors import PipelineError, call_user_code
from pixelpipe.formats.webdataset import decode_field
from pixelpipe.image import depth_loss, full_depth, mask_ids
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.errors import DecodeError, blaming, name_of, raise_first, raise_if_environmental, unclear
from pixelpipe.image.options import DEPTH, Bits, DecodeOptions, decode_options
from pixelpipe.image.pillow import PillowImage
from pixelpipe.image.program import Program
from pixelpipe.storage.streams import MemoryStream, Readable, read_all
from pixelpipe.storage.terminal import printable
from pixelpipe.types import Array

Decoder: TypeAlias = str | Callable[[IO[bytes]], object] | None  # the `decoder` argument

ARRAY = "array"  # in place of a field's kind, for a `.npy` file that is no image
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


class ImageDecoder:
    """`color="auto"` is RGB for 8-bit files, and leaves the rest as it is.

    If it `fuses`, the native core gives the same images from `options`. `text` is how the user wrote it.
    """

    # Whether its files outlast a later `.decode()`, in a field of no picture kind: RGB would ruin a mask.
    is_final = False
    palette: Callable[[Any], torch.Tensor] | None = None  # turns a mask, or its file, into classes
    refusal: tuple[str, str] | None = None  # a kind of field, and why its files cannot be decoded as that

    def __init__(
        self,
        output: Decoder = "tensor",
        *,
        color: str | None = "auto",
        exif: bool = True,
        draft: bool = False,
        bits: Bits = "auto",
        palette: Callable[[Any], torch.Tensor] | None = None,
    ) -> None:
        if not (output is None or callable(output) or output in ("tensor", "pil")):
            raise ValueError(f'decoder must be "tensor", "pil", a function of an open file, or None, not {output!r}')
        if output == "pil" and bits is None:
            raise ValueError('bits=None gives tensors, since a PIL image cannot hold every type: leave out "pil"')
        self.output = output
        self.options = decode_options(color, exif, draft, bits)
        self.palette = palette
        self.fuses = output == "tensor"
        self._array_color = None if color == "auto" else color
        shown = [] if output == "tensor" else [getattr(output, "__name__", repr(output))]
        shown += [] if color in ("auto", "RGB") else [f"color={color!r}"]
        given = [("exif", exif, True), ("draft", draft, False), ("bits", bits, "auto")]
        shown += [f"{name}={value!r}" for name, value, default in given if value != default]
        shown += [] if palette is None else ["palette=..."]
        self.text = f".decode({', '.join(shown)})"

    @staticmethod
    def native(options: DecodeOptions) -> ImageDecoder:
        """One that gives tensors with these very options."""
        decoder = ImageDecoder()
        decoder.options = options
        return decoder

    def may_misread(self, kind: str) -> bool:
        """Whether files of this kind need a survey: masks that may not hold ids, or images that may not fit 8 bits."""
        if callable(self.output) or (self.refusal is not None and self.refusal[0] == kind):
            return False
        return self.palette is None if kind == "segmentation" else kind == "image" and DEPTH in self.options.keeps

    def refusing(self, kind: str, why: str) -> ImageDecoder:
        """A copy that raises `why` for any file of this kind."""
        other = copy(self)
        other.refusal, other.fuses = (kind, why), self.fuses and kind != "image"
        return other

    def taking_dark_images(self) -> ImageDecoder:
        """A copy that accepts deep images whose values use little of their range."""
        other = copy(self)
        other.options = replace(self.options, keeps=self.options.keeps - {DEPTH})
        return other

    @property
    def fuses_masks(self) -> bool:
        return self.palette is None and (self.refusal is None or self.refusal[0] != "segmentation")

    def __call__(self, source: Readable, kind: str = "image") -> object:
        """Decodes one file now, for a field of this kind."""
        if self.refusal is not None and self.refusal[0] == kind:
            raise PipelineError(printable(self.refusal[1]))
        if kind == ARRAY:
            return decode_member(source, "npy")
        if kind == "segmentation":
            return (self.palette or decode_mask)(source)
        if kind == "map":
            return decode_tensor(source, DecodeOptions(None, self.options.exif, bits=None))
        if self.output == "tensor":
            return decode_tensor(source, self.options)
        if callable(self.output):
            return call_user_code(self.output, MemoryStream(read_all(source), getattr(source, "name", "bytes")))
        return decode_pil(source, self.options)

    def takes_npy_as_image(self, kind: str) -> bool:
        if kind == "segmentation":
            return self.palette is not None
        return kind == "map" or (kind == "image" and self.options.bits is None)

    def converts(self, shape: Sequence[int]) -> bool:
        """Whether `from_array` would change an array of this shape."""
        return len(shape) == 3 and (self.output == "pil" or self._array_color not in (None, _MODES.get(shape[0])))

    def from_array(self, pixels: torch.Tensor) -> torch.Tensor | PIL.Image.Image:
        with blaming("an image that is an array"):
            if self.options.bits is None:
                return torch.from_numpy(full_depth.finished(pixels.numpy(), self._array_color))
            return self._converted(PIL.Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).numpy()), self._array_color)

    def from_pil(self, image: PIL.Image.Image) -> torch.Tensor | PIL.Image.Image:
        with blaming("a PIL image"):
            if self.options.bits is None:
                return torch.from_numpy(full_depth.from_pil(image, self.options.color))
            return self._converted(image, self.options.color)

    def _converted(self, image: PIL.Image.Image, color: str | None) -> torch.Tensor | PIL.Image.Image:
        if color and image.mode in depth_loss.DEEP_MODES and _needs_scaling(values := np.asarray(image)):
            levels = PIL.Image.fromarray(depth_loss.top_bits(values))
            if loss := depth_loss.find_loss(b"", PIL.Image.fromarray(values), levels, color, self.options.keeps):
                raise unclear("a PIL image", loss)
            image = levels
        image = image.convert(color) if color else image
        if self.output == "pil":
            return image
        return torch.from_numpy(np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).copy())


def _needs_scaling(values: NDArray[Any]) -> bool:
    """Whether Pillow's `convert` would make them white or black."""
    return bool(values.max() > 255 or (values.dtype.kind == "f" and values.max() <= 1))


def decode_tensor(source: Readable, options: DecodeOptions) -> torch.Tensor:
    """The image as uint8 C×H×W, with the same values as `decode_pil`. With `bits=None`, of the file's own type."""
    return torch.from_numpy(_whole(ImageBatch([source], options)))


def decode_pil(source: Readable, options: DecodeOptions) -> PIL.Image.Image:
    """The image loaded, converted and upright."""
    opened = PillowImage(read_all(source), name_of(source), options.color, options.exif, options.keeps, options.clip)
    return opened.upright(opened.converted(opened.mode))


def decode_mask(source: Readable) -> torch.Tensor:
    """The H×W integers that the file stores (a palette's indices, never its colours): uint8, or int32 if deeper."""
    return torch.from_numpy(mask_ids.joined(_whole(ImageBatch([source], DecodeOptions(exif=False), masks=True))))


def image_size(source: Readable, exif: bool) -> tuple[int, int]:
    """(height, width), from the header alone."""
    batch = ImageBatch.for_sizes([source], exif)
    raise_first(batch.errors)
    return int(batch.heights[0]), int(batch.widths[0])


def _whole(batch: ImageBatch) -> Array:
    raise_first(batch.errors)
    batch.check_whole(0)
    pixels = np.empty((batch.channels[0], batch.heights[0], batch.widths[0]), batch.dtype)
    batch.run([(Program(batch.heights, batch.widths, len(pixels)), [pixels])])
    raise_first(batch.errors)
    return pixels


def decode_member(source: Readable, extension: str) -> object:
    """A file that is no image, such as JSON or text, as WebDataset decodes it."""
    data = read_all(source)
    try:
        return decode_field(extension, data)
    except Exception as error:
        raise_if_environmental(error)
        raise DecodeError(f"cannot decode {getattr(source, 'name', 'a field')} as {extension}: {error}") from error
