"""The lossy steps of JPEG in plain tensor operations, so that they script and run on any device.

Entropy coding loses nothing and is left out. All arithmetic is the fixed-point kind that Pillow's codec uses, held in
float64, so the bytes are those of saving with Pillow (4:2:0) and loading again.
"""

import io

import torch
from PIL import Image
from torch import Tensor

from pixelpipe.errors import SampleTypeError
from pixelpipe.transforms.functional.geometry import extend
from pixelpipe.transforms.functional.inputs import check_color
from pixelpipe.transforms.scripting import Picture


def _quantizers(quality: int, chroma: bool, like: Tensor) -> Tensor:
    """Tables K.1 and K.2 of ITU-T T.81, scaled for a quality."""
    if chroma:
        corner = torch.tensor([[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]])
        base = torch.constant_pad_nd(corner, [0, 4, 0, 4], 99)
    else:
        base = torch.tensor(
            [
                [16, 11, 10, 16, 24, 40, 51, 61],
                [12, 12, 14, 19, 26, 58, 60, 55],
                [14, 13, 16, 24, 40, 57, 69, 56],
                [14, 17, 22, 29, 51, 87, 80, 62],
                [18, 22, 37, 56, 68, 109, 103, 77],
                [24, 35, 55, 64, 81, 104, 113, 92],
                [49, 64, 78, 87, 103, 121, 120, 101],
                [72, 92, 95, 98, 112, 100, 103, 99],
            ]
        )
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    return ((base * percent + 50) // 100).clamp(1, 255).to(like)


def _basis(like: Tensor) -> Tensor:
    """8192 √2 cos((2x + 1) u π / 16), as the 13-bit factorisation of Loeffler, Ligtenberg and Moschytz rounds it."""
    half = torch.tensor(
        [
            [8192, 8192, 8192, 8192],
            [11363, 9633, 6437, 2260],
            [10703, 4433, -4433, -10703],
            [9633, -2259, -11362, -6436],
            [8192, -8192, -8192, 8192],
            [6437, -11362, 2261, 9633],
            [4433, -10704, 10704, -4433],
            [2260, -6436, 9633, -11363],
        ]
    )
    return torch.cat([half, half.flip(1) * torch.tensor([1, -1] * 4)[:, None]], 1).to(like)


def _descale(values: Tensor, bits: int) -> Tensor:
    return (values / (1 << bits) + 0.5).floor()


def _fill_out(planes: Tensor, rows: int, columns: int) -> Tensor:
    """Repeats the last row and column up to the next multiples."""
    return extend(planes, [0, 0, -planes.shape[-1] % columns, -planes.shape[-2] % rows], "edge")


def _quantized(planes: Tensor, quality: int, chroma: bool) -> Tensor:
    basis, steps = _basis(planes), _quantizers(quality, chroma, planes)
    blocks = (_fill_out(planes, 8, 8) - 128).unfold(-2, 8, 8).unfold(-2, 8, 8)
    spectrum = _descale(basis @ _descale(blocks @ basis.t(), 11), 15)
    spectrum = spectrum.sign() * (spectrum.abs() / (8 * steps) + 0.5).floor() * steps
    blocks = _descale(_descale(basis.t() @ spectrum, 11) @ basis, 18)
    return (blocks.transpose(-3, -2).flatten(-2).flatten(-3, -2) + 128).clamp(0, 255)


def _halved(planes: Tensor) -> Tensor:
    sums = _fill_out(planes, 2, 16).unfold(-2, 2, 2).unfold(-2, 2, 2).sum([-2, -1])
    return (sums + 1 + torch.arange(sums.shape[-1], device=sums.device) % 2) // 4


def _doubled(planes: Tensor) -> Tensor:
    """Each new sample is three parts of the nearer old one to one part of the farther."""
    if planes.shape[-1] <= 2:
        return planes.repeat_interleave(2, -1).repeat_interleave(2, -2)
    wide = extend(planes, [1, 1, 1, 1], "edge")
    near = 3 * wide[..., 1:-1, :]
    rows = torch.stack([near + wide[..., :-2, :], near + wide[..., 2:, :]], -2).flatten(-3, -2)
    near = 3 * rows[..., 1:-1]
    return torch.stack([near + rows[..., :-2] + 8, near + rows[..., 2:] + 7], -1).flatten(-2) // 16


def jpeg(image: Picture, quality: int) -> Picture:
    """Returns the image as it would be after saving it as a JPEG of this `quality` and loading it again."""
    check_color(image)
    if quality < 1 or quality > 100:
        raise ValueError(f"quality must be between 1 and 100, but is {quality}")
    if not isinstance(image, Tensor):
        file = io.BytesIO()
        image.save(file, "JPEG", quality=quality)
        return Image.open(file).copy()
    if image.dtype != torch.uint8:
        raise SampleTypeError("JPEG needs a uint8 image: put it before T.ToDtype")
    height, width = image.shape[-2], image.shape[-1]
    values = (image.cpu() if image.device.type == "mps" else image).double()
    if image.shape[-3] == 1:
        return _quantized(values, quality, False)[..., :height, :width].to(image)
    red, green, blue = values.unbind(-3)
    luma = _quantized(_descale(19595 * red + 38470 * green + 7471 * blue, 16), quality, False)[..., :height, :width]
    chroma = torch.stack([32768 * blue - 11059 * red - 21709 * green, 32768 * red - 27439 * green - 5329 * blue])
    chroma = _quantized(_halved(_descale(chroma - 1, 16) + 128), quality, True)
    cb, cr = (_doubled(chroma[..., : (height + 1) // 2, : (width + 1) // 2])[..., :height, :width] - 128).unbind(0)
    offsets = torch.stack([91881 * cr, -22554 * cb - 46802 * cr, 116130 * cb], -3)
    return (luma.unsqueeze(-3) + _descale(offsets, 16)).clamp(0, 255).to(image)
