"""Decoding as a torch operator, so that a saved file can start from an image file's bytes."""

import functools
import sys
from collections.abc import Callable
from typing import ClassVar, TypeVar, cast

import torch
from torch import Tensor

from pixelpipe.errors import SampleTypeError, TransformError
from pixelpipe.image.decoder import decode_tensor
from pixelpipe.image.options import CHANNELS, DecodeOptions
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.scripting import Column

_Function = TypeVar("_Function", bound=Callable[..., object])
shared_options = functools.cache(DecodeOptions)  # making them anew is a good part of a small image's cost


def uncompiled(function: _Function) -> _Function:
    """`torch.compiler.disable`, without its second of imports in a program that compiles nothing."""
    chosen = [function]

    @functools.wraps(function)
    def call(*arguments: object, **options: object) -> object:
        if len(chosen) == 1 and "torch._dynamo" in sys.modules:
            chosen.append(torch.compiler.disable(function))  # type: ignore[no-untyped-call]
        return chosen[-1](*arguments, **options)

    return cast(_Function, call)


def define(name: str, schema: str, function: Callable[..., object], shapes: Callable[..., object]) -> None:
    """Defines an operator. Saved files name it, so its schema can only ever gain arguments with defaults."""
    if not hasattr(torch.ops.pixelpipe, name):  # it is there if the C++ library has been loaded
        torch.library.define(f"pixelpipe::{name}", schema)
        torch.library.impl(f"pixelpipe::{name}", "default", uncompiled(function))
        torch.library.register_fake(f"pixelpipe::{name}", shapes)


def bytes_in(data: Tensor, who: str) -> bytes:
    if not isinstance(data, Tensor):
        raise SampleTypeError(f"{who} must be a file's bytes, but is a {type(data).__name__}")
    if data.dtype != torch.uint8 or data.dim() != 1:
        raise TransformError(
            f"{who} must be a file's bytes as 1-D uint8, not {data.dtype} of shape {list(data.shape)}: "
            "use torch.from_numpy(numpy.fromfile(path, 'uint8')), or leave decoding out if the image is decoded already"
        )
    return data.cpu().numpy().tobytes()


def _decode(data: Tensor, color: str | None, exif: bool) -> Tensor:
    return decode_tensor(bytes_in(data, "the input of DecodeImage"), shared_options(color, exif)).to(data.device)


def _decoded_shape(data: Tensor, color: str | None, exif: bool) -> Tensor:
    context = torch.library.get_ctx()
    height, width = context.new_dynamic_size(min=1), context.new_dynamic_size(min=1)
    return data.new_empty([CHANNELS[color] or context.new_dynamic_size(min=1, max=4), height, width])


define("decode_image", "(Tensor data, str? color, bool exif) -> Tensor", _decode, _decoded_shape)


class DecodeImage(Transform):
    """Decodes a file's bytes, as a 1-D uint8 tensor, to a uint8 C×H×W image with the pixels that a pipe would give.

    The arguments are those of `Pipe.decode`. `draft` counts only where decoding is fused with a resize: at the start
    of the transform of `pp.read` or of a Predictor.
    """

    _added: ClassVar[dict[str, object]] = {"draft": False}

    _unfused = "takes bytes that no .decode() has marked as an image"

    def __init__(self, color: str | None = "RGB", exif: bool = True, draft: bool = False) -> None:
        super().__init__()
        self.color = DecodeOptions(color).color
        self.exif = bool(exif)
        self.draft = bool(draft)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        data = canvas.image
        if isinstance(data, Tensor):
            canvas.image = torch.ops.pixelpipe.decode_image(data, self.color, self.exif)
        elif isinstance(data, (bytes, bytearray, memoryview)) or hasattr(data, "read"):
            canvas.image = decode_tensor(data, shared_options(self.color, self.exif))
        else:
            raise SampleTypeError(
                f"DecodeImage takes a file's bytes, or a 1-D uint8 tensor of them, not a {type(data).__name__}"
            )
