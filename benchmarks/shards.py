"""The training recipe from shards and archives, against a folder of the same images.

python -m benchmarks.shards FOLDER

Contenders take turns at whole epochs on one core, and a ratio is the median of those in each round.
"Spare core" has the same one worker, and a second core that downloads can use. Needs nginx.
"""

import argparse
import itertools
import multiprocessing
import os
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

BATCH, PER_SHARD, DELAY = 50, 100, 0.05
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


def loader(pipe):
    return pp.Loader(pipe.transform(recipe()), BATCH, shuffle=True, num_workers=1)


def remote(urls, cache, counts=PER_SHARD):
    return loader(pp.webdataset(urls, cache, counts=counts).rename(image="jpg", label="cls"))


def theirs(paths):
    import webdataset
    from torchvision.transforms import v2

    samples = webdataset.WebDataset(paths, shardshuffle=100).shuffle(100).decode("pil").to_tuple("jpg", "cls")
    batches = samples.map_tuple(recipe(v2, v2.ToImage()), int).batched(BATCH)
    return ({"image": images} for images, _ in itertools.islice(batches, 8))


def rate(batches):
    """Images per second, and per second of this process's CPU time."""
    started, cpu = time.perf_counter(), time.process_time()
    images = sum(len(batch["image"]) for batch in batches)
    return images / (time.perf_counter() - started), images / (time.process_time() - cpu)


def on_cores(cores, batches):
    """The threads of an iteration inherit the cores of the one that starts it."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    return batches


def speed(scratch, root, shards, seconds):
    urls = f"{root}/{{0000..{shards - 1:04d}}}.tar"
    kept = {
        name: loader(pp.folder(scratch / path))
        for name, path in (("folder", "folder"), ("tar", "all.tar"), ("stored zip", "all.zip"))
    }
    kept["local shards"] = loader(pp.webdataset(scratch / "site" / "index.json").rename(image="jpg", label="cls"))
    kept["warm cache"] = remote(urls, scratch / "warm")
    kept["warm cache, no counts"] = remote(urls, scratch / "warm", None)
    rate(kept["warm cache"])
    rate(kept["warm cache, no counts"])
    cold = {name: remote(urls, scratch / "cold" / name) for name in ("cold cache", "cold, spare core")}
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    paths = [str(path) for path in (scratch / "site").glob("*.tar")]
    rounds, deadline = [], time.monotonic() + seconds
    while not rounds or time.monotonic() < deadline:
        turns = [*kept.items(), *cold.items(), ("webdataset package", theirs(paths))]
        turns = turns[:: -1 if len(rounds) % 2 else 1]
        rounds.append({name: rate(on_cores(cores[-1 - ("spare" in name) :], each)) for name, each in turns})
        shutil.rmtree(scratch / "cold")
        os.sync()

    print(f"{len(rounds)} rounds of {shards * PER_SHARD} images in {shards} shards; nginx waits {DELAY * 1000:.0f} ms")
    for name in rounds[0]:
        print(f"  {name:24}{statistics.median(each[name][0] for each in rounds):7.0f} images/s")
    pairs = [(name, "folder") for name in kept if name != "folder"]
    for name, base in [*pairs, ("warm cache", "webdataset package"), *((name, "warm cache") for name in cold)]:
        ratios, by_cpu = ([each[name][clock] / each[base][clock] for each in rounds] for clock in (0, 1))
        spread = f"({min(ratios):.2f} to {max(ratios):.2f}); by CPU time {statistics.median(by_cpu):.2f}×"
        print(f"  {f'{name} / {base}':36}{statistics.median(ratios):5.2f}×  {spread}")


def peak_memory(root, shards, repeats):
    """Peak PSS over an uncached epoch, above that at its start."""
    urls = [f"{root}/{number % shards:04d}.tar?copy={number}" for number in range(repeats)]
    process = psutil.Process()
    before = process.memory_full_info().pss
    return max(process.memory_full_info().pss for _ in remote(urls, None)) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of JPEGs, which are repeated as needed")
    parser.add_argument("--shards", type=int, default=24)
    parser.add_argument("--seconds", type=float, default=36, help="no round starts after this")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["TORCH_HOME"] = name  # where the table of local shards goes
        lay_out(arguments.folder, scratch, arguments.shards * PER_SHARD)
        with nginx(scratch / "site", DELAY) as root:
            peaks = []
            for count in (10, 100):
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    peaks.append(pool.apply(peak_memory, (root, arguments.shards, count)) / 1e6)
            speed(scratch, root, arguments.shards, arguments.seconds)
        print(f"Peak memory: {peaks[0]:.0f} MB for 10 shards, {peaks[1]:.0f} MB for 100: {peaks[1] / peaks[0]:.2f}×")


if __name__ == "__main__":
    main()
