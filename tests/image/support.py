"""Textured images, and short ways to run a program on them."""

import io
import struct
import zlib
from contextlib import contextmanager
from functools import partial

import numpy as np
from PIL import Image

from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decoder import DecodeOptions
from pixelpipe.image.program import OPERATIONS, Program


def textured(height, width, channels=3, seed=0):
    """uint8 C×H×W: waves under noise, different in every channel and with no symmetry."""
    rng = np.random.default_rng([seed, height, width])
    y, x = np.mgrid[:height, :width]
    a, b, phase = rng.uniform(0.02, 0.5, (3, channels, 1, 1))
    waves = 128 + 100 * np.sin(a * x + b * y + 10 * phase)
    return (waves + rng.normal(0, 25, waves.shape)).clip(0, 255).astype(np.uint8)


def to_pil(planes):
    return Image.fromarray(planes[0] if len(planes) == 1 else planes.transpose(1, 2, 0))


def to_planes(image):
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    (to_pil(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def with_chunk(png, kind, content, late=False):
    """The PNG with one more chunk, after its header or, if `late`, after its pixels."""
    at = len(png) - 12 if late else 33
    return png[:at] + png_chunk(kind, content) + png[at:]


def irregular(jpeg):
    """The same picture, with stray bytes before its scan. Only Pillow decodes it."""
    at = jpeg.rindex(b"\xff\xda")
    return jpeg[:at] + b"\0\0" + jpeg[at:]


def pillow(data, mode="RGB"):
    return to_planes(Image.open(io.BytesIO(data)).convert(mode))


def exif_of(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


class Steps(Program):
    """A program in which `hue(0.1)` is short for `add("hue", 0.1)`."""

    def __getattr__(self, name):
        if name not in OPERATIONS:
            raise AttributeError(name)
        return partial(self.add, name)

    @contextmanager
    def where(self, mask):
        outer, self.mask = self.mask, mask if self.mask is None else mask & self.mask
        yield
        self.mask = outer


def program_for(batch):
    return Steps(batch.heights, batch.widths, int(batch.channels.max()))


def outputs_for(program):
    dtype = np.float32 if program.is_float else np.uint8
    return [np.full((program.channels, *size), 77, dtype) for size in zip(program.heights, program.widths, strict=True)]


def run_batch(batch, build):
    """The images that come of the steps that `build` adds to a program."""
    program = program_for(batch)
    build(program)
    outputs = outputs_for(program)
    batch.run([(program, outputs)])
    return outputs


def run(source, build, *, native=None, **options):
    """The same for one image. `native` asserts which decoder took it."""
    batch = ImageBatch([source], DecodeOptions(**options))
    (output,) = run_batch(batch, build)
    assert not batch.errors
    assert native is None or native == (not batch.through_pillow)
    return output


def gap(actual, expected):
    """The absolute differences, of arrays or tensors that must have one shape."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    return np.abs(actual.astype(np.float64) - expected)
