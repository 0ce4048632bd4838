import io

import numpy as np
import pytest
from PIL import Image

from tests.image.support import encoded, exif_of, gap, irregular, run, textured, to_planes


def waves(height, width):
    """Smooth enough to survive shrinking, and steep enough to show a shift of a pixel."""
    y, x = np.mgrid[:height, :width]
    return (128 + 55 * np.sin(x / 15) + 55 * np.sin(y / 17)).astype(np.uint8)[None].repeat(3, 0)


def resize_to(height, width):
    return lambda program: program.resize(height, width, "bilinear", True)


@pytest.mark.parametrize("shrink", [2, 4, 8])
@pytest.mark.parametrize("options", [{"subsampling": 0}, {"subsampling": 2}, {"progressive": True}, None])
def test_a_draft_is_pillows_but_for_rounding(shrink, options):
    data = encoded(textured(192, 256), **options) if options else irregular(encoded(textured(192, 256)))
    image = Image.open(io.BytesIO(data))
    image.draft(None, (256 // shrink, 192 // shrink))
    drafted = run(data, resize_to(image.height, image.width), draft=True, native=bool(options))
    assert gap(drafted, to_planes(image)).mean() < 0.5  # natively, blocks are averaged after the transform, not in it


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("size", [150, 70, 40])
def test_a_draft_shows_the_same_part_of_the_picture(orientation, native, size):
    data = encoded(waves(403, 437), quality=98, exif=exif_of(orientation))
    data = data if native else irregular(data)

    def build(program):
        program.hflip()
        program.crop(13, 27, 371, 349)
        program.vflip()
        program.crop(5, 3, 333, 341)
        program.resize(size, size + 1, "bilinear", True)
        program.crop(2, 3, size - 4, size - 5)

    shift = gap(run(data, build, draft=True), run(data, build))
    assert shift.any()
    assert shift.mean() < 1.2  # a shift of one full-size pixel gives about 2.2


@pytest.mark.parametrize(
    "build",
    [
        lambda program: None,
        resize_to(101, 30),
        lambda program: program.resize(20, 20, "nearest", False),
        lambda program: (program.crop(0, 0, 39, 39), program.resize(20, 20, "bilinear", True)),
        lambda program: (program.crop(-1, 0, 200, 200), program.resize(20, 20, "bilinear", True)),
        lambda program: (program.equalize(), program.resize(20, 20, "bilinear", True)),
    ],
)
def test_draft_changes_nothing_unless_a_resize_leaves_room(build):
    data = encoded(textured(200, 200))
    assert not gap(run(data, build, draft=True), run(data, build)).any()


def test_draft_changes_nothing_for_other_formats():
    data = encoded(textured(200, 200), "PNG")
    assert not gap(run(data, resize_to(20, 20), draft=True), run(data, resize_to(20, 20))).any()
