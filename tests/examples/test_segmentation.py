import runpy

import numpy as np
from PIL import Image

from tests.launch import ROOT


def test_the_segmentation_example_learns_from_two_folders(tmp_path, capsys):
    """The masks can be learnt only if they stay on their images."""
    random = np.random.default_rng(0)
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    for number, (top, left) in enumerate(random.integers(0, 16, (20, 2))):
        mask = np.zeros((32, 40), np.uint8)
        mask[top : top + 16, left : left + 16] = 1
        pixels = random.integers(0, 100, (32, 40, 3), np.uint8) + mask[..., None] * 150
        Image.fromarray(pixels).save(tmp_path / f"images/{number}.jpg")
        Image.fromarray(mask).save(tmp_path / f"masks/{number}_mask.png")
    runpy.run_path(str(ROOT / "examples/segmentation.py"))["main"](tmp_path / "images", tmp_path / "masks", 2, 60, 32)
    output = capsys.readouterr().out
    assert "not fused" not in output
    assert float(output.split()[-1]) > 0.8
