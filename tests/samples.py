"""Small inputs that several areas' tests share."""

import io

import numpy as np
import torch
from PIL import Image

from pixelpipe import transforms as T

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
ONE_LEVEL = 1.001 / 255 / min(STD)


def picture(seed, kind="JPEG"):
    """The bytes of a textured image of its own size."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (12, 12, 3), np.uint8))
    file = io.BytesIO()
    coarse.resize(tuple(rng.integers(41, 90, 2).tolist()), Image.Resampling.BICUBIC).save(file, kind)
    return file.getvalue()


def write_folder(root, count):
    """Three class folders, in which every tenth file is a PNG."""
    for number in range(count):
        kind = "PNG" if number % 10 == 9 else "JPEG"
        path = root / f"class{number % 3}" / f"{number:03}.{kind.lower()}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture(number, kind))
    return root


def recipe(size=32):
    return T.Compose(
        [
            T.RandomResizedCrop(size),
            T.RandomHorizontalFlip(),
            T.ToDtype(torch.float32, scale=True),
            T.Normalize(MEAN, STD),
        ]
    )


def keys_of(batches):
    return [key for batch in batches for key in batch["__key__"]]


def assert_same_batches(first, second):
    first, second = list(first), list(second)
    assert first
    assert [batch["__key__"] for batch in first] == [batch["__key__"] for batch in second]
    assert all(torch.equal(a["image"], b["image"]) for a, b in zip(first, second, strict=True))
