"""What all transforms share. A transform's constructor checks and stores constants, and its `_run` does the rest."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from pixelpipe.transforms import arguments, draws
from pixelpipe.transforms.aliases import Column, Picture, is_scripting
from pixelpipe.transforms.eager import samples
from pixelpipe.transforms.eager.canvas import Canvas


class Transform(nn.Module):
    def _run(self, canvas: Canvas, keys: Column) -> None:
        """Draws parameters from `keys`, and acts on `canvas`. This one method serves eager, scripted and fused runs."""
        raise NotImplementedError

    def _is_random(self) -> bool:
        """If not, `_run` must ignore its keys."""
        return False

    def _fresh_key(self) -> int:
        return draws.fresh_key() if self._is_random() else 0

    def forward(self, inpt: Picture, target: Picture | None = None) -> Picture:
        """Takes an image, a sample, or an image and its target, and returns the same. Scripted, it takes a tensor.

        The key comes from torch's global generator.
        """
        if not is_scripting():
            return self._forward_any(inpt, target)
        if target is not None:
            raise TypeError("a scripted transform takes one tensor: call forward_sample for more fields")
        canvas = Canvas(inpt, {"image": inpt})
        self._run(canvas, draws.as_keys(self._fresh_key()))
        if len(canvas.views) > 0:
            raise TypeError("T.Views makes several images: call forward_sample")
        return canvas.image

    @torch.jit.export
    def forward_sample(self, sample: dict[str, Picture], seed: int) -> dict[str, Picture]:
        """Transforms the fields of `sample` together. The result depends on the two arguments alone."""
        if is_scripting():
            if "image" not in sample:
                raise KeyError(f"a transform needs an 'image' field, but the sample has {sample.keys()}")
            canvas = Canvas(sample["image"], sample.copy())
        else:
            canvas = samples.open_sample(sample)
        self._run(canvas, draws.as_keys(seed))
        return canvas.sample()

    def _forward_any(self, inpt: Any, target: Any) -> Any:
        if target is None and isinstance(inpt, (tuple, list)) and len(inpt) == 2:
            inpt, target = inpt
        key = self._fresh_key()
        if target is not None:
            return samples.unpack(self.forward_sample(samples.pack(inpt, target), key), target)
        if isinstance(inpt, Mapping):
            return self.forward_sample(dict(inpt), key)
        canvas = Canvas(inpt, {})
        self._run(canvas, draws.as_keys(key))
        return canvas.views or canvas.image

    def extra_repr(self) -> str:
        names = [name for name in inspect.signature(type(self).__init__).parameters if name in vars(self)]
        shown = {name: getattr(self, name) for name in names}
        if getattr(self, "mask_fill", 0):
            shown["fill"] = {"image": self.fill, "segmentation": self.mask_fill}
        return ", ".join(f"{name}={value!r}" for name, value in shown.items())


class RandomTransform(Transform):
    def _is_random(self) -> bool:
        return True


class Sometimes(RandomTransform):
    """Does `_change` with probability `p`. That takes draw 0, so its own start at 1."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = arguments.probability(p)

    def _change(self, canvas: Canvas, keys: Column) -> None:
        raise NotImplementedError

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.check()
        if canvas.begin(draws.uniform(keys) < self.p):
            self._change(canvas, keys)
            canvas.end()


def cannot_script(who: str, why: str) -> RuntimeError:
    return RuntimeError(f"{who} cannot be scripted, because it {why}: leave it out of what you script")
