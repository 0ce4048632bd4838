"""Files as people have them."""

import errno
import io
import pickle
import struct
import subprocess
import sys
import tracemalloc
import warnings
import zlib
from unittest import mock

import numpy as np
import pytest
from PIL import GifImagePlugin, Image, ImageOps

from pixelpipe.image import identify
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decoder import DecodeOptions, decode_mask, decode_pil, decode_tensor, image_size
from pixelpipe.image.errors import DecodeError
from pixelpipe.storage.streams import FileSlice, MemoryStream
from tests.image.support import encoded, gap, pillow, run_batch, textured, to_pil, to_planes, with_chunk

IMAGE = textured(37, 51)
KINDS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM"]


def decoded(source, color="RGB"):
    """The pixels, on which both ways of decoding must agree."""
    tensor = decode_tensor(source, DecodeOptions(color))
    assert not gap(tensor, to_planes(decode_pil(source, DecodeOptions(color)))).any()
    assert image_size(source, True) == tensor.shape[1:]
    return tensor.numpy()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("color", ["RGB", "L", "RGBA"])
def test_a_format_is_known_by_its_content(tmp_path, kind, color):
    path = tmp_path / "image.jpg"
    path.write_bytes(encoded(IMAGE, kind))
    assert not gap(decoded(FileSlice(str(path)), color), pillow(path.read_bytes(), color)).any()


@pytest.mark.parametrize(
    ("mode", "kind", "stored"),
    [
        ("CMYK", "JPEG", "RGB"),
        ("CMYK", "TIFF", "RGB"),
        ("P", "PNG", "RGB"),
        ("1", "PNG", "L"),
        ("L", "PNG", "L"),
        ("LA", "PNG", "LA"),
        ("RGBA", "PNG", "RGBA"),
    ],
)
def test_modes_become_what_pillow_converts_them_to(mode, kind, stored):
    data = encoded(to_pil(textured(37, 51, 4)).convert("RGB" if mode == "P" else "RGBA").convert(mode), kind)
    assert not gap(decoded(data), pillow(data)).any()
    assert not gap(decoded(data, None), pillow(data, stored)).any()


def test_a_palette_with_alpha_keeps_it_only_if_asked_and_does_not_warn():
    data = encoded(to_pil(textured(37, 51, 4)).quantize(50), "PNG")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not gap(decoded(data, None), pillow(data, "RGBA")).any()
        assert not gap(decoded(data), pillow(data, "RGBA")[:3]).any()


@pytest.mark.parametrize(("kind", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2"), ("PPM", "<u2")])
def test_sixteen_bits_are_scaled_and_not_clipped(kind, dtype):
    data = encoded(Image.fromarray((IMAGE[0].astype(np.uint16) * 257).astype(dtype)), kind)
    assert not gap(decoded(data), IMAGE[[0, 0, 0]]).any()
    assert not gap(decoded(data, None), IMAGE[:1]).any()


def test_floats_are_scaled_only_if_their_range_is_clear():
    assert not gap(decoded(encoded(Image.fromarray(IMAGE[0] / np.float32(255)), "TIFF"), "L"), IMAGE[:1]).any()
    with pytest.raises(DecodeError, match="outside 0 to 1"):
        decoded(encoded(Image.fromarray(IMAGE[0] * np.float32(9)), "TIFF"))


@pytest.mark.parametrize("kind", ["MPO", "GIF", "TIFF"])
def test_of_several_frames_the_first_is_taken(kind):
    data = encoded(IMAGE, kind, save_all=True, append_images=[to_pil(255 - IMAGE)])
    assert not gap(decoded(data), pillow(data)).any()


def test_real_files_of_every_kind_give_pillows_pixels(real_data):
    paths = [path for path in real_data.glob("formats/*/*") if path.suffix]
    assert len(paths) > 100
    for path in paths:
        with Image.open(path) as stored:
            image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I"):
            image = Image.fromarray((np.asarray(image) // 256).astype(np.uint8))
        assert not gap(decoded(FileSlice(str(path))), to_planes(image.convert("RGBA"))[:3]).any(), path


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("kind", "options"), [*[(kind, {}) for kind in KINDS], ("JPEG", {"progressive": True})])
@pytest.mark.parametrize("kept", [0.002, 0.05, 0.6, 0.97])
def test_a_cut_off_file_is_an_error_even_if_the_crop_lies_before_the_cut(kind, options, kept):
    data = encoded(textured(160, 96), kind, **options)
    batch = ImageBatch([MemoryStream(data[: int(kept * len(data))], "cut.jpg")], DecodeOptions())
    run_batch(batch, lambda program: program.crop(0, 0, 8, 8))
    assert isinstance(batch.errors[0], DecodeError)
    assert "cut.jpg" in str(batch.errors[0])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the file is empty"),
        (b"hello, this is no image", "no known image format"),
        (b"\n<!DOCTYPE html><html>404</html>", "web page"),
        (b"\xef\xbb\xbf<head><title>Sign in</title>", "HTML page titled 'Sign in'"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(64), "pip install pillow-heif"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic" + bytes(64), "pip install pillow-heif"),
        (encoded(IMAGE, "EPS"), "PostScript"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("decode", [decode_tensor, decode_pil])
def test_an_error_names_the_file_and_the_cause(monkeypatch, data, cause, decode):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("decoding ran a program"))
    identify.register_heif.cache_clear()
    with pytest.raises(DecodeError, match=rf"cats/1\.jpg: .*{cause}") as caught:
        decode(MemoryStream(data, "cats/1.jpg"), DecodeOptions())
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def claiming(kind, height, width):
    """A small file whose header gives this size."""
    data = bytearray(encoded(IMAGE, kind))
    if kind == "JPEG":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    else:
        struct.pack_into(">II", data, 16, width, height)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_the_pixel_limit_admits_any_camera_and_refuses_before_allocating(kind):
    assert image_size(claiming(kind, 17400, 23200), True) == (17400, 23200)
    data = claiming(kind, 30000, 50000)
    tracemalloc.start()
    try:
        with pytest.raises(DecodeError, match=r"50000×30000 pixels.*PIXELPIPE_MAX_PIXELS"):
            decode_tensor(data, DecodeOptions())
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("kind", "size"), [("JPEG", (65000, 65000)), ("PNG", (65000, 65000)), ("PNG", (1, 2**29))])
def test_a_size_that_the_core_cannot_hold_is_that_files_error(monkeypatch, kind, size):
    monkeypatch.setenv("PIXELPIPE_MAX_PIXELS", "1e12")
    with pytest.raises(DecodeError, match="cut it into tiles"):
        image_size(claiming(kind, *size), True)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_the_pixel_limit_is_adjustable(monkeypatch, kind):
    data = encoded(IMAGE, kind)
    monkeypatch.setenv("PIXELPIPE_MAX_PIXELS", str(37 * 51))
    assert decoded(data).shape == IMAGE.shape
    monkeypatch.setenv("PIXELPIPE_MAX_PIXELS", str(37 * 51 - 1))
    with pytest.raises(DecodeError, match="over the limit of 1,886"):
        decoded(data)
    monkeypatch.setenv("PIXELPIPE_MAX_PIXELS", "many")
    with pytest.raises(ValueError, match="PIXELPIPE_MAX_PIXELS='many'"):
        decoded(data)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "GIF", "AVIF"])
def test_pillows_own_limit_neither_applies_nor_is_changed(monkeypatch, kind):
    data = encoded(IMAGE, kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert decoded(data).shape == IMAGE.shape
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(data))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_file_far_too_short_for_its_size_is_refused_before_it_is_decoded(kind):
    with pytest.raises(DecodeError, match=r"22000×22000 pixels, which [\d,]+ bytes cannot hold"):
        decode_pil(claiming(kind, 22000, 22000), DecodeOptions())


@pytest.mark.parametrize(
    ("kind", "layout"), [("GIF", "<H"), ("BMP", "<I"), ("TIFF", "<I"), ("TGA", "<H"), ("SGI", ">H"), ("JPEG2000", ">I")]
)
def test_a_small_file_of_any_other_format_cannot_claim_gigabytes(kind, layout):
    data = encoded(IMAGE, kind)
    header = data[:200]
    for side in IMAGE.shape[1:]:
        header = header.replace(struct.pack(layout, side), struct.pack(layout, 22000))
    with pytest.raises(DecodeError, match=r"22000×22000 pixels, .* damaged or cut off"):
        decode_pil(header + data[200:], DecodeOptions())


def test_a_huge_blank_image_can_be_allowed(monkeypatch):
    blank = mock.Mock(width=22000, height=22000, format="TIFF")
    with pytest.raises(ValueError, match="set PIXELPIPE_MAX_PIXELS to 484000000"):
        identify.check_length(blank, 3000)
    monkeypatch.setenv("PIXELPIPE_MAX_PIXELS", "484000000")
    identify.check_length(blank, 3000)


@pytest.mark.parametrize("chunk", ["iCCP", "zTXt", "iTXt", "late zTXt"])
def test_metadata_over_pillows_limit_does_not_cost_a_png(chunk):
    bulk = zlib.compress(bytes(1_500_000))
    content = b"name\0" + (b"\1\0\0\0" if chunk == "iTXt" else b"\0") + bulk
    data = with_chunk(encoded(IMAGE, "PNG"), chunk[-4:].encode(), content, late=chunk.startswith("late"))
    with pytest.raises(ValueError, match="too large"):
        pillow(data)
    assert not gap(decoded(data), IMAGE).any()


def test_a_pil_image_keeps_its_ordinary_metadata():
    assert decode_pil(encoded(IMAGE, "PNG", icc_profile=b"abc"), DecodeOptions()).info["icc_profile"] == b"abc"


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (MemoryError(), MemoryError),
        (OSError("out of memory when reading image file"), MemoryError),
        (OSError(errno.EMFILE, "Too many open files"), OSError),
        (OSError(errno.EIO, "Input/output error"), OSError),
    ],
)
@pytest.mark.parametrize("step", ["_open", "load", "convert", "getexif"])
def test_the_machines_fault_is_not_the_files(monkeypatch, error, raised, step):
    def fail(*_, **__):
        raise error

    data = encoded(IMAGE, "GIF")
    monkeypatch.setattr(GifImagePlugin.GifImageFile, step, fail)
    with pytest.raises(raised) as caught:
        run_batch(ImageBatch([data], DecodeOptions()), lambda program: None)
    assert not isinstance(caught.value, DecodeError)


def test_masks_hold_stored_values_and_never_colours():
    classes = IMAGE[0] % 21
    palette = Image.fromarray(classes).convert("P")
    palette.putpalette(list(IMAGE.tobytes()[:768]))
    for image, expected in [
        (palette, classes),
        (to_pil(classes[None].repeat(3, 0)), classes),
        (Image.fromarray(classes * np.uint16(1000)), classes * np.uint16(1000)),
        (Image.fromarray(classes > 9), classes > 9),
    ]:
        assert not gap(decode_mask(encoded(image, "PNG")), expected).any()
    with pytest.raises(DecodeError, match="one integer per pixel"):
        decode_mask(encoded(IMAGE, "PNG"))


def test_an_unknown_colour_is_refused_when_the_options_are_built():
    with pytest.raises(ValueError, match="color='BGR'"):
        DecodeOptions("BGR")
