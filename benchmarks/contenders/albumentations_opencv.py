"""Albumentations on OpenCV's decoder. Its resize does not antialias, so it does less work than the others."""

import albumentations as A
import cv2
import numpy as np
from albumentations.pytorch import ToTensorV2

from benchmarks import data
from benchmarks.contenders import stock, torchvision_tensor

settings = stock.settings


def read(path):
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def segmentation(case):
    chain = finished(case, A.RandomCrop(*case.recipe.shape[1:]), A.HorizontalFlip())

    def load(image, mask):
        result = chain(image=read(image), mask=cv2.imread(mask, cv2.IMREAD_UNCHANGED))
        return result["image"], result["mask"]

    return stock.Pairs(case, load)


def finished(case, *steps, **options):
    return A.Compose([*steps, A.Normalize(*case.recipe.normalization), ToTensorV2()], **options)


class SmallImages:
    def __init__(self, case):
        images, labels = data.arrays(case)
        self.images, self.labels = np.ascontiguousarray(images.transpose(0, 2, 3, 1)), labels.tolist()
        self.chain = finished(case, A.Pad(4), A.RandomCrop(32, 32), A.HorizontalFlip())

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.chain(image=self.images[index])["image"], self.labels[index]


class Detection:
    def __init__(self, case):
        self.objects = [
            (path, np.array(boxes, np.float32).reshape(-1, 4), np.array(labels))
            for path, boxes, labels in data.coco_objects(case)
        ]
        boxes = A.BboxParams("pascal_voc", ["labels"], clip=True, check_each_transform=False)
        self.chain = finished(case, A.Resize(*case.recipe.shape[1:]), A.HorizontalFlip(), bbox_params=boxes)

    def __len__(self):
        return len(self.objects)

    def __getitem__(self, index):
        path, boxes, labels = self.objects[index]
        result = self.chain(image=read(str(path)), bboxes=boxes, labels=labels)
        return result["image"], (result["bboxes"], result["labels"])


def batches(case, workers):
    cv2.setNumThreads(0)
    if case.recipe.data == "scenes":
        return stock.load(case, segmentation(case), workers)
    if case.recipe.data == "arrays":
        return stock.load(case, SmallImages(case), workers)
    if case.recipe.data == "coco":
        return stock.load(case, Detection(case), workers, torchvision_tensor.Detection.collate)
    steps = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip()]
    if case.name == "eval":
        steps = [A.SmallestMaxSize(256), A.CenterCrop(224, 224)]
    elif case.name == "simclr":
        steps += [
            A.ColorJitter(0.8, 0.8, 0.8, 0.2, p=0.8),
            A.ToGray(p=0.2),
            A.GaussianBlur((23, 23), (0.1, 2.0), p=0.5),
        ]
    chain = finished(case, *steps)
    return stock.load(case, stock.Files(case, read, lambda image: chain(image=image)["image"]), workers)
