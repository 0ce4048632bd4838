"""The last steps for a batch: its copy to the device, and the transforms that act on all of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from copy import copy
from typing import Any

import torch

from pixelpipe.fields import IMAGE, LABEL
from pixelpipe.loader.tensors import on_tensors
from pixelpipe.pipes.device_conversion import Conversion
from pixelpipe.transforms import draws
from pixelpipe.transforms.adapters.conversion import for_batches
from pixelpipe.transforms.fused import fusion


class Delivery:
    """`send` runs in a worker, on a side stream that overlaps the training step. `receive` runs in the consumer.

    Only the CPU and CUDA take work from several threads. For any other device, `receive` does all of it.
    """

    def __init__(
        self, device: torch.device | str | int | None, batch_transform: Any = None, pin_memory: bool = False
    ) -> None:
        device = None if device is None else torch.device(device)
        if device is not None and device.type == "cuda" and not torch.cuda.is_available():
            raise RuntimeError(
                f"device={device} needs CUDA, which this torch cannot reach: leave device out for the CPU"
            )
        self.device = device
        self._conversion: Conversion | None = None
        self._batch_transform = batch_transform
        self._counterpart = for_batches(batch_transform)
        self._cuda = device is not None and device.type == "cuda"
        self._pin = pin_memory and device is None and torch.cuda.is_available()
        self._idle = device is None and batch_transform is None and not self._pin
        self._late = device is not None and device.type not in ("cpu", "cuda")
        self._streams: dict[torch.device, Any] = {}  # for good, since CUDA memory is cached by stream
        self._gpu: torch.device | None = None
        self._stream: Any = None
        self._consumer: Any = None
        self._grad, self._inference, self._keyed = True, False, True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_streams": {}}

    @property
    def pins(self) -> bool:
        return self._cuda or self._pin

    @property
    def leaves_cpu(self) -> bool:
        return self._cuda or self._late

    def begin(self, conversion: Conversion | None, keyed: bool) -> Delivery:
        """For one iteration. Workers take on the consumer's current GPU and grad mode, which threads do not share."""
        now = copy(self)
        now._streams, now._conversion, now._keyed = self._streams, conversion, keyed
        now._grad, now._inference = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        if self.pins:
            index = None if self.device is None else self.device.index
            now._gpu = torch.device("cuda", torch.cuda.current_device() if index is None else index)
        if self._cuda and now._gpu is not None:
            if now._gpu not in self._streams:
                self._streams[now._gpu] = torch.cuda.Stream(now._gpu)  # type: ignore[no-untyped-call]
            now.device, now._stream = now._gpu, self._streams[now._gpu]
            now._consumer = torch.cuda.current_stream(now._gpu)
            now._stream.wait_stream(now._consumer)
        return now

    def enter_thread(self) -> None:
        """A new thread starts on GPU 0, where every rank would then make a context."""
        if self._gpu is not None:
            torch.cuda.set_device(self._gpu)

    def send(self, batch: Any, keys: Any, key: int) -> Any:
        """`keys` are the samples', and `key` is the batch's."""
        if self._idle:
            return batch
        return (batch, keys, key) if self._late else self._deliver(batch, keys, key)

    def receive(self, sent: Any) -> Any:
        if self._late:
            return self._deliver(*sent)
        if self._stream is not None:
            on_tensors(sent, self._adopt)
        return sent

    def _deliver(self, batch: Any, keys: Any, key: int) -> Any:
        with self._modes(), nullcontext() if self._stream is None else torch.cuda.stream(self._stream):
            try:
                sent = batch if self.device is None else on_tensors(batch, self._copy)
                if self._conversion is not None:
                    sent = self._conversion(sent, keys)
                if self._batch_transform is not None:
                    self._follow_consumer()  # it may read what the training step writes, such as weights
                    sent = self._transform(sent, key)
            finally:
                if self._stream is not None:
                    self._stream.synchronize()  # `batch` holds the pinned memory until the copy has read it
        return on_tensors(sent, _pinned) if self._pin else sent

    @contextmanager
    def _modes(self) -> Iterator[None]:
        """The same in any thread: grad mode as when the iteration began, and no autocast."""
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode(self._inference))
            stack.enter_context(torch.set_grad_enabled(self._grad))
            for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
                stack.enter_context(torch.autocast(kind, enabled=False))
            yield

    def _follow_consumer(self) -> None:
        if self._stream is not None:
            self._stream.wait_stream(self._consumer)

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        assert self.device is not None
        if self.device.type == "mps" and tensor.dtype == torch.float64:  # which it does not have
            tensor = tensor.float()
        if tensor.is_cuda:
            self._follow_consumer()  # the user's code made it, and not on our stream
        return tensor.to(self.device, non_blocking=self._stream is not None)

    def _adopt(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_cuda:  # or the side stream could reuse its memory while the step still reads it
            self._consumer = torch.cuda.current_stream(self._gpu)
            tensor.record_stream(torch.cuda.current_stream(tensor.device))
        return tensor

    def _transform(self, batch: Any, key: int) -> Any:
        transform = self._batch_transform
        is_pair = isinstance(batch, tuple) and len(batch) == 2 and all(isinstance(part, torch.Tensor) for part in batch)
        if self._counterpart is not None and (is_pair or (isinstance(batch, dict) and {IMAGE, LABEL} <= batch.keys())):
            transform = self._counterpart
        if not type(transform).__module__.startswith("pixelpipe."):
            with draws.keyed(key) if self._keyed else nullcontext():
                return transform(batch)
        if isinstance(batch, dict):
            return fusion.apply(transform, batch, key)
        if is_pair:
            result = fusion.apply(transform, {"image": batch[0], "label": batch[1]}, key)
            return result["image"], result["label"]
        raise TypeError(
            f"batch_transform needs a dict or an (images, labels) pair of tensors, not a {type(batch).__name__}"
        )


def _pinned(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.pin_memory() if tensor.is_cpu else tensor
