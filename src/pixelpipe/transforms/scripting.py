"""`is_scripting`, and types that are narrow for TorchScript but wide for eager code and type checkers."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeAlias

import torch
from torch import Tensor

# TorchScript does not compile the branch that this rules out.
is_scripting: Callable[[], bool] = torch.jit.is_scripting  # type: ignore[attr-defined]

if TYPE_CHECKING:
    Picture: TypeAlias = Any  # a tensor or a PIL image
    Column: TypeAlias = Any  # a number for each sample: see columns.py
    Value: TypeAlias = Any  # a column, or a number that all samples share
    Name: TypeAlias = str | Enum
    FivePictures: TypeAlias = Any  # a tuple of them or, for a sample, a sample
    TenPictures: TypeAlias = Any
    Ints: TypeAlias = int | Sequence[int]
    Floats: TypeAlias = float | Sequence[float]
else:
    Picture = Column = Tensor
    Value = Tensor | int | float
    FivePictures = tuple[(Tensor,) * 5]
    TenPictures = tuple[(Tensor,) * 10]
    Name = str
    Ints = list[int]
    Floats = list[float]
