"""From a sample to the members of a shard: the reverse of `.decode()`. Files keep their original bytes."""

from __future__ import annotations

import gzip
import io
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
import torch

from pixelpipe.chunks import outline_masks
from pixelpipe.chunks.lazy import UnreadFile, resolve, settle
from pixelpipe.chunks.outline_masks import OutlineMasks
from pixelpipe.fields import IMAGE, LABEL, MIRRORED, Sample, Schema
from pixelpipe.formats.compression import memory_limit
from pixelpipe.formats.shard_fields import Member, Packing
from pixelpipe.formats.webdataset import DECODED, decoded_as
from pixelpipe.image import encoders
from pixelpipe.image.decoder import ARRAY
from pixelpipe.image.errors import DecodeError, name_of
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.image.pillow import PillowImage
from pixelpipe.storage.streams import read_all
from pixelpipe.types import Array

_SIGNATURES = {b"\xff\xd8": "jpg", b"\x89PNG": "png"}
_COLORS = {1: "L", 3: "RGB", 4: "RGBA"}
_UNSAFE = re.compile(r"[/\0;]")
_APP1 = 0xE1


def member_key(key: str) -> str:
    """A key as the format allows it: a relative path with no dot in its last part, and no image extension."""
    stem, _, extension = key.rpartition(".")
    key = stem if stem and extension.lower() in IMAGE_EXTENSIONS else key
    *folders, base = [part for part in key.replace("\0", "_").split("/") if part not in ("", ".", "..")] or ["_"]
    key = "/".join([*folders, base.replace(".", "_")])
    return f"x{key}" if key.startswith("__") else key  # such names are for metadata, which readers skip


class MemberNote(NamedTuple):
    """One file of a sample, and what the index must know to give its field back."""

    extension: str
    size: int
    field: str
    type: str | None  # as in `Member`
    decoding: tuple[str | None, int | None] | None  # of an image: `color` and `bits`


def encode_sample(sample: Sample, schema: Schema, quality: int | None) -> tuple[list[MemberNote], list[bytes]]:
    """Each field's file. `image` becomes `jpg` (or its own kind), `label` `cls`, and `boxes` `boxes.npy`."""
    notes: list[MemberNote] = []
    contents: list[bytes] = []
    for field, value in sample.items():
        kind, value = schema.kind(field), _settled(value)
        try:
            extension, data = _encode(_UNSAFE.sub("_", str(field)).lower(), kind, value, quality)
        except (TypeError, UnicodeError) as error:
            raise TypeError(
                f"cannot write the field {field!r}: {error}. Convert it with .map, or drop it with .select"
            ) from None
        if any(extension == note.extension for note in notes):
            raise ValueError(f"two fields would both be written as .{extension}: rename or drop {field!r}")
        decoding = _decoding(extension, value) if kind == "image" else None
        notes.append(MemberNote(extension, len(data), str(field), _lost_type(extension, value), decoding))
        contents.append(data)
    return notes, contents


class PackingRecord:
    """What the members of one pipe's samples were."""

    def __init__(self, schema: Schema) -> None:
        self._declared = schema.declared
        self._members: dict[str, Member] = {}
        self._decodings: set[tuple[str | None, int | None]] = set()

    @property
    def packing(self) -> Packing:
        colors, depths = ({each[part] for each in self._decodings} for part in range(2))
        color = "RGB" if not colors else colors.pop() if len(colors) == 1 else None
        decode = {"color": color, "bits": None} if None in depths else {} if color == "RGB" else {"color": color}
        return Packing(self._members, decode, self._declared.get(MIRRORED, ""))

    def add(self, notes: Iterable[MemberNote]) -> None:
        for extension, _, field, type, decoding in notes:
            member = Member(field, self._declared.get(field), type)
            known = self._members.setdefault(extension, member)
            if known != member:  # samples differ, so only what they agree on can be undone
                self._members[extension] = known._replace(type=None) if known.field == field else Member(extension)
            if decoding is not None:
                self._decodings.add((decoding[0], decoding[1]))


def _settled(value: object) -> object:
    """A value as far as it must be worked out: a file that gives it stays a file."""
    value = settle(value)
    stays = value.kind != ARRAY if isinstance(value, UnreadFile) else isinstance(value, OutlineMasks)
    return value if stays else resolve(value)


def _lost_type(extension: str, value: object) -> str | None:
    if isinstance(value, np.float32 | np.float16):  # Python's floats would be batched as float64
        return f"number {value.dtype}"
    if not isinstance(value, torch.Tensor) or extension.rpartition(".")[2] in IMAGE_EXTENSIONS:
        return None
    return "tensor" if value.ndim else f"tensor {str(value.dtype).removeprefix('torch.')}"


def _decoding(extension: str, value: object) -> tuple[str | None, int | None] | None:
    """The `color` and `bits` that give this image back."""
    if isinstance(value, UnreadFile) and (decoder := value.decoder) is not None:
        return (decoder.options.color, decoder.options.bits) if decoder.output in ("tensor", "pil") else None
    if isinstance(value, torch.Tensor | np.ndarray) and extension.endswith(("png", "jpg")):
        return _COLORS.get(len(value)), 8
    return None


def _encode(field: str, kind: str, value: Any, quality: int | None = None) -> tuple[str, bytes]:
    rest, _, last = field.rpartition(".")
    if isinstance(value, bytes | bytearray | memoryview) or hasattr(value, "read"):
        value = UnreadFile(value, "")
    if isinstance(value, UnreadFile):
        return _original(field, kind, value)
    if isinstance(value, OutlineMasks):
        return f"{rest if last == outline_masks.EXTENSION else field}.{outline_masks.EXTENSION}", value.encoded()
    if last == "gz":
        extension, data = _encode(rest, kind, value, quality)
        return f"{extension}.gz", gzip.compress(data, mtime=0)
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().numpy()
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 and last != "npy":
        value = value.item()
    if (picture := _picture(field, kind, value)) is not None:
        is_photo = (kind == "image" and last != "png") or (kind == "value" and last in ("jpg", "jpeg"))
        extension, data = encoders.encode(picture, quality if is_photo else None)
        stem = rest if last in IMAGE_EXTENSIONS else "" if field == IMAGE else field
        return f"{stem}.{extension}".lstrip("."), data
    if kind == "masks" and isinstance(value, np.ndarray) and last != "npy" and value.nbytes < memory_limit(0):
        return f"{field}.npy.gz", gzip.compress(_serialize("npy", value), 6, mtime=0)
    return _plain_member(field, value)


def _plain_member(field: str, value: object) -> tuple[str, bytes]:
    asked, natural = decoded_as(field.rpartition(".")[2]), "cls" if type(value) is int else "json"
    if isinstance(value, np.ndarray | str):
        natural = "txt" if isinstance(value, str) else "npy"
    if asked == natural or (asked == "json" and natural != "npy") or (asked == "npz" and isinstance(value, dict)):
        return field, _serialize(asked, value)
    if asked in ("cls", "txt") and natural in ("cls", "txt"):
        return field, _serialize("txt", value)
    return "cls" if (field, natural) == (LABEL, "cls") else f"{field}.{natural}", _serialize(natural, value)


def _original(field: str, kind: str, file: UnreadFile) -> tuple[str, bytes]:
    if kind == "segmentation" and file.decoder is not None and file.decoder.palette is not None:
        return _encode(field, kind, file.resolve())
    source = file.source
    data, last = read_all(source), field.rpartition(".")[2]
    ignores_exif = file.decoder is not None and not file.decoder.options.exif and kind != "segmentation"
    if ignores_exif and _is_turned(data, name_of(source)):
        # Its annotations are of the stored pixels, and any reader would turn those away from them.
        data = _without_exif(data)
        if _is_turned(data, name_of(source)):
            return _encode(field, kind, file.resolve())
    if last in IMAGE_EXTENSIONS or last in DECODED or last == "gz":
        return field, data
    own = file.extension.rpartition("/")[2].rpartition(".")[2].lower()
    if field == IMAGE or own in IMAGE_EXTENSIONS or own == "img":
        own = _image_kind(data)
    if field == IMAGE or (field, own) == (LABEL, "cls"):
        return own, data
    return field if own in ("", last) else f"{field}.{own}", data


def _is_turned(data: bytes, name: str) -> bool:
    with suppress(DecodeError):  # the bytes are kept all the same, and whoever decodes them is told what is wrong
        return PillowImage(data, name, "RGB", True).orientation != 1
    return False


def _without_exif(data: bytes) -> bytes:
    """A JPEG with the same pixels, less the segments of EXIF and XMP. Any other file is left as it is."""
    segments = list(encoders.jpeg_segments(data))
    kept = (data[start:end] for marker, start, end in segments if marker != _APP1)
    return b"".join([data[:2], *kept, data[segments[-1][2] :]]) if segments else data


def _image_kind(data: bytes) -> str:
    for signature, extension in _SIGNATURES.items():
        if data.startswith(signature):
            return extension
    try:
        with PIL.Image.open(io.BytesIO(data)) as image:
            extension = str(image.format).lower()
    except (OSError, ValueError, PIL.Image.DecompressionBombError):
        return "img"
    return extension if extension in IMAGE_EXTENSIONS else "img"


def _picture(field: str, kind: str, value: object) -> PIL.Image.Image | Array | None:
    """A value as an image, where that loses nothing."""
    if isinstance(value, PIL.Image.Image):
        return value
    if not isinstance(value, np.ndarray) or not value.size:
        return None
    if (
        kind == "segmentation"
        and value.ndim == 2
        and value.dtype.kind in "iu"
        and 0 <= value.min() <= value.max() < 1 << 16
    ):
        deep = value.max() > 255 or value.dtype == np.int32  # which is how a 16-bit mask is read
        return PIL.Image.fromarray(value.astype(np.uint16 if deep else np.uint8))
    pictured = kind == "image" or field.rpartition(".")[2] in IMAGE_EXTENSIONS
    if pictured and value.dtype == np.uint8 and value.ndim == 3 and len(value) <= 4:
        return value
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


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} has no standard form in a shard")
