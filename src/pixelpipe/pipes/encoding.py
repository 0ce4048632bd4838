"""From a sample to the members of a shard: the reverse of `.decode()`. Files keep their original bytes."""

from __future__ import annotations

import gzip
import io
import json
import re
from typing import Any

import numpy as np
import PIL.Image
import torch

from pixelpipe.chunks.values import EncodedImage, FileBytes, resolve
from pixelpipe.formats.webdataset import DECODED, decoded_as
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.storage.streams import read_all

_SIGNATURES = {b"\xff\xd8": "jpg", b"\x89PNG": "png"}
_LOSSLESS_AS_PNG = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_UNSAFE = re.compile(r"[/\0]")


def member_key(key: str) -> str:
    """A key as the format allows it: a relative path with no dot in its last part, and no image extension."""
    stem, _, extension = key.rpartition(".")
    key = stem if stem and extension.lower() in IMAGE_EXTENSIONS else key
    *folders, base = [part for part in key.replace("\0", "_").split("/") if part not in ("", ".", "..")] or ["_"]
    key = "/".join([*folders, base.replace(".", "_")])
    return f"x{key}" if key.startswith("__") else key  # such names are for metadata, which readers skip


def encode_sample(sample: dict[str, Any]) -> dict[str, bytes]:
    """Extension to bytes. `image` becomes `jpg` (or its own kind), `label` becomes `cls`, and `boxes` `boxes.npy`."""
    members: dict[str, bytes] = {}
    for field, value in sample.items():
        if not str(field).startswith("__"):
            try:
                extension, data = _encode(_UNSAFE.sub("_", str(field)).lower(), value)
            except (TypeError, UnicodeError) as error:
                raise TypeError(
                    f"cannot write the field {field!r}: {error}. Convert it with .map, or drop it with .select"
                ) from None
            if extension in members:
                raise ValueError(f"two fields would both be written as .{extension}: rename or drop {field!r}")
            members[extension] = data
    return members


def _encode(field: str, value: Any) -> tuple[str, bytes]:
    rest, _, kind = field.rpartition(".")
    if isinstance(value, FileBytes | EncodedImage | bytes | bytearray | memoryview) or hasattr(value, "read"):
        return _original(field, value)
    value = resolve(value)
    if isinstance(value, bytes):
        return _original(field, value)
    if kind == "gz":
        extension, data = _encode(rest, value)
        return f"{extension}.gz", gzip.compress(data, mtime=0)
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().numpy()
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 and kind != "npy":
        value = value.item()
    if (picture := _picture(field, value)) is not None:
        file, extension = io.BytesIO(), "png" if picture.mode in _LOSSLESS_AS_PNG else "tiff"
        picture.save(file, extension)
        stem = rest if kind in IMAGE_EXTENSIONS else "" if field == "image" else field
        return f"{stem}.{extension}".lstrip("."), file.getvalue()
    natural = (
        "npy"
        if isinstance(value, np.ndarray)
        else "txt"
        if isinstance(value, str)
        else "cls"
        if type(value) is int
        else "json"
    )
    asked = decoded_as(kind)
    if asked == natural or (asked == "json" and natural != "npy") or (asked == "npz" and isinstance(value, dict)):
        return field, _serialize(asked, value)
    if asked in ("cls", "txt") and natural in ("cls", "txt"):
        return field, _serialize("txt", value)
    return "cls" if (field, natural) == ("label", "cls") else f"{field}.{natural}", _serialize(natural, value)


def _original(field: str, value: Any) -> tuple[str, bytes]:
    data = read_all(
        value.stream if isinstance(value, FileBytes) else value.source if isinstance(value, EncodedImage) else value
    )
    kind = field.rpartition(".")[2]
    if kind in IMAGE_EXTENSIONS or kind in DECODED or kind == "gz":
        return field, data
    own = value.extension.rpartition("/")[2].rpartition(".")[2] if isinstance(value, FileBytes) else ""
    if field == "image" or isinstance(value, EncodedImage) or own in IMAGE_EXTENSIONS:
        own = _image_kind(data)
    return own if field == "image" or (field, own) == ("label", "cls") else field if own in (
        "",
        kind,
    ) else f"{field}.{own}", data


def _image_kind(data: bytes) -> str:
    for signature, extension in _SIGNATURES.items():
        if data.startswith(signature):
            return extension
    try:
        with PIL.Image.open(io.BytesIO(data)) as image:
            extension = str(image.format).lower()
    except (OSError, ValueError, PIL.Image.DecompressionBombError):
        return "img"  # the bytes are kept all the same, and whoever decodes them is told what is wrong
    return extension if extension in IMAGE_EXTENSIONS else "img"


def _picture(field: str, value: Any) -> PIL.Image.Image | None:
    """A value as an image, where that loses nothing."""
    if isinstance(value, PIL.Image.Image):
        return value
    if not isinstance(value, np.ndarray) or not value.size:
        return None
    if (
        field == "segmentation"
        and value.ndim == 2
        and value.dtype.kind in "iu"
        and 0 <= value.min() <= value.max() < 256
    ):
        return PIL.Image.fromarray(value.astype(np.uint8))
    pictured = field == "image" or field.rpartition(".")[2] in IMAGE_EXTENSIONS
    if pictured and value.dtype == np.uint8 and value.ndim == 3 and len(value) <= 4:
        return PIL.Image.fromarray(value[0] if len(value) == 1 else value.transpose(1, 2, 0))
    return None


def _serialize(kind: str, value: Any) -> bytes:
    if kind == "json":
        return json.dumps(value, default=_plain).encode()
    if kind in ("txt", "cls"):
        return str(value).encode()
    data = io.BytesIO()
    if kind == "npz":
        np.savez(data, **value)
    elif value.dtype.hasobject:
        raise TypeError("an array of objects would need a pickle")
    else:
        np.save(data, value, allow_pickle=False)
    return data.getvalue()


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} has no standard form in a shard")
