"""Flips, crops and padding."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from pixelpipe.transforms import arguments, draws, layout
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.arguments import Fill
from pixelpipe.transforms.base import NO_KERNEL, RandomTransform, Sometimes, Transform
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import geometry
from pixelpipe.transforms.mirroring import mirror_keypoints
from pixelpipe.transforms.scripting import Column, FivePictures, Floats, Ints, Picture, TenPictures


class _Flip(Sometimes):
    _added: ClassVar[dict[str, object]] = {"keypoint_pairs": None, "_takes_declared_pairs": True}

    def __init__(self, p: float = 0.5, keypoint_pairs: Sequence[Sequence[int]] | None = None) -> None:
        super().__init__(p)
        given = [] if keypoint_pairs is None else keypoint_pairs
        pairs = [arguments.integers("each of keypoint_pairs", pair, (2,), 0) for pair in given]
        joints = [joint for pair in pairs for joint in pair]
        if len(set(joints)) < len(joints):
            raise ValueError(f"keypoint_pairs is {keypoint_pairs!r}, but a joint can be in only one pair")
        self.keypoint_pairs = pairs or None  # TorchScript cannot type an empty list
        self._takes_declared_pairs = keypoint_pairs is None

    def _flip(self, canvas: Canvas, horizontal: bool) -> None:
        canvas.flip(horizontal)
        if self.keypoint_pairs is not None:
            canvas.annotations.swap_keypoints(self.keypoint_pairs)
        elif self._takes_declared_pairs:
            mirror_keypoints(canvas.annotations)


class RandomHorizontalFlip(_Flip):
    """Mirrors left and right with probability `p`.

    `keypoint_pairs` lists the joints that then change places, such as the eyes: `[(1, 2), (3, 4)]`. By default they
    are those that the pipe's dataset gives.
    """

    def _change(self, canvas: Canvas, keys: Column) -> None:
        self._flip(canvas, True)


class RandomVerticalFlip(_Flip):
    """Mirrors top and bottom with probability `p`.

    That is a horizontal flip and a half turn, so `keypoint_pairs` change places as in `RandomHorizontalFlip`.
    """

    def _change(self, canvas: Canvas, keys: Column) -> None:
        self._flip(canvas, False)


class RandomRotate90(Sometimes):
    """With probability `p`, turns by 0, 90, 180 or 270 degrees, each as likely. No pixel is lost or blended."""

    def __init__(self, p: float = 1.0) -> None:
        super().__init__(p)

    def _change(self, canvas: Canvas, keys: Column) -> None:
        turns = draws.below(draws.uniform(keys, 1), 4)  # anticlockwise
        if canvas.begin(turns % 2 == 1):
            canvas.transpose()
            canvas.end()
        if canvas.begin(turns >= 2):
            canvas.flip(True)
            canvas.end()
        if canvas.begin((turns == 1) | (turns == 2)):
            canvas.flip(False)
            canvas.end()


class CenterCrop(Transform):
    """Cuts out the middle. A smaller image is padded with zeros."""

    def __init__(self, size: Ints) -> None:
        super().__init__()
        self.size = arguments.size(size)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        height, width = self.size
        canvas.crop(layout.centered(rows, height), layout.centered(columns, width), height, width)


def _trim(canvas: Canvas, padding: list[int]) -> list[Column]:
    """Crops away the negative margins, and returns the others."""
    if min(padding) < 0:
        left, top, right, bottom = [max(-side, 0) for side in padding]
        rows, columns = canvas.size()
        message = f"padding of {padding}" + " leaves nothing of an image of {}×{}"
        canvas.reject((rows <= top + bottom) | (columns <= left + right), message)
        canvas.crop(top, left, rows - top - bottom, columns - left - right)
    return [C.column(max(side, 0)) for side in padding]


class Pad(Transform):
    """Adds margins: one for all sides, (left and right, top and bottom), or (left, top, right, bottom)."""

    def __init__(self, padding: Ints, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        self.padding = geometry.margins(arguments.integers("padding", padding))
        self.fill, self.mask_fill = arguments.fill(fill)
        self.padding_mode = geometry.check_padding_mode(padding_mode)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.pad(_trim(canvas, self.padding), self.padding_mode, self.fill, self.mask_fill)


class RandomCrop(RandomTransform):
    """Pads, then cuts out `size` at a random place. `pad_if_needed` adds any shortfall on both sides."""

    def __init__(
        self,
        size: Ints,
        padding: Ints | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        self.size = arguments.size(size)
        self.padding = geometry.margins(arguments.integers("padding", 0 if padding is None else padding))
        self.pad_if_needed = bool(pad_if_needed)
        self.fill, self.mask_fill = arguments.fill(fill)
        self.padding_mode = geometry.check_padding_mode(padding_mode)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        height, width = self.size
        left, top, right, bottom = _trim(canvas, self.padding)
        if self.pad_if_needed:
            rows, columns = canvas.size()
            taller, wider = C.maximum(height - top - bottom - rows, 0), C.maximum(width - left - right - columns, 0)
            left, top, right, bottom = left + wider, top + taller, right + wider, bottom + taller
        if self.pad_if_needed or max(self.padding) > 0:
            canvas.pad([left, top, right, bottom], self.padding_mode, self.fill, self.mask_fill)
        rows, columns = canvas.size()
        tops, lefts = rows - (height - 1), columns - (width - 1)
        message = " does not fit an image of {}×{}: resize it first, or pass pad_if_needed=True"
        canvas.reject(C.minimum(tops, lefts) < 1, f"a crop of {height}×{width}" + message)
        y, x = draws.uniforms(keys, 2)
        canvas.crop(draws.below(y, tops), draws.below(x, lefts), height, width)


class RandomZoomOut(Sometimes):
    """Puts the image at a random place on a background whose sides are `side_range` times as long."""

    def __init__(self, fill: Fill = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5) -> None:
        super().__init__(p)
        self.fill, self.mask_fill = arguments.fill(fill)
        self.side_range = arguments.bounds("side_range", side_range, 1)

    def _change(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        zoom, x, y = draws.uniforms(keys, 3, 1)
        zoom = draws.between(zoom, self.side_range)
        taller, wider = C.floor(rows * zoom) - rows, C.floor(columns * zoom) - columns
        left, top = draws.below(x, wider), draws.below(y, taller)
        canvas.pad([left, top, wider - left, taller - top], "constant", self.fill, self.mask_fill)


class _Crops(Transform):
    _unfused = NO_KERNEL

    def __init__(self, size: Ints) -> None:
        super().__init__()
        self.size = arguments.size(size)

    def _crops(self, image: Picture) -> list[Picture]:
        raise NotImplementedError

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.refuse("A transform that makes several crops", "drop that field first")
        image = canvas.image
        canvas.image = torch.stack(self._crops(image)) if isinstance(image, Tensor) else tuple(self._crops(image))


class FiveCrop(_Crops):
    """The four corners and the centre: a tuple when called on an image, but 5×C×H×W in a sample or a container."""

    def _crops(self, image: Picture) -> list[Picture]:
        return list(geometry.five_crop(image, self.size))

    def forward(self, inpt: Picture) -> FivePictures:  # type: ignore[override]
        if isinstance(inpt, Tensor):
            return geometry.five_crop(inpt, self.size)
        return self._forward_any(inpt, None)


class TenCrop(_Crops):
    """Like `FiveCrop`, followed by the five crops of the mirror image."""

    def __init__(self, size: Ints, vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = bool(vertical_flip)

    def _crops(self, image: Picture) -> list[Picture]:
        return list(geometry.ten_crop(image, self.size, self.vertical_flip))

    def forward(self, inpt: Picture) -> TenPictures:  # type: ignore[override]
        if isinstance(inpt, Tensor):
            return geometry.ten_crop(inpt, self.size, self.vertical_flip)
        return self._forward_any(inpt, None)


class RandomErasing(Sometimes):
    """Sets a random rectangle to `value`, or to normal noise if that is "random". The input is never changed."""

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Floats | str | None = 0.0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        self.scale = arguments.bounds("scale", scale, 0, 1)
        self.ratio = arguments.positive_bounds("ratio", ratio)
        if isinstance(value, str):
            arguments.choice("value, if not numbers,", value, ["random"])
        self.value = None if value is None or isinstance(value, str) else arguments.floats("value", value)
        self.inplace = bool(inplace)

    def _change(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        width, height = draws.rectangle(keys, rows * columns, self.scale, self.ratio, columns - 1, rows - 1)
        if canvas.begin(height > 0):
            y, x = draws.uniforms(keys, 2, 22)
            top, left = draws.below(y, rows - height + 1), draws.below(x, columns - width + 1)
            canvas.erase(top, left, height, width, self.value, draws.child(keys, 1), False)
            canvas.end()
