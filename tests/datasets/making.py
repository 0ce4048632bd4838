"""Small files of the kinds that datasets are published as."""

import gzip
import io
import itertools
import struct
import tarfile
import zipfile

import numpy as np
import scipy.io
from PIL import Image

IDX_TYPES = {"uint8": 0x08, "int8": 0x09, "int16": 0x0B, "int32": 0x0C, "float32": 0x0D, "float64": 0x0E}
_seeds = itertools.count()


def noise(*shape, high=256):
    """Different values at each call, so that a swapped sample or axis shows."""
    return np.random.RandomState(next(_seeds)).randint(high, size=shape).astype(np.uint8)


def picture(kind="JPEG", mode="RGB", size=(17, 11), **options):
    return encode(Image.fromarray(noise(size[1], size[0], 3)).convert(mode), kind, **options)


def palette_mask(values):
    image = Image.fromarray(values)
    image.putpalette(noise(768).tobytes())
    return encode(image, "PNG")


def encode(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def idx(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, IDX_TYPES[array.dtype.name], array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def gz(data):
    return gzip.compress(data, 1)


def mat(**variables):
    file = io.BytesIO()
    scipy.io.savemat(file, variables)
    return file.getvalue()


def _backwards(members):
    """Publishers' archives are not sorted, so these are not."""
    return [(name, data.encode() if isinstance(data, str) else data) for name, data in reversed(members.items())]


def tar(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in _backwards(members):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in _backwards(members):
            archive.writestr(name, data)
    return file.getvalue()


def under(folder, members):
    return {f"{folder}/{name}": data for name, data in members.items()}


def write_tree(root, members):
    for name, data in _backwards(members):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def voc_xml(*objects, size=(17, 11)):
    """Each object is (name, xmin, ymin, xmax, ymax), and perhaps more XML."""
    elements = "".join(
        f"<object>{''.join(more)}<name>{name}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for name, left, top, right, bottom, *more in objects
    )
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{elements}</annotation>"
