"""Writes what a release's users may have stored. Run it once, with that release: `python -m tests.release.store`."""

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
from tests.release.pipes import STORED
from tests.samples import MEAN, STD, picture
from tests.storage.server import Server
from tests.transforms.cases import CASES, annotated, textured

CACHED_URL = "http://127.0.0.1:18437"


def serve(server):
    for path in (STORED / "shards").iterdir():
        server.put(path.name, path.read_bytes())
    return server.root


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
    found = {}
    with Server() as server:
        for name, make in pipes.pipes(root, serve(server)).items():
            for shuffle in (False, True):
                loader = pipes.loader(make, shuffle)
                loader.set_epoch(1)
                next(iter(loader))
                state, resumed = loader.state_dict(), pipes.loader(make, shuffle)
                resumed.load_state_dict(state)
                found[f"{name}, shuffle={shuffle}"] = {"state": state, "next": pipes.following(resumed)}
    (STORED / "checkpoints.json").write_text(lines(found))


def store_files(root):
    pp.write_shards(pp.folder(root / "photos"), STORED / "shards/s-%d.tar", max_count=6)
    pp.write_shards(pp.coco(root / "photos", root / "coco.json").take(2), STORED / "coco-shards/c-%d.tar")
    (root / "indexed").mkdir()
    with contextlib.chdir(root / "indexed"):
        pp.folder(padded_tar(Path("padded.tar")))
    shutil.copytree(root / "indexed", STORED / "archive-index", ignore=shutil.ignore_patterns("padded.tar", "*.lock"))
    with Server(port=int(CACHED_URL.rpartition(":")[2])) as server:
        list(pp.webdataset(serve(server) + "/s-0.tar", cache=STORED / "cache"))


def without_paths(path):
    """Saved code names the files that it came from."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if not name.endswith(".debug_pkl")}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, re.sub(rb'File \\"[^"]*/', b'File \\\\"', data) if name.endswith(".json") else data)


def store_modules():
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
    for case in CASES:
        try:
            torch.save(case.transform, io.BytesIO())
            inputs = {"image": textured(20, 27)}
            saved.append((case.transform, inputs, case.transform.forward_sample(inputs, 5)))
        except Exception:  # it holds a lambda, or takes another kind of input
            continue
    saved.append((train, sample, train.forward_sample(sample, 5)))
    torch.save({"transforms": saved, "predictor": predictor}, STORED / "pickled.pt")
    with torch.no_grad():
        expected = {"file": file, "logits": predictor([file]), "sample": sample, "moved": saved[-1][2]}
    torch.save(expected, STORED / "expected.pt")


if __name__ == "__main__":
    STORED.mkdir()
    (STORED / "signatures.json").write_text(lines(interface.signatures()))
    (STORED / "commands.json").write_text(lines(interface.commands()))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PIXELPIPE_HOME"] = f"{folder}/home"
        root = pipes.write_data(Path(folder))
        store_files(root)
        store_checkpoints(root)
    store_modules()
