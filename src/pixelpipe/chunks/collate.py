"""From samples to batches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from pixelpipe.chunks.buffers import Destination
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, WHOLE, Arrays, Column, FieldName, Objects, Texts, Tuples
from pixelpipe.fields import IMAGE, Sample, Schema, is_per_object
from pixelpipe.image.half_floats import as_tensor
from pixelpipe.transforms.eager.samples import kinds_by_type
from pixelpipe.types import Array


def collate(chunk: Chunk, schema: Schema, destination: Destination) -> Any:
    """A dict of fields; for samples that are tuples or lists, a tuple of them."""
    schema = schema.declaring(_typed_objects(chunk, schema)) if schema.opaque and len(chunk) else schema
    if isinstance(whole := chunk.columns.get(WHOLE), Tuples):  # any other column only names the samples
        return _field(WHOLE, whole, chunk, schema, destination)
    batch = {}
    for field, column in chunk.columns.items():
        if (values := _field(field, column, chunk, schema, destination)) is not MISSING:
            batch[field] = values
    return batch.get(WHOLE, batch)


def collate_as_torch(chunk: Chunk, destination: Destination) -> object:
    """What `default_collate` makes of the samples. Images that were written into the batch are not copied."""
    pairs = chunk.columns.get(WHOLE)
    if not isinstance(pairs, Tuples):
        return default_collate(chunk.samples())
    return [
        _field(name, part, chunk, Schema(), destination)
        if isinstance(part, Arrays) or (isinstance(part, Objects) and part.types in ({int}, {torch.Tensor}))
        else default_collate(part.values())
        for name, part in enumerate(pairs.parts)
    ]


def _typed_objects(chunk: Chunk, schema: Schema) -> dict[str, str]:
    """The fields that hold `tv_tensors` with an entry for each object, in every sample."""
    columns = {name: column for name, column in chunk.columns.items() if isinstance(column, Objects)}
    found: dict[str, str] = {}
    for row in range(len(chunk)):
        sample = {name: column[row] for name, column in columns.items() if column[row] is not MISSING}
        kinds = kinds_by_type(sample, schema.declared)
        found = {name: kind for name, kind in kinds.items() if is_per_object(kind) and (row == 0 or name in found)}
        if not found:
            break
    return found


def _field(field: FieldName, column: Column, chunk: Chunk, schema: Schema, destination: Destination) -> Any:
    if isinstance(column, Tuples):
        parts = zip(column.names, column.parts, strict=True)
        return tuple(_field(name, part, chunk, schema, destination) for name, part in parts)
    if isinstance(column, Texts):
        return column.items
    listed = is_per_object(schema.kind(field))
    if isinstance(column, Arrays) and (column.array.ndim == 1 or not listed):
        array = column.stacked()
        return as_tensor(array if array.ndim > 1 else _numbers(array))
    values = column.values()
    types = set(map(type, values))
    name = "the sample" if field is WHOLE else f"field {field!r}"
    if type(MISSING) in types:
        if str(field).startswith("__"):  # such as `__url__`, which only some of the sources in a sum give
            return [None if value is MISSING else value for value in values]
        if len(types) == 1:  # the samples that had it were skipped or filtered out
            return MISSING
        row = next(row for row, value in enumerate(values) if value is MISSING)
        raise ValueError(
            f"sample {chunk.name(row)} lacks {'the form' if field is WHOLE else name} that others in its batch have: "
            'name the fields that you need in .select, and on_error="skip" leaves out a sample that lacks one; '
            "or pass collate_fn"
        )
    if listed and not all(map(_is_scalar, values)):
        return values
    if not isinstance(field, str) and all(
        issubclass(kind, tuple | list if field is WHOLE else tuple) for kind in types
    ):
        _same([len(value) for value in values], "length", name, chunk)
        split = Tuples([Objects(list(part)) for part in zip(*values, strict=True)])
        batched = _field(field, split, chunk, schema, destination)
        return type(values[0])(*batched) if hasattr(values[0], "_fields") else batched
    kinds = set(map(_kind, types))
    if len(kinds) > 1:
        _same([_kind(type(value)) for value in values], "type", name, chunk)
    kind = kinds.pop()
    if kind in ("bool", "int", "float"):
        return torch.from_numpy(np.array(values, np.int64 if kind == "int" else None))
    return _stack(values, name, chunk, destination) if kind == "tensor" else values


def _is_scalar(value: object) -> bool:
    return isinstance(value, int | float) or getattr(value, "ndim", None) == 0


def _numbers(array: Array) -> Array:
    return array.astype(np.int64, copy=False) if array.dtype.kind in "iu" and array.dtype != np.uint64 else array


def _kind(type_: type) -> str:
    if issubclass(type_, bool | np.bool_):
        return "bool"
    if issubclass(type_, int | np.integer):
        return "int"
    if issubclass(type_, float | np.floating):
        return "float"
    return "tensor" if issubclass(type_, torch.Tensor | np.ndarray) else "other"


def _stack(values: list[Any], name: str, chunk: Chunk, destination: Destination) -> object:
    if any(isinstance(value, np.ndarray) and value.dtype.kind not in "biufc" for value in values):
        return values
    advice = "bring them to one size with a transform, or pass collate_fn (pp.collate_detection keeps lists)"
    if all(value.ndim == 3 and value.shape[1:] == values[0].shape[1:] and len(value) <= 4 for value in values):
        fix = "give images one number of channels with .decode(color='RGB') or T.RGB(), or pass collate_fn"
        _same([len(value) for value in values], "number of channels", name, chunk, fix)
    _same([tuple(value.shape) for value in values], "shape", name, chunk, advice)
    _same([str(value.dtype).removeprefix("torch.") for value in values], "dtype", name, chunk)
    try:
        arrays = [np.asarray(value) for value in values]
    except (TypeError, RuntimeError):  # tensors that NumPy cannot hold, or that need gradients
        return torch.stack(values)
    return torch.from_numpy(
        np.stack(arrays, out=destination.empty((len(arrays), *arrays[0].shape), arrays[0].dtype.type, whole_batch=True))
    )


def _same(
    traits: Sequence[object], what: str, name: str, chunk: Chunk, advice: str = "make them alike with .map"
) -> None:
    for row, trait in enumerate(traits):
        if trait != traits[0]:
            raise ValueError(
                f"cannot batch {name}: its {what} is {trait} in sample {chunk.name(row)} "
                f"but {traits[0]} in sample {chunk.name(0)}; {advice}"
            )


def collate_detection(samples: Sequence[Sample], background: int | None = 0) -> tuple[list[Any], list[Sample]]:
    """The `(images, targets)` lists that torchvision's detection models take. A target is the rest of its sample.

    Those models never find an object that has the label of the `background`, so one is an error. For a model that
    keeps no label for it, pass `functools.partial(pp.collate_detection, background=None)`.
    """
    for labels in (sample.get("labels") for sample in samples if background is not None):
        labels = labels.tolist() if isinstance(labels, torch.Tensor | np.ndarray) else labels
        if isinstance(labels, list | tuple) and background in labels:
            raise ValueError(
                f"an object has the label {background}, which torchvision's detectors take for the background, and so "
                "never find: add 1 with .map(lambda labels: labels + 1, field='labels'), or, for a model with no such "
                "label, use functools.partial(pp.collate_detection, background=None)"
            )
    targets = [{field: value for field, value in sample.items() if field != IMAGE} for sample in samples]
    return [sample[IMAGE] for sample in samples], targets
