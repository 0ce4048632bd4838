"""Rotations, shears, perspectives and free deformations."""

import torch
from torch import Tensor

from pixelpipe.transforms import columns as C
from pixelpipe.transforms import layout
from pixelpipe.transforms.functional.inputs import floats, get_size, optional_floats
from pixelpipe.transforms.functional.sampling import elastic_kernel, warp_kernel
from pixelpipe.transforms.interpolation import Mode, mode_name
from pixelpipe.transforms.scripting import Column, Floats, Picture


def _warp(inpt: Picture, matrix: list[Column], height: int, width: int, mode: Mode, fill: Floats | None) -> Picture:
    return warp_kernel(inpt, C.to_floats(matrix), height, width, mode_name(mode, True), optional_floats(fill))


def affine(
    inpt: Picture,
    angle: float,
    translate: Floats,
    scale: float,
    shear: Floats,
    interpolation: Mode = "nearest",
    fill: Floats | None = None,
    center: Floats | None = None,
) -> Picture:
    """Shears, turns clockwise by `angle` degrees and scales about `center` (x, y), then shifts by `translate`."""
    shift, slant = floats(translate), floats(shear)
    if isinstance(shear, (int, float)):
        slant = [slant[0], 0.0]
    if scale <= 0 or len(shift) != 2 or len(slant) not in [1, 2]:
        raise ValueError(f"affine needs a positive scale, two shifts and two shears, not {scale}, {shift} and {slant}")
    height, width = get_size(inpt)
    x, y = layout.pivot(C.column(height), C.column(width), optional_floats(center))
    shears = [C.column(slant[0]), C.column(slant[-1])]
    matrix = layout.affine(C.column(angle), [C.column(value) for value in shift], C.column(scale), shears, x, y)
    return _warp(inpt, matrix, height, width, interpolation, fill)


def rotate(
    inpt: Picture,
    angle: float,
    interpolation: Mode = "nearest",
    expand: bool = False,
    center: Floats | None = None,
    fill: Floats | None = None,
) -> Picture:
    """Turns anticlockwise by `angle` degrees. With `expand` the result holds the whole image, wherever `center` is."""
    height, width = [C.column(side) for side in get_size(inpt)]
    matrix, height, width = layout.rotated(C.column(angle), height, width, optional_floats(center), expand)
    return _warp(inpt, matrix, C.to_int(height), C.to_int(width), interpolation, fill)


def homography(sources: list[list[int]], targets: list[list[int]]) -> list[float]:
    """The perspective matrix that takes four points to four others."""
    if len(sources) != 4 or len(targets) != 4:
        raise ValueError(f"a perspective needs four corners and four targets, but got {sources} and {targets}")
    start, end = torch.tensor(sources, dtype=torch.float64), torch.tensor(targets, dtype=torch.float64)
    point = torch.cat([start, torch.ones_like(start[:, :1])], 1)
    blank = torch.zeros_like(point)
    for_x, for_y = torch.cat([point, blank, -end[:, :1] * start], 1), torch.cat([blank, point, -end[:, 1:] * start], 1)
    # Least squares, because the corners of a tiny image can coincide.
    solution = torch.linalg.lstsq(torch.cat([for_x, for_y]), end.t().reshape(8, 1), driver="gelsd")[0]
    matrix: list[float] = solution[:, 0].float().double().tolist()
    return matrix


def perspective(
    inpt: Picture,
    startpoints: list[list[int]] | None,
    endpoints: list[list[int]] | None,
    interpolation: Mode = "bilinear",
    fill: Floats | None = None,
    coefficients: Floats | None = None,
) -> Picture:
    """Takes four (x, y) points to four others. The 8 `coefficients`, if given instead, lead from output to source."""
    if coefficients is None and startpoints is not None and endpoints is not None:
        matrix = homography(endpoints, startpoints)
    elif coefficients is not None and startpoints is None and len(floats(coefficients)) == 8:
        matrix = floats(coefficients)
    else:
        raise ValueError("perspective needs either startpoints and endpoints, or 8 coefficients")
    height, width = get_size(inpt)
    return _warp(inpt, [C.column(term) for term in matrix], height, width, interpolation, fill)


def elastic(
    inpt: Picture, displacement: Tensor, interpolation: Mode = "bilinear", fill: Floats | None = None
) -> Picture:
    """Reads each pixel from `displacement` (1×H×W×2: x and y, in halves of the image's sides) further on."""
    height, width = get_size(inpt)
    if list(displacement.shape) != [1, height, width, 2]:
        raise ValueError(f"displacement must be 1×{height}×{width}×2, but its shape is {list(displacement.shape)}")
    return elastic_kernel(inpt, displacement, mode_name(interpolation, True), optional_floats(fill))
