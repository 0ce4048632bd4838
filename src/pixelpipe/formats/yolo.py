"""YOLO's files: a `data.yaml` or Darknet's `.data`, and a text file of labels for each image."""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pixelpipe.formats.coco import MAX_CATEGORY_ID, Record
from pixelpipe.formats.extras import need
from pixelpipe.formats.outlines import outline_of
from pixelpipe.formats.text import decoded, lines

SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val"}
SPLITS |= {"test": "test", "testing": "test", "minival": "minival"}
MAX_KEYPOINTS = 10_000
_OVERHANG = 0.5  # of the image's side; a number further out than this is not a fraction of it
_NULL = ("", "~", "null", "Null", "NULL", "None")


@dataclass(frozen=True)
class YoloConfig:
    path: str = ""  # what the splits' paths start from
    splits: dict[str, list[str]] = field(default_factory=dict)  # folders of images, or files that list them
    names: list[str] | str | None = None  # the classes, or the file that has them
    count: int | None = None  # of the classes
    keypoints: tuple[int, int] | None = None  # how many each object has, and how many numbers each of them has


def read_config(data: bytes, name: str) -> YoloConfig:
    """Paths come as they are written, but with forward slashes."""
    if name.lower().endswith(".data"):
        pairs = (re.split(r"(?:^|\s)[#;]", line)[0].partition("=") for line in lines(data, name))
        settings = {key.strip(): value.strip().strip("\"'") for key, _, value in pairs}
    else:
        settings = _load_yaml(data, name)
    settings = {key.lower(): value for key, value in settings.items() if value not in _NULL}
    try:
        splits = {SPLITS[key]: _paths(key, value) for key, value in settings.items() if key in SPLITS}
        total = settings.get("nc", settings.get("classes"))
        return YoloConfig(
            "".join(_paths("path", settings.get("path", []))[:1]),
            {split: paths for split, paths in splits.items() if paths},
            _names(settings.get("names")),
            _whole("nc", total, MAX_CATEGORY_ID) if isinstance(total, str) else None,
            _keypoints(settings["kpt_shape"]) if "kpt_shape" in settings else None,
        )
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def _load_yaml(data: bytes, name: str) -> dict[str, Any]:
    yaml = need("yaml", "yolo", "Reading a data.yaml")
    try:
        settings = yaml.load(data, yaml.BaseLoader)  # it builds only strings, lists and dicts, so `no` stays a name
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{name} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise ValueError(f"{name} is not a YOLO data.yaml, which has lines such as `train: images/train`")
    return settings


def _texts(key: str, values: Any, expected: str) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise ValueError(f"`{key}` is {reprlib.repr(values):.100}, not {expected}")
    return [value.strip() for value in values]


def _paths(key: str, value: Any) -> list[str]:
    paths = _texts(key, [value] if isinstance(value, str) else value, "a path or a list of paths")
    return [path.replace("\\", "/") for path in paths]


def _whole(key: str, text: str, most: int) -> int:
    if not (text.strip().isdecimal() and len(text) < 20 and int(text) <= most):
        raise ValueError(f"`{key}` has {text!r}, not a whole number from 0 to {most:,}")
    return int(text)


def _names(names: Any) -> list[str] | str | None:
    if names is None or isinstance(names, str):
        return names and names.replace("\\", "/")
    if not isinstance(names, dict):
        return _texts("names", names, "a list of class names")
    labels = [_whole("names", label, MAX_CATEGORY_ID) for label in names]
    named = dict(zip(labels, _texts("names", list(names.values()), "a name for each number"), strict=True))
    return [named.get(label, "N/A") for label in range(max(labels, default=-1) + 1)]


def _keypoints(value: Any) -> tuple[int, int]:
    expected = "[keypoints, 2] or [keypoints, 3]"
    shape = [_whole("kpt_shape", text, MAX_KEYPOINTS) for text in _texts("kpt_shape", value, expected)]
    if len(shape) != 2 or not shape[0] or shape[1] not in (2, 3):
        raise ValueError(f"`kpt_shape` is {shape}, not {expected}")
    return shape[0], shape[1]


def read_objects(data: bytes, name: str, size: tuple[int, int], config: YoloConfig) -> Iterator[Record]:
    """The rows of one label file, as COCO's annotations of an image of this height and width."""
    for number, line in enumerate(decoded(data, name).splitlines(), 1):
        if words := line.partition("#")[0].split():
            try:
                yield _object(words, *size, config)
            except ValueError as error:
                raise ValueError(f"{name}, line {number}: {error}") from None


def _object(words: list[str], height: int, width: int, config: YoloConfig) -> Record:
    label, *values = _numbers(words)
    classes = MAX_CATEGORY_ID + 1 if config.count is None else config.count
    if not (label.is_integer() and 0 <= label < classes):
        raise ValueError(
            f"the class is {words[0]}, not a whole number from 0 to {classes - 1:,}; correct it, or the names"
        )
    points, each = config.keypoints or (0, 0)
    if points and len(values) not in (4, 4 + points * each, 5 + points * each):
        raise ValueError(f"it has {len(words)} numbers, but a class, a box and kpt_shape make {5 + points * each}")
    if not points and len(values) not in (4, 5):  # a fifth is a confidence, or the id of a track
        return {"category_id": int(label), **_outlined(values, height, width)}
    x, y, wide, tall = _fractions(values[:4])
    if wide < 0 or tall < 0:
        raise ValueError(f"the box has a width of {wide:g} and a height of {tall:g}, and neither can be negative")
    record = {
        "category_id": int(label),
        "bbox": [(x - wide / 2) * width, (y - tall / 2) * height, wide * width, tall * height],
    }
    if points:
        given = values[4 : 4 + points * each] or [0.0] * (points * each)
        record["keypoints"] = [_keypoint(given[at : at + each], height, width) for at in range(0, len(given), each)]
    return record


def _numbers(words: list[str]) -> list[float]:
    try:
        numbers = list(map(float, words))
    except ValueError:
        numbers = [_number(word) for word in words]
    if not math.isfinite(sum(numbers)):
        bad = next((word for word, number in zip(words, numbers, strict=True) if not math.isfinite(number)), words[-1])
        raise ValueError(f"{reprlib.repr(bad)} is not a number; a row is `class x y width height`, with spaces between")
    return numbers


def _number(word: str) -> float:
    try:
        return float(word.rstrip(",").replace(",", "."))  # spaces part the numbers, so a comma in one is its point
    except ValueError:
        return math.nan


def _fractions(values: list[float], hint: str = "") -> list[float]:
    for value in (min(values), max(values)):
        if not -_OVERHANG <= value <= 1 + _OVERHANG:
            raise ValueError(
                f"{value:g} is not a fraction of the image's width or height; divide pixels by those{hint}"
            )
    return values


def _outlined(values: list[float], height: int, width: int) -> Record:
    hint = ". For keypoints, give kpt_shape in data.yaml"
    if len(values) < 6 or len(values) % 2:
        raise ValueError(
            f"it has {len(values) + 1} number(s), but a box has 5, and an outline a class and 3 or more pairs{hint}"
        )
    xs, ys = [x * width for x in _fractions(values, hint)[::2]], [y * height for y in values[1::2]]
    values[::2], values[1::2] = xs, ys
    twice = sum(xs[at - 1] * ys[at] - xs[at] * ys[at - 1] for at in range(len(xs)))  # the shoelace formula
    box = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
    return {"bbox": box, "area": abs(twice) / 2, "segmentation": outline_of([values])}


def _keypoint(values: list[float], height: int, width: int) -> tuple[float, float, float]:
    """With no third number, a point at 0 or below is taken as not labelled, and any other as visible."""
    x, y, *given = values
    visibility = given[0] if given else 2 * (min(x, y) >= 0 and max(x, y) > 0)
    if not visibility:
        return 0, 0, 0
    _fractions([x, y])
    return x * width, y * height, visibility
