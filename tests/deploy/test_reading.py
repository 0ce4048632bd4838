"""`pp.read` and the Predictor give the Loader's pixels."""

import gc
import io
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.deploy import threads
from pixelpipe.deploy.recipe import Recipe
from tests.deploy.support import ANY_SIZE, CHAINS, FILES, PREPARE, Detector, loaded
from tests.transforms.cases import CASES, FLOAT, assert_same, encoded, textured

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")
MORE = [*FILES, encoded(textured(41, 57), "WEBP"), encoded(textured(30, 30), "BMP")]


@pytest.mark.parametrize("draft", [False, True])
@pytest.mark.parametrize("name", CHAINS)
def test_every_way_gives_the_loaders_pixels(name, draft):
    expected = loaded(MORE, CHAINS[name], draft=draft)
    predictor = pp.Predictor(CHAINS[name], nn.Identity(), draft=draft, stack=False)
    assert_same([pp.read(data, CHAINS[name], draft=draft) for data in MORE], expected)
    assert_same(predictor(MORE), expected)
    assert_same(predictor._frozen()(MORE), expected)


def test_every_fixed_transform_that_fuses_is_saved_as_formulas():
    cases = [case for case in CASES if case.fuses and not case.random and case.takes == "image"]
    assert len(cases) > 10
    for case in cases:
        if not isinstance(case.transform, T.Views):
            frozen = pp.Predictor(case.transform, nn.Identity(), stack=False)._frozen()
            assert not frozen.has_tail, case.transform
            assert_same(frozen(FILES[:3]), loaded(FILES[:3], case.transform))


def test_a_scripted_predictor_takes_draft():
    plain, drafted = (pp.Predictor(PREPARE, nn.Identity(), draft=draft) for draft in (False, True))
    assert_same(torch.jit.script(drafted)(MORE), torch.stack(loaded(MORE, PREPARE, draft=True)))
    assert not torch.equal(drafted(MORE), plain(MORE))
    assert_same(pp.read(MORE, T.Compose([T.DecodeImage(draft=True), PREPARE])), drafted(MORE))


class Halving(T.Resize):
    """Branches on the size in a way that formulas do not follow."""

    def _run(self, canvas, keys):
        if T.columns.any_of(canvas.size()[0] > 100):
            super()._run(canvas, keys)

    _run.__module__ = "pixelpipe.transforms"  # or it would be taken for a user's code, which is never fused


def test_a_step_that_branches_on_the_size_is_left_to_torch():
    frozen = pp.Predictor(T.Compose([T.Pad(1), Halving((9, 9))]), nn.Identity(), stack=False)._frozen()
    assert "step pad" in frozen.recipe
    assert [image.shape[1] for image in frozen([encoded(textured(side, 20)) for side in (50, 150)])] == [52, 9]


def test_a_file_may_be_given_in_any_form(tmp_path, monkeypatch):
    data, path = FILES[0].numpy().tobytes(), tmp_path / "photo.jpg"
    path.write_bytes(data)
    monkeypatch.setenv("HOME", str(tmp_path))
    with path.open("rb") as file:
        forms = [path, str(path), "~/photo.jpg", data, bytearray(data), memoryview(data), io.BytesIO(data), file]
        batch = pp.read([*forms, FILES[0], np.frombuffer(data, np.uint8)])
    assert_same(batch, pp.folder(tmp_path)[0]["image"].expand(10, -1, -1, -1))


def test_the_options_of_decoding():
    grey = encoded(textured(9, 7, 1), "PNG")
    assert [len(pp.read(grey, color=color)) for color in ("auto", "L", "RGBA", None)] == [3, 1, 4, 1]
    assert pp.read(FILES[2], exif=False).shape[1:] == pp.read(FILES[2]).shape[:0:-1]
    array = io.BytesIO()
    np.save(array, np.ones((9, 7, 5), np.float32))
    assert_same(pp.read([array], T.CenterCrop(6), bits=None), torch.ones(1, 5, 6, 6))


def test_random_transforms_draw_for_each_file_from_the_global_generator():
    crop = T.Compose([T.RandomCrop(5), T.RandomHorizontalFlip()])
    torch.manual_seed(0)
    batch = pp.read([FILES[0]] * 6, crop)
    torch.manual_seed(0)
    assert_same(list(batch), [crop(pp.read(FILES[0])) for _ in range(6)])
    assert len(batch.unique(dim=0)) == 6


def test_views_give_a_batch_each():
    views = pp.read(FILES, T.Views(small=T.Resize((4, 4)), large=PREPARE))
    assert_same(views, {"small": pp.read(FILES, T.Resize((4, 4))), "large": pp.read(FILES, PREPARE)})


@pytest.mark.parametrize("calls", [1, 40])
def test_a_transform_that_is_changed_is_read_again(calls):
    def shapes():
        return {pp.read(FILES[5], chain).shape for _ in range(calls)}

    chain = T.Compose([T.Resize((4, 4))])
    assert shapes() == {(3, 4, 4)}
    chain.transforms[0].size[1] = 6
    assert shapes() == {(3, 4, 6)}
    chain.transforms.append(T.Grayscale())
    assert shapes() == {(1, 4, 6)}


@pytest.mark.parametrize("name", CHAINS)
def test_pixels_stay_the_same_once_a_transform_has_been_traced(name):
    chain = T.Compose([CHAINS[name]])
    assert_same([pp.read(data, chain) for data in MORE * 5], loaded(MORE, chain) * 5)
    assert_same(pp.read(MORE[:1] * 2, chain), pp.read(MORE[:1], chain).repeat(2, 1, 1, 1))


def test_other_libraries_evaluation_transforms_are_saved_whole():
    import timm.data
    from torchvision.models import ResNet18_Weights

    modes = [timm.data.create_transform(32, crop_mode=mode) for mode in ("center", "squash", "border")]
    for theirs in (*modes, ResNet18_Weights.DEFAULT.transforms(crop_size=32, resize_size=37)):
        frozen = pp.Predictor(theirs, nn.Identity())._frozen()
        assert not frozen.has_tail, theirs
        assert_same(frozen(FILES), torch.stack(loaded(FILES, theirs)))


def test_errors_say_which_file_and_what_to_do(tmp_path):
    with pytest.raises(pp.DecodeError, match=r"files\[2\]: the file is empty"):
        pp.read([FILES[0], FILES[1], b"", b"worse"], PREPARE)
    with pytest.raises(FileNotFoundError, match=r"lost\.jpg"):
        pp.read(tmp_path / "lost.jpg")
    with pytest.raises(ValueError, match=r"make no batch.*T\.CenterCrop"):
        pp.read(FILES)
    with pytest.raises(ValueError, match="empty"):
        pp.read([])
    with pytest.raises(TypeError, match="call the transform itself"):
        pp.read(T.ToPILImage()(textured()))
    with pytest.raises(ValueError, match="needs a later pixelpipe"):
        Recipe("recipe 1\nvalue system %0")


def test_a_list_is_read_on_several_threads_even_after_a_fork(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    both = threading.Barrier(2, timeout=60)
    meeting = T.Compose([T.CenterCrop(4), T.Lambda(lambda image: [both.wait(), image][1])])
    assert len(pp.read(FILES[:2], meeting)) == 2
    if (child := os.fork()) == 0:
        os._exit(len(pp.read(FILES[:2], meeting)))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


@pytest.mark.parametrize("scripted", [False, True])
def test_threads_share_a_predictor_and_bad_files_leave_nothing_behind(scripted):
    predictor = pp.Predictor(PREPARE, nn.Identity())
    expected, predictor = predictor(FILES), torch.jit.script(predictor) if scripted else predictor
    cut = encoded(textured(400, 500), "PNG")[:200_000]

    def call(number):
        row = number % len(FILES)
        if number % 5:
            return assert_same(predictor([FILES[row]])[0], expected[row])
        with pytest.raises((pp.DecodeError, RuntimeError), match=r"cannot decode files\[1\]"):
            predictor([FILES[row], cut])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(40)))
        tracemalloc.start()
        list(pool.map(call, range(200)))
        gc.collect()
        kept = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert kept < 5 * len(cut)


@ANY_SIZE
@pytest.mark.parametrize("whole", [False, True])
def test_predictors_and_functions_that_read_can_be_compiled(whole):
    torch.compiler.reset()
    compiled = torch.compile(pp.Predictor(PREPARE, nn.Identity()), backend="eager", fullgraph=whole)
    expected = pp.read(FILES[:1], PREPARE)
    torch.testing.assert_close(compiled(FILES[:1]), expected, rtol=0, atol=0.02)
    assert_same(torch.compile(lambda files: pp.read(files, PREPARE) + 1, backend="eager")(FILES[:1]), expected + 1)


def test_a_model_that_takes_a_list_gets_images_of_any_size(tmp_path):
    expected = Detector()([FLOAT(pp.read(data)) for data in FILES])
    for model in (Detector(), torch.jit.script(Detector())):
        torch.testing.assert_close(pp.Predictor(FLOAT, model)(FILES), expected)
    torch.testing.assert_close(
        torch.jit.load(pp.export(pp.Predictor(FLOAT, model), tmp_path / "d.pt"))(FILES), expected
    )


@pytest.mark.filterwarnings("ignore:.*Losses, Detections")
def test_a_saved_torchvision_detector_returns_what_it_does_eagerly(tmp_path):
    from torchvision.models.detection import RetinaNet, anchor_utils

    torch.manual_seed(0)
    backbone = nn.Conv2d(3, 4, 8, 8)
    backbone.out_channels = 4
    anchors = anchor_utils.AnchorGenerator(((16,),), ((1.0,),))
    model = RetinaNet(backbone, 2, 32, 48, anchor_generator=anchors, score_thresh=0, detections_per_img=3).eval()
    saved = torch.jit.load(pp.export(pp.Predictor(FLOAT, model), tmp_path / "detector.pt"))
    files = [encoded(textured(32, 40)), encoded(textured(96, 64))]
    with torch.no_grad():
        torch.testing.assert_close(saved(files), model([pp.read(data, FLOAT) for data in files]))
