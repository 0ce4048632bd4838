"""What the user's code holds: a dataset's attributes, a function's closure, a model's weights. Keys cover it, so two
datasets of one class, or one dataset before and after a change, never share entries."""

from __future__ import annotations

import dis
import functools
import hashlib
import logging
import marshal
import os
import threading
import types
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from itertools import chain, islice

import numpy as np
import PIL.Image
import torch

from pixelpipe.cache.signature import CONSTANTS, Signature, is_ours, plain_repr, slot_names
from pixelpipe.stages.base import Stage
from pixelpipe.transforms.snapshot import Snapshot
from pixelpipe.types import Array

_DEEPEST = 48  # objects within objects
_MOST_BYTES, _RUNS = 1 << 28, 1024  # a larger array, which may be mapped from a disk, is hashed in evenly spread runs
_MOST_WATCHED = 4096  # values that are looked at for each chunk
_TOGETHER = 256  # items of a long list that are hashed in one call


class UserState:
    """A digest of all that `code` holds. It is made on first use, and again when an attribute has been replaced."""

    def __init__(self, code: Sequence[object] = ()) -> None:
        self.code = tuple(code)
        self._lock, self._running, self._process = threading.Lock(), 0, os.getpid()
        self._digest = ""
        self._snapshot = Snapshot(())

    def __reduce__(self) -> tuple[object, ...]:
        return UserState, (self.code,)

    def digest(self) -> str:
        if self._process != os.getpid():  # a fork has none of its parent's threads
            self._lock, self._running, self._process = threading.Lock(), 0, os.getpid()
        if not self.code:
            return ""
        with self._lock:
            if not self._digest or not (self._running or self._snapshot.is_current()):
                walk = _Walk()
                for code in self.code:
                    walk.visit(code, _DEEPEST)
                self._digest, self._snapshot = walk.hash.hexdigest(), Snapshot(walk.watched)
            return self._digest

    @contextmanager
    def running(self) -> Iterator[None]:
        """Ignores what the code changes in itself inside the block, such as a counter. Call `digest` first."""
        with self._lock:
            self._running += 1
        try:
            yield
        finally:
            with self._lock:
                self._running -= 1
                if not self._running:
                    self._snapshot.update()


class _Variables(Collection[object]):
    """A live view of a function's closure, and of the numbers and text that it reads from its module."""

    def __init__(self, function: types.FunctionType) -> None:
        self._cells, self._globals = function.__closure__ or (), function.__globals__
        self._names = [name for name in _globals_read(function.__code__) if _is_constant(self._globals.get(name, ...))]

    def __len__(self) -> int:
        return len(self._cells) + len(self._names)

    def __iter__(self) -> Iterator[object]:
        for cell in self._cells:
            with suppress(ValueError):  # which an empty one raises
                yield cell.cell_contents
        yield from map(self._globals.get, self._names)

    def __contains__(self, value: object) -> bool:
        return any(value is own for own in self)


def _globals_read(code: types.CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _globals_read(inner)


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else isinstance(value, CONSTANTS)


class _Walk:
    """Hashes objects, and lists the places where a script may replace their settings."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.watched: list[Collection[object]] = []
        self._room = _MOST_WATCHED
        self._seen: dict[int, int] = {}  # each object's place in `_visited`, by its id
        self._visited: list[object] = []  # it holds them, so that no id is used again

    def visit(self, value: object, depth: int) -> None:
        if isinstance(value, CONSTANTS):
            return self._add(repr(value))
        self._add(type(value).__qualname__)
        if id(value) in self._seen:
            return self._add(f"as number {self._seen[id(value)]}")
        if not depth:
            return None
        if not isinstance(value, tuple):  # equal ones may or may not be one object
            self._seen[id(value)] = len(self._visited)
            self._visited.append(value)
        for part in self._parts(value):
            self.visit(part, depth - 1)

    def _add(self, text: str) -> None:
        self.hash.update(ascii(text).encode())

    def _watch(self, values: Collection[object]) -> None:
        if len(values) <= min(self._room, _TOGETHER):
            self.watched.append(values)
            self._room -= len(values)

    def _parts(self, value: object) -> Iterator[object]:
        if isinstance(value, torch.Tensor | np.ndarray):
            yield from self._of_array(value)
        elif isinstance(value, dict | list | tuple):
            if not isinstance(value, tuple) and value:
                self._watch(value.values() if isinstance(value, dict) else value)
            yield from self._of_items(value)
        elif isinstance(value, set | frozenset):
            yield sorted(map(plain_repr, value))
        elif isinstance(value, type | types.ModuleType | types.BuiltinFunctionType | logging.Logger):
            yield getattr(value, "__name__", "")
        elif isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, types.FunctionType):
            yield Signature(value).text
            if not is_ours(value):
                self._watch(variables := _Variables(value))
                yield from (*variables, value.__defaults__, value.__kwdefaults__)
        elif hasattr(type(value), "iloc"):  # pandas
            yield from (part.to_numpy() for part in (value, *getattr(value, "axes", ())))  # type: ignore[attr-defined]
        elif type(value) is PIL.Image.Image:  # which has no file
            with suppress(ValueError):  # which a closed one raises
                yield from (value.mode, value.size, value.getpalette(None), hashlib.sha256(value.tobytes()).digest())
        else:
            yield from self._of_object(value)

    def _of_object(self, value: object) -> Iterator[object]:
        kind = type(value)
        yield [getattr(value, name, None) for name in slot_names(kind)]
        attributes = getattr(value, "__dict__", None)
        if is_ours(kind) and isinstance(value, torch.nn.Module | Stage):  # whose caches fill as it runs
            for part in value.modules() if isinstance(value, torch.nn.Module) else ():
                self._watch(vars(part).values())
            signature = Signature(value)
            yield from (signature.text, signature.foreign)
        elif isinstance(attributes, dict):
            self._watch(attributes.values())
            yield from chain.from_iterable(list(attributes.items()))
        if not attributes or isinstance(value, Mapping | Set):  # such as an open file, which is known by its name
            yield plain_repr(value)

    def _of_items(self, value: dict[object, object] | list[object] | tuple[object, ...]) -> Iterator[object]:
        yield len(value)
        items = iter(list(value.items()) if isinstance(value, dict) else value)
        while some := list(islice(items, _TOGETHER)):
            if len(value) > _TOGETHER and not isinstance(some[0], np.ndarray):
                with suppress(ValueError):  # which any but Python's own types raise
                    self.hash.update(marshal.dumps(some, 2))  # later versions depend on which values are one object
                    continue
            yield from some

    def _of_array(self, value: torch.Tensor | Array) -> Iterator[object]:
        yield from (str(value.dtype), tuple(value.shape))
        if isinstance(value, torch.Tensor):
            if value.layout != torch.strided or value.is_meta or value.is_quantized:
                yield repr(value)
                return
            value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
        if value.dtype.hasobject:
            yield value.ravel().tolist()
            return
        flat = value.reshape(-1) if value.flags.c_contiguous else value.flat
        run = _MOST_BYTES // _RUNS // max(1, value.itemsize) + 1
        for start in range(0, value.size, max(run, value.size // _RUNS)):
            self.hash.update(flat[start : start + run].tobytes())
