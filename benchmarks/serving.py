"""Serving, one file a call: python -m benchmarks.serving FOLDER [speed photos pixels top1 threads]

speed    a saved Predictor's preprocessing against torchvision's, and pp.read against the Loader, on one core
photos   12-megapixel photos with draft, against Pillow's draft, on one core
pixels   how many images have the Loader's pixels from pp.read, from saved Predictors and from C++
top1     how many of resnet18's predictions equal the Loader's, from C++ and from ONNX Runtime
threads  eight threads that call one saved Predictor 10,000 times, with bad files among the good

The C++ rows need `make cpp`.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import torch
from torch import nn
from torchvision import io
from torchvision.transforms import v2

import pixelpipe as pp
from benchmarks import data
from benchmarks.contenders import pillow_draft
from benchmarks.contenders.torchvision_pil import to_float
from benchmarks.recipes import Case, float_steps, uint8_steps
from pixelpipe import transforms as T

CLASSIFY = Path(__file__).parents[1] / "build/torch/classify"
ROUNDS = 7


def recipe(module, name="eval"):
    steps = [*uint8_steps(module, name), module.ToDtype(torch.float32, scale=True), *float_steps(module, name)]
    return module.Compose(steps)


def saved(case, model=None, name="model.pt", **options):
    path = pp.export(pp.Predictor(recipe(T), model or nn.Identity(), **options), case.scratch / name)
    return torch.jit.load(path) if path.suffix == ".pt" else torch.export.load(path).module()


def paths_of(case):
    data.prepare([case])
    return [path for path, _ in data.files(case)]


def contents(paths):
    return [io.read_file(path) for path in paths]


def loaded(case):
    return torch.cat([batch["image"] for batch in pp.Loader(pp.folder(case.folder).transform(recipe(T)), 50)])


def in_cpp(case, paths):
    """The class and the score of each file, from the model that was last saved."""
    lines = subprocess.check_output([CLASSIFY, case.scratch / "model.pt", *paths], text=True).splitlines()
    return [(int(line.split("\t")[-2]), float(line.split("\t")[-1])) for line in lines]


def race(count, contenders):
    """Each contender is (a function that reads `count` images, the one to compare it with). They take turns."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    times = {name: [] for name in contenders}
    for _ in range(ROUNDS + 1):
        for name, (read, _) in contenders.items():
            start = time.perf_counter()
            read()
            times[name].append((time.perf_counter() - start) * 1000 / count)
    os.sched_setaffinity(0, cores)
    ms = {name: statistics.median(values[1:]) for name, values in times.items()}
    print("| | ms an image | against | its time over ours | ours over its |\n|---|---|---|---|---|")
    for name, (_, peer) in contenders.items():
        ratios = f"{peer} | {ms[peer] / ms[name]:.2f} | {ms[name] / ms[peer]:.2f}" if peer else "| |"
        print(f"| {name} | {ms[name]:.3f} | {ratios} |")


def over(inputs, function):
    def read():
        for item in inputs:
            function(item)

    return read


def speed(case):
    paths = paths_of(case)
    files, theirs = contents(paths), recipe(v2)
    lists = [[file] for file in files]
    contenders = {
        "torchvision": (over(files, lambda file: theirs(io.decode_image(file, io.ImageReadMode.RGB))[None]), None),
        "Predictor, .pt": (over(lists, saved(case)), "torchvision"),
        "Predictor, .pt2": (over(lists, saved(case, name="model.pt2")), "torchvision"),
        "Predictor": (over(lists, pp.Predictor(recipe(T), nn.Identity())), "torchvision"),
    }
    for name in ("eval", "train"):
        chain = recipe(T, name)
        loader = pp.Loader(pp.folder(case.folder).transform(chain), 50, num_workers=0)
        contenders[f"Loader, {name}"] = over(loader, len), None
        contenders[f"pp.read, {name}"] = over(paths, lambda path, chain=chain: pp.read(path, chain)), f"Loader, {name}"
    race(len(paths), contenders)


def photos(case):
    case = Case("photos", 1, 1, case.folder, case.scratch)
    paths, ours, finish = paths_of(case), recipe(T), v2.Compose(to_float(case))
    contenders = {
        "Pillow's draft": (over(paths, lambda path: finish(pillow_draft.read(path, pillow_draft.centre))), None),
        "Predictor, .pt": (over([[file] for file in contents(paths)], saved(case, draft=True)), "Pillow's draft"),
        "pp.read": (over(paths, lambda path: pp.read(path, ours, draft=True)), "Pillow's draft"),
    }
    race(len(paths), contenders)


class Checksum(nn.Module):
    """A score that depends on every bit of an image, since the C++ program prints only scores."""

    def forward(self, batch):
        bits = (batch.double() * 2**40).long().flatten(1) % 65_521
        return (bits * torch.arange(1, bits.shape[1] + 1)).sum(1, keepdim=True).double()


def pixels(case):
    paths, expected, chain = paths_of(case), loaded(case), recipe(T)
    made = {"pp.read": [pp.read(path, chain) for path in paths], "pp.read of the list": pp.read(paths, chain)}
    for name in ("model.pt", "model.pt2"):
        predictor = saved(case, name=name)
        made[name] = [predictor([file])[0] for file in contents(paths)]
    for name, images in made.items():
        print(f"{name}: {sum(map(torch.equal, images, expected))} of {len(paths)} identical")
    saved(case, Checksum())
    sums = [float(Checksum()(image[None])) for image in expected]
    same = sum(score == wanted for (_, score), wanted in zip(in_cpp(case, paths), sums, strict=True))
    print(f"C++: {same} of {len(paths)} identical")


def top1(case):
    import onnxruntime
    import timm

    paths, model = paths_of(case), timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    expected = torch.cat([model(batch).argmax(1) for batch in loaded(case).split(25)])
    saved(case, model)
    path = pp.export(pp.Predictor(recipe(T), model), case.scratch / "model.onnx", decode=False)
    session = onnxruntime.InferenceSession(path)
    guesses = {
        "C++": [label for label, _ in in_cpp(case, paths)],
        "ONNX Runtime": [session.run(None, {"image": pp.read(path).numpy()})[0].argmax() for path in paths],
    }
    for name, labels in guesses.items():
        print(f"{name}: {int((torch.tensor(labels) == expected).sum())} of {len(paths)} equal the Loader's")


def threads(case):
    files, expected, predictor = contents(paths_of(case)), loaded(case), saved(case)

    def call(number):
        row = number % len(files)
        if number % 7:
            return "right" if torch.equal(predictor([files[row]])[0], expected[row]) else "wrong"
        try:
            predictor([files[row], files[row][: len(files[row]) // 2] if number % 2 else files[row][100:]])
        except RuntimeError as error:
            return "refused by place" if "cannot decode files[1]" in str(error) else "wrong"
        return "wrong"

    with ThreadPoolExecutor(8) as pool:
        for start in range(0, 10_000, 2_000):
            results = list(pool.map(call, range(start, start + 2_000)))
            counts = ", ".join(f"{results.count(kind)} {kind}" for kind in ("right", "refused by place", "wrong"))
            print(f"to call {start + 2_000:,}: {counts}; {psutil.Process().memory_info().rss >> 20} MB resident")


def main():
    parts = {part.__name__: part for part in (speed, photos, pixels, top1, threads)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="a folder of JPEG photos")
    parser.add_argument("parts", nargs="*", help="by default, all")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part called {unknown.pop()}")
    warnings.filterwarnings("ignore", "`torch.jit")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for name in options.parts or parts:
            print(f"\n{name}\n")
            parts[name](Case("eval", 1, 1, options.folder.resolve(), Path(scratch)))


if __name__ == "__main__":
    main()
