"""Instance masks that are not drawn yet."""

import torch

from pixelpipe.chunks.values import Deferred
from pixelpipe.image.planes import Undrawn


class Outlined(Deferred):
    """A fused transform draws only what it keeps of these, and anything else gets them whole."""

    __slots__ = ("masks",)

    def __init__(self, masks: Undrawn) -> None:
        self.masks = masks

    def resolve(self) -> torch.Tensor:
        return torch.from_numpy(self.masks.draw())
