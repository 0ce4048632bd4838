"""CIFAR-10 and CIFAR-100, whose batches are pickles. They are read without running anything that they name."""

from __future__ import annotations

import io
import pickle
from typing import Any

import numpy as np

from pixelpipe.datasets.builtin.base import Published
from pixelpipe.datasets.files import by_name
from pixelpipe.datasets.options import DatasetConfig
from pixelpipe.pipes.pipe import Pipe


class Cifar10(Published):
    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        batches = [f"data_batch_{number}" for number in range(1, 6)] if config.split == "train" else ["test_batch"]
        return _samples(files[0], [f"cifar-10-batches-py/{batch}" for batch in batches], label="labels")


class Cifar100(Published):
    def samples(self, files: list[Pipe], config: DatasetConfig) -> Pipe:
        names = [f"cifar-100-python/{config.split}"]
        return _samples(files[0], names, label="fine_labels", coarse_label="coarse_labels")


def _samples(archive: Pipe, names: list[str], **fields: str) -> Pipe:
    members = by_name(archive)
    batches = [read_batch(members.read(name), name) for name in names]
    images = np.concatenate([np.frombuffer(batch["data"].content, np.uint8) for batch in batches])
    labels = {field: np.concatenate([batch[key] for batch in batches], dtype=np.int64) for field, key in fields.items()}
    return Pipe({"image": images.reshape(-1, 3, 32, 32), **labels})


def read_batch(data: bytes, name: str) -> dict[str, Any]:
    try:
        batch = _Unpickler(io.BytesIO(data), encoding="bytes").load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"{name} is not one of CIFAR's batches ({error}); fetch the dataset again") from error
    return {key.decode() if isinstance(key, bytes) else key: value for key, value in batch.items()}


class _Inert:
    """Stands in for NumPy's constructors, which are not safe with arbitrary arguments, and keeps an array's bytes."""

    content: object = None

    def __init__(self, *arguments: object) -> None:
        self.content = arguments[0] if arguments else None

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.content = state[-1]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return type("Inert", (_Inert,), {})  # a class of its own, since a pickle can set a class's attributes
        if (module, name) == ("_codecs", "encode"):
            return lambda text, encoding: text.encode("latin1")  # how Python 3 writes bytes for Python 2
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which was not run")
