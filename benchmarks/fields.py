"""Three recipes that move more than one image's worth of pixels, on one core, to normalised float32 batches of 16.

Large-scale jitter: COCO to 1024×1024 with instance masks, against torchvision. Segmentation: a JPEG and a PNG of class
ids through RandomResizedCrop(512), flip and jitter. Pairs: two JPEGs through one RandomResizedCrop(256) and flip. The
last two are against Albumentations, whose resize does not antialias. The masks are drawn from COCO's outlines, and a
pair's second image is a blurred copy of its first. Each contender runs in the caller's thread, and they take turns.
"""

from __future__ import annotations

import random
import tempfile
from pathlib import Path

import albumentations as A
import cv2
import numpy as np
import torch
from albumentations.pytorch import ToTensorV2
from PIL import Image, ImageFilter
from pycocotools import mask as mask_tools
from pycocotools.coco import COCO
from torch.utils.data import default_collate
from torchvision import io, tv_tensors
from torchvision.transforms import v2

import pixelpipe as pp
from benchmarks.data import coco_paths
from benchmarks.detection import BATCH, endless, on_one_core, race
from benchmarks.recipes import MEAN, STD
from pixelpipe import transforms as T


def to_floats(lib):
    return [lib.ToDtype(torch.float32, scale=True), lib.Normalize(MEAN, STD)]


def jitter_steps(lib):
    geometry = [lib.ScaleJitter((1024, 1024)), lib.RandomCrop(1024, pad_if_needed=True), lib.RandomHorizontalFlip()]
    return lib.Compose([*geometry, lib.SanitizeBoundingBoxes(), *to_floats(lib)])


def jitter_ours(folder):
    return endless(pp.coco(*coco_paths(folder)).select("image", "boxes", "labels", "masks").transform(jitter_steps(T)))


def jitter_torchvision(folder, coco):
    steps = jitter_steps(v2)
    steps.transforms[-1].inplace = True

    def sample(image):
        objects, size = coco.imgToAnns[image["id"]], (image["height"], image["width"])
        boxes = torch.tensor([one["bbox"] for one in objects], dtype=torch.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        masks = np.zeros((len(objects), *size), np.uint8)
        for mask, one in zip(masks, objects, strict=True):
            mask[:] = mask_tools.decode(coco.annToRLE(one))
        fields = {
            "image": tv_tensors.Image(io.decode_image(Path(coco_paths(folder)[0], image["file_name"]), "RGB")),
            "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size),
            "labels": torch.tensor([one["category_id"] for one in objects]),
            "masks": tv_tensors.Mask(torch.from_numpy(masks)),
        }
        return steps(fields)

    while True:
        samples = [sample(image) for image in random.choices(list(coco.imgs.values()), k=BATCH)]
        yield torch.stack([fields.pop("image") for fields in samples]), samples


def write_partners(folder, coco, root):
    """images/, masks/ and targets/, with a file of one stem in each. Gives the stems."""
    for name in ("images", "masks", "targets"):
        (root / name).mkdir()
    for image in coco.imgs.values():
        path = Path(coco_paths(folder)[0], image["file_name"])
        (root / "images" / path.name).symlink_to(path)
        classes = np.zeros((image["height"], image["width"]), np.uint8)
        for one in coco.imgToAnns[image["id"]]:
            classes[coco.annToMask(one) > 0] = one["category_id"]
        Image.fromarray(classes).save(root / "masks" / f"{path.stem}.png")
        Image.open(path).convert("RGB").filter(ImageFilter.BoxBlur(0.3)).save(root / "targets" / path.name, quality=90)
    return [path.stem for path in (root / "images").iterdir()]


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def by_albumentations(steps, stems, load, **options):
    chain = A.Compose([*steps, A.Normalize(MEAN, STD), ToTensorV2()], **options)
    while True:
        yield default_collate([chain(**load(stem)) for stem in random.choices(stems, k=BATCH)])


def segmentation(root, stems):
    def load(stem):
        mask = cv2.imread(str(root / "masks" / f"{stem}.png"), cv2.IMREAD_UNCHANGED)
        return {"image": read(root / "images" / f"{stem}.jpg"), "mask": mask}

    ours = [T.RandomResizedCrop(512), T.RandomHorizontalFlip(), T.ColorJitter(0.4, 0.4, 0.4), *to_floats(T)]
    theirs = [A.RandomResizedCrop((512, 512)), A.HorizontalFlip(), A.ColorJitter(0.4, 0.4, 0.4, 0, p=1)]
    pipe = pp.folder(root / "images", labels=False, paired={"segmentation": root / "masks"})
    return {
        "pixelpipe": endless(pipe.transform(T.Compose(ours))),
        "Albumentations": by_albumentations(theirs, stems, load),
    }


def pairs(root, stems):
    def load(stem):
        return {"image": read(root / "images" / f"{stem}.jpg"), "target": read(root / "targets" / f"{stem}.jpg")}

    ours = T.Compose([T.RandomResizedCrop(256), T.RandomHorizontalFlip(), *to_floats(T)], declare={"target": "image"})
    theirs = [A.RandomResizedCrop((256, 256)), A.HorizontalFlip()]
    return {
        "pixelpipe": endless(
            pp.folder(root / "images", labels=False, paired={"target": root / "targets"}).transform(ours)
        ),
        "Albumentations": by_albumentations(theirs, stems, load, additional_targets={"target": "image"}),
    }


def main():
    options = on_one_core("fields", __doc__)
    folder, timing = options.coco.resolve(), (options.seconds, options.rounds)
    coco = COCO(coco_paths(folder)[1])
    race(
        "Large-scale jitter",
        {"pixelpipe": jitter_ours(folder), "torchvision": jitter_torchvision(folder, coco)},
        *timing,
    )
    with tempfile.TemporaryDirectory() as scratch:
        stems = write_partners(folder, coco, Path(scratch))
        race("A JPEG and a PNG mask", segmentation(Path(scratch), stems), *timing)
        race("Two JPEGs", pairs(Path(scratch), stems), *timing)


if __name__ == "__main__":
    main()
