"""Decoding, a transform and a model as one module."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pixelpipe.transforms.containers import Compose, adopt
from pixelpipe.transforms.decode import DecodeImage


def decodes(module: nn.Module) -> bool:
    return any(isinstance(part, DecodeImage) for part in module.modules())


class Predictor(nn.Module):
    """Takes a list of files' bytes, each a 1-D uint8 tensor, and returns what `model` makes of them as one batch.

    Images are decoded as RGB and upright, unless `transform` starts with a `T.DecodeImage` of its own.
    """

    def __init__(self, transform: Callable[..., Any], model: nn.Module) -> None:
        super().__init__()
        if not isinstance(model, nn.Module):
            raise TypeError(f"model must be an nn.Module, but is a {type(model).__name__}")
        steps = adopt(transform)
        self.transform = steps if decodes(steps) else Compose([DecodeImage(), steps])
        self.model = model
        # Follows .to() and map_location, so that saved code can still tell where the model is.
        weights = next(model.parameters(), torch.empty(0))
        self.place = nn.Buffer(torch.zeros(1, device=weights.device), persistent=False)

    # With no return type, TorchScript infers the model's.
    def forward(self, files: list[Tensor]):  # type: ignore[no-untyped-def]
        if isinstance(files, Tensor) or len(files) == 0:
            raise ValueError("a Predictor takes a list of one or more files' bytes: for one file, pass [data]")
        images = [self.transform(data) for data in files]
        for image in images[1:]:
            if image.shape != images[0].shape:
                raise ValueError(
                    f"the transform gave shapes {list(images[0].shape)} and {list(image.shape)}, which make no batch: "
                    "end it with T.CenterCrop, or pass one file at a time"
                )
        return self.model(torch.stack(images).to(self.place.device))
