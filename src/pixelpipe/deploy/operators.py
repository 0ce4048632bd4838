"""`pixelpipe::read_images`, the operator that runs a recipe. native/torch defines the same one for C++."""

from typing import Any

import torch
from torch import Tensor

from pixelpipe.deploy.reading import raise_first, streams_of
from pixelpipe.deploy.recipe import Recipe, parse
from pixelpipe.deploy.threads import in_parts
from pixelpipe.image.batch import ImageBatch
from pixelpipe.transforms import layout
from pixelpipe.transforms.decode import define


def _read(files: list[Tensor], text: str) -> list[Tensor]:
    recipe, streams = parse(text), streams_of(files)
    return in_parts(len(streams), lambda part: [_made(stream, recipe) for stream in streams[part]])


def _made(file: Any, recipe: Recipe) -> Tensor:
    batch = ImageBatch([file], recipe.options)
    raise_first(batch.errors)
    height, width, channels = int(batch.heights[0]), int(batch.widths[0]), int(batch.channels[0])
    program, shape = recipe.program(height, width, channels)
    if min(shape) < 1 or shape[1] * shape[2] > max(layout.most_pixels(), height * width):
        raise ValueError(f"cannot transform {file.name}: it would become {shape[2]}×{shape[1]} pixels")
    image = torch.empty(shape, dtype=recipe.dtype, device="cpu")
    batch.run([(program, [(image.view(torch.uint16) if image.dtype == torch.bfloat16 else image).numpy()])])
    raise_first(batch.errors)
    return image


def _shapes(files: list[Tensor], text: str) -> list[Tensor]:
    recipe, context = parse(text), torch.library.get_ctx()
    sides = [recipe.channels, *recipe.size]
    return [
        torch.empty([side or context.new_dynamic_size(min=1) for side in sides], dtype=recipe.dtype, device="cpu")
        for _ in files
    ]


define("read_images", "(Tensor[] files, str recipe) -> Tensor[]", _read, _shapes)
