"""Arithmetic on columns, which hold a number for each sample, so that parameters are worked out in one piece of code.

A column is a NumPy array on the fused path, which may not call torch, and a float64 tensor in TorchScript. For one
eager sample it may also be a plain or symbolic number, which keeps deterministic transforms traceable.

Write `column(2) / x`, never `2 / x`: TorchScript multiplies by the reciprocal, which rounds differently.
"""

import math
from typing import cast

import numpy as np
import torch
from torch import Tensor

from pixelpipe.transforms.scripting import Column, Value, is_scripting


def column(value: Value) -> Column:
    if not is_scripting():
        return value
    if isinstance(value, Tensor):
        return value
    # Scripted, torch.tensor would round a float to float32 on the way.
    if isinstance(value, int):
        return torch.full([], float(value), dtype=torch.float64)
    return torch.full([], value, dtype=torch.float64)


def to_float(value: Value) -> float:
    """The number in a column of one sample."""
    if is_scripting():
        return float(column(value).item())
    return float(value.item() if isinstance(value, (np.ndarray, Tensor)) else value)


def to_floats(values: list[Column]) -> list[float]:
    return [to_float(value) for value in values]


def to_int(value: Value) -> int:
    """Like `to_float`, for a whole number. A symbolic size stays symbolic."""
    if is_scripting():
        return int(column(value).item())
    if isinstance(value, (np.ndarray, np.generic, Tensor)):
        return int(value.item())
    return cast(int, torch.sym_int(value))


def _are_numbers(first: Value, second: Value) -> bool:
    """torch 2.6 cannot compile sym_min and sym_max of two ordinary numbers."""
    return isinstance(first, (int, float)) and isinstance(second, (int, float))


def minimum(first: Value, second: Value) -> Column:
    if is_scripting():
        return torch.minimum(column(first), column(second))
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.minimum(first, second)
    if isinstance(first, Tensor):
        return first.clamp(max=second)
    return min(first, second) if _are_numbers(first, second) else torch.sym_min(first, second)


def maximum(first: Value, second: Value) -> Column:
    if is_scripting():
        return torch.maximum(column(first), column(second))
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.maximum(first, second)
    if isinstance(first, Tensor):
        return first.clamp(min=second)
    return max(first, second) if _are_numbers(first, second) else torch.sym_max(first, second)


def where(mask: Column, chosen: Value, otherwise: Value) -> Column:
    if is_scripting():
        return torch.where(mask, column(chosen), column(otherwise))
    if isinstance(mask, bool):
        return chosen if mask else otherwise
    return np.where(mask, chosen, otherwise)


def any_of(mask: Column) -> bool:
    if is_scripting():
        return bool(mask.any())
    return mask if isinstance(mask, bool) else bool(np.count_nonzero(mask))


def lookup(table: list[float], index: Column) -> Column:
    """For each sample, the entry of `table` at its index."""
    if is_scripting():
        return torch.stack([column(table[int(place)]) for place in index])
    return np.array(table)[index.astype(np.intp)]


def from_list(values: list[float]) -> Column:
    return torch.stack([column(value) for value in values]) if is_scripting() else np.array(values)


def to_list(values: Column) -> list[float]:
    if is_scripting():
        return [float(value) for value in values.reshape(-1)]
    return list(np.ravel(values).tolist())


def floor(value: Column) -> Column:
    if is_scripting():
        return torch.floor(value)
    return np.floor(value) if isinstance(value, np.ndarray) else math.floor(value)


def rounded(value: Column) -> Column:
    """To the nearest whole number, and halves to the even one."""
    if is_scripting():
        return torch.round(value)
    return np.rint(value) if isinstance(value, np.ndarray) else round(value)


def sqrt(value: Column) -> Column:
    return torch.sqrt(value) if is_scripting() else np.sqrt(value)


def exp(value: Column) -> Column:
    return torch.exp(value) if is_scripting() else np.exp(value)


def log(value: Column) -> Column:
    return torch.log(value) if is_scripting() else np.log(value)


def cos_sin(degrees: Column) -> tuple[Column, Column]:
    radians = degrees * (math.pi / 180)
    if is_scripting():
        return torch.cos(radians), torch.sin(radians)
    if isinstance(radians, np.ndarray):
        return np.cos(radians), np.sin(radians)
    return math.cos(radians), math.sin(radians)


def single(value: Column) -> Column:
    """Rounded to the precision of float32."""
    return value.float().double() if is_scripting() else np.float32(value).astype(np.float64)


def trunc(value: Column) -> Column:
    return torch.trunc(value) if is_scripting() else np.trunc(value)
