"""Replacements for the decoders of OpenCV and torchvision, which use our codecs where those give the same bytes.

Each kind of file is tried once with each setting, on a small image. Checked on OpenCV 5.1 and torchvision 0.29.
"""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from PIL import Image

from pixelpipe.deferred import steps
from pixelpipe.deferred.checks import IMAGING, as_image, jpeg_kind, probe_files, probe_image
from pixelpipe.deferred.nodes import BANDS, Node, Planes, Size, decode, fits, interleaved
from pixelpipe.deferred.session import Session
from pixelpipe.image import _core, png
from pixelpipe.image.encoders import JPEG, jpeg_segments
from pixelpipe.types import Array

Function = Callable[..., Any]

_APP1, _START_OF_SCAN, _FRAMES = 0xE1, 0xDA, (0xC0, 0xC1, 0xC2)
_PNG_MODES = {0: "L", 2: "RGB", 3: "P", 6: "RGBA"}
_IMREAD_UNCHANGED, _IMREAD_GRAYSCALE, _IMREAD_COLOR, _IMREAD_IGNORE_ORIENTATION, _IMREAD_COLOR_RGB = -1, 0, 1, 128, 256
# The channels that a setting asks for. 0 is as many as are stored.
_OPENCV_CHANNELS = {_IMREAD_UNCHANGED: 0, _IMREAD_GRAYSCALE: 1, _IMREAD_COLOR: 3, _IMREAD_COLOR_RGB: 3}
_TORCHVISION_CHANNELS = {0: 0, 1: 1, 3: 3}
_UPRIGHT = -1  # beside the numbers of Image.Transpose


@dataclass(frozen=True)
class _File:
    data: bytes
    kind: str  # as `probe_files` takes it
    mode: str
    size: Size
    metadata: bytes = b""  # a JPEG's APP1 segments, which hold its orientation

    @staticmethod
    def parse(data: bytes) -> _File | None:
        """None for any but a plain JPEG or PNG."""
        if data.startswith(png.SIGNATURE) and len(data) > 32:
            depth, mode = data[24], _PNG_MODES.get(data[25])
            if mode is None or (depth != 8 and mode != "P") or b"tRNS" in data or b"eXIf" in data:
                return None
            return _File(data, "PNG", mode, (int.from_bytes(data[16:20], "big"), int.from_bytes(data[20:24], "big")))
        if not _core.is_whole_jpeg(data):
            return None
        end, frame, metadata = len(JPEG), b"", []
        for marker, start, end in jpeg_segments(data):
            if marker == _APP1:
                metadata.append(data[start:end])
            elif marker in _FRAMES:
                frame = data[start + 4 : end]
        if data[end + 1] != _START_OF_SCAN:  # padding, which the libraries' readers of EXIF may take otherwise
            return None
        mode = {1: "L", 3: "RGB"}.get(frame[5])
        size = int.from_bytes(frame[3:5], "big"), int.from_bytes(frame[1:3], "big")
        kind = jpeg_kind([divmod(factors, 16) for factors in frame[7::3]])
        return None if mode is None else _File(data, kind, mode, size, b"".join(metadata))

    def decode(self, channels: int) -> Planes | None:
        channels = channels or (3 if self.mode == "P" else BANDS[self.mode])
        if (channels == 1 and self.mode != "L") or not fits(self.size):  # each library has its own grey
            return None
        return decode(self.data, channels, self.size)


@dataclass(frozen=True)
class _Decoder:
    """A library's function for bytes, with one setting."""

    function: Function
    settings: tuple[int, ...]
    channels: int
    is_opencv: bool

    def theirs(self, data: bytes) -> Any:
        array = np.frombuffer(data, np.uint8).copy()
        return self.function(array if self.is_opencv else torch.from_numpy(array), *self.settings)

    def ours(self, file: _File, turn: int = _UPRIGHT) -> Array | torch.Tensor | None:
        if turn != _UPRIGHT and not self.is_opencv:  # torchvision turns its result by a view, with other strides
            return None
        if (planes := file.decode(self.channels)) is None:
            return None
        if not self.is_opencv:
            return torch.from_numpy(interleaved(planes)).permute(2, 0, 1)
        if turned := steps.transpose(Node.of_planes({1: "L", 3: "RGB", 4: "RGBA"}[len(planes)], planes), turn):
            planes = turned.render()
        if len(planes) == 1:
            return np.asarray(planes[0])
        if self.settings[0] & ~_IMREAD_IGNORE_ORIENTATION == _IMREAD_COLOR_RGB:
            return interleaved(planes)
        return interleaved(planes[::-1] if len(planes) == 3 else planes[[2, 1, 0, 3]])

    def decode(self, data: bytes) -> Array | torch.Tensor | None:
        file = _File.parse(data)
        if file is None or not _agrees(self, file.kind, file.mode):
            return None
        turn = self._turn(file.metadata) if file.metadata else _UPRIGHT
        return None if turn is None else self.ours(file, turn)

    def _turn(self, metadata: bytes) -> int | None:
        """Asks the library how it turns a tiny image with this metadata, since each reads odd EXIF in its own way."""
        probe, turns = _orientation_probe(self)
        try:
            return turns.get(_appearance(self.theirs(probe[:2] + metadata + probe[2:])))
        except Exception:  # it will raise that again, of the real file
            return None


def _appearance(image: Array | torch.Tensor) -> tuple[tuple[int, ...], bytes]:
    """The shape and the levels of a grey image, however many channels it has."""
    plane = image[0].numpy() if isinstance(image, torch.Tensor) else np.atleast_3d(image)[:, :, 0]
    return plane.shape, plane.tobytes()


@cache
def _orientation_probe(decoder: _Decoder) -> tuple[bytes, dict[tuple[tuple[int, ...], bytes], int]]:
    file = io.BytesIO()
    as_image(probe_image("L")[1]).crop((20, 20, 25, 23)).save(file, "JPEG", quality=95)
    (height, width), levels = _appearance(decoder.theirs(file.getvalue()))
    upright = as_image(IMAGING.new("L", (width, height)))
    upright.frombytes(levels)
    turns = {_appearance(np.asarray(upright.transpose(turn))): int(turn) for turn in Image.Transpose}
    return file.getvalue(), {**turns, ((height, width), levels): _UPRIGHT}


@cache
def _agrees(decoder: _Decoder, kind: str, mode: str) -> bool:
    for data in probe_files(kind, mode):
        ours = (file := _File.parse(data)) and decoder.ours(file)
        try:
            theirs = decoder.theirs(data)
        except Exception:  # it does not take this setting, or this format
            return False
        if ours is None or type(ours) is not type(theirs):
            return False
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if (ours.dtype, ours.strides) != (theirs.dtype, theirs.strides) or not np.array_equal(ours, theirs):
            return False
    return True


def _decoded(session: Session, name: str, decoder: _Decoder | None, data: bytes | None) -> object:
    image = None if decoder is None or data is None else decoder.decode(data)
    session.is_used |= image is not None
    if session.report:
        session.report.decoded(name, natively=image is not None)
    return image


@cache
def _opencv(flags: int) -> _Decoder | None:
    channels = _OPENCV_CHANNELS.get(flags if flags < 0 else flags & ~_IMREAD_IGNORE_ORIENTATION)
    if channels is None or any(name.startswith("OPENCV_IO_MAX_IMAGE") for name in os.environ):
        return None
    imdecode = sys.modules["cv2"].imdecode
    return _Decoder(getattr(imdecode, "__wrapped__", imdecode), (flags,), channels, is_opencv=True)


def imread(session: Session, original: Function, filename: object, *arguments: object, **options: object) -> object:
    flags = _flags(arguments, options, default=_IMREAD_COLOR)
    image = _decoded(session, "cv2.imread", None if flags is None else _opencv(flags), _content(filename))
    return original(filename, *arguments, **options) if image is None else image


def imdecode(session: Session, original: Function, buf: object, *arguments: object, **options: object) -> object:
    flags = _flags(arguments, options, default=None)
    is_bytes = type(buf) is np.ndarray and buf.dtype == np.uint8 and buf.ndim == 1 and buf.flags.c_contiguous
    data = buf.tobytes() if is_bytes and isinstance(buf, np.ndarray) else None
    image = _decoded(session, "cv2.imdecode", None if flags is None else _opencv(flags), data)
    return original(buf, *arguments, **options) if image is None else image


def _flags(arguments: tuple[object, ...], options: dict[str, object], default: int | None) -> int | None:
    given = [*arguments, *options.values()]
    if len(given) > 1 or not options.keys() <= {"flags"}:
        return None
    flags = given[0] if given else default
    return flags if type(flags) is int else None


def _content(filename: object) -> bytes | None:
    """The bytes of a JPEG or PNG file. OpenCV says in its own way what is wrong with a path."""
    takes_paths = tuple(map(int, sys.modules["cv2"].__version__.split(".")[:2])) >= (4, 10)
    if not (isinstance(filename, str) or (takes_paths and isinstance(filename, os.PathLike))):
        return None
    try:
        if not str(os.fspath(filename)).isprintable() or not os.path.isfile(filename):
            return None
        with open(filename, "rb", buffering=0) as file:
            return (
                file.read()
                if os.pread(file.fileno(), len(png.SIGNATURE), 0).startswith((JPEG, png.SIGNATURE))
                else None
            )
    except OSError:
        return None


def decode_tensor(session: Session, original: Function, data: object, *settings: object) -> object:
    """Stands for the operators behind torchvision's `decode_image`, `decode_jpeg` and `decode_png`."""
    decoder = content = None
    mode, orients = settings if len(settings) == 2 else (None, None)
    if type(mode) is int and type(orients) is bool and mode in _TORCHVISION_CHANNELS:
        decoder = _Decoder(original, (mode, orients), _TORCHVISION_CHANNELS[mode], is_opencv=False)
    if type(data) is torch.Tensor and data.dtype is torch.uint8 and data.is_cpu and data.stride() == (1,):
        content = data.numpy().tobytes()
    image = _decoded(session, "torchvision's decoder", decoder, content)
    return original(data, *settings) if image is None else image
