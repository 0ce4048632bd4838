"""The training recipe from Parquet files and Hugging Face datasets, against `datasets` and a folder of the same images.

python -m benchmarks.tables FOLDER

Everything runs on one core, with no workers. A ratio is the median of those in each round. Needs Linux.
"""

import argparse
import itertools
import os
import random
import tempfile
import time
from pathlib import Path

import torch

import pixelpipe as pp
from benchmarks.runner import in_fresh_process
from benchmarks.shards import BATCH, MEAN, STD, loader, report, take_turns

FILES, CLASSES = 4, 100


def lay_out(source, scratch, count):
    """The same images, sorted by class: as a folder, as `datasets` saves them, and as Parquet of both usual kinds."""
    import datasets
    import pyarrow.parquet

    datasets.disable_progress_bars()
    found = sorted(path for path in source.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not found:
        raise SystemExit(f"there are no JPEGs in {source}")
    images = [path.read_bytes() for path in itertools.islice(itertools.cycle(found), count)]
    labels = [number * CLASSES // count for number in range(count)]
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (path := scratch / f"folder/{label:03}/{number:06}.jpg").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image)
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(num_classes=CLASSES))
    dataset = datasets.Dataset.from_dict({"image": images, "label": labels}, features)
    dataset.save_to_disk(scratch / "saved")
    for folder in ("plain", "snappy"):
        (scratch / folder).mkdir()
    for number in range(FILES):
        dataset.shard(FILES, number).to_parquet(plain := scratch / f"plain/{number}.parquet", batch_size=100)
        table = pyarrow.parquet.read_table(plain)
        pyarrow.parquet.write_table(table, scratch / f"snappy/{number}.parquet", row_group_size=100)


def theirs(dataset):
    """With torchvision's first API, which has less overhead on PIL images than v2."""
    from torchvision import transforms as v1

    steps = [v1.RandomResizedCrop(224), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(MEAN, STD, inplace=True)]
    transform = v1.Compose(steps)

    def apply(rows):
        images = (image if image.mode == "RGB" else image.convert("RGB") for image in rows["image"])
        return {"image": list(map(transform, images)), "label": rows["label"]}

    return torch.utils.data.DataLoader(dataset.with_transform(apply), BATCH, shuffle=True)


def speed(scratch, count):
    import datasets

    dataset = datasets.load_from_disk(scratch / "saved")
    pipes = {
        "folder": pp.folder(scratch / "folder"),
        "Pipe(dataset)": pp.Pipe(dataset).decode(),
        "parquet": pp.parquet(scratch / "plain"),
        "snappy parquet": pp.parquet(scratch / "snappy"),
    }
    loaders = {name: loader(pipe, workers=0) for name, pipe in pipes.items()} | {"datasets": theirs(dataset)}
    for name, each in loaders.items():
        started = time.process_time()
        next(iter(each))
        print(f"  the first batch of {name} took {time.process_time() - started:.2f} s")
    rounds = take_turns(loaders, count)
    report(rounds, [(name, base) for base in ("datasets", "folder") for name in list(pipes)[1:]])


def mixing(scratch):
    def classes(pipe):
        epochs = [pp.Loader(pipe.select("label"), BATCH, shuffle=True, seed=seed) for seed in range(5)]
        return sum(len(set(batch["label"].tolist())) for epoch in epochs for batch in epoch)

    labels = [sample["label"] for sample in pp.folder(scratch / "folder").select("label")]
    shuffled = [random.Random(seed).sample(labels, len(labels)) for seed in range(5)]
    true = sum(len(set(order[start : start + BATCH])) for order in shuffled for start in range(0, len(order), BATCH))
    print(f"Classes in a batch, against a true shuffle: {classes(pp.parquet(scratch / 'plain')) / true:.3f}×")


def resident(field):
    return next(
        int(line.split()[1]) / 1e3 for line in Path("/proc/self/status").read_text().splitlines() if field in line
    )


def peak_memory(folder, repeats):
    """Peak RSS over a first epoch, which also indexes the files: in all, and above that before it."""
    import pyarrow.parquet  # noqa: F401

    (links := folder.with_name(f"{folder.name}-{repeats}")).mkdir()
    for number in range(FILES * repeats):
        os.link(folder / f"{number % FILES}.parquet", links / f"{number}.parquet")
    before = resident("VmRSS")
    for _ in loader(pp.parquet(links)):
        pass
    return resident("VmHWM"), resident("VmHWM") - before


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.tables", description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of JPEGs, which are repeated as needed")
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--only", choices=["speed", "memory"])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as name:
        lay_out(arguments.folder, scratch := Path(name), arguments.images)
        if arguments.only != "memory":
            speed(scratch, arguments.images)
            mixing(scratch)
        for kind in ("plain", "snappy") if arguments.only != "speed" else ():
            few, many = (in_fresh_process(peak_memory, scratch / kind, repeats) for repeats in (1, 10))
            for what, a, b in zip(("in all", "above the imports"), few, many, strict=True):
                print(f"Peak memory, {kind}, {what}: {a:.0f} MB, and {b:.0f} MB for ten times the files: {b / a:.2f}×")


if __name__ == "__main__":
    main()
