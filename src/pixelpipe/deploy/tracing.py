"""Turns as much of a transform as it can into a recipe."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from pixelpipe.deploy import recipe
from pixelpipe.deploy.formulas import NoFormula, Sheet
from pixelpipe.deploy.steps import after, steps_of
from pixelpipe.fields import IMAGE
from pixelpipe.image.options import CHANNELS, DecodeOptions
from pixelpipe.image.program import Program
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import Compose, Identity
from pixelpipe.transforms.fused.fusion import Fusion, canvas_for
from pixelpipe.transforms.fused.rasters import Layer

_NO_ROWS = np.zeros(0, np.int64)
_SIDES = (1, 2, 37, 224, 301, 500, 1023, 4032)


class Traced(NamedTuple):
    """`tail` is what is left to run on the recipe's images. It is `exact` if pipes would fuse no more of it."""

    recipe: str
    tail: Transform | None
    exact: bool


def trace(fusion: Fusion, options: DecodeOptions) -> Traced:
    """The recipe ends before the first step that is random, has no native kernel, or has no formula."""
    steps, color = steps_of(fusion.transform), options.color
    layers = (Layer(IMAGE, "image", CHANNELS[color]),)
    fused = len(fusion.split(layers).head) if color else 0
    count = len(list(itertools.takewhile(lambda step: not step._is_random(), steps[:fused])))
    while (text := _recipe(steps[:count], layers, options)) is None:
        count -= 1
    is_whole = all(isinstance(step, Identity) for step in steps[count:])
    return Traced(text, None if is_whole else after(fusion.transform, count), bool(color) and count == fused)


def _recipe(steps: list[Transform], layers: tuple[Layer], options: DecodeOptions) -> str | None:
    fusion, sheet, channels = Fusion(Compose([Identity(), *steps])), Sheet(), layers[0].channels
    canvas = canvas_for(layers, _NO_ROWS, _NO_ROWS)
    canvas.program.heights, canvas.program.widths = sheet.sides()
    try:
        if list(fusion.split(layers).lower(canvas, _NO_ROWS)) != [None]:  # T.Views makes several images
            return None
        text = recipe.write(options, sheet, canvas.program)
    except NoFormula:
        return None
    # A step that branches on the size has left only one branch in the formulas.
    for height, width in itertools.product(_SIDES, repeat=2):
        try:
            expected = fusion.programs(np.zeros(1, np.int64), np.array([height]), np.array([width]), channels)[IMAGE]
            program, shape = recipe.parse(text).program(height, width, channels)
        except (ValueError, ZeroDivisionError):  # too small for a step, which the core finds too
            continue
        if _steps(program) != _steps(expected) or shape[1:] != (expected.heights[0], expected.widths[0]):
            return None
    return text


def _steps(program: Program) -> list[Any]:
    """What a program does to its one image."""
    return [
        (name, [np.ravel(argument).tolist() for argument in arguments], tuple(constants))
        for name, mask, arguments, constants in program.steps
        if mask is None or mask[0]
    ]
