"""Says what a file really is, when it is not what its reader expected."""

import re

_HTML = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|head|body)", re.IGNORECASE)
_TITLE = re.compile(rb"<title>\s*([^<]{1,200})", re.IGNORECASE)


def describe_content(head: bytes) -> str | None:
    """A clause for an error, if these first bytes are of something that often lies in place of a dataset's file."""
    if not head:
        return "the file is empty"
    if head.lstrip().startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; run `git lfs pull`"
    if head.startswith(b"\x28\xb5\x2f\xfd"):
        return "it is compressed with Zstandard; unpack it first, with `zstd -d`"
    page = describe_page(head)
    return page and f"it is {page}"


def describe_page(head: bytes) -> str | None:
    """Such as "an HTML page titled 'Sign in'", if these are the first bytes of one."""
    if not _HTML.match(head):
        return None
    title = _TITLE.search(head)
    titled = f" titled {title[1].decode(errors='replace').strip()!r}" if title else ""
    return f"an HTML page{titled} (a login, quota or error web page?)"
