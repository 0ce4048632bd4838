"""Draws the small files that the manual's examples read, in the working directory.

python examples/sample_files.py
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

CLASSES = ("bird", "cat", "dog")
ROAD = (128, 64, 128)


def made(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def fractal(size, detail):
    return Image.effect_mandelbrot(size, (-2, -1, 1, 1), detail)


def photos(images):
    """Class folders, of which val/ lacks the first; a zip of them; and tables of labels, captions and images."""
    names = [f"{CLASSES[number % 3]}/{number}.jpg" for number in range(len(images))]
    for image, name in zip(images, names, strict=True):
        image.save(made(f"photos/train/{name}"))
    for image, name in zip(images[1:3], names[1:3], strict=True):
        image.rotate(90).save(made(f"photos/val/{name}"))
    shutil.copy(f"photos/train/{names[0]}", "photo.jpg")
    shutil.make_archive("photos", "zip", ".", "photos")
    Path("labels.csv").write_text("photo,coat,weight\ncat/1.jpg,tabby,4\ndog/2.jpg,black,21\n")
    Path("metadata.csv").write_text("file_name,text,age,indoor,calm\ncat/1.jpg,a cat asleep,2.5,1,0\n")
    files = [Path("photos/train", name).read_bytes() for name in names]
    pd.DataFrame({"image": files, "label": np.arange(len(names)) % 3}).to_parquet("photos.parquet")


def streets(images):
    """Images with masks of ids and of colours, small copies, and YOLO labels."""
    for number, image in enumerate(images):
        mask = np.asarray(image)[..., 0] > 99
        image.save(made(f"streets/images/{number}.jpg"))
        image.reduce(4).save(made(f"streets/small/{number}.png"))
        Image.fromarray(mask.astype(np.uint8)).save(made(f"streets/masks/{number}.png"))
        Image.fromarray(mask[..., None] * np.uint8(ROAD)).save(made(f"streets/colours/{number}_mask.png"))
        made(f"streets/labels/{number}.txt").write_text("1 0.5 0.5 0.25 0.5")
    Path("streets/classes.txt").write_text("bus\ncar\n")


def deep_images(images):
    """12-bit PNGs in class folders, and tiled TIFFs of six bands with their masks."""
    for number, image in enumerate(images):
        Image.fromarray(np.asarray(image, np.uint16)[..., 0] * 16).save(made(f"xrays/class{number % 2}/{number}.png"))
    for number in range(2):
        land = np.asarray(fractal((700, 600), 30 + number))
        for folder, values in [("images", np.dstack([land.astype(np.uint16) * 30] * 6)), ("masks", land // 128)]:
            file = made(f"scenes/{folder}/{number}.tif")
            tifffile.imwrite(file, values, planarconfig="contig", tile=(256, 256), compression="zlib")


def main():
    if any(Path().iterdir()):
        raise SystemExit("run this in an empty folder, so that it replaces none of your files")
    images = [fractal((128, 96) if number % 2 else (96, 128), 9 + number).convert("RGB") for number in range(24)]
    photos(images)
    streets(images)
    deep_images(images)


if __name__ == "__main__":
    main()
