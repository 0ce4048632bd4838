"""The error for an image that cannot be decoded, and how to tell it from a fault of the machine."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from pixelpipe.errors import SampleError
from pixelpipe.storage.errors import FetchError, is_machine_fault
from pixelpipe.storage.terminal import PrintableError


class DecodeError(PrintableError, SampleError):
    """A file is not an image that can be decoded. The message names the file and the cause."""


class UnclearImageError(DecodeError):
    """A sound file can be read in two ways. The message names the argument that says which."""


class NeedsFullDepthError(ValueError):
    """The cause of a `DecodeError` for samples that have no 8-bit colour form, and that `bits=None` can read."""


def needs_full_depth(error: DecodeError) -> bool:
    """Whether decoding an image in 8 bits failed for what the file holds, and not for damage."""
    return isinstance(error, UnclearImageError) or isinstance(error.__cause__, NeedsFullDepthError)


def undecodable(name: str, cause: object) -> DecodeError:
    return DecodeError(f"cannot decode {name}: {cause}")


def unclear(name: str, cause: str) -> UnclearImageError:
    return UnclearImageError(f"cannot decode {name}: {cause}")


def name_of(source: object) -> str:
    """What errors call a source."""
    return str(getattr(source, "name", "an image in memory"))


def raise_first(errors: dict[int, Exception]) -> None:
    """Raises the error of the first row that has one."""
    if errors:
        try:
            raise errors[min(errors)]
        finally:
            errors.clear()  # or its traceback would lead back to it, and keep the files in memory until a collection


def raise_unless_sample_fault(error: Exception) -> None:
    """Raises an error from reading a file again, if no error policy may skip it."""
    if is_machine_fault(error) or isinstance(error, FetchError):
        raise error


def raise_if_environmental(error: Exception) -> None:
    """Raises an error that says nothing about the file: a lack of memory, of descriptors or of a package."""
    if is_machine_fault(error) or isinstance(error, ImportError):
        raise error
    if "out of memory" in str(error).lower():  # how Pillow's C decoders say it
        raise MemoryError(str(error)) from error


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turns what goes wrong inside into a DecodeError: on bad bytes, decoders raise nearly anything."""
    try:
        yield
    except DecodeError:
        raise
    except Exception as error:
        raise_if_environmental(error)
        raise undecodable(name, str(error) or type(error).__name__) from error
