"""Lazy values, which cost nothing until they are needed. A field that is dropped first is never read or decoded."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from pixelpipe.fields import PICTURE_KINDS, Sample
from pixelpipe.image.decoder import ARRAY, ImageDecoder
from pixelpipe.image.planes import Planes
from pixelpipe.storage.streams import Readable, read_all


class Provenance(NamedTuple):
    """A value is what `code` makes of `data`. The decoded cache hashes these two in its place."""

    code: object
    data: object


class Lazy:  # not an ABC, whose isinstance check is several times slower
    """A value in a sample that is not made yet. Users never see one.

    Only `resolve` is required. The other methods let a stage do less work than that, without knowing the subclass.
    """

    __slots__ = ()

    def resolve(self) -> object:
        """The finished value."""
        raise NotImplementedError

    def settle(self) -> object:
        """The same value with any call made, which may be finished or still lazy. A file stays unread."""
        return self

    def file(self) -> UnreadFile | None:
        """The file that it comes from, for a stage that wants that decoded in another way."""
        return None

    def planes(self) -> Planes | None:
        """Its pixels, if the native core can crop from them as they are stored."""
        return None

    def as_kind(self, kind: str) -> Lazy:
        """The value for a field that turns out to be of this kind: a PNG may hold class numbers, and not colours."""
        return self

    def provenance(self) -> Provenance:
        return Provenance(None, self.resolve())


class UnreadFile(Lazy):
    """A file's bytes; or with a `decoder`, what that makes of them for a field of this `kind`.

    A transform takes an image file as it is, and decodes only the part that it keeps.
    """

    __slots__ = ("decoder", "extension", "kind", "source")

    def __init__(
        self, source: Readable, extension: str, decoder: ImageDecoder | None = None, kind: str = "image"
    ) -> None:
        self.source = source
        self.extension = extension
        self.decoder = decoder
        self.kind = kind

    @property
    def image_decoder(self) -> ImageDecoder | None:
        """None unless it is to be decoded as an image, a map or a segmentation."""
        return self.decoder if self.kind in PICTURE_KINDS else None

    def resolve(self) -> object:
        return read_all(self.source) if self.decoder is None else self.decoder(self.source, self.kind)

    def file(self) -> UnreadFile:
        return self

    def as_kind(self, kind: str) -> UnreadFile:
        if self.decoder is None or (self.kind == ARRAY and not self.decoder.takes_npy_as_image(kind)):
            return self
        return UnreadFile(self.source, "img", self.decoder, kind)

    def provenance(self) -> Provenance:
        return Provenance(self.decoder, (self.extension, self.kind, self.source))


class Call(Lazy):
    """`fn(value, *arguments)`, called at most once."""

    __slots__ = ("arguments", "fn", "value")

    def __init__(self, fn: Callable[..., object], value: object, *arguments: object) -> None:
        self.fn: Callable[..., object] | None = fn
        self.value = value
        self.arguments = arguments

    def resolve(self) -> object:
        return resolve(self.settle())

    def settle(self) -> object:
        if self.fn is not None:
            if isinstance(self.value, Call) and isinstance(self.value.value, Call):
                _settle_innermost_first(self.value)
            self.value, self.fn, self.arguments = self.fn(resolve(self.value), *self.arguments), None, ()
        return self.value


def _settle_innermost_first(call: Call) -> None:
    """A long chain of `.map(field=)` would otherwise recurse once for each."""
    chain = [call]
    while chain[-1].fn is not None and isinstance(inner := chain[-1].value, Call):
        chain.append(inner)
    for link in reversed(chain):
        link.settle()


class FileCall(Call):
    """A call whose result may be lazy in its turn, such as the unread file that a user's function names."""

    __slots__ = ()

    def as_kind(self, kind: str) -> FileCall:
        return FileCall(_settled_as, kind, self)  # as an argument, or it would be decoded before it is passed


def _settled_as(kind: str, call: Call) -> object:
    value = settle(call)
    return value.as_kind(kind) if isinstance(value, Lazy) else value


class NullImage(Lazy):
    """A null in a table's column of images, at `where`. It is None, unless it is decoded."""

    __slots__ = ("where",)

    def __init__(self, where: str) -> None:
        self.where = where

    def resolve(self) -> None:
        return None


def failing(error: Exception) -> Call:
    """A value that makes its sample a bad one, but only if it is needed."""
    return Call(_raise, error)


def _raise(error: Exception) -> None:
    raise error


def settle(value: object) -> object:
    while isinstance(value, Lazy) and (settled := value.settle()) is not value:
        value = settled
    return value


def resolve(value: object) -> Any:
    return value.resolve() if isinstance(value, Lazy) else value


def resolve_sample(sample: object) -> Any:
    if type(sample) is dict:
        return {field: resolve(value) for field, value in sample.items()}
    return resolve(sample)


class SampleView(Mapping[str, object]):
    """A sample for a predicate, which resolves only the fields that are looked at."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample

    def __getitem__(self, field: str) -> object:
        self._sample[field] = value = resolve(self._sample[field])
        return value

    def __contains__(self, field: object) -> bool:
        return field in self._sample

    def __iter__(self) -> Iterator[str]:
        return iter(self._sample)

    def __len__(self) -> int:
        return len(self._sample)


def view(sample: object) -> object:
    return SampleView(sample) if type(sample) is dict else resolve(sample)
