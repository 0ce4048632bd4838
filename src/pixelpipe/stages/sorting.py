"""Sorts a chunk's rows by how the native core can take their fields, and opens those fields."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, Arrays, Column, Objects, Ragged
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.mapped import Mapped
from pixelpipe.chunks.outlined import Outlined
from pixelpipe.chunks.values import EncodedImage, resolve, settle
from pixelpipe.image import maps
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.options import DecodeOptions
from pixelpipe.storage.cancel import Cancellation
from pixelpipe.storage.streams import FileSlice, MemoryStream, read_all
from pixelpipe.transforms.eager.samples import holds_typed, kind_of_type, kinds_by_type
from pixelpipe.transforms.fused import forms
from pixelpipe.transforms.fused.forms import MASK_FILES, File, Slow

# Each field's name, kind and form, with the first image first; or why the core cannot take the row.
Form = Any
REREADABLE = (FileSlice, MemoryStream)
_PLAIN = frozenset({str, int, float, bool, bytes})


def sort(chunk: Chunk, kinds: dict[str, str], declared: dict[str, str], opaque: bool) -> dict[Form, Sequence[int]]:
    """The rows of each form. `kinds` are the fields that move, apart from any `tv_tensors` in `opaque` samples.

    What the core cannot read itself is read now, and what it cannot decode is decoded. Rows for which that fails leave.
    """
    for name, kind in kinds.items():
        column = chunk.columns[name]
        if column.deferred and not _is_ready(kind, column):
            values = chunk.each(_prepared, column, [kind] * len(chunk))
            chunk.columns[name] = Objects(values)
    if not len(chunk):
        return {}
    typed = opaque and any(_may_be_typed(column) for name, column in chunk.columns.items() if name not in kinds)
    whole = [(name, kind, _form_of_column(name, kind, chunk.columns[name])) for name, kind in kinds.items()]
    counted = sum(kind in ("boxes", "keypoints") for kind in kinds.values()) > 1
    has_image = next(iter(kinds.values()), None) == "image"
    if has_image and not (typed or counted or any(form is None for _, _, form in whole)):
        return {next((form for _, _, form in whole if isinstance(form, Slow)), tuple(whole)): range(len(chunk))}

    groups: dict[Form, list[int]] = {}
    known = {name: form for name, _, form in whole if form is not None}
    listed = [name for name in chunk.columns if typed or name not in known or kinds[name] in ("boxes", "keypoints")]
    columns = {name: _views(chunk.columns[name]) for name in listed if typed or name in kinds}
    for row in range(len(chunk)):
        sample = {name: values[row] for name, values in columns.items() if values[row] is not MISSING}
        own = {name: kind for name, kind in kinds.items() if name in sample or name in known}
        if typed:
            own = forms.changed_fields(sample, declared | kinds_by_type(sample, declared))
        moved = [name for name in sample if own.get(name, "object") != "object"]
        arrays = {name: sample[name] if name in known else _taken(own[name], sample[name]) for name in moved}
        form = forms.form_of_sample(own, arrays, known)
        if typed and any(holds_typed(value) for name, value in sample.items() if name not in own):
            form = Slow("its tv_tensors are nested")
        groups.setdefault(form, []).append(row)
    return dict(groups)


def form_of_lone_files(chunk: Chunk, kinds: dict[str, str]) -> Form | None:
    """What `sort` would find, if the only field that moves is a column of images that the core decodes."""
    ((name, kind),) = kinds.items()
    column = chunk.columns[name]
    options = _options(kind, column) if type(column) is Files and kind == "image" and len(column) else None
    return options and ((name, kind, options),)


def opened(kind: str, form: Hashable, column: Column, cancel: Cancellation | None) -> Any:
    """A column of one form, as `Run` takes it."""
    if kind == "object":
        return column
    if isinstance(column, Files) and isinstance(form, DecodeOptions):
        return ImageBatch(column.ranges, form, cancel, masks=kind == "segmentation")
    if isinstance(column, Arrays) and isinstance(form, int):
        return ImageBatch.from_array(column.array, column.rows, cancel)
    values = _views(column)
    return forms.opened(
        kind, form, [_taken(kind, v) for v in values] if isinstance(column, Objects) else values, cancel
    )


def _options(kind: str, file: Files | EncodedImage) -> DecodeOptions | None:
    """How the core decodes such files, if it can."""
    if file.decoding is None or file.kind != kind:
        return None
    if kind == "segmentation":
        return MASK_FILES
    if kind == "map" and isinstance(file, EncodedImage) and isinstance(file.source, MemoryStream):
        return maps.options_for(file.source.getvalue(), file.decoding.options.exif)
    return file.decoding.options if kind == "image" and file.decoding.fuses else None


def _is_ready(kind: str, column: Column) -> bool:
    if isinstance(column, Files):
        return _options(kind, column) is not None
    return kind != "object" and isinstance(column, Objects) and column.types <= {Mapped, Outlined}


def _prepared(value: Any, kind: str) -> Any:
    value = settle(value)
    if isinstance(value, Mapped | Outlined) and kind != "object":
        return value
    if not (isinstance(value, EncodedImage) and (kind == "map" or _options(kind, value))):
        return resolve(value)
    if not isinstance(value.source, MemoryStream if kind == "map" else REREADABLE):  # a map's header decides its form
        stream = MemoryStream(read_all(value.source), getattr(value.source, "name", "a stream"))
        value = EncodedImage(stream, value.decoding, kind)
    return value if _options(kind, value) else value.resolve()


def _taken(kind: str, value: Any) -> Any:
    """A prepared value, as `forms` knows it."""
    if type(value) is Mapped:
        return value.array
    if isinstance(value, EncodedImage):
        return File(value.source, _options(kind, value) or MASK_FILES)
    return value.masks if type(value) is Outlined else forms.as_array(kind, value)


def _views(column: Column) -> list[Any]:
    """The rows, without the copies that make them a user's own."""
    if isinstance(column, Arrays) and column.array.ndim > 1:
        return [column.array[row] for row in column.rows.tolist()]
    return column.slices() if isinstance(column, Ragged) else column.values()


def _form_of_column(name: str, kind: str, column: Column) -> Hashable | None:
    """The form of all its rows, if that is known without looking at each."""
    if kind == "object":
        return kind if column.complete else None
    if isinstance(column, Files):
        return _options(kind, column) or Slow(f"{name} is not decoded")
    if isinstance(column, Arrays):
        return forms.form_of_array(name, kind, column.array.shape[1:], column.array.dtype)
    if isinstance(column, Ragged) and isinstance(column.items, np.ndarray) and kind != "image":
        return forms.form_of_array(name, kind, (0, *column.items.shape[1:]), column.items.dtype)
    if isinstance(column, Objects) and column.types == {Mapped}:
        found = {
            forms.form_of_array(name, kind, *key) for key in {(v.array.shape, v.array.dtype) for v in column.items}
        }
        return found.pop() if len(found) == 1 else None
    return None


def _may_be_typed(column: Column) -> bool:
    if not isinstance(column, Objects) or column.types <= _PLAIN:
        return False
    return any(kind_of_type(type(value)) or holds_typed(value) for value in column.items)
