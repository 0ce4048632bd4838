import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from pixelpipe import transforms as T
from tests.samples import MEAN, ONE_LEVEL, STD
from tests.transforms.cases import CASES, FLIP, annotated, assert_same, textured

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")

STANDALONE = """
import pathlib, sys, torch
sys.modules["pixelpipe"] = sys.modules["torchvision"] = None
torch._C._set_graph_executor_optimize(False)
for number, (sample, expected) in enumerate(torch.load("cases")):
    torch.testing.assert_close(torch.jit.load(f"{number}.pt").forward_sample(sample, 3), expected, rtol=0, atol=0)
"""


@pytest.mark.slow
def test_saved_transforms_run_with_torch_alone(tmp_path):
    cases = {type(case.transform): case for case in CASES if case.scripts and case.takes != "bytes"}.values()
    for number, case in enumerate(cases):
        torch.jit.script(case.transform).save(tmp_path / f"{number}.pt")
    torch.save([(case.sample(), case.transform.forward_sample(case.sample(), 3)) for case in cases], tmp_path / "cases")
    subprocess.run([sys.executable, "-c", STANDALONE], cwd=tmp_path, check=True)


def test_an_optimised_script_is_keyed_on_four_threads():
    chain = T.Compose([T.RandomResizedCrop(20), FLIP, T.SanitizeBoundingBoxes(3), T.RandomErasing(value="random")])
    scripted, sample = torch.jit.script(chain), annotated()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: scripted.forward_sample(sample, seed), range(40)))
    assert_same(results, [chain.forward_sample(sample, seed) for seed in range(40)])


def test_a_scripted_transform_in_a_compose_still_moves_boxes():
    crop, sample = T.RandomCrop(20), annotated()
    expected = T.Compose([crop]).forward_sample(sample, 4)
    chain = T.Compose([torch.jit.script(crop)])
    result = chain.forward_sample({**sample, "__key__": "a"}, 4)
    assert result.pop("__key__") == "a"
    assert_same(result, expected)
    assert_same(torch.jit.script(chain).forward_sample(sample, 4), expected)


def test_foreign_modules_script_and_foreign_functions_say_why_not():
    scripted = torch.jit.script(T.Compose([nn.ZeroPad2d(2), nn.Identity()]))
    assert_same(scripted(textured()), T.Pad(2)(textured()))
    with pytest.raises(torch.jit.Error, match="cannot move the sample's boxes"):
        scripted.forward_sample(annotated(), 0)
    with pytest.raises(RuntimeError, match="cannot be scripted, because it is Python code"):
        torch.jit.script(T.Compose([lambda image: image]))


def test_scripted_errors_name_the_fix_too():
    with pytest.raises(torch.jit.Error, match=r"permute\(2, 0, 1\)"):
        torch.jit.script(T.Resize(5))(torch.zeros(17, 11, 3))


def test_a_deterministic_chain_compiles_for_any_size():
    chain = T.Compose([T.Resize(20), T.CenterCrop(16), T.ToTensor(), T.Normalize(MEAN, STD)])
    compiled = torch.compile(chain, fullgraph=True, backend="aot_eager")
    for size in [(30, 41), (41, 30), (25, 25)]:
        torch.testing.assert_close(compiled(textured(*size)), chain(textured(*size)), rtol=0, atol=ONE_LEVEL)


def test_a_sample_compiles_with_its_annotations():
    chain = T.Compose([T.Resize(20), T.CenterCrop(16), T.Pad(1)])
    assert_same(torch.compile(chain, fullgraph=True, backend="eager")(annotated()), chain(annotated()))
