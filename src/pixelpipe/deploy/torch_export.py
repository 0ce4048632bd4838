"""`torch.export` programs that take images of any size."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn


def _dynamic_shapes(inpt: Any) -> object:
    """Leaves open a file's length, or an image's height and width."""
    if isinstance(inpt, (list, tuple)):
        return type(inpt)(map(_dynamic_shapes, inpt))
    return dict.fromkeys(range(inpt.dim())[-2:], torch.export.Dim.AUTO)


def plain(result: Any) -> object:
    """A result in dicts, lists and tuples alone. A process that loads the file may not know a library's own classes."""
    if hasattr(result, "_asdict"):
        result = result._asdict()
    elif dataclasses.is_dataclass(result) and not isinstance(result, Mapping):
        result = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    if isinstance(result, Mapping):
        return {key: plain(value) for key, value in result.items()}
    if isinstance(result, (list, tuple)):
        return (list if isinstance(result, list) else tuple)(map(plain, result))
    if not (result is None or isinstance(result, (torch.Tensor, str, int, float, torch.SymInt, torch.SymFloat))):
        raise TypeError(
            f"the module's output holds a {type(result).__name__}, which a .pt2 file could not load without its class: "
            "return tensors, or dicts, lists or tuples of them"
        )
    return result


def export_plainly(module: nn.Module, inpt: object) -> torch.export.ExportedProgram:
    """A program that returns `plain` results."""
    with module.register_forward_hook(lambda _module, _inputs, result: plain(result)):
        return export_program(module, inpt)


def export_program(module: nn.Module, inpt: object) -> torch.export.ExportedProgram:
    return torch.export.export(module, (inpt,), dynamic_shapes=(_dynamic_shapes(inpt),), strict=False)
