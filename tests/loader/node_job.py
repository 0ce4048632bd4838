"""A job on two nodes, under torchrun or Lightning's launcher. Each rank records the samples that it is given."""

import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import pixelpipe as pp


def loader(work):
    """Each node has its own cache, and its own addresses for the shards, so that the server can count by node."""
    node = int(os.environ.get("GROUP_RANK") or os.environ["NODE_RANK"])
    shards = json.loads((work / "shards.json").read_text())
    pipe = pp.webdataset(shards["urls"][node], counts=shards["counts"], cache=work / f"cache{node}")
    return pp.Loader(pipe.select("cls"), 8, shuffle=True, window=2)


def under_torchrun(work):
    from accelerate import Accelerator
    from train_accelerate import evaluate

    accelerator = Accelerator(cpu=True)
    seen = [number for batch in loader(work) for number in batch["cls"].tolist()]
    odd = torch.arange(53) % 2
    test = pp.Pipe({"image": torch.eye(2)[odd], "label": torch.ones(53, dtype=torch.int64)})
    right = evaluate(accelerator, torch.nn.Identity(), test)
    (work / f"rank{dist.get_rank()}.json").write_text(json.dumps({"seen": seen, "right": [sum(right), len(right)]}))
    dist.destroy_process_group()


def under_lightning(work):
    from tests.examples.recording import Recording, trainer

    batches, module = loader(work), Recording(lambda batch: batch["cls"].tolist())
    length = len(batches)
    fitting = trainer(work, max_epochs=1, num_nodes=2, devices=2, strategy="ddp")
    fitting.fit(module, batches)
    seen = [number for _, numbers in module.steps for number in numbers]
    (work / f"rank{fitting.global_rank}.json").write_text(json.dumps({"seen": seen, "length": length}))


if __name__ == "__main__":
    (under_torchrun if "GROUP_RANK" in os.environ else under_lightning)(Path(sys.argv[1]))
