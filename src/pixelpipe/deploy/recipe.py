"""Decoding and a transform as text, which a saved Predictor holds and which runs in Python or in C++.

    recipe 1
    decode RGB 1 0                  color, exif, draft
    value minimum %0 %1             a function of numbers and of earlier values; %0 is the height, %1 the width
    step crop 1.0 %5 %9 224 224 ;   an operation of the core, whether it applies, its arguments ; its constants
    output float32 3 224.0 224.0    type, channels (0 for the file's own), height, width

`native/torch/recipe.cpp` reads the same text. Saved files hold it, so a line's meaning can never change.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import DTypeLike

from pixelpipe.deploy.formulas import FUNCTIONS, FormulaList, text_of
from pixelpipe.errors import TransformError
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.errors import raise_first
from pixelpipe.image.half_floats import BFLOAT16, as_tensor
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.program import Program
from pixelpipe.storage.streams import FileSlice, MemoryStream
from pixelpipe.storage.terminal import printable
from pixelpipe.transforms import layout

_TYPES: dict[str, DTypeLike] = {"uint8": np.uint8, "float32": np.float32, "float16": np.float16, "bfloat16": BFLOAT16}


def write(options: DecodeOptions, formulas: FormulaList, program: Program) -> str:
    """The recipe for a program whose images have the symbolic sizes `formulas.sides()`."""
    lines: list[tuple[object, ...]] = [("recipe", 1), ("decode", options.color, int(options.exif), int(options.draft))]
    lines += [("value", *line) for line in formulas.lines]
    for name, mask, arguments, constants in program.steps:
        operands = (1 if mask is None else mask, *arguments)
        lines.append(("step", name, *map(text_of, operands), ";", *map(text_of, constants)))
    dtype = str(program.half or ("float32" if program.is_float else "uint8")).removeprefix("torch.")
    lines.append(("output", dtype, program.channels, text_of(program.heights), text_of(program.widths)))
    return "\n".join(" ".join(map(str, line)) for line in lines)


class Recipe:
    """A parsed recipe. `size` has the height and width of every result, or None where that depends on the image."""

    def __init__(self, text: str) -> None:
        self._numbers: dict[str, float] = {}
        self._formulas: list[tuple[str, Callable[..., float], list[str]]] = []
        self._steps: list[tuple[str, list[str], tuple[float, ...]]] = []
        line, *lines = text.split("\n")
        try:
            if line != "recipe 1":
                raise ValueError(line)
            for line in lines:
                self._read(*line.split())
            self.size = [None if side[0] == "%" else int(self._numbers[side]) for side in self._sides]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ValueError(
                f"this file's transform has the line {line!r}, which is not known: "
                "it is damaged, or needs a later pixelpipe"
            ) from None

    def _read(self, kind: str, name: str, *words: str) -> None:
        if kind == "decode":
            exif, draft = (word == "1" for word in words)
            self.options = DecodeOptions(None if name == "None" else name, exif, draft)
        elif kind == "value":
            self._formulas.append((f"%{len(self._formulas) + 2}", FUNCTIONS[name], self._operands(words)))
        elif kind == "step":
            end = words.index(";")
            self._steps.append((name, self._operands(words[:end]), tuple(map(float, words[end + 1 :]))))
        elif kind == "output":
            self._array_type = _TYPES[name]
            self.dtype: torch.dtype = getattr(torch, name)
            self.channels, self._sides = int(words[0]), self._operands(words[1:])
        else:
            raise ValueError(kind)

    def _operands(self, words: tuple[str, ...]) -> list[str]:
        self._numbers |= {word: float(word) for word in words if word[0] != "%"}
        return list(words)

    def program(self, height: int, width: int, channels: int) -> tuple[Program, tuple[int, int, int]]:
        """The program for one image, and the shape of its result."""
        values = {**self._numbers, "%0": float(height), "%1": float(width)}
        for result, function, operands in self._formulas:
            values[result] = float(function(*[values[operand] for operand in operands]))
        program = Program(np.array([height]), np.array([width]), channels)
        for name, (applies, *arguments), constants in self._steps:
            if values[applies]:
                program.steps.append((name, None, tuple(values[argument] for argument in arguments), constants))
        return program, (self.channels or channels, int(values[self._sides[0]]), int(values[self._sides[1]]))

    def make(self, file: FileSlice | MemoryStream, options: DecodeOptions | None = None) -> torch.Tensor:
        """Decodes and transforms one file. `options` replace its own, which lack those of depth."""
        batch = ImageBatch([file], options or self.options)
        raise_first(batch.errors)
        height, width = batch.heights.item(), batch.widths.item()
        try:
            program, shape = self.program(height, width, batch.channels.item())
            fits = min(shape) > 0 and shape[1] * shape[2] <= max(layout.most_pixels(), height * width)
        except ZeroDivisionError:
            fits = False
        if not fits:
            why = f"at {width}×{height} pixels, it would become empty or too large"
            raise TransformError(f"cannot transform {printable(file.name)}: {why}")
        image = np.empty(shape, self._array_type)
        batch.run([(program, [image.view(np.uint16) if self._array_type is BFLOAT16 else image])])
        raise_first(batch.errors)
        return as_tensor(image)


parse = functools.lru_cache(64)(Recipe)
