"""`pp.voc`: images with annotations in Pascal VOC's format."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from pixelpipe.chunks.columns import Column, Ragged
from pixelpipe.datasets.annotated import Labelled, clipped, fit
from pixelpipe.datasets.catalog import listed_categories
from pixelpipe.datasets.files import ByName, Streams, called, ragged
from pixelpipe.datasets.options import category_names, closest
from pixelpipe.formats.label_map import Colour, read_label_map
from pixelpipe.formats.spelling import composed, doubts_about_classes
from pixelpipe.formats.voc import Voc, read_voc
from pixelpipe.image.decoder import Decoder
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.image.pillow import PillowImage
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.files.location import locate
from pixelpipe.sources.files.matching import annotated_rows
from pixelpipe.sources.files.names import Names
from pixelpipe.sources.files.palette import Masks, Palette
from pixelpipe.sources.files.sizes import Recorded, current_sizes
from pixelpipe.sources.files.tree import TreeFiles, TreeMembers
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import read_all
from pixelpipe.storage.terminal import warn, with_printable_errors

SPLIT_FOLDERS = {"detection": "ImageSets/Main/", "segmentation": "ImageSets/Segmentation/"}
_VOID: dict[Colour, int] = {(224, 224, 192): 255}
_AFTER_ID = re.compile(r"\s+(-1|0|1|\S+\.(xml|png))$", re.I)
_IMAGES = tuple(f".{extension}" for extension in IMAGE_EXTENSIONS)
_BACKGROUND = "__background__"
_KINDS = frozenset(
    {
        "jpegimages",
        "images",
        "image",
        "img",
        "imgs",
        "annotations",
        "annotation",
        "annots",
        "ann",
        "labels",
        "xml",
        "xmls",
    }
)


@with_printable_errors
def voc(
    root: str | os.PathLike[str],
    *,
    split: str | None = None,
    task: Literal["detection", "segmentation"] = "detection",
    categories: Sequence[str] | str | os.PathLike[str] | None = None,
    decoder: Decoder = "tensor",
    color: str | None = "RGB",
    exif: bool | None = None,
    draft: bool = False,
) -> Pipe:
    """The annotated images in a folder, zip or tar: VOC's own layout, or XML files named like their images.

    A sample has `image`, and `boxes`, `labels`, `difficult` and `truncated`; or, for `task="segmentation"`, the
    `segmentation` in `SegmentationClass`. `split` names a list in `ImageSets`. The pipe is indexed.

        train = pp.voc("VOCdevkit/VOC2012", split="train")

    Args:
        root: a directory, an archive, or a folder inside an archive.
        categories: the class names in the order of their labels, or a file of them. Boxes have by default
            "__background__", then VOC's 20 classes if the files use no others, or else every name under `root`, sorted.
            Masks have those in `labelmap.txt` or `class_names.txt`, if there is one.
        exif: whether to turn photos upright. By default each is read the way up that it was labelled.
        decoder, color, draft: as for `Pipe.decode`.
    """
    if task not in SPLIT_FOLDERS:
        raise ValueError(f"there is no task={task!r}. {closest(task, SPLIT_FOLDERS)}")
    everything = locate(root).tree()
    tree = VocTree(ByName(Pipe(TreeMembers(everything))), os.fspath(root))
    ids = tree.ids(task, split)
    names = tree.classes(task) if categories is None else category_names(categories)
    columns = tree.columns(ids, task, names or ())
    images, owner = everything.take(columns["image"].rows), f"{task} {split}"
    if task == "detection":
        sizes = np.array([record.size for record in tree.records(ids)], np.int64).reshape(-1, 2)
        starts = np.append(columns["boxes"].starts, len(columns["boxes"].items))
        found = fit(images, Labelled(sizes, columns["boxes"].items, starts), exif, owner)
        columns["boxes"] = Ragged(found.boxes, starts)
    else:
        sizes = current_sizes(everything.take(columns["segmentation"].rows), False, owner)
        found = fit(
            images, Labelled(sizes, np.zeros((0, 4), np.float32), np.zeros(len(ids) + 1, np.int64)), exif, owner
        )
        columns["segmentation"] = tree.through_palette(columns["segmentation"], names)
    samples = Pipe({**columns, "image": Recorded(TreeFiles(images), found.real)}, categories=names)
    return found.decoded(called(samples, f"voc({tree.where!r})"), decoder, color=color, draft=draft)


class VocTree:
    """`images`, `annotations` and `masks` map an id, which is a path without its extension, to a file's name."""

    def __init__(self, files: ByName, where: str) -> None:
        self.files = files
        self.where = where
        tops = sorted({name.partition("JPEGImages/")[0] for name in files.names() if "/JPEGImages/" in f"/{name}"})
        if len(tops) > 1:
            raise ValueError(f"{where} holds several sets ({', '.join(tops)}); give one of them, and join pipes with +")
        self.top = tops[0] if tops else ""
        self.annotations = self._by_id("Annotations/", (".xml",)) or self._by_id("", (".xml",))
        self.masks = self._by_id("SegmentationClass/", _IMAGES)
        self._images = [
            name for name in files.names(f"{self.top}JPEGImages/" if tops else "", _IMAGES) if not _is_mask(name)
        ]
        self._records: dict[str, Voc] = {}

    def _by_id(self, folder: str, extensions: tuple[str, ...]) -> dict[str, str]:
        start = self.top + folder
        return {posixpath.splitext(name[len(start) :])[0]: name for name in self.files.names(start, extensions)}

    def ids(self, task: str, split: str | None) -> list[str]:
        if split is not None:
            lists = self._by_id(SPLIT_FOLDERS[task], (".txt",))
            if split not in lists:
                hint = closest(split, lists) if lists else "Leave split= out, and use .split() on the pipe."
                raise FileNotFoundError(f"{self.where} has no {SPLIT_FOLDERS[task]}{split}.txt. {hint}")
            return [self._listed(line) for line in self.files.lines(lists[split])]
        ids = list(self.annotations if task == "detection" else self.masks)
        if not ids:
            raise FileNotFoundError(
                f"{self.where} holds no {'XML files' if task == 'detection' else 'SegmentationClass'}"
            )
        if task == "detection" and len(self._images) > len(ids):
            warn(
                f"{len(self._images) - len(ids)} of the {len(self._images)} images in {self.where} have no XML file, "
                "and are left out; to keep one, give it an <annotation> with no objects",
                stacklevel=3,
            )
        return ids

    def _listed(self, line: str) -> str:
        """Lists often give a file's name or path, and not its id. A class's list says after it whether it has one."""
        for text in (line, name := _AFTER_ID.sub("", line)):
            if text in self.annotations or text in self.masks:
                return text
        name = name.replace("\\", "/").rpartition("JPEGImages/")[2]
        return posixpath.splitext(name)[0] if name.lower().endswith((*_IMAGES, ".xml")) else name

    def classes(self, task: str) -> Sequence[str] | None:
        """None for masks, if nothing says what their numbers stand for."""
        if task == "segmentation":
            if colours := self._colours():
                return list(colours)
            if (listed := f"{self.top}class_names.txt") in self.files:  # as labelme writes it
                return self.files.lines(listed)
        found = {one.name for record in self.records(list(self.annotations)) for one in record.objects}
        if task == "segmentation" and not found and not re.search(r"VOC20\d\d/*$", f"{self.where}/{self.top}"):
            return None
        for doubt in doubts_about_classes(sorted(found), self.where):
            warn(doubt, stacklevel=3)
        classes = listed_categories("voc")
        return classes if found <= set(classes) else [_BACKGROUND, *sorted(found - {_BACKGROUND})]

    def through_palette(self, masks: Streams, categories: Sequence[str] | None) -> Column:
        """Masks in the colours of CVAT's `labelmap.txt` become class numbers. Others hold those already."""
        colours, first = self._colours(), masks[0] if len(masks) else None
        if (
            not colours
            or first is None
            or PillowImage(read_all(first), first.name, None, False).image.mode[:3] != "RGB"
        ):
            return masks
        places = {name: label for label, name in enumerate(categories or ())}
        labels = list(map(places.__getitem__, colours)) if places.keys() >= colours.keys() else range(len(colours))
        owners: dict[Colour, str] = {}
        for name, colour in colours.items():
            if owners.setdefault(colour, name) != name:
                raise ValueError(f"labelmap.txt in {self.where} gives {owners[colour]!r} and {name!r} one colour")
        return Masks(masks, Palette(_VOID | dict(zip(colours.values(), labels, strict=True))))

    def _colours(self) -> dict[str, Colour]:
        if (name := f"{self.top}labelmap.txt") not in self.files or b":" not in (data := self.files.read(name)):
            return {}
        return read_label_map(data, f"{self.where}/{name}")

    def images_of(self, ids: list[str]) -> list[str]:
        stems: dict[str, str] = {}
        for name in self._images:
            other = stems.setdefault(_without_kind(posixpath.splitext(name[len(self.top) :])[0]), name)
            if other != name:
                raise ValueError(f"{other} and {name} in {self.where} would share one annotation; rename one of them")
        wanted, present = (f"{_without_kind(name)}.*" for name in ids), (f"{stem}.*" for stem in stems)
        return [self._images[row] for row in annotated_rows(list(wanted), Names(present), self.where).tolist()]

    def records(self, ids: list[str]) -> list[Voc]:
        unread = [name for name in ids if name not in self._records]
        names = [self.annotations.get(name, f"{self.top}Annotations/{name}.xml") for name in unread]
        streams = self.files.streams(names).values()
        with progress(f"Reading the annotations of {self.where}", len(names)) as advance:
            for name, stream in zip(unread, streams, strict=True):
                self._records[name] = read_voc(read_all(stream), stream.name)
                advance(1)
        return [self._records[name] for name in ids]

    def samples(self, ids: list[str], task: str, categories: Sequence[str]) -> Pipe:
        """For a published copy, whose records are known to be right."""
        columns = self.columns(ids, task, categories)
        if task == "detection":
            sizes = np.array([record.size for record in self.records(ids)], np.int64).reshape(-1, 2)
            starts = np.append(columns["boxes"].starts, len(columns["boxes"].items))
            columns["boxes"] = Ragged(clipped(columns["boxes"].items, starts, sizes)[0], starts)
            columns["image"] = Recorded(columns["image"], sizes)
        return Pipe(columns, categories=categories)

    def columns(self, ids: list[str], task: str, categories: Sequence[str]) -> dict[str, Any]:
        columns: dict[str, Any] = {"__key__": ids, "image": self.files.streams(self.images_of(ids))}
        if task == "segmentation":
            masks = [self.masks.get(name, f"{self.top}SegmentationClass/{name}.png") for name in ids]
            return {**columns, "segmentation": self.files.streams(masks)}

        groups = [record.objects for record in self.records(ids)]
        labels = {composed(name): label for label, name in enumerate(categories)}
        for name, objects in zip(ids, groups, strict=True):
            for unknown in (one.name for one in objects if one.name not in labels):
                raise ValueError(f"{self.annotations[name]} has the class {unknown!r}. {closest(unknown, categories)}")
        return columns | {
            "boxes": ragged([[one.box for one in objects] for objects in groups], np.float32, 4),
            "labels": ragged([[labels[one.name] for one in objects] for objects in groups], np.int64),
            "difficult": ragged([[one.difficult for one in objects] for objects in groups], bool),
            "truncated": ragged([[one.truncated for one in objects] for objects in groups], bool),
        }


def _is_mask(name: str) -> bool:
    return any(folder in ("SegmentationClass", "SegmentationObject") for folder in name.split("/"))


def _without_kind(path: str) -> str:
    """Without the folders that only keep images and annotations apart, as in `train/images` and `train/labels`."""
    *folders, base = path.split("/")
    return "/".join([*(folder for folder in folders if folder.lower() not in _KINDS), base])
