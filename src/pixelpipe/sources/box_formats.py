"""What a box's four numbers may mean, and whether a set's boxes contradict the format that they are read in."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixelpipe.types import Ints, Mask

Boxes: TypeAlias = NDArray[np.float64]  # N×2×2: two pairs, each with x first

RELATIVE = "rel_"  # before a format, for fractions of the image's sides
_MEANINGS = {"xyxy": "two corners", "xywh": "x, y, width and height", "cxcywh": "a centre, a width and a height"}
BOX_FORMATS = (*_MEANINGS, *(RELATIVE + name for name in _MEANINGS))

_LARGEST_FRACTION = 1.5  # a box may overhang
_FAR, _NEAR = 0.1, 0.02  # how far a box is past an edge, as a share of the image's side
_SEVERAL, _MANY = 5, 20  # boxes


class Doubt(NamedTuple):
    """Why boxes cannot be read in their format. `row` is an example, and `formats` are those that they may be in."""

    row: int
    cause: str
    formats: tuple[str, ...]


def checked_format(box_format: str | None) -> str | None:
    if box_format not in (None, *BOX_FORMATS):
        raise ValueError(f"box_format must be one of {', '.join(map(repr, BOX_FORMATS))}, not {box_format!r}")
    return box_format


def corners(boxes: Boxes, box_format: str) -> Boxes:
    if box_format.endswith("cxcywh"):
        return boxes[:, :1] + boxes[:, 1:] * [[-0.5], [0.5]]
    return boxes.cumsum(1) if box_format.endswith("xywh") else boxes


def centres(boxes: Boxes) -> Boxes:
    """From two corners to a centre and a size."""
    return np.stack([boxes.mean(1), boxes[:, 1] - boxes[:, 0]], 1)


def doubt_about_unit(boxes: Boxes, box_format: str) -> Doubt | None:
    """Fractions where there should be pixels, or the reverse."""
    small = (np.abs(boxes) <= _LARGEST_FRACTION).all((1, 2))
    if box_format.startswith(RELATIVE):
        return Doubt(int(small.argmin()), "are in pixels", tuple(_MEANINGS)) if small.mean() < 0.5 else None
    fractional = small & (boxes % 1 != 0).any((1, 2))
    if fractional.sum() > (~small).sum():
        formats = tuple(RELATIVE + name for name in _MEANINGS)
        return Doubt(int(fractional.argmax()), "are fractions of their image's sides, and not pixels", formats)
    return None


def doubt_about_layout(boxes: Boxes, sizes: Ints, box_format: str, assumed: bool) -> Doubt | None:
    """`sizes` are those of each box's image, or 0. The format is `assumed` if neither the user nor a standard gave it.

    Real sets have boxes that overhang, some by far. So those count against a format only if another one fits.
    """
    far = _misfits(boxes, sizes, box_format, _FAR)
    for other, meaning in _MEANINGS.items():
        if other == box_format or (against := _misfits(boxes, sizes, other, _NEAR).mean()) > 0.02:
            continue
        if assumed and other == "xyxy":
            # Sizes are often smaller than a box's distance from the edges, and a second corner never is.
            odd = _misfits(boxes, sizes, box_format, _NEAR) | (boxes[:, 0].min(1) * 2 > boxes[:, 1].min(1))
            if far.mean() >= 0.1 or odd.sum() >= _MANY:
                return Doubt(int((far if far.any() else odd).argmax()), f"look like {meaning}", (other, box_format))
        elif far.sum() >= _SEVERAL and far.mean() >= (0.2 if against else 0.03):
            cause = f"fit their images as {meaning}, but not as {_MEANINGS[box_format]}"
            return Doubt(int(far.argmax()), cause, (other, box_format) if assumed else (other,))
    if assumed and far.sum() >= _SEVERAL and far.mean() > 0.5:
        cause = "mostly reach far outside their images, which may have been resized since"
        return Doubt(int(far.argmax()), cause, (box_format,))
    return None


def _misfits(boxes: Boxes, sizes: Ints, box_format: str, slack: float) -> Mask:
    """Which boxes are inside out, or leave their image whichever way up it was labelled."""
    first, second = corners(boxes, box_format).transpose(1, 0, 2)
    sides = np.where(sizes > 0, sizes, np.inf)
    fits = [((first >= -slack * way - 1) & (second <= (1 + slack) * way + 1)).all(1) for way in (sides, sides[:, ::-1])]
    return np.asarray(~(fits[0] | fits[1]) | (second < first).any(1))
