import io

from PIL import Image, ImageEnhance, ImageFilter
from torch import Tensor

from pixelpipe.transforms.functional.pil.convert import like, to_tensor
from pixelpipe.transforms.functional.tensor import filters as tensor


def gaussian_blur(image: Image.Image, size: list[int], sigma: list[float]) -> Image.Image:
    """Through the tensor kernel: Pillow's own blur is a stack of boxes, and has no kernel size."""
    return like(tensor.gaussian_blur(to_tensor(image), size, sigma), image)


def box_blur(image: Image.Image, sigma: float) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(sigma))


def sharpness(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Sharpness(image).enhance(factor)


def add_noise(image: Image.Image, noise: Tensor, clip: bool) -> Image.Image:
    return like(tensor.add_noise(to_tensor(image), noise, clip), image)


def jpeg(image: Image.Image, quality: int) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file).copy()
