"""Finds out what steps would do, and which of them the native core can run, by running them on a batch of no images."""

from typing import NamedTuple

import numpy as np

from pixelpipe.transforms.base import Transform, overrides
from pixelpipe.transforms.containers import Views
from pixelpipe.transforms.convert import LinearTransformation, ToPILImage
from pixelpipe.transforms.decode import DecodeImage
from pixelpipe.transforms.filters import JPEG, GaussianNoise
from pixelpipe.transforms.foreign import Lambda, SampleLambda
from pixelpipe.transforms.fused.canvas import BatchCanvas
from pixelpipe.transforms.fused.rasters import one_image
from pixelpipe.transforms.mixing import Mixing
from pixelpipe.transforms.steps import Step

NO_ROWS = np.zeros(0, np.int64)
# These cannot be run on a batch of no images, but are known to leave no other field behind.
_MOVE_NOTHING = (DecodeImage, GaussianNoise, JPEG, Lambda, LinearTransformation, Mixing, SampleLambda, ToPILImage)


class DividedSteps(NamedTuple):
    fused: list[Step]
    unfused: list[Step]
    reason: str | None  # why the first unfused step is not fused
    moves: bool  # whether the fused steps move pixels


def divide(steps: list[Step], canvas: BatchCanvas) -> DividedSteps:
    """Runs `steps` on a canvas of no rows, up to the first that the core cannot run."""
    refusals, moves = _collect_refusals(canvas), False
    for count, step in enumerate(steps):
        why = _why_never_fused(step.transform)
        if why is None:
            step.transform._run(canvas, NO_ROWS)
        if why or refusals:
            return DividedSteps(steps[:count], steps[count:], f"{step.name} {why or refusals[0]}", moves)
        moves = canvas.rasters.moved
    return DividedSteps(steps, [], None, moves)


def may_move_pixels(transform: Transform) -> bool:
    canvas = BatchCanvas.blank(one_image(3), NO_ROWS, NO_ROWS)
    _collect_refusals(canvas)
    for part in _parts(transform):
        if len(_parts(part)) > 1:  # a container moves pixels only through its members
            continue
        if _why_never_fused(part) is None:
            part._run(canvas, NO_ROWS)
        elif not isinstance(part, _MOVE_NOTHING):
            return True
    return canvas.rasters.moved


def _parts(transform: Transform) -> list[Transform]:
    return [module for module in transform.modules() if isinstance(module, Transform)]


def _why_never_fused(transform: Transform) -> str | None:
    for part in _parts(transform):
        if isinstance(part, Views):
            return "stands in a random container"
        if part._unfused or overrides(part, "_run"):
            return part._unfused or "runs Python code"
    return None


def _collect_refusals(canvas: BatchCanvas) -> list[str]:
    """From now on the canvas's programs do not raise for what the core cannot do. They say why, in the list."""
    refusals: list[str] = []
    for track in canvas.rasters.tracks:
        track.program.refuse = refusals.append
    return refusals
