"""Datasets in the manners of well-known training scripts, which know nothing of pixelpipe.

Each function takes a `Photos` and gives a dataset, or a dataset and its `collate_fn`. The tests use them too.
"""

import io
import random
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter, ImageOps
from torch.utils.data import Dataset, IterableDataset
from torchvision import transforms as T
from torchvision.transforms import functional as F

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BICUBIC = T.InterpolationMode.BICUBIC


@dataclass
class Photos:
    """JPEG files in class folders. `side` is that of the usual crop, and other sizes are in proportion."""

    folder: Path
    scratch: Path
    side: int = 224
    repeats: int = 1

    @property
    def paths(self):
        found = sorted(path for path in self.folder.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg"))
        return found * self.repeats

    def derived(self, name, suffix, make):
        """A file made from each photo."""
        (self.scratch / name).mkdir(exist_ok=True)
        made = [self.scratch / name / f"{path.parent.name}-{path.stem}{suffix}" for path in self.paths]
        for path, target in zip(self.paths, made, strict=True):
            if not target.exists():
                with Image.open(path) as image:
                    make(image.convert("RGB")).save(target)
        return made

    def masks(self):
        """Regions that follow the photo's own, as VOC's palette PNGs do."""

        def regions(image):
            mask = image.convert("L").filter(ImageFilter.GaussianBlur(8)).point(lambda level: level // 48)
            mask.putpalette([level for index in range(6) for level in (index * 40, 255 - index * 40, 128)])
            return mask

        return self.derived("masks", ".png", regions)


class Items(Dataset):
    def __init__(self, sources, load):
        self.sources, self.load = sources, load

    def __len__(self):
        return len(self.sources)

    def __getitem__(self, index):
        return self.load(self.sources[index]), index


class Opened:
    def __init__(self, transform):
        self.transform = transform

    def __call__(self, path):
        return self.transform(Image.open(path).convert("RGB"))


def _ending():
    return T.Compose([T.ToTensor(), T.Normalize(MEAN, STD)])


def _usual_four(side):
    return T.Compose([T.RandomResizedCrop(side), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(MEAN, STD)])


def usual(photos):
    return Items(photos.paths, Opened(_usual_four(photos.side)))


def usual_v2(photos):
    from torchvision.transforms import v2

    steps = [v2.RandomResizedCrop(photos.side), v2.RandomHorizontalFlip(), v2.ToImage()]
    transform = v2.Compose([*steps, v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)])
    return Items(photos.paths, Opened(transform))


class OneDrawCrop(T.RandomResizedCrop):
    @staticmethod
    def get_params(img, scale, ratio):
        side = max(round(min(img.size) * torch.empty(1).uniform_(*scale).item() ** 0.5), 1)
        top, left = (torch.randint(length - side + 1, ()).item() for length in img.size[::-1])
        return top, left, side, side


def image_folder(photos):
    from torchvision.datasets import ImageFolder

    crop = OneDrawCrop(photos.side, scale=(0.2, 1), interpolation=BICUBIC)
    folder = ImageFolder(photos.folder, T.Compose([crop, T.RandomHorizontalFlip(), T.RandAugment(), _ending()]))
    folder.samples *= photos.repeats
    return folder


def _to_rgb(image):
    return image.convert("RGB")


def _clip_transform(side):
    return T.Compose([T.RandomResizedCrop(side, scale=(0.9, 1), interpolation=BICUBIC), _to_rgb, _ending()])


def _tar(photos):
    archive = photos.scratch / f"photos-{photos.repeats}.tar"
    if not archive.exists():
        with tarfile.open(archive, "w", dereference=True) as tar:
            for number, path in enumerate(photos.paths):
                tar.add(path, f"{number:06}.jpg")
    return archive


def bytes_in_a_try(photos):
    archive, transform = _tar(photos), _clip_transform(photos.side)
    with tarfile.open(archive) as tar:
        members = [(member.offset_data, member.size) for member in tar]

    def load(member):
        with archive.open("rb") as file:
            file.seek(member[0])
            data = file.read(member[1])
        try:
            image = Image.open(io.BytesIO(data))
            image.load()
        except OSError:
            image = Image.new("RGB", (photos.side, photos.side))
        return transform(image)

    return Items(members, load)


def web_dataset(photos):
    import webdataset

    samples = webdataset.WebDataset(str(_tar(photos)), shardshuffle=False, empty_check=False).decode("pilrgb")
    return samples.to_tuple("jpg", "__key__").map_tuple(_clip_transform(photos.side), None)


def hugging_face(photos):
    import datasets

    crop = T.RandomCrop(photos.side)
    transform = T.Compose([T.Resize(photos.side * 8 // 7), crop, T.RandomHorizontalFlip(), _ending()])

    def prepare(rows):
        rows["pixel_values"] = [transform(ImageOps.exif_transpose(image).convert("RGB")) for image in rows["image"]]
        return rows

    def collate(rows):
        return {"pixel_values": torch.stack([row["pixel_values"] for row in rows]).float()}

    table = datasets.Dataset.from_dict({"image": [{"bytes": path.read_bytes(), "path": None} for path in photos.paths]})
    return table.cast_column("image", datasets.Image()).with_transform(prepare), collate


def processor(photos):
    from transformers import ViTImageProcessor

    process = ViTImageProcessor(size={"height": photos.side, "width": photos.side})
    return Items(photos.paths, Opened(lambda image: process(image, return_tensors="pt")["pixel_values"][0]))


def timm_script(photos):
    from timm.data import ImageDataset, create_transform
    from timm.data.loader import fast_collate

    policy = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "random"}
    transform = create_transform(photos.side, is_training=True, use_prefetcher=True, **policy)
    dataset = ImageDataset(str(photos.folder), transform=transform)
    dataset.reader.samples *= photos.repeats
    return dataset, fast_collate


class Sometimes:
    def __init__(self, chance, effect):
        self.chance, self.effect = chance, effect

    def __call__(self, image):
        return self.effect(image) if random.random() < self.chance else image


def ten_views(photos):
    def view(side, scale, blurs, solarizes):
        return T.Compose(
            [
                T.RandomResizedCrop(side, scale=scale, interpolation=BICUBIC),
                T.RandomHorizontalFlip(),
                T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
                T.RandomGrayscale(0.2),
                Sometimes(blurs, lambda image: image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))),
                Sometimes(solarizes, ImageOps.solarize),
                _ending(),
            ]
        )

    views = [view(photos.side, (0.4, 1), 1, 0), view(photos.side, (0.4, 1), 0.1, 0.2)]
    views += [view(photos.side * 3 // 7, (0.05, 0.4), 0.5, 0)] * 8
    return Items(photos.paths, Opened(lambda image: [view(image) for view in views]))


def image_and_mask(photos):
    side = photos.side * 3 // 2

    def load(paths):
        image, mask = Image.open(paths[0]).convert("RGB"), Image.open(paths[1])
        scale = random.uniform(0.5, 2)
        size = [round(length * scale) for length in image.size[::-1]]
        pair = F.resize(image, size), F.resize(mask, size, T.InterpolationMode.NEAREST)
        margins = [0, 0, max(side - size[1], 0), max(side - size[0], 0)]
        pair = F.pad(pair[0], margins), F.pad(pair[1], margins, fill=255)
        window = T.RandomCrop.get_params(pair[0], (side, side))
        pair = [F.crop(each, *window) for each in pair]
        if random.random() < 0.5:
            pair = [F.hflip(each) for each in pair]
        return F.normalize(F.to_tensor(pair[0]), MEAN, STD), torch.as_tensor(np.array(pair[1]), dtype=torch.int64)

    return Items(list(zip(photos.paths, photos.masks(), strict=True)), load)


def seeded_twice(photos):
    steps = [T.RandomRotation(20), T.Pad(4, padding_mode="reflect"), T.RandomResizedCrop(photos.side), T.PILToTensor()]
    transform = T.Compose(steps)

    def load(paths):
        seed, made = np.random.randint(2**31), []
        for image in Image.open(paths[0]).convert("RGB"), Image.open(paths[1]):
            torch.manual_seed(seed)
            made.append(transform(image))
        return made

    return Items(list(zip(photos.paths, photos.masks(), strict=True)), load)


def diffusion(photos):
    side = photos.side * 8 // 7

    def square(image):
        while min(image.size) >= 2 * side:
            image = image.resize((image.width // 2, image.height // 2), Image.Resampling.BOX)
        scale = side / min(image.size)
        pixels = np.array(image.resize([round(length * scale) for length in image.size], Image.Resampling.BICUBIC))
        top, left = ((length - side) // 2 for length in pixels.shape[:2])
        pixels = pixels[top : top + side, left : left + side]
        pixels = pixels[:, ::-1] if random.random() < 0.5 else pixels
        return (pixels.astype(np.float32) / 127.5 - 1).transpose(2, 0, 1)

    return Items(photos.paths, Opened(square))


def detection(photos):
    def resized(image):
        width, height = image.size
        boxes = torch.tensor([[0.1 * width, 0.2 * height, 0.6 * width, 0.9 * height]])
        if random.random() < 0.5:
            image, boxes = (
                F.hflip(image),
                boxes[:, [2, 1, 0, 3]] * torch.tensor([-1, 1, -1, 1]) + torch.tensor([width, 0] * 2),
            )
        scale = min(random.randrange(15, 26) * photos.side / 7 / min(image.size), 6 * photos.side / max(image.size))
        image = F.resize(image, [round(height * scale), round(width * scale)])
        return F.normalize(F.to_tensor(image), MEAN, STD), boxes * scale

    return Items(photos.paths, Opened(resized)), list


def letterbox(photos):
    def boxed(image):
        canvas = Image.new("RGB", (photos.side, photos.side), (114, 114, 114))
        image = ImageOps.contain(image, canvas.size, Image.Resampling.LANCZOS)
        canvas.paste(image, ((photos.side - image.width) // 2, (photos.side - image.height) // 2))
        return F.to_tensor(canvas)

    return Items(photos.paths, Opened(boxed))


def opencv(photos):
    import albumentations as A
    import cv2
    from albumentations.pytorch import ToTensorV2

    crop = A.RandomResizedCrop((photos.side, photos.side))
    transform = A.Compose([crop, A.HorizontalFlip(), A.RandomBrightnessContrast(), A.Normalize(), ToTensorV2()], seed=0)
    return Items(
        photos.paths, lambda path: transform(image=cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB))["image"]
    )


def restoration(photos):
    import cv2

    def load(paths):
        files = [np.frombuffer(path.read_bytes(), np.uint8) for path in paths]
        pair = [cv2.imdecode(file, cv2.IMREAD_COLOR).astype(np.float32) / 255 for file in files]
        top, left = (random.randrange(length - 7) for length in pair[1].shape[:2])
        return pair[0][2 * top : 2 * top + 16, 2 * left : 2 * left + 16], pair[1][top : top + 8, left : left + 8]

    halves = photos.derived(
        "halves", ".png", lambda image: ImageOps.exif_transpose(image.resize((image.width // 2, image.height // 2)))
    )
    return Items(list(zip(photos.paths, halves, strict=True)), load)


def decode_image(photos):
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    steps = [v2.RandomResizedCrop(photos.side), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True)]
    transform = v2.Compose([*steps, v2.Normalize(MEAN, STD)])
    return Items(photos.paths, lambda path: transform(decode_image(str(path), "RGB")))


def no_images(photos):
    return Items(torch.arange(len(photos.paths) * 128.0).reshape(-1, 128), torch.sqrt)


def all_pixels(photos):
    return Items(photos.paths, Opened(lambda image: torch.tensor(image.getextrema())))


def webp(photos):
    return Items(photos.derived("webp", ".webp", lambda image: image), Opened(_usual_four(photos.side)))


def thumbnails(photos):
    transform = T.Compose([T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), _ending()])
    return Items(photos.derived("thumbnails", ".png", lambda image: image.resize((32, 32))), Opened(transform))


PATTERNS = {
    pattern.__name__: pattern
    for pattern in (
        *(usual, usual_v2, image_folder, bytes_in_a_try, web_dataset, hugging_face, processor, timm_script, ten_views),
        *(image_and_mask, seeded_twice, diffusion, detection, letterbox, opencv, restoration, decode_image),
        *(no_images, all_pixels, webp, thumbnails),
    )
}


def loader(kind, name, photos, **options):
    """A loader of the class `kind` over a new dataset of this pattern. It shuffles where it can."""
    made = PATTERNS[name](photos)
    dataset, collate = made if isinstance(made, tuple) else (made, None)
    return kind(dataset, shuffle=not isinstance(dataset, IterableDataset), collate_fn=collate, **options)


def seed(number):
    random.seed(number)
    np.random.seed(number)
    torch.manual_seed(number)
