import re

import pytest

from tests.launch import torchrun
from tests.samples import write_folder


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_imagenet_script_sees_the_same_data_with_either_loader(tmp_path, ranks):
    write_folder(tmp_path / "train", 12)
    write_folder(tmp_path / "val", 8)
    # With no learning and no batch statistics, the validation loss depends on the images and labels alone.
    options = ["--arch", "squeezenet1_1", "--lr", 0, "--size", 35, "--epochs", 2, "--batch-size", 3, "--workers", 1]
    output = torchrun(ranks, "tests/examples/imagenet_job.py", tmp_path, *options).stdout
    epochs = re.findall(r"epoch (\d): train (\d+) images.*val (\d+) images, loss ([\d.]+)", output)
    assert [epoch[:3] for epoch in epochs] == [("0", "12", "8"), ("1", "12", "8")] * 2
    assert float(epochs[2][3]) == pytest.approx(float(epochs[0][3]), abs=2e-3)
