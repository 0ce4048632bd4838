"""Arrays of 16-bit floats. NumPy has no bfloat16, so a record of that name holds its bits until it is a tensor."""

import numpy as np
import torch

from pixelpipe.types import Array

BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
# In the order of the native core's `Half`.
HALVES: dict[torch.dtype, np.dtype[np.generic]] = {torch.float16: np.dtype(np.float16), torch.bfloat16: BFLOAT16}


def as_tensor(array: Array) -> torch.Tensor:
    """`torch.from_numpy`, for those arrays too."""
    if array.dtype.kind == "V" and array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
