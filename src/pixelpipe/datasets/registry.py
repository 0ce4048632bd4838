"""The table of datasets by name, and the folder that holds their files."""

from __future__ import annotations

import inspect
import os
from pathlib import Path
from typing import TypeVar

from pixelpipe.datasets.builtin import BUILTIN
from pixelpipe.datasets.dataset import Dataset, Shuffler
from pixelpipe.datasets.options import DatasetInfo
from pixelpipe.datasets.resources import DatasetFolder
from pixelpipe.image.decoder import Decoder
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.readers.options import closest
from pixelpipe.storage.terminal import with_printable_errors

_Registered = TypeVar("_Registered", bound=Dataset | type[Dataset])

_datasets: dict[str, Dataset] = {dataset.name: dataset for dataset in BUILTIN}
_home: Path | None = None


def home(path: str | os.PathLike[str] | None = None) -> Path:
    """The folder that holds a folder per dataset. Given a path, this process uses that one from now on."""
    global _home
    if path is not None:
        _home = Path(path).expanduser().absolute()
    if _home is not None:
        return _home
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    default = Path(os.environ.get("TORCH_HOME") or cache / "torch", "datasets", "vision")
    return Path(os.environ.get("PIXELPIPE_HOME") or default).expanduser().absolute()


def names() -> list[str]:
    """The names of all datasets, sorted."""
    return sorted(dataset.name for dataset in _datasets.values())


def find(name: str) -> Dataset:
    if str(name).lower() not in _datasets:
        raise ValueError(f"there is no dataset named {name!r}. {closest(name, names())}")
    return _datasets[str(name).lower()]


def info(name: str) -> DatasetInfo:
    """A dataset's classes, options and credits. It needs neither the network nor the data."""
    return find(name).info


@with_printable_errors
def load(
    name: str,
    *,
    decoder: Decoder = "tensor",
    shuffler: Shuffler | None = None,
    root: str | os.PathLike[str] | None = None,
    color: str | None = "auto",
    exif: bool = False,
    draft: bool = False,
    verify: bool = True,
    **options: object,
) -> Pipe:
    """Loads a dataset by name, as an indexed pipe of dicts. The first time, it downloads its files into `home()`.

        train = datasets.load("cifar10", split="train")

    Args:
        root: a folder with an existing copy, as archives or extracted. Nothing is downloaded then.
        verify: False accepts files that are already there without checking their checksums.
        shuffler: a function from pipe to pipe, which is applied before anything is decoded.
        decoder, color, exif, draft: as for `Pipe.decode`.
        options: the dataset's own, such as `split`. `info(name).valid_options` lists them.
    """
    dataset = find(name)
    return dataset.to_datapipe(
        home() / dataset.name if root is None else root,
        config=dataset.make_config(**options),
        decoder=decoder,
        shuffler=shuffler,
        color=color,
        exif=exif,
        draft=draft,
        download=root is None,
        verify=verify,
    )


def register(dataset: _Registered) -> _Registered:
    """Lets `load` find a dataset by its name, replacing any other. Takes an instance, or decorates a class."""
    instance = dataset() if isinstance(dataset, type) else dataset
    if not isinstance(instance, Dataset):
        raise TypeError(f"cannot register {dataset!r}: subclass pixelpipe.datasets.utils.Dataset")
    for argument in inspect.signature(load).parameters.values():
        if argument.kind is not argument.VAR_KEYWORD and argument.name in instance.info.valid_options:
            raise ValueError(f"{instance.name} has an option {argument.name!r}, which load() takes itself; rename it")
    _datasets[instance.name.lower()] = instance
    return dataset


def on_disk(name: str, /, **options: object) -> dict[str, Path | None]:
    """For each file that these options need: where it, or its extracted tree, lies. Nothing is hashed or fetched."""
    dataset = find(name)
    resources = dataset.resources(dataset.make_config(**options))
    return {
        resource.file_name: resource._find(DatasetFolder(home() / dataset.name, dataset.name)) for resource in resources
    }


def fetch(name: str, /, **options: object) -> list[Path]:
    """Downloads and checks the files that these options need, without reading them."""
    dataset = find(name)
    resources = dataset.resources(dataset.make_config(**options))
    return [resource._obtain(DatasetFolder(home() / dataset.name, dataset.name), verify=True) for resource in resources]
