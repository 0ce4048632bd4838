"""Types that TorchScript must see as narrow, though eager code accepts more. Type checkers see the eager ones."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import torch
from torch import Tensor

# TorchScript does not compile the branch that this rules out.
is_scripting: Callable[[], bool] = torch.jit.is_scripting  # type: ignore[attr-defined]

if TYPE_CHECKING:
    Picture: TypeAlias = Any  # a tensor or a PIL image
    Column: TypeAlias = Any  # a number for each sample: see columns.py
    Value: TypeAlias = Any  # a column, or a number that all samples share
    Name: TypeAlias = Any  # a string, or an enum's member
    FivePictures: TypeAlias = Any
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
