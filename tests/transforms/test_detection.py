"""The transforms for detection, poses and buckets, and the faults that a transform must not hide."""

import numpy as np
import pytest
import torch

from pixelpipe import transforms as T
from pixelpipe.transforms.fused import fusion
from pixelpipe.transforms.fused.fusion import FusedTransform
from tests.transforms.cases import FLIP, annotated, assert_same, over, run_fused, textured
from tests.transforms.test_kinds import MIRROR, both_ways, eagerly, every_way

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")


@both_ways
@pytest.mark.parametrize(("center", "top"), [(True, 8), (False, 0)])
def test_a_letterbox_keeps_the_shape_and_fills_the_rest(run, center, top):
    sample = {"image": textured(30, 60), "boxes": torch.tensor([[0.0, 0, 60, 30]])}
    (result,) = run(T.Letterbox((36, 40), 114, "nearest", center=center), [sample], [0])
    expected = torch.full((3, 36, 40), 114, dtype=torch.uint8)
    expected[:, top : top + 20] = T.Resize((20, 40), "nearest")(sample["image"])
    assert_same(result, {"image": expected, "boxes": torch.tensor([[0.0, top, 40, top + 20]])})


@pytest.mark.parametrize(
    ("pad", "size"), [(T.PadTo(16), (17, 16)), (T.PadTo(multiple=8), (24, 16)), (T.PadTo((9, 17), 8), (24, 24))]
)
def test_padding_to_a_size_never_crops(pad, size):
    result = pad(textured())
    assert (result.shape[1:], result.sum()) == (size, textured().sum())
    assert_same(result[:, :17, :11], textured())


def test_quarter_turns_are_exact_and_equally_likely():
    turned = [torch.rot90(textured(), turns, (1, 2)).tolist() for turns in range(4)]
    results = run_fused(T.RandomRotate90(), [{"image": textured()}] * 400, range(400))
    counts = np.bincount([turned.index(result["image"].tolist()) for result in results])
    assert counts.min() > 75


def test_each_image_gets_the_bucket_that_is_nearest_in_shape():
    crop = T.BucketCrop([(16, 16), (8, 32), (24, 12), (32, 32), (16, 20)])
    sizes = np.array([*np.random.default_rng(0).integers(1, 90, (60, 2)), (20, 40), (10, 10)])
    distances = np.abs(np.log(sizes[:, :1] / sizes[:, 1:] * [width / height for height, width in crop.sizes]))
    buckets = crop.buckets(sizes)
    np.testing.assert_allclose(distances[np.arange(len(sizes)), buckets], distances.min(1), atol=1e-12)
    samples = [{"image": torch.full((3, *size), 9, dtype=torch.uint8)} for size in sizes]
    for run in (eagerly, run_fused):
        for result, bucket in zip(run(crop, samples, range(len(sizes))), buckets, strict=True):
            assert (list(result["image"].shape[1:]), result["image"].min()) == (crop.sizes[bucket], 9)


@every_way
def test_a_flip_exchanges_paired_joints(run):
    joints = torch.tensor([[[5.0, 1, 2], [2, 3, 1], [7, 4, 2]]])
    (result,) = run(
        T.RandomHorizontalFlip(1, keypoint_pairs=[(1, 2)]), [{"image": textured(), "keypoints": joints}], [0]
    )
    assert result["keypoints"].tolist() == [[[5, 1, 2], [3, 4, 2], [8, 3, 1]]]


@both_ways
def test_a_pair_of_joints_that_are_not_there_is_refused(run):
    with pytest.raises(ValueError, match="names joint 2"):
        run(T.RandomHorizontalFlip(1, [(1, 2)]), [annotated()], [0])
    with pytest.raises(ValueError, match="only one pair"):
        T.RandomHorizontalFlip(1, [(1, 2), (2, 3)])


@every_way
def test_visibility_is_what_all_the_crops_have_left_of_a_box(run):
    boxes = torch.tensor([[10.0, 10, 30, 30], [0, 10, 20, 30], [0, 0, 20, 20]])  # all, a half and a quarter are left
    sample = {"image": textured(40, 40), "boxes": boxes, "labels": torch.arange(3)}
    steps = [T.CenterCrop((40, 20)), T.Resize((80, 40)), T.GaussianNoise(), T.CenterCrop(40)]
    for least, labels in [(0.25, [0, 1, 2]), (0.3, [0, 1]), (0.6, [0])]:
        (result,) = run(T.Compose([*steps, T.SanitizeBoundingBoxes(min_visibility=least)]), [sample], [0])
        assert (result.keys(), result["labels"].tolist()) == (sample.keys(), labels)


@both_ways
def test_a_box_that_overhangs_is_cut_and_kept(run):
    sample = {"image": textured(), "boxes": torch.tensor([[-1.0, 2, 12, 9], [11, 0, 20, 9]]), "labels": torch.arange(2)}
    (result,) = run(T.SanitizeBoundingBoxes(), [sample], [0])
    assert (result["boxes"].tolist(), result["labels"].tolist()) == ([[0, 2, 11, 9]], [0])


@both_ways
def test_unlabelled_joints_do_not_cost_a_person(run):
    middle, lost = [20.0, 20, 2], [39.0, 39, 2]
    joints = torch.tensor([[middle, [0, 0, 0]], [middle, [39, 39, 0]], [middle, lost]])
    transform = T.Compose([MIRROR, T.RandomRotation((30, 30)), T.SanitizeKeyPoints()])
    (result,) = run(transform, [{"image": textured(40, 40), "keypoints": joints, "labels": torch.arange(3)}], [0])
    assert result["labels"].tolist() == [0, 1]
    assert not result["keypoints"][:, 1].any()


@over(lambda case: case.annotations and case.takes == "image" and not isinstance(case.transform, T.ElasticTransform))
def test_to_original_takes_each_pixel_back_to_where_it_came_from(case):
    y, x = torch.meshgrid(torch.arange(45), torch.arange(61), indexing="ij")
    sample = {"image": textured(45, 61), "segmentation": torch.stack([x, y]) + 1}
    plan = FusedTransform(case.transform, record=True)
    for key, result in enumerate(run_fused(plan, [sample] * 4, range(4))):
        eager = plan.run_eagerly(sample, key)
        assert_same([eager["to_original"], eager["original_size"]], [result["to_original"], torch.tensor([45, 61])])
        assert result["original_size"].tolist() == [45, 61]
        rows, columns = result["segmentation"][0].nonzero().unbind(1)
        back = result["to_original"] @ torch.stack([columns + 0.5, rows + 0.5, torch.ones(len(rows))])
        back, found = back[:2] / back[2], result["segmentation"][:, rows, columns] - 0.5
        inside = (back > 0).all(0) & (back[0] < 61) & (back[1] < 45)  # a mirrored margin shows other pixels
        stride = result["to_original"][:2, :2].abs().max()
        assert (back - found)[:, inside].abs().max() <= 0.51 + stride / 2


def test_what_no_matrix_describes_cannot_be_recorded():
    for transform in (T.ElasticTransform(), T.FiveCrop(5), torch.clone):
        with pytest.raises(ValueError, match=r"record=True|to_original"):
            FusedTransform(transform, record=True).run_eagerly({"image": textured()}, 0)


def shift(sample, generator):
    step = int(torch.randint(1, 9, (), generator=generator))
    boxes = sample["boxes"] + torch.tensor([step, 0, step, 0])
    return {"image": sample["image"].roll(step, -1), "boxes": boxes.tolist(), "step": step}


def test_a_sample_lambda_is_keyed_and_leaves_the_steps_before_it_fused():
    transform = T.Compose([T.RandomCrop(40), T.RandomApply([T.SampleLambda(shift)], 0.7), FLIP])
    samples = [{name: annotated()[name] for name in ("image", "boxes")}] * 20
    results = run_fused(transform, samples, range(20))
    assert_same(results, eagerly(transform, samples, range(20)))
    assert len({result.get("step") for result in results}) > 4
    assert (FusedTransform(transform).fused_names, fusion.is_keyed(transform)) == (["RandomCrop"], True)
    with pytest.raises(TypeError, match="must return the sample"):
        T.SampleLambda(lambda sample, generator: sample["image"])(samples[0])


class Counting(T.RandomCrop):
    def forward_sample(self, sample, seed):
        result = super().forward_sample(sample, seed)
        return {**result, "image": result["image"] // 2, "counted": True}


@both_ways
def test_a_subclass_keeps_its_own_forward_sample(run):
    sample = {"image": textured(), "mask": textured()[0]}
    (result,) = run(T.Compose([Counting(5)], {"mask": "segmentation"}), [sample], [3])
    (plain,) = eagerly(T.Compose([T.RandomCrop(5)], {"mask": "segmentation"}), [sample], [3])
    assert_same(result, {"image": plain["image"] // 2, "mask": plain["mask"], "counted": True})
    assert Counting(5)(torch.full((3, 9, 9), 8)).unique() == 4


def test_a_hook_of_torchvisions_that_would_be_skipped_is_refused():
    class Darker(T.Resize):
        def transform(self, inpt, params):
            return inpt // 2

    with pytest.raises(TypeError, match=r"Darker defines transform\(\).*forward_sample"):
        Darker(5)


@both_ways
@pytest.mark.parametrize(
    "transform",
    [T.Pad(2, 1000), T.Pad(2, -1), T.RandomRotation(9, fill=300), T.Letterbox(20, {"segmentation": -1})],
    ids=repr,
)
def test_a_fill_that_the_type_cannot_hold_is_refused(run, transform):
    with pytest.raises(ValueError, match=r"fill is .* holds 0\.0 to 255\.0"):
        run(transform, [{"image": textured(), "segmentation": textured()[0]}], [0])


def test_what_is_fused_depends_on_the_images_channels():
    transform = T.Compose([FLIP, T.RandomApply([T.Grayscale(3)]), T.RGB()])
    samples = [{"image": textured(channels=1 + seed % 2 * 2, seed=seed)} for seed in range(12)]
    assert_same(run_fused(transform, samples, range(12)), eagerly(transform, samples, range(12)))


@both_ways
@pytest.mark.parametrize(
    "transform", [T.Resize(10**6), T.Pad(10**5), T.CenterCrop(10**5), T.Letterbox(30_000)], ids=repr
)
def test_an_image_of_absurd_size_is_refused_before_it_is_made(run, transform):
    with pytest.raises(ValueError, match="over the limit of 268435456"):
        run(transform, [{"image": textured()}], [0])
