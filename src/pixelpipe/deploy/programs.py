"""`torch.export` programs that take images of any size."""

from typing import Any

import torch
from torch import nn


def _free_sides(inpt: Any) -> Any:
    """Leaves open a file's length, or an image's height and width."""
    if isinstance(inpt, (list, tuple)):
        return type(inpt)(map(_free_sides, inpt))
    return dict.fromkeys(range(inpt.dim())[-2:], torch.export.Dim.AUTO)


def traced(module: nn.Module, inpt: Any) -> torch.export.ExportedProgram:
    return torch.export.export(module, (inpt,), dynamic_shapes=(_free_sides(inpt),), strict=False)
