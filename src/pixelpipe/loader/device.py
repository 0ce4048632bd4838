"""The last steps for a batch: its copy to the device, and the transforms that act on all of it."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
from contextlib import nullcontext
from copy import copy
from typing import Any

import torch

from pixelpipe.transforms.fused import fusion


class Delivery:
    """`send` runs in a worker, on a side stream that overlaps the training step. `receive` runs in the consumer."""

    def __init__(self, device: torch.device | None, conversion: Any, batch_transform: Any) -> None:
        self._stream = None
        if device is not None and device.type == "cuda":
            # "cuda" means the consumer's current device, which worker threads do not share.
            device = torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)
            self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._device = device
        self._conversion = conversion
        self._batch_transform = batch_transform

    def enter_thread(self) -> None:
        """A new thread starts on GPU 0, where every rank would then make a context."""
        if self._stream is not None:
            torch.cuda.set_device(self._device)

    def send(self, batch: Any, key: int) -> Any:
        if self._device is None and self._batch_transform is None:
            return batch
        with nullcontext() if self._stream is None else torch.cuda.stream(self._stream):
            sent = batch if self._device is None else _on_tensors(batch, self._copy)
            if self._conversion is not None:
                sent = self._conversion(sent)
            if self._batch_transform is not None:
                sent = self._transform(sent, key)
        if self._stream is not None:
            self._stream.synchronize()  # `batch` holds the pinned memory until the copy has read it
        return sent

    def receive(self, batch: Any) -> None:
        if self._stream is not None:
            _on_tensors(batch, self._adopt)

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        assert self._device is not None
        if self._device.type == "mps" and tensor.dtype == torch.float64:  # which it does not have
            tensor = tensor.float()
        return tensor.to(self._device, non_blocking=self._stream is not None)

    def _adopt(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_cuda:  # or the side stream could reuse its memory while the step still reads it
            tensor.record_stream(torch.cuda.current_stream(tensor.device))
        return tensor

    def _transform(self, batch: Any, key: int) -> Any:
        transform = self._batch_transform
        if not type(transform).__module__.startswith("pixelpipe."):
            return transform(batch)
        if isinstance(batch, dict):
            return fusion.apply(transform, batch, key)
        if isinstance(batch, tuple) and len(batch) == 2 and all(isinstance(part, torch.Tensor) for part in batch):
            result = fusion.apply(transform, {"image": batch[0], "label": batch[1]}, key)
            return result["image"], result["label"]
        raise TypeError(
            f"batch_transform needs a dict or an (images, labels) pair of tensors, not a {type(batch).__name__}"
        )


def _on_tensors(value: Any, fn: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if isinstance(value, torch.Tensor):
        return fn(value)
    if isinstance(value, MutableMapping):
        value = copy(value)
        value.update({name: _on_tensors(item, fn) for name, item in value.items()})
        return value
    if isinstance(value, list | tuple):
        items = [_on_tensors(item, fn) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value
