"""Decoding every sample of a source, and adding up what is found."""

from __future__ import annotations

import ast
import contextlib
import hashlib
import logging
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray

import pixelpipe as pp
from pixelpipe.image.decode import DecodeOptions, decode_pil
from pixelpipe.image.errors import name_of
from pixelpipe.image.fallback import Opened
from pixelpipe.storage.progress import progress


@dataclass(frozen=True)
class Facts:
    """What is kept of a decoded image."""

    digest: bytes
    kind: str
    size: tuple[int, int]  # width, height
    histogram: NDArray[np.int64]  # C×256


def examine_file(file: IO[bytes]) -> Facts:
    """A decoder. Pillow reads the whole file, so it also finds damage that lies outside a crop."""
    data = file.read()
    image, stored = decode_pil(file, DecodeOptions()), Opened(data, name_of(file), None, False).image
    histogram = np.reshape(image.histogram(), (3, 256))
    return Facts(hashlib.sha256(data).digest()[:16], f"{stored.format} {stored.mode}", image.size, histogram)


def _examine_pixels(image: torch.Tensor) -> Facts:
    pixels = np.ascontiguousarray(image.numpy())
    histogram = np.stack([np.bincount(plane.ravel(), minlength=256) for plane in pixels])
    kind = "array " + {1: "L", 3: "RGB"}.get(len(pixels), str(len(pixels)))
    return Facts(hashlib.sha256(pixels.data).digest()[:16], kind, (pixels.shape[2], pixels.shape[1]), histogram)


def _summarise(sample: Mapping[str, Any]) -> dict[str, Any]:
    if (image := sample.get("image")) is None:
        raise ValueError(f"it has no image, only {[field for field in sample if not field.startswith('__')]}")
    labels = sample.get("labels", sample.get("label", []))
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    return {
        "__key__": str(sample["__key__"]),
        "facts": image if isinstance(image, Facts) else _examine_pixels(image),
        "classes": tuple(labels) if "labels" in sample else (labels,) if isinstance(labels, int | str) else (),
    }


@contextlib.contextmanager
def _bad_samples() -> Iterator[list[dict[str, str]]]:
    """Collects what a Loader logs of the samples that it skips."""
    bad: list[dict[str, str]] = []

    def collect(record: logging.LogRecord) -> bool:
        if not (str(record.msg).startswith("bad sample") and isinstance(record.args, tuple)):
            return True
        name = str(record.args[0])
        with contextlib.suppress(ValueError, SyntaxError):
            name = str(ast.literal_eval(name))
        bad.append({"key": name, "error": str(record.args[-1])})
        return False

    logger = logging.getLogger("pixelpipe")
    logger.addFilter(collect)
    try:
        yield bad
    finally:
        logger.removeFilter(collect)


class _Totals:
    def __init__(self) -> None:
        self.first: dict[bytes, tuple[str, Any]] = {}
        self.copies: dict[bytes, list[tuple[str, Any]]] = {}
        self.kinds: Counter[str] = Counter()
        self.sizes: Counter[tuple[int, int]] = Counter()
        self.classes: Counter[Any] = Counter()
        self.histogram = np.zeros((1, 256), np.int64)

    def add(self, key: str, facts: Facts, classes: tuple[Any, ...]) -> None:
        if facts.digest in self.first:
            self.copies.setdefault(facts.digest, [self.first[facts.digest]]).append((key, classes))
        else:
            self.first[facts.digest] = key, classes
        self.kinds[facts.kind] += 1
        self.sizes[facts.size] += 1
        self.classes.update(classes)
        self.histogram = self.histogram + facts.histogram

    def spread(self, axis: int) -> dict[str, int]:
        lengths = np.repeat([size[axis] for size in self.sizes], list(self.sizes.values()))
        return dict(
            zip(("min", "median", "max"), np.percentile(lengths, [0, 50, 100], method="lower").tolist(), strict=True)
        )

    def balance(self, categories: Sequence[str]) -> dict[str, int]:
        """Names that two classes share, as ImageNet's two cranes do, get their label after them."""
        if not self.classes:
            return {}
        uses, named = Counter(categories), dict(enumerate(categories))
        counts = {
            name if uses[name] == 1 else f"{name} ({label})": self.classes[label] for label, name in named.items()
        }
        others = sorted(
            (label for label in self.classes if label not in named), key=lambda label: (type(label) is str, label)
        )
        return counts | {str(label): self.classes[label] for label in others}

    def moments(self) -> dict[str, list[float]]:
        levels, shares = np.arange(256) / 255, self.histogram / self.histogram.sum(axis=1, keepdims=True)
        mean = shares @ levels
        return {"mean": mean.tolist(), "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)).tolist()}


def survey(pipe: pp.Pipe, workers: int | None) -> dict[str, Any]:
    """The report of `pixelpipe check`, for a pipe whose decoder is `examine_file`."""
    options: dict[str, Any] = {"on_error": "skip", "max_errors": sys.maxsize, "rank": 0, "world_size": 1}
    loader = pp.Loader(pipe.map(_summarise), 32, num_workers=workers, collate_fn=list, **options)
    totals, good = _Totals(), 0
    with _bad_samples() as bad, progress("Checking", len(pipe) if pipe._indexed else None) as advance:
        done = 0
        try:
            for batch in loader:
                for sample in batch:
                    totals.add(sample["__key__"], sample["facts"], sample["classes"])
                good += len(batch)
                advance(good + len(bad) - done)
                done = good + len(bad)
        except RuntimeError:
            if good or not bad:  # otherwise the Loader is saying that every sample is bad, which the report does too
                raise
    return {
        "samples": good + len(bad),
        "bad": bad,
        "duplicates": [
            {"keys": [key for key, _ in group], "same_label": len({classes for _, classes in group}) == 1}
            for group in totals.copies.values()
        ],
        "formats": dict(totals.kinds.most_common()),
        "width": totals.spread(0) if good else None,
        "height": totals.spread(1) if good else None,
        "classes": totals.balance(pipe.categories or ()),
        **(totals.moments() if good else {"mean": None, "std": None}),
    }
