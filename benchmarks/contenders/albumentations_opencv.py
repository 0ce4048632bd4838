"""Albumentations on OpenCV's decoder. Its resize does not antialias, so it does less work than the others."""

import albumentations as A
import cv2
from albumentations.pytorch import ToTensorV2

from benchmarks.contenders import stock

settings = stock.settings


def read(path):
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def segmentation(case):
    steps = [A.RandomCrop(*case.recipe.shape[1:]), A.HorizontalFlip(), A.Normalize(*case.recipe.normalization)]
    chain = A.Compose([*steps, ToTensorV2()])

    def load(image, mask):
        result = chain(image=read(image), mask=cv2.imread(mask, cv2.IMREAD_UNCHANGED))
        return result["image"], result["mask"]

    return stock.Pairs(case, load)


def batches(case, workers):
    cv2.setNumThreads(0)
    if case.recipe.data == "scenes":
        return stock.load(case, segmentation(case), workers)
    steps = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip()]
    if case.name == "eval":
        steps = [A.SmallestMaxSize(256), A.CenterCrop(224, 224)]
    elif case.name == "simclr":
        steps += [
            A.ColorJitter(0.8, 0.8, 0.8, 0.2, p=0.8),
            A.ToGray(p=0.2),
            A.GaussianBlur((23, 23), (0.1, 2.0), p=0.5),
        ]
    chain = A.Compose([*steps, A.Normalize(*case.recipe.normalization), ToTensorV2()])
    return stock.load(case, stock.Files(case, read, lambda image: chain(image=image)["image"]), workers)
