"""The same numbered images behind every kind of source. A new source joins the contract suites by an entry here."""

import io
import json
import shutil
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
import torch
from PIL import Image

import pixelpipe as pp

COUNT, CLASSES = 18, 3
NUMBERS = list(range(COUNT))


def pixels(number):
    """Its red channel is its number, so any crop of it says which image it was."""
    y, x = np.mgrid[:11, :17]
    return np.stack([np.full_like(x, number), y * 20, x * 15], -1).astype(np.uint8)


def label_of(number):
    return number * CLASSES // COUNT


def name_of(number):
    return f"class{label_of(number)}/{number:02}.png"


def png(number):
    file = io.BytesIO()
    Image.fromarray(pixels(number)).save(file, "PNG")
    return file.getvalue()


def tensor(number):
    return torch.from_numpy(pixels(number).transpose(2, 0, 1).copy())


class Files:
    """Writes the images in every layout. Those whose numbers are `bad` are not images."""

    def __init__(self, root, server, bad=()):
        self.root, self.server = root, server
        self.data = [b"not an image" if number in bad else png(number) for number in NUMBERS]
        self.labels = [label_of(number) for number in NUMBERS]
        with tarfile.open(root / "images.tar", "w") as tar, zipfile.ZipFile(root / "images.zip", "w") as zipped:
            for number, data in enumerate(self.data):
                path = root / "images" / name_of(number)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
                tar.add(path, name_of(number))
                zipped.write(path, name_of(number), zipfile.ZIP_DEFLATED)
        (root / "labels.csv").write_text("file,label\n" + "".join(f"{name_of(n)},c{label_of(n)}\n" for n in NUMBERS))
        coco = {
            "images": [{"id": n, "file_name": name_of(n), "height": 11, "width": 17} for n in NUMBERS],
            "annotations": [{"id": n, "image_id": n, "category_id": 1, "bbox": [1, 2, 9, 7]} for n in NUMBERS],
            "categories": [{"id": 1, "name": "thing"}],
        }
        (root / "coco.json").write_text(json.dumps(coco))
        members = [{"__key__": f"{n:02}", "png": self.data[n], "cls": label_of(n)} for n in NUMBERS]
        pp.write_shards(members, root / f"{root.name}-%d.tar", max_count=5)
        self.table = pa.table({"image": [{"bytes": data, "path": None} for data in self.data], "label": self.labels})
        for part in range(3):
            pq.write_table(self.table.slice(6 * part, 6), root / f"{root.name}-{part}.parquet", row_group_size=4)
        for number in NUMBERS:
            label = (root / "labels" / name_of(number)).with_suffix(".txt")
            label.parent.mkdir(parents=True, exist_ok=True)
            label.write_text(f"{label_of(number)} 0.5 0.5 0.5 0.5\n")
        shutil.copytree(root / "images", root / "targets")
        for number in NUMBERS:
            path = (root / "tiled" / name_of(number)).with_suffix(".tif")
            path.parent.mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(path, pixels(number), tile=(16, 16), compression="zlib")
            if number in bad:
                path.write_bytes(self.data[number])
        for path in root.glob(f"{root.name}-*"):
            server.put(path.name, path.read_bytes())

    def shards(self, where, names):
        return pp.webdataset(f"{where}/{self.root.name}-{names}").rename(image="png", label="cls")

    def rows(self):
        return [{"image": data, "label": label} for data, label in zip(self.data, self.labels, strict=True)]


# Each gives the images in order, with `label`. Those that read files are decoded by the core.
ENCODED = {
    "folder": lambda f: pp.folder(f.root / "images"),
    "tar": lambda f: pp.folder(f.root / "images.tar"),
    "zip": lambda f: pp.folder(f.root / "images.zip"),
    "tiled": lambda f: pp.folder(f.root / "tiled", bits=None),
    "csv": lambda f: pp.folder(f.root / "images", labels=f.root / "labels.csv"),
    "coco": lambda f: (
        pp.coco(f.root / "images", f.root / "coco.json").rename(label="image_id").map(label_of, field="label")
    ),
    "yolo": lambda f: (
        pp.yolo(f.root / "images", categories=["a", "b", "c"]).rename(label="labels").map(int, field="label")
    ),
    "metadata": lambda f: pp.folder(
        f.root / "images", metadata=pd.DataFrame({"file_name": map(name_of, NUMBERS), "label": f.labels})
    ),
    "paired": lambda f: pp.folder(f.root / "images", paired={"target": f.root / "targets"}),
    "cached": lambda f: pp.folder(f.root / "images").cache(f.root / ".decoded"),
    "frame of paths": lambda f: pp.Pipe(
        pd.DataFrame({"image": [str(f.root / "images" / name_of(n)) for n in NUMBERS], "label": f.labels})
    ).decode(),
    "arrow": lambda f: pp.Pipe(f.table).decode(),
    "local parquet": lambda f: pp.parquet(f"{f.root}/{f.root.name}-{{0..2}}.parquet"),
    "remote parquet": lambda f: pp.parquet(f"{f.server.root}/{f.root.name}-{{0..2}}.parquet"),
    "local shards": lambda f: f.shards(f.root, "{0..3}.tar"),
    "remote shards": lambda f: f.shards(f.server.root, "index.json"),
    "uncounted shards": lambda f: f.shards(f.server.root, "{0..3}.tar"),
    "list of bytes": lambda f: pp.Pipe(f.rows()).decode(),
    "column of bytes": lambda f: pp.Pipe({"image": f.data, "label": f.labels}).decode(),
    "mapped to bytes": lambda f: (
        pp.Pipe({"image": NUMBERS, "label": f.labels}).map(f.data.__getitem__, "image").decode()
    ),
    "iterable": lambda f: pp.Pipe(f.rows().__iter__).decode(),
}
DECODED = {
    "arrays": lambda f: pp.Pipe({"image": torch.stack([tensor(n) for n in NUMBERS]), "label": np.array(f.labels)}),
    "list of tensors": lambda f: pp.Pipe([{"image": tensor(n), "label": label_of(n)} for n in NUMBERS]),
}
STREAMS = {"uncounted shards", "iterable"}


def source(name, files):
    return (ENCODED | DECODED)[name](files).select("image", "label")


def numbers_in(batches):
    """Which images these are, having checked that each has its own label."""
    found = [(int(x[0, 0, 0]), int(y)) for b in batches for x, y in zip(b["image"], b["label"], strict=True)]
    assert [label for _, label in found] == [label_of(number) for number, _ in found]
    return [number for number, _ in found]
