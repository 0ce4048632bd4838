"""Writes a module to a file, once the file is shown to do what the module does."""

import contextlib
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

from pixelpipe.deploy import probes
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import adopt

_FORMAT = {"pixelpipe-format": "1"}  # an extra file in the archive


def export(module: Callable[..., Any], path: str | os.PathLike[str], *, example: Any = None) -> Path:
    """Saves `module`, in evaluation mode, as TorchScript (`.pt`) or as a `torch.export` program (`.pt2`).

    The file is loaded again and compared with `module` on images of several shapes, and `path` is written only if they
    agree. `example` is an input to use instead, for a module that takes neither files nor RGB images of any size.
    """
    path = Path(path).expanduser()
    if path.suffix not in (".pt", ".pt2"):
        raise ValueError(f"{path} must end in .pt, for TorchScript, or in .pt2, for a torch.export program")
    module = module if isinstance(module, nn.Module) else adopt(module)
    if path.suffix == ".pt2":
        _refuse_random(module)
    with _evaluating(module), torch.no_grad():
        checks = _expectations(module, probes.candidates(module) if example is None else [[example]])
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            loaded = _save_script(module, draft) if path.suffix == ".pt" else _save_program(module, draft, checks[0][0])
            for inpt, expected in checks:
                try:
                    torch.testing.assert_close(_seeded(loaded, inpt), expected, rtol=1e-3, atol=1e-4, equal_nan=True)
                except (AssertionError, RuntimeError, TypeError, torch.jit.Error) as error:
                    raise RuntimeError(
                        f"{path} was not written, as it would differ from the module: {error}"
                    ) from error
            draft.replace(path)
    return path


def _refuse_random(module: nn.Module) -> None:
    random = [part for part in module.modules() if isinstance(part, Transform) and part._is_random()]
    if random:
        raise ValueError(
            f"{type(random[-1]).__name__} is random, and a .pt2 would repeat one draw for ever: "
            "export the evaluation transform, or use .pt"
        )


@contextlib.contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training


def _seeded(function: Callable[..., Any], inpt: Any) -> Any:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return function(inpt)


def _expectations(module: nn.Module, candidates: list[list[Any]]) -> list[tuple[Any, Any]]:
    """The module's results for the first kind of input that it takes, at the sizes that it takes."""
    errors = []
    for inputs in candidates:
        checks = []
        for inpt in inputs:
            try:
                checks.append((inpt, _seeded(module, inpt)))
            except (RuntimeError, TypeError, ValueError) as error:
                errors.append(error)
        if checks:
            return checks
    raise ValueError(
        f"the module fails on a test image ({errors[0]}). If it takes another kind of input, pass one as example="
    ) from errors[0]


def _save_script(module: nn.Module, path: Path) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`torch.jit.* is deprecated")  # the suffix has asked for it
        torch.jit.save(torch.jit.script(module), path, _extra_files=_FORMAT)
        return torch.jit.load(path)  # type: ignore[no-untyped-call]


def _free_sides(inpt: Any) -> Any:
    """Leaves open a file's length, or an image's height and width."""
    if isinstance(inpt, (list, tuple)):
        return type(inpt)(map(_free_sides, inpt))
    return dict.fromkeys(range(inpt.dim())[-2:], torch.export.Dim.AUTO)


def _save_program(module: nn.Module, path: Path, inpt: Any) -> Any:
    program = torch.export.export(module, (inpt,), dynamic_shapes=(_free_sides(inpt),), strict=False)
    torch.export.save(program, path, extra_files=_FORMAT)
    return torch.export.load(path).module()
