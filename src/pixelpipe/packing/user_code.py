"""Finds the user's code in a pipe, which may keep state, and so is neither skipped nor run on threads unasked."""

from __future__ import annotations

import pickle
import random
from collections.abc import Iterator, Sequence

import numpy as np
import PIL.Image
import torch

from pixelpipe.cache.results import ResultCache
from pixelpipe.cache.signature import Signature
from pixelpipe.chunks.lazy import Call, UnreadFile, settle
from pixelpipe.formats.zip import InflatingStream
from pixelpipe.packing.resizing import Shrink
from pixelpipe.sources.node import Node
from pixelpipe.sources.python_objects import Indexable, runs_user_code
from pixelpipe.sources.torchvision_datasets import NativeDataset
from pixelpipe.stages.base import Stage, UserStage
from pixelpipe.stages.declare import Declare
from pixelpipe.stages.decode import Decode
from pixelpipe.stages.flat_map import FlatMap
from pixelpipe.stages.map import Map
from pixelpipe.stages.rename import Rename
from pixelpipe.stages.select import Select
from pixelpipe.stages.transform import TransformStage
from pixelpipe.storage.streams import FileSlice, MemoryStream, read_all
from pixelpipe.transforms.adapters.albumentations.pipeline import Pipeline


def start_of_tail(nodes: Sequence[Node]) -> int:
    """Where the first node's tail begins. With a user's decoder there is none, since a transform would call that."""
    stages = nodes[0].stages
    start = len(stages)
    if any(isinstance(stage, Decode) and calls_user(stage) for node in nodes for stage in node.stages):
        return start
    for place, stage in reversed(list(enumerate(stages))):
        if isinstance(stage, TransformStage | Shrink) and not calls_user(stage):
            start = place
        elif not isinstance(stage, Select | Rename | Declare):
            break
    return start


def calls_user(stage: Stage) -> bool:
    if isinstance(stage, UserStage):
        module = str(getattr(getattr(stage.fn, "func", stage.fn), "__module__", ""))
        return not module.startswith(("pixelpipe.datasets.", "pixelpipe.readers."))
    if isinstance(stage, ResultCache):
        return stage.has_foreign_code
    parts = stage.chain.modules() if isinstance(stage, TransformStage) else ()
    if any(isinstance(part, Pipeline) and part.description() is None for part in parts):
        return True  # its signature does not show its settings
    return isinstance(stage, TransformStage | Decode) and bool(Signature(stage).foreign)


def takes_whole_samples(stage: Stage) -> bool:
    return isinstance(stage, Map | FlatMap) and stage.field is None


def is_dataset(source: object) -> bool:
    if isinstance(source, NativeDataset):
        return source.runs_user_code()
    return isinstance(source, Indexable) and runs_user_code(source.data)


def nodes_in(node: Node) -> Iterator[Node]:
    yield node
    for inner in [node.source] if isinstance(node.source, Node) else node.source.nodes:
        yield from nodes_in(inner)


def global_generators() -> bytes:
    """The states of Python's, NumPy's and torch's generators. Code that draws from them cannot run on threads."""
    return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()])


def detached(value: object, copies: bool) -> object:
    """A value that a worker can read later, and twice. The user's code may close a file or refill a buffer by then."""
    if copies and isinstance(value, Call):
        value = settle(value)
    if isinstance(value, UnreadFile) and _is_foreign_stream(value.source):
        return UnreadFile(_in_memory(value.source), value.extension, value.decoder, value.kind)
    if _is_foreign_stream(value):
        return _in_memory(value)
    if not copies:
        return value
    if isinstance(value, np.ndarray):
        return value.copy(order="K")
    if isinstance(value, torch.Tensor):
        return value.detach().to("cpu", copy=True)
    if isinstance(value, PIL.Image.Image):
        return value.copy()
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, dict):
        return {name: detached(inner, copies) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(detached(inner, copies) for inner in value)
    return value


def _is_foreign_stream(value: object) -> bool:
    return hasattr(value, "read") and not isinstance(value, FileSlice | MemoryStream | InflatingStream)


def _in_memory(stream: object) -> MemoryStream:
    return MemoryStream(read_all(stream), str(getattr(stream, "name", "a stream")))
