import importlib
import json
import re

import numpy as np
import pytest
import torch
from PIL import Image

from tests.launch import ROOT, torchrun


@pytest.mark.slow
def test_the_ddp_example_validates_exactly_and_resumes_on_fewer_ranks(tmp_path):
    def run(ranks, epochs):
        output = torchrun(
            ranks, "examples/train_ddp.py", tmp_path / "saved.pt", "--epochs", epochs, "--limit", 101
        ).stdout
        return re.findall(r"epoch (\d): \d+ of (\d+) right", output)

    assert run(2, 2) == [("0", "101"), ("1", "101")]
    assert torch.load(tmp_path / "saved.pt")["loader"]["epoch"] == 2
    assert run(1, 3) == [("2", "101")]


def test_the_buckets_example_gives_each_image_its_caption_size_and_crop(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    example = importlib.import_module("aspect_buckets")
    y, x = np.mgrid[:200, :200]
    sizes = {f"{n}.png": size for n, size in enumerate([(100, 200), (120, 120), (190, 90), (96, 170)] * 3)}
    for name, (height, width) in sizes.items():  # each pixel holds its own row and column
        Image.fromarray(np.stack([y, x, x * 0], -1).astype(np.uint8)[:height, :width]).save(tmp_path / name)
    (tmp_path / "metadata.jsonl").write_text("\n".join(json.dumps({"file_name": name, "text": name}) for name in sizes))
    batches = list(example.loader(tmp_path, 64, 3))
    assert sorted(text for batch in batches for text in batch["text"]) == sorted(sizes)
    assert len({batch["image"].shape for batch in batches}) >= 3
    for batch in batches:
        for text, image, ids in zip(batch["text"], batch["image"], example.time_ids(batch), strict=True):
            assert (tuple(ids[:2].tolist()), tuple(ids[4:].tolist())) == (sizes[text], image.shape[1:])
            scale = max(ids[4:] / ids[:2])
            assert torch.allclose((image[:2, 0, 0] + 1) * 127.5 * scale, ids[2:4], atol=1)
    assert np.isfinite(example.train(tmp_path, 64, 3, epochs=1))


@pytest.mark.slow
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
