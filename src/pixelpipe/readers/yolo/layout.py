"""Where the images, labels and class names of a YOLO dataset are, whatever its configuration says."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from pixelpipe.formats.problems import refuse
from pixelpipe.formats.text import lines
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.readers.options import closest
from pixelpipe.readers.yolo.config import SPLITS, YoloConfig, read_config
from pixelpipe.sources.files.location import Location, locate
from pixelpipe.sources.files.matching import SPLIT, annotated_rows, folded, stem
from pixelpipe.sources.files.tree import Tree, path_parts
from pixelpipe.types import Ints

_CONFIGS = (".yaml", ".yml", ".data")
_IMAGE_FOLDER = re.compile(r"(.*/)(?:jpeg)?images(/.*)", re.I | re.S)
_PROBED = 8  # folders with no labels, and images in each, for which label files are looked for elsewhere
_ROW = re.compile(rb"\W*\d+([ \t]+[-\d.e]+){4}")
_NOT_LABELS = re.compile(rf"(.*/)?(classes|labels|readme.*|{'|'.join(SPLITS)})\.txt", re.I | re.S)


@dataclass(frozen=True)
class YoloSplit:
    """One split's files. Image i has the label file `rows[i]` of `labels`, or none if that is -1."""

    images: Tree
    labels: Tree
    rows: Ints
    doubts: list[str]


class YoloLayout:
    """A dataset's folder, and its configuration. Only a file that the user has named can lead out of that folder."""

    def __init__(self, path: str) -> None:
        self._named = path.lower().endswith(_CONFIGS) and not os.path.isdir(os.path.expanduser(path))
        if self._named:
            self.base = locate(os.path.dirname(path) or ".").resolved()
            if not (file := self.base / os.path.basename(path)).is_file():
                raise FileNotFoundError(f"there is no file {file}")
            self.config = read_config(file.read(), path)
            return
        self.base = _unwrapped(locate(path).resolved())
        self.config = _config_in(self.base) or _config_in(self.base / "data") or self._config_above()

    def split(self, split: str | None) -> YoloSplit:
        places = self._places(split)
        trees = [place.tree() if place.is_folder() else self._listed_images(place) for place in places]
        images = Tree.joined([tree.ending_in(IMAGE_EXTENSIONS) for tree in trees])
        if not len(images):
            raise FileNotFoundError(f"{places[0]} holds no images")
        labels = Tree.joined([tree.ending_in(["txt"]) for tree in self._label_trees(images)])
        rows = _label_rows(images, labels)
        doubts = [*images.doubts, *_check_pairing(images, labels, rows, all(map(Location.is_folder, places)))]
        if (misplaced := self._misplaced_label(images, rows)) is not None:
            refuse(f"{misplaced} is not read as a label file, as its folder is not called `labels`: rename that")
        elif (rows < 0).all():
            absent = f"none of the {len(images):,} images in {images.path} has a label file"
            if not any(SPLITS.get(name.lower()) == "test" for name in (split or "", *images.path.split("/")[-2:])):
                refuse(f"{absent}: those of images/a.jpg go in labels/a.txt, or beside it. pp.folder needs none")
            doubts.append(f"{absent}, so none has objects")  # a test set's are often kept secret
        return YoloSplit(images, labels, rows, doubts)

    def _misplaced_label(self, images: Tree, rows: Ints) -> Location | None:
        """For a folder of images that have no labels, a text file of theirs in another folder beside `images`."""
        if (rows >= 0).all():
            return None
        folders = [name.rpartition("/")[0] for name in images.names]
        labelled = {folders[row] for row in np.flatnonzero(rows >= 0).tolist()}
        for folder in [folder for folder in dict.fromkeys(folders) if folder not in labelled][:_PROBED]:
            first = folders.index(folder)
            for name in images.names.between(first, first + _PROBED):
                match = _IMAGE_FOLDER.fullmatch(f"{images.path}/{name}".rpartition(".")[0])
                if match and name.rpartition("/")[0] == folder:
                    others = (self.base / match[1]).subfolders()[:100]
                    files = [self.base / f"{match[1]}{other}{match[2]}.txt" for other in others]
                    if found := [file for file in files if file.is_file() and _ROW.match(file.read(200))]:
                        return found[0]
        return None

    def above(self) -> list[Location]:
        """The folders above one such as `train/images`, of which one may be the dataset's own."""
        above: list[Location] = []
        folder = self.base
        while len(above) < 2 and (SPLIT.fullmatch(folder.name) or folder.name.lower() == "images"):
            above.append(folder := folder / "..")
        return above

    def _config_above(self) -> YoloConfig:
        return replace(next(filter(None, map(_config_in, self.above())), YoloConfig()), path="", splits={})

    def _places(self, split: str | None) -> list[Location]:
        """The folders of a split's images, or the files that list them."""
        usual = {name: place for name in SPLITS.values() if (place := self._usual_place(name))}
        known = list(dict.fromkeys([*self.config.splits, *usual]))
        if split is None and not known:
            return [self.base]
        name = SPLITS.get(split.lower(), split) if split is not None else known[0] if len(known) == 1 else "train"
        places = []
        for written in self.config.splits.get(name, ()):
            found = (one for one in self.candidates(written) if one.is_folder() or one.is_file())
            place = next(found, None)
            if place is None and len(self.config.splits[name]) == 1 and self._only_names(name, written):
                place = usual.get(name)
            if place is None:
                fix = "" if self._named else ", or give pp.yolo that file itself if they lie elsewhere"
                raise FileNotFoundError(
                    f"the {name} images, {written!r}, are not in {self.base}: correct its configuration{fix}"
                )
            places.append(place)
        if not places and (place := usual.get(name) or (self._usual_place(name) if "/" not in name else None)):
            places.append(place)
        if not places:
            hint = closest(name, known) if known else "Leave split= out, and use .split() on the pipe."
            raise FileNotFoundError(f"{self.base} has no split {name!r}. {hint}")
        return [place / "images" if (place / "images").is_folder() else place for place in places]

    def _usual_place(self, split: str) -> Location | None:
        for name in [name for name, meant in SPLITS.items() if meant == split] or [split]:
            for folder in (f"images/{name}", name, f"obj_{name}_data"):
                if (self.base / folder).is_folder():
                    return self.base / folder
        listed = (self.base / f"{name}.txt" for name, meant in SPLITS.items() if meant == split)
        return next(filter(Location.is_file, listed), None)

    def _only_names(self, split: str, written: str) -> bool:
        """Whether a path says nothing but which split it is, as `val/images` does for a folder called `valid`."""
        tails = ([part for part in tail if part.lower() != "images"] for tail in self._tails(written))
        return any(len(tail) == 1 and SPLITS.get(tail[0].lower()) == split for tail in tails)

    def _tails(self, written: str) -> Iterator[list[str]]:
        """A path without its first folders, since exports keep those of the machine that made them.

        A folder stays if it says which split this is, is in the dataset, or tells this path from another split's.
        """
        own = _folders(written)
        parts = [*_folders(self.config.path), *own]
        start = len(parts) - len(own)
        alike = [path for paths in self.config.splits.values() for path in paths if _anchor(path) == _anchor(written)]
        columns = zip(own, *map(_folders, alike if written in alike else ()), strict=False)
        shared = len(list(takewhile(lambda names: len(set(names)) == 1, columns)))
        last = max((at for at in range(len(own)) if SPLIT.fullmatch(own[at])), default=len(own) - 1)
        if not _anchor(written) and own and (self.base / own[0]).is_folder() and own[0] not in ("data", self.base.name):
            shared = 0
        for cut in range(start + last + 1):
            if cut <= start + shared or parts[cut - 1] == self.base.name:
                yield parts[cut:]

    def candidates(self, written: str) -> Iterator[Location]:
        """Where a path in the configuration may lead, the best first."""
        tails = [self.base / "/".join(tail) for tail in self._tails(written)]
        whole = os.path.join(os.path.expanduser(self.config.path), os.path.expanduser(written))
        as_written = [self.base / whole, self.base / "datasets" / whole]
        places = as_written + tails
        if whole.startswith("../") and not self.config.path:  # Roboflow writes ../train/images for a folder beside it
            places = tails[:1] + places
        if self._named and self.base.archive is None:
            return iter([*places, Location(os.path.abspath(whole)), self.base / ".." / whole])
        return filter(self.base.holds, places)

    def _listed_images(self, file: Location) -> Tree:
        wanted = [posixpath.normpath(line.replace("\\", "/")) for line in lines(file.read(), str(file))]
        root = self.base if self.base.holds(file) else file / ".."
        if self._named and self.base.archive is None and wanted:
            paths = [str(file / ".." / name) for name in wanted]
            if os.path.isfile(paths[0]):  # they are where it says, which may be anywhere
                root = Location(os.path.commonpath([os.path.dirname(path) for path in paths]))
                wanted = [path[len(str(root)) :].lstrip("/") for path in paths]
        tree = root.tree().ending_in(IMAGE_EXTENSIONS)
        rows = annotated_rows(wanted, tree.names, f"{root}, for {file.name},")
        return tree.take(rows[rows >= 0])

    def _label_trees(self, images: Tree) -> list[Tree]:
        """The trees that may hold label files: the images' folders, and those that have `labels` for `images`."""
        folders = {posixpath.dirname(f"{images.path}/{name}") for name in images.names}
        folders |= {swapped.rstrip("/") for folder in folders for swapped in _label_paths(f"{folder}/")}
        outer = [self.base / folder for folder in sorted(folders) if folders.isdisjoint(_parents(folder))]
        found = {os.path.realpath(str(place)): place for place in outer if place.is_folder()}
        distinct = [place for place in found.values() if place.name != "Labels" or "Labels" in (place / "..").entries()]
        return [place.tree() for place in distinct if (place.archive is None) == (images.archive is None)]


def is_yolo(path: str) -> bool:
    """Whether a path is a configuration, or a folder or archive that has one, or has `labels/*.txt` beside images."""
    if path.lower().endswith(_CONFIGS):
        return True
    base = _unwrapped(locate(path).resolved())
    if any(name.lower() in ("data.yaml", "dataset.yaml", "obj.data") for name in base.entries()):
        return True
    for folder in (base, *(base / split for split in SPLITS)):
        if (folder / "images").is_folder() and (labels := folder / "labels").is_folder():
            inner = [labels, *(labels / split for split in SPLITS if (labels / split).is_folder())]
            return any(name.endswith(".txt") for one in inner for name in one.entries())
    return False


def _folders(path: str) -> list[str]:
    return [part for part in path_parts(path) if part != ".."]


def _anchor(path: str) -> str:
    """The root, `~`, `../` or drive that a path starts with. It is empty for a path inside the dataset."""
    match = re.match(r"/|~|\.\./|\w:", path)
    return match[0] if match else ""


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _label_paths(path: str) -> list[str]:
    """The path with `labels` in place of `images`, in each of its spellings."""
    match = _IMAGE_FOLDER.fullmatch(path)
    return [f"{match[1]}{name}{match[2]}" for name in ("labels", "Labels")] if match else []


def _label_rows(images: Tree, labels: Tree) -> Ints:
    paths = [os.path.join(labels.path, name[: -len(".txt")]) for name in labels.names]
    known = {folded(path): row for row, path in enumerate(paths)} | {path: row for row, path in enumerate(paths)}

    def find(path: str) -> int:
        stem = path.rpartition(".")[0]
        for form in (*_label_paths(stem)[:1], stem, *_label_paths(path)[:1]):
            if (row := known.get(form)) is not None or (row := known.get(folded(form))) is not None:
                return row
        return -1

    return np.array([find(f"{images.path}/{name}") for name in images.names], np.int64)


def _check_pairing(images: Tree, labels: Tree, rows: Ints, whole_folders: bool) -> Iterator[str]:
    """Refuses label files that have lost their images or have two, and yields a doubt about those that are spare."""
    uses = np.bincount(rows[rows >= 0], minlength=len(labels))
    spare = [name for name in labels.names[np.flatnonzero(uses == 0)] if not _NOT_LABELS.fullmatch(name)]
    if spare and whole_folders and uses.any():
        bare, stems = images.names[np.flatnonzero(rows < 0)], set(map(stem, spare))
        twins = [name for name in bare if stem(name) in stems]
        what = f"{len(spare):,} label file(s) in {labels.path} have no image, such as {spare[0]}"
        if twins or min(len(spare), len(bare)) > np.count_nonzero(uses):
            refuse(
                f"{what}, and {len(bare):,} image(s) have none, such as {(twins or bare)[0]}: give each label file "
                "the name and the subfolder of its image, or remove it"
            )
        else:
            yield f"{what}, so they are left out"
    for row in np.flatnonzero(uses > 1)[:_PROBED].tolist():
        if len(names := sorted(set(images.names[np.flatnonzero(rows == row)]))) > 1:
            refuse(f"{names[0]} and {names[1]} in {images.path} share one label file: rename or remove one of them")


def _unwrapped(folder: Location) -> Location:
    """Inside the folders that hold nothing but another one."""
    while len(entries := folder.entries()) == 1 and (inner := folder / entries[0]).is_folder():
        if entries[0].lower() in (*SPLITS, "images") or os.path.islink(str(inner)):
            break
        folder = inner
    return folder


def _config_in(folder: Location) -> YoloConfig | None:
    names = [name for name in (folder.entries() if folder.is_folder() else ()) if name.lower().endswith(_CONFIGS)]
    names = [name for name in names if name.lower() in ("data.yaml", "obj.data")][:1] or names
    configs = {name: read_config((folder / name).read(), str(folder / name)) for name in names}
    configs = {name: config for name, config in configs.items() if config.splits or config.names}
    if len(configs) > 1:
        raise ValueError(f"{folder} has several configurations ({', '.join(configs)}): give pp.yolo one of them")
    return next(iter(configs.values()), None)
