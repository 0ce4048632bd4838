"""Writes what a release's users may have stored. Run it with that release: `python -m tests.release.store`.

For a release that has its folder already, it only adds the checkpoints that are missing.
"""

import contextlib
import io
import json
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

import torch
from torch import nn

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.release import interface, pipes
from tests.samples import MEAN, STD, picture
from tests.storage.server import Server

CACHED_URL = "http://127.0.0.1:18437"
STORED = pipes.stored(pp.__version__)


def serve(server, release):
    for path in (pipes.stored(release) / "shards").iterdir():
        server.put(f"{release}/{path.name}", path.read_bytes())
    return f"{server.root}/{release}"


def padded_tar(path):
    """An archive that is large enough for its index to be stored, with the same bytes and time everywhere."""
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as tar:
        members = {f"class{n % 2}/{n}.png": pipes.png(pipes.pixels(n)) for n in range(6)} | {"notes": bytes(300_000)}
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    os.utime(path, (1_700_000_000, 1_700_000_000))
    return path


def lines(entries):
    return "{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items()) + "\n}\n"


def store_checkpoints(root):
    path = STORED / "checkpoints.json"
    found = json.loads(path.read_text()) if path.exists() else {}
    with Server() as server:
        for name, make in pipes.pipes(pp.__version__, root, serve(server, pp.__version__)).items():
            for shuffle in (False,) if "sampler" in name else (False, True):
                loader = pipes.loader(make, shuffle)
                loader.set_epoch(1)
                next(iter(loader))
                state, resumed = loader.state_dict(), pipes.loader(make, shuffle)
                resumed.load_state_dict(state)
                found.setdefault(f"{name}, shuffle={shuffle}", {"state": state, "next": pipes.following(resumed)})
    path.write_text(lines(found))


def store_files(root):
    pp.write_shards(pp.folder(root / "photos"), STORED / "shards/s-%d.tar", max_count=6)
    pp.write_shards(pp.coco(root / "photos", root / "coco.json").take(12), STORED / "coco-shards/c-%d.tar")
    (root / "indexed").mkdir()
    with contextlib.chdir(root / "indexed"):
        pp.folder(padded_tar(Path("padded.tar")))
    shutil.copytree(root / "indexed", STORED / "archive-index", ignore=shutil.ignore_patterns("padded.tar", "*.lock"))
    with Server(port=int(CACHED_URL.rpartition(":")[2])) as server:
        list(pp.webdataset(server.put("s-0.tar", (STORED / "shards/s-0.tar").read_bytes()), cache=STORED / "cache"))
    list(in_memory().cache(STORED / "decoded-cache"))


def in_memory():
    """Its cache keys come from the files' bytes, and so are the same on every machine."""
    return pp.Pipe({"image": [pipes.png(pipes.pixels(number)) for number in range(3)]}).decode()


def converted():
    """Transforms that only `T.convert` and the containers make."""
    import albumentations as A
    import timm.data
    import torchvision
    import transformers
    from PIL import ImageOps
    from torchvision import transforms as v1

    trained = {"input_size": 16, "is_training": True, "re_prob": 1.0}
    others = [
        torchvision.models.ResNet18_Weights.DEFAULT.transforms(crop_size=12, resize_size=14),
        timm.data.create_transform(**trained, auto_augment="rand-m9-mstd0.5-inc1"),
        timm.data.create_transform(**trained, auto_augment="original"),
        timm.data.create_transform(**trained, auto_augment="augmix-m5"),
        timm.data.create_transform(**trained, train_crop_mode="rkrc"),
        timm.data.create_transform(16, crop_mode="border"),
        transformers.CLIPImageProcessor(size={"shortest_edge": 14}, crop_size=12),
    ]
    unconverted = [
        v1.Compose([v1.RandomCrop(9), ImageOps.mirror, v1.ToTensor()]),
        v1.Compose([v1.RandomCrop(9), ImageOps.mirror]),
        v1.Compose([v1.RandomCrop(9), torch.fliplr]),
        A.Compose([A.HorizontalFlip(p=1)]),
    ]
    return [*map(T.convert, others), *(T.Compose([other]) for other in unconverted)]


def without_paths(path):
    """Saved code names the files that it came from."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if not name.endswith(".debug_pkl")}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, re.sub(rb'File \\"[^"]*/', b'File \\\\"', data) if name.endswith(".json") else data)


def store_modules():
    from tests.transforms.cases import CASES, annotated, textured

    torch.manual_seed(0)
    train = T.Compose([T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.ColorJitter(0.3, 0.3), T.ToTensor()])
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten(), nn.Linear(144, 5))
    steps = T.Compose([T.Resize(10), T.CenterCrop(8), T.ToTensor(), T.Normalize(MEAN, STD)])
    predictor, file = pp.Predictor(steps, model), torch.frombuffer(bytearray(picture(0)), dtype=torch.uint8)
    pp.export(train, STORED / "transform.pt")
    pp.export(predictor, STORED / "predictor.pt")
    pp.export(predictor, STORED / "predictor.pt2")
    for name in ("transform.pt", "predictor.pt", "predictor.pt2"):
        without_paths(STORED / name)
    sample = {name: value for name, value in annotated(20, 27).items() if torch.is_tensor(value)}
    saved = []
    inputs = {"image": textured(20, 27)}
    for transform in converted():
        saved.append((transform, inputs, transform.forward_sample(inputs, 5)))
    for case in CASES:
        try:
            torch.save(case.transform, io.BytesIO())
            saved.append((case.transform, inputs, case.transform.forward_sample(inputs, 5)))
        except Exception:  # it holds a lambda, or takes another kind of input
            continue
    saved.append((train, sample, train.forward_sample(sample, 5)))
    torch.save({"transforms": saved, "predictor": predictor}, STORED / "pickled.pt")
    with torch.no_grad():
        expected = {"file": file, "logits": predictor([file]), "sample": sample, "moved": saved[-1][2]}
    torch.save(expected, STORED / "expected.pt")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PIXELPIPE_HOME"] = f"{folder}/home"
        root = pipes.write_data(Path(folder))
        if not STORED.exists():
            STORED.mkdir()
            (STORED / "signatures.json").write_text(lines(interface.signatures()))
            (STORED / "commands.json").write_text(lines(interface.commands()))
            store_files(root)
            store_modules()
        store_checkpoints(root)
