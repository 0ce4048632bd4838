"""Finds the tensors in a batch of any type."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping
from copy import copy
from functools import lru_cache
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn

_LEAVES = (str, bytes, int, float, np.ndarray, type, ModuleType, FunctionType, MethodType, nn.Module)


def on_tensors(batch: object, fn: Callable[[torch.Tensor], torch.Tensor]) -> object:
    """The batch with `fn` applied to each tensor in its containers and attributes. What changes is copied."""
    return _Visitor(fn).visit(batch)


class _Visitor:
    """A class, since a nested function that calls itself is a reference cycle, and would keep the batch alive."""

    def __init__(self, fn: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self._fn = fn
        self._seen: dict[int, tuple[object, object]] = {}  # holds each value, so that no other takes its id

    def visit(self, value: object) -> object:
        if isinstance(value, _LEAVES):
            return value
        seen = self._seen
        if id(value) not in seen:
            seen[id(value)] = value, value  # what a cycle finds
            seen[id(value)] = value, self._fn(value) if isinstance(value, torch.Tensor) else _rebuilt(value, self.visit)
        return seen[id(value)][1]


def _rebuilt(value: Any, visit: Callable[[object], Any]) -> object:
    if isinstance(value, list | tuple):
        items = list(map(visit, value))
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    mapping = isinstance(value, MutableMapping) or (isinstance(value, Mapping) and not _attributes(value))
    parts = value if mapping else _attributes(value)
    changed = {name: new for name, old in parts.items() if (new := visit(old)) is not old}
    if not changed:
        return value
    if mapping and not isinstance(value, MutableMapping):
        return type(value)({**value, **changed})
    value = copy(value)
    for name, item in changed.items():
        if mapping:
            value[name] = item
        else:
            object.__setattr__(value, name, item)  # a frozen dataclass too
    return value


def _attributes(value: object) -> dict[str, object]:
    kind: type = type(value)
    slots = {name: getattr(value, name) for name in _slot_names(kind) if hasattr(value, name)}
    return {**getattr(value, "__dict__", {}), **slots}


@lru_cache
def _slot_names(kind: type) -> list[str]:
    members = [member for base in kind.__mro__ if "__slots__" in vars(base) for member in vars(base).items()]
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]
