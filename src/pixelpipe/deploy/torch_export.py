"""`torch.export` programs that take images of any size."""

from typing import Any

import torch
from torch import nn


def _dynamic_shapes(inpt: Any) -> object:
    """Leaves open a file's length, or an image's height and width."""
    if isinstance(inpt, (list, tuple)):
        return type(inpt)(map(_dynamic_shapes, inpt))
    return dict.fromkeys(range(inpt.dim())[-2:], torch.export.Dim.AUTO)


def export_program(module: nn.Module, inpt: object) -> torch.export.ExportedProgram:
    return torch.export.export(module, (inpt,), dynamic_shapes=(_dynamic_shapes(inpt),), strict=False)
