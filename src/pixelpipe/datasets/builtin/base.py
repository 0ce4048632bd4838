"""What the published datasets share. Their files, checksums and class names come from the catalogue."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import IO, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from pixelpipe.datasets.catalog import listed_categories, listed_facts
from pixelpipe.datasets.dataset import Dataset, Shuffler
from pixelpipe.datasets.options import DatasetConfig, DatasetInfo
from pixelpipe.datasets.resources import GDriveResource, HttpResource, ManualResource, OnlineResource
from pixelpipe.formats.extras import need
from pixelpipe.formats.text import lines
from pixelpipe.image.decoder import ImageDecoder
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.files.tree import FileIndex
from pixelpipe.storage.streams import read_all
from pixelpipe.types import Array, Json


class Published(Dataset):
    """A subclass names its options, and turns the files that the catalogue lists into samples."""

    options: ClassVar[Mapping[str, Sequence[object]]] = {"split": ("train", "test")}
    digits: ClassVar[bool] = False  # whether the classes are "0" to "9", and so need no file

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    @cached_property
    def facts(self) -> dict[str, Json]:
        return listed_facts(self.name)

    @cached_property
    def info(self) -> DatasetInfo:
        return DatasetInfo(
            self.name,
            categories=self.categories(),
            homepage=self.facts["homepage"],
            license=self.facts.get("license"),
            valid_options=self.options,
        )

    def categories(self) -> Sequence[str] | int:
        """The class names under the default options."""
        return 10 if self.digits else listed_categories(self.name)

    def resources(self, config: DatasetConfig) -> list[OnlineResource]:
        return [
            self._resource(file)
            for file in self.facts["files"]
            if all(config[option] in values for option, values in file.get("needed_for", {}).items())
        ]

    def _resource(self, file: dict[str, Json]) -> OnlineResource:
        known = {"file_name": file["name"], "sha256": file["sha256"], "size": file.get("bytes")}
        resource: OnlineResource
        if "urls" in file:
            resource = HttpResource(file["urls"][0], mirrors=file["urls"][1:], **known)
        elif "gdrive_id" in file:
            resource = GDriveResource(file["gdrive_id"], **known)
        else:
            resource = ManualResource(f"Log in at {self.facts['manual_page']} and download it.", **known)
        resource._extracted = file.get("extracted", {})
        resource._folders = self.facts.get("folders", ())
        resource._tidy = False
        return resource

    @abstractmethod
    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        """The samples, with their images not yet decoded."""

    def _make_datapipe(
        self, resource_dps: list[Pipe], *, config: DatasetConfig, shuffler: Shuffler, decoder: ImageDecoder
    ) -> Pipe:
        samples = self.samples(resource_dps, config)
        # Only a count can tell that a tree is incomplete, where the dataset does not list its images.
        published = self.facts.get("samples", {}).get(config.split, len(samples))
        if len(samples) != published:
            warnings.warn(
                f"this copy of {self.name} has {len(samples)} {config.split} images, but {published} were published; "
                "if it is not meant to be a part, extract it again",
                stacklevel=4,
            )
        return shuffler(samples).decode(decoder)

    def labels_of(self, names: Iterable[str], categories: Sequence[str] | None = None) -> list[int]:
        places = {name: label for label, name in enumerate(categories or self.info.categories)}
        try:
            return [places[name] for name in names]
        except KeyError as error:
            raise ValueError(f"{self.name} has no class {error}; move what is not its own out of this copy") from None


def labelled(files: FileIndex, names: list[str], labels: ArrayLike, /, **columns: object) -> Pipe:
    """Samples of the images with these names, which are their keys too."""
    return Pipe({"__key__": names, "image": files.column(names), "label": np.asarray(labels, np.int64), **columns})


def only_stream(file: Pipe) -> IO[bytes]:
    """The stream of a resource that is not an archive."""
    stream: IO[bytes] = file[0][1]
    return stream


def only_lines(file: Pipe) -> list[str]:
    return lines(read_all(stream := only_stream(file)), stream.name)


def read_mat(stream: IO[bytes], **options: object) -> dict[str, Array]:
    return dict(need("scipy.io", "mat", "Reading MATLAB files").loadmat(stream, **options))
