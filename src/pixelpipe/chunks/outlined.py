"""Instance masks that are not drawn yet."""

from typing import Any

import torch

from pixelpipe.chunks.values import Deferred
from pixelpipe.image.planes import Undrawn


class Outlined(Deferred):
    """A fused transform draws only what it keeps of these, and anything else gets them whole."""

    __slots__ = ("masks",)

    def __init__(self, masks: Undrawn) -> None:
        self.masks = masks

    def __reduce__(self) -> tuple[Any, ...]:
        outlines, objects, height, width = self.masks  # one image must not bring the whole table along
        return Outlined, (Undrawn(outlines.part(objects), range(len(objects)), height, width),)

    def resolve(self) -> torch.Tensor:
        return torch.from_numpy(self.masks.draw())
