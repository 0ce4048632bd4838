"""Tells a name's protocol, and takes the credentials out of it."""

from __future__ import annotations

import re

COMMAND = "pipe:"

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
# On the web a user alone may be a token. Elsewhere it is part of the address, as in abfss://container@account.
_USER = re.compile(r"(?:(?<=http://)|(?<=https://))[^/?#\s]*@|(?<=://)[^/?#:\s]*:[^/?#\s]*@", re.IGNORECASE)
_PASSWORD = re.compile(r"(://[^/?#:\s]*):[^/?#\s]*@")
_QUERY = re.compile(r"\?([^\s'\"#]*)")
# What presigning adds on S3, Google Cloud Storage, CloudFront and Azure.
_SIGNS = re.compile(r"(?:^|&)(?:(?:x-amz-|x-goog-)?signature|sig)=", re.IGNORECASE)
_SIGNATURE = re.compile(
    r"(?:x-amz-[^=]*|x-goog-[^=]*|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id"
    r"|sig|s[vetprsi]|spr|srt|sip|sdd|ses|sk[a-z]+|s[aucd]o?id)=",
    re.IGNORECASE,
)
_SECRET_WORD = r"[\w-]{0,40}(?:token|secret|passw|pwd|credential|signature|auth|key|cookie|session|jwt)[\w-]{0,40}"
_SECRET_PARAMETER = re.compile(rf"((?:^|&){_SECRET_WORD}=)[^&]*", re.IGNORECASE)
_SECRET_HEADER = re.compile(rf"(\b{_SECRET_WORD}:(?!//)\s*)[^'\"\n]+", re.IGNORECASE)
_SECRET_ARGUMENT = re.compile(
    rf"((?<![^\s:])(?:(?:-u|--user|--{_SECRET_WORD})[= ]\s*|{_SECRET_WORD}=|bearer\s+))"
    r"(?:'[^']*'|\"[^\"]*\"|[^\s'\"]+)",
    re.IGNORECASE,
)


class SecretName(str):
    """A name with credentials. Its `repr`, which errors and logs use, leaves them out."""

    __slots__ = ()

    def __repr__(self) -> str:
        return repr(redact(self))


class UntrustedName(SecretName):
    """A name that came from data and not from the user's code, so it is never a command."""

    __slots__ = ()


class OffsiteUrl(UntrustedName):
    """A URL that a remote index gave on a site other than its own, so the user's headers are not sent to it."""

    __slots__ = ()


def scheme(name: str) -> str:
    """The protocol in lower case: "pipe" for a command, "file" for a `file:` URL, and "" for a path."""
    if name.startswith(COMMAND):
        return "pipe"
    if name.startswith("file:"):
        return "file"
    match = _SCHEME.match(name.rpartition("::")[2]) or _SCHEME.match(name)
    return match[1].lower() if match else ""


def identity(name: str) -> str:
    """What stays the same when a URL is signed again. It may hold other secrets, so only its hash is stored."""
    return _QUERY.sub(_unsigned, _PASSWORD.sub(r"\1@", name)) if "://" in name else str(name)


def redact(name: str) -> str:
    """A name as it may be shown: without user, password, signature or tokens."""
    if name.startswith(COMMAND):
        return COMMAND + redact_text(name[len(COMMAND) :])
    return _redact_urls(name) if "://" in name else str(name)


def redact_text(text: str) -> str:
    """A command, or another program's message, as it may be shown."""
    return _SECRET_ARGUMENT.sub(r"\1***", _SECRET_HEADER.sub(r"\1***", _redact_urls(text)))


def guarded(name: str) -> str:
    """An equal string that is safe to `repr`."""
    return name if type(name) is not str or redact(name) == name else SecretName(name)


def base_name(name: str) -> str:
    """The last part of a path or URL, without the query."""
    return (name.partition("?")[0] if "://" in name else name).rpartition("/")[2]


def _unsigned(query: re.Match[str]) -> str:
    if not _SIGNS.search(query[1]):
        return query[0]
    kept = "&".join(part for part in query[1].split("&") if not _SIGNATURE.match(part))
    return f"?{kept}" if kept else ""


def _redact_urls(text: str) -> str:
    unsigned = _QUERY.sub(_unsigned, _USER.sub("", text))
    return _QUERY.sub(lambda query: "?" + _SECRET_PARAMETER.sub(r"\1***", query[1]), unsigned)
