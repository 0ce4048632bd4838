"""A pipe in torch's own DataLoader. `as_dataset()` leaves shuffling and sharding to the sampler.

torchrun --nproc-per-node 2 examples/stock_dataloader.py
"""

import torch
import torch.distributed as dist
from common import network, shapes
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, DistributedSampler


def main() -> None:
    dist.init_process_group("gloo")
    train, _ = shapes()
    dataset = train.as_dataset()
    sampler = DistributedSampler(dataset, seed=0)
    loader = DataLoader(dataset, batch_size=16, sampler=sampler, num_workers=1)
    model = torch.nn.parallel.DistributedDataParallel(network(len(train.categories)))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)

    for epoch in range(2):
        sampler.set_epoch(epoch)
        seen = torch.tensor(0)
        for batch in loader:
            optimizer.zero_grad()
            cross_entropy(model(batch["image"]), batch["label"]).backward()
            optimizer.step()
            seen += len(batch["label"])
        dist.all_reduce(seen)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: {int(seen)} of {len(train)} images")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
