"""`pixelpipe::read_images`, the operator that runs a recipe. native/torch defines the same one for C++."""

import torch
from torch import Tensor

from pixelpipe.deploy.inputs import streams_of
from pixelpipe.deploy.recipe import parse
from pixelpipe.deploy.threads import in_parts
from pixelpipe.transforms.decode import define


def _read(files: list[Tensor], text: str) -> list[Tensor]:
    recipe, streams = parse(text), streams_of(files)
    parts = in_parts(len(streams), lambda start, stop: list(map(recipe.make, streams[start:stop])))
    return [image for part in parts for image in part]


def _shapes(files: list[Tensor], text: str) -> list[Tensor]:
    recipe, context = parse(text), torch.library.get_ctx()
    sides = [recipe.channels, *recipe.size]
    return [
        torch.empty([side or context.new_dynamic_size(min=1) for side in sides], dtype=recipe.dtype, device="cpu")
        for _ in files
    ]


define("read_images", "(Tensor[] files, str recipe) -> Tensor[]", _read, _shapes)
