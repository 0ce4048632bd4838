"""Files that go with images and share their stems: masks, depth maps and target images."""

from __future__ import annotations

import fnmatch
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Set
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pixelpipe.fields import did_you_mean
from pixelpipe.readers.options import few
from pixelpipe.sources.files.location import Location, locate
from pixelpipe.sources.files.matching import MISSING, SPLIT, Finder, first_shared, folded, stem
from pixelpipe.sources.files.tree import Tree

# Where a suffix may start: at `_mask` or `.jpg`, and at the `x4` of `0001x4`.
_BOUNDARY = re.compile(r"(?<=.)(?=[-_. ])|(?<=\d)(?=[^\W\d])|\Z", re.S)
_PREFERRED = ("labeltrainids", "labelids")  # of the several files that Cityscapes has for each image


@dataclass(frozen=True)
class Partners:
    """The files for one field of `paired=`."""

    field: str
    tree: Tree

    @staticmethod
    def find(field: str, given: str | os.PathLike[str], images: Location, extensions: Collection[str]) -> Partners:
        """`given` is a folder, in the working directory, among the images or beside them. It may end in a pattern."""
        folder, pattern = os.path.split(path := os.path.expanduser(given))
        folder, pattern = (folder, pattern) if "*" in pattern else (path, "")
        everything = _own_split(_folder(field, re.sub(r"(/\*+)+$", "", folder), images), images).tree()
        if pattern:
            matches = re.compile(fnmatch.translate(folded(pattern))).match
            tree = everything.where(bool(matches(folded(name.rpartition("/")[2]))) for name in everything.names)
        else:
            tree = everything.ending_in(extensions)
        if inner := _relative(tree.path, str(images)):
            tree = tree.where(not name.startswith(inner) for name in tree.names)
        elif inner == "" and not pattern:
            tree = _suffixed(field, tree)
        if not len(tree):
            has = f"; it has {everything.names.at(0)!r}" if len(everything) else ""
            raise FileNotFoundError(f"{tree.path} has no {pattern or 'image'} files for the field {field!r}{has}")
        return Partners(field, tree)

    def removed_from(self, images: Tree) -> Tree:
        """The images, less these files if they lie among them."""
        if (prefix := _relative(images.path, self.tree.path)) is None:
            return images
        own = {prefix + name for name in self.tree.names}
        return images.where(name not in own for name in images.names)

    def of(self, images: Tree) -> Tree:
        """The file for each image. One that is missing, or could be either of two, is an error."""
        names = list(images.names)
        stems = self._stems([folded(stem(name)) for name in names])
        wanted = [
            name[: name.rfind("/") + 1] + (stem(name) if folded(stem(name)) == own else own)
            for name, own in zip(names, stems, strict=True)
        ]
        finder = Finder(self.tree.names)
        rows = finder.find(wanted)
        if len(missing := np.flatnonzero(rows == MISSING)):
            name = wanted[missing[0]]
            raise FileNotFoundError(
                f"{len(missing):,} of the {len(names):,} images in {images.path} have no {self.field} in "
                f"{self.tree.path}, such as {names[missing[0]]!r}, which needs a file named {name!r} with any "
                f"extension; add it, or move the image away.{did_you_mean(name, self.tree.names)}"
            )
        for at in np.flatnonzero(rows < 0)[:1].tolist():
            choices = few(self.tree.names[np.array(finder.fits(wanted[at]))])
            raise ValueError(
                f"the {self.field} of {names[at]!r} could be any of {choices} "
                f"in {self.tree.path}; give the folder that has just one, or a pattern such as 'masks/*.png'"
            )
        if shared := first_shared(names, rows):
            first, second, row = shared
            raise ValueError(
                f"{first!r} and {second!r} would share the {self.field} {self.tree.names.at(row)!r}; "
                f"rename one, or give {self.tree.path} the same folders as the images"
            )
        return self.tree.take(rows)

    def _stems(self, images: list[str]) -> list[str]:
        """The stems that the images' partners should have, given the affixes that fit the most of them."""
        partners = {folded(stem(name)) for name in self.tree.names}
        if partners.issuperset(images):
            return images
        best, found = 0, images
        prefixes = [_common_prefix(side) for side in (images, partners)] if len(images) > 1 else ["", ""]
        for before, theirs in dict.fromkeys([("", ""), tuple(prefixes)]):
            for after in _common_suffixes(images):
                cores = [name[len(before) : len(name) - len(after)] for name in images]
                counts = _suffixes(set(cores), (name[len(theirs) :] for name in partners))
                # Digits tell one image from another, unless all the images end in the same ones, as nnU-Net's do.
                tied = [
                    suffix
                    for suffix, count in counts.items()
                    if count == max(counts.values()) > best
                    and (_is_word(after + suffix) or not after + suffix or (not suffix and len(images) > 1))
                    and (_is_word(suffix) or not suffix)
                ]
                if tied:
                    suffix = self._best_suffix(tied)
                    best, found = counts[suffix], [theirs + core + suffix for core in cores]
                if best == len(set(images)):
                    return found
        return found

    def _best_suffix(self, suffixes: list[str]) -> str:
        preferred = [suffix for ending in _PREFERRED for suffix in suffixes if suffix.endswith(ending)]
        if len(suffixes) > 1 and "" not in suffixes and not preferred:
            example = os.path.join(self.tree.path, f"*{min(suffixes)}.*")
            raise ValueError(
                f"{self.tree.path} has files that end in each of {few(sorted(suffixes))}; choose the {self.field} "
                f"with a pattern, such as {example!r}"
            )
        return "" if "" in suffixes else (preferred or suffixes)[0]


def _folder(field: str, path: str, images: Location) -> Location:
    if not path:
        return images
    near = [place for place in (images / path, images / ".." / path) if place.is_folder()]
    try:
        near.insert(0, locate(path).resolved())
    except (OSError, ValueError):
        if os.path.isabs(path):
            raise
    found = list({os.path.realpath(str(place)): place for place in near}.values())
    if not found:
        raise FileNotFoundError(
            f"the folder {path!r} of the field {field!r} is not in the working directory, in {images} or beside it."
            f"{did_you_mean(path, [*images.entries()[:1000], *(images / '..').entries()])}"
        )
    if len(found) > 1:
        raise ValueError(
            f"the folder {path!r} of the field {field!r} may be {found[0]} or {found[1]}: give its whole path"
        )
    return found[0]


def _own_split(partners: Location, images: Location) -> Location:
    """For `images/val`, the folder `masks` means `masks/val`, and never `masks/train`."""
    if (own := SPLIT.fullmatch(images.name)) is None or partners.holds(images):
        return partners
    splits = {name: match["kind"][:3].lower() for name in partners.entries() if (match := SPLIT.fullmatch(name))}
    same = [name for name, kind in splits.items() if kind == own["kind"][:3].lower()]
    if splits and not same:
        raise FileNotFoundError(f"{partners} has {few(list(splits))}, but no folder for the images in {images}")
    return partners / images.name if images.name in same else partners / same[0] if len(same) == 1 else partners


def _relative(outer: str, inner: str) -> str | None:
    """The path from one folder down to another, ending in a slash. It is None if the other is not in it."""
    top, path = Path(os.path.realpath(outer)), Path(os.path.realpath(inner))
    return "".join(f"{part}/" for part in path.relative_to(top).parts) if path.is_relative_to(top) else None


def _suffixed(field: str, tree: Tree) -> Tree:
    """Picks partners from among their images: the files whose stem is another file's, followed by a suffix."""
    stems = {folded(stem(name)) for name in tree.names}
    counts = Counter({suffix: count for suffix, count in _suffixes(stems, stems).items() if _is_word(suffix)})
    if [count for _, count in counts.most_common(1)] != [len(stems) / 2]:
        raise ValueError(
            f"the {field} files lie among the images in {tree.path}: tell them apart with a pattern, such as "
            f"paired={{{field!r}: '*_mask.png'}}"
        )
    return tree.where(folded(stem(name)).endswith(counts.most_common(1)[0][0]) for name in tree.names)


def _suffixes(cores: Set[str], stems: Iterable[str]) -> Counter[str]:
    """How many of the stems are one of the cores and then each suffix."""
    return Counter(name[at:] for name in stems for at in _boundaries(name) if name[:at] in cores)


def _boundaries(name: str) -> Iterator[int]:
    return (match.start() for match in _BOUNDARY.finditer(name))


def _common_suffixes(stems: list[str]) -> list[str]:
    """Shortest first, starting with none."""
    shared = len(_shared_start([name[::-1] for name in stems]))
    return [stems[0][at:] for at in _boundaries(stems[0]) if len(stems[0]) - at <= shared][::-1]


def _common_prefix(stems: Collection[str]) -> str:
    return re.split(r"\d", _shared_start(stems))[0]


def _shared_start(texts: Collection[str]) -> str:
    first, last = min(texts), max(texts)
    return first[: next((at for at, letter in enumerate(first) if letter != last[at]), None)]


def _is_word(text: str) -> bool:
    return any(map(str.isalpha, text))
