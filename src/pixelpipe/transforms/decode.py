"""Decoding as a torch operator, so that a saved file can start from an image file's bytes."""

import torch
from torch import Tensor

from pixelpipe.image.decode import decode_tensor
from pixelpipe.image.options import CHANNELS, DecodeOptions
from pixelpipe.transforms.aliases import Column
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.eager.canvas import Canvas

# Saved files name this operator, so its schema can only ever gain arguments with defaults.
_OPERATOR = "pixelpipe::decode_image"
torch.library.define(_OPERATOR, "(Tensor data, str? color, bool exif) -> Tensor")


def _decode(data: Tensor, color: str | None, exif: bool) -> Tensor:
    if data.dtype != torch.uint8 or data.dim() != 1:
        raise ValueError(
            f"DecodeImage takes a file's bytes as 1-D uint8, not {data.dtype} of shape {list(data.shape)}: "
            "use torch.from_numpy(numpy.fromfile(path, 'uint8')), or leave it out if the image is decoded already"
        )
    return decode_tensor(data.cpu().numpy().tobytes(), DecodeOptions(color, exif)).to(data.device)


def _decoded_shape(data: Tensor, color: str | None, exif: bool) -> Tensor:
    context = torch.library.get_ctx()
    height, width = context.new_dynamic_size(min=1), context.new_dynamic_size(min=1)
    return data.new_empty([CHANNELS[color] or context.new_dynamic_size(min=1, max=4), height, width])


torch.library.impl(_OPERATOR, "default", _decode)
torch.library.register_fake(_OPERATOR, _decoded_shape)


class DecodeImage(Transform):
    """A 1-D uint8 tensor of a file's bytes to a uint8 C×H×W image, with the pixels that a pipe would give."""

    def __init__(self, color: str | None = "RGB", exif: bool = True) -> None:
        super().__init__()
        self.color = DecodeOptions(color).color
        self.exif = bool(exif)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        data = canvas.image
        if isinstance(data, Tensor):
            canvas.image = torch.ops.pixelpipe.decode_image(data, self.color, self.exif)
        elif isinstance(data, (bytes, bytearray, memoryview)) or hasattr(data, "read"):
            canvas.image = decode_tensor(data, DecodeOptions(self.color, self.exif))
        else:
            raise TypeError(
                f"DecodeImage takes a file's bytes, or a 1-D uint8 tensor of them, not a {type(data).__name__}"
            )
