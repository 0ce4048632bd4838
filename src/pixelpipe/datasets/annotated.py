"""Fitting a user's annotations to their images: which way up each was labelled, and whether they still fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelpipe.chunks.lazy import GivesLazy
from pixelpipe.chunks.outline_masks import OutlineMasks
from pixelpipe.formats.outlines import Outlines
from pixelpipe.image.decoder import Decoder
from pixelpipe.image.planes import Undrawn
from pixelpipe.order.keys import Ints
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.files.sizes import both_sizes
from pixelpipe.sources.files.tree import Tree
from pixelpipe.storage.terminal import printable, warn

Boxes = NDArray[np.float32]
Mask = NDArray[np.bool_]
_SLACK = 1.02  # a box that reaches this far, as a share of a side, still counts as inside the image


class Misfits(UserWarning):
    """Annotations that do not fit their images. `causes` has a sentence for each such file."""

    def __init__(self, message: str, causes: dict[str, str] | None = None) -> None:
        super().__init__(printable(message))
        self.causes = causes or {}


@dataclass(frozen=True)
class Labelled:
    """What annotations say of N images. Image i has the `boxes` from `starts[i]` to `starts[i + 1]`."""

    sizes: Ints  # N×2: height and width, or 0 where none is recorded
    boxes: Boxes
    starts: Ints
    drawn_upright: bool = False  # whether the tool shows photos upright, whatever sizes it records

    def reach(self) -> NDArray[np.float32]:
        """N×2: how far down and how far right each image's boxes go."""
        reach, filled = np.zeros((len(self.sizes), 2), np.float32), np.diff(self.starts) > 0
        reach[filled] = np.maximum.reduceat(self.boxes[:, 3:1:-1], self.starts[:-1][filled]) if filled.any() else 0
        return reach


@dataclass(frozen=True)
class Fit:
    """How to read N images, so that their annotations lie on them."""

    upright: Mask  # whether each is to be turned as its EXIF says
    sizes: Ints  # N×2: the height and width that the annotations were drawn on
    real: Ints  # N×2: those of the image as it is read, or 0 if it cannot be
    boxes: Boxes

    def decoded(self, samples: Pipe, decoder: Decoder, **options: Any) -> Pipe:
        if self.upright.all() or not self.upright.any():
            return samples.decode(decoder, exif=bool(self.upright.all()), **options)
        turned, stored = (samples.decode(decoder, exif=exif, **options) for exif in (True, False))
        return (turned + stored).subset(np.arange(len(samples)) + len(samples) * ~self.upright)


def fit(images: Tree, labelled: Labelled, exif: bool | None, owner: str) -> Fit:
    """Holds every image's size against its record, and warns the reader's caller of those that do not fit.

    With `exif=None`, each photo is read the way up that it was labelled. `owner` names the annotations.
    """

    def doubtful(stored: Ints, upright: Ints) -> Mask:
        misfit = (stored != labelled.sizes) & (labelled.sizes > 0)
        return np.logical_or.reduce(misfit | (stored != upright) | (stored == 0), 1)  # type: ignore[no-any-return]

    stored, upright = both_sizes(images, owner, doubtful)
    turned, frames = np.full(len(images), bool(exif)), labelled.sizes
    if exif is None or exif:
        ways, frames = _ways_up(images, labelled, stored, upright)
        turned = ways if exif is None else turned
    real = np.where(turned[:, None], upright, stored)
    frames = np.where(frames > 0, frames, real)
    wrong = (frames != real).any(1) & real.all(1)
    causes = {
        images.names.at(row): f"it is {_size(real[row])}, but was labelled as {_size(frames[row])}"
        for row in np.flatnonzero(wrong).tolist()
    }
    if causes:
        sideways = (frames == real[:, ::-1])[wrong].all()
        fix = "check exif=" if sideways else "if the images were resized since, scale their annotations too"
        _warn(f"the annotations of {len(causes):,} image(s) in {images.path} do not fit", causes, fix)
    sizes = np.where(wrong[:, None], 0, real)
    return Fit(turned, frames, real, inside(images, labelled.boxes, labelled.starts, sizes))


def _ways_up(images: Tree, labelled: Labelled, stored: Ints, upright: Ints) -> tuple[Mask, Ints]:
    """Whether each photo was labelled upright, and the sizes that it was labelled on.

    A quarter turn shows in a photo's recorded size, or in where its boxes fit. Other photos go by those, or are turned.
    """
    quarter, reach = (stored != upright).any(1), labelled.reach()
    as_stored, as_upright = (quarter & (labelled.sizes == sizes).all(1) for sizes in (stored, upright))
    in_stored, in_upright = ((reach <= sizes * _SLACK + 1).all(1) for sizes in (stored, upright))
    only_upright, only_stored = quarter & in_upright & ~in_stored, quarter & in_stored & ~in_upright
    belied = as_stored & only_upright  # some tools record the stored size, and then show the photo upright
    if labelled.drawn_upright or (belied.any() and not (as_stored & only_stored).any()):
        belied = as_stored & ~only_stored
    if belied.any() and not labelled.drawn_upright:
        warn(
            f"{images.names.at(int((as_stored & only_upright).argmax()))} in {images.path} has its stored size "
            f"recorded, but its boxes fit only when it is upright, so {belied.sum():,} such photo(s) are turned as "
            "their EXIF says; if that is wrong, give exif=False",
            stacklevel=4,
        )
    unrecorded = ~labelled.sizes.all(1)
    yes = as_upright | belied | (unrecorded & only_upright)
    no = (as_stored & ~belied) | (unrecorded & only_stored)
    usual = yes.sum() >= no.sum()
    if yes.any() and no.any():
        warn(
            f"in {images.path}, {images.names.at(int(yes.argmax()))} was labelled upright, but "
            f"{images.names.at(int(no.argmax()))} as it is stored, ignoring its EXIF orientation. Each is read as it "
            f"was labelled; photos whose size does not tell are read {'upright' if usual else 'as stored'}",
            stacklevel=4,
        )
    return np.where(yes | no, yes, usual), np.where(belied[:, None], upright, labelled.sizes)


def clipped(boxes: Boxes, starts: Ints, sizes: Ints) -> tuple[Boxes, Mask]:
    """Boxes cut down to their images, or `SanitizeBoundingBoxes` would drop one for a tenth of a pixel; and which of
    them lie wholly outside. Those are left as they are, and so are those of an image whose size is 0."""
    limits = np.repeat(np.where(sizes > 0, sizes, np.inf).astype(np.float32)[:, ::-1], np.diff(starts), 0)
    rows = np.flatnonzero(
        (boxes[:, 0] < 0) | (boxes[:, 1] < 0) | (boxes[:, 2] > limits[:, 0]) | (boxes[:, 3] > limits[:, 1])
    )
    rows, outside = rows[np.isfinite(limits[rows]).all(1)], np.zeros(len(boxes), bool)
    outside[rows] = ((boxes[rows, :2] > limits[rows]) | (boxes[rows, 2:] < 0)).any(1)
    if len(rows := rows[~outside[rows]]):
        boxes = boxes.copy()
        boxes[rows] = boxes[rows].clip(0, np.tile(limits[rows], 2))
    return boxes, outside


def inside(images: Tree, boxes: Boxes, starts: Ints, sizes: Ints, depth: int = 1) -> Boxes:
    """`clipped`, with a warning for boxes that miss their image."""
    boxes, outside = clipped(boxes, starts, sizes)
    if len(rows := np.flatnonzero(outside)):
        owners = (np.searchsorted(starts, rows, "right") - 1).tolist()
        causes = {
            images.names.at(image): f"it is {_size(sizes[image])}, but has a box at {boxes[row].tolist()}"
            for row, image in zip(rows.tolist(), owners, strict=True)
        }
        _warn(f"{len(rows):,} box(es) in {images.path} lie outside their image", causes, "correct them", depth)
    return boxes


def _warn(what: str, causes: dict[str, str], fix: str, depth: int = 0) -> None:
    name, cause = next(iter(causes.items()))
    message = f"{what}, as in {name}: {cause}; {fix}. `pixelpipe check` lists them all"
    warn(Misfits(message, causes), stacklevel=4 + depth)


def _size(size: Ints) -> str:
    return f"{size[1]}×{size[0]}"


def masks_column(
    columns: dict[str, Any], categories: Sequence[str], outlines: Outlines, starts: Ints, sizes: Ints
) -> Pipe:
    """The pipe of these columns and `masks`. Image i has the objects from `starts[i]`, and the size `sizes[i]`."""
    pipe = Pipe({**columns, "masks": np.arange(len(sizes))}, categories=categories)
    return pipe.map(_Masks(outlines, starts, sizes), field="masks")


class _Masks(GivesLazy):
    """An image's row to its masks."""

    __name__ = "draw_masks"

    def __init__(self, outlines: Outlines, starts: Ints, sizes: Ints) -> None:
        self._outlines, self._starts, self._sizes = outlines, starts, sizes

    def __call__(self, row: int) -> OutlineMasks:
        objects = range(self._starts[row], self._starts[row + 1])
        return OutlineMasks(Undrawn(self._outlines, objects, *self._sizes[row].tolist()))
