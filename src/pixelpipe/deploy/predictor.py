"""Decoding, a transform and a model as one module."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import pixelpipe.deploy.operators  # noqa: F401 (it defines read_images)
from pixelpipe.deploy.inputs import streams_of
from pixelpipe.deploy.models import WithModel, takes_list
from pixelpipe.deploy.reading import Reader, reader_for
from pixelpipe.deploy.steps import decodes
from pixelpipe.deploy.tracing import trace
from pixelpipe.transforms.containers import Compose, as_transform
from pixelpipe.transforms.decode import DecodeImage, shared_options, uncompiled
from pixelpipe.transforms.scripting import is_scripting


class Predictor(WithModel):
    """A module from image files to predictions: it decodes, applies `transform`, and calls `model` on the batch.

    It takes a list of files' bytes, each a 1-D uint8 tensor. Until it is saved, it also takes what `pp.read` does.
    The pixels are those that a pipe gives, and only what the transform keeps is decoded. Images are RGB and upright,
    unless `transform` starts with a `T.DecodeImage` of its own. `draft` decodes large JPEGs at a reduced scale.

    With `stack=False` the model gets a list of images, which may differ in size. That is the default for a model whose
    `forward` is annotated to take a list, as those of torchvision's detectors are.

        pp.export(pp.Predictor(transform, model), "model.pt")
    """

    __constants__ = (*WithModel.__constants__, "has_recipe", "has_tail")  # type: ignore[assignment]
    draft = False  # for those that 0.1.0 pickled
    has_recipe = has_tail = False  # only a frozen one has them

    def __init__(
        self, transform: Callable[..., object], model: nn.Module, *, draft: bool = False, stack: bool | None = None
    ) -> None:
        super().__init__()
        if not isinstance(model, nn.Module):
            raise TypeError(f"model must be an nn.Module, but is a {type(model).__name__}")
        steps = as_transform(transform)
        self.transform = steps if decodes(steps) else Compose([DecodeImage(), steps])
        self.draft = bool(draft)
        self._set_model(model, not takes_list(model) if stack is None else bool(stack))

    def forward(self, files: list[Tensor]):  # type: ignore[no-untyped-def]
        if not isinstance(files, (list, tuple)) or len(files) == 0:
            raise ValueError("a Predictor takes a list of one or more files' bytes: for one file, pass [data]")
        if self.has_recipe:
            images = torch.ops.pixelpipe.read_images(files, self.recipe)
            if self.has_tail:
                images = [self.tail(image) for image in images]  # type: ignore[operator]
            return self._predict(images)
        elif is_scripting():
            return self._predict([self.transform(data) for data in files])
        else:
            return self._forward_eagerly(files)

    def _forward_eagerly(self, files: Sequence[object]) -> object:
        """Uses the transform as it is now, where a frozen Predictor has a recipe of it."""
        if torch.compiler.is_compiling():
            frozen = self if torch.compiler.is_dynamo_compiling() else self._frozen()
            return frozen(files) if frozen.has_recipe else self._predict([self.transform(data) for data in files])
        images = self._read(files)
        return self.model(images.to(self.place.device)) if self.stack else self._predict(images)

    @uncompiled
    def _read(self, files: Sequence[object]) -> Any:
        return self._reader().batch(streams_of(files)) if self.stack else self._reader().each(streams_of(files))

    def _reader(self) -> Reader:
        return reader_for(self.transform, shared_options("RGB", True, self.draft))

    def _frozen(self) -> "Predictor":
        """Returns a copy that runs a recipe, which needs no Python, and then the steps that are not in the recipe."""
        reader = self._reader()
        if self.has_recipe or reader.takes_bytes:
            return self
        traced, twin = trace(reader.fusion, reader.options), copy.copy(self)
        twin._modules = dict(self._modules)
        twin.recipe, twin.has_recipe = traced.recipe, True  # type: ignore[assignment]
        if traced.tail is not None:
            twin.tail, twin.has_tail = traced.tail, True
        return twin

    def _to_compare(self) -> "Predictor":
        """Returns the module that a saved file must equal.

        That is this one, unless the file leaves more steps to torch, whose pixels differ from the core's by a level.
        """
        reader = self._reader()
        return self if reader.takes_bytes or trace(reader.fusion, reader.options).exact else self._frozen()

    def __prepare_scriptable__(self) -> "Predictor":
        return self._frozen()
