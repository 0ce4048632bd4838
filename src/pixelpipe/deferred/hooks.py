"""Every function of another library that is replaced during a fetch.

They are replaced only while some thread fetches, and act only in such a thread. So at any other time they can be
pickled, scripted and patched as ever. A function that the user has replaced is left alone.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import BuiltinFunctionType, ModuleType
from typing import Any, NamedTuple

import torch
from PIL import Image, ImageEnhance

from pixelpipe.deferred import decoder_calls, pillow_calls, tensors, torchvision_calls
from pixelpipe.deferred.session import Session, thread

Function = Callable[..., Any]


class _Attributes:
    """A class's own attributes, as a mapping that can be changed."""

    def __init__(self, owner: type) -> None:
        self.get, self._owner = vars(owner).get, owner

    def __setitem__(self, name: str, value: object) -> None:
        setattr(self._owner, name, value)


Namespace = dict[Any, Any] | _Attributes


class Hook(NamedTuple):
    namespace: Namespace
    key: Any
    original: object
    replacement: object


def _stand_in(original: Function, call: Function) -> Function:
    """Calls `call(session, original, ...)` in a fetch, unless the caller uses a keyword that `call` lacks."""
    parameters = list(inspect.signature(call).parameters)[2:]
    first, names = parameters[0], set(parameters)
    takes_any = "options" in names

    @functools.wraps(original, updated=())
    def stand_in(*arguments: object, **options: object) -> object:
        session = thread.session
        if session is None or not (arguments or first in options) or not (takes_any or options.keys() <= names):
            return original(*arguments, **options)
        return call(session, original, *arguments, **options)

    stand_in.__prepare_scriptable__ = lambda: original  # type: ignore[attr-defined]
    return stand_in


def _hooks(library: ModuleType, namespace: Namespace, calls: Mapping[Any, Any]) -> Iterator[Hook]:
    folder = os.path.dirname(library.__file__ or "")
    for key, call in calls.items():
        original = namespace.get(key)
        code = getattr(original, "__code__", None)
        is_compiled = isinstance(original, BuiltinFunctionType | torch._ops.OpOverloadPacket)
        if original is not None and (is_compiled or (code is not None and code.co_filename.startswith(folder))):
            yield Hook(namespace, key, original, _stand_in(original, call))


def _opener(format: str) -> Hook:
    factory, accept = entry = Image.OPEN[format]
    return Hook(Image.OPEN, format, entry, (_stand_in(factory, pillow_calls.open_file), accept))


def _pillow(module: ModuleType) -> Iterator[Hook]:
    yield from map(_opener, ("JPEG", "PNG"))
    calls = {"new": pillow_calls.new, "blend": pillow_calls.blend, "fromarray": pillow_calls.from_array}
    yield from _hooks(module, vars(module), calls)
    yield from _hooks(module, _Attributes(ImageEnhance.Contrast), {"__init__": pillow_calls.start_contrast})


def _torch(module: ModuleType) -> Iterator[Hook]:
    return _hooks(module, module.default_collate_fn_map, {torch.Tensor: tensors.collate_tensors})


def _opencv(module: ModuleType) -> Iterator[Hook]:
    calls: dict[str, Any] = {"imread": decoder_calls.imread, "imdecode": decoder_calls.imdecode}
    return _hooks(module, vars(module), calls)


def _torchvision_decoders(module: ModuleType) -> Iterator[Hook]:
    # Scripts import `decode_image` by name, so it is the operators behind it that are replaced.
    names = [name for name in ("decode_image", "decode_jpeg", "decode_png") if hasattr(torch.ops.image, name)]
    return _hooks(module, vars(torch.ops.image), dict.fromkeys(names, decoder_calls.decode_tensor))


def _torchvision(module: ModuleType) -> Iterator[Hook]:
    calls = torchvision_calls
    yield from _hooks(module, _Attributes(sys.modules["torchvision.transforms"].Compose), {"__call__": calls.compose})
    yield from _hooks(module, vars(module), {"to_tensor": calls.to_tensor})
    yield from _hooks(module, vars(module.F_t), {"normalize": calls.normalize})
    on_images: dict[str, Function] = {
        "adjust_hue": calls.adjust_hue,
        "to_grayscale": calls.to_grayscale,
        "pad": calls.pad,
    }
    yield from _hooks(module, vars(module.F_pil), on_images)


def _torchvision_v2(module: ModuleType) -> Iterator[Hook]:
    calls, library, registry = torchvision_calls, sys.modules["torchvision"], module._utils._KERNEL_REGISTRY
    yield from _hooks(library, _Attributes(library.transforms.v2.Compose), {"forward": calls.compose})
    kinds = torch.Tensor, library.tv_tensors.Image
    yield from _hooks(library, registry[module.normalize], dict.fromkeys(kinds, calls.normalize))
    yield from _hooks(library, registry[module.to_dtype], dict.fromkeys(kinds, calls.to_dtype))
    yield from _hooks(library, registry[module.adjust_hue], {Image.Image: calls.adjust_hue})
    yield from _hooks(library, registry[module.pad], {Image.Image: calls.pad})


_LIBRARIES = {
    "PIL.Image": _pillow,
    "torch.utils.data._utils.collate": _torch,
    "cv2": _opencv,
    "torchvision.io.image": _torchvision_decoders,
    "torchvision.transforms.functional": _torchvision,
    "torchvision.transforms.v2.functional": _torchvision_v2,
}


@functools.cache
def _hooks_of(name: str) -> list[Hook]:
    try:
        return list(_LIBRARIES[name](sys.modules[name]))
    except (AttributeError, KeyError):  # a version that is laid out otherwise runs as it is
        return []


class _Installed:
    """The hooks that are in place, and the number of fetches that need them."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.hooks: list[Hook] = []

    def enter(self, extra: list[Hook]) -> None:
        with self.lock:
            self.users += 1
            for hook in (*(hook for name in _LIBRARIES if name in sys.modules for hook in _hooks_of(name)), *extra):
                if hook.namespace.get(hook.key) is hook.original:
                    self.hooks.append(hook)
                    hook.namespace[hook.key] = hook.replacement

    def leave(self) -> None:
        with self.lock:
            self.users -= 1
            while self.hooks and not self.users:
                hook = self.hooks.pop()
                if hook.namespace.get(hook.key) is hook.replacement:
                    hook.namespace[hook.key] = hook.original


_installed = _Installed()
os.register_at_fork(after_in_child=lambda: setattr(_installed, "lock", threading.Lock()))


@contextmanager
def deferring(session: Session) -> Iterator[None]:
    """Images that this thread opens meanwhile are deferred. Those that are left at the end become ordinary."""
    others = []
    if session.report:  # it counts files of every format
        Image.init()
        others = [_opener(format) for format in Image.OPEN if format not in ("JPEG", "PNG")]
    outer = thread.session
    _installed.enter(others)
    try:
        thread.session = session
        yield
    finally:
        try:
            if session.report:
                session.report.is_over = True
            session.settle()
        finally:
            thread.session = outer
            _installed.leave()
