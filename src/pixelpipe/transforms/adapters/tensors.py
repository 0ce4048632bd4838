"""timm's transforms of finished tensors: its erasing, its mixing and its patches."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pixelpipe.transforms import arguments, draws
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.base import NO_KERNEL, RandomTransform, Transform, cannot_script
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import convert
from pixelpipe.transforms.functional.dtypes import as_float, rounded_like
from pixelpipe.transforms.mixing import Mixing
from pixelpipe.transforms.scripting import Column, Ints


class TimmRandomErasing(RandomTransform):
    """With probability `p`, erases a number of rectangles within `count`, which share an area within `scale`.

    `mode` fills them with zeros ("const"), one normal value for each channel ("rand") or normal noise ("pixel").
    In a batch each image has its own draws, and the first of `splits` equal parts is left alone.
    """

    def __init__(
        self, p: float, scale: Sequence[float], ratio: Sequence[float], mode: str, count: Sequence[int], splits: int
    ) -> None:
        super().__init__()
        self.p = arguments.probability(p)
        self.scale = arguments.bounds("area", scale, 0)
        self.ratio = arguments.positive_bounds("aspect", ratio)
        self.mode = mode
        self.count = arguments.integers("count", arguments.bounds("count", count, 1))
        self.splits = int(splits)

    def _erase(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        happens, count = draws.uniforms(keys, 2, self.count[1])
        count = draws.below(count, self.count[1] - self.count[0] + 1) + self.count[0]
        for turn in range(self.count[1]):
            if canvas.begin((happens < self.p) & (count > turn)):
                key = draws.child(keys, turn)
                width, height = draws.rectangle(
                    key, rows * columns / count, self.scale, self.ratio, columns - 1, rows - 1
                )
                if canvas.begin(height > 0):
                    y, x = draws.uniforms(key, 2)
                    top, left = draws.below(y, rows - height + 1), draws.below(x, columns - width + 1)
                    value = [0.0] if self.mode == "const" else None
                    canvas.erase(top, left, height, width, value, draws.child(key, 22), self.mode == "rand")
                    canvas.end()
                canvas.end()

    def _run(self, canvas: Canvas, keys: Column) -> None:
        if not canvas.is_batch():
            self._erase(canvas, keys)
            return
        for name in canvas.images():
            images = list(canvas.fields[name].unbind(0))
            for index in range(len(images) // self.splits if self.splits > 1 else 0, len(images)):
                one = Canvas({"image": images[index]}, {"image": "image"})
                self._erase(one, draws.child(keys, index))
                images[index] = one.image
            canvas.fields[name] = torch.stack(images)


class TimmMixup(Mixing):
    """Mixes each image of a batch with the one as far from the other end, by the settings of a timm `Mixup`.

    They are read at each call, since training scripts turn `mixup_enabled` off for their last epochs.
    """

    def __init__(self, settings: Any) -> None:
        super().__init__(num_classes=settings.num_classes)
        self.settings = settings

    def _mix_with(self, images: Tensor, others: Tensor, key: Column) -> tuple[Tensor, float]:
        settings = self.settings
        happens, switch = C.to_list(draws.block(key, 1, 2))
        if not settings.mixup_enabled or happens >= settings.mix_prob:
            return images, 1.0
        cuts = settings.cutmix_alpha > 0 and (settings.mixup_alpha <= 0 or switch < settings.switch_prob)
        alpha = arguments.positive(
            "mixup_alpha or cutmix_alpha", settings.cutmix_alpha if cuts else settings.mixup_alpha
        )
        share = draws.dirichlet(draws.child(key, 0), alpha, 2)[0]
        if not cuts:
            return rounded_like(torch.lerp(as_float(others), as_float(images), share), images), share
        rows, columns = (
            self._pasted_span(images.shape[axis - 2], share, draws.child(key, 3 + axis)) for axis in (0, 1)
        )
        mixed = images.clone()
        mixed[..., rows, columns] = patch = others[..., rows, columns]
        corrects = settings.correct_lam or settings.cutmix_minmax is not None
        return mixed, 1 - patch.numel() / images.numel() if corrects else share

    def _pasted_span(self, side: int, share: float, key: Column) -> slice:
        """The part of one axis that is pasted over."""
        length, place = C.to_list(draws.block(key, 0, 2))
        if self.settings.cutmix_minmax is None:
            count, middle = int(side * math.sqrt(1 - share)), int(place * side)
            return slice(max(middle - count // 2, 0), middle + (count + 1) // 2)
        low, high = (int(side * bound) for bound in self.settings.cutmix_minmax)
        count = low + int(length * (high - low))
        start = int(place * (side - count + 1))
        return slice(start, start + count)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.refuse("timm's Mixup", "drop that field first")
        (name, labels), images = self._labels(canvas), canvas.image
        settings, count = self.settings, len(images)
        if settings.mode in ("elem", "pair"):
            turns = [min(row, count - 1 - row) if settings.mode == "pair" else row for row in range(count)]
            mixes = [
                self._mix_with(images[row], images[-1 - row], draws.child(keys, turns[row])) for row in range(count)
            ]
            canvas.image, shares = torch.stack([image for image, _ in mixes]), [share for _, share in mixes]
        else:
            canvas.image, share = self._mix_with(images, images.flip(0), keys)
            shares = [share]
        choices = 2 if getattr(settings, "multi_label", False) else labels.shape[1]
        labels = labels * (1 - settings.label_smoothing) + settings.label_smoothing / choices
        canvas.fields[name] = torch.lerp(labels.flip(0), labels, labels.new_tensor(shares)[:, None])

    def __prepare_scriptable__(self) -> "TimmMixup":
        raise cannot_script("timm's Mixup", "is Python code")


class Patchify(Transform):
    """Replaces the image with a dict of its `patches`, their `patch_coord` and `patch_valid`, as NaFlex models take."""

    _unfused = NO_KERNEL

    def __init__(self, patch: Ints, flatten: bool, channels_last: bool) -> None:
        super().__init__()
        self.patch = arguments.size(patch, "patch_size")
        self.flatten, self.channels_last = bool(flatten), bool(channels_last)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        image = canvas.image if isinstance(canvas.image, Tensor) else convert.to_tensor(canvas.image)
        height, width = self.patch
        image = torch.nn.functional.pad(image, [0, -image.shape[2] % width, 0, -image.shape[1] % height])
        grid = image.unfold(1, height, height).unfold(2, width, width)
        patches = grid.movedim(0, -1 if self.channels_last else 2).flatten(0, 1)
        canvas.image = {
            "patches": patches.flatten(1) if self.flatten else patches.contiguous(),
            "patch_coord": torch.cartesian_prod(torch.arange(grid.shape[1]), torch.arange(grid.shape[2])),
            "patch_valid": torch.ones(len(patches), dtype=torch.bool),
        }

    def __prepare_scriptable__(self) -> "Patchify":
        raise cannot_script("timm's Patchify", "produces a dict")
