"""HTTP and HTTPS, for datasets and shards alike."""

from __future__ import annotations

import functools
import logging
import os
import re
import ssl
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import unquote, urljoin

import urllib3
from urllib3 import BaseHTTPResponse, exceptions
from urllib3.util import Url, create_urllib3_context, parse_url

from pixelpipe.storage.cancel import interruptible
from pixelpipe.storage.errors import FetchError, TransientError
from pixelpipe.storage.names import redact_text
from pixelpipe.storage.origin import BLOCK, Origin, Reply, Version, require_network, timeout
from pixelpipe.storage.terminal import warn

_REDIRECTS = 10
_TRANSIENT = {408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524}
_HINTS = {
    401: ": pass credentials in headers=",
    403: ": check the credentials, or whether a presigned URL has expired",
    404: ": check the URL",
}
_HUB_HINT = ": if the repository is gated or private, get access to it on its page, and set HF_TOKEN"
_RATE_LIMIT = re.compile(r";\s*t\s*=\s*(\d{1,9})")  # as in `RateLimit: "api";r=0;t=55`
_PORTS = {"http": 80, "https": 443}
_SETTLED_SECONDS = 60  # room for the clocks of a server and of its disk to differ
_RANGE = re.compile(r"bytes (?:(\d+)-\d+|\*)/(\d+|\*)")
_requesting = ContextVar("requesting", default=False)


class HttpOrigin(Origin):
    """A file on the web. With `hub`, it is on the Hugging Face Hub, and `headers` hold whatever token is to be sent."""

    def __init__(self, url: str, headers: Mapping[str, str] | None = None, *, hub: bool = False) -> None:
        super().__init__(url)
        self._url = url
        self._headers = dict(headers or {})
        self._hub = hub

    @contextmanager
    def request(self, offset: int, end: int | None = None) -> Iterator[Reply]:
        span = f"{offset}-{end - 1 if end else ''}" if offset or end else None
        with self._send("GET", span, timeout()) as response:
            if response.status == 416 and span:  # nothing lies beyond the offset
                yield Reply(Version(_extent(response)[1].size), offset, bytes)
                return
            self._check(response)
            start, version = _extent(response)
            if start > offset:
                raise FetchError(f"cannot fetch {self.name}: asked for byte {offset}, the server sent byte {start}")
            yield Reply(version, start, lambda: self._read(response), _validator(response.headers))

    def version(self, patience: float | None = None) -> Version:
        seconds = patience or timeout()
        with self._send("HEAD", None, seconds) as response:
            if response.status not in (400, 403, 405, 501):
                self._check(response)
                return _extent(response)[1]
        with self._send("GET", "0-0", seconds) as response:  # a presigned URL allows only the method it was signed for
            self._check(response)
            return _extent(response)[1]

    def _read(self, response: BaseHTTPResponse) -> bytes:
        with self._translating(), interruptible(response.shutdown):
            return response.read1(BLOCK, decode_content=False)

    @contextmanager
    def _send(self, method: str, span: str | None, seconds: float) -> Iterator[BaseHTTPResponse]:
        """One request, with its redirects followed."""
        require_network(self.name)
        url, same_site_so_far = self._url, True
        for _ in range(_REDIRECTS + 1):
            with self._translating():
                target = parse_url(url)
                bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
                response = _pools(_proxy(target), bundle, os.getpid()).urlopen(
                    method,
                    target._replace(auth=None).url,
                    headers=self._headers_for(target, same_site_so_far, span),
                    redirect=False,
                    retries=False,
                    timeout=seconds,
                    preload_content=False,
                    decode_content=False,
                )
            try:
                if not (location := response.get_redirect_location()):
                    yield response
                    return
            finally:
                _release(response)
            with self._translating():
                url = urljoin(url, location)
                same_site_so_far = same_site_so_far and same_site(url, self._url)
        raise FetchError(f"cannot fetch {self.name}: it redirects more than {_REDIRECTS} times")

    def _headers_for(self, target: Url, own_site: bool, span: str | None) -> urllib3.HTTPHeaderDict:
        """The user's headers and login go only to the URL's own site, and HF_TOKEN only to the Hub."""
        headers = urllib3.HTTPHeaderDict({"User-Agent": "pixelpipe", "Accept-Encoding": "identity"})
        if not self._hub and _on_hub(target.url) and (token := os.environ.get("HF_TOKEN", "").strip()):
            headers["Authorization"] = f"Bearer {token}"
        login = target.auth or (parse_url(self._url).auth if own_site else None)
        headers.update(urllib3.make_headers(basic_auth=login and unquote(login)))
        headers.update(self._headers if own_site else {})
        if span:
            headers["Range"] = f"bytes={span}"
        return headers

    def _check(self, response: BaseHTTPResponse) -> None:
        if response.status not in (200, 203, 206):
            message = f"cannot fetch {self.name}: HTTP {response.status} {response.reason}"
            raise status_error(message, response.status, response.headers, self._hub or _on_hub(self._url))

    @contextmanager
    def _translating(self) -> Iterator[None]:
        """Turn urllib3's errors into ours, and keep the URL's credentials out of them and out of its log."""
        token = _requesting.set(True)
        try:
            yield
        except exceptions.ProxySchemeUnknown:
            raise FetchError(
                f"cannot fetch {self.name}: the proxy variables must name an http or https proxy"
            ) from None
        except exceptions.LocationValueError:
            raise FetchError(f"cannot fetch {self.name}: it, or where it redirects, is not a valid URL") from None
        except ValueError:  # its text would quote the header
            raise FetchError(f"cannot fetch {self.name}: a header is not valid; look for a line break in it") from None
        except exceptions.HTTPError as error:
            stalled = isinstance(error, exceptions.ReadTimeoutError)
            cause = "the server stalled, and the read timed out" if stalled else redact_text(str(error))
            kind = FetchError if "CERTIFICATE_VERIFY_FAILED" in cause else TransientError
            raise kind(f"cannot fetch {self.name}: {cause}") from None
        finally:
            _requesting.reset(token)


def same_site(first: str, second: str) -> bool:
    """Whether credentials that are meant for one URL may be sent to the other."""
    try:
        a, b = parse_url(first), parse_url(second)
    except ValueError:
        return False
    a_port, b_port = (None if url.port == _PORTS.get(url.scheme or "") else url.port for url in (a, b))
    return (a.host, a_port) == (b.host, b_port) and a.scheme in (b.scheme, "https")


def _on_hub(url: str) -> bool:
    return same_site(url, os.environ.get("HF_ENDPOINT") or "https://huggingface.co")


def status_error(message: str, status: int, headers: Mapping[str, str], hub: bool) -> FetchError:
    """The error for an HTTP status: a transient one, with the wait that the server asked for, or one with advice."""
    if status not in _TRANSIENT:
        said = f" ({headers['X-Error-Message']})" if hub and "X-Error-Message" in headers else ""
        locked = hub and (status in (401, 403) or headers.get("X-Error-Code") == "RepoNotFound")
        return FetchError(message + said + (_HUB_HINT if locked else _HINTS.get(status, "")))
    error = TransientError(message)
    if wait := headers.get("Retry-After", "").strip():
        with suppress(ValueError, OverflowError):
            error.wait = mktime_tz(date) - time.time() if (date := parsedate_tz(wait)) else float(wait)
    elif status == 429 and (reset := _RATE_LIMIT.search(headers.get("RateLimit", ""))):
        error.wait = float(reset[1])
    return error


def _validator(headers: Mapping[str, str]) -> str | None:
    """What RFC 9110 calls a strong validator: an ETag without `W/`, or else a time that is safely in the past."""
    if tag := headers.get("ETag"):
        return None if tag.startswith("W/") else tag
    modified, sent = (parsedate_tz(headers.get(name, "")) for name in ("Last-Modified", "Date"))
    with suppress(ValueError, OverflowError):
        if modified and sent and mktime_tz(sent) - mktime_tz(modified) >= _SETTLED_SECONDS:
            return headers["Last-Modified"]
    return None


def _extent(response: BaseHTTPResponse) -> tuple[int, Version]:
    """Where the body starts within the file, and the file's version."""
    headers = response.headers
    start, size = "0", headers.get("Content-Length", "")
    if response.status in (206, 416):
        match = _RANGE.match(headers.get("Content-Range", ""))
        start, size = (match[1] or "0", match[2]) if match else ("0", "")
    tag = headers.get("ETag") or None
    return int(start), Version(int(size) if size.isdecimal() else None, tag, headers.get("Last-Modified"))


def _release(response: BaseHTTPResponse) -> None:
    """Keep the connection for the next request, unless some of the body is still to come."""
    if response.length_remaining == 0:
        response.drain_conn()
    else:
        response.close()
    response.release_conn()


def _proxy(target: Url) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(target.scheme or "") or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(target.netloc or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _trusting(bundle: str) -> ssl.SSLContext:
    """The system's certificates, and those in a file or folder."""
    context = create_urllib3_context()
    context.load_default_certs()
    try:
        context.load_verify_locations(*((None, bundle) if os.path.isdir(bundle) else (bundle,)))
    except OSError as error:
        warn(f"cannot read the certificates in {bundle} ({error}): correct REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE")
    return context


@functools.lru_cache(maxsize=8)
def _pools(proxy: str | None, bundle: str | None, process: int) -> urllib3.PoolManager:
    """Connections to reuse. Each process has its own, since a forked child must not talk on its parent's."""
    context = _trusting(bundle) if bundle else None
    if proxy is None:
        return urllib3.PoolManager(maxsize=16, ssl_context=context)
    url = parse_url(proxy)
    headers = urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth))
    return urllib3.ProxyManager(url._replace(auth=None).url, proxy_headers=headers, maxsize=16, ssl_context=context)


def _redact_record(record: logging.LogRecord) -> bool:
    if _requesting.get():
        record.msg, record.args = redact_text(record.getMessage()), None
    return True


for _logger in ("urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_logger).addFilter(_redact_record)
