"""Rotations, shears, perspectives and free deformations."""

from torch import Tensor

from pixelpipe.transforms import columns as C
from pixelpipe.transforms import layout
from pixelpipe.transforms.aliases import Column, Floats, Picture
from pixelpipe.transforms.functional.inputs import check_image, floats, get_size, optional_floats
from pixelpipe.transforms.functional.pil import warp as pil
from pixelpipe.transforms.functional.tensor import warp as tensor
from pixelpipe.transforms.interpolation import Mode, mode_name


def warp(inpt: Picture, matrix: list[float], height: int, width: int, mode: str, fill: Floats | None) -> Picture:
    """`mode` is a name that `mode_name` or `as_in_pillow` gave."""
    check_image(inpt)
    if isinstance(inpt, Tensor):
        return tensor.warp(inpt, matrix, height, width, mode, optional_floats(fill))
    return pil.warp(inpt, matrix, height, width, mode, optional_floats(fill))


def reals(columns: list[Column]) -> list[float]:
    return [C.real(value) for value in columns]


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
    return warp(inpt, reals(matrix), height, width, mode_name(interpolation, True), fill)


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
    matrix, height, width = layout.turned(C.column(angle), height, width, optional_floats(center), expand)
    return warp(inpt, reals(matrix), C.whole(height), C.whole(width), mode_name(interpolation, True), fill)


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
        matrix = tensor.homography(endpoints, startpoints)
    elif coefficients is not None and startpoints is None and len(floats(coefficients)) == 8:
        matrix = floats(coefficients)
    else:
        raise ValueError("perspective needs either startpoints and endpoints, or 8 coefficients")
    height, width = get_size(inpt)
    return warp(inpt, matrix, height, width, mode_name(interpolation, True), fill)


def elastic(
    inpt: Picture, displacement: Tensor, interpolation: Mode = "bilinear", fill: Floats | None = None
) -> Picture:
    """Reads each pixel from `displacement` (1×H×W×2: x and y, in halves of the image's sides) further on."""
    height, width = get_size(inpt)
    if list(displacement.shape) != [1, height, width, 2]:
        raise ValueError(f"displacement must be 1×{height}×{width}×2, but its shape is {list(displacement.shape)}")
    if isinstance(inpt, Tensor):
        return tensor.elastic(inpt, displacement, mode_name(interpolation, True), optional_floats(fill))
    return pil.elastic(inpt, displacement, mode_name(interpolation, True), optional_floats(fill))
