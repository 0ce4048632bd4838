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
from typing import Any

import numpy as np
import torch

from pixelpipe.deploy.formulas import FUNCTIONS, Sheet, text_of
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.program import Program

_TYPES = {name: getattr(torch, name) for name in ("uint8", "float32", "float16", "bfloat16")}


def write(options: DecodeOptions, sheet: Sheet, program: Program) -> str:
    """For a program that was made from the sides of `sheet`."""
    lines: list[tuple[Any, ...]] = [("recipe", 1), ("decode", options.color, int(options.exif), int(options.draft))]
    lines += [("value", *line) for line in sheet.lines]
    for name, mask, arguments, constants in program.steps:
        operands = (1 if mask is None else mask, *arguments)
        lines.append(("step", name, *map(text_of, operands), ";", *map(text_of, constants)))
    halves = [("float16", "bfloat16")[int(step[2][0])] for step in program.steps if step[0] == "to_half"]
    dtype = halves[0] if halves else "float32" if program.is_float else "uint8"
    lines.append(("output", dtype, program.channels, text_of(program.heights), text_of(program.widths)))
    return "\n".join(" ".join(map(str, line)) for line in lines)


class Recipe:
    """`size` has the height and the width of every result, or None for a side that depends on the image."""

    def __init__(self, text: str) -> None:
        self._numbers: dict[str, Any] = {}
        self._formulas: list[tuple[str, Any, list[str]]] = []
        self._steps: list[tuple[str, list[str], tuple[float, ...]]] = []
        self.program = functools.lru_cache(1024)(self._program)  # a server's images come in few sizes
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
            self.options = DecodeOptions(None if name == "None" else name, *(word == "1" for word in words))
        elif kind == "value":
            self._formulas.append((f"%{len(self._formulas) + 2}", FUNCTIONS[name], self._operands(words)))
        elif kind == "step":
            end = words.index(";")
            self._steps.append((name, self._operands(words[:end]), tuple(map(float, words[end + 1 :]))))
        elif kind == "output":
            self.dtype: torch.dtype = _TYPES[name]
            self.channels, self._sides = int(words[0]), self._operands(words[1:])
        else:
            raise ValueError(kind)

    def _operands(self, words: tuple[str, ...]) -> list[str]:
        self._numbers |= {word: float(word) for word in words if word[0] != "%"}
        return list(words)

    def _program(self, height: int, width: int, channels: int) -> tuple[Program, tuple[int, int, int]]:
        """The program for one image, and the shape of its result."""
        values = {**self._numbers, "%0": float(height), "%1": float(width)}
        for result, function, operands in self._formulas:
            values[result] = float(function(*[values[operand] for operand in operands]))
        program = Program(np.array([height]), np.array([width]), channels)
        for name, (applies, *arguments), constants in self._steps:
            if values[applies]:
                program.steps.append((name, None, tuple(values[argument] for argument in arguments), constants))
        return program, (self.channels or channels, int(values[self._sides[0]]), int(values[self._sides[1]]))


parse = functools.lru_cache(64)(Recipe)
