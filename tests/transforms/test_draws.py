"""Keys and draws. Checkpoints depend on them, so a change to the pinned values breaks users' resumed runs."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

from pixelpipe import transforms as T
from pixelpipe.order.keys import fold, unit
from pixelpipe.transforms import columns, draws
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.fused.canvas import BatchCanvas
from pixelpipe.transforms.fused.fusion import FusedTransform
from pixelpipe.transforms.fused.rasters import one_image
from tests.transforms.cases import CASES, FLOAT, annotated, assert_same, textured

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")

KEYS = np.array([0, 1, -1, 2**63 - 1, -(2**63), 0x123456789ABCDEF])


def test_every_form_of_a_draw_has_the_same_bits():
    expected = unit(fold(KEYS, np.arange(3, 8)[:, None]))
    assert np.array_equal(draws.block(KEYS, 3, 5), expected)
    assert np.array_equal(torch.jit.script(draws.block)(torch.from_numpy(KEYS), 3, 5), expected)
    assert np.array_equal(draws.uniform_field(int(KEYS[3]), 8, torch.device("cpu"))[3:], expected[:, 3])


def test_scripted_columns_keep_every_bit_of_a_float():
    assert torch.jit.script(columns.column)(0.8).item() == 0.8
    assert torch.jit.script(columns.lookup)([0.1, 0.8], torch.ones(1)).tolist() == [0.8]


def test_a_child_gets_the_key_of_its_place():
    crop, sample = T.RandomCrop(9), annotated()
    nested = T.Compose([T.Identity(), T.Compose([T.Identity(), T.Identity(), crop])])
    assert_same(nested.forward_sample(sample, 7), crop.forward_sample(sample, int(fold(fold(7, 1), 2)[0])))


def test_an_unsigned_seed_is_the_key_with_the_same_bits():
    crop, sample = T.RandomCrop(9), annotated()
    assert_same(crop.forward_sample(sample, 2**64 - 5), crop.forward_sample(sample, -5))


def test_crops_do_not_depend_on_the_size_of_the_batch():
    plan, keys = FusedTransform(T.RandomResizedCrop(8)).plan_for(one_image(3)), np.arange(600)

    def crops(count):
        canvas = BatchCanvas.blank(one_image(3), np.full(count, 90), np.full(count, 300))
        plan.draw(canvas, keys[:count])
        return np.array(canvas.program.steps[0][2])[:, :40]

    assert all(np.array_equal(crops(count), crops(40)) for count in (64, 130, 256, 600))


@pytest.mark.parametrize("alpha", [0.1, 1.0, 8.0])
def test_mixing_shares_follow_the_beta_distribution(alpha):
    shares = [min(draws.dirichlet(key, alpha, 2)) for key in range(1500)]
    assert stats.kstest(shares, lambda share: 2 * stats.beta.cdf(share, alpha, alpha)).pvalue > 1e-3


@pytest.mark.parametrize("count", [3, 12])
def test_ranks_sort_their_draws(count):
    drawn = draws.uniforms(np.arange(50), count, 2)
    assert np.array_equal(draws.ranks(np.arange(50), count, 2), stats.rankdata(drawn, axis=0) - 1)


def test_a_chance_compares_its_draw():
    keys = np.arange(200)
    assert np.array_equal(draws.chance(keys, 0.3, 4), draws.uniform(keys, 4) < 0.3)


@pytest.mark.parametrize(("scale", "ratio"), [([0.08, 1.0], [3 / 4, 4 / 3]), ([0.9, 1.0], [0.4, 2.5])])
def test_native_crops_are_the_scripted_ones(scale, ratio):
    """Thin and tiny images are among them, which no rectangle fits."""
    keys, (rows, columns) = np.arange(3000), np.random.default_rng(0).geometric(0.02, (2, 3000))
    sizes = torch.from_numpy(rows).double(), torch.from_numpy(columns).double()
    scripted = torch.jit.script(draws.crop)(torch.from_numpy(keys), scale, ratio, *sizes)
    assert np.array_equal(draws.crop(keys, scale, ratio, rows, columns), torch.stack(scripted))


def test_only_random_transforms_use_the_global_generator():
    image, state = textured(), torch.get_rng_state()
    T.Compose([T.Resize(9), T.ToTensor()])(image)
    assert torch.equal(torch.get_rng_state(), state)
    crop = T.RandomCrop(3)
    first = [crop(image) for _ in range(4)]
    torch.set_rng_state(state)
    assert_same([crop(image) for _ in range(4)], first)
    assert not torch.equal(first[0], first[1])


class Recorder:
    """Stands in for a canvas of 375×500, and writes down what a transform asks of it."""

    def __init__(self):
        self.calls = []
        self.annotations = self
        self.keypoints = []

    def size(self):
        return np.array([375]), np.array([500])

    def begin(self, mask):
        return bool(mask[0])

    def boxes_by_sample(self):
        return [np.array([[100.0], [80.0], [390.0], [300.0]])]

    def keep_by_sample(self, masks):
        self.keep(masks)

    def sanitize_boxes(self, size, *limits):
        self.__getattr__("sanitize_boxes")(*limits)

    def adjust(self, name, values):
        self.__getattr__(name)(*([values[:3]] if name in ("blur", "permute") else values))

    adjust_where = Canvas.adjust_where

    def __getattr__(self, name):
        answers = {"reject": None, "channels": 3, "white": 255.0, "check": None, "end": None}

        def record(*values):
            if name not in answers:
                numbers = [value for value in values if isinstance(value, (np.ndarray, list))]
                flat = [f"{number + 0:.5g}" for value in numbers for item in value for number in np.ravel(item)]
                self.calls.append(" ".join([name, *flat]))
            return answers.get(name)

        return record


def drawn(transform):
    """What the transform does for three keys."""
    recorder = Recorder()
    for key in (11, 12, 13):
        transform._run(recorder, np.array([key]))
        recorder.calls.append("|")
    return " ".join(recorder.calls)


def drawn_on_pixels(transform):
    """For transforms that need the pixels: a few values that their draws decide."""
    images = torch.stack([FLOAT(textured(seed=seed)) for seed in range(2)])
    sample = {"image": T.functional.to_dtype(images, torch.uint8, True) if isinstance(transform, T.JPEG) else images}
    results = [transform.forward_sample({**sample, "label": torch.arange(2)}, key) for key in (11, 12, 13)]
    return [float(result["image"][0, 0, 4:12, 3:8].double().mean()) for result in results]


PINNED = json.loads(Path(__file__).with_name("pinned_draws.json").read_text())
RANDOM = {
    f"{type(case.transform).__name__}({case.transform.extra_repr()})": case
    for case in CASES
    if case.random and not isinstance(case.transform, T.Views)
}


@pytest.mark.parametrize("name", RANDOM, ids=lambda name: name.partition("(")[0])
def test_draws_are_pinned(name):
    case = RANDOM[name]
    if case.fuses and not isinstance(case.transform, T.RandomPerspective):  # which was pinned before it was fused
        assert drawn(case.transform) == PINNED[name]
    else:
        assert drawn_on_pixels(case.transform) == pytest.approx(PINNED[name], rel=1e-4)
