"""Random numbers from keys. Draw j of a key is `unit(fold(key, j))`, and users' checkpoints depend on which is which.

Keys are an int64 column, or for one eager sample a plain int, so that nothing is built unless something is drawn.
"""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

from pixelpipe.image import _core
from pixelpipe.order.keys import derive
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.scripting import Column, Value, is_scripting

_keyed: ContextVar[Iterator[int] | None] = ContextVar("keyed", default=None)


def as_keys(key: int) -> Column:
    if is_scripting():
        return torch.tensor([key])
    return (key + 2**63) % 2**64 - 2**63


@contextmanager
def keyed(key: int) -> Iterator[None]:
    """Transforms that this thread calls inside take `key` and then others derived from it, whoever calls them."""
    token = _keyed.set(itertools.chain([key], (derive(key, "call", number) for number in itertools.count())))
    try:
        yield
    finally:
        _keyed.reset(token)


def fresh_key() -> int:
    """A key from torch's global generator, or inside `keyed`, the next of those."""
    if not is_scripting():
        keys = _keyed.get()
        if keys is not None:
            return next(keys)
    return int(torch.randint(0, 1 << 62, [1], device="cpu").item())


def _fold_tensor(keys: Tensor, counters: Tensor) -> Tensor:
    """`fold` on signed integers, whose right shift needs a mask."""
    state = keys + (counters + 1) * -7046029254386353131
    state = (state ^ ((state >> 30) & 0x3FFFFFFFF)) * -4658895280553007687
    state = (state ^ ((state >> 27) & 0x1FFFFFFFFF)) * -7723592293110705685
    return state ^ ((state >> 31) & 0x1FFFFFFFF)


def _unit_tensor(keys: Tensor) -> Tensor:
    return (keys & 0x1FFFFFFFFFFFFF).double() / 9007199254740992.0


def _array(keys: Column) -> Column:
    return keys if isinstance(keys, np.ndarray) else np.array([keys], np.int64)


def child(keys: Column, index: int) -> Column:
    """Keys for a part of a transform, whose draws are independent of those of the other parts."""
    return _fold_tensor(keys, torch.tensor(index)) if is_scripting() else _core.fold(_array(keys), index)


def split(keys: Column) -> list[Column]:
    """The keys of each sample by itself."""
    return list(keys.reshape(-1, 1)) if is_scripting() else list(_array(keys)[:, None])


def block(keys: Column, first: int, count: int) -> Column:
    """Draws `first` onwards, count×N, each in [0, 1)."""
    if is_scripting():
        return _unit_tensor(_fold_tensor(keys, torch.arange(first, first + count)[:, None]))
    return _core.uniforms(_array(keys), first, count)


def uniform(keys: Column, index: int = 0) -> Column:
    """Draw `index`, in [0, 1)."""
    return block(keys, index, 1)[0]


def uniforms(keys: Column, count: int, first: int = 0) -> list[Column]:
    return list(block(keys, first, count))


def between(draw: Column, bounds: list[float]) -> Column:
    return draw * (bounds[1] - bounds[0]) + bounds[0]


def within(keys: Column, bounds: list[float]) -> Column:
    """Draw 0, spread between `bounds`. If they are equal, nothing is drawn."""
    return C.column(bounds[0]) if bounds[0] == bounds[1] else between(uniform(keys), bounds)


def below(draw: Column, count: Value) -> Column:
    """A whole number in [0, count)."""
    return C.floor(draw * C.column(count))


def chance(keys: Column, probability: float, index: int = 0) -> Column:
    """A mask of the samples whose draw `index` is below `probability`."""
    return uniform(keys, index) < probability if is_scripting() else _core.chances(_array(keys), index, probability)


def ranks(keys: Column, count: int, first: int = 0) -> list[Column]:
    """The place of each of these `uniforms` in sorted order, which makes a uniform permutation."""
    if is_scripting():
        return list(block(keys, first, count).argsort(0).argsort(0))
    return list(_core.ranks(_array(keys), first, count))


def _sizes(size: Column) -> Column:
    return size if isinstance(size, np.ndarray) else np.array([size], np.float64)


def rectangle(
    keys: Column, areas: Column, scale: list[float], ratio: list[float], max_first: Column, max_second: Column
) -> tuple[Column, Column]:
    """The sides of the first of ten rectangles that fits, or zeros. Uses draws 2 to 21.

    The share of the area is uniform in `scale`, and the second side over the first is log-uniform in `ratio`.
    """
    if not is_scripting():  # in one native call, since NumPy would take thirty
        return _core.rectangles(_array(keys), _sizes(areas), scale, ratio, _sizes(max_first), _sizes(max_second))
    log_ratio = [math.log(ratio[0]), math.log(ratio[1])]
    area, aspect = areas * between(block(keys, 2, 10), scale), C.exp(between(block(keys, 12, 10), log_ratio))
    first, second = C.rounded(C.sqrt(area / aspect)), C.rounded(C.sqrt(area * aspect))
    fits = (first <= max_first) & (second <= max_second) & (first * second > 0)
    is_first_fit = fits & (fits.cumsum(0) == 1)
    return (first * is_first_fit).sum(0), (second * is_first_fit).sum(0)


def crop(
    keys: Column, scale: list[float], ratio: list[float], rows: Column, columns: Column
) -> tuple[Column, Column, Column, Column]:
    """The top, left, height and width of a `rectangle` anywhere in an image. Uses draws 0 to 21.

    If none fits, it is the largest centred one that `ratio` allows.
    """
    if not is_scripting():
        return _core.crops(_array(keys), scale, ratio, _sizes(rows), _sizes(columns))
    height, width = rectangle(keys, rows * columns, scale, ratio, rows, columns)
    y, x = uniforms(keys, 2)
    missed = height == 0
    height = C.where(missed, C.minimum(C.maximum(C.rounded(columns / ratio[0]), 1), rows), height)
    width = C.where(missed, C.minimum(C.maximum(C.rounded(rows * ratio[1]), 1), columns), width)
    top = C.where(missed, (rows - height) // 2, below(y, rows - height + 1))
    left = C.where(missed, (columns - width) // 2, below(x, columns - width + 1))
    return top, left, height, width


def uniform_field(key: Column, count: int, device: torch.device) -> Tensor:
    """Draws 0 to `count` of one sample's key, as a float64 tensor."""
    place = torch.device("cpu") if device.type == "mps" else device  # MPS has no float64
    return _unit_tensor(_fold_tensor(torch.as_tensor(key).to(place), torch.arange(count, device=place)))


def normal_field(key: Column, shape: list[int], device: torch.device) -> Tensor:
    """Standard normal float32 noise, by Box and Muller's method: the values that the native core makes."""
    count = 2
    for side in shape:
        count *= side
    draws = uniform_field(key, count, device)
    return _normal(draws[0::2], draws[1::2]).reshape(shape).to(device)


def normals(keys: Tensor, places: Tensor) -> Tensor:
    """For each key, the element at this place of its flattened `normal_field`."""
    return _normal(_unit_tensor(_fold_tensor(keys, 2 * places)), _unit_tensor(_fold_tensor(keys, 2 * places + 1)))


def _normal(first: Tensor, second: Tensor) -> Tensor:
    return (torch.sqrt(torch.log(1 - first) * -2) * torch.cos(second * (2 * math.pi))).float()


def _log_gamma(key: Column, shape: float) -> float:
    """The logarithm of a gamma variate, by Marsaglia and Tsang's method. Small shapes would underflow without it."""
    d = shape + 2 / 3
    attempt, cube, accepted = 0, 1.0, False
    while not accepted:
        u = C.to_floats(uniforms(key, 3, 1 + 3 * attempt))
        x = math.sqrt(-2 * math.log(1 - u[0])) * math.cos(2 * math.pi * u[1])
        cube = (1 + x / math.sqrt(9 * d)) ** 3
        accepted = cube > 0 and math.log(1 - u[2]) < x * x / 2 + d - d * cube + d * math.log(cube)
        attempt += 1
    return math.log(d * cube) + math.log(1 - C.to_float(uniform(key))) / shape


def dirichlet(key: Column, alpha: float, count: int) -> list[float]:
    """`count` weights that sum to 1, for one sample. The first of two follows Beta(alpha, alpha)."""
    logs = [_log_gamma(child(key, i), alpha) for i in range(count)]
    weights = [math.exp(value - max(logs)) for value in logs]
    return [weight / sum(weights) for weight in weights]
