import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from pixelpipe.image.decode import DecodeOptions, decode_pil, decode_tensor, image_size
from tests.image.support import encoded, exif_of, gap, pillow, run, textured, to_planes

IMAGE = textured(75, 109)
KINDS = [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("WEBP", {}), ("TIFF", {})]


def upright(data):
    return to_planes(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"))


def crop_resize_flip(program):
    program.crop(9, 4, 50, 61)
    program.resize(33, 40, "bilinear", True)
    program.hflip()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("kind", "options"), KINDS)
def test_every_orientation_is_upright_under_a_fused_crop(orientation, kind, options):
    data = encoded(IMAGE, kind, exif=exif_of(orientation), **options)
    expected = upright(data)
    assert image_size(data, True) == expected.shape[1:] == ((109, 75) if orientation > 4 else (75, 109))
    assert not gap(decode_tensor(data, DecodeOptions()), expected).any()
    assert not gap(to_planes(ImageOps.exif_transpose(decode_pil(data, DecodeOptions()))), expected).any()
    fused = run(data, crop_resize_flip, native=kind == "JPEG" and not options)
    assert not gap(fused, run(expected, crop_resize_flip)).any()


@pytest.mark.parametrize(("kind", "options"), KINDS[:4])
def test_orientation_can_be_ignored(kind, options):
    data = encoded(IMAGE, kind, exif=exif_of(6), **options)
    assert image_size(data, False) == (75, 109)
    assert not gap(decode_tensor(data, DecodeOptions(exif=False)), pillow(data)).any()


@pytest.mark.parametrize("xmp", [b'<a tiff:Orientation="6"/>', b"<tiff:Orientation>6</tiff:Orientation>"])
def test_xmp_gives_the_orientation_only_if_exif_has_none(xmp):
    assert run(encoded(IMAGE, xmp=xmp), lambda program: None, native=True).shape == (3, 109, 75)
    assert run(encoded(IMAGE, xmp=xmp, exif=exif_of(1)), lambda program: None, native=True).shape == (3, 75, 109)


def exif_bytes(order="<", directory=8, entries=1, kind=3, count=1, value=6):
    header = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, directory, entries)
    field = struct.pack(order + ("I" if kind == 4 else "Hxx"), value)
    return b"Exif\0\0" + header + struct.pack(order + "HHI", 0x0112, kind, count) + field + bytes(4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    ("exif", "turned"),
    [
        (exif_bytes(), True),
        (exif_bytes(">"), True),
        (exif_bytes(">", kind=4), True),
        (exif_bytes(entries=500), True),
        (exif_bytes(count=2), True),
        (exif_bytes(value=0), False),
        (exif_bytes(value=9), False),
        (exif_bytes(kind=2), False),
        (exif_bytes(kind=99), False),
        (exif_bytes(count=2**32 - 1), False),
        (exif_bytes(directory=2**32 - 1), False),
        (exif_bytes()[:-9], False),
        (b"Exif\0\0", False),
        (b"Exif\0\0not a TIFF header at all", False),
    ],
)
def test_odd_or_broken_exif_costs_nothing_and_both_decoders_read_it_alike(exif, turned, progressive):
    data = encoded(IMAGE, exif=exif, progressive=progressive)
    stored = pillow(encoded(IMAGE, progressive=progressive))
    expected = np.rot90(stored, -1, (1, 2)) if turned else stored
    assert not gap(run(data, lambda program: None, native=not progressive), expected).any()


def test_real_files_are_turned_as_pillow_turns_them(real_data):
    paths = [*real_data.glob("formats/exif/*"), *real_data.glob("formats/avif/*")]
    assert paths
    for path in paths:
        assert not gap(decode_tensor(path.read_bytes(), DecodeOptions()), upright(path.read_bytes())).any(), path
