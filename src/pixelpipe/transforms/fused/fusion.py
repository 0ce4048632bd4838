"""How pipes run transforms: keyed, and as far as possible as programs for the native core."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import nn

from pixelpipe.image.program import Program
from pixelpipe.transforms import draws
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import Compose, Identity, Views, adopt, check_viewable
from pixelpipe.transforms.convert import Normalize, ToDtype, ToImage, ToPureTensor, ToTensor
from pixelpipe.transforms.eager.annotations import Annotations
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.eager.samples import open_sample
from pixelpipe.transforms.foreign import Foreign, Lambda
from pixelpipe.transforms.fused.annotations import BatchAnnotations
from pixelpipe.transforms.fused.canvas import BatchCanvas, NotFusable

Ints = NDArray[np.int64]


class _Step(NamedTuple):
    transform: Transform
    path: tuple[int, ...]  # its place among nested containers, which decides its key
    random: bool

    def run(self, canvas: Any, keys: Any) -> None:
        for index in self.path if self.random else ():
            keys = draws.child(keys, index)
        self.transform._run(canvas, keys)

    @property
    def name(self) -> str:
        return self.transform.name if isinstance(self.transform, Foreign) else type(self.transform).__name__


def _steps(transform: Transform, path: tuple[int, ...] = ()) -> list[_Step]:
    if isinstance(transform, Compose):
        return [step for index, child in enumerate(transform.transforms) for step in _steps(child, (*path, index))]
    return [_Step(transform, path, transform._is_random())]


def apply(transform: Any, sample: dict[str, Any], key: int) -> dict[str, Any]:
    """Runs any callable as a transform, unfused. Fields that it does not know pass through."""
    return adopt(transform).forward_sample(sample, int(key))


def is_keyed(transform: Any) -> bool:
    """False if it holds foreign code, whose randomness no key controls."""
    return not any(isinstance(module, (Foreign, Lambda)) for module in adopt(transform).modules())


def split_conversion(transform: Any) -> tuple[Any, nn.Module | None]:
    """Takes a final conversion to float, and a Normalize after it, off `transform`. Its draws stay the same."""
    root = adopt(transform)
    steps = [step for step in _steps(root) if not isinstance(step.transform, (Identity, ToImage, ToPureTensor))]
    ending = steps[-2:] if steps and isinstance(steps[-1].transform, Normalize) else steps[-1:]
    first = ending[0].transform if ending else None
    to_float = isinstance(first, ToDtype) and first.mask_dtype is None and first.dtype and first.dtype.is_floating_point
    if not (to_float or isinstance(first, ToTensor)):
        return transform, None

    def without(module: Transform, path: tuple[int, ...]) -> Transform:
        if isinstance(module, Compose):
            return Compose([without(child, (*path, index)) for index, child in enumerate(module.transforms)])
        return ToImage() if any(path == step.path for step in ending) else module

    return without(root, ()), Compose([step.transform for step in ending])


class _Chain:
    """Steps split into a head that lowers and a tail that does not, by trying each on a batch of no images."""

    def __init__(self, steps: list[_Step], program: Program) -> None:
        self.reason: str | None = None
        count = 0
        for step in steps:
            try:
                step.run(BatchCanvas(program), np.zeros(0, np.int64))
            except (NotFusable, TypeError, ValueError) as error:
                foreign = not is_keyed(step.transform)
                why = "runs Python code" if foreign else error if isinstance(error, NotFusable) else f"fails: {error}"
                self.reason = f"{step.name} {why}"
                break
            count += 1
        self.head, self.tail = steps[:count], steps[count:]

    def lower(self, canvas: BatchCanvas, keys: Ints) -> Program:
        for step in self.head:
            step.run(canvas, keys)
        return canvas.program

    def finish(self, canvas: Canvas, key: int) -> Canvas:
        for step in self.tail:
            step.run(canvas, draws.as_keys(int(key)))
        return canvas


class Fusion:
    """A transform split for the fused path: `lower`, a native run and `finish` together give what `apply` does.

    `head` and `tail` name the transforms that are fused and those that are not, and `reason` says why the first of
    the tail is not. It never changes once built, so threads may share it.
    """

    def __init__(self, transform: Any) -> None:
        steps = _steps(adopt(transform))
        last = steps[-1]
        probe = Program(np.zeros(0, np.int64), np.zeros(0, np.int64), 3)
        self._shared = _Chain(steps, probe)
        self._views: dict[str, _Chain] = {}
        if isinstance(last.transform, Views) and len(self._shared.tail) == 1:
            self._shared.tail, self._shared.reason = [], None
            for index, (name, view) in enumerate(zip(last.transform.names, last.transform.transforms, strict=True)):
                self._views[name] = _Chain(_steps(view, (*last.path, index)), probe.copy())
        chains = [("", self._shared), *((f"{name}: ", chain) for name, chain in self._views.items())]
        self.head = [prefix + step.name for prefix, chain in chains for step in chain.head]
        self.tail = [prefix + step.name for prefix, chain in chains for step in chain.tail]
        self.reason = next((chain.reason for _, chain in chains if chain.reason), None)

    def lower(
        self, keys: Ints, heights: Ints, widths: Ints, channels: int, annotations: list[dict[str, Any]] | None
    ) -> dict[str, Program]:
        """The program for each image field. Replaces the entries of `annotations`, unless it raises."""
        if self._views:
            for sample in annotations or ():
                check_viewable(Annotations(sample))
        moving = BatchAnnotations(annotations) if annotations and self._shared.head else None
        program = self._shared.lower(BatchCanvas(Program(heights, widths, channels), moving), keys)
        if moving is not None:
            moving.store()
        views = {name: chain.lower(BatchCanvas(program.copy()), keys) for name, chain in self._views.items()}
        return views or {"image": program}

    def finish(self, sample: dict[str, Any], key: int) -> dict[str, Any]:
        """Runs the tail on a sample whose images the programs have made."""
        if not self.tail:
            return sample
        if not self._views:
            return self._shared.finish(open_sample(sample), key).sample()
        views = {name: chain.finish(Canvas(sample[name], {}), key).image for name, chain in self._views.items()}
        return {**sample, **views}
