"""16-bit, many-band and tiled images, to normalised float32 batches on one core: `python -m benchmarks.deep [FOLDER]`.

The images are made from the photos in FOLDER, or else from smooth noise, with a sensor's noise on top. Contenders take
turns, and each figure is the median of their rounds, by CPU time. The peers are called in a plain loop and write
straight into a batch that is reused, so they pay for no DataLoader. The last rows need rasterio.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import multiprocessing
import os
import statistics
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
import numpy as np
import tifffile
import torch

import pixelpipe as pp
from pixelpipe import transforms as T

BATCH, FILES, ROUNDS = 16, 32, 7
MEAN, STD = 2000.0, 1000.0
CROP, TILE, SCENE_BANDS = 512, 256, 4


def deep_image(folder, side, bands, seed):
    """H×W×C of 12 bits."""
    rng = np.random.default_rng(seed)
    if folder:
        paths = sorted(Path(folder).rglob("*.[jJ][pP]*[gG]"))
        base = cv2.imread(str(paths[seed % len(paths)])).astype(np.float32) / 255
    else:
        base = rng.random((24, 24, 3), np.float32)
    base = cv2.resize(base, (side, side), interpolation=cv2.INTER_CUBIC) @ rng.dirichlet([1, 1, 1], bands).T
    return (base * 3500 + rng.normal(200, 12, base.shape)).clip(0, 4095).astype(np.uint16)


def write(root, folder):
    for name in ("xrays", "patches", "small", "large"):
        (root / name).mkdir()
    for number in range(FILES):
        cv2.imwrite(str(root / f"xrays/{number}.png"), deep_image(folder, 1024, 1, number))
        patch = deep_image(folder, 264, 13, number)
        tifffile.imwrite(root / f"patches/{number}.tif", patch, photometric="minisblack", planarconfig="contig")
    small = deep_image(folder, 1024, SCENE_BANDS, 0)
    options = {"photometric": "minisblack", "planarconfig": "contig", "compression": "zlib", "predictor": True}
    tifffile.imwrite(root / "small/scene.tif", small, tile=(TILE, TILE), **options)
    with tifffile.TiffFile(root / "small/scene.tif") as file:  # its tiles, again and again
        tiles = [
            data for data, _ in file.filehandle.read_segments(file.pages[0].dataoffsets, file.pages[0].databytecounts)
        ]
    count = 1024 // TILE
    repeated = (tiles[y % count * count + x % count] for y in range(8 * count) for x in range(8 * count))
    shape = (8192, 8192, SCENE_BANDS)
    tifffile.imwrite(root / "large/scene.tif", repeated, shape=shape, dtype="u2", tile=(TILE, TILE), **options)


def ours(folder, steps, bands):
    pipe = pp.folder(folder, labels=False, bits=None)
    pipe = pipe.subset(np.arange(FILES) % len(pipe))
    transform = T.Compose([*steps, T.ToDtype(torch.float32), T.Normalize([MEAN] * bands, [STD] * bands)])
    loader = pp.Loader(pipe.transform(transform), BATCH, shuffle=True, num_workers=0)
    return lambda: sum(len(batch["image"]) for batch in loader)


def with_albumentations(folder, read, bands):
    steps = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip(), A.Normalize(MEAN, STD, max_pixel_value=1)]
    transform, paths, batch = A.Compose(steps), sorted(folder.iterdir()), np.empty((BATCH, bands, 224, 224), np.float32)

    def epoch():
        for row, path in enumerate(paths):
            batch[row % BATCH] = np.atleast_3d(transform(image=read(str(path)))["image"]).transpose(2, 0, 1)
        return len(paths)

    return epoch


def with_rasterio(path, cached):
    """The file stays open. GDAL's cache holds all of it decoded, or as for a set larger than memory, a crop's tiles."""
    import rasterio
    from rasterio.windows import Window

    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    rasterio.env.set_gdal_config("GDAL_CACHEMAX", (1024 if cached else 16) << 20)
    scene, rng = rasterio.open(path), np.random.default_rng(0)
    for _, window in scene.block_windows() if cached else ():
        scene.read(window=window)
    batch = np.empty((BATCH, SCENE_BANDS, CROP, CROP), np.float32)

    def epoch():
        for row in range(FILES):
            left, top = rng.integers(0, scene.width - CROP, 2).tolist()
            out = np.subtract(scene.read(window=Window(left, top, CROP, CROP)), np.float32(MEAN), batch[row % BATCH])
            out *= np.float32(1 / STD)
        return FILES

    return epoch


def crops(folder):
    return ours(folder, [T.RandomCrop(CROP)], SCENE_BANDS)


def peak_memory(folder):
    """Of a fresh process that reads a few epochs, in MB."""
    epoch = crops(folder)
    for _ in range(3):
        epoch()
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def compare(title, *contenders):
    times = [[] for _ in contenders]
    for _, (epoch, own) in itertools.product(range(ROUNDS + 1), zip(contenders, times, strict=True)):
        started = time.process_time()
        count = epoch()
        own.append((time.process_time() - started) / count * 1000)
    mine, theirs = (statistics.median(own[1:]) for own in times)
    print(f"| {title} | {mine:.2f} | {theirs:.2f} | {theirs / mine:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="photos to make the images from")
    folder = parser.parse_args().folder
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    recipe = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        write(root, folder)
        print("| job | ms an image | the other's | times as fast |\n|---|---|---|---|")
        peer = with_albumentations(root / "xrays", lambda path: cv2.imread(path, cv2.IMREAD_UNCHANGED), 1)
        compare("16-bit grey PNG of 1024², against OpenCV", ours(root / "xrays", recipe, 1), peer)
        peer = with_albumentations(root / "patches", tifffile.imread, 13)
        compare("TIFF of 13 bands and 264², against tifffile", ours(root / "patches", recipe, 13), peer)
        compare("512² crops of 8192², against 1024²", crops(root / "large"), crops(root / "small"))
        if importlib.util.find_spec("rasterio"):
            for title, cached in [("rasterio", False), ("rasterio with the scene in GDAL's cache", True)]:
                peer = with_rasterio(root / "large/scene.tif", cached)
                compare(f"the same, against {title}", crops(root / "large"), peer)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            large, small = pool.map(peak_memory, [root / "large", root / "small"])
        print(f"\nPeak memory: {large:.0f} MB for crops of 8192², and {small:.0f} MB for crops of 1024²")


if __name__ == "__main__":
    main()
