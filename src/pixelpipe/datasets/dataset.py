"""The contract of a dataset: which files it needs, and how their members become samples."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from pixelpipe.datasets.options import DatasetConfig, DatasetInfo
from pixelpipe.datasets.resources import DatasetFolder, OnlineResource
from pixelpipe.image.decoder import Decoder, ImageDecoder
from pixelpipe.integrations.torch_workers import alone
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.base import Source
from pixelpipe.sources.gather import Named

Shuffler = Callable[[Pipe], Pipe]


class Dataset(ABC):
    """Subclasses give `info`, `resources` and `_make_datapipe`, and `datasets.register` files them by name."""

    @property
    @abstractmethod
    def info(self) -> DatasetInfo:
        """The name, classes and options. It must need neither the network nor the data."""

    @abstractmethod
    def resources(self, config: DatasetConfig) -> Sequence[OnlineResource]:
        """The files that this choice of options needs."""

    @abstractmethod
    def _make_datapipe(
        self, resource_dps: list[Pipe], *, config: DatasetConfig, shuffler: Shuffler, decoder: ImageDecoder
    ) -> Pipe:
        """Samples from one pipe of `(name, stream)` per resource. End in `shuffler(samples).decode(decoder)`."""

    @property
    def name(self) -> str:
        """The name under which it is registered."""
        return self.info.name

    @property
    def default_config(self) -> DatasetConfig:
        """The first allowed value of each option."""
        return self.info.default_config

    def make_config(self, **options: object) -> DatasetConfig:
        """Checks the options that were given, and fills in the rest. Override it where they depend on each other."""
        return self.info.make_config(**options)

    def to_datapipe(
        self,
        root: str | os.PathLike[str],
        *,
        config: DatasetConfig | None = None,
        decoder: Decoder = "tensor",
        shuffler: Shuffler | None = None,
        color: str | None = "auto",
        exif: bool = False,
        draft: bool = False,
        download: bool = True,
        verify: bool = True,
    ) -> Pipe:
        """The samples, from the files in `root`. Missing ones are fetched into it if `download` allows."""
        config = self.make_config() if config is None else config
        decoding = ImageDecoder(decoder, color=color, exif=exif, draft=draft)
        store = DatasetFolder(Path(os.path.abspath(Path(root).expanduser())), self.name, copy=not download)
        pipes = [resource._open(store, verify) for resource in self.resources(config)]
        with alone():
            pipe = self._make_datapipe(pipes, config=config, shuffler=shuffler or _unchanged, decoder=decoding)
        if not isinstance(pipe, Pipe):
            raise TypeError(
                f"{type(self).__name__}._make_datapipe returned {type(pipe).__name__}, not a Pipe; "
                "end it with `return shuffler(samples).decode(decoder)`"
            )
        chosen = "".join(f", {option}={value!r}" for option, value in config.items())
        if isinstance(pipe._source, Source):  # errors and plans then name the dataset, and not its columns or archive
            pipe = pipe._on(Named(pipe._source, f"load({self.name!r}{chosen})"))
        return Pipe(pipe, categories=self.info.categories) if pipe.categories is None and self.info.categories else pipe


def _unchanged(pipe: Pipe) -> Pipe:
    return pipe
