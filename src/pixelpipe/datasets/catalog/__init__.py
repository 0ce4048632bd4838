"""Facts about the published datasets: `NAME.json` lists the files, and `categories/NAME.txt` the class names.

A file has `name`, `sha256`, perhaps `bytes`, and `urls` in order of preference, a `gdrive_id`, or neither if it is
behind the login at `manual_page`. It is `needed_for` a choice of options if each one named has a listed value.
`extracted` maps what unpacking it may leave to a pattern that such a folder's content must match. `folders` are where
torchvision keeps the files. `samples` are the published counts, where no list of images would show that one is lost.
"""

from __future__ import annotations

import json
from pathlib import Path

from pixelpipe.readers.options import category_names
from pixelpipe.types import Json

_HERE = Path(__file__).parent


def listed_facts(name: str) -> dict[str, Json]:
    return dict(json.loads((_HERE / f"{name}.json").read_bytes()))


def listed_categories(name: str) -> tuple[str, ...]:
    return category_names(_HERE / "categories" / f"{name}.txt")
