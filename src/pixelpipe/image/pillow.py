"""Decodes to 8 bits through Pillow, for every file that the native codecs leave alone."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, TiffImagePlugin

from pixelpipe.image import depth_loss, png
from pixelpipe.image.errors import blaming, raise_if_environmental, undecodable
from pixelpipe.image.identify import AS_STORED, check_length, identify
from pixelpipe.image.options import CHANNELS, check_pixels, max_pixels

_DEEP_MODES = frozenset({"I;16", "I;16L", "I;16B", "I;16N", "I", "F"})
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

    With `warned`, the set of what has been warned of already, it warns of what 8-bit colour loses. With `clip`, it
    leaves deep samples to Pillow's `convert`.
    """

    def __init__(
        self, data: bytes, name: str, color: str | None, exif: bool, warned: set[str] | None = None, clip: bool = False
    ) -> None:
        limit = max_pixels()
        with blaming(name):
            image = identify(data)
            check_pixels(image.height, image.width, limit)
            self.mode = color or stored_mode(image)
        self.name, self.data, self._warned, self._clip = name, data, None if clip else warned, clip
        self.image = image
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
            image = self._in_8_bits()
            lost = None if self._warned is None else depth_loss.find_loss(self.data, self.image, image, self.mode)
            if mode == "RGBA" and self.image.format == "PNG" and png.is_deep(self.data):
                image = self._with_deep_key(image)
            image = image if image.mode == mode else image.convert(mode)
        if lost and self._warned is not None:  # outside `blaming`, since a warning may be turned into an error
            depth_loss.warn_once(self.name, lost, self._warned)
        return image

    def loss(self) -> depth_loss.Loss | None:
        """What `converted` leaves out."""
        with blaming(self.name):
            return depth_loss.find_loss(self.data, self.image, self._in_8_bits(), self.mode)

    def _in_8_bits(self) -> Image.Image:
        image = self.load()
        if image.mode in _DEEP_MODES:
            return image.convert("L") if self._clip else _to_8_bits(image)
        if image.mode == "P" and "transparency" in image.info:
            return image.convert("RGBA")  # on any other way out of a palette with alpha, Pillow warns
        return image.convert("RGB") if image.mode == "LAB" else image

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
    if image.mode == "1" or image.mode in _DEEP_MODES:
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


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scales one deep channel, which `convert` would clip. As Pillow does for 16-bit colour, it keeps the top bits."""
    values = np.asarray(image)
    top = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= top):
        raise ValueError(
            f"its values run from {values.min()} to {values.max()}, outside 0 to {top}, so their scale is not known; "
            + AS_STORED
        )
    if image.mode == "F":
        return Image.fromarray(np.rint(values * 255).astype(np.uint8))
    twelve = isinstance(image, TiffImagePlugin.TiffImageFile) and image.tag_v2[TiffImagePlugin.BITSPERSAMPLE] == (12,)
    return Image.fromarray((values >> (4 if twelve else 8)).astype(np.uint8))
