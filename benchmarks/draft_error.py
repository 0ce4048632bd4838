"""How far `draft=True` moves pixels: python -m benchmarks.draft_error FOLDER

Each JPEG is resized (bilinear, antialiased) by a ratio, with and without a draft decode, and so is it by Pillow. The
ratios are the smallest at which each draft size is taken, which is its worst case, and one half as large again.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.program import Program
from pixelpipe.storage.streams import FileSlice

RATIOS = (2, 3, 4, 6, 8, 12)


def by_pixelpipe(path, size, draft):
    batch = ImageBatch([FileSlice(str(path))], DecodeOptions(exif=False, draft=draft))
    program, out = Program(batch.heights, batch.widths, 3), np.empty((3, size[1], size[0]), np.uint8)
    program.resize(size[1], size[0], "bilinear", True)
    batch.run([(program, [out])])
    if batch.errors:
        raise batch.errors[0]
    return out


def by_pillow(path, size, draft):
    with Image.open(path) as image:
        box = image.draft(None, size)[1] if draft else None
        return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR, box))


def error(resize, sizes, ratio):
    """The mean and the 99th percentile of the absolute difference, in levels, over all pixels."""
    counts = np.zeros(256, np.int64)
    for path, (width, height) in sizes.items():
        full, drafted = (resize(path, (width // ratio, height // ratio), draft) for draft in (False, True))
        counts += np.bincount(np.abs(full.astype(np.int16) - drafted).ravel(), minlength=256)
    shares = counts / counts.sum()
    return shares @ np.arange(256), np.searchsorted(shares.cumsum(), 0.99)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    sizes = {}
    for path in sorted(parser.parse_args().folder.rglob("*")):
        if path.suffix.lower() in (".jpg", ".jpeg"):
            with Image.open(path) as image:
                if image.format in ("JPEG", "MPO") and min(image.size) >= max(RATIOS):
                    sizes[path] = image.size
    if not sizes:
        parser.error("the folder has no JPEG files")
    print(f"{len(sizes)} files\n")
    print("| resized by | decoded at | mean | 99th percentile | Pillow's mean |\n|---|---|---|---|---|")
    for ratio in RATIOS:
        mean, high = error(by_pixelpipe, sizes, ratio)
        pillow, _ = error(by_pillow, sizes, ratio)
        print(f"| 1/{ratio} | 1/{1 << ratio.bit_length() - 1} | {mean:.2f} | {high} | {pillow:.2f} |")


if __name__ == "__main__":
    main()
