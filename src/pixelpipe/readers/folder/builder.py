"""Works out which files of a folder are samples, in what order, and which labels and fields go with each."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pixelpipe.fields import IMAGE, KEY, LABEL, LABEL_FIELDS
from pixelpipe.formats.problems import refuse
from pixelpipe.formats.spelling import composed
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.image.palette import Palette, stored_values
from pixelpipe.readers.folder.class_folders import class_folders, label_by_folder, looks_classified
from pixelpipe.readers.folder.csv_sheet import Choice
from pixelpipe.readers.folder.label_table import LabelTable, label_by_table
from pixelpipe.readers.folder.metadata import add_fields, check_folder_labels, columns_of, read_columns, read_metadata
from pixelpipe.readers.folder.pairing import Partners
from pixelpipe.readers.folder.source import FolderContents
from pixelpipe.readers.folder.training_table import check_training_table
from pixelpipe.readers.other_splits import training_classes
from pixelpipe.readers.palette import PaletteLike, read_label_map
from pixelpipe.sources.files.location import Location
from pixelpipe.sources.files.matching import Finder
from pixelpipe.sources.files.sizes import current_sizes
from pixelpipe.sources.files.tree import Tree, TreeFiles
from pixelpipe.sources.picture_kinds import picture_kind
from pixelpipe.sources.tables.object_reader import BoxOptions
from pixelpipe.types import Ints

_TABLE = re.compile(r"(?!readme|licen[cs]e).*\.(csv|tsv|txt|jsonl?|xml|mat|parquet|xlsx)", re.I | re.S)


@dataclass(frozen=True)
class FolderBuilder:
    """The arguments of `pp.folder`, once they are checked."""

    path: str
    location: Location
    extensions: frozenset[str]
    categories: list[str] | None
    labels: str | Literal[False] | None
    metadata: object
    file_column: Choice
    label_column: Choice | Sequence[str | int]
    paired: Mapping[str, str | os.PathLike[str]]
    palette: PaletteLike | None
    exif: bool
    box_format: str | None
    decimal: str | None

    def build(self) -> FolderContents:
        tree = self._images()
        here = self.location / tree.path
        extensions = IMAGE_EXTENSIONS | self.extensions | {"npy"}
        partners = [Partners.find(field, given, here, extensions) for field, given in self.paired.items()]
        for one in partners:
            tree = one.removed_from(tree)
        if not len(tree):
            raise FileNotFoundError(f"{self.path} holds no images but those that paired= names")
        contents = self._labelled(tree, here) if self.metadata is None else self._with_metadata(tree, here)
        for one in partners:
            if one.field in (KEY, IMAGE, LABEL, *contents.columns):
                raise ValueError(f"paired= names the field {one.field!r}, which samples have already: rename it")
            contents.columns[one.field] = TreeFiles(one.of(contents.images))
            contents.kinds[one.field] = self._kind(one.field)
        self._compare_sizes(contents)
        if self.palette is not None:
            self._apply_palette(contents, here)
        return contents

    def _kind(self, field: str) -> str:
        """A palette shows that the only paired files are masks, whatever their field is called."""
        return "segmentation" if self.palette is not None and len(self.paired) == 1 else picture_kind(field)

    def _images(self) -> Tree:
        everything = self.location.tree(classes=not self.labels and self.metadata is None)
        tree = everything.ending_in(self.extensions)
        if not len(tree):
            counts = Counter(os.path.splitext(name)[1].lower() for name in everything.names)
            others = ", ".join(f"{count:,} {kind or 'with no extension'}" for kind, count in counts.most_common(3))
            hint = "read tar shards with pp.webdataset" if ".tar" in counts else "choose among them with extensions="
            found = f", only other files ({others}); {hint}" if others else ""
            raise FileNotFoundError("; ".join([f"{self.path} holds no images{found}", *tree.doubts]))
        if not self.labels and self.metadata is None:  # a table that names a link is refused for lack of that image
            for link in [link for link in self.location.links() if link.rpartition(".")[2].lower() in self.extensions]:
                refuse(f"the image {link!r} of {self.path} is a symbolic link: pack with tar -h, or zip without -y")
        return tree if self.location.inside else tree.below(tree.wrappers(self.categories or ()))

    def _labelled(self, tree: Tree, here: Location) -> FolderContents:
        if isinstance(self.labels, str):
            assert isinstance(self.label_column, Choice)
            place, data = _companion(self.labels, here, "labels")
            table = LabelTable(self.labels, tree, self.path, place=place)
            contents = label_by_table(table, data, self.file_column, self.label_column, self.categories)
            if self.categories is None:
                check_training_table(table, contents.categories)
            return contents
        if self.labels is None and (not self.paired or self._has_classes(tree)):
            has_table = len(class_folders(tree)) == 1 and any(map(_TABLE.fullmatch, here.entries()))
            return label_by_folder(tree, self.path, self.categories, self._training(tree, here), has_table)
        return FolderContents(tree, categories=self.categories)

    def _training(self, tree: Tree, here: Location) -> dict[str, list[str]]:
        return training_classes(here) if self.categories is None and len(tree.folders) > 1 else {}

    def _has_classes(self, tree: Tree) -> bool:
        """Beside other fields, folders are often cities or batches, and `categories` may be those of the masks."""
        if self.categories is not None:
            folders = set(map(composed, class_folders(tree)))
            return not folders.isdisjoint(map(composed, self.categories))
        return "segmentation" not in map(self._kind, self.paired) and looks_classified(tree)

    def _metadata(self, tree: Tree, here: Location, file_column: Choice) -> LabelTable:
        if not isinstance(self.metadata, str | os.PathLike):
            return read_columns(LabelTable("the metadata", tree, self.path), columns_of(self.metadata), file_column)
        place, data = _companion(self.metadata, here, "metadata")
        # As on the Hub, its paths start from its own folder.
        prefix = os.path.relpath(str(place), str(here)).removesuffix(place.name) if here.holds(place) else ""
        table = LabelTable(os.fspath(self.metadata), tree, self.path, prefix, place)
        table.source = os.path.join(str(here), prefix, place.name) if here.archive is None else ""
        return read_metadata(table, data, file_column, self.decimal)

    def _with_metadata(self, tree: Tree, here: Location) -> FolderContents:
        if isinstance(self.labels, str):
            contents, table = self._labelled(tree, here), self._metadata(tree, here, None)
            row_of = np.full(len(tree), -1)
            row_of[table.images[table.found]] = table.found
            chosen = row_of[table.finder.find(list(contents.images.names))]
            for at in np.flatnonzero(chosen < 0)[:1].tolist():
                raise ValueError(f"{table.name} has no row for {contents.images.names.at(at)!r}; add one")
            add_fields(contents, table, chosen, None, BoxOptions(self.box_format, self.exif))
            return contents
        table = self._metadata(tree, here, self.file_column)
        contents = FolderContents(tree.take(table.images[table.found]), categories=self.categories)
        add_fields(contents, table, table.found, self.label_column, BoxOptions(self.box_format, self.exif))
        if self.categories is None:
            check_training_table(table, contents.categories)
        unlabelled = contents.labels is None and contents.columns.keys().isdisjoint(LABEL_FIELDS)
        listed = tree.where(np.bincount(table.images[table.found], minlength=len(tree)) > 0)
        if self.labels is None and unlabelled and self._has_classes(listed) and not listed.folders.get(()):
            whole = tree if self.categories is None else listed
            by_folder = label_by_folder(whole, self.path, self.categories, self._training(tree, here))
            assert by_folder.labels is not None
            contents.labels = by_folder.labels[Finder(by_folder.images.names).find(list(contents.images.names))]
            contents.categories = by_folder.categories
            if self.categories is None:
                check_folder_labels(contents, table)
        return contents

    def _compare_sizes(self, contents: FolderContents) -> None:
        """A partner whose size is not its image's makes a bad sample. Another image may be a whole multiple of it."""
        partners = {field: column.tree for field, column in contents.columns.items() if isinstance(column, TreeFiles)}
        if not partners:
            return
        images = contents.images
        sizes = current_sizes(images, self.exif, f"{self.labels} {self.metadata is None}")
        contents.columns[IMAGE] = TreeFiles(images, sizes)
        for field, tree in partners.items():
            kind = contents.kinds[field]
            theirs = current_sizes(tree, self.exif and kind != "segmentation", f"{field} of {images.path}")
            is_array = kind == "segmentation" and tree.names.at(0).lower().endswith(".npy")
            contents.columns[field] = TreeFiles(tree, theirs, stored_values if is_array else None)
            known = sizes.all(1) & theirs.all(1)
            small, large = np.minimum(sizes, theirs), np.maximum(sizes, theirs)
            times = large[:, :1] // np.maximum(small[:, :1], 1) if kind == "image" else 1
            fits = (sizes * times == theirs).all(1) | (theirs * times == sizes).all(1)
            contents.faults[field] = {
                row: self._misfit(f"{tree.path}/{tree.names.at(row)}", theirs[row], images.names.at(row), sizes[row])
                for row in np.flatnonzero(known & ~fits).tolist()
            }

    def _misfit(self, partner: str, theirs: Ints, image: str, size: Ints) -> str:
        fix = "bring them to one size"
        if theirs.tolist() == size.tolist()[::-1]:
            fix = f"if only one of them follows the photo's EXIF orientation, give exif={not self.exif}"
        return f"{partner!r} is {theirs[1]}×{theirs[0]} pixels, but its image {image!r} is {size[1]}×{size[0]}; {fix}"

    def _apply_palette(self, contents: FolderContents, here: Location) -> None:
        given = self.palette
        if isinstance(given, str | os.PathLike):
            above = here / ".." / os.fspath(given)
            only_above = not (here / os.fspath(given)).is_file() and not os.path.isfile(given) and above.is_file()
            data = above.read() if only_above else _companion(given, here, "palette")[1]
            given = read_label_map(data, os.fspath(given))
        palette = Palette(given)
        masks = [contents.columns[field] for field, kind in contents.kinds.items() if kind == "segmentation"]
        if not masks:
            raise ValueError("palette= gives the colours of masks: name their folder with paired={'segmentation': ...}")
        for files in masks:
            assert isinstance(files, TreeFiles)
            files.decode = palette
        contents.categories = contents.categories or palette.names


def _companion(name: str | os.PathLike[str], images: Location, argument: str) -> tuple[Location, bytes]:
    """Finds and reads a file in the working directory, among the images, or above them in their archive."""
    name = os.path.expanduser(name)
    near = (images / ("../" * up) / name for up in range(len(images.inside) + 1))
    places = [Location(os.path.abspath(name)), next((place for place in near if place.is_file()), images / name)]
    found = {place.read(): place for place in dict.fromkeys(places) if place.is_file()}
    if not found:
        raise FileNotFoundError(f"{argument}={name!r} is neither in the working directory nor in {images}")
    if len(found) > 1:
        raise ValueError(f"the working directory and {images} each have their own {name!r}: give its whole path")
    data, place = found.popitem()
    return place, data
