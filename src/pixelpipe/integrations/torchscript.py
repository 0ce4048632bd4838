"""TorchScript, which torch 2.16 keeps but no longer offers under `torch.jit`. Checked on 2.6.0, 2.14.1 and 2.16.0."""

from pathlib import Path

import torch
from torch import nn


def script(module: nn.Module) -> nn.Module:
    scripted: nn.Module = torch.jit._script.script(module)
    return scripted


def save_and_load(module: nn.Module, path: Path, notes: dict[str, str]) -> nn.Module:
    torch.jit._serialization.save(script(module), path, _extra_files=notes)
    loaded: nn.Module = torch.jit._serialization.load(path)  # type: ignore[no-untyped-call]
    return loaded
