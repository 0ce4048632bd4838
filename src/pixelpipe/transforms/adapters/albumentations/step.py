"""The base class of converted transforms, and readers of the settings that several have."""

from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np

from pixelpipe.image import opencv
from pixelpipe.image.opencv import Border
from pixelpipe.transforms import arguments
from pixelpipe.transforms.adapters.albumentations.canvas import AlbumentationsCanvas, Edges, FieldCounts, Resampling
from pixelpipe.transforms.adapters.recognition import NoCounterpart
from pixelpipe.transforms.scripting import Column
from pixelpipe.types import Ints


class Step:
    """The native form of one of Albumentations' transforms. A subclass has the name of its original.

    Its constructor copies the original's settings, and raises NoCounterpart for one that has no native form.
    """

    is_random = True
    takes_floats = False
    makes: ClassVar[str | None] = None  # "floats" or "tensors", if it changes the images' type
    changes_channels = False
    resampling: Resampling | None = None
    edges: Edges | None = None
    warps = False  # whether it needs a kernel that takes masks but not maps
    mirrors_objects = True  # whether a reflected border gets boxes and keypoints of its own

    def __init__(self, original: Any) -> None:
        pass

    def obstacle(self, fields: FieldCounts) -> str | None:
        """Why the original has to run on samples with these fields, if it does."""
        border = None if self.edges is None else self.edges.border
        if fields.masks and self.resampling and self.resampling.of_masks not in (opencv.NEAREST, opencv.NEAREST_EXACT):
            return "it blends masks"
        if fields.maps and (self.warps or border == Border.WRAP):
            return "it warps a map"
        return "its border mirrors objects" if (fields.boxes or fields.keypoints) and self.copies_objects() else None

    def copies_objects(self) -> bool:
        return (
            self.mirrors_objects
            and self.edges is not None
            and self.edges.border in (Border.REFLECT, Border.REFLECT_101)
        )

    def run(self, canvas: AlbumentationsCanvas, keys: Ints) -> None:
        """Draws its parameters for every row, and acts on the canvas."""
        raise NotImplementedError


def span(name: str, values: Sequence[float]) -> list[float]:
    """The two ends of a range, in either order."""
    return arguments.floats(name, values, (2,))


def integer_between(draw: Column, low: Column, high: Column) -> Column:
    """An integer from `low` to `high`, both included."""
    return np.floor(draw * (high - low + 1)) + low


def resampling_of(original: Any, allowed: Collection[int] = opencv.INTERPOLATIONS) -> Resampling:
    if original.interpolation not in allowed or original.mask_interpolation not in allowed:
        raise NoCounterpart("its interpolation is not known")
    area = getattr(original, "area_for_downscale", None)
    of_masks = opencv.AREA if area == "image_mask" else original.mask_interpolation
    return Resampling(original.interpolation, of_masks, area is not None)


def edges_of(original: Any, spreads: bool = True) -> Edges:
    """Reads its border and fills. With `spreads`, a float fills every channel. Else, as in OpenCV, only the first."""
    fill = original.fill
    levels = (
        [fill] * 4 if spreads and isinstance(fill, float) else [*arguments.floats("fill", fill, (1, 2, 3, 4)), 0, 0, 0]
    )
    (mask_fill,) = arguments.floats("fill_mask", original.fill_mask, (1,))
    return Edges(Border(original.border_mode), [min(max(round(level), 0), 255) for level in levels[:4]], mask_fill)
