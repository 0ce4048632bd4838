import json
import re

import torch

from tests.launch import torchrun


def test_the_ddp_example_validates_exactly_and_resumes_on_fewer_ranks(tmp_path):
    def run(ranks, epochs):
        output = torchrun(
            ranks, "examples/train_ddp.py", tmp_path / "saved.pt", "--epochs", epochs, "--limit", 101
        ).stdout
        return re.findall(r"epoch (\d): \d+ of (\d+) right", output)

    assert run(2, 2) == [("0", "101"), ("1", "101")]
    assert torch.load(tmp_path / "saved.pt")["loader"]["epoch"] == 2
    assert run(1, 3) == [("2", "101")]


def test_lightning_shards_once_and_resumes_within_an_epoch_at_its_last_step_and_after_it(tmp_path):
    done = {"step=6": 6, "step=8": 8, "epoch=0": 4}  # an epoch is 4 steps
    torchrun(2, "tests/examples/lightning_job.py", tmp_path, *done)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for epoch in range(3):
        keys = [key for runs in ranks for step in runs["whole"]["steps"] if step[0] == epoch for key in step[1]]
        assert len(keys) == len(set(keys)) == 101
    validated = [key for runs in ranks for key in runs["whole"]["validated"]]
    assert len(validated) == len(set(validated)) == 101
    for runs in ranks:
        for name, steps in done.items():
            assert runs[name]["steps"] == runs["whole"]["steps"][steps:], name
