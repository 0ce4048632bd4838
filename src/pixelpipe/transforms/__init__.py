"""Image transforms with the names, arguments and defaults of `torchvision.transforms.v2`.

Each is an `nn.Module` that takes a tensor, a PIL image or a sample, moves annotations with the image, and scripts.
"""

from pixelpipe.transforms import functional
from pixelpipe.transforms.containers import Compose, Identity, RandomApply, RandomChoice, RandomOrder, Views
from pixelpipe.transforms.convert import (
    ConvertImageDtype,
    LinearTransformation,
    Normalize,
    PILToTensor,
    ToDtype,
    ToImage,
    ToPILImage,
    ToPureTensor,
    ToTensor,
)
from pixelpipe.transforms.foreign import Lambda
from pixelpipe.transforms.geometry import (
    CenterCrop,
    FiveCrop,
    Pad,
    RandomCrop,
    RandomErasing,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    RandomZoomOut,
    TenCrop,
)
from pixelpipe.transforms.interpolation import InterpolationMode
from pixelpipe.transforms.resizing import RandomResize, RandomResizedCrop, RandomShortestSize, Resize, ScaleJitter

__all__ = [
    "CenterCrop",
    "Compose",
    "ConvertImageDtype",
    "FiveCrop",
    "Identity",
    "InterpolationMode",
    "Lambda",
    "LinearTransformation",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomHorizontalFlip",
    "RandomOrder",
    "RandomResize",
    "RandomResizedCrop",
    "RandomShortestSize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "ScaleJitter",
    "TenCrop",
    "ToDtype",
    "ToImage",
    "ToPILImage",
    "ToPureTensor",
    "ToTensor",
    "Views",
    "functional",
]
