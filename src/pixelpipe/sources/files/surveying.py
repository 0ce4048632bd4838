"""Which files of a tree are samples, in what order, and what goes with each."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pixelpipe.fields import IMAGE, KEY, LABEL
from pixelpipe.formats.label_map import read_label_map
from pixelpipe.formats.sheet import Choice
from pixelpipe.formats.spelling import composed
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.order.keys import Ints
from pixelpipe.sources.files import labelling
from pixelpipe.sources.files.described import Described
from pixelpipe.sources.files.label_table import by_table, finder_of
from pixelpipe.sources.files.labelling import Samples, partner_kind
from pixelpipe.sources.files.location import Location, companion
from pixelpipe.sources.files.pairing import Partners
from pixelpipe.sources.files.palette import Masks, Palette, stored_values
from pixelpipe.sources.files.sizes import Recorded, current_sizes
from pixelpipe.sources.files.tree import Tree, TreeFiles

_TABLE = re.compile(r"(?!readme|licen[cs]e).*\.(csv|tsv|txt|jsonl?|xml|mat|parquet|xlsx)", re.I | re.S)


@dataclass(frozen=True)
class Survey:
    """The arguments of `pp.folder`, once they are checked."""

    path: str
    location: Location
    extensions: frozenset[str]
    categories: list[str] | None
    labels: str | Literal[False] | None
    metadata: Any
    file_column: Choice
    label_column: Choice | Sequence[str | int]
    paired: Mapping[str, str | os.PathLike[str]]
    palette: Any
    exif: bool

    def samples(self) -> Samples:
        tree = self._images()
        here = self.location / tree.path
        wide = IMAGE_EXTENSIONS | self.extensions | {"npy"}
        partners = [Partners.find(field, given, here, wide) for field, given in self.paired.items()]
        for one in partners:
            tree = one.removed_from(tree)
        if not len(tree):
            raise FileNotFoundError(f"{self.path} holds no images but those that paired= names")
        samples = self._labelled(tree, here) if self.metadata is None else self._described(tree, here)
        for one in partners:
            if one.field in (KEY, IMAGE, LABEL, *samples.columns):
                raise ValueError(f"paired= names the field {one.field!r}, which samples have already: rename it")
            samples.columns[one.field] = TreeFiles(one.of(samples.images))
            samples.kinds[one.field] = self._kind(one.field)
        self._compare_sizes(samples)
        if self.palette is not None:
            self._colour(samples, here)
        return samples

    def _kind(self, field: str) -> str:
        """A palette shows that the only paired files are masks, whatever their field is called."""
        return "segmentation" if self.palette is not None and len(self.paired) == 1 else partner_kind(field)

    def _images(self) -> Tree:
        everything = self.location.tree(classes=not self.labels and self.metadata is None)
        tree = everything.ending_in(self.extensions)
        if not len(tree):
            counts = Counter(os.path.splitext(name)[1].lower() for name in everything.names)
            others = ", ".join(f"{count:,} {kind or 'with no extension'}" for kind, count in counts.most_common(3))
            hint = "read tar shards with pp.webdataset" if ".tar" in counts else "choose among them with extensions="
            found = f", only other files ({others}); {hint}" if others else ""
            raise FileNotFoundError("; ".join([f"{self.path} holds no images{found}", *tree.doubts]))
        return tree if self.location.inside else tree.below(tree.wrappers(self.categories or ()))

    def _labelled(self, tree: Tree, here: Location) -> Samples:
        if isinstance(self.labels, str):
            assert isinstance(self.label_column, Choice)
            table = self.labels, companion(self.labels, here, "labels")[1]
            return by_table(tree, self.path, table, (self.file_column, self.label_column), self.categories)
        if self.labels is None and (not self.paired or self._has_classes(tree)):
            has_table = len(labelling.class_folders(tree)) == 1 and any(map(_TABLE.fullmatch, here.entries()))
            return labelling.by_folder(tree, self.path, self.categories, has_table)
        return Samples(tree, categories=self.categories)

    def _has_classes(self, tree: Tree) -> bool:
        """Beside other fields, folders are often cities or batches, and `categories` may be those of the masks."""
        if self.categories is not None:
            folders = set(map(composed, labelling.class_folders(tree)))
            return not folders.isdisjoint(map(composed, self.categories))
        return "segmentation" not in map(self._kind, self.paired) and labelling.looks_classified(tree)

    def _described(self, tree: Tree, here: Location) -> Samples:
        if isinstance(self.labels, str):
            samples, table = self._labelled(tree, here), Described(self.metadata, tree, here, self.path, None)
            own = np.full(len(tree), -1)
            own[table.rows] = np.arange(len(table.rows))
            chosen: Ints = own[finder_of(tree).find(list(samples.images.names))]
            for at in np.flatnonzero(chosen < 0)[:1].tolist():
                raise ValueError(f"{table.table.name} has no row for {samples.images.names.at(at)!r}; add one")
            table.fill(samples, chosen, None)
            return samples
        table = Described(self.metadata, tree, here, self.path, self.file_column)
        samples = Samples(tree.take(table.rows), categories=self.categories)
        table.fill(samples, np.arange(len(table.rows)), self.label_column)
        unlabelled = samples.labels is None and {LABEL, "labels"}.isdisjoint(samples.columns)
        listed = tree.where(np.bincount(table.rows, minlength=len(tree)) > 0)
        if self.labels is None and unlabelled and self._has_classes(listed) and not listed.folders.get(()):
            whole = tree if self.categories is None else listed
            classed = labelling.by_folder(whole, self.path, self.categories)
            assert classed.labels is not None
            samples.labels = classed.labels[finder_of(classed.images).find(list(samples.images.names))]
            samples.categories = classed.categories
        return samples

    def _compare_sizes(self, samples: Samples) -> None:
        """A partner whose size is not its image's makes a bad sample. Another image may be a whole multiple of it."""
        partners = {field: column.tree for field, column in samples.columns.items() if isinstance(column, TreeFiles)}
        if not partners:
            return
        images = samples.images
        sizes = current_sizes(images, self.exif, f"{self.labels} {self.metadata is None}")
        samples.columns[IMAGE] = Recorded(TreeFiles(images), sizes)
        for field, tree in partners.items():
            kind = samples.kinds[field]
            theirs = current_sizes(tree, self.exif and kind != "segmentation", f"{field} of {images.path}")
            samples.columns[field] = Recorded(samples.columns[field], theirs)
            if kind == "segmentation" and self.palette is None and tree.names.at(0).lower().endswith(".npy"):
                samples.columns[field] = Masks(samples.columns[field], stored_values)
            known = sizes.all(1) & theirs.all(1)
            small, large = np.minimum(sizes, theirs), np.maximum(sizes, theirs)
            times = large[:, :1] // np.maximum(small[:, :1], 1) if kind == "image" else 1
            fits = (sizes * times == theirs).all(1) | (theirs * times == sizes).all(1)
            samples.faults[field] = {
                row: self._misfit(f"{tree.path}/{tree.names.at(row)}", theirs[row], images.names.at(row), sizes[row])
                for row in np.flatnonzero(known & ~fits).tolist()
            }

    def _misfit(self, partner: str, theirs: Ints, image: str, size: Ints) -> str:
        fix = "bring them to one size"
        if theirs.tolist() == size.tolist()[::-1]:
            fix = f"if only one of them follows the photo's EXIF orientation, give exif={not self.exif}"
        return f"{partner!r} is {theirs[1]}×{theirs[0]} pixels, but its image {image!r} is {size[1]}×{size[0]}; {fix}"

    def _colour(self, samples: Samples, here: Location) -> None:
        given = self.palette
        if isinstance(given, str | os.PathLike):
            above = here / ".." / os.fspath(given)
            unknown = not (here / os.fspath(given)).is_file() and not os.path.isfile(given) and above.is_file()
            given = read_label_map(above.read() if unknown else companion(given, here, "palette")[1], os.fspath(given))
        palette = Palette(given)
        masks = [field for field, kind in samples.kinds.items() if kind == "segmentation"]
        if not masks:
            raise ValueError("palette= gives the colours of masks: name their folder with paired={'segmentation': ...}")
        for field in masks:
            samples.columns[field] = Masks(samples.columns[field], palette)
        samples.categories = samples.categories or palette.names
