"""Albumentations pipelines and Qwen2-VL's image processor in a pipe, against the same objects in a torch DataLoader.

All run on one core, in the caller's thread, with batches of 16, and take turns. The DataLoader's Dataset reads with
`cv2.imread` straight to RGB, or for Qwen also with Pillow, and has its annotations parsed beforehand. Masks are drawn
from COCO's outlines.
"""

from __future__ import annotations

import tempfile
import warnings
from pathlib import Path

import albumentations as A
import cv2
import torch
import transformers
from albumentations.pytorch import ToTensorV2
from PIL import Image
from pycocotools.coco import COCO
from torch.utils.data import DataLoader, RandomSampler

import pixelpipe as pp
from benchmarks.data import coco_paths
from benchmarks.detection import BATCH, endless, objects_in, on_one_core, race
from benchmarks.fields import read, write_partners


def pipeline(*steps, **options):
    return A.Compose([*steps, A.Normalize(), ToTensorV2()], **options)


def light(*more):
    return pipeline(A.RandomResizedCrop((224, 224)), A.HorizontalFlip(), *more, A.RandomBrightnessContrast())


def heavy():
    return pipeline(
        A.Resize(384, 384),
        A.HorizontalFlip(),
        A.VerticalFlip(),
        A.RandomBrightnessContrast(p=0.75),
        A.OneOf([A.MotionBlur(5), A.Blur(5), A.GaussianBlur(5), A.GaussNoise((0.02, 0.1))], p=0.7),
        A.HueSaturationValue(10, 20, 10),
        A.ShiftScaleRotate(0.1, 0.1, 15, p=0.85),
        A.CoarseDropout((1, 8), (8, 48), (8, 48), p=0.7),
    )


def segmentation():
    return pipeline(
        A.SmallestMaxSize(512),
        A.ShiftScaleRotate(0.1, 0.2, 15, fill_mask=255),
        A.RandomCrop(512, 512),
        A.HorizontalFlip(),
        A.RandomBrightnessContrast(),
    )


def detection():
    return pipeline(
        A.LongestMaxSize(640),
        A.PadIfNeeded(640, 640, fill=114),
        A.HorizontalFlip(),
        A.Affine((0.7, 1.3), (-0.1, 0.1), rotate=(-10, 10), fill=114),
        A.HueSaturationValue(),
        A.RandomBrightnessContrast(),
        bbox_params=A.BboxParams("pascal_voc", ["labels"], min_area=16, min_visibility=0.2, clip=True),
    )


class Items:
    def __init__(self, items, make):
        self.items, self.make = items, make

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.make(self.items[index])


def in_dataloader(items, make, **options):
    sampler = RandomSampler(items, replacement=True, num_samples=10**9)
    return iter(DataLoader(Items(items, make), BATCH, sampler=sampler, **options))


def classifying(pipe, paths, steps):
    return {
        "pixelpipe": endless(pipe.transform(steps)),
        "DataLoader": in_dataloader(paths, lambda path: steps(image=read(path))["image"]),
    }


def segmenting(root, stems):
    def make(stem):
        mask = cv2.imread(str(root / "masks" / f"{stem}.png"), cv2.IMREAD_UNCHANGED)
        return steps(image=read(root / "images" / f"{stem}.jpg"), mask=mask)

    steps, pipe = segmentation(), pp.folder(root / "images", labels=False, paired={"segmentation": root / "masks"})
    return {"pixelpipe": endless(pipe.transform(steps)), "DataLoader": in_dataloader(stems, make)}


def detecting(folder):
    def make(found):
        path, _, boxes, labels = found
        sound = (boxes[:, 2:] > boxes[:, :2]).all(1)
        return steps(image=read(path), bboxes=boxes[sound], labels=labels[sound])

    def collate(samples):
        return torch.stack([sample.pop("image") for sample in samples]), samples

    steps, pipe = detection(), pp.coco(*coco_paths(folder)).select("image", "boxes", "labels")
    return {
        "pixelpipe": endless(pipe.transform(steps)),
        "DataLoader": in_dataloader(objects_in(folder), make, collate_fn=collate),
    }


def patching(pipe, paths):
    """Each gives a list of one result for each image."""
    processor = transformers.Qwen2VLImageProcessor()

    def by(load):
        return in_dataloader(paths, lambda path: processor(load(path), return_tensors="pt"), collate_fn=list)

    return {
        "pixelpipe": endless(pipe.transform(processor)),
        "DataLoader on OpenCV": by(read),
        "DataLoader on Pillow": by(Image.open),
    }


def main():
    warnings.filterwarnings("ignore", "ShiftScaleRotate is a special case")
    options = on_one_core("converted", __doc__, images="a folder of photos, with a subfolder for each class")
    folder, timing = options.coco.resolve(), (options.seconds, options.rounds)
    pipe = pp.folder(options.images)
    paths = [options.images / sample["__key__"] for sample in pipe.select("__key__")]
    race("Light", classifying(pipe, paths, light()), *timing)
    race("Light, with CLAHE on 3 in 10", classifying(pipe, paths, light(A.CLAHE(p=0.3))), *timing)
    race("Heavy", classifying(pipe, paths, heavy()), *timing)
    with tempfile.TemporaryDirectory() as scratch:
        stems = write_partners(folder, COCO(coco_paths(folder)[1]), Path(scratch))
        race("Segmentation", segmenting(Path(scratch), stems), *timing)
    race("Detection", detecting(folder), *timing)
    race("Qwen2-VL", patching(pipe, paths), *timing)


if __name__ == "__main__":
    main()
