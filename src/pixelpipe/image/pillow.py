"""Decodes to 8 bits through Pillow, for every file that the native codecs leave alone."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, TiffImagePlugin

from pixelpipe.image import depth_loss, png, tiff
from pixelpipe.image.errors import blaming, raise_if_environmental, unclear, undecodable
from pixelpipe.image.identify import check_length, identify
from pixelpipe.image.options import CHANNELS, DEPTH, check_pixels, max_pixels

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class PillowImage:
    """An image whose header has been read and checked against the pixel limit.

    It refuses a file that in 8-bit colour would lose what it `keeps`. With `clip`, it leaves deep samples to Pillow's
    `convert`.
    """

    dtype: np.dtype[np.generic] = np.dtype(np.uint8)

    def __init__(
        self, data: bytes, name: str, color: str | None, exif: bool, keeps: Collection[str] = (), clip: bool = False
    ) -> None:
        limit = max_pixels()
        with blaming(name):
            image = identify(data)
            if image.format == "TIFF" and image.height * image.width > limit and not tiff.has_tifffile():
                raise ValueError(
                    f"it is {image.width}×{image.height} pixels, over the limit of {limit:,}; to crop it without "
                    "decoding the rest, run `pip install 'pixelpipe[tiff]'`, or else raise PIXELPIPE_MAX_PIXELS"
                )
            check_pixels(image.height, image.width, limit)
            if image.mode == "P" and image.palette is None:
                raise ValueError("it says that it has a palette, but has none")
            if isinstance(image, TiffImagePlugin.TiffImageFile) and not clip:
                tiff.fix_planar_tiles(image)
            self.mode = color or stored_mode(image)
        self.name, self.data, self._keeps, self._clip = name, data, keeps, clip
        self.image = image
        self.format = "JPEG" if image.format == "MPO" else str(image.format)
        self.channels = CHANNELS[color] or len(self.mode)
        self.orientation = _orientation(image, data) if exif else 1
        self.height, self.width = image.size if self.orientation > 4 else image.size[::-1]

    def load(self) -> Image.Image:
        """The pixels in the file's own mode and orientation."""
        image = self.image
        with blaming(self.name):
            check_length(image, len(self.data))
            if isinstance(image, PngImagePlugin.PngImageFile) and image.tile and not ImageFile.LOAD_TRUNCATED_IMAGES:
                png.check_stream(self.data, image.width * image.height)
            if isinstance(image, TiffImagePlugin.TiffImageFile) and image.tile:
                # Pillow holds a TIFF to its own, lower limit when it has to allocate for it.
                stored = image.tag_v2[TiffImagePlugin.IMAGEWIDTH], image.tag_v2[TiffImagePlugin.IMAGELENGTH]
                image.im = Image.new(image.mode, stored).im
            try:
                image.load()
            except (OSError, RuntimeError):
                # Most C decoders report a lack of memory as damage. If the file was not the cause, this fails too.
                np.empty((image.height, image.width, 8), np.uint8)
                raise
        return image

    def planes(self, shrink: int) -> tuple[NDArray[np.uint8], int]:
        """The pixels as C×H×W, not yet upright, and by how much they are shrunk: a JPEG by `shrink`, the rest by 1.
        Grey that was asked for as RGB is left as one channel."""
        width, height = self.image.size
        drafted = self.image.draft(None, (width // shrink, height // shrink)) if shrink > 1 else None
        shrink = round(width / drafted[1][2]) if drafted else 1
        image = self.converted("L" if self.mode == "RGB" and stored_mode(self.image) == "L" else self.mode)
        if image.size != (-(-width // shrink), -(-height // shrink)):
            raise undecodable(self.name, f"its header says {width}×{height} pixels, but it holds {image.size}")
        return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1), shrink

    def converted(self, mode: str) -> Image.Image:
        """The pixels in an 8-bit mode, not yet turned upright."""
        with blaming(self.name):
            image, loss = self.in_8_bits()
            if loss:
                raise unclear(self.name, loss)
            if mode == "RGBA" and self.image.format == "PNG" and png.is_deep(self.data):
                image = self._with_deep_key(image)
            return image if image.mode == mode else image.convert(mode)

    def in_8_bits(self) -> tuple[Image.Image, str | None]:
        """The pixels in 8 bits, and a message if they have lost something that it `keeps`."""
        with blaming(self.name):
            return self._in_8_bits()

    def _in_8_bits(self) -> tuple[Image.Image, str | None]:
        image, keeps = self.load(), set(self._keeps)
        if image.mode == "P" and "transparency" in image.info:
            return image.convert("RGBA"), None  # on any other way out of a palette with alpha, Pillow warns
        if image.mode == "LAB":
            return image.convert("RGB"), None
        if self._clip:
            return image.convert("L") if image.mode in depth_loss.DEEP_MODES else image, None
        levels, is_declared = depth_loss.in_8_bits(self.data, image)
        if is_declared:
            keeps.discard(DEPTH)
        return levels, depth_loss.find_loss(self.data, image, levels, self.mode, keeps)

    def _with_deep_key(self, image: Image.Image) -> Image.Image:
        """A 16-bit PNG's transparent colour has to be compared in all its bits."""
        key = self.image.info.get("transparency")
        if key is None:
            return image
        opaque = (png.deep_samples(self.data) != key).any(2)
        return Image.merge("RGBA", [*image.convert("RGB").split(), Image.fromarray(opaque * np.uint8(255))])

    def upright(self, image: Image.Image) -> Image.Image:
        if self.orientation == 1:
            return image
        turned = image.transpose(_UPRIGHT[self.orientation])
        for key in ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp"):
            turned.info.pop(key, None)  # or the user's own exif_transpose would turn it again
        return turned


def stored_mode(image: Image.Image) -> str:
    """The 8-bit mode that keeps what the file holds: palettes and other colour spaces become RGB."""
    if image.mode in ("L", "LA", "RGB", "RGBA"):
        return image.mode
    if image.mode == "1" or image.mode in depth_loss.DEEP_MODES:
        return "L"
    return "RGBA" if image.has_transparency_data else "RGB"


def _orientation(image: Image.Image, data: bytes) -> int:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return 1  # Pillow turns these itself
    try:
        if image.format == "PNG":
            image = Image.Image()
            image.info.update(png.orientation_info(data).items())
        value = image.getexif().get(ExifTags.Base.Orientation)
        return int(value) if value is not None and value in _UPRIGHT else 1
    except Exception as error:  # broken EXIF must not cost the image
        raise_if_environmental(error)
        return 1
