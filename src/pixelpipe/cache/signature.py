"""What a stage does, as text that is the same in every process. The decoded cache keys its entries by it."""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import re
import types
from pathlib import PurePath

import numpy as np
import torch
from torch import nn

from pixelpipe.cache.serialize import flatten
from pixelpipe.stages.base import Stage
from pixelpipe.stages.dataset_transform import DatasetTransform
from pixelpipe.stages.transform import TransformStage
from pixelpipe.transforms.adapters.albumentations.pipeline import Pipeline
from pixelpipe.transforms.base import Transform

CONSTANTS = (type(None), bool, int, float, str, bytes, PurePath, enum.Enum, torch.dtype, np.dtype, np.generic, range)
# These say where a stage stands, or follow from its other attributes.
_OF_EVERY_STAGE = frozenset({"identity", "number", "place", "schema", "_after", "text"})
_OF_EVERY_MODULE = frozenset(vars(nn.Module())) - {"_modules", "_buffers", "_parameters"}
_NAMED_RANDOM = re.compile(r"\bRandom[A-Z]\w*(?=\()")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Signature:
    """`foreign` are the pieces of other people's code that were met. Only their names and their own code are in `text`,
    and not what they call or read, which is why they need a key. `random` names the random transforms, innermost
    first. Those of other libraries are known only by their names."""

    def __init__(self, value: object) -> None:
        self.foreign: list[object] = []
        self.random: list[str] = []
        self.text = self._of(value)

    def _of(self, value: object) -> str:
        if isinstance(value, CONSTANTS):
            return repr(value)
        if isinstance(value, list | tuple):
            return f"[{','.join(map(self._of, value))}]"
        if isinstance(value, set | frozenset):
            return self._of(sorted(map(self._of, value)))
        if isinstance(value, dict):
            return self._of(list(value.items()))
        if type(value) is torch.Tensor or (isinstance(value, np.ndarray) and not value.dtype.hasobject):
            tree, arrays = flatten(value.cpu() if isinstance(value, torch.Tensor) else value)
            return _digest(b"".join([tree, *map(bytes, arrays)]))
        if isinstance(value, type) and issubclass(value, torch.Tensor):  # as in ToDtype({tv_tensors.Mask: ...})
            return _name(value)
        if isinstance(value, types.FunctionType) and is_ours(value):
            return _name(value)
        if isinstance(value, types.MethodType) and is_ours(value):
            return self._of([value.__func__, value.__self__])
        if isinstance(value, functools.partial) and is_ours(value.func):
            return self._of([value.func, value.args, value.keywords])
        if is_ours(type(value)) or type(value) is nn.ModuleList:
            text = _name(type(value)) + self._of(sorted(_settings(value).items()))
        else:
            self.foreign.append(value)
            self.random += _random_names(value)
            text = _of_code(value)
        if isinstance(value, Transform) and value._is_random():
            self.random.append(type(value).__name__)
        return text


def _random_names(transform: object) -> list[str]:
    return [] if isinstance(transform, types.MethodType) else _NAMED_RANDOM.findall(repr(transform))


def is_ours(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("pixelpipe.")


def _name(thing: object) -> str:
    return str(getattr(thing, "__qualname__", ""))  # a script is `__main__` in one process and `__mp_main__` in another


def _settings(value: object) -> dict[str, object]:
    """The attributes of one of our objects, less those that change as it runs."""
    if isinstance(value, DatasetTransform):
        value = value.current()
    if isinstance(value, TransformStage):
        return {"chain": value.chain, "record": value.record}
    if isinstance(value, Pipeline):
        return {"pipeline": value.description()}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
    kind, left_out = type(value), _OF_EVERY_STAGE if isinstance(value, Stage) else _OF_EVERY_MODULE
    return {
        name: getattr(value, name, None)
        for name in [*getattr(value, "__dict__", ()), *slot_names(kind)]
        if name not in left_out and not isinstance(getattr(kind, name, None), functools.cached_property)
    }


def slot_names(kind: type) -> list[str]:
    return [name for base in kind.__mro__ for name in getattr(base, "__slots__", ()) if name[:2] != "__"]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _of_code(code: object) -> str:
    if isinstance(code, functools.partial):
        return _of_code(code.func) + _constants([*code.args, *code.keywords.items()])
    if isinstance(code, types.MethodType):
        return _of_code(code.__func__) + _of_code(code.__self__)
    if isinstance(code, types.FunctionType):
        return _name(code) + _of_code(code.__code__) + _constants(code.__defaults__)
    if isinstance(code, types.CodeType):
        inner = [_of_code(item) if isinstance(item, types.CodeType) else _constants(item) for item in code.co_consts]
        return _digest(code.co_code + repr([inner, code.co_names]).encode())
    if isinstance(code, nn.Module):
        return _name(type(code)) + plain_repr(code)
    return _name(code) or _name(type(code))


def plain_repr(value: object) -> str:
    """Its `repr` without addresses, which differ in each process."""
    return _ADDRESS.sub("", repr(value))


def _constants(value: object) -> str:
    if isinstance(value, list | tuple):
        return repr(list(map(_constants, value)))
    if isinstance(value, frozenset):  # as in `x in {1, 2}`
        return repr(sorted(map(_constants, value)))
    return repr(value) if isinstance(value, CONSTANTS) else ""
