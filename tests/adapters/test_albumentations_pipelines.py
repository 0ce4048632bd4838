"""Whole pipelines: objects, the library's own code between native steps, other kinds of input, and later changes."""

import io
import pickle
from itertools import islice
from typing import ClassVar

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from albumentations.pytorch import ToTensorV2
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.deploy import reading
from tests.adapters.albumentations_cases import (
    annotate,
    as_albumentations,
    assert_alike,
    build,
    composed,
    exactly,
    in_pipe,
)
from tests.image.support import encoded, textured

SAMPLE = annotate(textured(61, 97), 40)
IMAGE = {"image": SAMPLE["image"]}
TURN = build("Affine", {"rotate": 19.0, "scale": 1.3, "interpolation": cv2.INTER_NEAREST})
CUT = A.Crop(11, 7, 80, 50)


class Shift(A.DualTransform):
    """A transform of the user's, which cuts off some columns. It notes each image that it gets."""

    seen: ClassVar[list] = []

    def apply(self, image, **params):
        return image[:, 5:]

    def get_params_dependent_on_data(self, params, data):
        Shift.seen.append(data["image"].shape)
        return {}

    def apply_to_bboxes(self, bboxes, shape, **params):
        moved = bboxes.copy()
        moved[:, [0, 2]] = (bboxes[:, [0, 2]] * shape[1] - 5) / (shape[1] - 5)
        return moved

    def apply_to_keypoints(self, keypoints, **params):
        return keypoints - np.eye(keypoints.shape[1])[0] * 5


CHAINS = {
    "native": [A.HorizontalFlip(p=0), A.Resize(122, 194, interpolation=0), CUT, TURN, A.Pad(9), A.Transpose(p=1)],
    "with calls": [A.InvertImg(p=1), CUT, Shift(p=1), A.MedianBlur((3, 3), p=1), TURN, A.InvertImg(p=1), A.Pad(20)],
    "ends in a call": [CUT, A.Pad(20), A.HorizontalFlip(p=1), Shift(p=1)],
    "mirrors objects": [CUT, A.Pad(30, border_mode=cv2.BORDER_REFLECT_101), TURN],
    "warps twice": [
        build("Affine", {"scale": 1.7, "interpolation": 0}),
        build("Affine", {"scale": 0.6, "rotate": 9.0}),
    ],
    "nested": [
        A.Sequential([A.OneOf([TURN], p=1), A.Compose([CUT])], p=1),
        A.SomeOf([A.Resize(20, 30, interpolation=0)]),
    ],
}


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize(
    ("boxes", "points"),
    [
        ({}, {}),
        ({"min_area": 130.0}, {"remove_invisible": False}),
        ({"min_visibility": 0.6}, {"check_each_transform": False}),
        ({"min_visibility": 0.4, "check_each_transform": False}, {}),
        ({"min_width": 9, "min_height": 5, "max_accept_ratio": 2.5}, {}),
    ],
    ids=str,
)
def test_the_same_objects_are_kept(chain, boxes, points):
    for sample in (SAMPLE, {name: SAMPLE[name] for name in ("image", "boxes", "labels")}):
        pipeline = composed(CHAINS[chain], sample, boxes, points)
        theirs = as_albumentations(pipeline, sample)
        assert_alike(in_pipe(pipeline, sample)[0], theirs)
        assert_alike(T.Compose([pipeline])(sample), theirs)


def test_whole_boxes_that_are_right_at_a_limit():
    corners = np.random.default_rng(0).integers(0, 45, (300, 2))
    sample = IMAGE | {"boxes": torch.tensor(np.hstack([corners, corners + 10])).float(), "labels": torch.arange(300)}
    for steps in ([CUT], [A.HorizontalFlip(p=1), CUT], [A.NoOp(), A.Pad(3), CUT]):
        for rules in ({"min_area": 100}, {"min_visibility": 0.5}, {"min_width": 10}):
            pipeline = composed(steps, sample, rules)
            assert_alike(in_pipe(pipeline, sample)[0], as_albumentations(pipeline, sample))


def test_a_lost_keypoint_without_a_visibility_stays_lost():
    sample = SAMPLE | {"keypoints": SAMPLE["keypoints"][..., :2]}
    pipeline = composed([CUT, Shift(p=1), A.HorizontalFlip(p=1), A.InvertImg(p=1), A.Pad(4)], sample)
    ours = in_pipe(pipeline, sample)[0]
    assert_alike(ours, as_albumentations(pipeline, sample))
    assert (ours["keypoints"] == 0).all(2).any()


def test_a_pipeline_that_does_not_apply_drops_nothing():
    results = list(in_pipe(composed([A.NoOp()], SAMPLE, {"min_area": 1e9}, p=0.5), SAMPLE, 12))
    assert {len(result["boxes"]) for result in results} == {0, 40}


def mixed():
    blurs = A.OneOf([A.MedianBlur(), A.GaussianBlur(), Shift()], p=0.7)
    steps = [
        A.RandomCrop(50, 70),
        A.CLAHE(p=0.3),
        A.Rotate(),
        blurs,
        A.Equalize(p=0.2),
        A.D4(),
        A.GridDistortion(p=0.3),
    ]
    return A.Compose([*steps, A.Resize(24, 32), A.CoarseDropout(), A.Normalize(), ToTensorV2()])


@pytest.mark.parametrize(
    "chain",
    [
        lambda: mixed(),
        lambda: T.Compose([T.RandomHorizontalFlip(), mixed(), T.RandomErasing()]),
        lambda: T.Compose([A.Compose([Shift(), A.Rotate()]), T.RandomApply([A.CLAHE()]), mixed()]),
        lambda: T.Compose([mixed(), T.SanitizeBoundingBoxes(min_visibility=0.2)]),
        lambda: T.Views(one=mixed(), other=A.Compose([A.RandomResizedCrop((9, 9)), A.Rotate(border_mode=2)])),
    ],
)
def test_a_chunk_gives_what_each_sample_gives_alone(chain):
    samples = [annotate(textured(61, 97), seed % 4, seed) for seed in range(24)]
    with_pillow = [sample | {"image": Image.fromarray(sample["image"].permute(1, 2, 0).numpy())} for sample in samples]
    together, alone = (
        next(
            iter(
                pp.Loader(
                    pp.Pipe(data).transform(T.Compose([T.ToImage(), chain()])), 24, num_workers=0, collate_fn=list
                )
            )
        )
        for data in (samples, with_pillow)
    )
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=0)


def test_a_call_is_made_only_on_the_samples_that_draw_it(tmp_path):
    for number in range(40):
        (tmp_path / f"{number}.jpg").write_bytes(encoded(textured(40 + number, 50)))
    pipeline = A.Compose([A.CenterCrop(20, 30), Shift(p=0.25), A.PadIfNeeded(20, 30), A.Normalize()])
    pipe = pp.folder(tmp_path).transform(pipeline)
    Shift.seen.clear()
    assert "decode, CenterCrop, PadIfNeeded, Normalize\n" in pipe.explain() and "draw them: Shift" in pipe.explain()
    loader = pp.Loader(pipe, 40, num_workers=0)
    (batch,) = loader
    shifted = int((batch["image"][:, 0, :, 0].std(1) < 1e-6).sum())
    assert 3 < shifted < 18 and Shift.seen == [(20, 30, 3)] * shifted
    assert loader.stats()["slow_images"] == {"Shift runs Python code": shifted}


def test_a_bad_sample_between_native_steps_costs_no_other():
    def picky(image, **_):
        if image[0, 0, 0] % 3 == 0:
            raise ValueError("not this one")
        return image

    images = torch.arange(40, dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 3, 9, 9)
    images = [{"image": image[:, : 5 if row == 7 else 9]} for row, image in enumerate(images)]
    pipe = pp.Pipe(images).transform(A.Compose([A.HorizontalFlip(), A.Lambda(image=picky, p=1), A.RandomCrop(8, 8)]))
    found = torch.cat([batch["image"] for batch in pp.Loader(pipe, 40, num_workers=0, on_error="skip")])
    assert found[:, 0, 0, 0].tolist() == [row for row in range(40) if row % 3 and row != 7]


def test_a_checkpoint_goes_on_exactly_on_other_workers_and_ranks():
    pipe = in_pipe(mixed(), IMAGE, 48)
    whole = torch.cat([batch["image"] for batch in pp.Loader(pipe, 8, num_workers=0)])
    first = pp.Loader(pipe, 8, num_workers=2)
    list(islice(first, 2))
    halves = [pp.Loader(pickle.loads(pickle.dumps(pipe)), 4, num_workers=1, rank=rank, world_size=2) for rank in (0, 1)]
    for half in halves:
        half.load_state_dict(first.state_dict())
    assert torch.cat([batch["image"] for step in zip(*halves, strict=True) for batch in step]).equal(whole[16:])


def test_what_cannot_be_converted_is_named():
    class Flip(A.HorizontalFlip):
        pass

    patched = A.VerticalFlip()
    patched.apply = lambda image, **_: image
    steps = [A.CLAHE(), Flip(), patched, A.ToGray(method="pca"), A.Normalize(), A.Resize(3, 3), A.Sharpen(p=0)]
    names = r"CLAHE, Flip, VerticalFlip, ToGray \(.*pca\), Normalize \(it comes before Resize\), Resize \(it follows"
    with pytest.raises(TypeError, match=names):
        T.convert(A.Compose(steps))
    with pytest.raises(TypeError, match="ReplayCompose"):
        T.convert(A.ReplayCompose([A.HorizontalFlip()]))


@pytest.mark.parametrize(
    "pipeline",
    [
        A.ReplayCompose([A.CenterCrop(30, 40), A.HorizontalFlip(p=1)]),
        A.Compose([CUT, A.HorizontalFlip(p=1)], strict=True, seed=3, save_applied_params=True),
        A.Compose([A.Resize(40, 50), A.VerticalFlip(p=1)], mask_interpolation=cv2.INTER_LINEAR),
        A.Compose([CUT, A.SelectiveChannelTransform([A.InvertImg(p=1)], [1]), A.Transpose(p=1)]),
        A.Compose([A.Normalize(), CUT, ToTensorV2()]),
        A.Compose([A.ToFloat(), A.FromFloat("uint8"), CUT]),
        A.Compose([A.Lambda(image=lambda image, **_: image / np.float32(255), p=1), CUT, ToTensorV2()]),
        A.Compose([A.ToGray(1, p=1), A.ToRGB(p=1), CUT]),
        A.Compose([A.Pad(3, fill_mask=300)]),
        A.Compose([]),
    ],
)
def test_unusual_pipelines_give_the_librarys_result(pipeline):
    sample = {name: SAMPLE[name] for name in ("image", "segmentation")}
    ours, theirs = in_pipe(pipeline, sample)[0], as_albumentations(pipeline, sample)
    assert_alike(ours, theirs, 1e-3 if theirs["image"].is_floating_point() else 1)


@pytest.mark.parametrize("convert", [lambda x: x / 255, lambda x: x.repeat(2, 1, 1), lambda x: x.to(torch.uint16)])
def test_images_that_the_core_does_not_take_get_the_originals(convert):
    sample = SAMPLE | {"image": convert(SAMPLE["image"])}
    pipeline = composed([A.HorizontalFlip(p=0), TURN, Shift(p=1), A.Resize(99, 120), CUT], sample, {"min_area": 40})
    torch.testing.assert_close(in_pipe(pipeline, sample)[0], as_albumentations(pipeline, sample), atol=1e-3, rtol=0)


@pytest.mark.parametrize("ending", [[], [A.Normalize()], [ToTensorV2()], [A.ToGray(1, p=1)]], ids=str)
@pytest.mark.filterwarnings("ignore:The image is already gray")
def test_an_array_comes_back_as_the_library_returns_it(ending):
    pipeline, pixels = A.Compose([CUT, *ending]), SAMPLE["image"].permute(1, 2, 0).numpy()
    for image in (pixels, pixels[..., 0], pixels[..., :1], pixels[::-1, :, ::-1]):
        ours, theirs = T.convert(pipeline)(image), pipeline(image=image)["image"]
        assert type(ours) is type(theirs)
        torch.testing.assert_close(ours, theirs)
    is_picture = isinstance(T.convert(pipeline)(Image.fromarray(pixels)), Image.Image)
    assert is_picture == (not ending or isinstance(ending[0], A.ToGray))


def test_additional_targets_need_no_declaration():
    targets = {"other": "image", "depth": "mask", "parts": "mask", "absent": "image"}
    pipeline = A.Compose(
        [A.RandomCrop(30, 40), A.Rotate(p=1), A.GaussNoise(p=1), Shift(p=1)], additional_targets=targets
    )
    ids = SAMPLE["segmentation"]
    sample = IMAGE | {"other": SAMPLE["image"], "segmentation": ids, "parts": ids.long(), "depth": ids.float()[None]}
    pipe = pp.Pipe([sample]).declare(depth="map").transform(pipeline)
    assert "depth (map)" in pipe.explain()
    for result in (pipe[0], in_pipe(pipeline, sample)[0], T.Compose([pipeline])(sample)):
        assert result["other"].equal(result["image"]) and result["image"].shape == (3, 30, 35)
        for name in ("parts", "depth"):  # OpenCV's warps of other types round a position now and then otherwise
            assert (result[name] != result["segmentation"]).sum() <= 2
    with pytest.raises(ValueError, match="'mask' has the image's height and width, but no kind"):
        T.convert(CUT)(IMAGE | {"mask": ids})


def test_further_boxes_are_dropped_by_themselves():
    sample = {name: SAMPLE[name] for name in ("image", "boxes", "labels")} | {"regions": SAMPLE["boxes"][5:12]}
    result = in_pipe(composed([A.Crop(11, 7, 80, 50)], sample, additional_targets={"regions": "bboxes"}), sample)[0]
    assert result["regions"].equal(result["boxes"][(result["labels"] >= 5) & (result["labels"] < 12)])
    with pytest.raises(ValueError, match="additional_targets"):
        pp.Pipe([sample]).declare(regions="boxes").transform(CUT)[0]


def test_fields_that_an_earlier_function_adds_move_too():
    objects = {name: SAMPLE[name] for name in ("boxes", "labels")}
    pipeline = composed([A.InvertImg(p=1), A.Pad(30, border_mode=cv2.BORDER_REFLECT)], objects)
    chain = T.Compose([T.ToImage(), T.SampleLambda(lambda sample, _: sample | objects), pipeline])
    assert_alike(in_pipe(chain, IMAGE)[0], as_albumentations(pipeline, IMAGE | objects))


def test_a_record_leads_back_to_the_original_boxes():
    sample = {name: SAMPLE[name] for name in ("image", "boxes", "labels")}
    pipeline = A.Compose([A.LongestMaxSize(50), A.CLAHE(p=1), A.PadIfNeeded(64, 64, position="random"), A.D4()])
    for result in pp.Pipe([sample] * 6).transform(pipeline, record=True):
        corners = torch.nn.functional.pad(result["boxes"].view(-1, 2, 2), (0, 1), value=1) @ result["to_original"].T
        torch.testing.assert_close(corners[..., :2].sort(1).values.flatten(1), sample["boxes"], atol=1e-3, rtol=0)
    with pytest.raises(ValueError, match="to_original"):
        pp.Pipe([sample]).transform(A.Compose([Shift(p=0.01)]), record=True)[0]


def test_a_pipe_follows_changes_to_its_pipeline():
    pipeline = A.Compose([A.Resize(20, 30)])
    pipe, frozen, file = in_pipe(pipeline, IMAGE), T.convert(pipeline), encoded(IMAGE["image"].numpy())
    assert {pp.read(file, pipeline).shape for _ in range(40)} == {pipe[0]["image"].shape} == {(3, 20, 30)}
    pipeline.transforms[0].height = 25
    assert {pp.read(file, pipeline).shape for _ in range(40)} == {pipe[0]["image"].shape} == {(3, 25, 30)}
    pipeline.transforms.append(Shift(p=1))
    assert pp.read(file, pipeline).shape == pipe[0]["image"].shape == (3, 25, 25)
    assert frozen(IMAGE["image"]).shape == (3, 20, 30)


def test_a_change_to_a_member_in_a_tuple_is_followed():
    resize = A.Resize(20, 30)
    pipe = in_pipe(A.Compose((resize, A.NoOp())), IMAGE)
    assert pipe[0]["image"].shape == (3, 20, 30)
    resize.height = 25
    assert pipe[0]["image"].shape == (3, 25, 30)


def test_reading_traces_a_changed_pipeline_only_once(monkeypatch):
    pipeline, file = A.Compose([A.Resize(20, 30)]), encoded(IMAGE["image"].numpy())
    traces, trace = [], reading.trace
    monkeypatch.setattr(reading, "trace", lambda *given: traces.append(1) or trace(*given))
    for height in (20, 25, 20):
        pipeline.transforms[0].height = height
        assert {pp.read(file, pipeline).shape for _ in range(100)} == {(3, height, 30)}
    assert len(traces) == 3


def test_the_cache_keeps_a_fixed_pipeline_and_notices_changes(tmp_path):
    pipeline = A.Compose([A.LongestMaxSize(30), A.PadIfNeeded(30, 30)])
    pipe = in_pipe(pipeline, IMAGE).cache(tmp_path)
    assert pipe[0]["image"].equal(pipe[0]["image"]) and pipe[0]["image"][0, 0, 0] == 0
    pipeline.transforms[1].fill = 9.0
    assert pipe[0]["image"][0, 0, 0] == 9
    assert in_pipe(A.Compose([A.LongestMaxSize(20)]), IMAGE).cache(tmp_path)[0]["image"].shape == (3, 13, 20)
    for random in (A.HorizontalFlip(), A.RandomCrop(3, 3), A.Lambda()):
        with pytest.raises(ValueError, match="which is random"):
            in_pipe(A.Compose([random]), IMAGE).cache(tmp_path)


@pytest.mark.parametrize(
    "steps",
    [
        [A.SmallestMaxSize(40, area_for_downscale="image"), A.CenterCrop(32, 32), A.Normalize(), ToTensorV2()],
        [A.PadIfNeeded(None, None, 16, 16, border_mode=cv2.BORDER_WRAP), A.Transpose(p=1), A.ToGray(1, p=1)],
        [A.CropAndPad(percent=(-0.1, 0.2, 0.0, 0.1)), A.Crop(0, 0, 99, 20, pad_if_needed=True), A.Pad(2)],
    ],
)
def test_reading_one_file_again_and_again_gives_one_result(steps):
    pipeline, file = A.Compose(steps), encoded(IMAGE["image"].numpy())
    first, *_, last = (pp.read(file, pipeline) for _ in range(34))
    assert first.equal(last)


def test_a_converted_pipeline_can_be_saved_but_not_scripted():
    converted, file = T.convert(A.Compose([A.RandomCrop(9, 9), A.GaussNoise(p=1)])), io.BytesIO()
    torch.save(converted, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert loaded.forward_sample(IMAGE, 3)["image"].equal(converted.forward_sample(IMAGE, 3)["image"])
    with pytest.raises(RuntimeError, match="cannot be scripted"):
        torch.jit.script(converted)


def test_another_version_is_not_converted(monkeypatch):
    monkeypatch.setattr(A, "__version__", "2.0.7")
    pipeline = A.Compose([build("RandomGamma", exactly(gamma_limit=70)), A.Resize(20, 30)])
    assert in_pipe(pipeline, IMAGE)[0]["image"].equal(as_albumentations(pipeline, IMAGE)["image"])
    with pytest.raises(TypeError, match=r"only Albumentations 2\.0\.8"):
        T.convert(pipeline)
