"""The C++ library and its example, which `make cpp` builds. Without that build these tests are skipped."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.deploy.formulas import FUNCTIONS
from tests.deploy.support import CHAINS, FILES, PREPARE, loaded
from tests.release.pipes import RELEASES, stored
from tests.transforms.cases import assert_same, encoded, textured

BUILD = Path(__file__).parents[2] / "build/torch"
pytestmark = [
    pytest.mark.skipif(not (BUILD / "classify").exists(), reason="run `make cpp` first"),
    pytest.mark.filterwarnings("ignore:`torch.jit"),
]


class Checksum(nn.Module):
    """One score for each image, which changes with any bit of any pixel."""

    def forward(self, batch):
        bits = (batch.double() * 2**26).long().flatten(1) % 1_000_003
        return (bits * torch.arange(1, bits.shape[1] + 1)).sum(1, keepdim=True).double()


def classify(model, folder, files):
    paths = [folder / f"{number}.img" for number in range(len(files))]
    for path, data in zip(paths, files, strict=True):
        path.write_bytes(data.numpy().tobytes())
    result = subprocess.run([BUILD / "classify", model, *paths], capture_output=True, text=True, check=False)
    return result.returncode, [line.split("\t")[1:] for line in result.stdout.splitlines()], result.stderr.splitlines()


def test_the_example_has_the_loaders_pixels_and_goes_on_after_a_bad_file(tmp_path):
    bad = {
        "not a JPEG or a PNG": encoded(textured(), "WEBP"),
        "cut off": FILES[0][:-200],
        "damaged": FILES[4][:-200],
        "empty": FILES[0][:0],
    }
    model = pp.export(pp.Predictor(PREPARE, Checksum(), draft=True), tmp_path / "model.pt")
    status, lines, errors = classify(model, tmp_path, [*bad.values(), *FILES])
    expected = Checksum()(torch.stack(loaded(FILES, PREPARE, draft=True)))
    assert [float(score) for _, score in lines] == expected.flatten().tolist()
    assert status == 1
    for cause, error in zip(bad, errors, strict=True):
        assert "cannot decode files[0]" in error
        assert cause in error


@pytest.mark.parametrize("release", RELEASES)
def test_a_predictor_that_a_release_saved_runs_in_cpp(tmp_path, release):
    expected = torch.load(stored(release) / "expected.pt")
    status, [(label, score)], _ = classify(stored(release) / "predictor.pt", tmp_path, [expected["file"]])
    assert (status, int(label)) == (0, expected["logits"].argmax())
    assert float(score) == pytest.approx(float(expected["logits"].max()), abs=0.01)


def test_recipes_mean_the_same_in_cpp_as_in_python(tmp_path):
    chains = [*CHAINS.values(), T.DecodeImage(None), T.DecodeImage("RGBA", False), T.DecodeImage("L")]
    recipes = [pp.Predictor(chain, nn.Identity())._frozen().recipe for chain in chains]
    for name in FUNCTIONS:  # each decides how far a crop is moved
        operands = " ".join(["%3", "%5", "2.5"][: getattr(getattr(np, name), "nin", 3)]) if name != "sqrt" else "%0"
        lines = ["subtract 67.0 %0", "divide %2 2.0", "subtract %1 64.0", "divide %4 4.0", f"{name} {operands}"]
        values = "".join(f"value {line}\n" for line in [*lines, "multiply %6 4.0", "floor %7", "remainder %8 7.0"])
        recipes.append(f"recipe 1\ndecode RGB 1 0\n{values}step crop 1.0 %9 0.0 4.0 4.0 ;\noutput uint8 3 4.0 4.0")
    torch.save((FILES, recipes), tmp_path / "given")
    code = """if True:
        import sys, torch
        torch.ops.load_library(sys.argv[1])
        torch.set_num_threads(3)
        files, recipes = torch.load("given")
        torch.save([torch.ops.pixelpipe.read_images(files, recipe) for recipe in recipes], "made")
        for files, recipe in [([*files, files[0][:-200]], recipes[1]), (files, "recipe 2")]:
            try:
                torch.ops.pixelpipe.read_images(files, recipe)
            except ValueError as error:
                print(error)
        import pixelpipe
    """
    (library,) = BUILD.glob("libpixelpipe_torch.*")
    said = subprocess.check_output([sys.executable, "-c", code, library], cwd=tmp_path, text=True).splitlines()
    for made, recipe in zip(torch.load(tmp_path / "made"), recipes, strict=True):
        assert_same(made, torch.ops.pixelpipe.read_images(FILES, recipe))
    assert said[0].startswith("cannot decode files[6]")
    assert "needs a later pixelpipe" in said[1]
