"""The fields that hold pixels, for a batch that is not decoded yet. Each has a program, and all get the same moves."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from pixelpipe.fields import IMAGE
from pixelpipe.image.program import Program
from pixelpipe.transforms import layout
from pixelpipe.transforms.eager.rasters import Rasters, fill_message, mode_for
from pixelpipe.transforms.scripting import Column, Value
from pixelpipe.types import Ints

DTYPES = {
    getattr(torch, name): np.dtype(name)
    for name in ["bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float32", "float64"]
}


class FieldSpec(NamedTuple):
    """The properties of a field that decide which steps can be fused."""

    name: str
    kind: str
    channels: int = 1  # a segmentation file has one for each byte of its ids
    dtype: torch.dtype = torch.uint8
    scaled: bool = False  # whether some are larger than their sample's first image

    def program(self, heights: Ints, widths: Ints) -> Program:
        """An empty one. Masks only move, so their type is of no concern to it."""
        return Program(heights, widths, self.channels, self.dtype if self.kind in ("image", "map") else torch.uint8)


def one_image(channels: int) -> tuple[FieldSpec, ...]:
    return (FieldSpec(IMAGE, "image", channels),)


class FieldProgram:
    """A field's program. `scale` is how many times as large it is as the first image, and `cast` its final type."""

    __slots__ = ("cast", "program", "scale", "spec")

    def __init__(self, spec: FieldSpec, program: Program, scale: Value = 1) -> None:
        self.spec = spec
        self.program = program
        self.scale = scale
        self.cast = spec.dtype

    def copy(self) -> "FieldProgram":
        fork = FieldProgram(self.spec, self.program.copy(), self.scale)
        fork.cast = self.cast
        return fork

    def scaled(self, *lengths: Value) -> Sequence[Value]:
        return [length * self.scale for length in lengths] if self.spec.scaled else lengths

    def mode(self, mode: str, warp: bool) -> str:
        return mode_for(self.spec.name, self.spec.kind, mode, self.spec.dtype, warp)

    def fill(self, fill: list[float] | None, mask_fill: float, to_int: Callable[[float], int]) -> list[float] | None:
        """The fill for this field. `to_int` rounds it as the step does."""
        name, kind, channels, dtype, _ = self.spec
        if kind != "image":
            fill = [mask_fill] if kind == "segmentation" and mask_fill else None
        if fill is None:
            return None
        if fault := fill_message(name, fill, torch.float32 if self.program.is_float else dtype):
            self.program.refuse(f"fails: {fault}")
        elif kind == "segmentation" and (self.cast != dtype or abs(mask_fill) > 1 << 24):
            self.program.refuse(f"fills {name} after its conversion, or with a very large id")
        elif kind == "segmentation" and channels > 1:
            if channels == 2 and not 0 <= mask_fill <= 0xFFFF:
                self.program.refuse(f"fills {name} with an id that its 16-bit files cannot hold")
            return [to_int(mask_fill) >> 8 * place & 0xFF for place in reversed(range(channels))]
        return fill


class BatchRasters(Rasters):
    """Adds each move to every field's program. The first of `tracks` is the first image's."""

    def __init__(self, tracks: list[FieldProgram]) -> None:
        self.tracks = tracks
        self.moved = False

    def copy(self) -> "BatchRasters":
        return BatchRasters([track.copy() for track in self.tracks])

    def crop(self, top: Value, left: Value, height: Value, width: Value) -> None:
        self.moved = True
        for track in self.tracks:
            track.program.crop(*track.scaled(top, left, height, width))

    def resize(self, height: Value, width: Value, mode: str, antialias: bool) -> None:
        self.moved = True
        for track in self.tracks:
            rows, columns = track.scaled(height, width)
            track.program.resize(rows, columns, track.mode(mode, False), antialias)

    def flip(self, horizontal: bool) -> None:
        self.moved = True
        for track in self.tracks:
            track.program.add("hflip" if horizontal else "vflip")

    def transpose(self) -> None:
        self.moved = True
        for track in self.tracks:
            track.program.transpose()

    def pad(self, margins: list[Column], mode: str, fill: list[float] | None, mask_fill: float) -> None:
        self.moved = True
        for track in self.tracks:
            if mode == "reflect" and track.spec.scaled:
                track.program.refuse(f"has no native kernel that reflects the larger {track.spec.name} in step")
            own_mode = "constant" if track.spec.kind == "masks" else mode
            own_fill = track.fill(fill, mask_fill, int) if own_mode == "constant" else None
            left, top, right, bottom = track.scaled(*margins)
            track.program.pad(left, top, right, bottom, own_mode, own_fill or [0.0])

    def affine(
        self, matrix: list[Column], height: Value, width: Value, mode: str, fill: list[float] | None, mask_fill: float
    ) -> None:
        self.moved = True
        for track in self.tracks:
            terms = layout.enlarged(matrix, track.scale) if track.spec.scaled else matrix
            rows, columns = track.scaled(height, width)
            track.program.affine(terms, rows, columns, track.mode(mode, True), track.fill(fill, mask_fill, round))

    def cast_masks(self, dtype: torch.dtype) -> None:
        for track in self.tracks:
            if track.spec.kind in ("masks", "segmentation") and dtype != track.cast:
                if track.program.mask is not None or track.cast != track.spec.dtype or dtype not in DTYPES:
                    track.program.refuse(f"converts {track.spec.name} twice, only sometimes, or to {dtype}")
                track.cast = dtype
