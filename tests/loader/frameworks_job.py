"""A job for two ranks: it records what each gets from a Loader in several settings, or the error."""

import json
import sys
from pathlib import Path

import lightning
import torch
import torch.distributed as dist
from accelerate import Accelerator
from lightning.pytorch.strategies import ModelParallelStrategy

import pixelpipe as pp
from tests.examples.recording import Recording, trainer


def numbers(data, size=2, **options):
    return [x for batch in pp.Loader(data, size, num_workers=0, **options) for x in batch.tolist()]


class Parallel(Recording):
    def configure_model(self):
        pass


def trained(module, work, **options):
    trainer(work, max_epochs=1, **options).fit(module, pp.Loader(range(8), 2, num_workers=0))
    return [x for _, batch in module.steps for x in batch]


def cases(work, rank):
    spoiled = pp.Pipe(range(8)).map(lambda x: x + 0 // (x != 3))
    fabric = lightning.Fabric(accelerator="cpu", devices=1)
    split = ModelParallelStrategy(data_parallel_size=1, tensor_parallel_size=2)
    return {
        "alike": lambda: numbers(lambda: range(20)),
        "shards itself": lambda: numbers(lambda: (torch.tensor(x) for x in range(rank, 20, 2)), steps_per_epoch=2),
        "told so": lambda: numbers(lambda: range(rank, 20, 2), rank=0, world_size=1),
        "empty batch": lambda: numbers(spoiled, 1, on_error="skip"),
        "empty batch of a stream": lambda: numbers(
            pp.Pipe(range(8)).filter(lambda _: True).map(lambda x: x + 0 // (x not in (2, 5))), 1, on_error="skip"
        ),
        "one device": lambda: trained(Recording(), work, devices=1),
        "accelerate": lambda: Accelerator(cpu=True).prepare(pp.Loader(range(8))),
        "fabric": lambda: fabric.setup_dataloaders(pp.Loader(range(8))),
        "tensor parallel": lambda: trained(Parallel(), work, devices=2, strategy=split),
    }


if __name__ == "__main__":
    dist.init_process_group("gloo")
    work, rank, found = Path(sys.argv[1]), dist.get_rank(), {}
    for name, case in cases(work, rank).items():
        try:
            found[name] = case()
        except (TypeError, ValueError, RuntimeError) as error:
            found[name] = str(error)
        dist.barrier()
    (work / f"{rank}.json").write_text(json.dumps(found))
