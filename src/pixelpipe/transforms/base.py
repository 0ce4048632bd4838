"""The base classes of transforms. A constructor checks and stores constants, and `_run` does the rest."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar

import torch
from torch import nn

from pixelpipe.fields import Sample
from pixelpipe.transforms import arguments, draws
from pixelpipe.transforms.eager import calls, samples
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.scripting import Column, Picture, is_scripting

NO_KERNEL = "has no native kernel"
# What a pipe or an outer transform has declared. It reaches us through any `forward_sample` of a user's subclass.
_OUTER_KINDS: ContextVar[Mapping[str, str]] = ContextVar("declared")


@contextmanager
def declaring(kinds: Mapping[str, str]) -> Iterator[None]:
    """Transforms that are called inside take fields to be of these kinds."""
    token = _OUTER_KINDS.set({**_OUTER_KINDS.get({}), **kinds})
    try:
        yield
    finally:
        _OUTER_KINDS.reset(token)


def overrides(transform: object, method: str) -> bool:
    """Whether a user's subclass has a method of its own by this name."""
    module = getattr(getattr(type(transform), method, None), "__module__", None)
    return module is not None and not module.startswith("pixelpipe.")


class Transform(nn.Module):
    # Why it is not fused. It must say if its `_run` touches the canvas's pixels itself.
    _unfused: ClassVar[str | None] = None
    # Attributes that are newer than some saved transforms, with the values that mean the old behaviour.
    _added: ClassVar[dict[str, object]] = {}
    _unwraps: ClassVar[bool] = False  # whether it leaves plain tensors in place of `tv_tensors`

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)
        for hook in ("transform", "_transform", "make_params", "_get_params"):
            if overrides(self, hook) and not (overrides(self, "forward") or overrides(self, "forward_sample")):
                raise TypeError(
                    f"{type(self).__name__} defines {hook}(), which torchvision's transforms call but ours never do: "
                    "override forward_sample(sample, seed), or use T.SampleLambda"
                )

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__({**self._added, **state})  # type: ignore[no-untyped-call]

    def __call__(self, *inputs: object, **named: object) -> Any:
        # `forward` cannot take any number of arguments, since it is scripted.
        if len(inputs) > 2 and not overrides(self, "forward"):
            inputs = (calls.ArgumentTuple(inputs),)
        return super().__call__(*inputs, **named)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        """Draws parameters from `keys`, and acts on `canvas`. This one method serves eager, scripted and fused runs."""
        raise NotImplementedError

    def _declared(self) -> dict[str, str]:
        """The kinds that it gives to fields, for the whole of a call."""
        kinds: dict[str, str] = {}
        return kinds

    def _is_random(self) -> bool:
        """Whether it draws random numbers. If not, `_run` must ignore its keys."""
        return False

    def _fresh_key(self) -> int:
        return draws.fresh_key() if self._is_random() else 0

    def forward(self, inpt: Picture, target: Picture | None = None) -> Picture:
        """Takes an image, a sample, or several values such as an image and its target, and returns the same.

        Scripted, it takes a tensor. The key comes from torch's global generator.
        """
        if not is_scripting():
            return self._forward_any(inpt, target)
        if target is not None:
            raise TypeError("a scripted transform takes one tensor: call forward_sample for more fields")
        canvas = Canvas({"image": inpt}, self._declared())
        self._run(canvas, draws.as_keys(self._fresh_key()))
        if canvas.has_views:
            raise TypeError("T.Views makes several images: call forward_sample")
        return canvas.image

    @torch.jit.export
    def forward_sample(self, sample: dict[str, Picture], seed: int) -> dict[str, Picture]:
        """Transforms the fields of `sample` together. The result depends on the two arguments alone."""
        if not is_scripting():
            return self._forward_eagerly(sample, seed)
        return self._forward_declared(sample, seed, self._declared())

    def _forward_eagerly(self, sample: Mapping[str, object], seed: int) -> Sample:
        outer = {} if torch.compiler.is_compiling() else _OUTER_KINDS.get({})
        unpacked = samples.UnpackedSample(sample, {**outer, **self._declared()})
        self._run(unpacked.canvas, draws.as_keys(seed))
        if not torch.compiler.is_compiling():
            samples.check_left_behind(unpacked.canvas)
        return unpacked.repack(bool(unpacked.typed) and self._keeps_tv_tensors())

    @torch.jit.export
    def _forward_declared(self, sample: dict[str, Picture], seed: int, kinds: dict[str, str]) -> dict[str, Picture]:
        """A scripted `forward_sample`, for fields of these kinds."""
        canvas = Canvas(sample.copy(), kinds)
        self._run(canvas, draws.as_keys(seed))
        samples.check_left_behind(canvas)
        if "__visible__" in canvas.fields and "__visible__" not in sample:
            del canvas.fields["__visible__"]
        return canvas.fields

    def _keeps_tv_tensors(self) -> bool:
        return not any(getattr(module, "_unwraps", False) for module in self.modules())

    def _forward_any(self, inpt: Any, target: object) -> Any:
        """The eager `forward`, for every form of call."""
        key = self._fresh_key()
        several = calls.as_arguments(inpt) if target is None else (inpt, target)
        if several is not None:
            call = calls.PackedArguments(several)
            if call.declared:  # torch.compile cannot follow a context variable
                with declaring(call.declared):
                    sample = self.forward_sample(call.sample, key)
            else:
                sample = self.forward_sample(call.sample, key)
            results = call.results(sample, call.typed and self._keeps_tv_tensors())
            return results[0] if several[0] is inpt and target is None else results
        if isinstance(inpt, Mapping):
            return self.forward_sample(dict(inpt), key)
        if overrides(self, "forward_sample"):
            sample = self.forward_sample({"image": inpt}, key)
            return sample.get("image", sample)
        canvas = Canvas({"image": inpt}, {})
        self._run(canvas, draws.as_keys(key))
        return canvas.fields if canvas.has_views else canvas.image

    def extra_repr(self) -> str:
        names = [name for name in inspect.signature(type(self).__init__).parameters if name in vars(self)]
        shown = {name: getattr(self, name) for name in names}
        shown = {name: value for name, value in shown.items() if name not in self._added or value != self._added[name]}
        if getattr(self, "mask_fill", 0):
            shown["fill"] = {"image": self.fill, "segmentation": self.mask_fill}
        return ", ".join(f"{name}={value!r}" for name, value in shown.items())


class RandomTransform(Transform):
    def _is_random(self) -> bool:
        return True


class Sometimes(RandomTransform):
    """Calls `_change` with probability `p`. That choice takes draw 0, so the draws of `_change` start at 1."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = arguments.probability(p)

    def _change(self, canvas: Canvas, keys: Column) -> None:
        raise NotImplementedError

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.check()
        if canvas.begin(draws.chance(keys, self.p)):
            self._change(canvas, keys)
            canvas.end()


def cannot_script(who: str, why: str) -> RuntimeError:
    return RuntimeError(f"{who} cannot be scripted, because it {why}: leave it out of what you script")
