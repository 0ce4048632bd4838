"""The folder's photos in other formats, and as large PNGs with PNG masks."""

from __future__ import annotations

import itertools
import json

# For each kind of data, the extension and Pillow's options.
COPIES = {
    "png": (".png", {}),
    "progressive": (".jpg", {"quality": 90, "progressive": True}),
    "webp": (".webp", {"quality": 90}),
}
KINDS = (*COPIES, "scenes")
_SCENES, _TILE, _GRID = 16, (512, 256), 4  # 2048×1024, as in Cityscapes


def prepare(case):
    """Writes the case's files under `case.scratch`, and the list that `data.files` reads, unless they are there."""
    listing = case.scratch / f"{case.recipe.data}.json"
    if not listing.exists():
        photos = json.loads((case.scratch / "folder.json").read_text())
        make = _scenes if case.recipe.data == "scenes" else _copies
        listing.write_text(json.dumps(list(make(photos, case.scratch / case.recipe.data))))


def _copies(photos, folder):
    from PIL import Image

    extension, options = COPIES[folder.name]
    for number, (path, label) in enumerate(photos):
        target = folder / f"{label:05}/{number:07}{extension}"
        target.parent.mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            image.convert("RGB").save(target, **options)
        yield str(target), label


def _scenes(photos, folder):
    """Mosaics of the photos at about their own scale. Each mask is its image's blurred brightness in 19 classes."""
    from PIL import Image, ImageFilter, ImageOps

    paths = itertools.cycle(path for path, _ in photos)
    for part in "images", "masks":
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number in range(_SCENES):
        scene = Image.new("RGB", (_TILE[0] * _GRID, _TILE[1] * _GRID))
        for row, column in itertools.product(range(_GRID), repeat=2):
            with Image.open(next(paths)) as image:
                scene.paste(ImageOps.fit(image.convert("RGB"), _TILE), (column * _TILE[0], row * _TILE[1]))
        mask = scene.convert("L").filter(ImageFilter.GaussianBlur(40)).point(lambda level: level * 19 // 256)
        scene.save(folder / f"images/{number}.png")
        mask.save(folder / f"masks/{number}.png")
        yield str(folder / f"images/{number}.png"), str(folder / f"masks/{number}.png")
