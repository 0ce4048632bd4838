"""Values that cost nothing until they are needed. A field that is dropped first is never read, decoded or computed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

from pixelpipe.image.options import DecodeOptions
from pixelpipe.storage.streams import read_all


class Decoding(Protocol):
    """How image files become values. If it `fuses`, the native core gives the same values from `options`."""

    decoder: Any
    options: DecodeOptions
    fuses: bool

    def __call__(self, source: Any, kind: str = "image") -> Any: ...


class Deferred:  # not an ABC, whose isinstance check is several times slower
    """A value in a sample that is not worked out yet. Users never see one."""

    __slots__ = ()

    def resolve(self) -> Any:
        raise NotImplementedError


class Deferring:
    """A function of a field that costs nothing, since it only gives a `Deferred`. `.map` calls it at once."""


class FileBytes(Deferred):
    """The bytes of a stream. `.decode()` takes the stream itself, and its kind from `extension`."""

    __slots__ = ("extension", "stream")

    def __init__(self, stream: Any, extension: str) -> None:
        self.stream = stream
        self.extension = extension

    def resolve(self) -> bytes:
        return read_all(self.stream)


class EncodedImage(Deferred):
    """An image file, as a stream or bytes, for a field of this `kind`. A transform may take it as it is, and decode
    only what it keeps."""

    __slots__ = ("decoding", "kind", "source")

    def __init__(self, source: Any, decoding: Decoding, kind: str = "image") -> None:
        self.source = source
        self.decoding = decoding
        self.kind = kind

    def resolve(self) -> Any:
        return self.decoding(self.source, self.kind)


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


class Pending(Computed):
    """A call whose result may be deferred in its turn, such as the image file that a user's function will give."""

    __slots__ = ()

    def resolve(self) -> Any:
        return resolve(super().resolve())


class NoImage(Deferred):
    """A null in a table's column of images, at `where`. It is None, unless it is decoded."""

    __slots__ = ("where",)

    def __init__(self, where: str) -> None:
        self.where = where

    def resolve(self) -> None:
        return None


def failing(error: Exception) -> Computed:
    """A value that makes its sample a bad one, but only if it is needed."""
    return Computed(_raise, error)


def _raise(error: Exception) -> None:
    raise error


def settle(value: Any) -> Any:
    """A value with any `Pending` call made, which leaves a file undecoded."""
    return Computed.resolve(value) if isinstance(value, Pending) else value


def resolve(value: Any) -> Any:
    return value.resolve() if isinstance(value, Deferred) else value


def resolve_sample(sample: Any) -> Any:
    if type(sample) is dict:
        return {field: resolve(value) for field, value in sample.items()}
    return resolve(sample)


class SampleView(Mapping[str, Any]):
    """A sample for a predicate: it works out only the fields that are looked at."""

    def __init__(self, sample: dict[str, Any]) -> None:
        self.deferred = sample

    def __getitem__(self, field: str) -> Any:
        self.deferred[field] = value = resolve(self.deferred[field])
        return value

    def __contains__(self, field: object) -> bool:
        return field in self.deferred

    def __iter__(self) -> Iterator[str]:
        return iter(self.deferred)

    def __len__(self) -> int:
        return len(self.deferred)


def view(sample: Any) -> Any:
    return SampleView(sample) if type(sample) is dict else resolve(sample)
