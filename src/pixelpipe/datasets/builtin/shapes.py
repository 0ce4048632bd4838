"""A synthetic dataset that needs no network: JPEGs of shapes, drawn from a seed on first use."""

from __future__ import annotations

import io
import json
import math
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageColor, ImageDraw

from pixelpipe.datasets.dataset import Dataset, Shuffler
from pixelpipe.datasets.files import by_name
from pixelpipe.datasets.options import DatasetConfig, DatasetInfo
from pixelpipe.datasets.resources import OnlineResource
from pixelpipe.image.decoder import ImageDecoder, decode_mask
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.objects import ObjectTable, Values
from pixelpipe.storage.files import atomic_write, lock
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import Readable
from pixelpipe.types import Array

_ARCHIVE = "shapes-v1.tar"  # a change to the drawing needs a new name
_COUNTS = {"train": 2000, "test": 400}
# Each outline is a ring of corners, at these distances from the centre.
_OUTLINES = {"circle": [1.0] * 48, "square": [1.1] * 4, "triangle": [1.2] * 3, "star": [1.2, 0.6] * 5}
_LONGEST_SIDE = 160


class Shapes(Dataset):
    """A large shape gives the label, and up to two small ones lie over it. Each class has its own range of hues."""

    _info = DatasetInfo(
        "shapes",
        categories=list(_OUTLINES),
        license="Apache-2.0",
        valid_options={"split": list(_COUNTS), "annotations": [None, "instances"]},
    )

    @property
    def info(self) -> DatasetInfo:
        return self._info

    def resources(self, config: DatasetConfig) -> Sequence[OnlineResource]:
        return [_Drawn(file_name=_ARCHIVE, sha256=None)]

    def _make_datapipe(
        self, resource_dps: list[Pipe], *, config: DatasetConfig, shuffler: Shuffler, decoder: ImageDecoder
    ) -> Pipe:
        files = by_name(resource_dps[0])
        records = json.loads(files.read(f"{config.split}.json"))
        stems = [f"{config.split}/{number:04}" for number in range(len(records))]
        keys = [f"{stem}.jpg" for stem in stems]
        label = np.array([record["labels"][0] for record in records], np.int64)
        columns = {"__key__": keys, "image": files.column(keys), "label": label}
        if config.annotations is None:
            return shuffler(Pipe(columns)).decode(decoder)

        # Detection and segmentation models keep class 0 for the background.
        fields: dict[str, Values] = {
            "boxes": [box for record in records for box in record["boxes"]],
            "labels": np.concatenate([record["labels"] for record in records]) + 1,
        }
        columns |= {
            "label": label + 1,
            **ObjectTable.of([len(record["labels"]) for record in records], fields, keys.__getitem__).columns(),
            "masks": files.column(f"{stem}.objects.png" for stem in stems),
            "segmentation": files.column(f"{stem}.classes.png" for stem in stems),
        }
        samples = Pipe(columns, categories=("__background__", *_OUTLINES)).map(_split_objects, field="masks")
        return shuffler(samples).decode(decoder)


def _split_objects(stream: Readable) -> torch.Tensor:
    objects = decode_mask(stream).numpy()
    return torch.from_numpy((objects == np.arange(1, objects.max() + 1)[:, None, None]).view(np.uint8))


class _Drawn(OnlineResource):
    def _fetch(self, target: Path, dataset: str) -> None:
        with lock(target):
            if target.exists():
                return
            with atomic_write(target) as file, tarfile.open(fileobj=file, mode="w") as archive:
                for name, data in _members():
                    member = tarfile.TarInfo(name)
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))


def _members() -> Iterator[tuple[str, bytes]]:
    random = np.random.RandomState(0)  # unlike NumPy's newer generators, its sequence is frozen
    grain = random.randint(-14, 15, (2 * _LONGEST_SIDE, 2 * _LONGEST_SIDE, 3)).astype(np.int16)
    with progress("Drawing shapes", sum(_COUNTS.values())) as advance:
        for split, count in _COUNTS.items():
            records = []
            for number in range(count):
                labels = [number % len(_OUTLINES), *random.randint(len(_OUTLINES), size=random.randint(3)).tolist()]
                image, objects = _draw(labels, random, grain)
                classes = np.add([-1, *labels], 1).astype(np.uint8)[objects]
                yield f"{split}/{number:04}.jpg", _encode(image, "JPEG", quality=88, subsampling=number // 4 % 3)
                yield f"{split}/{number:04}.objects.png", _encode(objects, "PNG", compress_level=1)
                yield f"{split}/{number:04}.classes.png", _encode(classes, "PNG", compress_level=1)
                boxes = [Image.fromarray(objects == place + 1).getbbox() for place in range(len(labels))]
                records.append({"labels": labels, "boxes": boxes})
                advance(1)
            yield f"{split}.json", json.dumps(records).encode()


def _draw(labels: list[int], random: np.random.RandomState, grain: Array) -> tuple[Array, Array]:
    """The H×W×3 pixels, and which object shows at each: 0 for none, then from 1 in the order of `labels`."""
    height, width = random.randint(96, _LONGEST_SIDE + 1, 2).tolist()
    clouds = random.randint(70, 170, (4, 4, 1)) + random.randint(-12, 13, (4, 4, 3))
    image = Image.fromarray(clouds.astype(np.uint8)).resize((width, height), Image.Resampling.BILINEAR)
    objects = Image.new("L", image.size)
    side = random.randint(2)
    for place, label in enumerate(labels):
        if place == 0:
            radius, x, y = random.uniform((0.32, 0.42, 0.42), (0.42, 0.58, 0.58))
        else:  # one to each side, so that no shape is hidden
            radius, x, y = random.uniform((0.07, 0.12, 0.15), (0.11, 0.3, 0.85))
            x = x if (place + side) % 2 else 1 - x
        distances = np.array(list(_OUTLINES.values())[label]) * radius * min(height, width)
        angles = random.uniform(0, math.tau) + np.linspace(0, math.tau, len(distances), endpoint=False)
        corners = np.stack([x * width + distances * np.cos(angles), y * height + distances * np.sin(angles)], 1)
        hue, saturation, value = random.randint((-30, 55, 65), (31, 96, 96))
        color = ImageColor.getrgb(f"hsv({(hue + 360 * label // len(_OUTLINES)) % 360},{saturation}%,{value}%)")
        outline = corners.round().ravel().tolist()
        ImageDraw.Draw(image).polygon(outline, fill=color)
        ImageDraw.Draw(objects).polygon(outline, fill=place + 1)
    top, left = random.randint(_LONGEST_SIDE, size=2)
    pixels = np.asarray(image) + grain[top : top + height, left : left + width]
    return pixels.clip(0, 255).astype(np.uint8), np.asarray(objects)


def _encode(pixels: Array, kind: str, **options: int) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, kind, **options)
    return encoded.getvalue()
