"""Masks are drawn as pycocotools draws them, and planes of any type move as images do."""

import pickle

import numpy as np
import pytest
from pycocotools import mask as mask_tools

from pixelpipe.chunks.outline_masks import OutlineMasks
from pixelpipe.formats.outlines import Outlines, extent, outline_of
from pixelpipe.image.planes import PlaneBatch, Undrawn
from tests.image.support import Steps, run

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")


def undrawn(segmentations, height=40, width=60):
    return Undrawn(Outlines.of(list(map(outline_of, segmentations))), range(len(segmentations)), height, width)


def random_outline(rng, height, width):
    if rng.random() < 0.2:
        runs = mask_tools.encode(np.asfortranarray(rng.random((height, width)) < rng.random() ** 4, np.uint8))
        return {"size": runs["size"], "counts": runs["counts"].decode()}
    reach, step = rng.choice([0, 3, 200]), rng.choice([0.01, 0.1, 0.5, 1])
    points = [rng.uniform(-reach, [width + reach, height + reach], (rng.integers(3, 9), 2)) for _ in range(3)]
    return [(np.round(polygon / step) * step).ravel().tolist() for polygon in points[: rng.integers(1, 4)]]


def by_pycocotools(outline, height, width):
    is_runs = isinstance(outline, dict)
    return mask_tools.decode(outline if is_runs else mask_tools.merge(mask_tools.frPyObjects(outline, height, width)))


def moved(value, build, picks=None):
    batch = PlaneBatch([value])
    program = Steps(batch.heights, batch.widths, 1)
    build(program)
    count = value.shape[0] if picks is None else len(picks)
    out = np.full((count, program.heights[0], program.widths[0]), 77, batch.dtype)
    batch.run([(program, [out], [picks])])
    assert not batch.errors
    return out


def random_moves(rng, fill):
    def number(low, high):
        return int(rng.integers(low, high + 1))

    def step():
        matrix = rng.normal([1, 0, 0, 0, 1, 0, 0, 0], [0.3, 0.3, 5, 0.3, 0.3, 5, 0.003, 0.003])[: rng.choice([6, 8])]
        return [
            ("crop", number(-9, 12), number(-9, 12), number(1, 70), number(1, 90)),
            ("resize", number(1, 90), number(1, 150), ["nearest", "nearest-exact"][number(0, 1)]),
            (
                "pad",
                *(number(0, 30) for _ in range(4)),
                ["constant", "edge", "reflect", "symmetric"][number(0, 3)],
                [fill],
            ),
            ("affine", matrix, number(1, 60), number(1, 150), "nearest", [fill]),
            ("hflip",),
            ("vflip",),
            ("transpose",),
        ][number(0, 6)]

    chain = [step() for _ in range(number(1, 5))]
    return lambda program: [getattr(program, name)(*arguments) for name, *arguments in chain]


def test_outlines_have_the_pixels_that_pycocotools_gives():
    rng = np.random.default_rng(0)
    for height, width in rng.integers(1, 70, (300, 2)).tolist():
        outlines = [random_outline(rng, height, width) for _ in range(5)]
        expected = [by_pycocotools(outline, height, width) for outline in outlines]
        assert np.array_equal(undrawn(outlines, height, width).draw(), expected), outlines


def test_outlines_that_are_drawn_only_where_they_are_kept_give_the_same_pixels():
    rng = np.random.default_rng(1)
    for _ in range(400):
        masks, build = undrawn([random_outline(rng, 40, 60) for _ in range(4)]), random_moves(rng, 0)
        assert np.array_equal(moved(masks, build, [3, 0, 1]), run(masks.draw(), build)[[3, 0, 1]])


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "i8", "f4", "f8"])
def test_planes_of_any_type_move_as_an_image_does(dtype):
    rng = np.random.default_rng(2)
    for _ in range(150):
        planes, build = rng.integers(0, 256, (2, 31, 47), np.uint8), random_moves(rng, int(rng.choice([0, 255])))
        assert np.array_equal(moved(planes.astype(dtype), build), run(planes, build))


def test_a_polygon_that_reaches_far_away_costs_only_its_part_of_the_image():
    far = undrawn([[[0, 0, 999_999, 1] * 300], [[-900_000, 10, 900_000, 10, 900_000, 20, -900_000, 20]]]).draw()
    assert (far[0].sum(), far[1, 10:20].all(), far[1].sum()) == (0, True, 600)


def test_a_polygon_that_crosses_the_image_without_end_is_refused():
    with pytest.raises(ValueError, match="too often"):
        undrawn([[[0, 0, 4000, 9] * 5000]], 10, 4000).draw()


@pytest.mark.parametrize("counts", ["o" * 2_000_000 + "0", "0o", "0é", "0O"], ids=["long", "cut", "letter", "negative"])
def test_a_damaged_string_of_runs_is_refused(counts):
    runs = {"size": [40, 60], "counts": counts}
    with pytest.raises(ValueError, match="string is damaged"):
        undrawn([runs]).draw()
    assert extent(outline_of(runs)) is None


@pytest.mark.parametrize("outline", [{"size": [40, 60]}, {"counts": None}, {"counts": [-1, 2401]}, "square", 7])
def test_what_is_no_outline_is_refused(outline):
    with pytest.raises(ValueError, match=r"outline|run of -1|convert"):
        undrawn([outline]).draw()


def test_one_images_masks_pickle_without_the_rest():
    rng = np.random.default_rng(3)
    masks = undrawn([random_outline(rng, 40, 60) for _ in range(300)])._replace(objects=range(100, 110))
    data = pickle.dumps(OutlineMasks(masks))
    assert len(data) < len(pickle.dumps(masks)) / 8
    assert np.array_equal(pickle.loads(data).resolve(), masks.draw())
