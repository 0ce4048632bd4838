"""Object stores, and whatever else fsspec opens."""

from __future__ import annotations

import errno
import threading
from collections.abc import Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager
from typing import Any

from pixelpipe.storage.errors import ChangedError, FetchError, TransientError
from pixelpipe.storage.http import refusal
from pixelpipe.storage.names import redact, redact_text, scheme
from pixelpipe.storage.origin import Origin, Reply, Version, require_network, timeout
from pixelpipe.storage.terminal import printable

_BLOCK = 16 << 20  # each block is a request of its own
_PROBE_SECONDS = 5.0
_EXTRAS = {"s3": "pixelpipe[s3]", "gs": "pixelpipe[gcs]", "gcs": "pixelpipe[gcs]", "hf": "huggingface_hub"}
_TAGS = ("ETag", "etag", "generation", "md5Hash", "blob_id")
_TIMES = ("LastModified", "last_modified", "updated", "mtime", "created")
_FINAL = (FileNotFoundError, PermissionError, IsADirectoryError, ValueError, TypeError)


class ObjectOrigin(Origin):
    def __init__(self, url: str, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(url)
        self._url = url
        self._options = options

    @contextmanager
    def request(self, offset: int, end: int | None = None) -> Iterator[Reply]:
        version = self.version()
        with translating(self._url, self._options):
            system, path = _locate(self._url, self._options)
            # Reading ahead would fetch a whole block for each small range.
            file = system.open(path, "rb", block_size=_BLOCK if end is None else min(_BLOCK, end - offset))

        def read() -> bytes:
            with translating(self._url, self._options):
                if not file.tell() and offset:
                    file.seek(offset)
                data: bytes = file.read(_BLOCK if end is None else min(_BLOCK, end - file.tell()))
            if not data and self.version().differs(version):  # not every store ties its blocks to one version
                raise ChangedError(f"{self.name} changed while it was being read")
            return data

        with file:
            yield Reply(version, offset, read, version.tag)

    def probe(self) -> Version:
        answer: futures.Future[Version] = futures.Future()

        def ask() -> None:
            try:
                answer.set_result(self.version())
            except Exception as error:
                answer.set_exception(error)

        # Stores retry for minutes by themselves, and have no common way to be told not to.
        threading.Thread(target=ask, name="pixelpipe-probe", daemon=True).start()
        with translating(self._url, self._options):
            return answer.result(min(timeout(), _PROBE_SECONDS))

    def version(self) -> Version:
        with translating(self._url, self._options):
            system, path = _locate(self._url, self._options)
            system.invalidate_cache(path)
            return version_of(system.info(path))


def glob_objects(pattern: str, options: Mapping[str, Any] | None) -> list[str]:
    with translating(pattern, options):
        system, path = _locate(pattern, options)
        system.invalidate_cache()
        return listed_files(pattern, system, path)


def listed_files(pattern: str, system: Any, path: str) -> list[str]:
    """The URLs of the files that match, sorted. `path` is the pattern as the file system writes it."""
    found = sorted(name for name, about in system.glob(path, detail=True).items() if about["type"] != "directory")
    # A file system's paths may lack the scheme, user and host, so each goes after what the pattern had before its own.
    root = path.lstrip("/")
    if pattern.endswith(root):
        return [pattern[: -len(root)] + name.lstrip("/") for name in found]
    return [system.unstrip_protocol(name) for name in found]


def _locate(url: str, options: Mapping[str, Any] | None) -> tuple[Any, str]:
    import fsspec

    if scheme(url) not in ("", "file", "memory"):
        require_network(redact(url))
    system, path = fsspec.core.url_to_fs(url, **(options or {}))
    return system, path


def version_of(about: Mapping[str, Any]) -> Version:
    if about.get("type") == "directory":
        raise IsADirectoryError("it is a folder: name its files, with a pattern such as *.tar")
    tag, time = (next((str(about[key]) for key in keys if about.get(key)), None) for keys in (_TAGS, _TIMES))
    return Version(about.get("size"), tag, time)


@contextmanager
def translating(url: str, options: Mapping[str, Any] | None) -> Iterator[None]:
    """Turn a store's errors into ours, without its secrets."""
    shown = printable(redact(url))
    try:
        yield
    except (FetchError, MemoryError):
        raise
    except ImportError as error:
        package = _EXTRAS.get(scheme(url))
        fix = f'run pip install "{package}"' if package else str(error)
        raise FetchError(f"cannot open {shown} without another package: {fix}") from error
    except Exception as error:  # each store has errors of its own
        cause = "no such file" if isinstance(error, FileNotFoundError) else f"{type(error).__name__}, {error}"
        for secret in _secrets(options):
            cause = cause.replace(secret, "***")
        message = f"cannot fetch {shown}: {redact_text(cause)}"
        if getattr(error, "errno", None) == errno.EBUSY and type(error).__name__ == "FileExpired":
            raise ChangedError(message) from None
        if "Credentials" in type(error).__name__:
            raise FetchError(f"{message}; for a public bucket, pass storage_options={{'anon': True}}") from None
        for each in (error, error.__cause__):  # huggingface_hub's, which may hide behind a FileNotFoundError
            response: Any = getattr(each, "response", None)
            if isinstance(status := getattr(response, "status_code", None), int):
                message = f"cannot fetch {shown}: HTTP {status}"
                raise refusal(message, status, response.headers, scheme(url) == "hf") from None
        if getattr(error, "code", None) in (401, 403) or str(error).startswith("Forbidden"):  # as gcsfs says it
            raise FetchError(f"{message}; check that your credentials, or storage_options=, may read it") from None
        raise (FetchError if isinstance(error, _FINAL) else TransientError)(message) from None


def _secrets(options: Mapping[str, Any] | None) -> Iterator[str]:
    for name, value in (options or {}).items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and value and redact_text(f"{name}=x") != f"{name}=x":
            yield value
