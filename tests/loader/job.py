"""A job for torchrun: it goes through several loaders in step, and records each rank's batches and rank 0's states."""

import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import pixelpipe as pp
from tests.samples import recipe

GLOBAL_BATCH = 8


def loaders(work, world):
    sources = json.loads((work / "sources.json").read_text())
    pipes = {
        "folder": pp.folder(sources["folder"]),
        "archive": pp.folder(sources["archive"]),
        "shards": pp.webdataset(sources["shards"], counts=sources["counts"]),
    }
    options = {"shuffle": True, "seed": 7, "lanes": 2, "window": 2}
    pipes["shards"] = pipes["shards"].rename(image="jpg;jpeg;png").select("image")
    return {name: pp.Loader(pipe.transform(recipe()), GLOBAL_BATCH // world, **options) for name, pipe in pipes.items()}


def uneven_stream():
    """Rank 0's share keeps 30 samples, and rank 1's only 10."""
    return pp.Loader(pp.Pipe(range(60)).filter(lambda x: x % 2 == 0 or x < 20), 4)


def record_stream(work, rank):
    loader, resumed, steps = uneven_stream(), uneven_stream(), []
    for batch in loader:
        dist.barrier()
        steps.append({"batch": batch.tolist(), "state": loader.state_dict()})
    resumed.load_state_dict(steps[0]["state"])
    (work / f"stream-{rank}.json").write_text(json.dumps({"steps": steps, "resumed": [b.tolist() for b in resumed]}))


def main(work, output, die_after):
    dist.init_process_group("gloo")
    rank, running = dist.get_rank(), loaders(work, dist.get_world_size())
    if die_after:
        record_stream(work, rank)
        one_step = pp.Loader(range(8), 4, shuffle=True)
        if rank == 0:
            next(iter(one_step))
        (work / f"peek-{rank}.json").write_text(json.dumps([batch.tolist() for batch in one_step]))
    else:
        for name, state in json.loads((work / "states.json").read_text()).items():
            running[name].load_state_dict(state)
    for step, batches in enumerate(zip(*running.values(), strict=True), 1):
        torch.save(dict(zip(running, batches, strict=True)), output / f"{step:02}-{rank}.pt")
        if die_after and rank == 0:
            (work / "states.json").write_text(json.dumps({name: it.state_dict() for name, it in running.items()}))
        dist.barrier()
        if step == die_after:
            os.kill(os.getpid(), signal.SIGKILL)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
