"""Writes a module to a file, once the file is shown to do what the module does."""

import contextlib
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from torch import nn

from pixelpipe.deploy import onnx, probes
from pixelpipe.deploy.decoded import without_decoding
from pixelpipe.deploy.models import is_detector
from pixelpipe.deploy.predictor import Predictor
from pixelpipe.deploy.steps import decodes
from pixelpipe.deploy.torch_export import export_plainly, plain
from pixelpipe.integrations.torchscript import save_and_load, script
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import as_transform
from pixelpipe.transforms.steps import replacing


def export(
    module: Callable[..., object], path: str | os.PathLike[str], *, example: object = None, decode: bool = True
) -> Path:
    """Saves a Predictor, a transform or any other module, in evaluation mode, and returns the path.

    The suffix of `path` chooses the format: `.pt` is TorchScript, `.pt2` a `torch.export` program, and `.onnx` ONNX.
    With `decode=False`, which ONNX needs, the file takes a decoded uint8 C×H×W image in place of a file's bytes, and
    runs without pixelpipe. `example` is an input, for a module that takes neither files nor RGB images of any size.

    The file is loaded again and compared with `module` on images of several shapes, and is kept only if they agree.

        pp.export(pp.Predictor(transform, model), "model.onnx", decode=False)
    """
    path = Path(path).expanduser()
    if path.suffix not in (".pt", ".pt2", ".onnx"):
        raise ValueError(f"{path} must end in .pt, for TorchScript, in .pt2, for a torch.export program, or in .onnx")
    # Traced, torchvision's own transforms fail, or are right for one size only.
    converts = path.suffix != ".pt" and type(module).__module__.startswith("torchvision.transforms")
    module = module if isinstance(module, nn.Module) and not converts else as_transform(module)
    if path.suffix != ".pt":
        _refuse_random(module, path.suffix)
    if path.suffix == ".onnx":
        if decode and decodes(module):
            raise ValueError("ONNX cannot decode image files: pass decode=False, for a file that takes decoded images")
        onnx.require()
    inputs = probes.candidates(module, decode) if example is None else [[example]]
    module = replacing(module, {Predictor: Predictor._to_compare}) if decode else without_decoding(module)
    with _evaluating(module), torch.no_grad(), warnings.catch_warnings():
        # The suffix has asked for TorchScript, and the file is checked.
        warnings.filterwarnings("ignore", r"`torch\.jit.* is (deprecated|not supported in Python)")
        warnings.filterwarnings("ignore", r".* always returns a \(Losses, Detections\) tuple")
        if path.suffix == ".pt":  # scripted, these differ from themselves, so that is what the file is held to
            module = replacing(module, dict.fromkeys(map(type, filter(is_detector, module.modules())), script))
        cases = _expectations(module, inputs)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            check = _save(module, Path(folder, path.name), *cases[0])
            for inpt, expected in cases:
                try:
                    check(inpt, expected)
                except MemoryError:
                    raise
                except Exception as error:  # each runtime has errors of its own
                    message = f"{path} was not written, as it would differ from the module: {error}"
                    raise RuntimeError(message) from error
            for file in sorted(filter(Path.is_file, Path(folder).iterdir()), reverse=True):
                file.replace(path.with_name(file.name))  # ONNX keeps weights of over 2 GB in a second file
    return path


def _refuse_random(module: nn.Module, suffix: str) -> None:
    random = [part for part in module.modules() if isinstance(part, Transform) and part._is_random()]
    if random:
        raise ValueError(
            f"{type(random[-1]).__name__} is random, and a {suffix} would repeat one draw for ever: "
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


def _seeded(function: Callable[..., object], inpt: object) -> object:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return function(inpt)


def _expectations(module: nn.Module, candidates: Sequence[Sequence[object]]) -> list[tuple[object, object]]:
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


def _save(module: nn.Module, path: Path, inpt: object, result: object) -> onnx.Check:
    """Writes the file, given one input and the module's result for it."""
    # The oldest version that can load the file: 2 has added the operator read_images.
    notes = {"pixelpipe-format": "2" if any(isinstance(part, Predictor) for part in module.modules()) else "1"}
    if path.suffix == ".onnx":
        return onnx.save(module, path, inpt, result, notes)
    module = replacing(module, {Predictor: Predictor._frozen})
    if path.suffix == ".pt":
        loaded = save_and_load(module, path, notes)
    else:
        torch.export.save(export_plainly(module, inpt), path, extra_files=notes)
        loaded = torch.export.load(path).module()
    return lambda inpt, expected: torch.testing.assert_close(
        _seeded(loaded, inpt),
        expected if path.suffix == ".pt" else plain(expected),
        rtol=1e-3,
        atol=1e-4,
        equal_nan=True,
    )
