"""DistributedDataParallel with a checkpoint. Stop it at any time, and start it again on any number of ranks.

torchrun --nproc-per-node 2 examples/train_ddp.py checkpoint.pt
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from common import network, shapes
from torch.nn.functional import cross_entropy

import pixelpipe as pp

GLOBAL_BATCH = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--limit", type=int, help="use only this many images")
    arguments = parser.parse_args()

    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train, test = shapes(arguments.limit)
    loader = pp.Loader(train, GLOBAL_BATCH // dist.get_world_size(), shuffle=True, seed=0, device=device)
    model = network(len(train.categories)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    saved = {"model": model, "optimizer": optimizer, "loader": loader}
    if arguments.checkpoint.exists():
        for name, state in torch.load(arguments.checkpoint, map_location=device).items():
            saved[name].load_state_dict(state)
    parallel = torch.nn.parallel.DistributedDataParallel(model)

    for epoch in range(loader.epoch, arguments.epochs):
        for step, batch in enumerate(loader, 1):
            optimizer.zero_grad()
            cross_entropy(parallel(batch["image"]), batch["label"]).backward()
            optimizer.step()
            if dist.get_rank() == 0 and (step % 20 == 0 or loader.epoch > epoch):
                partial = arguments.checkpoint.with_suffix(".partial")
                torch.save({name: part.state_dict() for name, part in saved.items()}, partial)
                partial.replace(arguments.checkpoint)

        # No sample is padded or repeated, so plain sums are exact.
        totals = torch.zeros(2, dtype=torch.int64, device=device)
        with torch.no_grad():
            for batch in pp.Loader(test, 64, device=device):
                totals[0] += (model(batch["image"]).argmax(1) == batch["label"]).sum()
                totals[1] += len(batch["label"])
        dist.all_reduce(totals)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: {int(totals[0])} of {int(totals[1])} right")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
