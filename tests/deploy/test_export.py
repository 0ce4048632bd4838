import subprocess
import sys
import types
import zipfile

import pytest
import torch
from PIL import Image
from torch import nn

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.errors import TransformError
from tests.deploy.support import ANY_SIZE, PREPARE, SIZES, load, loaded
from tests.transforms.cases import FLOAT, assert_same, encoded, textured

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")


def test_a_predictor_decodes_transforms_and_runs_the_model(model):
    images = [textured(*size) for size in SIZES]
    files = [encoded(image, "PNG") for image in images]
    assert_same(pp.Predictor(PREPARE, model.eval())(files), model(torch.stack(loaded(files, PREPARE))))


def test_a_predictor_keeps_the_transforms_own_decoder():
    predictor = pp.Predictor(T.Compose([T.DecodeImage(color="L"), T.CenterCrop(8)]), nn.Identity())
    assert predictor([encoded(textured())]).shape == (1, 1, 8, 8)


def test_a_predictor_explains_wrong_input():
    predictor = pp.Predictor(T.Resize(8), nn.Identity())
    with pytest.raises(ValueError, match=r"pass \[data\]"):
        predictor(encoded(textured()))
    with pytest.raises(ValueError, match=r"end it with T\.CenterCrop"):
        predictor([encoded(textured(9, 20)), encoded(textured(20, 9))])
    with pytest.raises(ValueError, match="1-D uint8"):
        predictor([textured()])
    with pytest.raises(pp.DecodeError):
        predictor([torch.zeros(50, dtype=torch.uint8)])


@pytest.mark.parametrize("name", ["model.pt", pytest.param("model.pt2", marks=ANY_SIZE)])
def test_a_saved_predictor_takes_any_file_and_is_in_evaluation_mode(model, tmp_path, name):
    predictor, state = pp.Predictor(PREPARE, model), torch.get_rng_state()
    model[2].eval()
    saved = load(pp.export(predictor, tmp_path / "new" / name))
    assert (model[1].training, model[2].training) == (True, False)
    assert torch.equal(torch.get_rng_state(), state)
    assert [path.name for path in (tmp_path / "new").iterdir()] == [name]
    predictor.eval()
    for data in [*(encoded(textured(*size)) for size in SIZES), encoded(textured(40, 60, 1), "PNG")]:
        torch.testing.assert_close(saved([data]), predictor([data]))


@pytest.mark.parametrize("name", ["prepare.pt", pytest.param("prepare.pt2", marks=ANY_SIZE)])
def test_a_saved_transform_takes_any_aspect_ratio(tmp_path, name):
    saved = load(pp.export(PREPARE, tmp_path / name))
    for size in SIZES:
        assert_same(saved(textured(*size)), PREPARE(textured(*size)))


@ANY_SIZE
@pytest.mark.parametrize(
    "steps",
    [
        [T.Resize(30, "bicubic", max_size=40), T.Pad(3, fill=(1, 2, 3))],
        [T.Resize(None, "nearest", max_size=40), T.Pad((1, 2), padding_mode="reflect"), T.Grayscale(3)],
        [T.ToTensor(), T.GaussianBlur(3, 1.0), T.Resize((20, 30))],
    ],
)
def test_other_deterministic_chains_export_for_any_size(tmp_path, steps):
    chain = T.Compose([T.DecodeImage(), *steps])
    saved = load(pp.export(chain, tmp_path / "chain.pt2"))
    for size in SIZES:
        data = encoded(textured(*size))
        assert_same(saved(data), chain(data))


def test_decoding_follows_exif_unless_told_not_to():
    exif = Image.Exif()
    exif[0x112] = 6
    data = encoded(textured(17, 11), exif=exif)
    assert_same(T.DecodeImage()(data), T.DecodeImage(exif=False)(data).rot90(-1, (1, 2)))


def test_random_transforms_save_only_as_torchscript(tmp_path):
    augment = T.Compose([T.RandomResizedCrop(16), T.ToTensor()])
    saved, image = load(pp.export(augment, tmp_path / "augment.pt")), textured(50, 70)
    assert not torch.equal(saved(image), saved(image))
    with pytest.raises(ValueError, match="RandomResizedCrop is random"):
        pp.export(augment, tmp_path / "augment.pt2")


class Unfaithful(nn.Module):
    def forward(self, image):
        return image // 2 if torch.jit.is_scripting() else image


def test_a_file_that_differs_does_not_replace_the_old_one(tmp_path):
    path = tmp_path / "model.pt"
    path.write_text("old")
    with pytest.raises(RuntimeError, match="was not written"):
        pp.export(Unfaithful(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_other_inputs_need_an_example(tmp_path):
    layer = nn.Linear(7, 2)
    with pytest.raises(ValueError, match="example="):
        pp.export(layer, tmp_path / "layer.pt2")
    saved = load(pp.export(layer, tmp_path / "layer.pt2", example=torch.ones(3, 7)))
    assert_same(saved(torch.eye(7)), layer(torch.eye(7)))


def test_the_suffix_must_name_a_format(tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.pt"):
        pp.export(PREPARE, tmp_path / "model.pth")


def test_files_that_decode_load_after_importing_pixelpipe(model, tmp_path):
    predictor, data = pp.Predictor(PREPARE, model).eval(), encoded(textured(50, 70))
    pp.export(predictor, tmp_path / "model.pt")
    torch.save((data, predictor([data])), tmp_path / "case")
    code = (
        "import torch, pixelpipe; data, expected = torch.load('case');"
        "torch.testing.assert_close(torch.jit.load('model.pt')([data]), expected)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_the_operators_keep_the_schemas_that_saved_files_name():
    schema = "pixelpipe::read_images(Tensor[] files, str recipe) -> Tensor[]"
    assert str(torch.ops.pixelpipe.read_images.default._schema) == schema
    schema = "pixelpipe::decode_image(Tensor data, str? color, bool exif) -> Tensor"
    assert str(torch.ops.pixelpipe.decode_image.default._schema) == schema


@pytest.mark.parametrize("name", ["saved.pt", "saved.pt2"])
@pytest.mark.parametrize(("module", "version"), [(FLOAT, b"1"), (pp.Predictor(PREPARE, nn.Identity()), b"2")])
def test_a_saved_file_carries_its_format_version(name, module, version, tmp_path):
    with zipfile.ZipFile(pp.export(module, tmp_path / name)) as archive:
        assert [archive.read(member) for member in archive.namelist() if member.endswith("pixelpipe-format")] == [
            version
        ]


@pytest.mark.parametrize("version", [(3, 13, 0), (3, 14, 0)])
@pytest.mark.filterwarnings("error")
def test_torchs_notices_about_torchscript_are_not_passed_on(tmp_path, monkeypatch, version):
    for module in (torch.jit._script, torch.jit._serialization):
        monkeypatch.setattr(module, "sys", types.SimpleNamespace(**{**vars(sys), "version_info": version}), False)
    assert pp.export(FLOAT, tmp_path / "quiet.pt").exists()


def test_an_image_that_a_recipe_would_leave_empty_is_a_bad_sample():
    frozen = pp.Predictor(T.Pad(-10), nn.Identity())._frozen()
    with pytest.raises(TransformError, match=r"files\[0\]: at 11×17 pixels, it would become empty"):
        frozen([encoded(textured(17, 11))])
