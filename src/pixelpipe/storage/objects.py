"""Object stores, and whatever else fsspec opens."""

from __future__ import annotations

import errno
import threading
from collections.abc import Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from pixelpipe.storage.errors import ChangedError, FetchError, OfflineError, TransientError
from pixelpipe.storage.http import status_error
from pixelpipe.storage.names import redact, redact_text, scheme
from pixelpipe.storage.origin import Origin, Reply, Version, require_network

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

StorageOptions: TypeAlias = Mapping[str, Any]  # the keyword arguments of an fsspec file system

_BLOCK = 16 << 20  # each block is a request of its own
_EXTRAS = {"s3": "pixelpipe[s3]", "gs": "pixelpipe[gcs]", "gcs": "pixelpipe[gcs]", "hf": "huggingface_hub"}
_FOLDER = "directory"
_TAGS = ("ETag", "etag", "generation", "md5Hash", "blob_id")
_TIMES = ("LastModified", "last_modified", "updated", "mtime", "created")
_FINAL = (FileNotFoundError, PermissionError, IsADirectoryError, ValueError, TypeError)


class ObjectOrigin(Origin):
    """A file in an fsspec file system, or for `glob` a pattern of files."""

    def __init__(self, url: str, options: StorageOptions | None = None) -> None:
        super().__init__(url)
        self._url = url
        self._options = options

    @contextmanager
    def request(self, offset: int, end: int | None = None) -> Iterator[Reply]:
        version = self.version()
        with self._translating():
            system, path = _locate(self._url, self._options)
            # Reading ahead would fetch a whole block for each small range.
            file = system.open(path, "rb", block_size=_BLOCK if end is None else min(_BLOCK, end - offset))

        def read() -> bytes:
            with self._translating():
                if not file.tell() and offset:
                    file.seek(offset)
                data: bytes = file.read(_BLOCK if end is None else min(_BLOCK, end - file.tell()))
            if not data and self.version().differs(version):  # not every store ties its blocks to one version
                raise ChangedError(f"{self.name} changed while it was being read")
            return data

        with file:
            yield Reply(version, offset, read, version.tag)

    def version(self, patience: float | None = None) -> Version:
        if patience is None:
            return self._look_up()
        answer: futures.Future[Version] = futures.Future()

        def ask() -> None:
            try:
                answer.set_result(self.version())
            except Exception as error:
                answer.set_exception(error)

        # Stores retry for minutes by themselves, and have no common way to be told not to.
        threading.Thread(target=ask, name="pixelpipe-probe", daemon=True).start()
        with self._translating():
            return answer.result(patience)

    def _look_up(self) -> Version:
        with self._file_system() as (system, path):
            return _version_of(system.info(path))

    def glob(self) -> list[str]:
        """The URLs of the files that match, sorted."""
        with self._file_system(refresh_all=True) as (system, path):
            found = sorted(name for name, about in system.glob(path, detail=True).items() if about["type"] != _FOLDER)
            # A file system's paths may lack the scheme, user and host, so those are taken from the pattern.
            if self._url.endswith(root := path.lstrip("/")):
                return [self._url[: -len(root)] + name.lstrip("/") for name in found]
            return [system.unstrip_protocol(name) for name in found]

    @contextmanager
    def _file_system(self, refresh_all: bool = False) -> Iterator[tuple[AbstractFileSystem, str]]:
        """The file system, with what it had cached about this path forgotten, and the path as it writes it."""
        with self._translating():
            system, path = _locate(self._url, self._options)
            system.invalidate_cache(None if refresh_all else path)
            yield system, path

    @contextmanager
    def _translating(self) -> Iterator[None]:
        """Turn a store's errors into ours, without its secrets."""
        try:
            yield
        except (FetchError, MemoryError):
            raise
        except ImportError as error:
            package = _EXTRAS.get(scheme(self._url))
            fix = f'run pip install "{package}"' if package else str(error)
            raise FetchError(f"cannot open {self.name} without another package: {fix}") from error
        except Exception as error:  # each store has errors of its own
            raise self._fetch_error(error) from None

    def _fetch_error(self, error: Exception) -> FetchError:
        cause = "no such file" if isinstance(error, FileNotFoundError) else f"{type(error).__name__}, {error}"
        for secret in _secrets(self._options):
            cause = cause.replace(secret, "***")
        message = f"cannot fetch {self.name}: {redact_text(cause)}"
        if getattr(error, "errno", None) == errno.EBUSY and type(error).__name__ == "FileExpired":
            return ChangedError(message)
        if type(error).__name__ == "OfflineModeIsEnabled":  # huggingface_hub's
            return OfflineError(message)
        if "Credentials" in type(error).__name__:
            return FetchError(f"{message}; for a public bucket, pass storage_options={{'anon': True}}")
        for each in (error, error.__cause__):  # huggingface_hub's, which may hide behind a FileNotFoundError
            response = getattr(each, "response", None)
            if response is not None and isinstance(status := getattr(response, "status_code", None), int):
                message = f"cannot fetch {self.name}: HTTP {status}"
                return status_error(message, status, response.headers, scheme(self._url) == "hf")
        if getattr(error, "code", None) in (401, 403) or str(error).startswith("Forbidden"):  # as gcsfs says it
            return FetchError(f"{message}; check that your credentials, or storage_options=, may read it")
        return (FetchError if isinstance(error, _FINAL) else TransientError)(message)


def _locate(url: str, options: StorageOptions | None) -> tuple[AbstractFileSystem, str]:
    import fsspec

    if scheme(url) not in ("", "file", "memory"):
        require_network(redact(url))
    system, path = fsspec.core.url_to_fs(url, **(options or {}))
    return system, path


def _version_of(about: Mapping[str, Any]) -> Version:
    if about.get("type") == _FOLDER:
        raise IsADirectoryError("it is a folder: name its files, with a pattern such as *.tar")
    tag, time = (next((str(about[key]) for key in keys if about.get(key)), None) for keys in (_TAGS, _TIMES))
    return Version(about.get("size"), tag, time)


def _secrets(options: StorageOptions | None) -> Iterator[str]:
    for name, value in (options or {}).items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and value and redact_text(f"{name}=x") != f"{name}=x":
            yield value
