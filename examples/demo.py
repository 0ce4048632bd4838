"""Trains a small network, tests it on images that it has not seen, and exports it as one file that classifies JPEGs.

python examples/demo.py           on the synthetic `shapes` dataset
python examples/demo.py FOLDER    on your own images, with a folder for each class (or train/ and val/ that have)
"""

import argparse
import itertools
import sys
import time
from pathlib import Path

import torch
from rich.progress import BarColumn, Progress, TimeElapsedColumn
from torch import nn

import pixelpipe as pp
from pixelpipe import datasets
from pixelpipe import transforms as T

SIZE = 64
TO_FLOAT = [T.ToDtype(torch.float32, scale=True), T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
AUGMENT = T.Compose([T.RandomResizedCrop(SIZE, scale=(0.4, 1.0)), T.RandomHorizontalFlip(), *TO_FLOAT])
PREPARE = T.Compose([T.Resize(SIZE * 9 // 8), T.CenterCrop(SIZE), *TO_FLOAT])


def read(folder, **options):
    """The images to train on, and those that are held out."""
    if folder is None:
        return datasets.load("shapes", split="train", **options), datasets.load("shapes", split="test", **options)
    held_out = [folder / name for name in ("val", "valid", "validation", "test") if (folder / name).is_dir()]
    split = bool(held_out) and (folder / "train").is_dir()
    data = pp.folder(folder / "train" if split else folder, **options)
    if len(data.categories or ()) < 2 or len(data) < 5:
        raise ValueError(f"{folder} needs a folder for each class, with at least two classes and five images")
    return (data, pp.folder(held_out[0], categories=data.categories, **options)) if split else data.split([0.8, 0.2])


def network(classes):
    layers = []
    for inputs, outputs in itertools.pairwise([3, 16, 32, 64, 128]):
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, classes))


def train(model, loader, epochs, seconds):
    """Stops after the epochs or the seconds, whichever come first. Gives the images seen, and the time taken."""
    optimizer = torch.optim.AdamW(model.parameters())
    images, started = 0, time.perf_counter()
    with Progress("Training", BarColumn(), "{task.description}", TimeElapsedColumn()) as bar:
        task = bar.add_task("", total=1)
        for step, batch in enumerate(batch for _ in range(epochs) for batch in loader):
            done = max((step + 1) / (epochs * len(loader)), (time.perf_counter() - started) / seconds)
            optimizer.param_groups[0]["lr"] = 0.005 * max(1 - done, 0.01)
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            images += len(batch["label"])
            bar.update(task, completed=done, description=f"epoch {step // len(loader) + 1}, loss {loss.item():.3f}")
            if done >= 1:
                break
    return images, time.perf_counter() - started


def loading_rate(loader):
    """Images a second with no network to wait for."""
    images, started = 0, time.perf_counter()
    for batch in itertools.chain.from_iterable(itertools.repeat(loader)):
        images += len(batch["label"])
        if (elapsed := time.perf_counter() - started) > 1:
            return images / elapsed


@torch.no_grad()
def main(folder, output, seconds):
    torch.manual_seed(0)
    train_data, test_data = read(folder)
    classes = train_data.categories
    print(f"{len(train_data):,} images to train on and {len(test_data):,} held out, in {len(classes):,} classes")
    loader = pp.Loader(train_data.transform(AUGMENT), batch_size=50, shuffle=True, seed=0, on_error="replace")
    print(loader.explain())

    output.mkdir(parents=True, exist_ok=True)
    pp.show(next(iter(loader)), 32, categories=classes, columns=8, size=2 * SIZE).save(output / "batch.png")
    print(f"One augmented batch: {output / 'batch.png'}")
    print(f"Loading alone: {loading_rate(loader):,.0f} images/s")

    model = network(len(classes))
    with torch.enable_grad():
        images, elapsed = train(model, loader, epochs=10, seconds=seconds)
    print(f"Loading and training: {images / elapsed:,.0f} images/s")

    model.eval()
    tested = pp.Loader(test_data.shuffle().take(5000).transform(PREPARE), batch_size=50, on_error="skip")
    results = [(batch["__key__"], model(batch["image"]).argmax(1) == batch["label"]) for batch in tested]
    right = torch.cat([hits for _, hits in results])
    print(f"Accuracy on {len(right):,} held-out images: {right.float().mean():.1%} (chance: {1 / len(classes):.1%})")

    pp.export(pp.Predictor(PREPARE, model), output / "classifier.pt2")
    key = results[0][0][0]
    sample = read(folder, decoder=None)[1].subset(lambda sample: sample["__key__"] == key)[0]
    photo = output / f"example{Path(key).suffix}"
    photo.write_bytes(sample["image"])

    # All that a deployment needs: `import pixelpipe`, the exported file, and the bytes of an image.
    classifier = torch.export.load(output / "classifier.pt2").module()
    scores = classifier([torch.frombuffer(bytearray(photo.read_bytes()), dtype=torch.uint8)])[0].softmax(0)
    print(
        f"{output / 'classifier.pt2'} takes {photo} for {classes[scores.argmax()]!r} ({scores.max():.0%}); "
        f"its label is {classes[sample['label']]!r}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--output", type=Path, default=Path("demo-output"), help="default: demo-output")
    parser.add_argument("--seconds", type=float, default=30, help="the longest that training may take (default: 30)")
    torch.set_num_threads(max(1, torch.get_num_threads() // 2))  # the Loader's threads need cores too
    try:
        main(**vars(parser.parse_args()))
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
