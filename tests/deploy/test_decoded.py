"""`export(decode=False)`: files that need nothing of ours."""

import subprocess
import sys

import onnxruntime
import pytest
import torch
from torch import nn

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.deploy.support import ANY_SIZE, PREPARE, SIZES, Detector, load
from tests.transforms.cases import FLOAT, encoded, textured

pytestmark = [pytest.mark.filterwarnings("ignore:`torch.jit"), ANY_SIZE]


@pytest.mark.slow
def test_each_format_takes_any_size_without_pixelpipe(model, tmp_path):
    predictor = pp.Predictor(PREPARE, model)
    for suffix in (".pt", ".pt2", ".onnx"):
        pp.export(predictor, tmp_path / f"model{suffix}", decode=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "model.pt", "model.pt2"]
    assert model.training
    images = [textured(*size) for size in SIZES]
    torch.save((images, predictor.eval()([encoded(image, "PNG") for image in images])), tmp_path / "case")
    code = """if True:
        import sys; sys.modules["pixelpipe"] = None
        import onnxruntime, torch
        images, expected = torch.load("case")
        script, session = torch.jit.load("model.pt"), onnxruntime.InferenceSession("model.onnx")
        runtime = lambda image: torch.from_numpy(session.run(["output"], {"image": image.numpy()})[0])
        for saved in (script, torch.export.load("model.pt2").module(), runtime):
            torch.testing.assert_close(torch.cat([saved(image) for image in images]), expected, rtol=0, atol=0.01)
        torch.testing.assert_close(script(images), expected, rtol=0, atol=0.01)
        torch.testing.assert_close(script(torch.stack(images[:1] * 2)), expected[[0, 0]], rtol=0, atol=0.01)
    """
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert b"pixelpipe/" not in (tmp_path / "model.onnx").read_bytes()


def test_a_transform_by_itself_keeps_its_colour_and_needs_no_antialiasing(tmp_path):
    steps = [T.Resize(20, "bicubic", antialias=False), T.Pad(2, padding_mode="reflect")]
    saved = load(pp.export(T.Compose([T.DecodeImage("L"), *steps]), tmp_path / "grey.onnx", decode=False))
    for size in SIZES:
        image = textured(*size, 1)
        torch.testing.assert_close(saved(image), T.Compose(steps)(image), rtol=0, atol=2)


def test_outputs_are_named_by_their_keys(tmp_path):
    path = pp.export(pp.Predictor(FLOAT, Detector()), tmp_path / "detector.onnx", decode=False)
    image = textured(9, 14)
    rows, columns = onnxruntime.InferenceSession(path).run(["rows", "columns"], {"image": image.numpy()})
    (expected,) = Detector()([FLOAT(image)])
    torch.testing.assert_close({"rows": torch.tensor(rows), "columns": torch.tensor(columns)}, expected)


class Unfaithful(nn.Module):
    def forward(self, image):
        return image * 0.9 if torch.compiler.is_compiling() else image


@pytest.mark.parametrize("half", ["transform", "model"])
def test_an_onnx_file_that_differs_is_not_kept(tmp_path, half):
    parts = {"transform": (T.Compose([FLOAT, Unfaithful()]), nn.Identity()), "model": (FLOAT, Unfaithful())}
    with pytest.raises(RuntimeError, match="was not written"):
        pp.export(pp.Predictor(*parts[half]), tmp_path / "model.onnx", decode=False)
    assert not list(tmp_path.iterdir())


def test_onnx_says_what_it_needs(model, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="pass decode=False"):
        pp.export(pp.Predictor(PREPARE, model), tmp_path / "model.onnx")
    with pytest.raises(ValueError, match=r"RandomCrop is random, and a \.onnx"):
        pp.export(T.RandomCrop(4), tmp_path / "model.onnx")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r"pixelpipe\[onnx\]"):
        pp.export(PREPARE, tmp_path / "model.onnx")
