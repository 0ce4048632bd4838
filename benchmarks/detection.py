"""Two detection recipes on one core, against the same steps in OpenCV and in torchvision, with batches of 16.

YOLO's: labels in its format, mosaic, affine, HSV and flip to 640×640, as uint8; upright, and turned by up to 10°.
DETR's: flip, a random resize with or without a crop, and normalised floats in a padded batch with its mask. Each
contender runs in the caller's thread, which on one core is the peers' fastest way, and they take turns.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from torchvision import io, tv_tensors
from torchvision.transforms import v2

import pixelpipe as pp
from benchmarks.data import coco_paths
from benchmarks.recipes import MEAN, STD
from pixelpipe import transforms as T

BATCH, SIDE, GREY = 16, 640, 114


def objects_in(folder):
    """Each image's path, size, XYXY boxes and labels."""
    images, annotations = coco_paths(folder)
    parsed, found = json.loads(Path(annotations).read_text()), defaultdict(list)
    for one in parsed["annotations"]:
        x, y, width, height = one["bbox"]
        found[one["image_id"]].append([x, y, x + width, y + height, one["category_id"]])
    rows = [(image, np.array(found[image["id"]], np.float32).reshape(-1, 5)) for image in parsed["images"]]
    return [(Path(images, i["file_name"]), (i["width"], i["height"]), a[:, :4], a[:, 4].astype(int)) for i, a in rows]


def write_yolo(objects, root):
    for name in ("images", "labels"):
        (root / name).mkdir()
    for path, size, boxes, labels in objects:
        (root / "images" / path.name).symlink_to(path)
        middles, sides = (boxes[:, :2] + boxes[:, 2:]) / 2 / size, (boxes[:, 2:] - boxes[:, :2]) / size
        rows = [f"{label} {x} {y} {w} {h}\n" for label, (x, y), (w, h) in zip(labels, middles, sides, strict=True)]
        (root / "labels" / f"{path.stem}.txt").write_text("".join(rows))
    return root


def endless(pipe, **options):
    return iter(pp.Loader(pipe, BATCH, shuffle=True, num_workers=0, steps_per_epoch=10**6, **options))


def yolo_ours(root, degrees):
    steps = [
        T.RandomAffine(degrees, (0.1, 0.1), (0.5, 1.5), interpolation="bilinear", fill=GREY),
        T.ColorJitter(brightness=0.4, saturation=0.7, hue=0.015),
        T.RandomHorizontalFlip(),
        T.SanitizeBoundingBoxes(min_size=2),
    ]
    pipe = pp.yolo(root, categories=list(map(str, range(91)))).select("image", "boxes", "labels")
    return endless(pipe.mosaic(SIDE).transform(T.Compose(steps)))


def yolo_opencv(objects, degrees):
    def mosaic():
        canvas, found = np.full((SIDE, SIDE, 3), GREY, np.uint8), []
        meeting = np.array([random.randrange(SIDE // 4, 3 * SIDE // 4) for _ in "xy"])
        for corner, (path, size, boxes, labels) in enumerate(random.choices(objects, k=4)):
            image, scale = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), SIDE / max(size)
            if scale != 1:
                image = cv2.resize(image, None, fx=scale, fy=scale)
            size = np.array(image.shape[1::-1])
            start = meeting - size * [corner % 2 == 0, corner < 2]
            (left, top), (right, bottom) = low, high = np.maximum(start, 0), np.minimum(start + size, SIDE)
            canvas[top:bottom, left:right] = image[
                top - start[1] : bottom - start[1], left - start[0] : right - start[0]
            ]
            found.append((np.clip(boxes * scale + np.tile(start, 2), np.tile(low, 2), np.tile(high, 2)), labels))
        return canvas, *map(np.concatenate, zip(*found, strict=True))

    def sample():
        image, boxes, labels = mosaic()
        scale, shift = random.uniform(0.5, 1.5), np.random.uniform(-0.1, 0.1, 2) * SIDE
        matrix = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), random.uniform(-degrees, degrees), scale)
        matrix[:, 2] += shift
        image = cv2.warpAffine(image, matrix, (SIDE, SIDE), borderValue=(GREY,) * 3)
        middles = (boxes[:, :2] + boxes[:, 2:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
        reach = (boxes[:, 2:] - boxes[:, :2]) / 2 @ abs(matrix[:, :2].T)
        boxes = np.clip(np.hstack([middles - reach, middles + reach]), 0, SIDE)
        levels = np.arange(256) * (1 + np.random.uniform(-1, 1, 3) * [0.015, 0.7, 0.4])[:, None]
        table = np.stack([levels[0] % 180, *levels[1:].clip(0, 255)], -1).astype(np.uint8)[None]
        image = cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table), cv2.COLOR_HSV2RGB)
        if random.random() < 0.5:
            image, boxes[:, ::2] = cv2.flip(image, 1), SIDE - boxes[:, 2::-2]
        kept = (boxes[:, 2:] - boxes[:, :2] >= 2).all(1)
        return image, torch.from_numpy(boxes[kept]), torch.from_numpy(labels[kept])

    while True:
        batch, targets = np.empty((BATCH, 3, SIDE, SIDE), np.uint8), []
        for planes in batch:
            image, *target = sample()
            cv2.split(image, list(planes))
            targets.append(target)
        yield torch.from_numpy(batch), targets


def detr_steps(lib, *to_tensor):
    scales = lib.RandomShortestSize(list(range(480, 801, 32)), max_size=1333)
    crop = lib.Compose([lib.RandomShortestSize([400, 500, 600]), lib.RandomCrop(384), scales])
    geometry = [lib.RandomHorizontalFlip(), lib.RandomChoice([scales, crop]), lib.SanitizeBoundingBoxes()]
    return lib.Compose([*geometry, *to_tensor, lib.ToDtype(torch.float32, scale=True), lib.Normalize(MEAN, STD)])


def detr_ours(folder):
    pipe = pp.coco(*coco_paths(folder)).select("image", "boxes", "labels")
    return endless(pipe.transform(detr_steps(T)), collate_fn=pp.collate_padded)


def detr_torchvision(objects, read, *to_tensor):
    steps = detr_steps(v2, *to_tensor)
    steps.transforms[-1].inplace = True
    while True:
        samples = []
        for path, size, boxes, labels in random.choices(objects, k=BATCH):
            boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size[::-1])
            samples.append(steps({"image": read(path), "boxes": boxes, "labels": torch.from_numpy(labels)}))
        height, width = (max(sample["image"].shape[axis] for sample in samples) for axis in (1, 2))
        batch, mask = torch.zeros(BATCH, 3, height, width), torch.zeros(BATCH, height, width, dtype=torch.bool)
        for row, sample in enumerate(samples):
            _, rows, columns = sample["image"].shape
            batch[row, :, :rows, :columns], mask[row, :rows, :columns] = sample.pop("image"), True
        yield batch, mask, samples


def race(title, contenders, seconds, rounds):
    rates = defaultdict(list)
    for _ in range(rounds + 1):  # the first warms up
        for name, batches in contenders.items():
            count, started = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - started) < seconds:
                next(batches)
                count += BATCH
            rates[name].append(count / elapsed)
    ours = rates.pop("pixelpipe")[1:]
    name, best = max(((name, own[1:]) for name, own in rates.items()), key=lambda pair: sum(pair[1]))
    ratios = [mine / theirs for mine, theirs in zip(ours, best, strict=True)]
    print(
        f"{title}: {statistics.mean(ours):.0f} images/s, {name} {statistics.mean(best):.0f}: "
        f"{sum(ours) / sum(best):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def on_one_core(module, description, **folders):
    """Reads the command line, with any further `folders`, and keeps this process and its libraries to one core."""
    parser = argparse.ArgumentParser(f"python -m benchmarks.{module}", description=description)
    parser.add_argument("coco", type=Path, help="a folder with val2017/ and annotations/")
    for name, text in folders.items():
        parser.add_argument(name, type=Path, help=text)
    parser.add_argument("--seconds", type=float, default=1.5, help="the length of a turn (default: 1.5)")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    return options


def main():
    options = on_one_core("detection", __doc__)
    objects = objects_in(options.coco.resolve())
    with tempfile.TemporaryDirectory() as scratch:
        root = write_yolo(objects, Path(scratch))
        for title, degrees in {"YOLO's recipe": 0, "YOLO's recipe with 10° of rotation": 10}.items():
            contenders = {"pixelpipe": yolo_ours(root, degrees), "OpenCV": yolo_opencv(objects, degrees)}
            race(title, contenders, options.seconds, options.rounds)
    contenders = {
        "pixelpipe": detr_ours(options.coco),
        "torchvision on tensors": detr_torchvision(objects, lambda p: tv_tensors.Image(io.decode_image(p, "RGB"))),
        "torchvision on Pillow": detr_torchvision(objects, lambda p: Image.open(p).convert("RGB"), v2.ToImage()),
    }
    race("DETR's recipe", contenders, options.seconds, options.rounds)


if __name__ == "__main__":
    main()
