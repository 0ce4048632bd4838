"""A pipe for every kind of source and stage, written against the names that the first release with it has."""

import hashlib
import io
import json
import shutil
import tarfile
import zipfile
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils import data

import pixelpipe as pp
from pixelpipe import transforms as T

RELEASES = ("0.1.0", "0.2.0")
COUNT = 24


def stored(release):
    return Path(__file__).with_name(release)


def pixels(number):
    """Neighbouring values differ, so a wrong crop or flip shows."""
    y, x = np.mgrid[: 12 + number % 3, : 14 + number % 5]
    return np.stack([y * 16 + x, x * 7 + number, y * 0 + number * 9], -1).astype(np.uint8)


def png(array):
    file = io.BytesIO()
    Image.fromarray(array).save(file, "PNG", compress_level=0)
    return file.getvalue()


def write_data(root):
    """Files whose bytes are the same on every machine."""
    names = [f"class{number % 3}/{number:02}.png" for number in range(COUNT)]
    (root / "voc/Annotations").mkdir(parents=True)
    for folder in ("voc/JPEGImages", "yolo/images", "yolo/labels"):
        (root / folder).mkdir(parents=True)
    (root / "yolo/classes.txt").write_text("cat\ndog\n")
    images, objects = [], []
    with tarfile.open(root / "photos.tar", "w") as tar, zipfile.ZipFile(root / "photos.zip", "w") as zipped:
        for number, name in enumerate(names):
            path, (height, width, _) = root / "photos" / name, pixels(number).shape
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(png(pixels(number)))
            tar.add(path, name)
            zipped.write(path, name, zipfile.ZIP_DEFLATED)
            shutil.copy(path, root / "voc/JPEGImages")
            shutil.copy(path, root / "yolo/images")
            (root / f"yolo/labels/{number:02}.txt").write_text(f"{number % 2} 0.5 0.5 0.5 0.5\n")
            (root / f"voc/Annotations/{number:02}.xml").write_text(
                f"<annotation><size><width>{width}</width><height>{height}</height></size><object><name>cat</name>"
                "<bndbox><xmin>2</xmin><ymin>3</ymin><xmax>11</xmax><ymax>10</ymax></bndbox></object></annotation>"
            )
            images.append({"id": number, "file_name": name, "height": height, "width": width})
            shape = {"bbox": [2, 3, 8, 7], "area": 28, "segmentation": [[2, 3, 10, 3, 10, 10]], "iscrowd": 0}
            objects.append({"id": number, "image_id": number, "category_id": 1 + number % 2, **shape})
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    (root / "coco.json").write_text(json.dumps({"images": images, "annotations": objects, "categories": categories}))
    (root / "labels.csv").write_text(
        "file,label\n" + "".join(f"{name},{'ab'[len(name) % 2]}\n" for name in names[::-1])
    )
    return root


def crop():
    return T.Compose([T.RandomCrop(6), T.RandomHorizontalFlip()])


def draw(sample, generator):
    return {**sample, "draw": int(torch.randint(1000, (), generator=generator))}


def jitter(label, generator):
    return label + int(torch.randint(1000, (), generator=generator))


def twice(sample):
    return [sample, {**sample, "label": sample["label"] + 10}]


def spoiled(sample):
    if "class2/" < sample["__key__"] < "class2/12":  # in order, a whole batch
        raise ValueError("this sample is bad")
    return sample


def reversed_batch(batch):
    return {**batch, "image": T.RandomVerticalFlip()(batch["image"])}


def pipes(release, root, url):
    """`url` serves the release's shards. Each entry makes a pipe, or a pipe and options for its Loader."""
    folder, tar = partial(pp.folder, root / "photos"), partial(pp.folder, root / "photos.tar")
    rows = [
        {"__key__": str(n), "image": torch.from_numpy(pixels(n)).permute(2, 0, 1), "label": n} for n in range(COUNT)
    ]
    arrays = np.stack([pixels(n * 15).transpose(2, 0, 1) for n in range(COUNT)])
    tensors = data.TensorDataset(torch.arange(COUNT), torch.arange(COUNT) % 3)

    def shards(names, **options):
        pipe = pp.webdataset(names, **options).rename(image="png;jpg", label="cls")
        return pipe.select("image", "label").transform(crop())

    def kept():
        return folder().filter(bool, field="label")

    def scattered():
        return shards(f"{url}/s-index.json").subset([number * 7 % COUNT for number in range(COUNT)])

    first = {
        "folder": lambda: folder().transform(crop()),
        "tar": lambda: tar().transform(crop()),
        "zip": lambda: pp.folder(root / "photos.zip").transform(crop()),
        "csv": lambda: folder(labels=root / "labels.csv").transform(crop()),
        "unlabelled": lambda: folder(labels=False).transform(crop()),
        "coco": lambda: pp.coco(root / "photos", root / "coco.json").transform(crop()),
        "coco boxes": lambda: pp.coco(root / "photos", root / "coco.json").select("image", "boxes").transform(crop()),
        "voc": lambda: pp.voc(root / "voc").transform(crop()),
        "by name": lambda: pp.datasets.load("shapes", split="test").take(COUNT).select("label"),
        "list": lambda: pp.Pipe(rows).transform(crop()),
        "columns": lambda: pp.Pipe({"image": arrays, "label": np.arange(COUNT)}).transform(crop()),
        "dataset": lambda: pp.Pipe(tensors),
        "random_split": lambda: pp.Pipe(data.random_split(tensors, [20, 4], torch.Generator().manual_seed(0))[0]),
        "as_dataset": lambda: pp.Pipe(folder().transform(crop()).as_dataset()),
        "iterable": lambda: pp.Pipe(lambda: iter(rows)).transform(crop()),
        "names": lambda: pp.urls("shard-{00..23}.tar"),
        "members": lambda: pp.urls([root / "photos.tar"]).popen().members("*.png").map(lambda pair: pair[0]),
        "local shards": lambda: shards(str(stored(release) / "shards/s-{0..3}.tar")),
        "local index": lambda: shards(stored(release) / "shards/s-index.json"),
        "remote index": lambda: (shards(f"{url}/s-index.json"), {"window": 2}),
        "remote lanes": lambda: (shards(f"{url}/s-index.json"), {"lanes": 2, "rank": 1, "world_size": 2}),
        "remote counts": lambda: shards(url + "/s-{0..3}.tar", counts=6),
        "remote stream": lambda: (shards(url + "/s-{0..3}.tar"), {"window": 2}),
        "remote filtered": lambda: shards(f"{url}/s-index.json").filter(bool, field="label"),
        "remote shuffled": lambda: shards(f"{url}/s-index.json").shuffle(4),
        "remote subset": lambda: shards(f"{url}/s-index.json").subset(range(1, COUNT)),
        "remote + local": lambda: shards(f"{url}/s-index.json") + folder().transform(crop()),
        "map": lambda: folder().map(draw, rng=True).transform(crop()),
        "map of a field": lambda: folder().transform(crop()).map(jitter, field="label", rng=True),
        "two transforms": lambda: folder().transform(T.RandomCrop(9)).transform(crop()),
        "map between transforms": lambda: (
            folder().transform(T.RandomCrop(9)).map(jitter, field="label", rng=True).transform(crop())
        ),
        "other map between transforms": lambda: (
            pp.Pipe(rows).map(draw, rng=True).transform(T.RandomCrop(9)).map(abs, field="draw").transform(crop())
        ),
        "select between transforms": lambda: folder().transform(T.RandomCrop(9)).select("image").transform(crop()),
        "views": lambda: folder().transform(T.Views(one=crop(), two=crop())),
        "subset": lambda: folder().transform(crop()).subset([5, 3, 1, *range(6, 22)]),
        "subset by predicate": lambda: folder().transform(crop()).subset(lambda sample: sample["label"] < 2),
        "split": lambda: folder().transform(crop()).split([0.8, 0.2], seed=3)[0],
        "shuffle": lambda: folder().shuffle(2).transform(crop()),
        "take": lambda: folder().transform(crop()).take(20),
        "slice": lambda: folder().transform(crop())[::-1],
        "batch": lambda: folder().transform(crop()).batch(2).map(lambda group: group[-1]),
        "sum": lambda: (folder() + tar()).transform(crop()),
        "sum of transformed": lambda: folder().transform(crop()) + tar().transform(T.RandomCrop(6)),
        "sum of three": lambda: (folder().take(9) + tar().take(5) + folder().shuffle(1)).transform(crop()),
        "subset of a sum": lambda: (folder().transform(crop()) + tar().transform(crop())).split([0.5, 0.5])[1],
        "filter": lambda: kept().transform(crop()),
        "filter after a transform": lambda: folder().transform(crop()).filter(bool, field="label"),
        "flat_map": lambda: folder().flat_map(twice).transform(crop()),
        "sum of streams": lambda: kept().transform(crop()) + tar().transform(crop()),
        "sum of three streams": lambda: (kept() + tar().take(3) + kept()).transform(crop()),
        "shuffled stream": lambda: pp.Pipe(lambda: iter(rows)).shuffle(5).transform(crop()),
        "stream take": lambda: kept().transform(crop()).take(14),
        "stream batch": lambda: kept().transform(crop()).batch(1).map(lambda group: group[0]),
        "weights": lambda: (folder().transform(crop()), {"weights": np.arange(COUNT)}),
        "short epochs": lambda: (folder().transform(crop()), {"steps_per_epoch": 3}),
        "short epochs of a stream": lambda: (kept().transform(crop()), {"steps_per_epoch": 3}),
        "second rank": lambda: (folder().transform(crop()), {"rank": 1, "world_size": 2}),
        "scattered subset": lambda: (scattered(), {"window": 1}),
        "scattered subset, filtered": lambda: (scattered().filter(bool, field="label"), {"window": 1}),
        "replaced": lambda: (folder().map(spoiled).transform(crop()), {"on_error": "replace"}),
        "replaced in a stream": lambda: (kept().transform(crop()).map(spoiled), {"on_error": "replace"}),
    }
    if release == "0.1.0":
        return first

    def cropped():
        return folder().transform(crop())

    def remote():
        return shards(f"{url}/s-index.json").select("image", "label")

    def image_folder():
        import torchvision
        from torchvision.transforms import v2

        steps = v2.Compose([v2.RandomCrop(6), v2.RandomHorizontalFlip(), v2.PILToTensor()])
        return torchvision.datasets.ImageFolder(root / "photos", steps)

    def parquet():
        import pyarrow.parquet

        table = {"image": [{"bytes": png(pixels(n)), "path": f"{n}.png"} for n in range(COUNT)], "label": range(COUNT)}
        pyarrow.parquet.write_table(pyarrow.table(table), root / "photos.parquet", row_group_size=5)
        return pp.parquet(root / "photos.parquet")

    def coco():
        return pp.coco(root / "photos", root / "coco.json")

    def annotated_shards():
        return pp.webdataset(stored(release) / "coco-shards/c-index.json").select("image", "boxes", "labels", "masks")

    thirds, every = np.arange(COUNT) % 3, range(COUNT)
    return first | {
        "mix": lambda: pp.mix([cropped(), tar().take(9).transform(crop())], [0.7, 0.3]),
        "mix, shuffled": lambda: pp.mix([cropped(), cropped().take(9)]).shuffle(3),
        "mix, short epochs": lambda: (pp.mix([cropped(), cropped().take(5)], [3, 1]), {"steps_per_epoch": 4}),
        "mix of mixes": lambda: pp.mix([pp.mix([cropped(), cropped().take(7)]), cropped().take(11)]),
        "mix of remote shards": lambda: (pp.mix([remote(), remote().take(12)]), {"window": 2}),
        "mix, second rank": lambda: (pp.mix([cropped(), cropped().take(13)]), {"rank": 1, "world_size": 2}),
        "mix of streams": lambda: pp.mix([kept().transform(crop()), cropped()], [0.4, 0.6]),
        "mix of streams, short epochs": lambda: (pp.mix([kept().transform(crop()), cropped()]), {"steps_per_epoch": 3}),
        "random sampler": lambda: (cropped(), {"sampler": data.RandomSampler(every)}),
        "weighted sampler": lambda: (cropped(), {"sampler": data.WeightedRandomSampler(thirds + 1, 18)}),
        "distributed sampler": lambda: (cropped(), {"sampler": data.DistributedSampler(every, 2, 1)}),
        "list as a sampler": lambda: (cropped(), {"sampler": list(every)[::-2]}),
        "sampler, short epochs": lambda: (cropped(), {"sampler": data.RandomSampler(every), "steps_per_epoch": 4}),
        "batch sampler": lambda: (cropped(), {"batch_size": 1, "batch_sampler": [[3, 1], [2], [9, 8, 7], [0, 5]]}),
        "groups": lambda: (cropped(), {"group_by": thirds}),
        "groups, second rank": lambda: (cropped(), {"group_by": thirds, "rank": 1, "world_size": 2}),
        "groups, short epochs": lambda: (cropped(), {"group_by": thirds, "steps_per_epoch": 4}),
        "groups with weights": lambda: (cropped(), {"group_by": thirds, "weights": np.arange(COUNT)}),
        "groups with a sampler": lambda: (cropped(), {"group_by": thirds, "sampler": data.RandomSampler(every)}),
        "groups of remote shards": lambda: (remote(), {"group_by": thirds, "window": 2}),
        "stream, second rank": lambda: (kept().transform(crop()), {"rank": 1, "world_size": 2, "steps_per_epoch": 2}),
        "short epochs of an iterable": lambda: (pp.Pipe(lambda: iter(rows)).transform(crop()), {"steps_per_epoch": 4}),
        "short epochs of a sum": lambda: (kept().transform(crop()) + cropped(), {"steps_per_epoch": 3}),
        "batch transform": lambda: (cropped(), {"batch_transform": reversed_batch}),
        "ImageFolder": image_folder,
        "parquet": lambda: parquet().transform(crop()),
        "metadata": lambda: folder(metadata=root / "labels.csv").transform(crop()),
        "pairs": lambda: folder(paired={"target": root / "voc/JPEGImages"}).transform(crop()),
        "yolo": lambda: pp.yolo(root / "yolo").transform(crop()),
        "mosaic": lambda: coco().mosaic(16).select("image", "boxes", "labels"),
        "shards of boxes": lambda: annotated_shards().transform(crop()),
        "cache": lambda: folder().transform(T.CenterCrop(10)).cache(root / "decoded").transform(crop()),
    }


def loader(make, shuffle):
    made = make()
    pipe, options = made if isinstance(made, tuple) else (made, {})
    shuffle = shuffle and options.keys().isdisjoint({"sampler", "batch_sampler"})
    return pp.Loader(pipe, **{"batch_size": 4, **options}, shuffle=shuffle, seed=7)


def digest(batch):
    def plain(value):
        if isinstance(value, dict):
            return sorted((name, plain(item)) for name, item in value.items())
        return (
            value.tolist()
            if torch.is_tensor(value)
            else list(map(plain, value))
            if isinstance(value, list | tuple)
            else value
        )

    return hashlib.sha256(json.dumps(plain(batch)).encode()).hexdigest()[:8]


def following(loader):
    """The rest of the epoch, and the start of the next."""
    return " ".join(map(digest, [*loader, *islice(loader, 2)]))
