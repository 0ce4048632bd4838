"""Every kind of field follows its image alike: eagerly, scripted and fused."""

import io

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors

from pixelpipe import transforms as T
from pixelpipe.chunks.lazy import UnreadFile
from pixelpipe.image.decoder import ImageDecoder
from tests.transforms.cases import FLIP, annotated, assert_same, gap, over, pil, run_fused, textured

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")

MIRROR = T.RandomHorizontalFlip(1)
KINDS = {
    "twin": "image",
    "depth": "map",
    "classes": "segmentation",
    "faces": "boxes",
    "parts": "masks",
    "ids": "object",
}
IN_STEP = [T.RandomCrop(21, padding=5, padding_mode=mode) for mode in ("constant", "edge", "symmetric")] + [
    T.Compose([T.RandomRotate90(), FLIP, T.PadTo(multiple=16), T.RandomErasing(1)]),
    T.RandomZoomOut(p=1),
]


def eagerly(transform, samples, keys):
    return [transform.forward_sample(sample, key) for sample, key in zip(samples, keys, strict=True)]


def scripted(transform, samples, keys):
    with torch.jit.optimized_execution(False):
        return eagerly(torch.jit.script(transform), samples, keys)


both_ways = pytest.mark.parametrize("run", [eagerly, run_fused])
every_way = pytest.mark.parametrize("run", [eagerly, scripted, run_fused])


def enlarged(image, scale=4):
    return image.repeat_interleave(scale, -1).repeat_interleave(scale, -2)


def with_twins(sample):
    twins = {"twin": "image", "classes": "segmentation", "faces": "boxes", "parts": "masks", "ids": "labels"}
    return {**sample, **{twin: sample[name] for twin, name in twins.items()}, "depth": sample["image"][0].float()}


@over(lambda case: case.annotations and case.takes == "image" and case.scripts)
def test_a_declared_field_moves_as_the_one_of_that_name_does(case):
    transform, keys = T.Compose([case.transform], declare=KINDS), list(range(6))
    samples = [with_twins(case.sample(seed=key, objects=key % 4)) for key in keys]
    for fused, eager in zip(run_fused(transform, samples, keys), eagerly(transform, samples, keys), strict=True):
        for result in (fused, eager):
            for name in KINDS.keys() - {"depth"}:
                assert_same(result[name], with_twins(result)[name])
        assert eager["depth"].shape == eager["image"].shape[-2:]
        torch.testing.assert_close(fused["depth"], eager["depth"], rtol=0, atol=0.01)


def test_declared_fields_move_when_scripted_and_inside_other_containers():
    inner = T.Compose([T.RandomResizedCrop(20), T.SanitizeBoundingBoxes(min_visibility=0.5)], declare=KINDS)
    transform, samples = T.RandomApply([inner], 1), [with_twins(annotated(seed=seed)) for seed in range(4)]
    expected = eagerly(transform, samples, range(4))
    assert {result["twin"].shape for result in expected} == {(3, 20, 20)}
    assert_same(scripted(transform, samples, range(4)), expected)


@both_ways
@pytest.mark.parametrize("geometry", IN_STEP)
def test_a_larger_image_stays_aligned_to_the_pixel(run, geometry):
    images = [textured(30 + seed, 25, seed=seed) for seed in range(8)]
    samples = [{"image": image, "high": enlarged(image, 1 + seed % 4)} for seed, image in enumerate(images)]
    for seed, result in enumerate(run(T.Compose([geometry], declare={"high": "image"}), samples, range(8))):
        assert_same(result["high"], enlarged(result["image"], 1 + seed % 4))


@both_ways
def test_a_larger_image_is_reflected_and_turned_in_step(run):
    transform = T.Compose([T.Pad(30, padding_mode="reflect"), T.RandomAffine((90, 90), (0.2, 0.2))], {"high": "image"})
    (result,) = run(transform, [{"image": textured(16, 12), "high": enlarged(textured(16, 12))}], [3])
    assert_same(result["high"], enlarged(result["image"]))


@both_ways
def test_a_map_is_interpolated_but_never_recoloured_or_converted(run):
    steps = [T.RandomResizedCrop(24), T.RandomRotation(30, "bicubic", fill=None), T.RandomInvert(1), T.ToTensor()]
    plane = textured(40, 50, 1)
    maps = {"floats": plane.float().expand(7, -1, -1), "deep": (plane.int() * 200).to(torch.uint16), "bytes": plane}
    (result,) = run(T.Compose(steps, dict.fromkeys(maps, "map")), [{"image": plane, **maps}], [1])
    assert [(result[name].dtype, len(result[name])) for name in maps] == [(m.dtype, len(m)) for m in maps.values()]
    assert gap(255 - result["bytes"], (result["image"] * 255).round().byte()).max() == 0
    assert (result["floats"][6].clamp(0, 255) - result["bytes"]).abs().max() < 2
    assert (result["floats"][6].clamp(min=0) * 200 - result["deep"].float()).abs().max() < 2


@both_ways
@pytest.mark.parametrize(
    ("kind", "shape"), [("segmentation", (34, 22)), ("masks", (2, 11, 17)), ("image", (3, 34, 33)), ("map", (1, 8, 5))]
)
def test_a_field_of_another_size_is_refused(run, kind, shape):
    sample = {"image": textured(), "other": torch.zeros(shape, dtype=torch.uint8)}
    with pytest.raises(ValueError, match=rf"other has shape \[{shape[0]}, .*\[17, 11\]"):
        run(T.Compose([T.Resize((9, 9))], {"other": kind}), [sample], [0])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("fill", [255, -1])
def test_a_segmentation_file_is_moved_as_its_array_is(dtype, fill):
    classes, file = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (40, 50), dtype), io.BytesIO()
    Image.fromarray(classes).save(file, "PNG")
    wider = [T.ToDtype({"segmentation": torch.int64})]
    moves = [T.RandomResizedCrop(30), T.RandomRotation(40, fill={"segmentation": fill})]
    transform = T.Compose(wider + moves if (dtype, fill) == (np.uint8, -1) else moves + wider)
    sample = {"image": textured(40, 50), "segmentation": torch.from_numpy(classes.astype(np.int32))}
    unread = UnreadFile(file.getvalue(), "img", ImageDecoder(), "segmentation")
    results = run_fused(transform, [{**sample, "segmentation": unread}] * 3, range(3))
    for result, expected in zip(results, eagerly(transform, [sample] * 3, range(3)), strict=True):
        assert_same(result["segmentation"], expected["segmentation"])
        assert fill in result["segmentation"]


def typed_fields():
    sample = annotated()
    boxes = tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=(45, 61))
    masks, classes = tv_tensors.Mask(sample["masks"]), tv_tensors.Mask(sample["segmentation"])
    return sample, tv_tensors.Image(sample["image"]), boxes, masks, classes


CUT = T.Compose([T.CenterCrop((45, 14)), MIRROR, T.SanitizeBoundingBoxes(8)])


@both_ways
def test_tv_tensors_declare_themselves_under_any_name(run):
    sample, image, boxes, masks, classes = typed_fields()
    typed = {"mask": classes, "img": image, "b": boxes, "m": masks, "twin": image, "labels": sample["labels"]}
    expected, (result,) = CUT(sample), run(CUT, [typed], [0])
    assert 0 < len(expected["boxes"]) < 3
    for name, usual in {"mask": "segmentation", "img": "image", "b": "boxes", "m": "masks", "twin": "image"}.items():
        assert type(result[name]) is type(typed[name])
        assert torch.equal(result[name], expected[usual])
    assert (result["b"].canvas_size, result["labels"].tolist()) == ((45, 14), expected["labels"].tolist())
    assert {type(value) for value in run(T.Compose([CUT, T.ToPureTensor()]), [typed], [0])[0].values()} == {
        torch.Tensor
    }


def test_tv_tensors_declare_themselves_in_any_position():
    sample, image, boxes, masks, classes = typed_fields()
    expected = CUT(sample)
    calls = [
        ((image, image), ["image", "image"]),
        ((sample["image"], classes, boxes), ["image", "segmentation", "boxes"]),
        (
            (boxes, masks, sample["image"], sample["labels"], classes),
            ["boxes", "masks", "image", "labels", "segmentation"],
        ),
        ((classes, classes), ["segmentation", "segmentation"]),
    ]
    for arguments, names in calls:
        assert [value.tolist() for value in CUT(*arguments)] == [expected[name].tolist() for name in names]
    assert torch.equal(CUT(boxes), expected["boxes"])
    assert CUT(pil(image), pil(image)) == (pil(expected["image"]),) * 2


@both_ways
def test_tv_tensors_may_be_nested(run):
    sample, image, boxes, masks, _ = typed_fields()
    nested = {"image": image, "target": {"boxes": boxes, "labels": sample["labels"], "more": [masks], "id": 7}}
    expected, target = CUT(sample), run(CUT, [nested], [0])[0]["target"]
    assert (target["labels"].tolist(), target["id"]) == (expected["labels"].tolist(), 7)
    assert torch.equal(target["boxes"], expected["boxes"])
    assert torch.equal(target["more"][0], expected["masks"])


@pytest.mark.parametrize("stray", [torch.zeros(17, 11), np.zeros((17, 11, 3)), Image.new("L", (11, 17))], ids=type)
def test_an_undeclared_field_of_the_images_size_is_refused(stray):
    sample, flip = {"image": textured(), "mask": stray, "embedding": torch.zeros(11, 17)}, T.RandomHorizontalFlip(1)
    with pytest.raises(ValueError, match=r"'mask' has the image's height and width.*declare"):
        flip(sample)
    assert T.RandomInvert(1)(sample)["mask"] is T.Compose([flip], declare={"mask": "value"})(sample)["mask"] is stray


def test_a_plain_second_tensor_is_refused_too():
    with pytest.raises(ValueError, match="tv_tensors"):
        T.CenterCrop(5)(textured(), textured())


@both_ways
@pytest.mark.parametrize("scalar", [7, torch.tensor(7), np.int64(7), "seven"], ids=type)
def test_a_scalar_is_never_per_object(run, scalar):
    (result,) = run(CUT, [{**annotated(), "labels": scalar}], [0])
    assert result["labels"] == scalar


def test_a_wrong_declaration_names_the_kinds():
    with pytest.raises(ValueError, match="Did you mean 'segmentation'"):
        T.Compose([FLIP], declare={"mask": "segmentations"})


@every_way
def test_each_view_moves_its_own_annotations(run):
    views = T.Views(whole=MIRROR, part=CUT)
    (result,) = run(T.Compose([T.Pad(0), views]), [{**annotated(), "label": torch.tensor(4)}], [0])
    expected = {"label": torch.tensor(4)}
    for view, transform in zip(views.names, views.transforms, strict=True):
        expected |= {view if n == "image" else f"{n}_{view}": value for n, value in transform(annotated()).items()}
    assert_same(result, expected)


def test_a_view_that_is_not_fused_moves_them_too():
    late = T.Compose([T.CenterCrop(25), T.GaussianNoise(sigma=0), T.SanitizeBoundingBoxes(min_visibility=0.5)])
    views = T.Views(early=CUT, late=late)
    assert_same(run_fused(views, [annotated()], [0]), eagerly(views, [annotated()], [0]))
