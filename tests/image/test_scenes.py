"""TIFF and `.npy` files are read by region, with the values that reading all of them gives."""

import io
import itertools
import os
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.image import _core, inflater, layout, layout_cache, tiff_layout
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decoder import DecodeOptions, decode_pil
from pixelpipe.image.program import Program
from pixelpipe.storage.streams import FileSlice
from tests.image.support import textured
from tests.image.test_depth import DEFAULT, STORED, npy, png16, tiff

HEIGHT, WIDTH = 53, 75
REGIONS = [(0, 0, HEIGHT, WIDTH), (17, 31, 20, 35), (52, 74, 1, 1), (3, 48, 45, 1)]


def noise(bands, dtype="u2", height=HEIGHT, width=WIDTH):
    rng, dtype = np.random.default_rng(bands), np.dtype(dtype)
    if dtype.kind == "f":
        return rng.normal(0, 100, (bands, height, width)).astype(dtype)
    return rng.integers(0, 256, (bands, height, width * dtype.itemsize), np.uint8).view(dtype)


def read(batch, top, left, height, width):
    program = Program(batch.heights, batch.widths, batch.channels[0])
    program.crop(top, left, height, width)
    out = np.empty((program.channels, height, width), batch.dtype)
    batch.run([(program, [out])])
    if batch.errors:
        raise batch.errors[0]
    return out


def assert_regions(source, expected, options=STORED, masks=False, by_pillow=False):
    batch = ImageBatch([source], options, masks=masks)
    assert not batch.errors and list(batch._scenes) == [0]
    for top, left, height, width in REGIONS if expected.shape[1] == HEIGHT else [(9, 5, 40, 30)]:
        part = expected[:, top : top + height, left : left + width]
        np.testing.assert_array_equal(read(batch, top, left, height, width), part, strict=True)
    assert bool(batch.through_pillow) == by_pillow


@pytest.fixture
def small_scenes(monkeypatch):
    monkeypatch.setattr(layout, "SCENE_PIXELS", 1000)


@pytest.fixture(params=["libdeflate", "isal"])
def each_inflater(request):
    assert inflater.choose_for_segments()
    assert request.param == "libdeflate" or not _core.use_libdeflate(b"/no/such/library")
    yield
    inflater.choose_for_segments.__wrapped__()


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"])
def test_every_layout_gives_its_samples(dtype):
    grids = [{}, {"rowsperstrip": 7}, {"tile": (16, 32)}, {"tile": (64, 80), "bigtiff": True}]
    codings = [{}, {"compression": "zlib"}, {"compression": "zlib", "predictor": True}]
    codings += [{"compression": "lzw", "predictor": True}]
    shapes = [(1, "contig"), (3, "contig"), (13, "contig"), (5, "separate"), (2, "pages")]
    for number, (grid, coding, (bands, form)) in enumerate(itertools.product(grids, codings, shapes)):
        if dtype in ("u8", "i8") and "predictor" in coding:  # which tifffile does not write
            continue
        planes = noise(bands, dtype)
        assert_regions(tiff(planes, form, byteorder="<>"[number // 5 % 3 % 2], **grid, **coding), planes)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd", "tile": (16, 16)},
        {"compression": "packbits", "rowsperstrip": 5},
        {"compression": "png", "tile": (32, 32)},
        {"bitspersample": 12, "rowsperstrip": 9},
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"ome": True, "tile": (16, 16), "compression": "zlib"},
        {"volumetric": True, "tile": (1, 16, 16)},
    ],
    ids=str,
)
def test_other_compressions_and_kinds_of_stack(options):
    planes = noise(6) >> 4
    assert_regions(tiff(planes, "pages", **options), planes)


def test_overviews_in_later_pages_are_no_bands():
    planes, file = noise(1), io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for step in (1, 2, 4):
            writer.write(planes[0, ::step, ::step], tile=(16, 16), subfiletype=int(step > 1), metadata=None)
    assert_regions(file.getvalue(), planes)


@pytest.mark.parametrize("compression", [None, "zlib", "lzw"])
@pytest.mark.parametrize(("dtype", "nodata"), [("f4", "nan"), ("i2", "-9999"), ("u2", None)])
def test_empty_tiles_hold_the_value_for_no_data(compression, dtype, nodata):
    tile, file = noise(1, dtype, 32, 32)[0], io.BytesIO()
    tags = [(42113, "s", 0, nodata)] if nodata else []
    options = {"shape": (HEIGHT, WIDTH), "dtype": dtype, "tile": (32, 32), "compression": compression}
    tifffile.imwrite(file, iter([tile, None, tile, None, tile, None]), extratags=tags, **options)
    expected = tifffile.imread(io.BytesIO(file.getvalue()))[None]
    np.testing.assert_array_equal(expected[0, 0, 40], np.array(float(nodata or 0), dtype))
    assert_regions(file.getvalue(), expected)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_region_of_a_turned_file(orientation):
    data = tiff(textured(HEIGHT, WIDTH), photometric="rgb", tile=(16, 16), extratags=[(274, "H", 1, orientation)])
    assert_regions(data, np.asarray(decode_pil(data, DEFAULT)).transpose(2, 0, 1), DEFAULT)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i2", ">f4", "f8"])
@pytest.mark.parametrize("order", "CF")
def test_an_array_in_any_order(dtype, order):
    for bands in (1, 3, 6):
        planes = noise(bands, dtype[-2:])
        for array in (planes, planes.transpose(1, 2, 0), *planes[: bands == 1]):
            assert_regions(npy(np.array(array, dtype, order=order)), planes)


def test_rows_that_lie_far_apart_and_large_strips(tmp_path, each_inflater, monkeypatch):
    planes = noise(3, height=60, width=3000)
    monkeypatch.setattr(layout.Layout, "read", lambda *_: pytest.fail("the core left a region to Python"))
    for number, data in enumerate([npy(planes), tiff(planes), tiff(planes, compression="zlib", rowsperstrip=60)]):
        (path := tmp_path / str(number)).write_bytes(b"before" + data + b"after")
        assert_regions(FileSlice(str(path), 6, len(data)), planes)


@pytest.mark.parametrize("color", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_a_colour_of_a_region_is_that_of_the_whole(bands, color):
    options = DecodeOptions(color, bits=None)
    expected = pp.read(png16(noise(bands)), color=color, bits=None).numpy()
    assert_regions(tiff(noise(bands), tile=(16, 16)), expected, options)
    assert len(expected) == len(color) and (color == "L" or (expected[0] == noise(bands)[0]).all())


RGB, GREY = textured(HEIGHT, WIDTH), textured(HEIGHT, WIDTH, 1)
CUT_OUT = np.concatenate([RGB, (GREY > 128) * np.uint8(255)])
COLORMAP = np.random.default_rng(0).integers(0, 65536, (3, 256), np.uint16)
EIGHT_BITS = {
    "RGB": (RGB, {"photometric": "rgb", "compression": "zlib", "predictor": True}, False),
    "planar": (RGB, {"photometric": "rgb", "layout": "separate", "compression": "lzw"}, False),
    "JPEG": (RGB, {"photometric": "rgb", "compression": "jpeg"}, False),
    "grey JPEG": (GREY, {"compression": "jpeg"}, False),
    "grey": (GREY, {}, False),
    "alpha": (CUT_OUT, {"photometric": "rgb", "compression": "zlib"}, False),
    "palette": (GREY, {"photometric": "palette", "colormap": COLORMAP}, True),
    "negative": (GREY, {"photometric": "miniswhite"}, True),
    "CMYK": (textured(HEIGHT, WIDTH, 4), {"photometric": "separated"}, True),
    "one bit": (GREY > 128, {"photometric": "miniswhite"}, True),
    "16 bits": (noise(3), {"photometric": "rgb", "compression": "zlib"}, True),
}


@pytest.mark.parametrize("case", EIGHT_BITS)
def test_by_default_a_scene_gives_what_pillow_gives(case, small_scenes):
    planes, options, by_pillow = EIGHT_BITS[case]
    data = tiff(planes, tile=(32, 32), **options)
    assert_regions(data, np.asarray(decode_pil(data, DEFAULT)).transpose(2, 0, 1), DEFAULT, by_pillow=by_pillow)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (tiff(noise(3) >> 4, photometric="rgb", tile=(16, 16)), "little of their range"),
        (tiff(textured(HEIGHT, WIDTH, 4), photometric="rgb", tile=(16, 16)), "4 bands"),
        (tiff(textured(HEIGHT, WIDTH, 4), "pages", tile=(16, 16)), "several grey pages"),
        (tiff(noise(13), tile=(16, 16)), "13 bands"),
        (npy(noise(1)), "NumPy array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_scene_that_would_lose_much_in_8_bits_is_refused(data, cause, small_scenes):
    with pytest.raises(pp.DecodeError, match=f"{cause}.*bits=None"):
        pp.read(data, T.CenterCrop(4))


@pytest.mark.parametrize(("dtype", "size", "by_pillow"), [("u1", 1, 0), ("u2", 2, 0), ("i4", 4, 0), ("i2", 4, 1)])
@pytest.mark.parametrize("compression", ["zlib", "lzw"])
def test_a_mask_gives_its_ids(dtype, size, by_pillow, compression, small_scenes):
    ids = noise(1, dtype)
    expected = ids[0].astype(f">u{size}")[..., None].view(np.uint8).transpose(2, 0, 1)
    data = tiff(ids, tile=(16, 16), compression=compression)
    assert_regions(data, expected, DecodeOptions(exif=False), True, by_pillow)


@pytest.mark.parametrize("compression", ["zlib", "zstd", "lzma"])
def test_a_damaged_tile_spoils_only_the_crops_that_touch_it(tmp_path, compression, each_inflater):
    planes = noise(2) >> 8
    data = bytearray(tiff(planes, tile=(16, 16), compression=compression))
    page = tifffile.TiffFile(io.BytesIO(data)).pages[0]
    # Only a checksum shows a change in the middle, and zstd has none.
    data[page.dataoffsets[6] + (0 if compression == "zstd" else page.databytecounts[6] // 2)] ^= 1
    (path := tmp_path / "scene.tif").write_bytes(data)
    assert (read(ImageBatch([FileSlice(str(path))], STORED), 32, 0, 20, 70) == planes[:, 32:52, :70]).all()
    with pytest.raises(pp.DecodeError, match=r"scene\.tif: its segment at x=16, y=16 is damaged"):
        read(ImageBatch([FileSlice(str(path))], STORED), 10, 10, 7, 7)


def test_a_last_strip_may_have_as_many_rows_as_the_others(each_inflater):
    strip, file = noise(1, "u2", 16), io.BytesIO()
    strips = iter([zlib.compress(strip.tobytes())] * 4)
    tifffile.imwrite(file, strips, shape=(HEIGHT, WIDTH), dtype="u2", rowsperstrip=16, compression="zlib")
    assert_regions(file.getvalue(), np.tile(strip, (1, 4, 1))[:, :HEIGHT])


def test_a_jpeg_tile_that_claims_a_huge_size_is_not_decoded():
    data = tiff(GREY, tile=(32, 32), compression="jpeg").replace(b"\x08\0\x20\0\x20", b"\x08\xf0\0\xf0\0")
    with pytest.raises(pp.DecodeError, match="larger image than it has room for"):
        pp.read(data)


def test_a_tile_with_bytes_after_its_stream_is_read(each_inflater):
    tile, file = noise(1, "u2", 16, 16), io.BytesIO()
    tiles = iter([zlib.compress(tile.tobytes()) + bytes(3)] * 20)
    tifffile.imwrite(file, tiles, shape=(HEIGHT, WIDTH), dtype="u2", tile=(16, 16), compression="zlib")
    assert_regions(file.getvalue(), np.tile(tile, (1, 4, 5))[:, :HEIGHT, :WIDTH])


@pytest.mark.parametrize(
    "data",
    [tiff(noise(2)), tiff(noise(2), tile=(16, 16), compression="zlib"), npy(noise(2))],
    ids=["raw", "tiled", "npy"],
)
def test_a_file_that_is_cut_short_is_an_error_even_after_it_was_opened(tmp_path, data):
    (path := tmp_path / "scene").write_bytes(data)
    batch = ImageBatch([FileSlice(str(path))], STORED)
    os.truncate(path, len(data) - 500)
    with pytest.raises(pp.DecodeError, match=r"scene: it is (truncated|cut off)"):
        read(batch, 0, 0, 4, 4)
    with pytest.raises(pp.DecodeError, match=r"scene: it is (truncated|cut off)"):
        pp.read(path, T.CenterCrop(2), bits=None)


def test_a_file_that_is_written_again_is_never_read_by_its_old_layout(tmp_path):
    path, planes = tmp_path / "scene.npy", noise(3)
    for array in [planes, planes.transpose(1, 2, 0)] * 2:  # of one length
        path.write_bytes(npy(np.ascontiguousarray(array)))
        assert (pp.read(path, bits=None).numpy() == planes).all()
    batch = ImageBatch([FileSlice(str(path))], STORED)
    path.write_bytes(npy(planes))
    assert (read(batch, 1, 2, 30, 40) == planes[:, 1:31, 2:42]).all()
    path.write_bytes(npy(planes.view("i2")))
    with pytest.raises(pp.DecodeError, match="changed while it was being read"):
        read(batch, 1, 2, 30, 40)


def test_a_layout_is_parsed_once_and_few_are_kept(tmp_path, monkeypatch):
    parsed, parse = [], tiff_layout.parse
    monkeypatch.setattr(tiff_layout, "parse", lambda file: parsed.append(file.name) or parse(file))
    monkeypatch.setattr(layout_cache, "_cache", cache := layout_cache._Cache())
    monkeypatch.setattr(layout_cache, "_MOST_BYTES", 30_000)
    paths = [tmp_path / f"{number}.tif" for number in range(30)]
    for path in paths:
        path.write_bytes(tiff(noise(1)))
    for path in paths:
        pp.read([paths[0], path], T.RandomCrop(9), bits=None)
        pp.read(paths[0], T.RandomCrop(9), bits=None)
    assert set(parsed) == set(map(str, paths)) and parsed[2:].count(str(paths[0])) == 0
    assert len(cache.recent) + len(cache.older) <= 12


def test_the_pixel_limit_counts_the_segments_that_are_decoded(monkeypatch):
    monkeypatch.setenv("PIXELPIPE_MAX_PIXELS", str(32 * 32))
    planes = noise(1)
    for data in (tiff(planes, tile=(16, 16), compression="zlib"), tiff(planes), npy(planes)):
        assert (pp.read(data, T.CenterCrop(9), bits=None).numpy() == planes[:, 22:31, 33:42]).all()
        for transform in (None, T.Resize(4)):
            with pytest.raises(pp.DecodeError, match="over the limit of 1,024"):
                pp.read(data, transform, bits=None)
    with pytest.raises(pp.DecodeError, match="75×53 pixels, over the limit"):
        pp.read(tiff(planes, rowsperstrip=HEIGHT, compression="zlib"), T.CenterCrop(9), bits=None)


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_a_16_bit_png_is_decoded_by_the_core(bands):
    planes, batch = noise(bands), ImageBatch([png16(noise(bands))], STORED)
    for top, left, height, width in REGIONS:
        assert (read(batch, top, left, height, width) == planes[:, top : top + height, left : left + width]).all()
    assert batch.dtype == np.uint16 and not batch.through_pillow


def test_a_damaged_16_bit_png_is_an_error():
    data = bytearray(png16(noise(1)))
    data[len(data) // 2] ^= 1
    with pytest.raises(pp.DecodeError, match="checksums"):
        pp.read(bytes(data), T.CenterCrop(9), bits=None)


def test_real_tiffs_give_what_pillow_gives(real_data):
    for name in ("hopper.tif", "multipage.tiff", "tiff_strip_cmyk_jpeg.tif", "hopper_g4.tif"):
        path = real_data / "formats/tiff" / name
        expected = np.asarray(Image.open(path).convert("RGB")).transpose(2, 0, 1)
        assert (pp.read(path, T.Pad(-2), bits=8).numpy() == expected[:, 2:-2, 2:-2]).all()
