"""From parsed annotations to a pipe: which way up each image was labelled, and whether its annotations still fit."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pixelpipe.chunks.columns import Column
from pixelpipe.fields import IMAGE, KEY
from pixelpipe.formats.outlines import Outlines
from pixelpipe.formats.problems import refuse
from pixelpipe.formats.spelling import check_spelling
from pixelpipe.formats.table import Table
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.keypoints import KeypointSource
from pixelpipe.readers.options import Decoding
from pixelpipe.readers.resizing import ResizedMasks, scaled
from pixelpipe.sources.files.sizes import both_sizes
from pixelpipe.sources.files.tree import Tree, TreeFiles
from pixelpipe.sources.objects import ObjectTable
from pixelpipe.sources.tables.columns import ColumnSource
from pixelpipe.storage.terminal import printable, warn
from pixelpipe.types import Ints, Mask

FORMAT = 3  # of `to_table`; raise it whenever a reader would store another table for the same files
_SLACK = 1.02  # a box that reaches this far, as a share of a side, still counts as inside the image

LabelledSize = Literal["recorded", "actual"] | None


class MisfitWarning(UserWarning):
    """Annotations that do not fit their images. `causes` has a sentence for each such file."""

    def __init__(self, message: str, causes: dict[str, str] | None = None) -> None:
        super().__init__(printable(message))
        self.causes = causes or {}


@dataclass
class ImageAnnotations:
    """What a format says of a set of images. Image i has the `__key__` `keys[i]`, and the `image_id` `ids[i]`."""

    keys: list[str]
    objects: ObjectTable
    ids: Sequence[int | str] | None = None
    doubts: list[str | Warning] = field(default_factory=list)  # what the user should be warned of
    drawn_upright: bool = False  # whether the tool that wrote them shows photos upright, whatever sizes it records
    mirrored: str = ""  # which keypoints a flip swaps, as `mirror_text` gives it

    def check(self, name: str) -> ImageAnnotations:
        """Notes images that are listed twice. `name` is the set's, for the warnings."""
        owners: dict[str, int | str] = {}
        listed = zip(self.keys, self.ids or (), strict=False)
        if twice := [(key, number) for key, number in listed if owners.setdefault(key, number) != number]:
            key, number = twice[0]
            self.doubts.append(
                f"{name} lists {len(twice):,} image(s) again under another id, such as {key} ({owners[key]!r} and "
                f"{number!r}); each entry is a sample, so if they are different photos, give them different file names"
            )
        return self

    def check_spelling(self, name: str, fix: str = "") -> None:
        """Refuses two classes that have objects, and may be one."""
        check_spelling((self.objects.categories[label] for label in self.used_labels()), name, fix)

    def used_labels(self) -> list[int]:
        return np.flatnonzero(np.bincount(np.asarray(self.objects.fields.get("labels", ()), np.int64))).tolist()

    def to_table(self) -> Table:
        """Flat arrays, which can be stored and mapped. What is not a number is JSON, in `header`."""
        objects = self.objects
        arrays = {name: values for name, values in objects.fields.items() if isinstance(values, np.ndarray)}
        header = {name: value for name, value in vars(self).items() if name != "objects"} | {
            "categories": objects.categories,
            "shapes": {name: values.shape for name, values in arrays.items()},
            "lists": {name: values for name, values in objects.fields.items() if name not in arrays},
        }
        return {
            "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
            "starts": objects.starts,
            "sizes": objects.sizes.ravel(),
            **{name: values.ravel() for name, values in arrays.items()},
            **({} if objects.outlines is None else objects.outlines.table()),
        }

    @staticmethod
    def from_table(table: Table) -> ImageAnnotations:
        header = json.loads(table["header"].tobytes())
        fields = {name: table[name].reshape(shape) for name, shape in header.pop("shapes").items()}
        fields |= header.pop("lists")
        outlines = Outlines.from_table(table) if "points" in table else None
        objects = ObjectTable(
            table["starts"], fields, table["sizes"].reshape(-1, 2), header.pop("categories"), outlines
        )
        return ImageAnnotations(objects=objects, **header)

    def pipe(
        self,
        name: str,
        images: Tree,
        decoding: Decoding,
        owner: str | None,
        labelled_size: LabelledSize = None,
        absent: Mask | None = None,
        **columns: Column,
    ) -> Pipe:
        """The decoded samples, whose files are `images`. It warns the reader's caller of the `doubts`.

        Every image's size is compared with the recorded one, unless the reader has measured those itself and gives no
        `owner`. Otherwise `owner` names these annotations, under which the measurements are stored. Images that are
        `absent` have been refused already, and are left out.
        """
        if labelled_size not in (None, "recorded", "actual"):
            raise ValueError(f"labelled_size must be 'recorded' or 'actual', not {labelled_size!r}")
        absent = np.zeros(len(images), bool) if absent is None else absent
        upright, sizes = np.full(len(images), bool(decoding.exif)), self.objects.sizes
        if owner is not None:
            upright, sizes = self._measure(images, decoding.exif, owner, absent)
            columns |= self._fit(images, sizes, labelled_size, has_masks=bool(columns))
        samples = self.samples(images, sizes, name, **columns)
        for doubt in dict.fromkeys(self.doubts):
            warn(doubt, stacklevel=3)
        turned, stored = (decoding._replace(exif=exif).apply(samples) for exif in (True, False))
        if upright.all() or not upright.any():
            pipe = turned if upright.all() else stored
        else:
            pipe = (turned + stored).subset(np.arange(len(samples)) + len(samples) * ~upright)
        return pipe.subset(np.flatnonzero(~absent)) if absent.any() else pipe

    def samples(self, images: Tree, sizes: Ints, name: str | None = None, **columns: Column) -> Pipe:
        """The samples, not decoded yet, of images that have these heights and widths."""
        objects, outside = self.objects.clipped(sizes)
        causes = {}
        for row in outside.tolist():
            image = objects.image_of(row)
            causes[images.names.at(image)] = (
                f"it is {_size(sizes[image])}, but has a box at {objects.boxes[row].tolist()}"
            )
        what = f"{len(outside):,} box(es) in {images.path} lie outside their image"
        if len(outside) > max(1, len(objects.boxes) // 10):  # too many for slips, so all the boxes are suspect
            refuse(
                f"{what}, as in {': '.join(next(iter(causes.items())))}; if the images were resized, record the size "
                "that they were labelled at, and give labelled_size='recorded'"
            )
        self._note_misfits(what, causes, "correct them")

        fields: dict[str, object] = {KEY: self.keys, IMAGE: TreeFiles(images, sizes)}
        if self.ids is not None:
            numbered = all(isinstance(image, int) and abs(image) < 2**63 for image in self.ids)
            fields["image_id"] = np.array(self.ids, np.int64) if numbered else list(map(str, self.ids))
        fields |= objects.columns() | columns
        source = KeypointSource(fields, name, self.mirrored) if self.mirrored else ColumnSource(fields, name)
        pipe = Pipe(source, categories=objects.categories or None)
        if objects.outlines is not None:
            pipe._calls += 1  # checkpoints count masks as a stage, and a stage's number seeds the user's code in it
        return pipe

    def _measure(self, images: Tree, exif: bool | None, owner: str, absent: Mask) -> tuple[Mask, Ints]:
        """Whether each image is to be turned as its EXIF says, and its size then, which is 0 if it cannot be read."""
        labelled = self.objects.sizes

        def in_doubt(stored: Ints, upright: Ints) -> Mask:
            misfit = (stored != labelled) & (labelled > 0)
            return np.asarray((misfit | (stored != upright) | (stored == 0)).any(1))

        stored, upright = both_sizes(images, owner, in_doubt)
        stored[absent] = upright[absent] = 0
        turned = np.full(len(images), bool(exif))
        if exif is None or exif:
            labelled_upright, labelled = self._orientations(images, stored, upright)
            turned |= labelled_upright
        sizes = np.where(turned[:, None], upright, stored)
        labelled = np.where(labelled > 0, labelled, sizes)
        self.objects = replace(self.objects, sizes=labelled)
        return turned, sizes

    def _fit(self, images: Tree, sizes: Ints, labelled_size: LabelledSize, has_masks: bool) -> dict[str, Column]:
        """Scales, keeps or refuses the annotations of images that lack their recorded size, as `labelled_size` says.

        It returns the columns that then replace the objects' own.
        """
        labelled = self.objects.sizes
        if not (wrong := (labelled != sizes).any(1) & sizes.all(1)).any():
            return {}

        def causes(rows: Mask) -> dict[str, str]:
            return {
                images.names.at(row): f"it is {_size(sizes[row])}, but was labelled as {_size(labelled[row])}"
                for row in np.flatnonzero(rows).tolist()
            }

        has_objects = (np.diff(self.objects.starts) > 0) & ("boxes" in self.objects.fields)
        in_doubt = wrong & (has_masks | (has_objects & (np.abs(labelled - sizes) > 1).any(1)))
        if labelled_size is None or has_masks:
            fix = (
                "if the images were resized since, give labelled_size='recorded' to scale the annotations, and if "
                "only the recorded size is wrong, labelled_size='actual'"
            )
            fix = "bring each mask to the size of its image" if has_masks else fix
            sideways = (labelled[wrong] == sizes[wrong, ::-1]).all()
            fix = f"check exif=; or else, {fix}" if sideways else fix
            for name, cause in causes(in_doubt).items():
                refuse(f"{name} in {images.path}: {cause}; {fix}")
            harmless = causes(wrong & ~in_doubt)
            what = f"{len(harmless):,} image(s) in {images.path} do not have their recorded size"
            self._note_misfits(what, harmless, "check exif=" if sideways else "no object is over a pixel out")
        actual = np.where(wrong[:, None], sizes, labelled)
        before = self.objects
        self.objects = scaled(before, actual) if labelled_size == "recorded" else replace(before, sizes=actual)
        if before.outlines is None or labelled_size == "actual":
            return {}
        return {"masks": ResizedMasks(before.columns()["masks"], actual, wrong)}

    def _orientations(self, images: Tree, stored: Ints, upright: Ints) -> tuple[Mask, Ints]:
        """Whether each photo was labelled upright, and the size that it was labelled at.

        A quarter turn shows in a photo's recorded size, or in where its boxes fit. Other photos follow most of those.
        """
        recorded, reach, quarter = self.objects.sizes, _reach(self.objects), (stored != upright).any(1)
        as_stored, as_upright = (quarter & (recorded == sizes).all(1) for sizes in (stored, upright))
        in_stored, in_upright = ((reach <= sizes * _SLACK + 1).all(1) for sizes in (stored, upright))
        only_upright, only_stored = quarter & in_upright & ~in_stored, quarter & in_stored & ~in_upright
        misrecorded = as_stored & only_upright  # some tools record the stored size, and then show the photo upright
        if self.drawn_upright or (misrecorded.any() and not (as_stored & only_stored).any()):
            misrecorded = as_stored & ~only_stored
        if misrecorded.any() and not self.drawn_upright:
            self.doubts.append(
                f"{images.names.at(int((as_stored & only_upright).argmax()))} in {images.path} has its stored size "
                f"recorded, but its boxes fit only when it is upright, so {misrecorded.sum():,} such photo(s) are "
                "turned as their EXIF says; if that is wrong, give exif=False"
            )
        unrecorded = ~recorded.all(1)
        yes = as_upright | misrecorded | (unrecorded & only_upright)
        no = (as_stored & ~misrecorded) | (unrecorded & only_stored)
        usual = yes.sum() >= no.sum()
        if yes.any() and no.any():
            self.doubts.append(
                f"in {images.path}, {images.names.at(int(yes.argmax()))} was labelled upright, but "
                f"{images.names.at(int(no.argmax()))} as it is stored, ignoring its EXIF orientation. Each is read as "
                f"it was labelled; photos whose size does not tell are read {'upright' if usual else 'as stored'}"
            )
        return np.where(yes | no, yes, usual), np.where(misrecorded[:, None], upright, recorded)

    def _note_misfits(self, what: str, causes: dict[str, str], fix: str) -> None:
        if causes:
            name, cause = next(iter(causes.items()))
            message = f"{what}, as in {name}: {cause}; {fix}. `pixelpipe check` lists them all"
            self.doubts.append(MisfitWarning(message, causes))


def _reach(objects: ObjectTable) -> NDArray[np.float32]:
    """N×2: how far down and how far right each image's boxes go."""
    reach, filled = np.zeros(objects.sizes.shape, np.float32), np.diff(objects.starts) > 0
    if len(objects.boxes):
        reach[filled] = np.maximum.reduceat(objects.boxes[:, 3:1:-1], objects.starts[:-1][filled])
    return reach


def _size(size: Ints) -> str:
    return f"{size[1]}×{size[0]}"
