"""How pipes run transforms: keyed, and as far as possible as programs for the native core."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from pixelpipe.fields import IMAGE, ORIGINAL_SIZE, RASTER_KINDS, TO_ORIGINAL, Sample, is_per_object, of_kind
from pixelpipe.image.program import Program
from pixelpipe.order.keys import Ints
from pixelpipe.transforms import draws
from pixelpipe.transforms.base import Transform, declaring, overrides
from pixelpipe.transforms.containers import Compose, Views, adopt, view_field
from pixelpipe.transforms.convert import LinearTransformation, ToPILImage
from pixelpipe.transforms.decode import DecodeImage
from pixelpipe.transforms.eager.annotations import VISIBLE
from pixelpipe.transforms.eager.samples import Opened, kinds_by_type, wrapped_like
from pixelpipe.transforms.filters import JPEG, GaussianNoise
from pixelpipe.transforms.foreign import Foreign, Lambda, SampleLambda, Subclassed
from pixelpipe.transforms.functional import inputs
from pixelpipe.transforms.fused.annotations import BatchAnnotations
from pixelpipe.transforms.fused.canvas import BatchCanvas
from pixelpipe.transforms.fused.rasters import BatchRasters, Layer, Track
from pixelpipe.transforms.mixing import Mixing

_STILL = (DecodeImage, GaussianNoise, JPEG, Lambda, LinearTransformation, Mixing, SampleLambda, ToPILImage)
_NONE = np.zeros(0, np.int64)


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
        wraps = isinstance(self.transform, (Foreign, Subclassed))
        return str(self.transform.name) if wraps else type(self.transform).__name__


def _steps(transform: Transform, path: tuple[int, ...] = ()) -> list[_Step]:
    if isinstance(transform, Compose):
        return [step for index, child in enumerate(transform.transforms) for step in _steps(child, (*path, index))]
    return [_Step(transform, path, transform._is_random())]


def apply(transform: Any, sample: Sample, key: int, declared: Mapping[str, str] | None = None) -> Sample:
    """Runs any callable as a transform, unfused. Fields that it does not know pass through."""
    with declaring(declared or {}):
        return adopt(transform).forward_sample(sample, int(key))


def is_keyed(transform: Any) -> bool:
    """False if it holds foreign code, whose randomness no key controls."""
    return not any(isinstance(module, (Foreign, Lambda)) for module in adopt(transform).modules())


def _obstacle(transform: Transform) -> str | None:
    """Why it is never fused, whatever it is given."""
    for module in transform.modules():
        if isinstance(module, Views):
            return "stands in a random container"
        if isinstance(module, Transform) and (module._unfused or overrides(module, "_run")):
            return module._unfused or "runs Python code"
    return None


def canvas_for(
    layers: tuple[Layer, ...], heights: Ints, widths: Ints, refuse: Callable[[str], None] | None = None
) -> BatchCanvas:
    """A canvas with no annotations, on which all of `layers` have these sizes."""
    tracks = [Track(layer, Program(heights, widths, layer.channels)) for layer in layers if layer.kind in RASTER_KINDS]
    if refuse is not None:
        for track in tracks:
            track.program.refuse = refuse
    errors: dict[int, Exception] = {}
    return BatchCanvas(BatchRasters(tracks), BatchAnnotations({}, {}, len(heights), errors), errors)


def _has_geometry(transform: Transform) -> bool:
    """Whether any part of it may move pixels. Of parts that are not fused, only some are known not to."""
    canvas = canvas_for((Layer(IMAGE, "image", 3),), _NONE, _NONE, lambda _: None)
    for module in transform.modules():
        if isinstance(module, Transform) and not any(
            isinstance(child, Transform) for child in list(module.modules())[1:]
        ):
            if _obstacle(module) is None:
                module._run(canvas, _NONE)
            elif not isinstance(module, _STILL):
                return True
    return bool(canvas.rasters.moved)


class _Chain:
    """Steps split into a head that is fused and a tail that is not, by recording each on a batch of no images."""

    def __init__(self, steps: list[_Step], canvas: BatchCanvas, refusals: list[str]) -> None:
        self.reason: str | None = None
        self.moves = False
        count = 0
        for step in steps:
            refusals.clear()
            why = _obstacle(step.transform)
            if why is None:
                step.run(canvas, _NONE)
            if why or refusals:
                self.reason = f"{step.name} {why or refusals[0]}"
                break
            self.moves = canvas.rasters.moved
            count += 1
        self.head, self.tail = steps[:count], steps[count:]

    def lower(self, canvas: BatchCanvas, keys: Ints) -> BatchCanvas:
        folded: dict[tuple[int, ...], Ints] = {(): keys}  # the keys of each container, which its steps share
        for transform, path, random in self.head:
            if canvas.errors:
                break
            for depth in range(len(path) if random else 0):
                if path[: depth + 1] not in folded:
                    folded[path[: depth + 1]] = draws.child(folded[path[:depth]], path[depth])
            transform._run(canvas, folded[path] if random else keys)
        return canvas

    def finish(self, sample: Sample, declared: dict[str, str], key: int) -> Sample:
        opened = Opened(sample, declared)
        for step in self.tail:
            step.run(opened.canvas, draws.as_keys(int(key)))
        fields = opened.close(False)
        fields.pop(VISIBLE, None)
        return fields


class Split:
    """A transform, split for samples with certain fields. It never changes once built, so threads may share it.

    `lower`, a native run and `finish` together give what `apply` does. `head` and `tail` name the transforms that are
    fused and those that are not, and `reason` says why the first of the tail is not. `moves` is whether the head has
    any geometry.
    """

    def __init__(self, steps: list[_Step], layers: tuple[Layer, ...], declared: dict[str, str]) -> None:
        self.declared = declared | {layer.name: layer.kind for layer in layers}
        refusals: list[str] = []
        canvas, last = canvas_for(layers, _NONE, _NONE, refusals.append), steps[-1]
        self._shared = _Chain(steps, canvas, refusals)
        self._views: dict[str, _Chain] = {}
        if isinstance(last.transform, Views) and len(self._shared.tail) == 1:
            self._shared.tail, self._shared.reason = [], None
            for index, (name, view) in enumerate(zip(last.transform.names, last.transform.transforms, strict=True)):
                self._views[name] = _Chain(_steps(view, (*last.path, index)), canvas.copy(), refusals)
        chains = [("", self._shared), *((f"{name}: ", chain) for name, chain in self._views.items())]
        self.head = [prefix + step.name for prefix, chain in chains for step in chain.head]
        self.tail = [prefix + step.name for prefix, chain in chains for step in chain.tail]
        self.reason = next((chain.reason for _, chain in chains if chain.reason), None)
        self.moves = any(chain.moves for _, chain in chains)
        self._first = layers[0].name
        has_objects = any(is_per_object(layer.kind) and layer.kind != "object" for layer in layers)
        self.fields = [layer.name for layer in layers if has_objects or layer.kind != "object"]

    def lower(self, canvas: BatchCanvas, keys: Ints) -> dict[str | None, BatchCanvas]:
        """Records the head. It gives the canvas of each view, or the one canvas under None."""
        self._shared.lower(canvas, keys)
        return {name: chain.lower(canvas.copy(), keys) for name, chain in self._views.items()} or {None: canvas}

    def name(self, view: str | None, field: str) -> str:
        return field if view is None else view_field(view, field, self._first)

    def finish(self, sample: Sample, key: int) -> Sample:
        """Runs the tail on a sample that the head has made."""
        if not self._views:
            return self._shared.finish(sample, self.declared, key)
        names = {view: {self.name(view, field): field for field in (*self.fields, VISIBLE)} for view in self._views}
        shared = {name: value for name, value in sample.items() if not any(name in own for own in names.values())}
        result = dict(shared)
        for view, chain in self._views.items():
            own = shared | {field: sample[name] for name, field in names[view].items() if name in sample}
            own = chain.finish(own, self.declared, key)
            result |= {name: own[field] for name, field in names[view].items() if field != VISIBLE}
        return result


class Fusion:
    """A transform as a pipe runs it, on fields of the `declared` kinds. With `record` it adds `original_size` and
    `to_original`. `head`, `tail` and `reason` are those of its `Split` for one RGB image."""

    def __init__(self, transform: Any, declared: Mapping[str, str] | None = None, record: bool = False) -> None:
        self.transform = adopt(transform)
        self.declared = {**(declared or {}), **self.transform._declared()}
        self.record = record
        self.wraps = self.transform._wraps()
        self.moves = _has_geometry(self.transform)
        self.sees_all_fields = any(isinstance(part, SampleLambda | Subclassed) for part in self.transform.modules())
        self._steps = _steps(self.transform)
        self._splits: dict[tuple[Layer, ...], Split] = {}
        usual = self.split((Layer(IMAGE, "image", 3),))
        self.head, self.tail, self.reason = usual.head, usual.tail, usual.reason

    def split(self, layers: tuple[Layer, ...]) -> Split:
        """`layers` are the fields that a transform may change, with the first image first."""
        if layers not in self._splits:
            self._splits[layers] = Split(self._steps, layers, self.declared)
        return self._splits[layers]

    def programs(self, keys: Ints, heights: Ints, widths: Ints, channels: int = 3) -> dict[str, Program]:
        """The head's program for each image that it makes of one image of each of these sizes."""
        layers = (Layer(IMAGE, "image", channels),)
        canvas = canvas_for(layers, heights, widths)
        views = self.split(layers).lower(canvas, keys)
        for error in canvas.errors.values():
            raise error
        return {view or IMAGE: made.program for view, made in views.items()}

    def rewrapped(self, sample: Sample, before: Sample) -> Sample:
        """A fused result, with `tv_tensors` where `apply` would give them."""
        typed = kinds_by_type(before, self.declared) if self.wraps else {}
        for first in of_kind("image", list(sample), self.declared | typed)[:1] if typed else ():
            size = inputs.get_size(sample[first])
            sample |= {name: wrapped_like(before[name], sample[name], size) for name in typed if name in sample}
        return sample

    def apply(self, sample: Sample, key: int) -> Sample:
        """The whole transform, unfused."""
        if self.record and TO_ORIGINAL not in sample:
            kinds = self.declared | kinds_by_type(sample, self.declared)
            for name in of_kind("image", list(sample), kinds)[:1]:
                image = sample[name]
                size = image.shape[:2] if isinstance(image, np.ndarray) else inputs.get_size(image)
                sample = {**sample, ORIGINAL_SIZE: torch.tensor(size), TO_ORIGINAL: torch.eye(3, dtype=torch.float32)}
        return apply(self.transform, sample, key, self.declared)
