"""Where the images, labels and class names of a YOLO dataset are, whatever its configuration says."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pixelpipe.formats.text import lines
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.readers.options import closest
from pixelpipe.readers.yolo.config import SPLITS, YoloConfig, read_config
from pixelpipe.sources.files.location import Location, locate
from pixelpipe.sources.files.matching import SPLIT, annotated_rows, folded
from pixelpipe.sources.files.tree import Tree, path_parts
from pixelpipe.storage.terminal import warn
from pixelpipe.types import Ints

_CONFIGS = (".yaml", ".yml", ".data")
_IMAGE_FOLDER = re.compile(r"(.*/)(?:jpeg)?images(/.*)", re.I | re.S)
_NAME_FILES = ("classes.txt", "labels.txt", "_darknet.labels")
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
        return YoloSplit(
            images, labels, rows, list(_doubts(images, labels, rows, all(map(Location.is_folder, places))))
        )

    def names(self, split: YoloSplit) -> list[str] | None:
        """The classes, from the configuration or from a file that lists them."""
        if isinstance(given := self.config.names, list):
            return given
        found = [place for place in self._candidates(given) if place.is_file()] if given else []
        for folder in (self.base, self.base / "labels", self.base / split.labels.path, *self._above()):
            entries = folder.entries() if not found and folder.is_folder() else []
            found += [folder / name for name in entries if name.lower() in _NAME_FILES or name.endswith(".names")]
        found += [self.base / split.labels.path / name for name in split.labels.names if name.endswith("/classes.txt")]
        if given and not found:
            warn(f"{self.base} has no file {given!r}, so its classes have no names; give categories=", stacklevel=3)
        return lines(found[0].read(), str(found[0])) if found else None

    def _above(self) -> list[Location]:
        """The folders above one such as `train/images`, of which one may be the dataset's own."""
        above: list[Location] = []
        folder = self.base
        while len(above) < 2 and (SPLIT.fullmatch(folder.name) or folder.name.lower() == "images"):
            above.append(folder := folder / "..")
        return above

    def _config_above(self) -> YoloConfig:
        return replace(next(filter(None, map(_config_in, self._above())), YoloConfig()), path="", splits={})

    def _places(self, split: str | None) -> list[Location]:
        """The folders of a split's images, or the files that list them."""
        usual = {name: place for name in SPLITS.values() if (place := self._usual_place(name))}
        known = list(dict.fromkeys([*self.config.splits, *usual]))
        if split is None and not known:
            return [self.base]
        name = SPLITS.get(split.lower(), split) if split is not None else known[0] if len(known) == 1 else "train"
        places = []
        for written in self.config.splits.get(name, ()):
            found = (one for one in self._candidates(written) if one.is_folder() or one.is_file())
            if (place := next(found, usual.get(name) if len(self.config.splits[name]) == 1 else None)) is None:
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

    def _candidates(self, written: str) -> Iterator[Location]:
        """Where a path in the configuration may lead, the best first. Exports keep the paths of the machine that made
        them, so its last parts are tried under the dataset's folder, as long as they still say which split it is."""
        parts = [part for part in path_parts(f"{self.config.path}/{written}") if part != ".."]
        own = range(len(parts) - len([part for part in path_parts(written) if part != ".."]), len(parts))
        last = max((at for at in own if SPLIT.fullmatch(parts[at])), default=len(parts) - 1)
        tails = [self.base / "/".join(parts[start:]) for start in range(last + 1)]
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
        return tree.take(annotated_rows(wanted, tree.names, f"{root}, for {file.name},"))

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


def _doubts(images: Tree, labels: Tree, rows: Ints, whole_folders: bool) -> Iterator[str]:
    yield from images.doubts
    uses = np.bincount(rows[rows >= 0], minlength=len(labels))
    spare = [name for name in labels.names[np.flatnonzero(uses == 0)] if not _NOT_LABELS.fullmatch(name)]
    if not uses.any():
        yield (
            f"none of the {len(images):,} images in {images.path} has a label file, so none has objects; the labels of "
            "images/a.jpg go in labels/a.txt, or beside it"
        )
    elif spare and whole_folders:
        yield (
            f"{len(spare):,} label file(s) in {labels.path} have no image, such as {spare[0]}, so their objects are "
            "left out; give each the name of its image"
        )
    for row in np.flatnonzero(uses > 1).tolist():
        if len(names := sorted(set(images.names[np.flatnonzero(rows == row)]))) > 1:
            yield f"{names[0]} and {names[1]} in {images.path} share one label file; if they differ, rename one"
        break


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
