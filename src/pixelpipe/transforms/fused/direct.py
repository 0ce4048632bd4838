"""Fused transforms on a list of samples, with no pipe."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from pixelpipe.image.decode import decode_mask, decode_tensor
from pixelpipe.image.planes import Undrawn
from pixelpipe.image.program import Ints
from pixelpipe.transforms.eager.samples import holds_typed, kinds_by_type
from pixelpipe.transforms.fused import forms
from pixelpipe.transforms.fused.forms import File, Slow
from pixelpipe.transforms.fused.fusion import Fusion
from pixelpipe.transforms.fused.runner import Run, each_value


class _Fresh:
    """New memory. Results of one shape are rows of one array."""

    def padded(self, *_: Any) -> None:
        return None

    def batch(self, field: str, shape: tuple[int, ...], dtype: DTypeLike, slots: Ints) -> tuple[Any, Ints]:
        return np.empty((len(slots), *shape), dtype), slots

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return np.empty(shape, dtype)


def run_samples(fusion: Fusion, samples: Sequence[dict[str, Any]], keys: Sequence[int]) -> list[dict[str, Any]]:
    """What `fusion.apply` gives for each sample and key, fused as far as it can be. A field may be a `forms.File`,
    which is decoded only where it is kept. The error of a sample that fails is raised."""
    groups: dict[Hashable, list[int]] = {}
    arrays: list[dict[str, Any]] = []
    for row, sample in enumerate(samples):
        kinds = forms.changed_fields(sample, fusion.declared | kinds_by_type(sample, fusion.declared))
        arrays.append(
            {n: sample[n] if kind == "object" else forms.as_array(kind, sample[n]) for n, kind in kinds.items()}
        )
        usual = fusion.head and "image" in kinds.values() and not any(map(holds_typed, sample.values()))
        groups.setdefault(forms.form_of_sample(kinds, arrays[-1]) if usual else Slow(""), []).append(row)
    results: dict[int, dict[str, Any]] = {}
    pending = list(groups.items())
    for form, rows in pending:
        if isinstance(form, Slow):
            results |= {row: fusion.apply(_whole(samples[row]), keys[row]) for row in rows}
            continue
        assert isinstance(form, tuple)
        fields = {name: forms.opened(kind, own, [arrays[row][name] for row in rows]) for name, kind, own in form}
        run = Run(
            fusion, {name: kind for name, kind, _ in form}, fields, np.array([keys[row] for row in rows], np.int64)
        )
        pending += [(form, [rows[place] for place in group]) for group in run.groups]
        made = {} if run.errors or run.groups else run.make(_Fresh(), np.arange(len(rows)), lambda _: True)
        if run.errors:
            raise run.errors[min(run.errors)]
        columns = {name: each_value(column) for name, column in made.items() if column is not None}
        for place, row in enumerate(() if run.groups else rows):
            sample = {name: value for name, value in samples[row].items() if name in columns or name not in made}
            sample |= {name: values[place] for name, values in columns.items()}
            sample = run.split.finish(sample, keys[row]) if run.split.tail else sample
            results[row] = fusion.rewrapped(sample, samples[row])
    return [results[row] for row in range(len(samples))]


def _whole(sample: dict[str, Any]) -> dict[str, Any]:
    def whole(value: Any) -> Any:
        if isinstance(value, File):
            is_mask = value.options is forms.MASK_FILES
            return decode_mask(value.source) if is_mask else decode_tensor(value.source, value.options)
        return torch.from_numpy(value.draw()) if isinstance(value, Undrawn) else value

    return {name: whole(value) for name, value in sample.items()}
