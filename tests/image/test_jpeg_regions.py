"""The native decoder against Pillow, byte for byte."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decoder import DecodeOptions
from tests.image.regions import assert_regions_match
from tests.image.support import encoded, gap, pillow, run, run_batch, textured, to_planes

SIZES = [(1, 1), (2, 3), (3, 5), (8, 8), (7, 17), (16, 16), (17, 15), (33, 31), (48, 65), (1, 70), (70, 2), (131, 203)]


def sampled(height, width, across, down, **options):
    """A JPEG with this many luma blocks to a chroma block. Pillow writes only three layouts, so the others are made
    from one with as many blocks in a unit, under a new header: the picture is scrambled, but the file is valid."""
    if (across, down) in ((1, 1), (2, 1), (2, 2)):
        return encoded(textured(height, width), subsampling=across + down - 2, **options)
    rows, columns = -(-height // (8 * down)), -(-width // (8 * across))
    data = bytearray(sampled(rows * 4 * across * down, columns * 16, 2, across * down // 2, **options))
    struct.pack_into(">HHBBB", data, data.index(b"\xff\xc0\x00\x11") + 5, height, width, 3, 1, across << 4 | down)
    return bytes(data)


@pytest.mark.parametrize("layout", [(1, 1), (2, 1), (2, 2), (1, 2), (4, 1), (1, 4)], ids=str)
@pytest.mark.parametrize("restart", [0, 1, 3, 8])
def test_regions_match_for_every_subsampling_size_and_restart_interval(layout, restart):
    rng = np.random.default_rng(restart)
    for size in SIZES:
        options = {"quality": int(rng.integers(20, 101)), "optimize": bool(rng.integers(2))}
        assert_regions_match(sampled(*size, *layout, restart_marker_blocks=restart, **options), 16, rng)


@pytest.mark.parametrize("restart", [0, 5])
def test_regions_of_grey_files_match(restart):
    for size in SIZES:
        assert_regions_match(encoded(textured(*size, 1), restart_marker_blocks=restart), 16, np.random.default_rng(0))


def is_plain_baseline(data):
    """Whether the file is sequential Huffman, with tables of its own, grey or colour, in one scan."""
    at, components, tables = 2, 0, False
    while data[at + 1] != 0xDA:
        tables |= data[at + 1] == 0xC4
        if data[at + 1] in (0xC0, 0xC1):
            components = data[at + 9]
        at += 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return tables and components in (1, 3) and data[at + 4] == components


def test_regions_of_every_real_jpeg_match(real_data):
    rng, plain = np.random.default_rng(0), 0
    for path in sorted(real_data.rglob("*")):
        if path.suffix.lower() in (".jpg", ".jpeg", ".mpo") and (data := path.read_bytes()).startswith(b"\xff\xd8"):
            native = is_plain_baseline(data)
            try:
                assert_regions_match(data, 4, rng, native)
            except AssertionError as error:
                raise AssertionError(path) from error
            plain += native
    assert plain > 280


@pytest.mark.parametrize("color", ["L", "RGB", "RGBA", None])
@pytest.mark.parametrize("channels", [1, 3])
def test_every_colour_option_stays_native(color, channels):
    data = encoded(textured(37, 51, channels))
    expected = pillow(data, color or ("L" if channels == 1 else "RGB"))[:, 3:30, 5:45]
    assert not gap(run(data, lambda program: program.crop(3, 5, 27, 40), color=color, native=True), expected).any()


def test_bytes_after_the_end_marker_are_ignored():
    data = encoded(textured(40, 50))
    assert not gap(run(data + b"\xff\xd8 trailer \0" * 9, lambda program: None, native=True), pillow(data)).any()


def test_damaged_data_gives_pillows_pixels_or_an_error():
    rng = np.random.default_rng(0)
    clean = encoded(textured(40, 56), restart_marker_blocks=4)
    outcomes = set()
    for _ in range(400):
        data = bytearray(clean)
        data[rng.integers(clean.index(b"\xff\xda"), len(clean))] = rng.integers(256)
        batch = ImageBatch([bytes(data)], DecodeOptions())
        (image,) = run_batch(batch, lambda program: None)
        try:
            expected = to_planes(Image.open(io.BytesIO(data)).convert("RGB"))
        except OSError:
            assert batch.errors
        else:
            assert not batch.errors
            assert np.array_equal(image, expected)
        outcomes.add(bool(batch.through_pillow))
    assert outcomes == {False, True}
