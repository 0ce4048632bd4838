"""PIXELPIPE_CPU, and that every level of instructions gives the same bytes."""

import os
import subprocess
import sys

import pytest
import torch
from PIL import Image, ImageEnhance, ImageFilter
from torchvision import transforms as stock

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.image import _core
from tests.deferred.compare import assert_same, frozen
from tests.image.support import encoded, textured

LEVELS = ["plain", "vector", "avx2", "avx512"]
BILINEAR, BICUBIC = T.InterpolationMode.BILINEAR, T.InterpolationMode.BICUBIC
NORMALIZE = T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
FLOATS = [T.ToDtype(torch.float32, scale=True), NORMALIZE]
RECIPES = {
    "training": [T.RandomResizedCrop(80), T.RandomHorizontalFlip(), *FLOATS],
    "evaluation": [T.Resize(83, BICUBIC), T.CenterCrop(75), *FLOATS],
    "thumbnails": [T.Resize((19, 23)), T.ToDtype(torch.float16, scale=True), NORMALIZE],
    "colour": [T.RandomCrop((61, 67)), T.ColorJitter(0.8, 0.8, 0.8, 0.2), T.RandomGrayscale(0.2)],
    "blur": [T.RandomCrop((61, 67)), T.GaussianBlur(23, (0.1, 4.0)), T.RandomAdjustSharpness(1.7)],
    "warps": [
        T.RandomAffine(30, (0.1, 0.1), (0.7, 1.4), interpolation=BILINEAR, fill=114),
        T.RandomPerspective(),
        T.RandomRotation(40),
        T.CenterCrop((61, 67)),
    ],
    "policies": [T.RandomResizedCrop(57), T.RandAugment(4, interpolation=BICUBIC), *FLOATS, T.RandomErasing(1)],
}


@pytest.fixture(autouse=True)
def _restore_level():
    before = _core.cpu_level()
    yield
    _core.set_cpu_level(before)


def level_for(name):
    _core.set_cpu_level(name)
    return _core.cpu_level()


def each_level():
    """Selects each level that this CPU has, from the lowest."""
    return (level for level in LEVELS if level_for(level) == level)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("levels")
    options = [{"subsampling": 0, "quality": 97}, {"subsampling": 1}, {"quality": 20}, {"progressive": True}]
    for number, (height, width) in enumerate([(71, 93), (157, 131), (203, 317)]):
        for kind, chosen in enumerate(options):
            (folder / f"{number}-{kind}.jpg").write_bytes(encoded(textured(height, width, seed=kind), **chosen))
        (folder / f"{number}-grey.jpg").write_bytes(encoded(textured(height, width, 1)))
        (folder / f"{number}.png").write_bytes(encoded(textured(height, width), "PNG"))
    return folder


@pytest.mark.parametrize(("recipe", "draft"), [*((recipe, False) for recipe in RECIPES), ("thumbnails", True)])
def test_every_level_gives_the_same_batches(files, recipe, draft):
    pipe = pp.folder(files, labels=False, draft=draft).transform(T.Compose(RECIPES[recipe]))
    assert "not fused" not in pp.Loader(pipe, 9).explain()
    plain, *others = ([frozen(batch["image"]) for batch in pp.Loader(pipe, 9, seed=3)] for _ in each_level())
    assert len(plain) == 2 and all(other == plain for other in others)


def test_deferred_images_are_pillows_at_every_level(files):
    def load(path):
        image = Image.open(path).convert("RGB").resize((77, 59), Image.Resampling.BICUBIC)
        image = ImageEnhance.Color(image.rotate(17, Image.Resampling.BILINEAR)).enhance(1.4)
        image = stock.functional.adjust_hue(image, 0.1).filter(ImageFilter.GaussianBlur(1.3))
        return stock.Normalize(0.4, 0.3)(stock.ToTensor()(image))

    for _ in each_level():
        for path in files.glob("1*"):
            assert_same(load, path)


def test_a_level_is_an_upper_limit():
    best = LEVELS.index(level_for(""))
    assert [level_for(level) for level in LEVELS] == [LEVELS[min(place, best)] for place in range(4)]


@pytest.mark.parametrize(
    ("typed", "meant"), [("Plain", "plain"), (" vector\r\n", "vector"), ("AVX 2", "avx2"), ("AVX-512", ""), (" ", "")]
)
def test_case_and_spaces_do_not_matter(typed, meant):
    assert level_for(typed) == level_for(meant)


@pytest.mark.parametrize("word", ["avx", "sse4", "avx2,avx512", "-", "0", "ａｖｘ２" * 9])
def test_an_unknown_word_is_refused_with_the_choices(word):
    with pytest.raises(ValueError, match=r"PIXELPIPE_CPU='.+' is not known: use plain, vector, avx2 or avx512"):
        _core.set_cpu_level(word)


def test_the_variable_is_read_when_the_core_is_imported():
    # The bare package keeps torch, which takes seconds, from being imported.
    program = f"""
import sys, types
sys.modules["pixelpipe"] = types.ModuleType("pixelpipe")
sys.modules["pixelpipe"].__path__ = {list(pp.__path__)!r}
import pixelpipe.image
print("imported", pixelpipe.image._core.cpu_level())
"""

    def run(value):
        environment = os.environ | {"PIXELPIPE_CPU": value}
        return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)

    assert run("PLAIN").stdout == "imported plain\n"
    assert run("").stdout == f"imported {level_for('')}\n"
    assert "ValueError: PIXELPIPE_CPU='fast' is not known" in run("fast").stderr
