"""What every public transform promises."""

import copy
import inspect
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image
from torch import nn

from pixelpipe import transforms as T
from pixelpipe.transforms.fused.fusion import FusedTransform
from tests.transforms.cases import CASES, FLOAT, assert_same, gap, over, pil, run_fused

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")

SEEDS = [0, 1, 2, 3, -7, 2**63 - 1, -(2**63), 123456789]
SHAPES = [(45, 61, 3), (17, 11, 3), (33, 20, 1)]


def tensors(sample):
    return {
        name: T.functional.to_image(value) if isinstance(value, Image.Image) else value
        for name, value in sample.items()
    }


def images(sample):
    return [name for name in ("image", "small", "large") if name in sample]


def test_every_public_transform_has_a_case():
    public = {kind for kind in map(vars(T).get, T.__all__) if inspect.isclass(kind) and issubclass(kind, nn.Module)}
    assert public == {type(case.transform) for case in CASES}


@pytest.mark.slow
@over(lambda case: case.scripts)
def test_eager_scripted_and_reloaded_agree(case):
    scripted = torch.jit.script(case.transform)
    reloaded = torch.jit.load(io.BytesIO(scripted.save_to_buffer()))
    for module in (scripted, reloaded):
        # The optimiser spends most of a second on each graph. test_scripting.py covers it on whole recipes.
        with torch.jit.optimized_execution(False):
            for index, seed in enumerate(SEEDS):
                sample = case.sample(*SHAPES[index % 3], seed=index, objects=index % 4)
                assert_same(module.forward_sample(sample, seed), case.transform.forward_sample(sample, seed))


@over(lambda case: case.scripts and case.takes != "batch")
def test_scripts_inside_a_sequential(case):
    chain, image = nn.Sequential(T.Identity(), case.transform), case.sample()["image"]
    expected = chain(image)
    torch.manual_seed(0)
    with torch.jit.optimized_execution(False):
        assert_same(torch.jit.script(chain)(image), expected)


@over(lambda case: not case.scripts)
def test_what_cannot_script_says_so(case):
    for module in (case.transform, T.Compose([case.transform]), nn.Sequential(case.transform)):
        with pytest.raises(RuntimeError, match=f"{type(case.transform).__name__} cannot be scripted, because"):
            torch.jit.script(module)


@over(lambda case: case.takes == "image")
@pytest.mark.parametrize("channels", [3, 1])
def test_pil_images_come_out_like_tensors(case, channels):
    converts = isinstance(case.transform, (T.ToDtype, T.ToImage, T.ToTensor))
    errors = []
    for seed in range(8):
        sample = case.sample(channels=channels, seed=seed)
        expected = case.transform.forward_sample(sample, seed)
        result = case.transform.forward_sample({**sample, "image": pil(sample["image"])}, seed)
        for name in images(expected):
            image = result.pop(name)
            assert isinstance(
                image[0] if isinstance(image, tuple) else image, torch.Tensor if converts else Image.Image
            )
            errors.append(gap(image, expected.pop(name)).mean())
        assert_same(result, expected)
    assert sum(errors) / len(errors) <= case.pil_error


@over(
    lambda case: case.takes == "image" and case.scripts and not isinstance(case.transform, (T.JPEG, T.RandomSolarize))
)
def test_floats_and_leading_dimensions_work(case):
    for seed in range(4):
        image = FLOAT(case.sample(seed=seed)["image"])
        alone = case.transform.forward_sample({"image": image}, seed)
        stacked = case.transform.forward_sample({"image": torch.stack([image, 1 - image])[:, None]}, seed)
        for name in images(alone):
            assert alone[name].dtype == torch.float32
            torch.testing.assert_close(stacked[name].select(-5, 0).select(-4, 0), alone[name])


@over(lambda case: case.scripts and case.takes != "bytes")
def test_results_stay_on_the_input_device(case):
    for seed in range(3):
        sample = {name: value.to("meta") for name, value in case.sample().items() if name in ("image", "label")}
        assert {value.device.type for value in case.transform.forward_sample(sample, seed).values()} == {"meta"}


@over()
def test_the_input_is_unchanged(case):
    sample = case.sample()
    before = copy.deepcopy(sample)
    for seed in SEEDS:
        case.transform.forward_sample(sample, seed)
    assert_same(sample, before)


@over()
def test_the_seed_alone_decides_the_result(case):
    sample, state = case.sample(), torch.get_rng_state()
    expected = [tensors(case.transform.forward_sample(sample, seed)) for seed in range(16)]
    twin = pickle.loads(pickle.dumps(case.transform))
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(lambda seed: tensors(twin.forward_sample(sample, seed)), range(16))), expected)
    assert torch.equal(torch.get_rng_state(), state)
    name = images(expected[0])[0]
    assert any(not torch.equal(result[name], expected[0][name]) for result in expected) == case.random


@over(lambda case: case.annotations)
def test_a_sample_without_objects_stays_whole(case):
    for seed in range(4):
        result = tensors(case.transform.forward_sample({**case.sample(objects=0), "__key__": "a"}, seed))
        size = result["image"].shape[-2:]
        assert (result["boxes"].shape, result["masks"].shape, result["segmentation"].shape) == (
            (0, 4),
            (0, *size),
            size,
        )
        assert (result["keypoints"].shape, result["labels"].shape, result["__key__"]) == ((0, 1, 3), (0,), "a")


@over(lambda case: case.annotations)
def test_boxes_and_keypoints_agree_with_painted_masks(case):
    for seed in range(8):
        result = tensors(case.transform.forward_sample(case.sample(seed=seed), seed))
        height, width = result["image"].shape[-2:]
        assert result["masks"].shape == (len(result["boxes"]), height, width)
        assert torch.equal(result["object_ids"], result["labels"] + 100)
        for box, mask, [[x, y, visible]] in zip(result["boxes"], result["masks"], result["keypoints"], strict=True):
            ys, xs = mask.nonzero().unbind(1)
            if visible:
                assert mask[int(y), int(x)]
            if len(ys):
                margin = torch.stack([xs.min(), ys.min(), -xs.max() - 1, -ys.max() - 1]) - box * torch.tensor(
                    [1, 1, -1, -1]
                )
                assert margin.min() > -1.5
                # Where the image's edge cuts a slanted object, its box is rightly larger than what is left of it.
                if min(box[0], box[1], width - box[2], height - box[3]) > 0:
                    assert margin.max() < 2


@over(
    lambda case: (
        (case.annotations and case.takes == "image" and not case.transform._is_random())
        or (hasattr(case.transform, "mask_fill") and case.annotations)
    )
)
def test_annotations_do_not_change_the_image(case):
    sample = case.sample()
    alone = case.transform.forward_sample({"image": sample["image"]}, 5)
    assert gap(case.transform.forward_sample(sample, 5)["image"], alone["image"]).max() == 0


@over(lambda case: not case.annotations and not isinstance(case.transform, T.Views))
def test_what_cannot_move_annotations_refuses_them(case):
    with pytest.raises(ValueError, match="cannot move the sample's boxes"):
        case.transform({**case.sample(), "boxes": torch.zeros(1, 4)})


@over(lambda case: case.takes == "image")
def test_fused_equals_unfused(case):
    assert (FusedTransform(case.transform).unfused_names == []) == case.fuses
    for channels in (3, 1):
        samples = [case.sample(45 - i, 30 + 2 * i, channels, seed=i, objects=i % 4) for i in range(24)]
        keys = [*SEEDS, *range(100, 116)]
        for sample, key, result in zip(samples, keys, run_fused(case.transform, samples, keys), strict=True):
            expected = case.transform.forward_sample(sample, key)
            for name in images(expected):
                error = gap(result.pop(name), expected.pop(name))
                assert error.max() <= 1 if case.one_step else error.mean() < 0.5
            assert_same(result, expected)


@over()
def test_repr_shows_the_arguments(case):
    text = repr(case.transform)
    hidden = {"transforms", "views", "lambd", "types", "labels_getter", "args", "kwargs", *case.transform._added}
    assert text.startswith(type(case.transform).__name__ + "(")
    assert [
        name for name in inspect.signature(type(case.transform)).parameters.keys() - hidden if f"{name}=" not in text
    ] == []


@pytest.mark.slow
@over(lambda case: case.scripts and not case.random and case.takes != "bytes")
def test_deterministic_transforms_compile_without_a_break(case):
    torch.compiler.reset()
    image = case.sample()["image"]
    assert_same(torch.compile(case.transform, fullgraph=True, backend="eager")(image), case.transform(image))
