"""Runs a transform that ends in Qwen's patches. The core makes uint8 images first, and then their patches."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Objects
from pixelpipe.chunks.context import Context
from pixelpipe.driver.group import FusedForm
from pixelpipe.transforms.adapters.qwen import MergedPatches
from pixelpipe.transforms.containers import Identity
from pixelpipe.transforms.steps import flatten, replace_steps

if TYPE_CHECKING:
    from pixelpipe.driver.driver import Driver


class Patches(Identity):
    """Holds the place of the patches, under the name that `explain` shows."""


class Patching:
    """Runs the steps before the patches with the driver `images`, and then cuts their results into patches."""

    def __init__(self, images: Driver, patches: MergedPatches) -> None:
        self._images, self._patches = images, patches

    @staticmethod
    def find(driver: Driver) -> Patching | None:
        root = driver.fusion.transform
        last = flatten(root)[-1]
        if type(last.transform) is not MergedPatches or len(driver.fusion.unfused_names) > 1:
            return None
        return Patching(driver.of(replace_steps(root, {last.place: Patches()})), last.transform)

    def native_part(self, kinds: Mapping[str, str]) -> Driver:
        return self._images

    def run(self, chunk: Chunk, form: FusedForm, context: Context) -> None:
        name = form[0].name
        self._images.run_group(chunk, form, context.apart())
        if len(chunk) and name in chunk.columns:
            images = chunk.each(self._checked, chunk.columns[name])
            if len({len(image) for image in images}) == 1 and all(image.dtype == torch.uint8 for image in images):
                levels = [np.ascontiguousarray(image.numpy()) for image in images]
                chunk.columns[name] = Objects(self._patches.patchify_natively(levels, context.destination.empty))
            else:
                chunk.columns[name] = Objects(list(map(self._patches.patchify, images)))

    def _checked(self, image: torch.Tensor) -> torch.Tensor:
        self._patches.grid(image.shape)
        return image
