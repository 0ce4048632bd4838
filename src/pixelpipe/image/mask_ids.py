"""The class ids of a mask. The native core moves bytes, so it holds wider ids as a plane for each byte."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pixelpipe.image.errors import undecodable
from pixelpipe.image.pillow import PillowImage
from pixelpipe.types import Array


class OpenedMask(PillowImage):
    """A mask that the native codecs leave to Pillow."""

    def __init__(self, data: bytes, name: str, exif: bool) -> None:
        super().__init__(data, name, None, exif)
        self.channels = 4 if self.image.mode == "I" else 2 if self.image.mode.startswith("I;16") else 1

    def planes(self, shrink: int) -> tuple[NDArray[np.uint8], int]:
        image = self.load()
        values = np.asarray(image)
        if image.mode in ("LA", "PA") or (values.ndim == 3 and (values[..., 1:3] == values[..., :1]).all()):
            values = values[..., 0]
        if values.ndim == 3 or image.mode == "F":
            raise undecodable(
                self.name,
                f"a mask holds one integer per pixel, but its mode is {image.mode}; map its colours to classes, "
                "as pp.folder's palette= does",
            )
        if image.mode == "1":
            values = values != 0  # Pillow's booleans hold 255
        return values.astype(f">u{self.channels}")[..., None].view(np.uint8).transpose(2, 0, 1), 1


def joined(planes: NDArray[np.uint8]) -> Array:
    """…×B×H×W bytes, the highest first, as …×H×W ids: uint8 if B is 1, and otherwise int32."""
    first, *rest = np.moveaxis(planes, -3, 0)
    ids: Array = first.astype(np.int32) if rest else first
    for plane in rest:
        ids <<= 8
        ids |= plane
    return ids
