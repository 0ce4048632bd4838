"""A YOLO dataset's configuration: a `data.yaml`, or Darknet's `.data` file."""

from __future__ import annotations

import re
import reprlib
from dataclasses import dataclass, field

from pixelpipe.formats.extras import need
from pixelpipe.formats.spelling import UNNAMED
from pixelpipe.formats.text import lines
from pixelpipe.sources.objects import MAX_CLASS
from pixelpipe.types import Json

SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val"}
SPLITS |= {"test": "test", "testing": "test", "minival": "minival"}
MAX_KEYPOINTS = 10_000
_NULL = ("", "~", "null", "Null", "NULL", "None")


@dataclass(frozen=True)
class YoloConfig:
    path: str = ""  # what the splits' paths start from
    splits: dict[str, list[str]] = field(default_factory=dict)  # folders of images, or files that list them
    names: list[str] | str | None = None  # the classes, or the file that has them
    count: int | None = None  # of the classes
    keypoints: tuple[int, int] | None = None  # how many each object has, and how many numbers each of them has
    flips: tuple[int, ...] = ()  # the keypoint that takes each one's place in a mirror image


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
            _whole("nc", total, MAX_CLASS) if isinstance(total, str) else None,
            keypoint_shape(settings["kpt_shape"]) if "kpt_shape" in settings else None,
            _flips(settings.get("flip_idx", [])),
        )
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def _load_yaml(data: bytes, name: str) -> dict[str, Json]:
    yaml = need("yaml", "yolo", "Reading a data.yaml")
    try:
        settings = yaml.load(data, yaml.BaseLoader)  # it builds only strings, lists and dicts, so `no` stays a name
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{name} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise ValueError(f"{name} is not a YOLO data.yaml, which has lines such as `train: images/train`")
    return settings


def _texts(key: str, values: Json, expected: str) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise ValueError(f"`{key}` is {reprlib.repr(values):.100}, not {expected}")
    return [value.strip() for value in values]


def _paths(key: str, value: Json) -> list[str]:
    paths = _texts(key, [value] if isinstance(value, str) else value, "a path or a list of paths")
    return [path.replace("\\", "/") for path in paths]


def _whole(key: str, text: str, most: int) -> int:
    if not (text.strip().isdecimal() and len(text) < 20 and int(text) <= most):
        raise ValueError(f"`{key}` has {text!r}, not a whole number from 0 to {most:,}")
    return int(text)


def _names(names: Json) -> list[str] | str | None:
    if names is None or isinstance(names, str):
        return names and names.replace("\\", "/")
    if not isinstance(names, dict):
        return _texts("names", names, "a list of class names")
    labels = [_whole("names", label, MAX_CLASS) for label in names]
    named = dict(zip(labels, _texts("names", list(names.values()), "a name for each number"), strict=True))
    return [named.get(label, UNNAMED) for label in range(max(labels, default=-1) + 1)]


def keypoint_shape(value: Json) -> tuple[int, int]:
    expected = "[keypoints, 2] or [keypoints, 3]"
    shape = [_whole("kpt_shape", text, MAX_KEYPOINTS) for text in _texts("kpt_shape", value, expected)]
    if len(shape) != 2 or not shape[0] or shape[1] not in (2, 3):
        raise ValueError(f"`kpt_shape` is {shape}, not {expected}")
    return shape[0], shape[1]


def _flips(value: Json) -> tuple[int, ...]:
    return tuple(_whole("flip_idx", text, MAX_KEYPOINTS) for text in _texts("flip_idx", value, "a list of numbers"))
