"""Images of more than 8 bits or more than 4 bands: what 8-bit colour would lose, and `bits=None`."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from pixelpipe.image.decoder import DecodeOptions, decode_mask, decode_pil, decode_tensor
from pixelpipe.image.errors import DecodeError
from pixelpipe.image.options import decode_options
from pixelpipe.image.palette import Palette
from pixelpipe.storage.streams import MemoryStream
from tests.image.support import encoded, exif_of, pillow, png_chunk, textured, to_pil, with_chunk

STORED = DecodeOptions(None, bits=None)
DEFAULT = decode_options("auto", True, False, "auto")


def deep(bands, dtype=np.uint16, top=65535):
    """C×H×W, with both bytes of each sample in use."""
    return (np.random.default_rng(bands).random((bands, 11, 17)) * top).astype(dtype)


def png16(planes):
    bands, height, width = planes.shape
    rows = b"".join(b"\0" + row.tobytes() for row in planes.transpose(1, 2, 0).astype(">u2", order="C"))
    header = struct.pack(">IIBB3x", width, height, 16, [0, 4, 2, 6][bands - 1])
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def tiff(planes, layout="contig", **options):
    file, bands = io.BytesIO(), len(planes)
    options.setdefault("photometric", "minisblack")
    values = planes[0] if bands == 1 else planes.transpose(1, 2, 0) if layout == "contig" else planes
    tifffile.imwrite(file, values, planarconfig=layout if bands > 1 and layout != "pages" else None, **options)
    return file.getvalue()


def npy(array, **options):
    file = io.BytesIO()
    np.save(file, array, **options)
    return file.getvalue()


def assert_stored(data, expected, options=STORED):
    np.testing.assert_array_equal(decode_tensor(data, options).numpy(), expected, strict=True)


LOSSY = {
    "12 bits in a grey PNG": (png16(deep(1, top=4096)), "0 to 15"),
    "14 bits in a colour PNG": (png16(deep(3, top=16384)), "0 to 63"),
    "8 bits in a colour PNG": (png16(deep(3, top=256)), "0 to 0"),
    "10 bits in a TIFF": (tiff(deep(3, top=1024), photometric="rgb"), "0 to 3"),
    "small floats": (tiff(deep(1, np.float32, 0.02)), "0 to 5"),
    "a fourth band": (tiff(textured(11, 17, 4), photometric="rgb", extrasamples=[0]), "4 bands, and only 3"),
    "infrared as alpha": (tiff(textured(11, 17, 4), photometric="rgb"), "4 bands, and only 3"),
    "bands as pages": (tiff(textured(11, 17, 5), "pages"), "several grey pages"),
}


@pytest.mark.parametrize("decode", [decode_tensor, decode_pil])
@pytest.mark.parametrize("case", LOSSY)
def test_a_loss_is_an_error_unless_it_is_asked_for(case, decode):
    data, cause = LOSSY[case]
    with pytest.raises(DecodeError, match=f"scan: .*{cause}.*bits=None"):
        decode(MemoryStream(data, "scan"), DEFAULT)
    for color, bits in [("auto", 8)] + [("RGB", "auto")] * ("0 to" not in cause):
        assert np.asarray(decode(data, decode_options(color, True, False, bits))).size == 3 * 11 * 17


WHOLE = {
    "16 bits in use": png16(deep(3)),
    "black": png16(deep(3, top=0)),
    "dark 8 bits": encoded(textured(11, 17) // 16, "PNG"),
    "true alpha": tiff(np.concatenate([textured(11, 17), deep(1, np.uint8, 2) * 255]), photometric="rgb"),
    "CMYK": encoded(to_pil(textured(11, 17)).convert("CMYK"), "TIFF"),
    "JPEG": encoded(textured(11, 17)),
    "black TIFF": tiff(deep(3, top=0), photometric="rgb"),
    "pages of a fax": encoded(
        Image.new("1", (17, 11)), "TIFF", save_all=True, append_images=[Image.new("1", (17, 11))]
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", WHOLE)
def test_an_ordinary_file_is_not_refused(case):
    assert decode_tensor(WHOLE[case], DEFAULT).equal(decode_tensor(WHOLE[case], DecodeOptions()))


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("bits", [10, 12, 14])
def test_the_depth_that_a_file_declares_is_used(bands, bits):
    planes, photometric = deep(bands, top=1 << bits), "rgb" if bands == 3 else "minisblack"
    declared = [
        with_chunk(png16(planes), b"sBIT", bytes([bits] * bands)),
        with_chunk(png16(planes << 16 - bits), b"sBIT", bytes([bits] * bands)),
        tiff(planes, photometric=photometric, extratags=[(281, "H", 1, (1 << bits) - 1)]),
    ]
    for data in declared:
        assert_stored(data, np.broadcast_to(planes >> bits - 8, (3, 11, 17)).astype(np.uint8), DEFAULT)


def test_a_dark_png_that_is_scaled_as_the_format_says_is_not_brightened():
    planes = deep(1, top=200) << 4
    assert_stored(with_chunk(png16(planes), b"sBIT", b"\x0c"), (planes >> 8).astype(np.uint8), DecodeOptions("L"))


@pytest.mark.parametrize("layout", ["contig", "separate"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("options", [{}, {"rowsperstrip": 3}, {"tile": (16, 16)}, {"compression": "zlib"}], ids=str)
def test_a_16_bit_tiff_gives_its_top_bits_in_any_layout(layout, order, options):
    for bands, color in [(3, "RGB"), (4, "RGBA")]:
        data = tiff(deep(bands), layout, photometric="rgb", byteorder=order, **options)
        assert_stored(data, (deep(bands) >> 8).astype(np.uint8), DecodeOptions(color))
    if "compression" not in options:
        infrared = tiff(deep(4), layout, photometric="rgb", extrasamples=[0], byteorder=order, **options)
        assert_stored(infrared, (deep(4)[:3] >> 8).astype(np.uint8), DecodeOptions())


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}], ids=str)
def test_a_deep_tiff_whose_zero_is_white_is_not_a_negative(options):
    levels = deep(1, np.uint8, 255)
    for planes in (levels, levels.astype(np.uint16) * 257, levels.astype(np.float32) / 255):
        assert_stored(tiff(planes, photometric="miniswhite", **options), (255 - levels).repeat(3, 0), DEFAULT)


@pytest.mark.parametrize(
    "store",
    [
        lambda ids: png16(ids.repeat(3, 0)),
        lambda ids: png16(np.concatenate([ids, np.full_like(ids, 65535)])),
        lambda ids: tiff(ids.repeat(3, 0), photometric="rgb"),
    ],
    ids=["RGB PNG", "PNG with alpha", "RGB TIFF"],
)
@pytest.mark.parametrize(
    "decode",
    [decode_mask, Palette(range(21)), Palette([(level,) * 3 for level in range(21)])],
    ids=["ids", "values", "colours"],
)
def test_a_16_bit_mask_in_colour_never_loses_its_low_bytes(store, decode):
    ids = deep(1, top=21)
    assert np.array_equal(decode(store(ids * 257)), ids[0])
    with pytest.raises(DecodeError, match="only from one grey channel"):
        decode(store(ids))


@pytest.mark.parametrize("store", [png16, tiff])
def test_a_16_bit_grey_mask_is_neither_clipped_nor_cut_to_fit_a_palette_of_colours(store):
    ids, palette = deep(1, top=21), Palette([*((level,) * 3 for level in range(21)), (255, 255, 255)])
    for scale in (1, 257):
        assert np.array_equal(palette(store(ids * scale)), ids[0])
    with pytest.raises(DecodeError, match="too large for colours"):
        palette(store(ids * 100))


def test_a_cmyk_mask_is_not_taken_for_grey():
    black_ink = np.concatenate([np.zeros((3, 11, 17), np.uint8), deep(1, np.uint8, 21)])
    with pytest.raises(DecodeError, match="its mode is CMYK"):
        decode_mask(tiff(black_ink, photometric="separated"))


def test_a_png_that_lacks_its_palette_is_named():
    whole = encoded(to_pil(textured(11, 17)).quantize(4), "PNG")
    start = whole.index(b"PLTE") - 4
    for options in (DEFAULT, DecodeOptions(None), STORED):
        with pytest.raises(DecodeError, match=r"scan: .*palette"):
            decode_tensor(MemoryStream(whole[:start] + whole[start + 24 :], "scan"), options)


@pytest.mark.parametrize("bands", [1, 3])
def test_the_transparent_colour_of_a_16_bit_png_is_compared_in_all_its_bits(bands):
    planes = deep(bands)
    planes[:, 2, 3], planes[:, 4, 5] = 0x8001, 0x8002
    data = with_chunk(png16(planes), b"tRNS", b"\x80\x01" * bands)
    for options in (DecodeOptions("RGBA"), DecodeOptions("RGBA", bits=None)):
        image = decode_tensor(data, options).numpy()
        assert np.argwhere(image[3] == 0).tolist() == [[2, 3]]
        assert (image[:3] == planes >> (options.bits or 0)).all()


@pytest.mark.parametrize("data", [tiff(deep(8)), tiff(deep(3, np.float32), photometric="rgb"), npy(deep(1))])
def test_a_sound_file_with_no_8_bit_form_is_not_called_damaged(data):
    with pytest.raises(DecodeError, match=r"bits=None.*decoder=") as caught:
        decode_tensor(data, DecodeOptions())
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_a_png_keeps_its_16_bits(bands):
    assert_stored(png16(deep(bands)), deep(bands))


def test_real_pngs_keep_the_bits_that_pillow_drops(real_data):
    paths = list(real_data.glob("formats/pngsuite/*2c16.png"))
    assert paths
    for path in paths:
        image = decode_tensor(path.read_bytes(), STORED).numpy()
        assert (image >> 8 == pillow(path.read_bytes())).all()
        assert (image & 255 != image >> 8).any()


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("bands", [1, 2, 4, 13])
def test_a_tiff_keeps_its_type_and_bands_in_any_layout(dtype, bands):
    planes = deep(bands, dtype, 120) - np.array(0 if dtype[0] == "u" else 60, dtype)
    for layout in ("contig", "separate", "pages"):
        for options in ({}, {"byteorder": ">", "compression": "zlib"}, {"tile": (16, 16), "bigtiff": True}):
            assert_stored(tiff(planes, layout, **options), planes)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_image_is_turned_like_any_other(orientation):
    planes = textured(11, 17, 1)
    upright = decode_tensor(encoded(planes, "PNG", exif=exif_of(orientation)), DecodeOptions("L")).numpy()
    data = encoded(Image.fromarray(planes[0].astype(np.uint16)), "PNG", exif=exif_of(orientation))
    assert_stored(data, upright.astype(np.uint16))
    assert_stored(data, planes.astype(np.uint16), DecodeOptions(None, exif=False, bits=None))
    assert_stored(tiff(planes.astype(float), extratags=[(274, "H", 1, orientation)]), upright.astype(float))


def test_other_formats_give_what_they_store():
    grey, colour = deep(1, top=4096), deep(3, top=1024)
    assert_stored(b"P5 17 11 4095\n" + grey.astype(">u2").tobytes(), grey)
    assert_stored(b"P6 17 11 1023\n" + colour.transpose(1, 2, 0).astype(">u2").tobytes(), colour)
    assert_stored(encoded(grey, "JPEG2000"), grey)
    assert_stored(encoded(deep(1, np.float32), "PPM"), deep(1, np.float32))
    for data in (encoded(textured(11, 17)), encoded(to_pil(textured(11, 17)).quantize(9), "TIFF")):
        assert_stored(data, pillow(data))


@pytest.mark.parametrize("shape", [(1, 9, 7), (3, 9, 7), (6, 9, 7), (3, 3, 3), (20, 8, 8)])
def test_the_bands_of_an_array_are_found_at_either_end(shape):
    planes = np.random.default_rng(0).random(shape, np.float32)
    assert_stored(npy(np.asfortranarray(planes.transpose(1, 2, 0).astype(">f4"))), planes)
    if len(set(shape)) > 1:
        assert_stored(npy(planes), planes)
    assert_stored(npy(planes[0]), planes[:1])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (npy(np.array([[print]]), allow_pickle=True), "pickled"),
        (npy(np.zeros(5)), r"shape is \(5,\)"),
        (npy(np.array([["a"]])), "integers or floats"),
        (npy(deep(2))[:-1], "cut off"),
        (tiff(deep(8))[:-100], "."),
        (png16(deep(3))[:-100], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(data, cause):
    with pytest.raises(DecodeError, match=f"scan: .*{cause}"):
        decode_tensor(MemoryStream(data, "scan"), STORED)


def test_bands_count_against_the_pixel_limit(monkeypatch):
    monkeypatch.setenv("PIXELPIPE_MAX_PIXELS", str(11 * 17))
    assert_stored(tiff(deep(4)), deep(4))
    with pytest.raises(DecodeError, match="935 samples, over the limit of 748"):
        decode_tensor(tiff(deep(5)), STORED)


def test_a_colour_may_still_be_asked_for():
    assert_stored(png16(deep(1)), deep(1).repeat(3, 0), DecodeOptions("RGB", bits=None))
    assert_stored(png16(deep(4)), deep(4)[:3], DecodeOptions("RGB", bits=None))
    assert_stored(png16(deep(1).repeat(3, 0)), deep(1), DecodeOptions("L", bits=None))
    with pytest.raises(DecodeError, match="8 bands, which make no RGB"):
        decode_tensor(tiff(deep(8)), DecodeOptions("RGB", bits=None))


def test_only_what_pillow_cannot_keep_needs_the_extra(monkeypatch):
    grey, many = tiff(deep(1)), tiff(deep(8))
    monkeypatch.setitem(sys.modules, "tifffile", None)
    assert_stored(grey, deep(1))
    with pytest.raises(ImportError, match=r"pixelpipe\[tiff\]"):
        decode_tensor(many, STORED)
