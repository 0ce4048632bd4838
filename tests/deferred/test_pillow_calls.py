import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import PIL
import pytest
from PIL import Image, ImageEnhance, ImageFile, ImageFilter, ImageOps, JpegImagePlugin

from pixelpipe.deferred import checks, nodes, steps
from pixelpipe.image import _core
from tests.deferred import sequences
from tests.deferred.compare import assert_same, deferred, fates, frozen

stock_pillow = pytest.mark.skipif("post" in PIL.__version__, reason="pillow-simd rounds otherwise")


def onto_canvas(image):
    canvas = Image.new("RGB", (90, 60), "teal")
    canvas.paste(image, (-20, 9))
    return canvas


STEPS = {
    **{f"resize {kind.name}": lambda image, kind=kind: image.resize((50, 131), kind) for kind in Image.Resampling},
    **{
        f"rotate {kind}": lambda image, kind=kind: image.rotate(17, kind, True, fillcolor=(1, 2, 3))
        for kind in (0, 2, 3)
    },
    **{
        name: lambda image, name=name: getattr(ImageEnhance, name)(image).enhance(1.3)
        for name in ("Brightness", "Contrast", "Color", "Sharpness")
    },
    **{name: getattr(ImageOps, name) for name in ("solarize", "equalize", "autocontrast", "invert", "exif_transpose")},
    "posterize": lambda image: ImageOps.posterize(image, 3),
    "expand": lambda image: ImageOps.expand(image, 5, 99),
    "box": lambda image: image.resize((31, 17), box=(2.5, 1, 60, 66.25)),
    "far smaller": lambda image: image.resize((3, 2)),
    "perspective": lambda image: image.transform((64, 48), 2, (1, 0.2, 3, 0.1, 1, -4, 0.001, 0.002), 3),
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(1.7)),
    "hsv": lambda image: image.convert("HSV").convert("RGB"),
    "grey": lambda image: image.convert("L"),
    "paste": onto_canvas,
}


@stock_pillow
@pytest.mark.parametrize("name", STEPS)
def test_a_step_stays_deferred_and_gives_pillows_bytes(photo, name):
    def run():
        return np.asarray(STEPS[name](Image.open(photo).crop((1, 2, 69, 70))).transpose(0))

    assert_same(run)
    assert [fate.stayed for fate in fates(run)] == [True]


@pytest.mark.parametrize("first", range(0, 1200, 400))
def test_random_calls_give_the_same_bytes_attributes_and_errors(first):
    files = sequences.sample_files()
    assert not list(filter(None, (sequences.difference(seed, files) for seed in range(first, first + 400))))


def test_random_calls_on_real_files(real_data):
    files = [path.read_bytes() for path in sorted((real_data / "formats").rglob("*")) if path.is_file()]
    assert not list(filter(None, (sequences.difference(seed, files) for seed in range(200))))


def test_random_calls_notice_a_wrong_step(monkeypatch):
    monkeypatch.setattr(steps, "_TURNS", (*steps._TURNS[1::-1], *steps._TURNS[2:]))
    files = sequences.sample_files()
    assert any(sequences.difference(seed, files) for seed in range(200))


@pytest.mark.parametrize(("mode", "target"), [("RGB", "HSV"), ("HSV", "RGB")])
def test_hsv_is_exact_for_one_in_seven_of_all_colours(mode, target):
    colours = np.arange(0, 1 << 24, 7)[: 1548**2].reshape(1548, 1548)
    node = nodes.Node.of_planes(mode, np.stack([colours >> 16, colours >> 8, colours]).astype(np.uint8))
    theirs = checks.real_core(node, node.planes).convert(target)
    assert np.array_equal(steps.convert(node, target).render(), nodes.planes_of(checks.as_image(theirs)))


@stock_pillow
def test_a_step_that_differs_from_the_installed_pillow_is_left_to_it(photo, monkeypatch):
    def run():
        return np.asarray(Image.open(photo).resize((66, 20)))

    monkeypatch.setattr(steps, "_MAY_GO_DOWN_FIRST", not steps._MAY_GO_DOWN_FIRST)
    checks.is_exact.cache_clear()
    try:
        assert_same(run)
        assert "this Pillow's pixels differ" in fates(run)[0].text
    finally:
        checks.is_exact.cache_clear()


@pytest.mark.parametrize("truncated_images_load", [False, True])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_cut_off_file_raises_inside_the_try(photo, format, truncated_images_load, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", truncated_images_load)
    Image.open(photo).save(file := io.BytesIO(), format)

    def run():
        try:
            image = Image.open(io.BytesIO(file.getvalue()[:-300])).convert("RGB")
        except OSError as error:
            return str(error)
        return np.asarray(image.crop((0, 0, 8, 8)))

    assert_same(run)
    assert isinstance(deferred(run), np.ndarray if truncated_images_load else str)


def test_the_pixel_limit_is_pillows(photo, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(Image.DecompressionBombError):
        deferred(Image.open, photo)


def test_a_buffer_that_is_reused_after_loading_does_not_change_the_image(jpegs):
    def run():
        buffer, images = io.BytesIO(), []
        for path in jpegs.paths[:2]:
            buffer.seek(0)
            buffer.write(path.read_bytes())
            images.append(Image.open(buffer).convert("RGB"))
        return images

    assert_same(run)


def test_an_image_that_outlives_the_fetch_is_ordinary(photo):
    unread, cropped = deferred(lambda: (Image.open(photo), Image.open(photo).crop((3, 4, 50, 60))))
    assert (type(unread), type(cropped)) == (JpegImagePlugin.JpegImageFile, Image.Image)
    assert unread.tile and unread == Image.open(photo)
    assert cropped == Image.open(photo).crop((3, 4, 50, 60))


def test_a_pickled_image_does_not_name_pixelpipe(photo):
    data = deferred(lambda: pickle.dumps(Image.open(photo).resize((9, 9))))
    assert b"pixelpipe" not in data
    assert pickle.loads(data) == Image.open(photo).resize((9, 9))


def test_other_threads_may_use_a_deferred_image_and_open_plain_ones(photo):
    def run():
        image = Image.open(photo).resize((80, 80))
        with ThreadPoolExecutor(4) as pool:
            turned = list(pool.map(image.rotate, range(0, 80, 5)))
            return [*turned, pool.submit(lambda: frozen(Image.open(photo))).result()]

    assert_same(run)


@stock_pillow
def test_an_image_that_is_used_again_and_again_is_computed_at_most_twice(photo, monkeypatch):
    warps, render = [], _core.render

    def counting(tasks, bypass):
        warps.extend(step for task in tasks for step in task[2] if step[0] == "pillow_warp" and step[2][0] == 77)
        return render(tasks, bypass)

    def tiles():
        turned = Image.open(photo).resize((77, 77)).rotate(10)
        return [np.asarray(turned.crop((left, 0, left + 8, 8))) for left in range(20)]

    monkeypatch.setattr(_core, "render", counting)
    assert_same(tiles)
    assert len(warps) == 2
