"""The data of each recipe, the same for every contender.

Libraries are imported on use, as the process that starts the others must not share pages with them.
"""

from __future__ import annotations

import itertools
import json

from benchmarks import formats

_PHOTOS, _TILE, _GRID = 8, (504, 378), 8  # 4032×3024, as phones take them


def prepare(cases):
    """Lists each case's files and makes its photos, so that no contender's process has to."""
    import pixelpipe as pp

    for case in cases:
        if case.recipe.data in ("folder", "photos", *formats.KINDS) and not (case.scratch / "folder.json").exists():
            samples = pp.folder(case.folder)
            samples = samples.select("__key__", *(["label"] if samples.categories else []))
            listed = [(str(case.folder / sample["__key__"]), sample.get("label", 0)) for sample in samples]
            (case.scratch / "folder.json").write_text(json.dumps(listed))
        if case.recipe.data == "photos" and not (case.scratch / "photos").exists():
            _make_photos(case.scratch)
        if case.recipe.data in formats.KINDS:
            formats.prepare(case)


def _make_photos(scratch):
    """Mosaics of the folder's images at about their own scale. An enlarged image would have no fine detail, and
    would decode far faster than a camera's file."""
    from PIL import Image, ImageOps

    paths = itertools.cycle(path for path, _ in json.loads((scratch / "folder.json").read_text()))
    (scratch / "photos/all").mkdir(parents=True)
    listed = [(str(scratch / f"photos/all/{number}.jpg"), 0) for number in range(_PHOTOS)]
    for target, _ in listed:
        photo = Image.new("RGB", (_TILE[0] * _GRID, _TILE[1] * _GRID))
        for row, column in itertools.product(range(_GRID), repeat=2):
            with Image.open(next(paths)) as image:
                photo.paste(ImageOps.fit(image.convert("RGB"), _TILE), (column * _TILE[0], row * _TILE[1]))
        photo.save(target, quality=92, subsampling="4:2:0")
    (scratch / "photos.json").write_text(json.dumps(listed))


def files(case):
    """(path, label) pairs, in the order of `pp.folder`."""
    return json.loads((case.scratch / f"{case.recipe.data}.json").read_text())


def arrays(case):
    """N×C×H×W images and their labels, of the training set's size. What the pixels are does not affect the time."""
    import numpy as np

    count = 50_000 if case.recipe.shape[0] == 3 else 60_000
    random = np.random.default_rng(0)
    return random.integers(0, 256, (count, *case.recipe.shape), np.uint8), random.integers(0, 10, count)


def coco_paths(folder):
    """The images and the annotations of a folder in COCO's layout."""
    for split in ("val2017", "train2017"):
        images, annotations = folder / split, folder / f"annotations/instances_{split}.json"
        if images.is_dir() and annotations.is_file():
            return images, annotations
    raise FileNotFoundError(f"{folder} must hold val2017/ and annotations/instances_val2017.json")


def coco_objects(case):
    """(path, XYXY boxes, labels) for each image, parsed beforehand so that a peer's time goes on the recipe."""
    images, annotations = coco_paths(case.folder)
    content = json.loads(annotations.read_bytes())
    found = {image["id"]: (str(images / image["file_name"]), [], []) for image in content["images"]}
    for annotation in content["annotations"]:
        x, y, width, height = annotation["bbox"]
        _, boxes, labels = found[annotation["image_id"]]
        boxes.append([x, y, x + width, y + height])
        labels.append(annotation["category_id"])
    return list(found.values())
