import numpy as np
import pytest
from PIL import Image

from benchmarks.patterns import Photos


@pytest.fixture(scope="session")
def jpegs(tmp_path_factory):
    """Twelve textured photos in two classes: one is grey, one progressive, and one on its side."""
    folder, rng = tmp_path_factory.mktemp("jpegs"), np.random.default_rng(0)
    sideways = Image.Exif()
    sideways[0x0112] = 6
    for number in range(12):
        noise = Image.fromarray(rng.integers(0, 256, (20, 20, 3), np.uint8))
        image = noise.resize(tuple(rng.integers(70, 200, 2)), Image.Resampling.BICUBIC)
        options = {3: {"progressive": True}, 4: {"exif": sideways.tobytes()}}.get(number, {})
        (folder / f"class{number % 2}").mkdir(exist_ok=True)
        image.convert("L" if number == 2 else "RGB").save(folder / f"class{number % 2}/{number}.jpg", **options)
    return Photos(folder, tmp_path_factory.mktemp("derived"), side=42)


@pytest.fixture
def photo(jpegs):
    return jpegs.paths[0]
