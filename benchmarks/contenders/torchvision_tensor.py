"""torchvision's own decoder, then its v2 transforms on uint8 tensors."""

import torch
from torch.utils.data import default_collate
from torchvision import io, tv_tensors
from torchvision.transforms import v2

from benchmarks import data
from benchmarks.contenders import stock
from benchmarks.recipes import float_steps, uint8_steps

settings = stock.settings


def read(path):
    return io.decode_image(io.read_file(path), io.ImageReadMode.RGB)


def chain(case, *to_tensor):
    to_float = v2.ToDtype(torch.float32, scale=True)
    return v2.Compose([*uint8_steps(v2, case.name), *to_tensor, to_float, *float_steps(v2, case.name, inplace=True)])


class Detection:
    def __init__(self, case, read, transform):
        self.read, self.transform = read, transform
        self.objects = [
            (path, torch.tensor(boxes, dtype=torch.float32).view(-1, 4), torch.tensor(labels, dtype=torch.int64))
            for path, boxes, labels in data.coco_objects(case)
        ]

    def __len__(self):
        return len(self.objects)

    def __getitem__(self, index):
        path, boxes, labels = self.objects[index]
        image = self.read(path)
        boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=tuple(v2.functional.get_size(image)))
        image, boxes = self.transform(image, boxes)
        # As arrays, these cross between processes in one pickle. Each tensor would take a shared-memory file.
        return image, (boxes.numpy(), labels.numpy())

    @staticmethod
    def collate(samples):
        images, targets = zip(*samples, strict=True)
        return default_collate(images), targets


def segmentation(case):
    transform = chain(case)
    return stock.Pairs(case, lambda image, mask: transform(read(image), tv_tensors.Mask(io.decode_image(mask)[0])))


def batches(case, workers):
    if case.recipe.data == "scenes":
        return stock.load(case, segmentation(case), workers)
    if case.recipe.data == "coco":
        return stock.load(case, Detection(case, read, chain(case)), workers, Detection.collate)
    return stock.load(case, stock.Files(case, read, chain(case)), workers)
