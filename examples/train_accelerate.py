"""Accelerate. The Loader shards itself, so it is registered for checkpoints and not passed to `prepare`.

It pads nothing, so the ranks' last batches may differ in size, which `gather` and `gather_for_metrics` cannot take.
Metrics are exact from sums that are reduced once, or from lists that are gathered as objects.

accelerate launch --num_processes 2 examples/train_accelerate.py checkpoints/
ACCELERATE_USE_CPU=true torchrun --nproc-per-node 2 examples/train_accelerate.py checkpoints/
"""

import argparse
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from common import network, shapes
from torch.nn.functional import cross_entropy

import pixelpipe as pp


@torch.no_grad()
def evaluate(accelerator: Accelerator, model: torch.nn.Module, test: pp.Pipe) -> list[bool]:
    """Whether each image was classified rightly, over all ranks."""
    model, right = accelerator.unwrap_model(model), []
    for batch in pp.Loader(test, 16, device=accelerator.device):
        right += (model(batch["image"]).argmax(1) == batch["label"]).tolist()
    return gather_object(right)


def main(checkpoints: Path, limit: int | None) -> None:
    accelerator = Accelerator()
    train, test = shapes(limit)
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
        right = evaluate(accelerator, model, test)
        accelerator.print(f"epoch {epoch}: trained on {int(seen)} images, and {sum(right)} of {len(right)} are right")
        accelerator.save_state(str(checkpoints))
    accelerator.end_training()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", type=Path)
    parser.add_argument("--limit", type=int, help="use only this many images")
    main(**vars(parser.parse_args()))
