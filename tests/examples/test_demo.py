import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

DEMO = Path(__file__).parents[2] / "examples/demo.py"


@pytest.fixture(scope="module")
def demo():
    return runpy.run_path(str(DEMO))["main"]


def paint(root, count):
    """Two classes that any working training tells apart."""
    random = np.random.default_rng(count)
    for name, tint in {"blue": (0, 0, 150), "red": (150, 0, 0)}.items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            Image.fromarray((random.integers(0, 100, (40, 50, 3)) + tint).astype(np.uint8)).save(
                root / name / f"{number}.jpg"
            )


def test_the_demo_learns_a_folder_and_its_export_classifies_a_jpeg(demo, tmp_path, capsys):
    paint(tmp_path / "data/train", 30)
    paint(tmp_path / "data/val", 5)
    demo(tmp_path / "data", tmp_path / "out", seconds=600)
    lines = capsys.readouterr().out.splitlines()
    assert "Accuracy on 10 held-out images: 100.0% (chance: 50.0%)" in lines
    assert lines[-1].count("'red'") == 2 or lines[-1].count("'blue'") == 2
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["batch.png", "classifier.pt2", "example.jpg"]


def test_a_folder_without_classes_is_explained(demo, tmp_path):
    paint(tmp_path, 3)
    with pytest.raises(ValueError, match="a folder for each class"):
        demo(tmp_path / "red", tmp_path / "out", seconds=1)
