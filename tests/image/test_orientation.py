import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from pixelpipe.image.decoder import DecodeOptions, decode_pil, decode_tensor, image_size
from tests.image.support import encoded, exif_of, gap, irregular, pillow, run, textured, to_planes, with_chunk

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
    fused = run(data, crop_resize_flip, native=kind in ("JPEG", "PNG", "TIFF"))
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
@pytest.mark.parametrize("native", [False, True])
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
def test_odd_or_broken_exif_costs_nothing_and_both_decoders_read_it_alike(exif, turned, native):
    data = encoded(IMAGE, exif=exif) if native else irregular(encoded(IMAGE, exif=exif))
    stored = pillow(encoded(IMAGE))
    expected = np.rot90(stored, -1, (1, 2)) if turned else stored
    assert not gap(run(data, lambda program: None, native=native), expected).any()


def exif_holding(kind, layout, *values, count=1):
    """EXIF whose orientation is of any type, and lies after the directory if it needs more than four bytes."""
    value = struct.pack("<" + layout, *values)
    field = value.ljust(4, b"\0") if len(value) <= 4 else struct.pack("<I", 26)
    return b"II" + struct.pack("<HIHHHI", 42, 8, 1, 0x0112, kind, count) + field + bytes(4) + value


def with_segments(*bodies, native=True):
    data = encoded(IMAGE) if native else irregular(encoded(IMAGE))
    return data[:2] + b"".join(b"\xff\xe1" + struct.pack(">H", len(body) + 2) + body for body in bodies) + data[2:]


SIX, MARK = exif_holding(3, "H", 6), b"Exif\0\0"
PROFILE = b"\nexif\n      32\n" + (MARK + SIX).hex("\n", -8).encode() + b"\n"
XMP = b'<a tiff:Orientation="6"/>'
JPEG_WAYS = {
    "doubled mark": [MARK + MARK + SIX],
    "two segments": [MARK + SIX[:13], MARK + SIX[13:]],
    "rational": [MARK + exif_holding(5, "II", 12, 2)],
    "signed rational": [MARK + exif_holding(10, "ii", -6, -1)],
    "signed byte": [MARK + exif_holding(6, "b", 6)],
    "float": [MARK + exif_holding(11, "f", 6)],
    "double": [MARK + exif_holding(12, "d", 6)],
    "three values": [MARK + exif_holding(3, "3H", 6, 1, 1, count=3)],
}
PNG_WAYS = {
    "eXIf": (b"eXIf", SIX),
    "eXIf with a mark": (b"eXIf", MARK + SIX),
    "exif as text": (b"tEXt", b"exif\0" + SIX),
    "raw profile": (b"tEXt", b"Raw profile type exif\0" + PROFILE),
    "packed raw profile": (b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(PROFILE)),
    "XMP": (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP),
    "packed XMP": (b"iTXt", b"XML:com.adobe.xmp\0\1\0en\0\0" + zlib.compress(XMP)),
}


def assert_turned(data):
    expected = upright(data)
    assert expected.shape == (3, 109, 75)
    assert not gap(decode_tensor(data, DecodeOptions()), expected).any()
    assert not gap(to_planes(ImageOps.exif_transpose(decode_pil(data, DecodeOptions()))), expected).any()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("way", JPEG_WAYS)
def test_a_jpeg_is_turned_however_its_exif_is_written(way, native):
    assert_turned(with_segments(*JPEG_WAYS[way], native=native))


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("way", PNG_WAYS)
def test_a_png_is_turned_wherever_its_orientation_is(way, late):
    assert_turned(with_chunk(encoded(IMAGE, "PNG"), *PNG_WAYS[way], late=late))


def test_real_files_are_turned_as_pillow_turns_them(real_data):
    paths = [*real_data.glob("formats/exif/*"), *real_data.glob("formats/avif/*")]
    assert paths
    for path in paths:
        assert not gap(decode_tensor(path.read_bytes(), DecodeOptions()), upright(path.read_bytes())).any(), path
