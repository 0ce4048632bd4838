"""Small trees of image files, and archives of them."""

import shutil
import zlib

import numpy as np
from PIL import Image


def pixels(name):
    """Noise that only this base name has, as H×W×C."""
    return np.random.default_rng(zlib.crc32(name.rpartition("/")[2].encode())).integers(0, 256, (11, 17, 3), np.uint8)


def make_tree(root, names):
    """Names that end in / are folders. Every file holds a PNG, whatever it is called."""
    for name in names:
        path = root / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            Image.fromarray(pixels(name)).save(path, "PNG")
    return root


def pack(root, kind, wrapped=False):
    """A "zip", "tar" or "gztar" beside the tree, of its content or, if wrapped, of the folder itself."""
    where = (root.parent, root.name) if wrapped else (root,)
    return shutil.make_archive(str(root.parent / f"packed-{wrapped}"), kind, *where)


def listed(pipe):
    return [(sample["__key__"], sample.get("label")) for sample in pipe]
