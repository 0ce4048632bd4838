"""Telling when two names are one name, written in two ways."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence

from pixelpipe.formats.problems import refuse

UNNAMED = "N/A"  # among class names, a label that no class has
# ImageNet has two classes of each name: a bird and a machine, a dog and a sweater, tights and a swimsuit.
_HOMONYMS = ("crane", "cardigan", "maillot")
_FEWEST_OF_IMAGENET = 90  # classes; the usual subsets have 100 or 200
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[-_](?=[^\W\d_]{2})")


def composed(text: str) -> str:
    """macOS stores é as e and an accent, and a keyboard types it as one character."""
    return unicodedata.normalize("NFC", text)


def normalised(name: str) -> str:
    """A name with its case, spacing and stray punctuation evened out: `Hot_dog.` becomes `hot dog`."""
    text = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    if not text.replace(" ", "").isalnum():
        text = _BETWEEN_WORDS.sub(" ", "".join(filter(str.isprintable, text))).rstrip(".,;").strip('"')
    return text or name


def spelled_twice(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The pairs of names that have one `normalised` form, other than ImageNet's own."""
    seen: dict[str, str] = {}
    homonyms = []
    for name in names:
        if (form := normalised(name)) not in seen:
            seen[form] = name
        elif form in _HOMONYMS:
            homonyms.append((seen[form], name))
        else:
            yield seen[form], name
    if len(seen) < _FEWEST_OF_IMAGENET:
        yield from homonyms


def check_spelling(names: Iterable[str], where: str, fix: str = "") -> None:
    """Refuses two classes that may be one. Single characters, such as the letters `a` and `A`, are never one."""
    fix = fix or "list the classes in categories=, with one of these to merge them, or with both to keep them apart"
    for one, other in spelled_twice(name for name in names if name != UNNAMED):
        if len(one) > 1 or len(other) > 1 or one == other:
            refuse(f"{where} has the classes {one!r} and {other!r}, which may be one class spelled twice: {fix}")


def labels_by_name(names: Collection[str], categories: Sequence[str]) -> dict[str, int]:
    """The label of each of a set's class names in `categories`. Names that it lacks are left out.

    If the set has both `cat` and `Cat`, and `categories` has only one of them, both get that label.
    """
    places = {composed(name): label for label, name in enumerate(categories)}
    labels = {name: places[composed(name)] for name in names if composed(name) in places}
    if len(labels) < len(names):
        by_form: dict[str, set[int]] = {}
        for name, label in labels.items():
            by_form.setdefault(normalised(name), set()).add(label)
        others = [name for name in names if name not in labels and len(name) > 1]
        labels |= {name: min(found) for name in others if len(found := by_form.get(normalised(name), set())) == 1}
    return labels
