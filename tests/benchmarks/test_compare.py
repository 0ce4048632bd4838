"""That the benchmarks measure the right thing. Nothing here depends on how fast anything is."""

import hashlib
import json
import os
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks import __main__ as command
from benchmarks import contenders, data, gil
from benchmarks.recipes import RECIPES, Case

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for number in range(4):
        (root / str(number)).mkdir()
        clouds = Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8))
        clouds.resize((500, 375), Image.Resampling.BICUBIC).save(root / f"{number}/a.jpg")
    return root


def first_batch(name, case):
    if not contenders.is_installed(name):
        pytest.skip(f"{name} is not installed")
    module = contenders.load(name)
    threads = torch.get_num_threads()
    try:
        return next(module.batches(case, **module.settings(case)[0]))
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize("peer", [*RECIPES["eval"].peers, "pillow-draft"])
def test_every_peer_makes_the_batch_that_pixelpipe_does(peer, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    case = Case("eval", 1, 4, photos, tmp_path)
    data.prepare([case])
    (images, labels), (expected, _) = first_batch(peer, case), first_batch("pixelpipe", case)
    assert labels.flatten().tolist() == [0, 1, 2, 3]
    assert (images - expected).abs().mean() < 0.03  # about 2 levels; another crop or channel order gives over 0.3


def test_a_comparison_reports_the_ratio_of_what_it_measured(photos, tmp_path, monkeypatch, capsys):
    options = "--only pixelpipe torchvision-pil --seconds 0.05 --rounds 2 --batch-size 4".split()  # noqa: SIM905
    monkeypatch.setattr(sys, "argv", ["benchmarks", str(photos), *options, "--json", str(tmp_path / "results.json")])
    # Fresh processes matter only to the memory figures, and would each import torch again.
    monkeypatch.setattr(command, "in_fresh_process", lambda fn, *arguments: fn(*arguments))
    with mock.patch.dict(os.environ):
        command.main()
    [case] = json.loads((tmp_path / "results.json").read_text())["cases"]
    rates = {}
    for name, result in case["contenders"].items():
        images, seconds, cpu = (sum(one[field] for one in result["rounds"]) for field in result["rounds"][0])
        rates[name] = images / seconds
        assert cpu <= seconds + 0.1  # it was pinned to one core, and did no work between its rounds
    assert case["ratio"] == pytest.approx(rates["pixelpipe"] / rates["torchvision-pil"])
    assert f"{case['ratio']:.2f}×" in capsys.readouterr().out


def test_the_gil_probe_tells_python_from_native_work(tmp_path):
    probe, block = gil.build_probe(tmp_path), bytes(1 << 24)
    shares = []
    for step in (lambda: gil.spin(1000), lambda: hashlib.sha256(block)):
        (count, each), held = gil.gil_seconds(probe, lambda step=step: gil.repeat(step, 0.3))
        shares.append(held / (count * each))
    assert shares[0] > 0.8
    assert shares[1] < 0.2


@pytest.mark.parametrize("name", ["pixelpipe", *RECIPES["scenes"].peers])
def test_every_contender_keeps_a_scene_and_its_mask_together(name, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    classes = np.random.default_rng(0).integers(0, 19, (65, 130), np.uint8).repeat(8, 0).repeat(8, 1)
    pair = [tmp_path / f"scenes/{part}/0.png" for part in ("images", "masks")]
    for path, image in zip(pair, (Image.fromarray(classes * 10).convert("RGB"), Image.fromarray(classes)), strict=True):
        path.parent.mkdir(parents=True)
        image.save(path)
    (tmp_path / "scenes.json").write_text(json.dumps([list(map(str, pair))]))
    images, masks = first_batch(name, Case("scenes", 1, 4, tmp_path, tmp_path))
    (mean, *_), (deviation, *_) = RECIPES["scenes"].normalization
    assert masks.shape == (4, 512, 1024)
    assert torch.equal(((images[:, 0] * deviation + mean) * 25.5).round().byte(), masks)
