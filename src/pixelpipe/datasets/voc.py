"""`pp.voc`: images with annotations in Pascal VOC's format."""

from __future__ import annotations

import os
import posixpath
import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from pixelpipe.datasets.annotated import labelled_upright, match_names
from pixelpipe.datasets.catalog import listed_categories
from pixelpipe.datasets.files import Files, files_at, ragged
from pixelpipe.datasets.options import category_names, closest
from pixelpipe.formats.voc import Voc, read_voc
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.stages.decode import Decoder
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import read_all

SPLIT_FOLDERS = {"detection": "ImageSets/Main/", "segmentation": "ImageSets/Segmentation/"}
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

    Labels index `categories`. By default those are "__background__", then VOC's 20 classes if the files use no
    others, or else every name under `root`, sorted. With `exif=None`, the sizes in the files tell whether to turn
    images upright. The rest are as for `Pipe.decode`.
    """
    if task not in SPLIT_FOLDERS:
        raise ValueError(f"there is no task={task!r}. {closest(task, SPLIT_FOLDERS)}")
    tree = VocTree(files_at(root), os.fspath(root))
    ids = tree.ids(task, split)
    if categories is None:
        found = {one.name for record in tree.records(list(tree.annotations)) for one in record.objects}
        classes = listed_categories("voc")
        categories = classes if found <= set(classes) else [_BACKGROUND, *sorted(found - {_BACKGROUND})]
    samples = tree.samples(ids, task, category_names(categories))
    if exif is None:
        known = [name for name in ids if name in tree.annotations]
        sizes = [record.size for record in tree.records(known)]
        exif = labelled_upright(tree.files.streams(tree.images_of(known)), sizes)
    return samples.decode(decoder, color=color, exif=exif, draft=draft)


class VocTree:
    """`images`, `annotations` and `masks` map an id, which is a path without its extension, to a file's name."""

    def __init__(self, files: Files, where: str) -> None:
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
            warnings.warn(
                f"{len(self._images) - len(ids)} of the {len(self._images)} images in {self.where} have no XML file, "
                "and are left out; to keep one, give it an <annotation> with no objects",
                stacklevel=3,
            )
        return ids

    def _listed(self, line: str) -> str:
        """Lists that people make often give a file's name or path, and not its id."""
        if line in self.annotations or line in self.masks:
            return line
        name = line.replace("\\", "/").rpartition("JPEGImages/")[2]
        return posixpath.splitext(name)[0] if name.lower().endswith((*_IMAGES, ".xml")) else name

    def images_of(self, ids: list[str]) -> list[str]:
        stems: dict[str, str] = {}
        for name in self._images:
            other = stems.setdefault(_without_kind(posixpath.splitext(name[len(self.top) :])[0]), name)
            if other != name:
                raise ValueError(f"{other} and {name} in {self.where} would share one annotation; rename one of them")
        return [self._images[place] for place in match_names(list(map(_without_kind, ids)), list(stems), self.where)]

    def records(self, ids: list[str]) -> list[Voc]:
        unread = [name for name in ids if name not in self._records]
        names = [self.annotations.get(name, f"{self.top}Annotations/{name}.xml") for name in unread]
        streams = self.files.streams(names).__getitems__(range(len(names)))
        with progress(f"Reading the annotations of {self.where}", len(names)) as advance:
            for name, stream in zip(unread, streams, strict=True):
                self._records[name] = read_voc(read_all(stream), stream.name)
                advance(1)
        return [self._records[name] for name in ids]

    def samples(self, ids: list[str], task: str, categories: Sequence[str]) -> Pipe:
        columns: dict[str, Any] = {"__key__": ids, "image": self.files.streams(self.images_of(ids))}
        if task == "segmentation":
            masks = [self.masks.get(name, f"{self.top}SegmentationClass/{name}.png") for name in ids]
            return Pipe({**columns, "segmentation": self.files.streams(masks)}, categories=categories)

        groups = [record.objects for record in self.records(ids)]
        labels = {name: label for label, name in enumerate(categories)}
        for name, objects in zip(ids, groups, strict=True):
            for unknown in (one.name for one in objects if one.name not in labels):
                raise ValueError(f"{self.annotations[name]} has the class {unknown!r}. {closest(unknown, categories)}")
        columns |= {
            "boxes": ragged([[one.box for one in objects] for objects in groups], np.float32, 4),
            "labels": ragged([[labels[one.name] for one in objects] for objects in groups], np.int64),
            "difficult": ragged([[one.difficult for one in objects] for objects in groups], bool),
            "truncated": ragged([[one.truncated for one in objects] for objects in groups], bool),
        }
        return Pipe(columns, categories=categories)


def _is_mask(name: str) -> bool:
    return any(folder in ("SegmentationClass", "SegmentationObject") for folder in name.split("/"))


def _without_kind(path: str) -> str:
    """Without the folders that only keep images and annotations apart, as in `train/images` and `train/labels`."""
    *folders, base = path.split("/")
    return "/".join([*(folder for folder in folders if folder.lower() not in _KINDS), base])
