"""From a SOURCE on the command line to a pipe."""

from __future__ import annotations

import functools
import inspect
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import numpy as np
import typer

from pixelpipe import datasets
from pixelpipe.cli.tables import is_parquet, open_parquet
from pixelpipe.datasets.coco import coco
from pixelpipe.datasets.options import category_names, closest
from pixelpipe.datasets.voc import voc
from pixelpipe.formats.archive import index_archive
from pixelpipe.formats.litter import is_litter
from pixelpipe.formats.webdataset import DECODED
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.pipes import shards
from pixelpipe.pipes.folder import folder
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.storage.names import scheme

_DATASETS, _FILES = "For a dataset", "For your own files"
_ANNOTATIONS = ("boxes", "labels", "masks", "keypoints", "segmentation")
_SHARDS = ("*.tar", "*.tar.gz", "*.tgz")

Kind = Enum("Kind", {"DATASET": "dataset", "FOLDER": "folder", "PARQUET": "parquet", "SHARDS": "shards", "VOC": "voc"})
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


def _own(*names: str, help: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=_FILES, **more)


@dataclass(frozen=True)
class Source:
    """The fields are the arguments of every command that reads a source."""

    source: Annotated[
        str,
        typer.Argument(
            help="A dataset's name; a folder, zip or tar of images; or shards or Parquet files, as a pattern in quotes."
        ),
    ]
    split: Split = None
    option: Options = None
    root: Annotated[Path | None, typer.Option(help="An existing copy to read.", rich_help_panel=_DATASETS)] = None
    labels: Annotated[str | None, _own(metavar="CSV", help="A table of files and their labels.")] = None
    file_column: Annotated[str | None, _own(help="The table's column of file names: a header, or a number from 0.")] = (
        None
    )
    label_column: Annotated[str | None, _own(help="The table's column of labels.")] = None
    categories: Annotated[
        Path | None, _own(help="The classes in order: a .txt file with a name per line, or the training folder.")
    ] = None
    no_labels: Annotated[bool, _own("--no-labels", help="Read every image, and take no folder for a class.")] = False
    coco: Annotated[Path | None, _own(metavar="JSON", help="COCO annotations of the images in SOURCE.")] = None
    kind: Annotated[
        Kind | None,
        _own(metavar="KIND", help="What SOURCE is, if it is mistaken: dataset, folder, parquet, shards or voc."),
    ] = None

    def open(self, decoder: Any = "tensor") -> Pipe:
        kind = self._detect() if self.kind is None else self.kind.value
        self._only_for("dataset", kind, "root", *["option"] * (kind != "parquet"))
        self._only_for("dataset", kind, *["split"] * (kind not in ("voc", "parquet")))
        self._only_for("folder", kind, *["categories"] * (kind != "voc"))
        self._only_for("folder", kind, "labels", "file_column", "label_column", "no_labels", "coco")
        if kind == "dataset":
            options: dict[str, Any] = dataset_options(self.split, self.option)
            return datasets.load(self.source, decoder=decoder, root=self.root, **options)
        if kind == "parquet":
            return open_parquet(self.source, dataset_options(self.split, self.option), decoder)
        if kind == "shards":
            return shards.webdataset(_index_in(Path(self.source)) or shard_urls([self.source]), decoder=decoder)
        if kind == "voc":
            return voc(self.source, split=self.split, categories=self._classes(), decoder=decoder)
        if sum(map(bool, (self.labels, self.no_labels, self.coco))) > 1:
            raise ValueError("give only one of --labels, --no-labels and --coco")
        if self.coco:
            self._only_for("folder", "coco", "categories")
            return coco(self.source, self.coco, decoder=decoder)
        return folder(
            self.source,
            categories=self._classes(),
            labels=False if self.no_labels else self.labels,
            file_column=_column(self.file_column),
            label_column=_column(self.label_column),
            decoder=decoder,
        )

    def images(self, decoder: Any = "tensor") -> Pipe:
        """With the usual fields, to which shards add an extension, or which they name by it."""
        pipe = self.open(decoder)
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

    def _detect(self) -> str:
        path = Path(self.source).expanduser()
        if self.labels or self.no_labels or self.coco:
            return "folder"
        if is_parquet(self.source):
            return "parquet"
        if scheme(self.source):
            return "shards"
        if self.source.lower() in map(str.lower, datasets.list()) and (self.split or self.option or not path.exists()):
            return "dataset"
        if path.is_dir():
            layouts = [found for above in ("", "VOC*/", "VOCdevkit/*/") for found in path.glob(f"{above}JPEGImages")]
            if any(found.with_name("Annotations").is_dir() for found in layouts):
                return "voc"
            return "shards" if (found := _shards_in(path)) and (_index_in(path) or _is_shard(found[0])) else "folder"
        if path.is_file():
            return "shards" if path.suffix == ".json" or _is_shard(path) else "folder"
        if re.search(r"[*?\[{]|::", self.source):
            return "shards"
        if re.fullmatch(r"[\w-]+", self.source):
            raise ValueError(
                f"{self.source!r} is not a file, a folder or a dataset. {closest(self.source, datasets.list())}"
            )
        return "folder"

    def _only_for(self, wanted: str, kind: str, *fields: str) -> None:
        for field in fields:
            if kind != wanted and getattr(self, field):
                raise ValueError(
                    f"--{field.replace('_', '-')} is for a {wanted}, but {self.source} is read as {kind!r}"
                )


def shard_urls(given: Sequence[str]) -> str | list[str]:
    """Patterns and folders of shards, also where the shell has expanded a pattern already."""
    urls: list[str] = []
    for name in given:
        path = Path(name).expanduser()
        if os.path.isdir(path):  # unlike Path.is_dir, it accepts a URL too long to be a file's name
            urls += map(str, _shards_in(path))
        elif len(given) == 1 and (not os.path.isfile(path) or path.suffix == ".json"):
            return name
        else:
            urls += [str(path)] if os.path.isfile(path) else list(shards.urls(name))
    if not urls:
        raise FileNotFoundError(f"{given[0]} holds no shards: none of {', '.join(_SHARDS)}")
    return urls


def _shards_in(path: Path) -> list[Path]:
    return sorted(file for pattern in _SHARDS for file in path.glob(pattern) if not is_litter(file.name))


def _index_in(path: Path) -> str | None:
    """The index that `pack` left, which also has the class names."""
    found = list(path.expanduser().glob("*-index.json")) if os.path.isdir(path.expanduser()) else []
    if len(found) > 1:
        raise ValueError(f"{path} holds several sets of shards: give one's index, such as {min(found)}")
    return str(found[0]) if found else None


def _is_shard(path: Path) -> bool:
    """Whether a tar starts as a WebDataset does, with several files for one key, one of which is not an image."""
    if path.suffix.lower() == ".zip":
        return False
    index = index_archive(path)
    paths = [Path(name) for name in index.names(np.arange(min(len(index), 50)))]
    members = [
        (path.parent / path.name.partition(".")[0], path.suffix[1:]) for path in paths if not is_litter(path.name)
    ]
    return any(a[0] == b[0] and (a[1] in DECODED or b[1] in DECODED) for a, b in pairwise(members))


def _column(text: str | None) -> str | int | None:
    return int(text) if text is not None and text.isdecimal() else text


def reads_source(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the arguments of `Source`, in place of its first parameter."""
    shared = _parameters(Source)

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        command(Source(**{parameter.name: arguments.pop(parameter.name) for parameter in shared}), **arguments)

    parameters = [shared[0], *_parameters(command)[1:], *shared[1:]]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameters(target: Any) -> list[inspect.Parameter]:
    hints = get_type_hints(target, include_extras=True)
    return [one.replace(annotation=hints[one.name]) for one in inspect.signature(target).parameters.values()]
