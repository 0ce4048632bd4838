"""The training recipe from shards and archives, against a folder of the same images.

python -m benchmarks.shards FOLDER

The loader has one worker. A ratio is the median of those in each round. Needs Linux and nginx.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import shutil
import statistics
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import psutil
import torch

import pixelpipe as pp
from benchmarks.nginx import nginx
from pixelpipe import transforms as T

BATCH, PER_SHARD, DELAY, ROUNDS = 50, 100, 0.05, 3
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def recipe(module=T, *conversion):
    geometry = [module.RandomResizedCrop(224), module.RandomHorizontalFlip(), *conversion]
    return module.Compose([*geometry, module.ToDtype(torch.float32, scale=True), module.Normalize(MEAN, STD)])


def lay_out(source, scratch, count):
    """The same images as a folder, a tar, a stored zip and shards."""
    found = sorted(path for path in source.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not found:
        raise SystemExit(f"there are no JPEGs in {source}")
    with tarfile.open(scratch / "all.tar", "w") as tar, zipfile.ZipFile(scratch / "all.zip", "w") as archive:
        for number, path in zip(range(count), itertools.cycle(found)):
            name = f"{number % 10}/{number:06d}.jpg"
            (copy := scratch / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            tar.add(copy, name)
            archive.write(copy, name)
    pp.write_shards(pp.folder(scratch / "folder"), scratch / "site" / "%04d.tar", max_count=PER_SHARD)
    os.sync()


def loader(pipe, workers=1):
    return pp.Loader(pipe.transform(recipe()), BATCH, shuffle=True, num_workers=workers)


def shards_at(urls, cache=None, counts=PER_SHARD):
    return pp.webdataset(urls, cache, counts=counts).rename(image="jpg", label="cls")


def theirs(paths):
    import webdataset
    from torchvision.transforms import v2

    samples = webdataset.WebDataset(paths, shardshuffle=100).shuffle(100).decode("pil").to_tuple("jpg", "cls")
    batches = samples.map_tuple(recipe(v2, v2.ToImage()), int).batched(BATCH)
    return ({"image": images} for images, _ in itertools.islice(batches, 6))


def rate(batches):
    started = time.perf_counter()
    return sum(len(batch["image"]) for batch in batches) / (time.perf_counter() - started)


def report(rounds, pairs):
    for name in rounds[0]:
        print(f"  {name:36}{statistics.median(each[name] for each in rounds):5.0f} images/s")
    for name, base in pairs:
        ratios = [each[name] / each[base] for each in rounds]
        print(f"  {f'{name} / {base}':36}{statistics.median(ratios):5.2f}×  ({min(ratios):.2f} to {max(ratios):.2f})")


def take_turns(loaders, count):
    """Each round's images/s for each loader, over an epoch of `count` images."""
    rounds, turns = [], random.Random(0)
    for _ in range(ROUNDS):
        epochs, seconds = {name: iter(each) for name, each in loaders.items()}, dict.fromkeys(loaders, 0.0)
        for _ in range(count // BATCH):
            for name in turns.sample(list(epochs), len(epochs)):
                started = time.process_time()
                next(epochs[name])
                seconds[name] += time.process_time() - started
        rounds.append({name: count / spent for name, spent in seconds.items()})
    print(f"Turns at single batches, by the CPU time of all threads, over {ROUNDS} epochs of {count} images")
    return rounds


def by_batch(scratch, urls, count):
    """These differ by less than a machine's speed drifts in a second, so they take turns at single batches."""
    pipes = {
        "folder": pp.folder(scratch / "folder"),
        "tar": pp.folder(scratch / "all.tar"),
        "stored zip": pp.folder(scratch / "all.zip"),
        "local shards": shards_at(scratch / "site" / "index.json", counts=None),
        "warm cache": shards_at(urls, scratch / "warm"),
        "warm cache, no counts": shards_at(urls, scratch / "warm", None),
    }
    loaders = {name: loader(pipe, workers=0) for name, pipe in pipes.items()}
    for name, each in loaders.items():
        rate(each if "cache" in name else itertools.islice(each, 3))
    rounds = take_turns(loaders, count)
    report(rounds, [(name, "folder") for name in pipes if name != "folder"])


def by_epoch(scratch, urls):
    warm, cold = (loader(shards_at(urls, scratch / name)) for name in ("warm", "cold"))
    paths = [str(path) for path in (scratch / "site").glob("*.tar")]
    rate(warm)
    rounds = []
    for _ in range(ROUNDS):
        rounds.append({"warm cache": rate(warm), "cold cache": rate(cold), "webdataset package": rate(theirs(paths))})
        shutil.rmtree(scratch / "cold")
    print(f"Turns at whole epochs, by the clock. nginx waits {DELAY * 1000:.0f} ms before each response")
    report(rounds, [("warm cache", "webdataset package"), ("cold cache", "warm cache")])


def peak_memory(root, shards, repeats):
    """Peak PSS over an uncached epoch, above that at its start."""
    urls = [f"{root}/{number % shards:04d}.tar?copy={number}" for number in range(repeats)]
    process = psutil.Process()
    before = process.memory_full_info().pss
    return max(process.memory_full_info().pss for _ in loader(shards_at(urls))) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of JPEGs, which are repeated as needed")
    parser.add_argument("--shards", type=int, default=20)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["TORCH_HOME"] = name  # where the table of local shards goes
        lay_out(arguments.folder, scratch, arguments.shards * PER_SHARD)
        with nginx(scratch / "site", DELAY) as root:
            peaks = []
            for count in (16, 160):
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    peaks.append(pool.apply(peak_memory, (root, arguments.shards, count)) / 1e6)
            urls = f"{root}/{{0000..{arguments.shards - 1:04d}}}.tar"
            print("With a core to spare for downloads")
            by_epoch(scratch, urls)
            print("On one core")
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
            by_batch(scratch, urls, arguments.shards * PER_SHARD)
            by_epoch(scratch, urls)
        print(f"Peak memory: {peaks[0]:.0f} MB for 16 shards, {peaks[1]:.0f} MB for 160: {peaks[1] / peaks[0]:.2f}×")


if __name__ == "__main__":
    main()
