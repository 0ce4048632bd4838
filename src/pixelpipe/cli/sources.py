"""From a SOURCE on the command line to a pipe."""

from __future__ import annotations

import functools
import inspect
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from pixelpipe import datasets
from pixelpipe.cli.source_kind import index_in, kind_of_source, shard_urls, voc_task
from pixelpipe.fields import IMAGE
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.pipes import shards
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.coco import coco
from pixelpipe.readers.folder import folder
from pixelpipe.readers.options import category_names
from pixelpipe.readers.parquet import parquet
from pixelpipe.readers.parquet.source import ParquetSource
from pixelpipe.readers.voc import voc
from pixelpipe.readers.yolo import yolo
from pixelpipe.types import Json

_DATASETS, _FILES = "For a dataset", "For your own files"
_ANNOTATIONS = ("boxes", "labels", "masks", "keypoints", "segmentation")
_FOR_FOLDERS = ("labels", "file_column", "label_column", "no_labels", "metadata", "paired", "palette", "extensions")
_ONLY_FOR = {
    "root": ["dataset"],
    "option": ["dataset", "parquet", "voc", "yolo", "folder", "COCO file"],
    "split": ["dataset", "parquet", "voc", "yolo"],
    "categories": ["folder", "voc", "yolo", "COCO file"],
    "coco": ["folder", "COCO file"],
    **{field: ["folder"] for field in _FOR_FOLDERS},
}


class Kind(Enum):
    DATASET = "dataset"
    FOLDER = "folder"
    PARQUET = "parquet"
    SHARDS = "shards"
    VOC = "voc"
    YOLO = "yolo"


Split = Annotated[str | None, typer.Option("--split", "-s", help="The split.", rich_help_panel=_DATASETS)]
Options = Annotated[
    list[str] | None,
    typer.Option(
        "--option", "-O", metavar="NAME=VALUE", help="An option that `info` lists.", rich_help_panel=_DATASETS
    ),
]


def dataset_options(split: str | None, options: Sequence[str] | None) -> dict[str, str]:
    chosen = {} if split is None else {"split": split}
    for option in options or ():
        name, equals, value = (part.strip() for part in option.partition("="))
        if not equals:
            raise ValueError(f"--option takes NAME=VALUE, such as year=2017, not {option!r}")
        if chosen.setdefault(name, value) != value:
            raise ValueError(f"{name} is given as both {chosen[name]!r} and {value!r}: keep one")
    return chosen


_own = functools.partial(typer.Option, rich_help_panel=_FILES)  # an option for the user's own files


@dataclass(frozen=True)
class SourceArguments:
    """The arguments of every command that reads a SOURCE."""

    source: Annotated[
        str,
        typer.Argument(
            help="A dataset's name; a folder, zip or tar of images; a YOLO data.yaml; or shards or Parquet files, as a "
            "pattern in quotes."
        ),
    ]
    split: Split = None
    option: Options = None
    root: Annotated[Path | None, typer.Option(help="An existing copy to read.", rich_help_panel=_DATASETS)] = None
    labels: Annotated[str | None, _own(metavar="CSV", help="A table of files and their labels.")] = None
    file_column: Annotated[str | None, _own(help="The table's column of files: a header, or a number from 0.")] = None
    label_column: Annotated[str | None, _own(help="The table's column of labels.")] = None
    categories: Annotated[
        Path | None, _own(help="The classes in order: a .txt file with a name per line, or the training folder.")
    ] = None
    no_labels: Annotated[bool, _own("--no-labels", help="Read every image, and take no folder for a class.")] = False
    coco: Annotated[Path | None, _own(metavar="JSON", help="COCO annotations of the images in SOURCE.")] = None
    metadata: Annotated[
        str | None, _own(metavar="TABLE", help="A CSV, JSON Lines or Parquet file of captions or other fields.")
    ] = None
    paired: Annotated[
        list[str] | None,
        _own(metavar="FIELD=FOLDER", help="Files named like the images, as in segmentation=masks or depth=depths."),
    ] = None
    palette: Annotated[
        str | None, _own(help="The masks' colours, by class: a file such as labelmap.txt, '#000,#f00' or 0,255.")
    ] = None
    extensions: Annotated[str | None, _own(help="Those of the files that count as images, such as png,tif.")] = None
    kind: Annotated[
        Kind | None,
        _own(metavar="KIND", help="What SOURCE is, if it is mistaken: dataset, folder, parquet, shards, voc or yolo."),
    ] = None

    def open(self) -> Pipe:
        kind = self._kind()
        self._refuse_other_options("COCO file" if self.coco and kind == "folder" else kind)
        options: dict[str, Json] = dataset_options(self.split, self.option)
        if kind == "dataset":
            return datasets.load(self.source, root=self.root, **options)
        if kind == "parquet":
            return _open_parquet(self.source, options)
        if kind == "shards":
            return shards.webdataset(index_in(Path(self.source)) or shard_urls([self.source]))
        if kind == "voc":
            _refuse_unknown(options, "VOC's layout", "split", "task", "labelled_size")
            options.setdefault("task", voc_task(Path(self.source).expanduser()) or "detection")
            return voc(self.source, categories=self._classes(), **options)
        if kind == "yolo":
            _refuse_unknown(options, "YOLO's layout", "split", "row_format", "kpt_shape")
            if "kpt_shape" in options:
                options["kpt_shape"] = re.findall(r"\w+", options["kpt_shape"])
            return yolo(self.source, categories=self._classes(), **options)
        if self.coco:
            _refuse_unknown(options, "a COCO file", "labelled_size")
            return coco(self.source, self.coco, categories=self._classes(), **options)
        _refuse_unknown(options, "a folder", "decimal", "box_format")
        if self.labels and self.no_labels:
            raise ValueError("give only one of --labels and --no-labels")
        return folder(
            self.source,
            categories=self._classes(),
            labels=False if self.no_labels else self.labels,
            metadata=self.metadata,
            file_column=_column(self.file_column),
            label_column=_column(self.label_column),
            paired=_pairs(self.paired or ()),
            palette=_palette(self.palette),
            extensions=self.extensions,
            **options,
        )

    def images(self) -> Pipe:
        """The pipe with the usual field names, in place of those of a shard's members, such as `jpg` and `cls`."""
        pipe = self.open()
        if "image" in (pipe._schema.names or ()):
            return pipe
        first = list(next(pipe._raw(), {}))
        stems = {field.partition(".")[0]: field for field in first}
        names = {name: stems[name] for name in _ANNOTATIONS if name in stems and name not in first}
        if "cls" in first and "label" not in first:
            names["label"] = "cls"
        if "image" not in first:
            others = [field for field in first if field.rpartition(".")[2] in IMAGE_EXTENSIONS and "." in field]
            others = [field for field in others if field not in names.values()]
            names["image"] = ";".join(["jpg", *sorted(IMAGE_EXTENSIONS - {"jpg"}), "img", *others])
        return pipe.rename(**names) if names else pipe

    def _classes(self) -> Sequence[str] | None:
        if self.categories is None:
            return None
        if self.categories.suffix.lower() == ".txt":
            return category_names(self.categories)
        if (names := folder(self.categories).categories) is None:
            raise ValueError(f"--categories takes a .txt file or class folders, but {self.categories} has no classes")
        return names

    def _kind(self) -> str:
        if self.kind is not None:
            return str(self.kind.value)
        if self.labels or self.no_labels or self.coco or self.metadata or self.paired or self.extensions:
            return "folder"
        return kind_of_source(self.source, bool(self.split or self.option))

    def _refuse_other_options(self, kind: str) -> None:
        for field, kinds in _ONLY_FOR.items():
            if kind not in kinds and getattr(self, field):
                raise ValueError(
                    f"--{field.replace('_', '-')} is for a {kinds[0]}, but {self.source} is read as {kind!r}"
                )


def _refuse_unknown(options: dict[str, Json], what: str, *known: str) -> None:
    if unknown := options.keys() - set(known):
        raise ValueError(f"{what} takes the options {', '.join(known)}, not {min(unknown)!r}")


def _open_parquet(source: str, options: dict[str, Json]) -> Pipe:
    """Its first column of images becomes `image`, if it has no such field."""
    if unknown := options.keys() - {"split", "box_format"}:
        raise ValueError(f"Parquet files take the options split and box_format, not {min(unknown)!r}")
    pipe = parquet(source, **options)
    assert isinstance(pipe._source, ParquetSource)
    if IMAGE in (pipe._schema.names or ()) or not pipe._source.images:
        return pipe
    return pipe.rename(image=pipe._source.images[0])


def _pairs(given: Sequence[str]) -> dict[str, str]:
    """A folder with no field before it holds masks."""
    paired = dict(text.split("=", 1) if re.match(r"\w+=", text) else ["segmentation", text] for text in given)
    if len(paired) < len(given):
        raise ValueError("--paired names a field twice: give each its own, as in --paired depth=FOLDER")
    return paired


def _palette(text: str | None) -> str | list[int | str] | None:
    if text is None or not re.fullmatch(r"[\d#][\w#, ]*", text) or os.path.exists(text):
        return text
    return [int(part) if part.isdecimal() else part for part in text.replace(",", " ").split()]


def _column(text: str | None) -> str | int | None:
    return int(text) if text is not None and text.isdecimal() else text


def reads_source(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the arguments of `SourceArguments`, in place of its first parameter."""
    shared = _parameters(SourceArguments)

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        command(SourceArguments(**{parameter.name: arguments.pop(parameter.name) for parameter in shared}), **arguments)

    parameters = [shared[0], *_parameters(command)[1:], *shared[1:]]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameters(target: Callable[..., object]) -> list[inspect.Parameter]:
    return list(inspect.signature(target, eval_str=True).parameters.values())
