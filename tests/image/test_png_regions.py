"""The native PNG decoder against Pillow, byte for byte."""

import struct
import zlib

import numpy as np
import pytest

from pixelpipe.image import _core, inflater, mask_ids
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decoder import DecodeOptions
from tests.image.pngs import KINDS, SAMPLES, chunk, noise, png
from tests.image.regions import assert_regions_match
from tests.image.support import encoded, exif_of, gap, pillow, run, run_batch, textured

COLORS = ["RGB", "L", "RGBA", None]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["isal", "zlib"])
def each_inflater(request):
    assert inflater.choose() if request.param == "isal" else not _core.use_isal(b"/no/such/library")
    yield
    inflater.choose()


def bright(height, width, colour_type, depth, rng):
    return noise(height, width, colour_type, depth, rng) | (0x4000 if depth == 16 else 0)


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(("colour_type", "depth"), KINDS)
def test_regions_match_for_every_colour_type_and_depth(colour_type, depth, interlaced, rng):
    for size in [(1, 1), (2, 3), (5, 1), (16, 16), (17, 33), (50, 47)]:
        data = png(bright(*size, colour_type, depth, rng), colour_type, depth, rng, interlaced=interlaced)
        for color in COLORS:
            assert_regions_match(data, 8, rng, color=color)


@pytest.mark.parametrize(("colour_type", "depth"), [kind for kind in KINDS if kind[0] < 4])
def test_transparency_matches(colour_type, depth, rng):
    values = bright(19, 23, colour_type, depth, rng)
    values[::3, ::2] = values[0, 0]
    values[1, :, -1] = values[0, 0, -1] ^ 1
    key = struct.pack(f">{SAMPLES[colour_type]}H", *values[0, 0])
    for alphas in [b"\0", b"\xff\0", b"\0\n", b"\x07\x80"] if colour_type == 3 else [key]:
        data = png(values, colour_type, depth, rng, before=chunk(b"tRNS", alphas))
        for color in COLORS:
            is_odd = color in ("RGBA", None) and (alphas == b"\0\n" or (colour_type == 0 and depth < 8))
            assert_regions_match(data, 4, rng, not is_odd, color)


@pytest.mark.parametrize("chunk_size", [1, 777, 1 << 20])
@pytest.mark.parametrize("level", [0, 1])
def test_large_files_match_however_they_are_cut_into_chunks(chunk_size, level, rng, each_inflater):
    values = textured(*((40, 50) if chunk_size == 1 else (301, 650))).transpose(1, 2, 0)
    assert_regions_match(png(values, 2, 8, rng, chunk_size=chunk_size, level=level), 6, rng)


def test_regions_of_every_real_png_match(real_data, rng):
    paths = sorted(real_data.rglob("*.png"))
    for path in paths:
        data = path.read_bytes()
        for color in COLORS:
            is_plain = data[24] != 16 and (color == "RGB" or b"tRNS" not in data)
            try:
                assert_regions_match(data, 4, rng, is_plain and data.startswith(b"\x89PNG"), color)
            except AssertionError as error:
                raise AssertionError(path, color) from error
    assert len(paths) > 70


@pytest.mark.parametrize(("colour_type", "depth"), [(0, 1), (0, 8), (0, 16), (3, 2), (3, 8)])
def test_masks_keep_their_class_ids(colour_type, depth, rng):
    values = noise(35, 41, colour_type, depth, rng)
    data = png(values, colour_type, depth, rng)
    assert_regions_match(data, 8, rng, masks=True)
    (planes,) = run_batch(ImageBatch([data], DecodeOptions(), masks=True), lambda program: None)
    assert mask_ids.joined(planes).dtype == (np.int32 if depth == 16 else np.uint8)
    assert np.array_equal(mask_ids.joined(planes), values[..., 0])


def test_a_mask_with_alpha_keeps_its_ids_unless_alpha_has_part_of_its_shape(rng):
    values = noise(35, 41, 4, 8, rng)
    values[..., 1] = 255 * (values[..., 0] > 9)
    (planes,) = run_batch(ImageBatch([png(values, 4, 8, rng)], DecodeOptions(), masks=True), lambda program: None)
    assert np.array_equal(planes[0], values[..., 0])
    values[-1, -2:] = (200, 0), (200, 255)
    batch = ImageBatch([png(values, 4, 8, rng)], DecodeOptions(), masks=True)
    run_batch(batch, lambda program: program.crop(0, 0, 5, 5))
    assert "in its alpha" in str(batch.errors[0])


def test_a_version_of_isal_that_is_not_checked_is_not_loaded(monkeypatch):
    monkeypatch.setattr("isal.ISAL_MAJOR_VERSION", 3)
    assert not inflater.choose()


def test_a_mask_in_rgb_must_be_grey_all_over(rng):
    values = noise(20, 30, 0, 8, rng).repeat(3, 2)
    assert_regions_match(png(values, 2, 8, rng), 4, rng, native=False, masks=True)
    values[-1, -1, 2] ^= 1
    for size in (5, 5), (20, 30):
        batch = ImageBatch([png(values, 2, 8, rng)], DecodeOptions(), masks=True)
        run_batch(batch, lambda program, size=size: program.crop(0, 0, *size))
        assert "one integer per pixel" in str(batch.errors[0])


@pytest.mark.parametrize("place", ["before", "after"])
def test_an_orientation_is_heeded_wherever_it_is_stored(place, rng):
    values = noise(6, 9, 2, 8, rng)
    xmp = b'<x tiff:Orientation="6"/>'
    for stored in (
        chunk(b"eXIf", exif_of(6).tobytes()[6:]),
        chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + xmp),
        chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(xmp)),
    ):
        turned = run(png(values, 2, 8, rng, **{place: stored}), lambda program: None)
        assert np.array_equal(turned, np.rot90(values, -1).transpose(2, 0, 1))


def test_draft_leaves_a_png_at_its_full_size():
    data = encoded(textured(90, 120), "PNG")
    small = [run(data, lambda program: program.resize(9, 12), draft=draft, native=True) for draft in (False, True)]
    assert not gap(*small).any()


@pytest.mark.parametrize("rows", [10, 24])
def test_a_damaged_file_gives_the_true_pixels_or_an_error(rows, rng, each_inflater):
    clean = png(textured(24, 20).transpose(1, 2, 0) // 32, 2, 8, rng, chunk_size=300)
    expected, refused = pillow(clean)[:, :rows], 0
    for at in range(8, len(clean)):
        for data in clean[:at], clean[:at] + bytes([clean[at] ^ 1 << at % 8]) + clean[at + 1 :]:
            batch = ImageBatch([data], DecodeOptions())
            (image,) = run_batch(batch, lambda program: program.crop(0, 0, rows, 20))
            assert batch.errors or np.array_equal(image, expected), at
            refused += bool(batch.errors)
    assert len(clean) < refused < 2 * len(clean) - 16
