"""Turns as much of a transform as it can into a recipe."""

import itertools
from typing import NamedTuple

import numpy as np

from pixelpipe.deploy import recipe
from pixelpipe.deploy.formulas import FormulaList, NoFormula
from pixelpipe.deploy.steps import steps_of, without_first
from pixelpipe.image.options import CHANNELS, DecodeOptions
from pixelpipe.image.program import Program
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import Compose, Identity
from pixelpipe.transforms.fused.canvas import BatchCanvas
from pixelpipe.transforms.fused.dry_run import NO_ROWS
from pixelpipe.transforms.fused.fusion import FusedTransform
from pixelpipe.transforms.fused.rasters import one_image

_SIDES = (1, 2, 37, 224, 301, 500, 1023, 4032)  # of the images on which a recipe is checked


class Traced(NamedTuple):
    """`tail` is what is left to run on the recipe's images. It is `exact` if pipes would fuse no more of it."""

    recipe: str
    tail: Transform | None
    exact: bool


def trace(fusion: FusedTransform, options: DecodeOptions) -> Traced:
    """The recipe ends before the first step that is random, has no native kernel, or has no formula."""
    steps, color = steps_of(fusion.transform), options.color
    fused = len(fusion.plan_for(one_image(CHANNELS[color])).fused_names) if color else 0
    count = len(list(itertools.takewhile(lambda step: not step._is_random(), steps[:fused])))
    while (text := _recipe(steps[:count], options)) is None:
        count -= 1
    is_whole = all(isinstance(step, Identity) for step in steps[count:])
    return Traced(text, None if is_whole else without_first(fusion.transform, count), bool(color) and count == fused)


def _recipe(steps: list[Transform], options: DecodeOptions) -> str | None:
    """The recipe for all of `steps`, if there is one."""
    channels, formulas = CHANNELS[options.color], FormulaList()
    specs = one_image(channels)
    plan = FusedTransform(Compose([Identity(), *steps])).plan_for(specs)
    canvas = BatchCanvas.blank(specs, *formulas.sides())
    try:
        if list(plan.draw(canvas, NO_ROWS)) != [None]:  # T.Views makes several images
            return None
        text = recipe.write(options, formulas, canvas.program)
    except NoFormula:
        return None
    # A step that branches on the size has left only one branch in the formulas.
    for height, width in itertools.product(_SIDES, repeat=2):
        canvas = BatchCanvas.blank(specs, np.array([height]), np.array([width]))
        try:
            plan.draw(canvas, np.zeros(1, np.int64))
            program, shape = recipe.parse(text).program(height, width, channels)
        except (ValueError, ZeroDivisionError):  # too small for a step, which the core finds too
            continue
        size = canvas.program.heights[0], canvas.program.widths[0]
        if not canvas.errors and (_applied_steps(program) != _applied_steps(canvas.program) or shape[1:] != size):
            return None
    return text


def _applied_steps(program: Program) -> list[object]:
    """What a program does to its one image."""
    return [
        (name, [np.ravel(argument).tolist() for argument in arguments], tuple(constants))
        for name, mask, arguments, constants in program.steps
        if mask is None or mask[0]
    ]
