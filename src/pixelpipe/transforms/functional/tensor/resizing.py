import torch
from torch import Tensor
from torch.nn.functional import interpolate

from pixelpipe.errors import TransformError
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.functional.tensor.convert import as_float, rounded_like


def resize(image: Tensor, height: int, width: int, mode: str, antialias: bool) -> Tensor:
    if mode in ["nearest", "nearest-exact", "pillow-nearest"]:
        return _pick(_pick(image, -2, height, mode), -1, width, mode)
    if mode in ["box", "hamming"]:
        raise TransformError(f"{mode} interpolation needs a PIL image: use bilinear or bicubic, or decoder='pil'")
    if not torch.compiler.is_compiling():
        if image.numel() == 0:
            return image.new_empty(list(image.shape[:-2]) + [height, width])  # noqa: RUF005 (for TorchScript)
        elif image.shape[-2] == height and image.shape[-1] == width:
            return image
    height, width = C.whole(C.maximum(height, 1)), C.whole(C.maximum(width, 1))  # export cannot tell that they are
    batch = image[None] if image.dim() == 3 else image.flatten(0, -4)
    if image.dtype == torch.uint8 and image.device.type == "cpu":
        batch = interpolate(batch, [height, width], mode=mode, antialias=antialias)
    else:
        batch = rounded_like(interpolate(as_float(batch), [height, width], mode=mode, antialias=antialias), image)
    return batch[0] if image.dim() == 3 else torch.unflatten(batch, 0, image.shape[:-3])


def _pick(image: Tensor, axis: int, count: int, mode: str) -> Tensor:
    """Nearest neighbours along one axis, for any type. The step is a float32, as in torch's own kernel."""
    side = image.shape[axis]
    if mode == "pillow-nearest":  # Pillow adds up its steps, and at a boundary the rounding of that sum decides
        steps = torch.full([count], side, dtype=torch.float64) / count
        steps[0] /= 2
        return image.index_select(axis, steps.cumsum(0).long().clamp(max=side - 1).to(image.device))
    step = torch.full([1], side, device=image.device).float() / torch.full([1], count, device=image.device)
    places = torch.arange(count, device=image.device).float() + (0.5 if mode == "nearest-exact" else 0.0)
    return image.index_select(axis, (places * step).long().clamp(max=side - 1))
