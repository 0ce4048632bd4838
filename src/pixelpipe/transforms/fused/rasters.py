"""The fields that hold pixels, for a batch that is not decoded yet. Each has a program, and all get the same moves."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from pixelpipe.image.program import Program
from pixelpipe.transforms import layout
from pixelpipe.transforms.eager.rasters import fill_fault, mode_for

DTYPES = {
    getattr(torch, name): np.dtype(name)
    for name in ["bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float32", "float64"]
}


class Layer(NamedTuple):
    """All that decides, of one field, what can be fused. A segmentation file has a channel for each byte of its ids."""

    name: str
    kind: str
    channels: int = 1
    dtype: torch.dtype = torch.uint8
    scaled: bool = False  # whether some are larger than their sample's first image


class Track:
    """A field's program. `scale` is how many times as large it is as the first image, and `cast` its final type."""

    __slots__ = ("cast", "layer", "program", "scale")

    def __init__(self, layer: Layer, program: Program, scale: Any = 1) -> None:
        self.layer = layer
        self.program = program
        self.scale = scale
        self.cast = layer.dtype

    def scaled(self, *lengths: Any) -> Any:
        return [length * self.scale for length in lengths] if self.layer.scaled else lengths

    def mode(self, mode: str) -> str:
        return mode_for(self.layer.kind, mode, self.layer.dtype)

    def ink(self, fill: list[float] | None, mask_fill: float, whole: Callable[[float], int]) -> list[float] | None:
        """Its own fill. `whole` is how the step makes an integer of one."""
        name, kind, channels, dtype, _ = self.layer
        if kind != "image":
            fill = [mask_fill] if kind == "segmentation" and mask_fill else None
        if fill is None:
            return None
        if fault := fill_fault(name, fill, dtype):
            self.program.refuse(f"fails: {fault}")
        elif kind == "segmentation" and (self.cast != dtype or abs(mask_fill) > 1 << 24):
            self.program.refuse(f"fills {name} after its conversion, or with a very large id")
        elif kind == "segmentation" and channels > 1:
            if channels == 2 and not 0 <= mask_fill <= 0xFFFF:
                self.program.refuse(f"fills {name} with an id that its 16-bit files cannot hold")
            return [whole(mask_fill) >> 8 * place & 0xFF for place in reversed(range(channels))]
        return fill


class BatchRasters:
    """What `Rasters` does to one sample. The first track is the first image's."""

    def __init__(self, tracks: list[Track]) -> None:
        self.tracks = tracks
        self.moved = False

    def copy(self) -> "BatchRasters":
        fork = BatchRasters([copy.copy(track) for track in self.tracks])
        for track in fork.tracks:
            track.program = track.program.copy()
        return fork

    def crop(self, top: Any, left: Any, height: Any, width: Any) -> None:
        self.moved = True
        for track in self.tracks:
            track.program.crop(*track.scaled(top, left, height, width))

    def resize(self, height: Any, width: Any, mode: str, antialias: bool) -> None:
        self.moved = True
        for track in self.tracks:
            rows, columns = track.scaled(height, width)
            track.program.resize(rows, columns, track.mode(mode), antialias)

    def flip(self, horizontal: bool) -> None:
        self.moved = True
        for track in self.tracks:
            track.program.add("hflip" if horizontal else "vflip")

    def transpose(self) -> None:
        self.moved = True
        for track in self.tracks:
            track.program.transpose()

    def pad(self, margins: list[Any], mode: str, fill: list[float] | None, mask_fill: float) -> None:
        self.moved = True
        for track in self.tracks:
            if mode == "reflect" and track.layer.scaled:
                track.program.refuse(f"has no native kernel that reflects the larger {track.layer.name} in step")
            own = "constant" if track.layer.kind == "masks" else mode
            ink = track.ink(fill, mask_fill, int) if own == "constant" else None
            left, top, right, bottom = track.scaled(*margins)
            track.program.pad(left, top, right, bottom, own, ink or [0.0])

    def affine(
        self, matrix: list[Any], height: Any, width: Any, mode: str, fill: list[float] | None, mask_fill: float
    ) -> None:
        self.moved = True
        for track in self.tracks:
            terms = layout.enlarged(matrix, track.scale) if track.layer.scaled else matrix
            rows, columns = track.scaled(height, width)
            track.program.affine(terms, rows, columns, track.mode(mode), track.ink(fill, mask_fill, round))

    def cast_masks(self, dtype: torch.dtype) -> None:
        for track in self.tracks:
            if track.layer.kind in ("masks", "segmentation") and dtype != track.cast:
                if track.program.mask is not None or track.cast != track.layer.dtype or dtype not in DTYPES:
                    track.program.refuse(f"converts {track.layer.name} twice, only sometimes, or to {dtype}")
                track.cast = dtype
