"""Fitting a user's annotations to their images: which file each one means, and which way up it was labelled."""

from __future__ import annotations

import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pixelpipe.datasets.files import Streams
from pixelpipe.formats.outlines import Outlines, draw_masks
from pixelpipe.image.decode import image_size
from pixelpipe.image.errors import DecodeError
from pixelpipe.order.keys import Ints
from pixelpipe.pipes.pipe import Pipe

_PROBED_IMAGES = 256
_HEADER_BYTES = 1 << 18


def match_names(wanted: Sequence[str], present: Sequence[str], where: str) -> list[int]:
    """The place in `present` of each wanted name. Either may have more leading folders, as tools write them.

    Slashes, case and the form of accents may differ too. A name that fits no file, or several, is an error.
    """
    exact = {name: place for place, name in enumerate(present)}
    by_base: dict[str, list[int]] = defaultdict(list)
    if not all(name in exact for name in wanted):
        for place, name in enumerate(present):
            by_base[_parts(name)[0]].append(place)
    places, missing = [], []
    for name in wanted:
        if name in exact:
            places.append(exact[name])
            continue
        parts = _parts(name)
        shared = {place: _shared(parts, _parts(present[place])) for place in by_base.get(parts[0], ())}
        most = max(shared.values(), default=0)
        best = [place for place, count in shared.items() if count == most > 0]
        if len(best) > 1:
            raise ValueError(f"{name} may be {present[best[0]]} or {present[best[1]]} in {where}; give its own folder")
        places += best
        if not best:
            missing.append(name)
    if missing:
        has = f"it has {present[0]}" if present else "it has no images"
        raise FileNotFoundError(
            f"{where} lacks {len(missing)} of the {len(wanted)} annotated images, such as {missing[0]} ({has}); "
            "correct the path, or remove their annotations"
        )
    for place, count in Counter(places).most_common(1):
        if count > 1:
            names = [name for name, found in zip(wanted, places, strict=True) if found == place]
            raise ValueError(f"{names[0]} and {names[1]} both fit {present[place]} in {where}; keep one of them")
    return places


def _parts(name: str) -> list[str]:
    """A path's parts, last first."""
    path = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    return [part for part in reversed(path.split("/")) if part not in ("", ".", "..")] or [""]


def _shared(one: list[str], other: list[str]) -> int:
    count = min(len(one), len(other))
    return count if one[:count] == other[:count] else 0


def labelled_upright(images: Streams, sizes: Any) -> bool:
    """Whether the labelling tool applied EXIF orientation, as the recorded N×2 (height, width) of some images show.

    Where none tells, it is taken to have. A size that fits neither way gets a warning, since those boxes are misplaced.
    """
    votes: dict[bool, str] = {}
    misfits = []
    for row in np.unique(np.linspace(0, len(images) - 1, min(len(images), _PROBED_IMAGES), dtype=int)).tolist():
        stream, recorded = images[row], tuple(map(int, sizes[row]))
        try:
            head = stream.read(_HEADER_BYTES)
            stored, upright = image_size(head, False), image_size(head, True)
        except (DecodeError, OSError):
            continue  # reading the sample reports it, under the Loader's error policy
        if recorded in (stored, upright):
            if stored != upright:
                votes[recorded == upright] = stream.name
        elif all(recorded):
            misfits.append(
                f"{stream.name} is {upright[1]}×{upright[0]}, but was labelled as {recorded[1]}×{recorded[0]}"
            )
    if misfits:
        warnings.warn(f"{misfits[0]}; if the images were resized since, scale their annotations too", stacklevel=3)
    if len(votes) > 1:
        raise ValueError(
            f"{votes[True]} was labelled upright, but {votes[False]} as it is stored, ignoring its EXIF orientation; "
            "label them one way, or choose with exif=True or exif=False"
        )
    return False not in votes


def masks_column(
    columns: dict[str, Any], categories: Sequence[str], outlines: Outlines, starts: Ints, sizes: Ints
) -> Pipe:
    """The pipe of these columns and `masks`. Image i has the objects from `starts[i]`, and the size `sizes[i]`."""
    pipe = Pipe({**columns, "masks": np.arange(len(sizes))}, categories=categories)
    return pipe.map(_Masks(outlines, starts, sizes), field="masks")


class _Masks:
    """An image's row to its masks."""

    __name__ = "draw_masks"

    def __init__(self, outlines: Outlines, starts: Ints, sizes: Ints) -> None:
        self._outlines, self._starts, self._sizes = outlines, starts, sizes

    def __call__(self, row: int) -> torch.Tensor:
        objects = range(self._starts[row], self._starts[row + 1])
        return torch.from_numpy(draw_masks(self._outlines, objects, *self._sizes[row].tolist()))
