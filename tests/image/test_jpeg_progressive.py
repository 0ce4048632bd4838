"""Progressive, CMYK and YCCK JPEGs: the native decoder against Pillow, byte for byte."""

import io
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decoder import DecodeOptions
from tests.image.regions import assert_regions_match
from tests.image.support import encoded, gap, pillow, run, run_batch, textured, to_pil, to_planes

SIZES = [(1, 1), (3, 5), (8, 8), (7, 17), (17, 15), (33, 31), (1, 70), (70, 2), (50, 403)]
# Scans as cjpeg takes them: components, band, and the known and the new lowest bit.
SCRIPTS = {
    "bands only": "0: 0-0,0,0; 1: 0-0,0,0; 2: 0-0,0,0; 0: 1-8,0,0; 0: 9-63,0,0; 1: 1-63,0,0; 2: 1-63,0,0;",
    "many bits": "0: 0-0,0,2; 1 2: 0-0,0,1; 0: 1-63,0,3; 0: 1-20,3,2; 0: 21-63,3,2; 0: 0-0,2,1; 0: 1-63,2,1;"
    "2: 1-63,0,0; 1: 1-1,0,0; 1: 2-63,0,1; 0 1 2: 0-0,1,0; 0: 1-63,1,0; 1: 2-63,1,0;",
    "high bands left out": "0 1 2: 0-0,0,0; 0: 1-9,0,0; 0: 10-30,0,2; 1: 1-9,0,0; 2: 1-12,0,0;",
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def inked(height, width, transform, **options):
    """Four components, under an Adobe marker that says CMYK (0) or YCCK (2), or under none."""
    data = bytearray(encoded(Image.merge("CMYK", to_pil(textured(height, width, 4)).split()), **options))
    at = data.index(b"Adobe")
    if transform is None:
        data[at] = 0
    else:
        data[at + 11] = transform
    return bytes(data)


def cjpeg(height, width, *options):
    if not shutil.which("cjpeg"):
        pytest.skip("needs cjpeg")
    image = encoded(textured(height, width), "PPM")
    return subprocess.run(["cjpeg", *options], input=image, capture_output=True, check=True).stdout


def assert_drafts_match(data):
    for shrink in 2, 4, 8:
        image = Image.open(io.BytesIO(data))
        assert min(image.size) >= 2 * shrink
        height, width = image.height // shrink, image.width // shrink
        image.draft(None, (width, height))
        expected = to_planes(image.convert("RGB"))

        def build(program, height=height, width=width, shrink=shrink):
            program.crop(shrink, shrink, (height - 1) * shrink, (width - 1) * shrink)
            program.resize(height - 1, width - 1, "bilinear", True)

        assert not gap(run(data, build, draft=True, native=True), expected[:, 1:height, 1:width]).any(), shrink


@pytest.mark.parametrize("restart", [0, 1, 7])
@pytest.mark.parametrize("subsampling", [0, 1, 2, "grey"])
def test_regions_of_progressive_files_match(subsampling, restart, rng):
    for size in SIZES:
        image = textured(*size, 1 if subsampling == "grey" else 3)
        options = {"quality": int(rng.choice([5, 50, 90, 98])), "restart_marker_blocks": restart}
        data = encoded(image, progressive=True, subsampling=0 if subsampling == "grey" else subsampling, **options)
        assert_regions_match(data, 12, rng)


def test_long_runs_of_empty_blocks_match(rng):
    image = np.full((1, 1500, 1500), 90, np.uint8)
    image[:, -20:, -30:] = textured(20, 30, 1)
    assert_regions_match(encoded(image, progressive=True), 3, rng)


@pytest.mark.parametrize("sampling", ["1x1", "1x2", "4x1", "2x4", "3x2", "2x2,2x1,1x2", "1x1,2x2,2x2"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_any_sampling_and_order_of_scans_matches(script, sampling, rng, tmp_path):
    (tmp_path / "scans").write_text(SCRIPTS[script])
    data = cjpeg(67, 85, "-quality", "93", "-sample", sampling, "-restart", "5B", "-scans", tmp_path / "scans")
    assert_regions_match(data, 12, rng)
    assert_drafts_match(data)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("subsampling", [0, 2])
@pytest.mark.parametrize("transform", [0, 2, None])
def test_regions_of_cmyk_and_ycck_files_match(transform, subsampling, progressive, rng):
    for size in SIZES:
        data = inked(*size, transform, subsampling=subsampling, progressive=progressive, quality=90)
        for color in "RGB", "L", "RGBA", None:
            assert_regions_match(data, 4, rng, color=color)
    assert_drafts_match(inked(51, 77, transform, subsampling=subsampling, progressive=progressive))


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_drafts_of_progressive_files_match(subsampling):
    for size in (16, 16), (41, 35), (96, 250):
        assert_drafts_match(encoded(textured(*size), progressive=True, subsampling=subsampling, quality=95))


def test_real_photos_match_as_progressive_files(real_data, rng):
    for path in sorted(real_data.glob("imagenet/*/*"))[::20]:
        data = encoded(Image.open(path), progressive=True, quality=90)
        assert_regions_match(data, 4, rng)
        assert_drafts_match(data)


def test_a_file_without_its_last_scans_is_left_to_pillow_which_smooths_it():
    data = encoded(textured(40, 56), progressive=True)
    data = data[: data.rindex(b"\xff\xc4")] + b"\xff\xd9"
    assert not gap(run(data, lambda program: None, native=False), pillow(data)).any()


@pytest.mark.parametrize("kind", ["progressive", "cmyk"])
def test_damaged_data_gives_pillows_pixels_or_an_error(kind, rng):
    clean = inked(24, 32, 2) if kind == "cmyk" else encoded(textured(40, 56), progressive=True)
    outcomes = set()
    for _ in range(600):
        data = bytearray(clean)
        data[rng.integers(clean.index(b"\xff\xc4"), len(clean))] = rng.integers(256)
        batch = ImageBatch([bytes(data)], DecodeOptions())
        (image,) = run_batch(batch, lambda program: None)
        try:
            expected = pillow(data)
        except OSError:
            assert batch.errors
        else:
            assert not batch.errors
            assert np.array_equal(image, expected)
            outcomes.add(bool(batch.through_pillow))
    assert outcomes == {False, True}
