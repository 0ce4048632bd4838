"""Image transforms with the names, arguments and defaults of `torchvision.transforms.v2`.

Each is an `nn.Module` that takes a tensor, a PIL image or a sample, moves annotations with the image, and scripts.
"""

from pixelpipe.transforms import functional
from pixelpipe.transforms.adapters import conversion as _conversion
from pixelpipe.transforms.auto_augment import AugMix, AutoAugment, RandAugment, TrivialAugmentWide
from pixelpipe.transforms.boxes import (
    ClampBoundingBoxes,
    ClampKeyPoints,
    RandomIoUCrop,
    SanitizeBoundingBoxes,
    SanitizeKeyPoints,
    SetClampingMode,
)
from pixelpipe.transforms.color import (
    RGB,
    ColorJitter,
    Grayscale,
    RandomAutocontrast,
    RandomChannelPermutation,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPhotometricDistort,
    RandomPosterize,
    RandomSolarize,
)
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
from pixelpipe.transforms.decode import DecodeImage
from pixelpipe.transforms.filters import JPEG, GaussianBlur, GaussianNoise, RandomAdjustSharpness
from pixelpipe.transforms.fitting import BucketCrop, Letterbox, PadTo
from pixelpipe.transforms.foreign import Lambda, SampleLambda
from pixelpipe.transforms.geometry import (
    CenterCrop,
    FiveCrop,
    Pad,
    RandomCrop,
    RandomErasing,
    RandomHorizontalFlip,
    RandomRotate90,
    RandomVerticalFlip,
    RandomZoomOut,
    TenCrop,
)
from pixelpipe.transforms.interpolation import InterpolationMode
from pixelpipe.transforms.mixing import CutMix, MixUp
from pixelpipe.transforms.policies import AutoAugmentPolicy
from pixelpipe.transforms.resizing import RandomResize, RandomResizedCrop, RandomShortestSize, Resize, ScaleJitter
from pixelpipe.transforms.warp import ElasticTransform, RandomAffine, RandomPerspective, RandomRotation

# The function hides the module `convert`, which keeps its name because saved transforms refer to it.
convert = _conversion.convert

__all__ = [
    "JPEG",
    "RGB",
    "AugMix",
    "AutoAugment",
    "AutoAugmentPolicy",
    "BucketCrop",
    "CenterCrop",
    "ClampBoundingBoxes",
    "ClampKeyPoints",
    "ColorJitter",
    "Compose",
    "ConvertImageDtype",
    "CutMix",
    "DecodeImage",
    "ElasticTransform",
    "FiveCrop",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "Identity",
    "InterpolationMode",
    "Lambda",
    "Letterbox",
    "LinearTransformation",
    "MixUp",
    "Normalize",
    "PILToTensor",
    "Pad",
    "PadTo",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "SampleLambda",
    "SanitizeBoundingBoxes",
    "SanitizeKeyPoints",
    "ScaleJitter",
    "SetClampingMode",
    "TenCrop",
    "ToDtype",
    "ToImage",
    "ToPILImage",
    "ToPureTensor",
    "ToTensor",
    "TrivialAugmentWide",
    "Views",
    "convert",
    "functional",
]
