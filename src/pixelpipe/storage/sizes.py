"""Sizes as people write them."""

from __future__ import annotations

import re

_SIZE = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e\+?\d{1,2})?)\s*(?:([kmgtp])(i?))?b?\s*", re.IGNORECASE)


def parse_size(size: float | str, what: str) -> int:
    """Bytes, from a number or text: "200GB" counts in thousands and "200GiB" in 1024s. `what` is for the error."""
    match = _SIZE.fullmatch(str(size).replace("_", ""))
    if match:
        power = "kmgtp".index(match[2].lower()) + 1 if match[2] else 0
        if count := round(float(match[1]) * (1024 if match[3] else 1000) ** power):
            return int(count)
    raise ValueError(f'{what} is {size!r}: give a positive number of bytes, or a size such as "200GB"')
