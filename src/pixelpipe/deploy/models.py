"""Passes prepared images to a model, as a batch or as a list."""

import inspect
import re

import torch
from torch import Tensor, nn

_LIST = re.compile(r"\s*(typing\.|collections\.abc\.)?(list|List|Sequence)\b")


def takes_list(model: nn.Module) -> bool:
    """Whether `forward` says that it takes a list, in an annotation or, as RetinaNet's does, in a type comment."""
    if isinstance(model, torch.jit.ScriptModule):
        arguments = model.forward.schema.arguments  # type: ignore[attr-defined]
        return len(arguments) > 1 and isinstance(arguments[1].type, torch.ListType)
    try:
        first = next(iter(inspect.signature(model.forward).parameters.values()), None)
        if first is not None and first.annotation is not first.empty:
            return first.annotation is list or bool(_LIST.match(str(first.annotation)))
        return bool(_LIST.match(inspect.getsource(model.forward).partition("# type: (")[2]))
    except (OSError, TypeError, ValueError):  # there is no source, or no signature
        return False


def is_detector(model: nn.Module) -> bool:
    """Whether it is one of torchvision's detectors. Scripted, those return (losses, detections) in place of the
    detections, and may resize an image to one pixel less."""
    return hasattr(model, "eager_outputs")


def check_alike(images: list[Tensor]) -> None:
    for image in images[1:]:
        if image.shape != images[0].shape:
            raise ValueError(
                f"the images have the shapes {list(images[0].shape)} and {list(image.shape)}, which make no batch: "
                "resize them in the transform and end it with T.CenterCrop, or pass one file at a time"
            )


class WithModel(nn.Module):
    """The base of a Predictor, with or without decoding. It calls the model on a batch if `stack`, else on a list."""

    __constants__ = ("stack", "pairs")
    # For predictors that 0.1.0 pickled.
    stack = True
    pairs = False  # whether the model returns (losses, detections) when it is scripted

    def _set_model(self, model: nn.Module, stack: bool) -> None:
        self.model = model
        self.stack = stack
        self.pairs = is_detector(model)
        # Follows .to() and map_location, so that saved code can still tell where the model is.
        weights = next(model.parameters(), torch.empty(0))
        self.place = nn.Buffer(torch.zeros(1, device=weights.device), persistent=False)

    # With no return type, TorchScript infers the model's. It compiles only the branches that the constants choose.
    def _predict(self, images: list[Tensor]):  # type: ignore[no-untyped-def]
        if self.stack:
            check_alike(images)
            batch = images[0][None] if len(images) == 1 else torch.stack(images)
            return self.model(batch.to(self.place.device))
        else:
            results = self.model([image.to(self.place.device) for image in images])
            if self.pairs and isinstance(results, tuple):
                return results[1]
            else:
                return results
