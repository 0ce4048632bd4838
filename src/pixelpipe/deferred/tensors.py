"""Tensors whose values are computed when the batch is stacked, straight into its memory.

That spares a copy of each image. It also lets the Dataset's Python code run for a whole batch while it is in the CPU's
caches, which decoding empties. Any other use computes the values, and turns the object into an ordinary tensor.
Checked on torch 2.14.
"""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.data import get_worker_info

from pixelpipe.deferred.conversions import Conversion
from pixelpipe.deferred.lookalike import Lookalike
from pixelpipe.deferred.nodes import BANDS, Node, interleaved, write
from pixelpipe.deferred.session import Session, thread

_PROPERTIES = ("shape", "ndim", "dtype", "device", "layout", "requires_grad", "is_cuda", "is_cpu", "is_nested")
_METHODS = ("size", "dim", "numel", "is_floating_point", "__len__", "__hash__")
_NEED_NO_VALUES = {
    *(getattr(torch.Tensor, name).__get__ for name in _PROPERTIES),
    *(getattr(torch.Tensor, name) for name in _METHODS),
}
# A batch of more bytes than this would only push everything else out of the cache.
_BYPASS_FROM = 1 << 21
_CPU = torch.device("cpu")
_settling = threading.RLock()  # the user may hand one tensor to two threads
os.register_at_fork(before=_settling.acquire, after_in_parent=_settling.release, after_in_child=_settling.release)


class _TensorClass(Lookalike, torch._C._TensorMeta):
    pass


class DeferredTensor(torch.Tensor, metaclass=_TensorClass):
    """A tensor with no memory, so a use that bypassed `__torch_function__` and `__torch_dispatch__` would fail, and not
    read garbage."""

    _ordinary: ClassVar[type[torch.Tensor]] = torch.Tensor
    _node: Node
    _conversion: Conversion

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func not in _NEED_NO_VALUES:
            if (
                func is torch.stack
                and kwargs.keys() <= {"dim", "out"}
                and (batch := _stack(*args, **kwargs)) is not None
            ):
                return batch
            if (
                func is torch.Tensor.copy_
                and len(args) == 2
                and _is_pending(args[1])
                and not isinstance(args[0], DeferredTensor)
            ):
                return args[0].copy_(_values(args[1]._node, args[1]._conversion, planar=True), **kwargs)
            if deferred := [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, DeferredTensor)]:
                for tensor in deferred:
                    DeferredTensor._settle(tensor)
                return func(*args, **kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        """Calls from C++, such as a scripted transform's, during which the object cannot change."""
        args, kwargs = tree_map_only(DeferredTensor, DeferredTensor._computed, (args, kwargs or {}))
        return func(*args, **kwargs)

    def _computed(self) -> torch.Tensor:
        state = vars(self)
        if "_values" not in state:
            state.setdefault("_values", _values(self._node, self._conversion))
        values: torch.Tensor = state["_values"]
        return values

    def _settle(self) -> None:
        """Becomes an ordinary tensor."""
        with _settling:
            if isinstance(self, DeferredTensor):
                values = self._computed().detach()
                torch._C._swap_tensor_impl(self, values)
                values.__class__, self.__class__ = type(self), self._ordinary  # type: ignore[assignment]
                for name in ("_node", "_conversion", "_values"):
                    del vars(self)[name]

    def as_subclass(self, cls: Any) -> Any:
        self._settle()
        return self.as_subclass(cls)


def settle(tensor: torch.Tensor) -> None:
    if isinstance(tensor, DeferredTensor):
        tensor._settle()


def _is_pending(value: object) -> bool:
    return isinstance(value, DeferredTensor) and "_values" not in vars(value)


def parts_of(value: object) -> tuple[Node, Conversion] | None:
    """What a tensor will be made of, if its values have not been computed."""
    return (value._node, value._conversion) if isinstance(value, DeferredTensor) and _is_pending(value) else None


@cache
def _class_for(kind: type[torch.Tensor]) -> type[DeferredTensor]:
    if kind is torch.Tensor:
        return DeferredTensor
    made = _TensorClass(kind.__name__, (DeferredTensor, kind), {"_ordinary": kind, "__module__": __name__})
    return cast(type[DeferredTensor], made)


def tensor_of(node: Node, conversion: Conversion, session: Session) -> torch.Tensor:
    """A deferred tensor of an image."""
    shape = BANDS[node.mode], node.size[1], node.size[0]
    kind = type(conversion.example)
    session.wait_for(node)
    dtype = torch.uint8 if conversion.tables is None else torch.float32
    tensor = torch.Tensor._make_wrapper_subclass(
        _class_for(kind), shape, conversion.strides(*shape), dtype=dtype, device=_CPU
    )
    tensor._node, tensor._conversion = node, conversion
    session.deferred.append(weakref.ref(tensor))
    return tensor


def _values(node: Node, conversion: Conversion, planar: bool = False) -> torch.Tensor:
    reuse = thread.session.reuse if thread.session else None
    is_interleaved = conversion.is_interleaved and not planar
    if conversion.tables is None and is_interleaved:
        return torch.from_numpy(interleaved(node.render(reuse))).permute(2, 0, 1)
    shape = BANDS[node.mode], node.size[1], node.size[0]
    values = np.empty(shape, np.uint8 if conversion.tables is None else np.float32)
    write([node], [values], conversion.tables, reuse, bypass=False)
    tensor = torch.from_numpy(values)
    return tensor.new_empty_strided(shape, conversion.strides(*shape)).copy_(tensor) if is_interleaved else tensor


def collate_tensors(
    session: Session, original: Callable[..., object], batch: list[torch.Tensor], **options: object
) -> object:
    """Stands for what torch's `default_collate` does with tensors."""
    stacked = _stack(batch, shared=get_worker_info() is not None) if _is_pending(batch[0]) else None
    return original(batch, **options) if stacked is None else stacked


def _stack(tensors: object, dim: object = 0, *, out: object = None, shared: bool = False) -> torch.Tensor | None:
    """Computes deferred tensors straight into their batch. None unless this is the usual stacking, in a fetch."""
    session = thread.session
    if session is None or dim != 0 or not isinstance(tensors, list | tuple):
        return None
    pending = [(row, tensor) for row, tensor in enumerate(tensors) if _is_pending(tensor)]
    others = [(row, tensor) for row, tensor in enumerate(tensors) if not _is_pending(tensor)]
    if not pending:
        return None
    node, conversion = pending[0][1]._node, pending[0][1]._conversion
    shape, dtype = (len(tensors), BANDS[node.mode], *node.size[::-1]), conversion.example.dtype
    if any((tensor._node.size, tensor._conversion) != (node.size, conversion) for _, tensor in pending):
        return None
    if not all(_is_like(tensor, shape[1:], dtype, type(conversion.example)) for _, tensor in others):
        return None
    model = torch.stack([conversion.example] * 2)
    if type(model) is not torch.Tensor or model.stride() != torch.empty(model.shape, device="meta").stride():
        return None
    if out is None:
        batch = _empty_batch(shape, dtype, shared, session)
    elif isinstance(out, torch.Tensor) and _is_like(out, shape, dtype, torch.Tensor) and out.is_contiguous():
        batch = out
    else:
        return None
    array = batch.numpy()
    for row, tensor in others:
        batch[row] = tensor
    nodes, rows = [tensor._node for _, tensor in pending], [array[row] for row, _ in pending]
    write(nodes, rows, conversion.tables, session.reuse, bypass=array.nbytes > _BYPASS_FROM)
    return batch


def _is_like(tensor: object, shape: tuple[int, ...], dtype: torch.dtype, kind: type) -> bool:
    if type(tensor) is not kind or not isinstance(tensor, torch.Tensor):
        return False
    is_plain = tensor.is_cpu and tensor.layout is torch.strided and not (tensor.requires_grad or tensor.is_nested)
    return is_plain and tensor.dtype is dtype and tensor.shape == shape


def _empty_batch(shape: tuple[int, ...], dtype: torch.dtype, shared: bool, session: Session) -> torch.Tensor:
    if shared:  # a worker's batch goes to the main process in this memory
        storage = session.shared.empty(math.prod(shape) * dtype.itemsize)
        return torch.empty(0, dtype=dtype, device=_CPU).set_(storage).resize_(shape)
    return torch.from_numpy(session.pool.empty(shape, np.uint8 if dtype is torch.uint8 else np.float32))
