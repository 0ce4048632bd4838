"""Decoding, a transform and a model as one module."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from pixelpipe.deploy.models import WithModel, takes_list
from pixelpipe.transforms.containers import Compose, adopt
from pixelpipe.transforms.decode import DecodeImage


def decodes(module: nn.Module) -> bool:
    return any(isinstance(part, DecodeImage) for part in module.modules())


class Predictor(WithModel):
    """Takes a list of files' bytes, each a 1-D uint8 tensor, and returns what `model` makes of them as one batch.

    Images are decoded as RGB and upright, unless `transform` starts with a `T.DecodeImage` of its own.
    """

    def __init__(self, transform: Callable[..., Any], model: nn.Module, *, stack: bool | None = None) -> None:
        super().__init__()
        if not isinstance(model, nn.Module):
            raise TypeError(f"model must be an nn.Module, but is a {type(model).__name__}")
        steps = adopt(transform)
        self.transform = steps if decodes(steps) else Compose([DecodeImage(), steps])
        self._hold(model, not takes_list(model) if stack is None else bool(stack))

    def forward(self, files: list[Tensor]):  # type: ignore[no-untyped-def]
        if isinstance(files, Tensor) or len(files) == 0:
            raise ValueError("a Predictor takes a list of one or more files' bytes: for one file, pass [data]")
        return self._predict([self.transform(data) for data in files])
