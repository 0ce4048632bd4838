"""The last steps for a batch: its copy to the device, and the transforms that act on all of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch

from pixelpipe.chunks.buffers import PinnedBlocks
from pixelpipe.fields import IMAGE, LABEL
from pixelpipe.loader.tensors import on_tensors
from pixelpipe.order.keys import derive
from pixelpipe.pipes.device_conversion import Conversion
from pixelpipe.transforms import draws
from pixelpipe.transforms.adapters.conversion import for_batches
from pixelpipe.transforms.fused import fusion
from pixelpipe.types import Ints


class DeviceOptions:
    """The Loader's arguments about where batches go, and what is done to them there."""

    def __init__(
        self, device: torch.device | str | int | None, batch_transform: Callable[..., object] | None, pin_memory: bool
    ) -> None:
        self.device = None if device is None else torch.device(device)
        self.cuda = self.device is not None and self.device.type == "cuda"
        if self.cuda and not torch.cuda.is_available():
            raise RuntimeError(
                f"device={self.device} needs CUDA, which this torch cannot reach: leave device out for the CPU"
            )
        self.leaves_cpu = self.device is not None and self.device.type != "cpu"
        self.pins = self.cuda or (pin_memory and device is None and torch.cuda.is_available())
        self.batch_transform = batch_transform
        self.converted_transform = for_batches(batch_transform)  # ours, in place of another library's
        self.streams: dict[torch.device, torch.cuda.Stream] = {}  # for good, since CUDA memory is cached by stream

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"streams": {}}


class DeviceTransfer:
    """Delivers one iteration's batches. Workers take on the consumer's GPU and grad mode, which threads do not share.

    `send` runs in a worker, on a side stream that overlaps the training step, and `receive` runs in the consumer. Only
    the CPU and CUDA take work from several threads, so for any other device `receive` does all of it.
    """

    def __init__(self, options: DeviceOptions, conversion: Conversion | None, keyed: bool) -> None:
        self._options, self._conversion, self._keyed = options, conversion, keyed
        self._grad, self._inference = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        self._idle = options.device is None and options.batch_transform is None and not options.pins
        self._late = options.leaves_cpu and not options.cuda
        self._pin = options.pins and options.device is None
        self._device = options.device
        self._gpu: torch.device | None = None
        self._stream: torch.cuda.Stream | None = None
        if options.pins:
            index = None if options.device is None else options.device.index
            self._gpu = gpu = torch.device("cuda", torch.cuda.current_device() if index is None else index)
        if options.cuda:
            if gpu not in options.streams:
                options.streams[gpu] = torch.cuda.Stream(gpu)  # type: ignore[no-untyped-call]
            self._device, self._stream = gpu, options.streams[gpu]
            self._consumer = torch.cuda.current_stream(gpu)
            self._follow_consumer()

    def enter_thread(self) -> None:
        """A new thread starts on GPU 0, where every rank would then make a context."""
        if self._gpu is not None:
            torch.cuda.set_device(self._gpu)

    def new_blocks(self) -> PinnedBlocks | None:
        """For a batch to be written into, if it is to be pinned."""
        return PinnedBlocks() if self._options.pins else None

    def send(self, batch: object, keys: Ints, planned_keys: Ints, blocks: PinnedBlocks | None) -> object:
        """`keys` are its samples'. The batch's own comes from the first that was planned, even if that was skipped."""
        if self._idle:
            return batch
        if self._pin and blocks is not None:
            with self._modes():
                batch = on_tensors(batch, blocks.guarded)
        key = derive(int(planned_keys[0]), "batch")
        return partial(self._deliver, batch, keys, key) if self._late else self._deliver(batch, keys, key)

    def receive(self, sent: object) -> object:
        if self._late and callable(sent):
            return sent()
        if self._stream is not None:
            on_tensors(sent, self._adopt)
        return sent

    def _deliver(self, batch: object, keys: Ints, key: int) -> object:
        with self._modes(), nullcontext() if self._stream is None else torch.cuda.stream(self._stream):
            try:
                sent: Any = batch if self._device is None else on_tensors(batch, self._copy)
                if self._conversion is not None:
                    listed = isinstance(sent, list)  # as `default_collate` gives a pair
                    sent = list(self._conversion(tuple(sent), keys)) if listed else self._conversion(sent, keys)
                if (transform := self._options.batch_transform) is not None:
                    self._follow_consumer()  # it may read what the training step writes, such as weights
                    sent = self._transform(transform, sent, key)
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
        assert self._device is not None
        if self._device.type == "mps" and tensor.dtype == torch.float64:  # which it does not have
            tensor = tensor.float()
        if tensor.is_cuda:
            self._follow_consumer()  # the user's code made it, and not on our stream
        return tensor.to(self._device, non_blocking=self._stream is not None)

    def _adopt(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_cuda:  # or the side stream could reuse its memory while the step still reads it
            self._consumer = torch.cuda.current_stream(self._gpu)
            tensor.record_stream(torch.cuda.current_stream(tensor.device))
        return tensor

    def _transform(self, transform: Callable[..., object], batch: object, key: int) -> object:
        parts = batch if isinstance(batch, tuple | list) else ()
        is_pair = len(parts) == 2 and all(isinstance(part, torch.Tensor) for part in parts)
        fields = {IMAGE: parts[0], LABEL: parts[1]} if is_pair else batch
        converted = self._options.converted_transform
        if converted is not None and isinstance(fields, dict) and {IMAGE, LABEL} <= fields.keys():
            transform = converted
        if not type(transform).__module__.startswith("pixelpipe."):
            with draws.keyed(key) if self._keyed else nullcontext():
                return transform(batch)
        if not isinstance(fields, dict):
            raise TypeError(
                f"batch_transform needs a dict or an (images, labels) pair of tensors, not a {type(batch).__name__}"
            )
        result = fusion.apply(transform, fields, key)
        if not is_pair:
            return result
        return [result[IMAGE], result[LABEL]] if isinstance(batch, list) else (result[IMAGE], result[LABEL])


def _pinned(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.pin_memory() if tensor.is_cpu else tensor
