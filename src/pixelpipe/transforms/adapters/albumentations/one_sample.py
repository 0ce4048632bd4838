"""Runs native steps on one sample that is decoded already, as a chunk of one row."""

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pixelpipe.errors import TransformError
from pixelpipe.fields import TO_ORIGINAL, kind_of
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.errors import raise_first
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.planes import PlaneBatch
from pixelpipe.image.program import Program
from pixelpipe.transforms import layout
from pixelpipe.transforms.eager.annotations import shape_message
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.foreign import as_array
from pixelpipe.transforms.functional import convert
from pixelpipe.transforms.fused.annotations import BatchAnnotations
from pixelpipe.transforms.fused.canvas import BatchCanvas
from pixelpipe.transforms.fused.rasters import DTYPES, BatchRasters, FieldProgram, FieldSpec
from pixelpipe.transforms.scripting import Picture
from pixelpipe.types import Array

_AS_THEY_ARE = DecodeOptions(color=None)


def run_natively(canvas: Canvas, draw: Callable[[BatchCanvas], bool]) -> bool:
    """`draw` adds the steps, and says whether they make tensors. Returns False, with nothing changed, if the core
    cannot take the sample or the steps."""
    arrays = _rasters(canvas)
    points = _points(canvas)
    if arrays is None or points is None:
        return False
    errors: dict[int, Exception] = {}
    refusals: list[str] = []
    tracks = [_track(canvas, name, array) for name, array in arrays.items()]
    for track in tracks:
        track.program.refuse = refusals.append
    row = BatchCanvas(BatchRasters(tracks), BatchAnnotations(points, canvas.declared, 1, errors), errors)
    to_tensor = draw(row)
    if refusals:
        return False
    raise_first(errors)
    if row.rasters.moved and not canvas.rasters.size_before:
        canvas.rasters.size_before = list(arrays[tracks[0].spec.name].shape[1:])
    for track in tracks:
        name, result = track.spec.name, _executed(track, arrays[track.spec.name])
        is_image = track.spec.kind == "image" and not to_tensor
        canvas.fields[name] = _in_form_of(canvas.fields[name], result, track) if is_image else torch.from_numpy(result)
    for name in points:
        (canvas.fields[name],) = row.annotations.results(name, None)
    if row.annotations.filtered is not None:
        canvas.annotations.keep(torch.from_numpy(row.annotations.kept))
    return True


def _is_plain(value: Tensor) -> bool:
    return value.is_cpu and not value.requires_grad and value.dtype in DTYPES


def _planes(image: Picture) -> Array | None:
    """C×H×W, if it is one image of uint8."""
    if isinstance(image, Tensor):
        array = image.as_subclass(Tensor).numpy() if _is_plain(image) else None
    else:
        array = np.asarray(image) if isinstance(image, np.ndarray | Image.Image) else None
        array = np.atleast_3d(array).transpose(2, 0, 1) if array is not None and array.ndim in (2, 3) else None
    return (
        array
        if array is not None and array.dtype == np.uint8 and array.ndim == 3 and array.size and len(array) <= 4
        else None
    )


def _rasters(canvas: Canvas) -> dict[str, Array] | None:
    """The fields of pixels, with the first image first, if the core takes them and they have one size."""
    arrays: dict[str, Array] = {}
    for name in [canvas.rasters.images[0], *canvas.rasters.others]:
        value = canvas.fields[name]
        array = _planes(value) if name in canvas.rasters.images else value.numpy() if _is_plain(value) else None
        if array is None:
            return None
        size = next(iter(arrays.values()), array).shape[1:]
        arrays[name] = array.reshape(0, *size) if array.shape[:1] == (0,) else array
        if arrays[name].shape[-2:] != size:
            return None
    return arrays


def _points(canvas: Canvas) -> dict[str, list[Array]] | None:
    """The boxes, the keypoints and `to_original`, if they have the shapes that a chunk's must."""
    annotations, points = canvas.annotations, {}
    for name in annotations.boxes + annotations.keypoints:
        value, kind = canvas.fields[name], kind_of(name, canvas.declared)
        value = value.reshape(0, 4) if kind == "boxes" and not value.numel() else value
        if not _is_plain(value) or shape_message(name, kind, list(value.shape)):
            return None
        points[name] = [value.numpy()]
    if len({len(value) for (value,) in points.values()}) > 1:
        return None
    return points | ({TO_ORIGINAL: [np.asarray(canvas.fields[TO_ORIGINAL])]} if annotations.has_to_original else {})


def _track(canvas: Canvas, name: str, array: Array) -> FieldProgram:
    kind = kind_of(name, canvas.declared)
    spec = (
        FieldSpec(name, kind, len(array)) if kind == "image" else FieldSpec(name, "map", 1, canvas.fields[name].dtype)
    )
    return FieldProgram(spec, Program(np.array([array.shape[-2]]), np.array([array.shape[-1]]), spec.channels))


def _executed(track: FieldProgram, array: Array) -> Array:
    program = track.program
    size = int(program.heights[0]), int(program.widths[0])
    if size[0] * size[1] > max(layout.most_pixels(), array.shape[-2] * array.shape[-1]):
        raise TransformError(layout.area_message(*size))
    batch: ImageBatch | PlaneBatch
    if track.spec.kind == "image":
        batch = ImageBatch([array], _AS_THEY_ARE)
        result = np.empty((program.channels, *size), np.float32 if program.is_float else np.uint8)
        batch.run([(program, [result])])
    else:
        batch, result = PlaneBatch([array]), np.empty((*array.shape[:-2], *size), array.dtype)
        batch.run([(program, [result], None)])
    raise_first(batch.errors)
    return result


def _in_form_of(before: Picture, planes: Array, track: FieldProgram) -> Picture:
    """An array is H×W×C, or H×W if it was so or has become grey. A PIL image stays one unless it is floats."""
    if isinstance(before, np.ndarray):
        is_flat = before.ndim == 2 or len(planes) < track.spec.channels
        return planes[0] if is_flat else as_array(torch.from_numpy(planes))
    image = torch.from_numpy(planes)
    return convert.to_pil_image(image) if isinstance(before, Image.Image) and planes.dtype == np.uint8 else image
