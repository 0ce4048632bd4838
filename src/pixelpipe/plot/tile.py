"""One image of a contact sheet, with its boxes, masks and keypoints drawn on it."""

from __future__ import annotations

import colorsys
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from pixelpipe.types import Array

_VOID = 255  # in a segmentation, as VOC and most others mark what is not labelled
_MOST_NAMED = 6  # classes whose names are written on one segmentation


@functools.cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font has no accents or other scripts, so a system's comes first."""
    for name in ("DejaVuSans.ttf", "Arial Unicode.ttf"):
        try:
            return ImageFont.truetype(name, size)
        except OSError:
            continue
    return ImageFont.load_default(size)


def colour(number: int) -> tuple[int, int, int]:
    """A bright colour that is far from those of the numbers near this one."""
    shade = [(0.8, 1.0), (1.0, 0.8), (0.5, 1.0)][number % 3]  # hues come round again after 13, 34 or 55 numbers
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(number * 0.381966 % 1, *shade))
    return red, green, blue


def class_name(label: object, categories: Sequence[str] | None) -> str:
    label = label.tolist() if isinstance(label, torch.Tensor | np.ndarray | np.generic) else label
    if isinstance(label, list) and categories and len(label) == len(categories) and isinstance(label[0], float):
        if set(label) <= {0, 1}:
            return ", ".join(name for name, mark in zip(categories, label, strict=True) if mark)
        mixed = sorted(range(len(label)), key=label.__getitem__, reverse=True)[:2]  # by MixUp or CutMix
        return ", ".join(f"{label[index]:.0%} {categories[index]}" for index in mixed if label[index])
    return categories[label] if categories and isinstance(label, int) and 0 <= label < len(categories) else str(label)


def is_image(value: object) -> bool:
    if isinstance(value, torch.Tensor):
        return value.ndim == 3 and value.shape[0] <= 4 and (value.dtype == torch.uint8 or value.is_floating_point())
    return isinstance(value, Image.Image)


class Tile:
    """An image at the size at which it is shown, so a sheet of large photos takes little memory."""

    def __init__(
        self,
        image: Tensor | Image.Image,
        annotations: Mapping[str, list[Any]],
        side: int,
        categories: Sequence[str] | None,
        is_map: bool,
    ) -> None:
        """`annotations` are by kind, or are `labels`. A map, such as depth, is stretched from black to white."""
        if isinstance(image, Image.Image):
            image = torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)
        image = torch.as_tensor(image)
        image = image[None] if image.ndim == 2 else image
        self.is_float = image.is_floating_point() and not is_map
        self.scale = side / max(image.shape[1:])
        height, width = (max(round(length * self.scale), 1) for length in image.shape[1:])
        planes = image.detach().cpu()[: 3 if len(image) >= 3 else 1]
        # Enlarged pixels stay square, as a model gets them.
        method = Image.Resampling.NEAREST if self.scale >= 2 else Image.Resampling.BILINEAR
        small = [Image.fromarray(plane.float().numpy()).resize((width, height), method) for plane in planes]
        self.pixels = np.broadcast_to(np.dstack(list(map(np.asarray, small))), (height, width, 3))
        if image.dtype != torch.uint8 and not self.is_float:
            pixels = np.nan_to_num(self.pixels, posinf=0, neginf=0)
            self.pixels = (pixels - pixels.min()) * (255 / max(np.ptp(pixels), 1e-12))
        self.overlay = Image.new("RGBA", (width, height))
        labels = _rows(next(iter(annotations.get("labels", ())), None))
        for classes in annotations.get("segmentation", ()):
            self._draw_classes(classes, categories)
        for masks in annotations.get("masks", ()):
            for row, mask in enumerate(masks):
                self._tint(self._shrunk(mask) != 0, _tint_of(labels, row))
        for boxes in annotations.get("boxes", ()):
            self._draw_boxes(_rows(boxes), labels, categories)
        for keypoints in annotations.get("keypoints", ()):
            self._draw_keypoints(_rows(keypoints))

    def render(self, low: Array, high: Array) -> Image.Image:
        """`low` and `high` are the values of each channel that a float image shows as black and as white."""
        pixels = (self.pixels - low) * (255 / (high - low)) if self.is_float else self.pixels
        image = Image.fromarray(np.nan_to_num(pixels).round().clip(0, 255).astype(np.uint8))
        image.paste(self.overlay, mask=self.overlay)
        return image

    def _shrunk(self, plane: ArrayLike) -> NDArray[np.int32]:
        values = torch.as_tensor(plane).cpu().to(torch.int32).numpy()
        values = values.reshape(values.shape[-2:])
        return np.asarray(Image.fromarray(values).resize(self.overlay.size, Image.Resampling.NEAREST))

    def _tint(self, region: NDArray[np.bool_], tint: tuple[int, int, int]) -> None:
        self.overlay.paste((*tint, 120), mask=Image.fromarray(region))

    def _draw_classes(self, segmentation: ArrayLike, categories: Sequence[str] | None) -> None:
        """Class 0 is left clear, and 255 is white. The largest classes are named, if there are names."""
        classes = self._shrunk(segmentation)
        values, counts = np.unique(classes, return_counts=True)
        shown = [value for value in values[np.argsort(-counts)].tolist() if value]
        for value in shown:
            self._tint(classes == value, (255, 255, 255) if value == _VOID else colour(value))
        for value in [value for value in shown if categories and 0 < value < len(categories)][:_MOST_NAMED]:
            ys, xs = np.nonzero(classes == value)
            at = np.argmin(np.hypot(ys - np.median(ys), xs - np.median(xs)))
            self._write(class_name(value, categories), colour(value), int(xs[at]), int(ys[at]))

    def _write(self, name: str, tint: tuple[int, int, int], left: int, bottom: int) -> None:
        draw, name = ImageDraw.Draw(self.overlay), " ".join(name.split())
        width = draw.textlength(name, font(10)) + 2
        x, y = max(min(left, self.overlay.width - width), 0), max(bottom - 12, 0)
        draw.rectangle((x, y, x + width, y + 11), fill=tint)
        draw.text((x + 1, y), name, "black" if tint[0] + 2 * tint[1] > 400 else "white", font(10))

    def _draw_boxes(self, boxes: list[list[float]], labels: list[object], categories: Sequence[str] | None) -> None:
        """Only a class's largest box is named, as names on a flock would hide it. The others share its colour."""
        draw, placed = ImageDraw.Draw(self.overlay), []
        for row, box in enumerate(boxes):
            (left, right), (top, bottom) = (sorted(round(edge * self.scale) for edge in box[at::2]) for at in (0, 1))
            draw.rectangle((left, top, max(right - 1, left), max(bottom - 1, top)), outline=_tint_of(labels, row))
            placed.append(((right - left) * (bottom - top), row, left, top))
        named = {class_name(labels[row], categories): (row, *at) for _, row, *at in sorted(placed) if row < len(labels)}
        for name, (row, left, top) in named.items():
            self._write(name, _tint_of(labels, row), left, top)

    def _draw_keypoints(self, keypoints: list[list[list[float]]]) -> None:
        draw = ImageDraw.Draw(self.overlay)
        for points in keypoints:
            for number, (x, y, *visibility) in enumerate(points):
                if all(visibility):
                    draw.circle((x * self.scale, y * self.scale), 2, colour(number), "black")


def _rows(values: Any) -> list[Any]:
    return [] if values is None else values.tolist() if hasattr(values, "tolist") else list(values)


def _tint_of(labels: list[object], row: int) -> tuple[int, int, int]:
    """An object has the colour of its class or, if it has none, one of its own."""
    return colour(label if row < len(labels) and isinstance(label := labels[row], int) else row)
