"""The time and memory that it takes to open a CSV of a million labels, and a COCO file of train2017's size.

python -m benchmarks.labels SCRATCH

It makes its files in SCRATCH (500 MB, and a million links) unless they are there, so a second run is quick. Each
figure is from a new process, and its memory is the peak above that of a process that has only imported pixelpipe.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

ROWS, IMAGES, OBJECTS, POINTS = 1_000_000, 118_287, 860_001, 28
LINKS = 50_000  # to one file, which most file systems allow
STEPS = {
    "csv": "a CSV of a million paths",
    "ids": "the same, by names without extensions",
    "first": "COCO, the first time",
    "second": "COCO, the second time",
}


def fill(folder, names):
    folder.mkdir(parents=True)
    for number, name in enumerate(names):
        if number % LINKS == 0:
            Image.new("RGB", (640, 480)).save(original := folder / name, "JPEG")
        else:
            os.link(original, f"{folder}/{name}")


def make_table(root):
    fill(root / "images", (f"img_{number:08}.jpg" for number in range(ROWS)))
    order = np.random.default_rng(0).permutation(ROWS).tolist()
    for name, extension in (("csv", ".jpg"), ("ids", "")):
        rows = "".join(f"img_{number:08}{extension},class {number % 1000}\n" for number in order)
        (root / f"{name}.csv").write_text("file,label\n" + rows)


def make_coco(root):
    fill(root / "images", (f"{number:012}.jpg" for number in range(IMAGES)))
    random = np.random.default_rng(0)
    polygons = [json.dumps([random.uniform(0, 480, 2 * POINTS).round(2).tolist()]) for _ in range(1000)]
    images = [{"id": n, "file_name": f"{n:012}.jpg", "width": 640, "height": 480} for n in range(IMAGES)]
    categories = [{"id": label, "name": f"class {label}"} for label in range(1, 81)]
    with open(root / "instances.json", "w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "categories": {json.dumps(categories)}, "annotations": [')
        for number, image in enumerate(random.integers(IMAGES, size=OBJECTS).tolist()):
            file.write(
                f'{"," * bool(number)}{{"segmentation": {polygons[number % 1000]}, "area": 2765.14865, "iscrowd": 0, '
                f'"image_id": {image}, "bbox": [199.84, 200.46, 77.71, 70.88], "category_id": {1 + number % 80}, '
                f'"id": {number}}}'
            )
        file.write("]}")


def measure(scratch, step):
    import pixelpipe as pp

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)

    before, started = peak(), time.perf_counter()
    if step in ("csv", "ids"):
        pipe = pp.folder(scratch / "table/images", labels=scratch / f"table/{step}.csv")
    else:
        pipe = pp.coco(scratch / "coco/images", scratch / "coco/instances.json")
    pipe[len(pipe) - 1]
    seconds = time.perf_counter() - started
    print(f"{STEPS[step]:40}{len(pipe):10,}{seconds:9.2f}{peak() - before:9.0f}{peak():14.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=list(STEPS))
    parser.add_argument("--one", choices=STEPS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    scratch = arguments.scratch
    if arguments.one:
        return measure(scratch, arguments.one)
    for name, make in (("table", make_table), ("coco", make_coco)):
        if not (scratch / name).exists():
            make(scratch / name)
    print(f"{'':40}{'samples':>10}{'seconds':>9}{'MB':>9}{'with imports':>14}", flush=True)
    for step in arguments.steps:
        if step == "first":
            shutil.rmtree(scratch / "coco/.pixelpipe", ignore_errors=True)
        subprocess.run([sys.executable, "-m", "benchmarks.labels", scratch, "--one", step], check=True)


if __name__ == "__main__":
    main()
