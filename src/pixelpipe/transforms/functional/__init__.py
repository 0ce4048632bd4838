"""The operations behind the transforms, at fixed parameters. Each takes a tensor or a PIL image, and scripts.

A `*_kernel` checks nothing, so that it also serves masks and maps of any shape. TorchScript does not compile the branch
for a PIL image, but must be able to parse it: it can hold no lambda.
"""

from pixelpipe.transforms.functional.boxes import (
    clamp_bounding_boxes,
    convert_bounding_box_format,
    sanitize_bounding_boxes,
)
from pixelpipe.transforms.functional.color import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    autocontrast,
    equalize,
    grayscale_to_rgb,
    invert,
    permute_channels,
    posterize,
    rgb_to_grayscale,
    solarize,
)
from pixelpipe.transforms.functional.compression import jpeg
from pixelpipe.transforms.functional.convert import (
    convert_image_dtype,
    normalize,
    pil_to_tensor,
    to_dtype,
    to_image,
    to_pil_image,
    to_tensor,
)
from pixelpipe.transforms.functional.filters import adjust_sharpness, gaussian_blur, gaussian_noise
from pixelpipe.transforms.functional.geometry import (
    center_crop,
    crop,
    erase,
    five_crop,
    horizontal_flip,
    pad,
    ten_crop,
    vertical_flip,
)
from pixelpipe.transforms.functional.inputs import get_dimensions, get_image_size, get_num_channels, get_size
from pixelpipe.transforms.functional.resizing import resize, resized_crop
from pixelpipe.transforms.functional.warp import affine, elastic, perspective, rotate
from pixelpipe.transforms.interpolation import InterpolationMode

hflip, vflip = horizontal_flip, vertical_flip
elastic_transform, to_grayscale, get_image_num_channels = elastic, rgb_to_grayscale, get_num_channels

__all__ = [
    "InterpolationMode",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "affine",
    "autocontrast",
    "center_crop",
    "clamp_bounding_boxes",
    "convert_bounding_box_format",
    "convert_image_dtype",
    "crop",
    "elastic",
    "elastic_transform",
    "equalize",
    "erase",
    "five_crop",
    "gaussian_blur",
    "gaussian_noise",
    "get_dimensions",
    "get_image_num_channels",
    "get_image_size",
    "get_num_channels",
    "get_size",
    "grayscale_to_rgb",
    "hflip",
    "horizontal_flip",
    "invert",
    "jpeg",
    "normalize",
    "pad",
    "permute_channels",
    "perspective",
    "pil_to_tensor",
    "posterize",
    "resize",
    "resized_crop",
    "rgb_to_grayscale",
    "rotate",
    "sanitize_bounding_boxes",
    "solarize",
    "ten_crop",
    "to_dtype",
    "to_grayscale",
    "to_image",
    "to_pil_image",
    "to_tensor",
    "vertical_flip",
    "vflip",
]
