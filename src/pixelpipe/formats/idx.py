"""IDX, the format of MNIST: a type, a shape, then the values, all big-endian."""

from __future__ import annotations

import gzip
import io
import lzma
import math
import os
import zlib
from pathlib import Path
from typing import IO

import numpy as np
import torch

from pixelpipe.storage.streams import read_all

File = str | os.PathLike[str] | IO[bytes]

_TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MAX_RANK = 32  # NumPy's
_COUNTED_EXCESS = 1 << 28  # how far past its claim an overlong file is unpacked, to say how long it is


def read_idx(file: File) -> torch.Tensor:
    """The array in an IDX file, of any type and rank. `file` is a path or an open binary file: plain, gzip or xz.

    A file that holds more or less than its header claims is a ValueError. Memory grows with what the file really holds.
    """
    name = _name(file)
    data = Path(file).expanduser().read_bytes() if isinstance(file, str | os.PathLike) else read_all(file)
    stream: io.BufferedIOBase = io.BytesIO(data)
    if data.startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=io.BytesIO(data))
    elif data.startswith(b"\xfd7zXZ"):
        stream = lzma.LZMAFile(io.BytesIO(data))  # noqa: SIM115 (it holds no descriptor)
    try:
        dtype, shape = _read_header(stream, name)
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"{name} cannot be unpacked ({error}); fetch it again") from error

    claimed = math.prod(shape) * dtype.itemsize
    claim = f"its header claims {claimed} bytes of values ({dtype.name}, shape {shape})"
    values, found = bytearray(), 0
    try:
        while found <= claimed + _COUNTED_EXCESS and (block := stream.read1(1 << 20)):
            found += len(block)
            if found <= claimed:
                values += block
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"{name} breaks off after {found} bytes ({error}), and {claim}; fetch it again") from error
    if found != claimed:
        amount = f"over {found}" if found > claimed + _COUNTED_EXCESS else found
        raise ValueError(f"{name} holds {amount} bytes of values, but {claim}; fetch it again")
    return torch.from_numpy(np.frombuffer(values, dtype).astype(dtype.newbyteorder("="), copy=False).reshape(shape))


read_sn3_pascalvincent_tensor = read_idx


def read_label_file(file: File) -> torch.Tensor:
    """The N labels in an IDX file of bytes, as int64."""
    return _read_bytes(file, 1, "labels").long()


def read_image_file(file: File) -> torch.Tensor:
    """The images in an IDX file, as uint8 N×H×W."""
    return _read_bytes(file, 3, "images")


def _read_bytes(file: File, rank: int, kind: str) -> torch.Tensor:
    values = read_idx(file)
    if values.dtype != torch.uint8 or values.ndim != rank:
        raise ValueError(
            f"{_name(file)} holds {values.dtype} of shape {tuple(values.shape)}, but {kind} are uint8 of rank {rank}; "
            "read_idx reads any IDX file"
        )
    return values


def _read_header(stream: io.BufferedIOBase, name: str) -> tuple[np.dtype[np.generic], tuple[int, ...]]:
    magic = stream.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES:
        raise ValueError(f"{name} is not an IDX file: it starts with {magic + stream.read(12)!r}, not 0, 0, type, rank")
    if magic[3] > _MAX_RANK:
        raise ValueError(f"{name} claims {magic[3]} dimensions, and at most {_MAX_RANK} can be read")
    sizes = stream.read(4 * magic[3])
    if len(sizes) < 4 * magic[3]:
        raise ValueError(
            f"{name} holds {4 + len(sizes)} bytes, but its header needs {4 + 4 * magic[3]}; fetch it again"
        )
    shape = tuple(np.frombuffer(sizes, ">u4").tolist())
    if 0 in shape and math.prod(filter(None, shape)) >= 2**60:
        raise ValueError(f"{name} claims the shape {shape}, which no array can have; fetch it again")
    return np.dtype(_TYPES[magic[2]]), shape


def _name(file: File) -> str:
    return os.fspath(file) if isinstance(file, str | os.PathLike) else str(getattr(file, "name", "the stream"))
