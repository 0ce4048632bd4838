"""`pp.voc`: images with annotations in Pascal VOC's format."""

from __future__ import annotations

import math
import os
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple
from xml.etree import ElementTree

import numpy as np

from pixelpipe.formats.problems import is_collecting, refuse
from pixelpipe.formats.spelling import check_spelling, composed, labels_by_name
from pixelpipe.image.decoder import Decoder
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.image.options import Bits
from pixelpipe.image.palette import Colour, Palette
from pixelpipe.image.pillow import PillowImage
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.annotations import ImageAnnotations, LabelledSize
from pixelpipe.readers.options import Decoding, category_names, closest
from pixelpipe.readers.other_splits import check_shared_labels, training_counterparts
from pixelpipe.readers.palette import read_label_map
from pixelpipe.sources.files.location import Location, locate
from pixelpipe.sources.files.matching import annotated_rows
from pixelpipe.sources.files.names import Names
from pixelpipe.sources.files.sizes import current_sizes
from pixelpipe.sources.files.tree import FileIndex, Tree, TreeFiles
from pixelpipe.sources.objects import ObjectTable, Values
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import read_all
from pixelpipe.storage.terminal import with_printable_errors
from pixelpipe.types import Ints

SPLIT_FOLDERS = {"detection": "ImageSets/Main/", "segmentation": "ImageSets/Segmentation/"}
_VOID: dict[Colour, int] = {(224, 224, 192): 255}
_AFTER_ID = re.compile(r"\s+(-1|0|1|\S+\.(xml|png))$", re.I)
_IMAGES = tuple(f".{extension}" for extension in IMAGE_EXTENSIONS)
_SAMPLED = 1000  # XML files of a training set, whose classes are compared with a held-out set's
_BACKGROUND = "__background__"
CLASSES = (
    f"{_BACKGROUND} aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person "
    "pottedplant sheep sofa train tvmonitor"
).split()
# Folders that only keep images and annotations apart, as in `train/images` and `train/labels`.
_KIND_FOLDER = re.compile(r"jpegimages|images?|imgs?|annotations?|annots|ann|labels|xmls?", re.I)
_MASK_FOLDERS = frozenset({"SegmentationClass", "SegmentationObject"})
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["'](?!utf-?(?:8|16))([\w.-]+)""", re.I)
_FLAGS = {"": False, "0": False, "false": False, "none": False, "unspecified": False, "1": True, "true": True}


@with_printable_errors
def voc(
    root: str | os.PathLike[str],
    *,
    split: str | None = None,
    task: Literal["detection", "segmentation"] = "detection",
    categories: Sequence[str] | str | os.PathLike[str] | None = None,
    labelled_size: LabelledSize = None,
    decoder: Decoder = "tensor",
    color: str | None = "auto",
    exif: bool | None = None,
    draft: bool = False,
    bits: Bits = "auto",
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
        labelled_size: for images that do not have the size that their XML records. `"recorded"` scales their boxes
            from that size, and `"actual"` takes them as they are.
        exif: whether to turn photos upright. By default each is read the way up that it was labelled.
        decoder, color, draft, bits: as for `Pipe.decode`.
    """
    if task not in SPLIT_FOLDERS:
        raise ValueError(f"there is no task={task!r}. {closest(task, SPLIT_FOLDERS)}")
    place = locate(root).resolved()
    layout = VocLayout(FileIndex(place.tree()), os.fspath(root))
    ids = layout.ids(task, split)
    if is_collecting():
        ids = layout.with_images(ids)
    names = layout.classes(task, place) if categories is None else category_names(categories)
    images, owner, columns = layout.images(ids), f"{task} {split}", {}
    annotations = layout.parse(ids, task, names or ())
    if task == "segmentation":
        masks = layout.masks(ids)
        annotations.objects = replace(annotations.objects, sizes=current_sizes(masks, False, owner))
        columns["segmentation"] = TreeFiles(masks, decode=layout.palette(masks, names or ()))
    decoding = Decoding(decoder, color, exif, draft, bits)
    return annotations.pipe(f"voc({layout.where!r})", images, decoding, owner, labelled_size, None, **columns)


class VocLayout:
    """Finds a set's images, XML files and masks by their ids. An id is a path without its extension."""

    def __init__(self, files: FileIndex, where: str) -> None:
        self.files = files
        self.where = where
        tops = sorted({name.partition("JPEGImages/")[0] for name in files.names() if "/JPEGImages/" in f"/{name}"})
        if len(tops) > 1:
            raise ValueError(f"{where} holds several sets ({', '.join(tops)}); give one of them, and join pipes with +")
        self.top = tops[0] if tops else ""
        self._xml = self._by_id("Annotations/", (".xml",)) or self._by_id("", (".xml",))
        self._masks = self._by_id("SegmentationClass/", _IMAGES)
        images = files.names(f"{self.top}JPEGImages/" if tops else "", _IMAGES)
        self._images = [name for name in images if _MASK_FOLDERS.isdisjoint(name.split("/"))]
        self._records: dict[str, VocRecord] = {}
        self._doubts: list[str | Warning] = []

    def _by_id(self, folder: str, extensions: tuple[str, ...]) -> dict[str, str]:
        start = self.top + folder
        return {posixpath.splitext(name[len(start) :])[0]: name for name in self.files.names(start, extensions)}

    def ids(self, task: str, split: str | None) -> list[str]:
        """Those in a split's list, or else all that have annotations for the task."""
        if split is not None:
            lists = self._by_id(SPLIT_FOLDERS[task], (".txt",))
            if split not in lists:
                hint = closest(split, lists) if lists else "Leave split= out, and use .split() on the pipe."
                raise FileNotFoundError(f"{self.where} has no {SPLIT_FOLDERS[task]}{split}.txt. {hint}")
            return [self._listed(line) for line in self.files.lines(lists[split])]
        ids = list(self._xml if task == "detection" else self._masks)
        if not ids:
            wanted = "XML files" if task == "detection" else "SegmentationClass"
            raise FileNotFoundError(f"{self.where} holds no {wanted}")
        if task == "detection" and len(self._images) > len(ids):
            self._doubts.append(
                f"{len(self._images) - len(ids)} of the {len(self._images)} images in {self.where} have no XML file, "
                "and are left out; to keep one, give it an <annotation> with no objects"
            )
        return ids

    def _listed(self, line: str) -> str:
        """Lists often give a file's name or path, and not its id. A class's list says after it whether it has one."""
        for text in (line, name := _AFTER_ID.sub("", line)):
            if text in self._xml or text in self._masks:
                return text
        name = name.replace("\\", "/").rpartition("JPEGImages/")[2]
        return posixpath.splitext(name)[0] if name.lower().endswith((*_IMAGES, ".xml")) else name

    def classes(self, task: str, place: Location) -> Sequence[str] | None:
        """The names that the files give. For masks it is None, if nothing says what their numbers stand for."""
        if task == "segmentation":
            if colours := self._colours():
                return list(colours)
            if (listed := f"{self.top}class_names.txt") in self.files:  # as labelme writes it
                return self.files.lines(listed)
        found = {one.name for record in self._read(list(self._xml)) for one in record.objects}
        if task == "segmentation" and not found and not re.search(r"VOC20\d\d/*$", f"{self.where}/{self.top}"):
            return None
        check_spelling(sorted(found), self.where)
        for other in filter(Location.is_folder, training_counterparts(place) if task == "detection" else ()):
            theirs, is_whole = _class_sample(other)
            if is_whole and found <= theirs:
                return _numbered(theirs)
            if not found.isdisjoint(theirs):
                training = _numbered(theirs if is_whole else theirs | found)
                check_shared_labels(found, _numbered(found), training, f"{self.where} and {other}")
        return _numbered(found)

    def palette(self, masks: Tree, categories: Sequence[str]) -> Palette | None:
        """For masks in the colours of CVAT's `labelmap.txt`. Others hold class numbers already."""
        if not (colours := self._colours()) or not len(masks):
            return None
        first = TreeFiles(masks)[0]
        if not PillowImage(read_all(first), first.name, None, False).image.mode.startswith("RGB"):
            return None
        places = {name: label for label, name in enumerate(categories)}
        labels = list(map(places.__getitem__, colours)) if places.keys() >= colours.keys() else range(len(colours))
        owners: dict[Colour, str] = {}
        for name, colour in colours.items():
            if owners.setdefault(colour, name) != name:
                raise ValueError(f"labelmap.txt in {self.where} gives {owners[colour]!r} and {name!r} one colour")
        return Palette(_VOID | dict(zip(colours.values(), labels, strict=True)))

    def _colours(self) -> dict[str, Colour]:
        if (name := f"{self.top}labelmap.txt") not in self.files or b":" not in (data := self.files.read(name)):
            return {}
        return read_label_map(data, f"{self.where}/{name}")

    def images(self, ids: list[str]) -> Tree:
        return self.files.take(self._images[row] for row in self._image_rows(ids).tolist())

    def with_images(self, ids: list[str]) -> list[str]:
        """Refuses those whose image is missing, and gives the others."""
        return [name for name, row in zip(ids, self._image_rows(ids), strict=True) if row >= 0]

    def _image_rows(self, ids: list[str]) -> Ints:
        stems: dict[str, str] = {}
        for name in self._images:
            other = stems.setdefault(_without_kind(posixpath.splitext(name[len(self.top) :])[0]), name)
            if other != name:
                raise ValueError(f"{other} and {name} in {self.where} would share one annotation; rename one of them")
        wanted, present = (f"{_without_kind(name)}.*" for name in ids), (f"{stem}.*" for stem in stems)
        return annotated_rows(list(wanted), Names(present), self.where)

    def masks(self, ids: list[str]) -> Tree:
        return self.files.take(self._masks.get(name, f"{self.top}SegmentationClass/{name}.png") for name in ids)

    def parse(self, ids: list[str], task: str, categories: Sequence[str]) -> ImageAnnotations:
        """For segmentation there are no objects, and the XML files are not read."""
        if task == "segmentation":
            table = ObjectTable.of([0] * len(ids), {}, ids.__getitem__, categories=categories)
            return ImageAnnotations(ids, table, doubts=self._doubts)
        records = self._read(ids)
        found = {one.name for record in records for one in record.objects}
        labels = labels_by_name(found, categories)
        for name, record in zip(ids, records, strict=True) if len(labels) < len(found) else ():
            for unknown in sorted({one.name for one in record.objects} - labels.keys()):
                refuse(f"{self._xml[name]} has the class {unknown!r}. {closest(unknown, categories)}")
            record.objects[:] = [one for one in record.objects if one.name in labels]
        objects = [one for record in records for one in record.objects]
        fields: dict[str, Values] = {
            "boxes": [one.box for one in objects],
            "labels": np.array([labels[one.name] for one in objects], np.int64),
            "difficult": np.array([one.difficult for one in objects], bool),
            "truncated": np.array([one.truncated for one in objects], bool),
        }
        counts, sizes = [len(record.objects) for record in records], [record.size for record in records]
        table = ObjectTable.of(counts, fields, lambda image: self._xml[ids[image]], sizes=sizes, categories=categories)
        return ImageAnnotations(ids, table, doubts=self._doubts).check(self.where)

    def _read(self, ids: list[str]) -> list[VocRecord]:
        unread = [name for name in ids if name not in self._records]
        files = self.files.column(self._xml.get(name, f"{self.top}Annotations/{name}.xml") for name in unread)
        with progress(f"Reading the annotations of {self.where}", len(unread)) as advance:
            for name, stream in zip(unread, files, strict=True):
                try:
                    self._records[name] = read_voc(read_all(stream), stream.name)
                except ValueError as error:
                    refuse(str(error))
                    self._records[name] = VocRecord((0, 0), [])
                advance(1)
        return [self._records[name] for name in ids]


def _numbered(names: set[str]) -> list[str]:
    return CLASSES if names <= set(CLASSES) else [_BACKGROUND, *sorted(names - {_BACKGROUND})]


def _class_sample(folder: Location) -> tuple[set[str], bool]:
    """The classes in some of another set's XML files, and whether those were all of its files."""
    tree, names = folder.tree().ending_in(["xml"]), set[str]()
    for file in tree.files(np.arange(0, len(tree), len(tree) // _SAMPLED + 1)):
        with suppress(ValueError, OSError):  # reading that set reports it
            names |= {one.name for one in read_voc(read_all(file), file.name).objects}
    return names, len(tree) < _SAMPLED


def _without_kind(path: str) -> str:
    *folders, base = path.split("/")
    return "/".join([*(folder for folder in folders if not _KIND_FOLDER.fullmatch(folder)), base])


# One XML file


class VocObject(NamedTuple):
    name: str
    box: tuple[float, float, float, float]  # XYXY, in pixels from the image's corner
    difficult: bool
    truncated: bool


class VocRecord(NamedTuple):
    size: tuple[int, int]  # height and width, or 0 where the file gives none
    objects: list[VocObject]


def read_voc(data: bytes, name: str) -> VocRecord:
    """Parses one annotation. Parts of objects, such as a person's hands, are not objects.

    The file numbers pixels from 1 and includes both ends, so `xmin` and `ymin` lose 1 (and stop at 0).
    """
    try:
        root = ElementTree.fromstring(_as_declared(data.lstrip()))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise ValueError(f"{name} is not valid XML: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError(f"{name} is not a VOC annotation: it starts with <{root.tag}>, not <annotation>")
    try:
        height, width = (_number(root, side, 0) for side in ("size/height", "size/width"))
        if max(abs(height), abs(width)) >= 2**31:
            raise ValueError(f"its <size> is {width:g}×{height:g} pixels, which no image has")
        objects = [_object(element, number) for number, element in enumerate(root.iterfind("object"), 1)]
        return VocRecord((max(int(height), 0), max(int(width), 0)), objects)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def _as_declared(data: bytes) -> bytes | str:
    """The parser itself reads no encoding with several bytes to a character but Unicode's, so not GB2312."""
    if (match := _DECLARED.match(data)) is None:
        return data
    return data.decode(re.sub(r"(?i)^gb(2312|k)$", "gb18030", match[1].decode()))  # Windows means the wider set


def _object(element: ElementTree.Element, number: int) -> VocObject:
    name = composed(_text(element, "name"))
    try:
        if not name:
            raise ValueError("it has no <name>; give it one, or remove it")
        xs, ys = _points(element)
        corners = max(min(xs) - 1, 0), max(min(ys) - 1, 0), max(*xs, 0), max(*ys, 0)
        return VocObject(name, corners, _flag(element, "difficult"), _flag(element, "truncated"))
    except ValueError as error:
        raise ValueError(f"in <object> number {number}{f' ({name})' if name else ''}, {error}") from error


def _points(element: ElementTree.Element) -> tuple[list[float], list[float]]:
    """The x and the y of a box's corners or, if there is none, of a polygon's."""
    if (box := element.find("bndbox")) is not None:
        return [_number(box, "xmin"), _number(box, "xmax")], [_number(box, "ymin"), _number(box, "ymax")]
    values = [value for polygon in element.iterfind("polygon") for value in polygon.iter()]
    xs, ys = ([_number(value, ".") for value in values if re.fullmatch(rf"{axis}\d*", value.tag)] for axis in "xy")
    if not xs or not ys:
        raise ValueError("it has no <bndbox>; give it one, or remove it")
    return xs, ys


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: ElementTree.Element, path: str, default: float | None = None) -> float:
    text = _text(element, path)
    if default is not None and text.lower() in ("", "none", "null", "unspecified"):
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"<{element.tag if path == '.' else path}> is {text!r}, not a number such as 48 or 48.5")
    return value


def _flag(element: ElementTree.Element, path: str) -> bool:
    text = _text(element, path)
    return _FLAGS[text.lower()] if text.lower() in _FLAGS else _number(element, path) != 0
