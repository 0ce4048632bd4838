"""Accelerate. The Loader shards itself, so it is registered for checkpoints and not passed to `prepare`.

accelerate launch --num_processes 2 examples/train_accelerate.py checkpoints/
ACCELERATE_USE_CPU=true torchrun --nproc-per-node 2 examples/train_accelerate.py checkpoints/
"""

import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from common import network, shapes
from torch.nn.functional import cross_entropy

import pixelpipe as pp


def main(checkpoints: Path) -> None:
    accelerator = Accelerator()
    train, _ = shapes()
    loader = pp.Loader(train, 16, shuffle=True, seed=0, device=accelerator.device)
    model = network(len(train.categories))
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), 3e-3))
    accelerator.register_for_checkpointing(loader)
    if checkpoints.exists():
        accelerator.load_state(str(checkpoints))

    for epoch in range(loader.epoch, 2):
        for batch in loader:
            optimizer.zero_grad()
            accelerator.backward(cross_entropy(model(batch["image"]), batch["label"]))
            optimizer.step()
        seen = accelerator.reduce(torch.tensor(loader.stats()["images"], device=accelerator.device), "sum")
        accelerator.print(f"epoch {epoch}: {int(seen)} of {len(train)} images")
        accelerator.save_state(str(checkpoints))
    accelerator.end_training()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
