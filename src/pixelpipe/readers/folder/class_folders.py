"""Labels from the folders that images are in."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

import numpy as np

from pixelpipe.fields import did_you_mean
from pixelpipe.formats.problems import refuse
from pixelpipe.formats.spelling import check_spelling, composed, labels_by_name, normalised
from pixelpipe.readers.folder.source import FolderContents
from pixelpipe.readers.options import few
from pixelpipe.readers.other_splits import check_shared_labels
from pixelpipe.sources.files.matching import SPLIT, stem
from pixelpipe.sources.files.tree import Tree

# Folders that are named for the sort of file in them, and not for what it shows.
_PICTURES = re.compile(
    r"(.+[-_ ])?((jpeg)?images?|imgs?|photos|pics|pictures|frames|data|inputs?|rgb|lr|leftimg8bit)\d*", re.I
)
_PARTNERS = re.compile(
    r"(.+[-_ ])?(masks?|labels?|ann(ot(ation)?)?s?|segmentation\w*|gt(fine)?|ground.?truths?|depths?|targets?|hr)", re.I
)


def class_folders(tree: Tree) -> list[str]:
    """The folders in the root that hold images, at any depth."""
    return list(dict.fromkeys(folder[0] for folder, rows in tree.folders.items() if folder and rows))


def looks_classified(tree: Tree) -> bool:
    """Whether every image is in one of several folders, which are not named as splits or sorts of file are."""
    names = class_folders(tree)
    plain = [name for name in names if not SPLIT.fullmatch(name) and not _PICTURES.fullmatch(name)]
    return len(plain) > 1 and not tree.folders.get(()) and not _splits(names, len(names))


def label_by_folder(
    tree: Tree, path: str, categories: list[str] | None, training: Mapping[str, list[str]], has_table: bool = False
) -> FolderContents:
    """A class for each folder in the root, or no labels if the images are all in the root itself.

    Without `categories`, labels are those of a `training` set, which has these classes, if it shares any.
    If the root `has_table` that may hold labels, a lone folder is doubted whatever it is called.
    """
    classes, filled = list(dict.fromkeys(folder[0] for folder in tree.folders if folder)), class_folders(tree)
    if not filled:
        if categories is not None:
            raise ValueError(
                f"categories= was given, but {path} has no class folders: give a table of labels with labels=, "
                "or leave categories= out"
            )
        return FolderContents(tree)
    label_of = labels_by_name(filled, categories or ())
    unknown = [name for name in filled if name not in label_of]
    if splits := _splits(unknown, len(filled)):
        raise ValueError(
            f"{path} holds {few(sorted(splits))}: splits of a dataset, not classes. Read one at a time, such as "
            f"{os.path.join(path, splits[0])!r}; if they really are classes, list them in categories="
        )
    doubts: list[str] = []
    if categories is None:
        _check_classes(tree, path, filled)
        categories, label_of = _numbered(path, classes, filled, training)
        doubts += _doubts(path, classes if categories is classes else filled, filled, has_table)
    elif unknown:
        raise ValueError(
            f"{path} has images in {few(unknown)}, which categories= lacks: add to the list, or rename or move the "
            f"folder.{did_you_mean(unknown[0], categories)}"
        )
    if loose := len(tree.folders.get((), ())):
        outside = f"{path} has {loose:,} image(s) outside its class folders, such as {tree.names.at(0)!r}"
        if 2 * loose > len(tree) and categories is classes:
            refuse(f"{outside}: labels=False reads every image, and categories= only those in the folders")
        doubts.append(f"{outside}, which are left out; labels=False reads every image, without labels")
    folders = {folder: rows for folder, rows in tree.folders.items() if folder and rows}
    labels = np.array([label_of[folder[0]] for folder in folders], np.int64).repeat(list(map(len, folders.values())))
    return FolderContents(tree.take(np.arange(loose, len(tree))), labels, categories, doubts=doubts)


def _splits(names: list[str], classes: int) -> list[str]:
    """The folders that look like train, val and test, training first. A class may be called `train`, among others."""
    kinds = {name: match["kind"].lower() for name in names if (match := SPLIT.fullmatch(name))}
    training = [name for name, kind in kinds.items() if kind.startswith("train")]
    beside_others = 0 < len(training) < len(kinds) and classes <= 2 * len(kinds) + 1
    if beside_others or (len(kinds) == classes and (classes == 1 or len(set(kinds.values())) > 1)):
        return list(dict.fromkeys([*training, *kinds]))
    return []


def _numbered(
    path: str, classes: list[str], filled: list[str], training: Mapping[str, list[str]]
) -> tuple[list[str], dict[str, int]]:
    """The categories, and the label of each folder. A set that shares no class with its training set has its own."""
    own = {name: label for label, name in enumerate(classes)}
    forms = set(map(normalised, filled))
    related = {where: names for where, names in training.items() if not forms.isdisjoint(map(normalised, names))}
    if not related or classes in related.values():
        return classes, own
    names = next(iter(related.values()))
    theirs = {composed(name): label for label, name in enumerate(names)}
    extra = [name for name in filled if composed(name) not in theirs]
    if not extra and all(others == names for others in related.values()):
        return names, {name: theirs[composed(name)] for name in filled}
    for where, names in related.items():
        check_shared_labels(filled, classes, names, f"{path} and {where}")
    return classes, own


def _check_classes(tree: Tree, path: str, filled: list[str]) -> None:
    """Refuses folders that are no classes: a lone wrapper, images beside their masks, or one name spelled twice."""
    pictures = [name for name in filled if _PICTURES.fullmatch(name)]
    partners = [name for name in filled if _PARTNERS.fullmatch(name) and name not in pictures]
    if len(filled) == 1 and len({folder[1] for folder, rows in tree.folders.items() if folder[1:] and rows}) > 1:
        refuse(
            f"every image of {path} is in the one class {filled[0]!r}; if the classes are the folders inside it, "
            f"read {os.path.join(path, filled[0])!r}. Otherwise give labels=False, or name the class in categories="
        )
    elif partners and (images := pictures or [name for name in filled if name not in partners]) and len(filled) < 6:
        one, other = (_first_files(tree, name) for name in (images[0], partners[0]))
        named_alike = all(stem(mask).startswith(stem(image)) for image, mask in zip(one, other, strict=False))
        only_masks_are_png = other[0].lower().endswith(".png") and not one[0].lower().endswith(".png")
        no_other_folders = len(pictures) + len(partners) == len(filled)
        if (pictures and (no_other_folders or named_alike)) or (
            named_alike and only_masks_are_png and len(one) == len(other)
        ):
            refuse(
                f"the folders {images[0]!r} and {partners[0]!r} of {path} look like images and their masks or targets: "
                f"read {os.path.join(path, images[0])!r} with paired={{'segmentation': {partners[0]!r}}}, or, if they "
                "are classes, list them in categories="
            )
    check_spelling(filled, path)


def _first_files(tree: Tree, top: str) -> list[str]:
    rows = next(rows for folder, rows in tree.folders.items() if folder[:1] == (top,) and rows)
    return list(tree.names.between(rows.start, min(rows.stop, rows.start + 8)))


def _doubts(path: str, classes: list[str], filled: list[str], has_table: bool) -> Iterator[str]:
    if len(filled) == 1 and (has_table or _PICTURES.fullmatch(filled[0])):
        yield (
            f"every image of {path} is in the one class {filled[0]!r}; if that is no class, name a table of labels "
            "with labels=, or give labels=False. For boxes, use pp.yolo, pp.coco or pp.voc"
        )
    if empty := sorted(set(classes) - set(filled)):
        yield (
            f"{path} has no images in {few(empty)}; an empty folder still counts as a class and takes a label. "
            "To choose the classes, give categories="
        )
