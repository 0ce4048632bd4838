from PIL import Image

from pixelpipe.transforms.interpolation import PIL_FILTERS


def pil_filter(mode: str) -> Image.Resampling:
    return Image.Resampling(PIL_FILTERS.index(mode.removesuffix("-exact").removeprefix("pillow-")))


def resize(image: Image.Image, height: int, width: int, mode: str) -> Image.Image:
    return image.resize((width, height), pil_filter(mode))
