"""Writes an ONNX file, and checks it in ONNX Runtime.

ONNX Runtime's resize differs from torch's by a level in a few pixels, and a model may make much of that. So a
Predictor is checked in two halves: its pixels loosely, and then its model closely, on ONNX Runtime's own pixels.
"""

import contextlib
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.overrides import TorchFunctionMode

from pixelpipe.deploy.decoded import DecodedPredictor
from pixelpipe.deploy.torch_export import export_program
from pixelpipe.formats.extras import need

Check: TypeAlias = Callable[[Any, object], None]  # of an input and the module's result. It raises if a file's differs.

_PIXELS = 3 / 255  # how far a pixel may be off, as a share of the image's range
_RESULTS = 1e-3  # the same for what a model gives


def require() -> None:
    for package in ("onnx", "onnxscript", "onnxruntime"):
        need(package, "onnx", "exporting to ONNX")


class _ResizingInFloats(TorchFunctionMode):
    """Without antialiasing, ONNX Runtime has no bicubic resize for uint8, and its bilinear one rounds down."""

    def __torch_function__(
        self, func: Callable[..., Tensor], types: object, args: Any = (), kwargs: Any = None
    ) -> object:
        kwargs = kwargs or {}
        plain = func is interpolate and kwargs.get("mode") in ("bilinear", "bicubic") and not kwargs.get("antialias")
        if not (plain and args[0].dtype == torch.uint8 and kwargs.get("size")):
            return func(*args, **kwargs)
        image, (height, width) = args[0], kwargs["size"]
        for size in ([image.shape[-2], width], [height, width]):  # across and then down, as torch does
            image = func(image.float(), **{**kwargs, "size": size}).round().clamp(0, 255)
        return image.to(torch.uint8)


class _Graph(nn.Module):
    """Gives a module's results and then, if it is a Predictor, the pixels that its model was given."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, image: Tensor) -> list[Tensor]:
        with _ResizingInFloats():
            if not isinstance(self.module, DecodedPredictor):
                return list(_named_outputs(self.module(image)).values())
            pixels = self.module.prepared(image)
        return [*_named_outputs(self.module._predict(pixels)).values(), torch.stack(pixels)]


def _named_outputs(result: object, name: str = "") -> dict[str, Tensor]:
    """The tensors in a result, under the names of a file's outputs: `output`, or the keys and places that hold them."""
    if isinstance(result, Tensor):
        return {name or "output": result}
    if isinstance(result, Mapping):
        parts = {f"{name}.{key}" if name else str(key): part for key, part in result.items()}
    elif isinstance(result, (list, tuple)):
        parts = {f"{name or 'output'}.{i}" if len(result) > 1 else name: part for i, part in enumerate(result)}
    else:
        return {}
    return {key: tensor for place, part in parts.items() for key, tensor in _named_outputs(part, place).items()}


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter logs and warns of its own internals."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            yield
    finally:
        logger.setLevel(level)


def _session(path: Path) -> Callable[[Tensor], list[Tensor]]:
    runtime = need("onnxruntime", "onnx", "checking an ONNX file")
    session = runtime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    return lambda image: [torch.from_numpy(output) for output in session.run(None, {"image": image.cpu().numpy()})]


def _assert_near(actual: Tensor, expected: Tensor, share: float) -> None:
    finite = expected[expected.isfinite()].double()
    reach = float(finite.max().clamp(min=0) - finite.min().clamp(max=0)) if len(finite) else 0.0
    exact = not expected.is_floating_point() and expected.dtype != torch.uint8
    torch.testing.assert_close(actual, expected.cpu(), rtol=0, atol=0 if exact else share * reach, equal_nan=True)


def save(module: nn.Module, path: Path, inpt: object, result: object, notes: Mapping[str, str]) -> Check:
    """Writes the file, given one input and the module's result for it."""
    if not isinstance(inpt, Tensor):
        raise TypeError(f"an ONNX file takes one tensor, but example is a {type(inpt).__name__}")
    predictor = module if isinstance(module, DecodedPredictor) else None
    names = [f"{name}.out" if name == "image" else name for name in _named_outputs(result)]
    with _quietly():
        graph = export_program(_Graph(module).eval(), inpt)
        program = torch.onnx.export(graph, input_names=["image"], output_names=names, dynamo=True, verbose=False)
    assert program is not None
    model = program.model
    model.metadata_props.update(notes)
    for node in model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    if predictor is not None:
        probe = path.parent / "probe" / path.name
        probe.parent.mkdir()
        program.save(probe)
        pixels_of = _session(probe)
        model.graph.outputs.pop()
    program.save(path)
    results_of = _session(path)

    def check(image: Tensor, expected: object) -> None:
        if predictor is not None:
            pixels = pixels_of(image)[-1]
            _assert_near(pixels, torch.stack(predictor.prepared(image)), _PIXELS)
            expected = predictor._predict(list(pixels))
        for actual, wanted in zip(results_of(image), _named_outputs(expected).values(), strict=True):
            _assert_near(actual, wanted, _PIXELS if predictor is None else _RESULTS)

    return check
