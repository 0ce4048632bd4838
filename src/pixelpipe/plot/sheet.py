"""`pp.show`: samples side by side, as a picture."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw

from pixelpipe.chunks.lazy import UnreadFile, resolve_sample, settle
from pixelpipe.fields import IMAGE, KEY, LABEL, Sample, Schema
from pixelpipe.image.scenes import Scene
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.pipes.subset import whole_number
from pixelpipe.plot.tile import Tile, class_name, font, is_image
from pixelpipe.sources.python_objects import Indexable
from pixelpipe.transforms import CenterCrop
from pixelpipe.types import Array

_GAP, _CAPTION = 8, 32  # pixels
_MOST_PIXELS, _WINDOW = 1 << 26, 4096  # of a larger scene, only the middle is decoded
_CAPTIONS = (LABEL, "cls", "txt", "captions", "text", "caption", "prompt")  # the first that a sample has is shown
_BACKGROUND, _CELL, _TITLE, _KEY_TEXT = "white", "#f0f0f0", "#202020", "#707070"


class _OneSample(Indexable):
    """A source of one sample, with all that its pipe declared."""

    def __init__(self, sample: Sample, schema: Schema) -> None:
        super().__init__([sample], "Pipe(list)")
        self.info = replace(self.info, schema=self.info.schema.declaring(schema.declared))


def show(
    data: Pipe | Mapping[str, object] | tuple[object, ...],
    n: int = 12,
    *,
    transform: Callable[..., object] | None = None,
    categories: Sequence[str] | None = None,
    columns: int | None = None,
    size: int = 224,
    seed: int = 0,
) -> Image.Image:
    """Draws samples side by side, with their labels, boxes, masks and keypoints, and returns a PIL image.

    Second images and maps, such as a target or depth, are drawn beside their image. Normalised images are stretched
    back to the range of a screen, all alike. Of many bands, the first three are drawn, and of a huge scene, its middle.

        pp.show(train, transform=T.RandomResizedCrop(224)).save("sheet.png")

    Args:
        data: a pipe, or a batch from a Loader.
        n: how many samples: a batch's first, or those of a pipe that `seed` chooses.
        transform: each sample is shown before and after it.
        categories: the class names, if `data` does not have them.
        columns: how many samples a row holds.
        size: the longer side of each image, in pixels.
    """
    n, size = whole_number("n", n, 1), whole_number("size", size, 16)
    if isinstance(data, Mapping) or (isinstance(data, tuple) and getattr(data[0], "ndim", 0) == 4):
        chosen = Pipe(list(_unbatch(_as_dict(data), n)))
    else:
        pipe = Pipe(data)
        chosen, categories = pipe.shuffle(seed).take(n), categories or pipe.categories
    schema = chosen._schema
    groups, captions = [], []
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        for unread in chosen._raw():
            sample = _as_dict(_decoded(unread, schema))
            tiles = _tiles(sample, schema, size, categories)
            if transform is not None:
                after = Pipe(_OneSample(sample, schema)).transform(transform)
                tiles += _tiles(after[0], after._schema, size, categories)
            groups.append(tiles)
            captions.append(_caption(sample, categories))
    if not groups:
        raise ValueError("there is nothing to show: the pipe has no samples")
    across = max(map(len, groups))
    if columns is None:
        columns = min(len(groups), math.ceil(math.sqrt(1.3 * len(groups) / across)))
    return _lay_out(groups, captions, whole_number("columns", columns, 1), size)


def _decoded(sample: Any, schema: Schema) -> object:
    """The sample with its lazy values made. A huge scene is cropped to its middle."""
    image = settle(sample.get(IMAGE)) if type(sample) is dict else None
    scene = Scene.open_if_large(image.source) if type(image) is UnreadFile and image.image_decoder else None
    if scene is None or math.prod(sides := scene.layout.shape[1:]) <= _MOST_PIXELS:
        return resolve_sample(sample)
    return Pipe(_OneSample(sample, schema)).transform(CenterCrop(min(*sides, _WINDOW)))[0]


def _as_dict(sample: Any) -> Any:
    """A tuple, such as (image, label), as a dict."""
    return dict(zip((IMAGE, LABEL), sample, strict=False)) if isinstance(sample, tuple) else sample


def _unbatch(batch: Mapping[str, Any], n: int) -> Iterator[Sample]:
    if is_image(image := batch.get(IMAGE)) or (torch.is_tensor(image) and image.ndim == 3):  # one sample
        yield dict(batch)
        return
    for row in range(min([n, *map(len, batch.values())]) if batch else 0):
        yield {field: values[row] for field, values in batch.items()}


def _tiles(sample: object, schema: Schema, size: int, categories: Sequence[str] | None) -> list[Tile]:
    """A tile for each image or map. Annotations go on `image`, or on their view, as `boxes_weak` goes on `weak`."""
    fields = {name: value for name, value in sample.items() if value is not None} if isinstance(sample, Mapping) else {}
    undeclared = [name for name, value in fields.items() if schema.kind(name) == "value" and is_image(value)]
    views = [] if IMAGE in fields else undeclared
    owners = {name: view for view in views for name in fields if str(name).endswith(f"_{view}")}
    annotations: dict[str, dict[str, list[object]]] = defaultdict(lambda: defaultdict(list))
    is_map: dict[str, bool] = {}  # for each field that gets a tile
    for name, value in fields.items():
        plain = name.removesuffix(f"_{owners[name]}") if name in owners else name
        kind = schema.kind(plain)
        if kind in ("segmentation", "masks", "boxes", "keypoints") or (plain, kind) == ("labels", "object"):
            annotations[owners.get(name, "")]["labels" if kind == "object" else kind].append(value)
        elif is_image(value) or (kind in ("image", "map") and torch.is_tensor(value) and value.ndim in (2, 3)):
            is_map[name] = kind == "map"
    if not is_map:
        has = f"the fields {list(fields)}" if fields else f"the type {type(sample).__name__}"
        raise ValueError(
            f"cannot show a sample with {has}: it needs a dict with a C×H×W tensor or a PIL image, as .decode() gives"
        )
    ordered = sorted(is_map, key=lambda name: name != IMAGE)
    annotations[ordered[0]].update(annotations[""])
    return [Tile(fields[name], annotations[name], size, categories, is_map[name]) for name in ordered]


def _caption(sample: Sample, categories: Sequence[str] | None) -> tuple[str, str]:
    label = next((sample[field] for field in _CAPTIONS if field in sample), None)
    if isinstance(label, list) and label and isinstance(label[0], str):
        label = label[0]
    title = "" if label is None else class_name(label, categories)
    if not title and "boxes" in sample:
        title = f"{len(sample['boxes'])} object{'s' * (len(sample['boxes']) != 1)}"
    return title, str(sample.get(KEY, ""))


def _float_range(tiles: list[Tile]) -> tuple[Array, Array]:
    """The values of each channel that all float images show as black and as white."""
    low, high = np.zeros(3), np.ones(3)
    floats = [np.nan_to_num(tile.pixels, posinf=0, neginf=0).reshape(-1, 3) for tile in tiles if tile.is_float]
    if floats and not all(pixels.min() >= -0.01 and pixels.max() <= 1.01 for pixels in floats):
        low, high = np.percentile(np.concatenate(floats), [0.1, 99.9], axis=0)
    return low, np.maximum(high, low + 1e-6)


def _lay_out(groups: list[list[Tile]], captions: list[tuple[str, str]], columns: int, size: int) -> Image.Image:
    low, high = _float_range([tile for tiles in groups for tile in tiles])
    across = max(map(len, groups))
    width, gap = across * (size + 2) - 2, _GAP * min(across, 2)
    rows = math.ceil(len(groups) / columns)
    sheet = Image.new("RGB", (columns * (width + gap) + gap, rows * (size + _CAPTION + _GAP) + _GAP), _BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    for place, (tiles, (title, key)) in enumerate(zip(groups, captions, strict=True)):
        left, top = gap + place % columns * (width + gap), _GAP + place // columns * (size + _CAPTION + _GAP)
        for step, tile in enumerate(tiles):
            image, start = tile.render(low, high), left + step * (size + 2)
            sheet.paste(_CELL, (start, top, start + size, top + size))
            sheet.paste(image, (start + (size - image.width) // 2, top + (size - image.height) // 2))
        draw.text((left, top + size + 2), _shortened(title, width, 13), _TITLE, font(13))
        draw.text(
            (left, top + size + 2 + 16 * bool(title)), _shortened(key, width, 10, keep_end=True), _KEY_TEXT, font(10)
        )
    return sheet


def _shortened(text: str, width: int, points: int, keep_end: bool = False) -> str:
    text = " ".join(text.encode(errors="replace").decode().split())
    if len(text) <= width and font(points).getlength(text) <= width:
        return text
    shorter = (f"…{text[-length:]}" if keep_end else f"{text[:length]}…" for length in range(width // 2, 0, -1))
    return next((cut for cut in shorter if font(points).getlength(cut) <= width), "")
