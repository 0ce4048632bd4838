"""Values that cost nothing until they are needed. A field that is dropped first is never read, decoded or computed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import torch
from numpy.typing import NDArray

from pixelpipe.storage.streams import read_all

if TYPE_CHECKING:
    from pixelpipe.stages.decode import Decode


class Deferred:  # not an ABC, whose isinstance check is several times slower
    """A value in a sample that is not worked out yet. Users never see one."""

    __slots__ = ()

    def resolve(self) -> Any:
        raise NotImplementedError


class FileBytes(Deferred):
    """The bytes of a stream. `.decode()` takes the stream itself, and its kind from `extension`."""

    __slots__ = ("extension", "stream")

    def __init__(self, stream: Any, extension: str) -> None:
        self.stream = stream
        self.extension = extension

    def resolve(self) -> bytes:
        return read_all(self.stream)


class EncodedImage(Deferred):
    """An image file, as a stream or bytes. A transform may take it as it is, and decode only what it keeps."""

    __slots__ = ("decoding", "source")

    def __init__(self, source: Any, decoding: Decode) -> None:
        self.source = source
        self.decoding = decoding

    def resolve(self) -> Any:
        return self.decoding(self.source)


class Computed(Deferred):
    """`fn(value, *arguments)`, called at most once."""

    __slots__ = ("arguments", "fn", "value")

    def __init__(self, fn: Callable[..., Any], value: Any, *arguments: Any) -> None:
        self.fn: Callable[..., Any] | None = fn
        self.value = value
        self.arguments = arguments

    def resolve(self) -> Any:
        if self.fn is not None:
            self.value, self.fn, self.arguments = self.fn(resolve(self.value), *self.arguments), None, ()
        return self.value


class AsTensor(Deferred):
    """An array that users get as a tensor. Fused transforms take the array, as freeing a tensor lets go of the GIL."""

    __slots__ = ("array",)

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array

    def resolve(self) -> torch.Tensor:
        return torch.from_numpy(self.array)


def resolve(value: Any) -> Any:
    return value.resolve() if isinstance(value, Deferred) else value


def resolve_sample(sample: Any) -> Any:
    if type(sample) is dict:
        return {field: resolve(value) for field, value in sample.items()}
    return resolve(sample)


class SampleView(Mapping[str, Any]):
    """A sample for a predicate: it works out only the fields that are looked at."""

    def __init__(self, sample: dict[str, Any]) -> None:
        self._sample = sample

    def __getitem__(self, field: str) -> Any:
        self._sample[field] = value = resolve(self._sample[field])
        return value

    def __contains__(self, field: object) -> bool:
        return field in self._sample

    def __iter__(self) -> Iterator[str]:
        return iter(self._sample)

    def __len__(self) -> int:
        return len(self._sample)


def view(sample: Any) -> Any:
    return SampleView(sample) if type(sample) is dict else resolve(sample)
