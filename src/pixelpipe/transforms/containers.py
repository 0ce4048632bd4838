"""Transforms made of others. Child i gets the key `fold(key, i)`, and a container's own draws follow its children's."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import nn

from pixelpipe.fields import checked_kinds, is_per_object, kind_of
from pixelpipe.transforms import arguments, draws
from pixelpipe.transforms.adapters.converter import Converter
from pixelpipe.transforms.adapters.recognition import ContainerSpec
from pixelpipe.transforms.base import RandomTransform, Transform, overrides
from pixelpipe.transforms.eager.annotations import has_entries
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.foreign import Foreign, Scripted, Subclassed
from pixelpipe.transforms.scripting import Column, Picture, is_scripting


def as_transform(transform: object) -> Transform:
    """Returns any callable as a transform. Another library's is converted, as far as it can be."""
    return build(transform) if isinstance(transform, Transform) else _as_transforms([transform], False)[0]


def _as_transforms(transforms: Sequence[object], ordered: bool) -> list[Transform]:
    converter = Converter(on_request=False)
    converted = converter.convert_all(transforms, ordered)
    converter.warn()
    return [build(transform) for transform in converted]


def build(transform: object) -> Transform:
    """Turns a `Converter`'s result into a transform: it builds containers, and wraps code that is not ours."""
    if isinstance(transform, ContainerSpec):
        kind = {kind.__name__: kind for kind in (Compose, RandomApply, RandomChoice, RandomOrder)}[transform.kind]
        members = [build(member) for member in transform.members]
        return kind(members, *transform.arguments) if members else Identity()
    if isinstance(transform, Transform) and not overrides(transform, "forward"):
        # `_run` would bypass the methods of a user's subclass.
        return Subclassed(transform) if overrides(transform, "forward_sample") else transform
    if isinstance(transform, torch.jit.ScriptModule) and hasattr(transform, "forward_sample"):
        return Scripted(transform)
    if isinstance(transform, type):
        raise TypeError(f"{transform.__name__} is a class, not a transform: write {transform.__name__}(...)")
    if not callable(transform):
        fix = ": put several in T.Compose([...])" if isinstance(transform, (list, tuple)) else ""
        raise TypeError(f"a transform must be callable, but got {transform!r}{fix}")
    return Foreign(transform)


def _has_views(transform: nn.Module) -> bool:
    return any(isinstance(module, Views) for module in transform.modules())


class Identity(Transform):
    """Changes nothing."""

    def _run(self, canvas: Canvas, keys: Column) -> None:
        pass


class _Container(Transform):
    def __init__(self, transforms: Iterable[Callable[..., object]]) -> None:
        super().__init__()
        if not isinstance(transforms, Iterable):
            raise TypeError(f"transforms must be a list, but is {transforms!r}: put it in [brackets]")
        self.transforms: Any = nn.ModuleList(_as_transforms(list(transforms), isinstance(self, Compose)))
        if not self.transforms:
            raise ValueError("transforms is empty: give at least one, such as T.Identity()")
        ordered = isinstance(self, (Compose, RandomApply))
        if not isinstance(self, RandomChoice) and any(map(_has_views, self.transforms[: -1 if ordered else None])):
            raise ValueError("T.Views must come last, since it replaces the image: move what follows into each view")

    def _declared(self) -> dict[str, str]:
        return self._declared_within()

    def _declared_within(self) -> dict[str, str]:  # TorchScript has no super()
        kinds: dict[str, str] = {}
        for transform in self.transforms:
            kinds.update(transform._declared())
        return kinds

    def _run_in_order(self, canvas: Canvas, keys: Column) -> None:
        for index, transform in enumerate(self.transforms):
            transform._run(canvas, draws.child(keys, index) if transform._is_random() else keys)

    def _is_random(self) -> bool:
        random = False
        for transform in self.transforms:
            random = random or transform._is_random()
        return random

    def __repr__(self) -> str:
        lines = "".join("\n    " + repr(transform).replace("\n", "\n    ") + "," for transform in self.transforms)
        return f"{type(self).__name__}([{lines}\n]{', ' if self.extra_repr() else ''}{self.extra_repr()})"


class Compose(_Container):
    """Applies `transforms` one after another.

    `declare` says what a sample's other fields are, as in `{"target": "image", "depth": "map"}`, so that they are
    transformed with the image. The kinds are those of `Pipe.declare`.
    """

    _added: ClassVar[dict[str, object]] = {"declare": None}

    def __init__(self, transforms: Iterable[Callable[..., object]], declare: Mapping[str, str] | None = None) -> None:
        super().__init__(transforms)
        if not (declare is None or isinstance(declare, Mapping)):
            raise TypeError(f"declare must be a dict such as {{'mask': 'segmentation'}}, but is {declare!r}")
        self.declare = checked_kinds(declare) if declare else None

    def _declared(self) -> dict[str, str]:
        kinds = self._declared_within()
        if self.declare is not None:
            kinds.update(self.declare)
        return kinds

    def _run(self, canvas: Canvas, keys: Column) -> None:
        self._run_in_order(canvas, keys)


class RandomApply(RandomTransform, _Container):
    """Applies all of `transforms` with probability `p`, and otherwise none."""

    def __init__(self, transforms: Iterable[Callable[..., object]], p: float = 0.5) -> None:
        super().__init__(transforms)
        self.p = arguments.probability(p)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        if canvas.begin(draws.chance(keys, self.p, len(self.transforms))):
            self._run_in_order(canvas, keys)
            canvas.end()


class RandomChoice(RandomTransform, _Container):
    """Applies one of `transforms`, chosen in proportion to `p`."""

    def __init__(self, transforms: Iterable[Callable[..., object]], p: Sequence[float] | None = None) -> None:
        super().__init__(transforms)
        count = len(self.transforms)
        weights = [1.0] * count if p is None else arguments.floats("p", p, (count,), 0)
        total = arguments.positive("the sum of p", sum(weights))
        self.p = [weight / total for weight in weights]
        sums = [0.0, *itertools.accumulate(weights)]
        self.limits = [value / sums[-1] for value in sums]

    def _run(self, canvas: Canvas, keys: Column) -> None:
        draw = draws.uniform(keys, len(self.transforms))
        for index, transform in enumerate(self.transforms):
            if canvas.begin((draw >= self.limits[index]) & (draw < self.limits[index + 1])):
                transform._run(canvas, draws.child(keys, index))
                canvas.end()


class RandomOrder(RandomTransform, _Container):
    """Applies all of `transforms`, in a random order."""

    def _run(self, canvas: Canvas, keys: Column) -> None:
        count = len(self.transforms)
        places = draws.ranks(keys, count, count)
        for turn in range(len(places)):
            for index, transform in enumerate(self.transforms):
                if canvas.begin(places[index] == turn):
                    transform._run(canvas, draws.child(keys, index))
                    canvas.end()


def view_field(view: str, name: str, first_image: str) -> str:
    """What a view's own copy of a field is called."""
    return view if name == first_image else f"{name}_{view}"


def _fields_of_views(canvas: Canvas) -> list[str]:
    """The fields that each view has its own copy of. The first image comes first."""
    names = canvas.images()[:1] + canvas.moving()
    has_objects = False
    for name in names:
        has_objects = has_objects or is_per_object(kind_of(name, canvas.declared))
    for name, value in canvas.fields.items():
        if has_objects and isinstance(name, str) and kind_of(name, canvas.declared) == "object" and has_entries(value):
            names.append(name)
    return names


class Views(_Container):
    """Replaces `image` with one field for each keyword, each made from it with its own key.

    `T.Views(weak=a, strong=b)` gives samples the fields `weak` and `strong`. The file is read and decoded once.
    Each view moves its own copy of the annotations: `boxes` becomes `boxes_weak` and `boxes_strong`.
    """

    def __init__(self, **views: Callable[..., object]) -> None:
        if not views:
            raise ValueError("T.Views needs at least one view, as in T.Views(view1=transform, view2=transform)")
        super().__init__(views.values())
        self.names = list(views)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        names = _fields_of_views(canvas)
        fields = canvas.fields.copy()
        for name in names:
            del fields[name]
        for index, transform in enumerate(self.transforms):
            view = Canvas(canvas.fields.copy(), canvas.declared)
            view.set_clamping(canvas.annotations.clamps)
            transform._run(view, draws.child(keys, index) if transform._is_random() else keys)
            for name in names:
                if name != "__visible__":
                    fields[view_field(self.names[index], name, names[0])] = view.fields[name]
        canvas.fields, canvas.has_views = fields, True

    def forward(self, inpt: Picture) -> dict[str, Picture]:  # type: ignore[override]
        if is_scripting():
            return self.forward_sample({"image": inpt}, self._fresh_key())
        views: dict[str, Picture] = self._forward_any(inpt, None)
        return views

    def __repr__(self) -> str:
        views = (f"{name}={view!r}," for name, view in zip(self.names, self.transforms, strict=True))
        return "Views(" + "".join("\n" + view for view in views).replace("\n", "\n    ") + "\n)"
