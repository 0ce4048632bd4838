"""`write_shards` on several threads: what it encodes, the user's own code, and bad samples."""

import io
import itertools
import json
import random
import tarfile
import threading
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.image import encoders
from pixelpipe.pipes.shard_encoding import MemberNote
from pixelpipe.pipes.shard_writer import member_header
from tests.packing.jobs import contents
from tests.samples import picture


def members(index):
    with tarfile.open(index.parent / "0.tar") as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def textured(channels, dtype=torch.uint8):
    return torch.randint(256, (channels, 11, 17), generator=torch.Generator().manual_seed(channels)).to(dtype)


@pytest.mark.parametrize("name", ["a", "f" * 40 + "/" + "b" * 55])
@pytest.mark.parametrize("size", [0, 511, 8**11 - 1])
def test_a_short_header_is_tarfiles(name, size):
    header = tarfile.TarInfo(f"{name}.jpg")
    header.size = size
    assert member_header(name, MemberNote("jpg", size, "", None, None)) == header.tobuf(tarfile.USTAR_FORMAT)


@pytest.mark.parametrize("falls_short", [False, True])
def test_a_photo_is_the_jpeg_that_pillow_makes_of_the_pipes_pixels(photos, tmp_path, monkeypatch, falls_short):
    if falls_short:
        monkeypatch.setattr(encoders.os, "pread", lambda *_: b"\xff\xd8")
    pipe = pp.folder(photos).take(12).transform(T.Resize(23))
    written = members(pp.write_shards(pipe, tmp_path / "%d.tar", quality=83))
    for sample in pipe:
        Image.fromarray(sample["image"].permute(1, 2, 0).numpy()).save(file := io.BytesIO(), "JPEG", quality=83)
        assert written[sample["__key__"].partition(".")[0] + ".jpg"] == file.getvalue()


def test_only_photos_lose_anything(tmp_path):
    keyed = Image.fromarray(textured(3).permute(1, 2, 0).numpy())
    keyed.info["transparency"] = (1, 2, 3)
    photos = {"image": textured(3), "grey": textured(1), "jpg": textured(3), "pil": keyed.convert("L").copy()}
    photos["pil"].info.clear()
    exact = {
        "alpha": textured(4),
        "deep": textured(3, torch.int32).mul(257).to(torch.uint16),
        "bands": textured(13),
        "wide": textured(1).flatten().repeat(400).view(1, 1, -1),
        "segmentation": textured(1)[0],
        "depth": textured(1),
        "masks": textured(3) % 2,
    }
    others = {"keyed": keyed, "mask.png": textured(1), "undeclared": keyed.convert("L")}
    kinds = dict.fromkeys(["grey", "pil", "alpha", "deep", "bands", "wide", "keyed"], "image")
    pipe = pp.Pipe([{"__key__": "a", **photos, **exact, **others}]).declare(**kinds, depth="map")
    del photos["jpg"]  # which has the name that `image` gets
    index = pp.write_shards(pipe.select(*photos, *exact, *others), tmp_path / "%d.tar", quality=90)
    assert [name for name, data in members(index).items() if data[:2] == b"\xff\xd8"] == [
        "a.jpg",
        "a.grey.jpg",
        "a.pil.jpg",
    ]
    (found,) = pp.webdataset(index)
    assert all(found[name].tolist() == value.tolist() for name, value in exact.items())
    assert found["grey"].shape == (1, 11, 17)
    assert list(members(pp.write_shards(pipe.select("jpg"), tmp_path / "%d.tar", quality=90))) == ["a.jpg"]


PIPES = {
    "random": lambda root: pp.folder(root).shuffle(3).transform(T.RandomResizedCrop(17)),
    "sum": lambda root: pp.folder(root).transform(T.Resize(17)) + pp.folder(root).take(5),
    "mix": lambda root: pp.mix([pp.folder(root)] * 2).shuffle(1),
    "mosaic": lambda root: pp.folder(root).select("image").mosaic(32),
    "flat_map": lambda root: pp.folder(root).flat_map(lambda x: [x] * x["label"]).transform(T.RandomCrop(9)),
    "global generator": lambda root: pp.folder(root).map(lambda _: random.random(), field="label"),
    "mapped transform": lambda root: pp.folder(root).map(T.RandomCrop(9), field="image"),
    "uneven fields": lambda root: pp.Pipe(
        [{"image": textured(3).float(), **({} if row % 3 else {"a": 1}), "b": 2} for row in range(40)]
    ).transform(T.Resize(5)),
}


@pytest.mark.parametrize("name", PIPES)
def test_the_bytes_do_not_depend_on_the_workers(photos, tmp_path, name):
    def written(workers):
        torch.manual_seed(0)
        random.seed(0)
        pattern = tmp_path / f"{workers}/%d.tar"
        pp.write_shards(PIPES[name](photos), pattern, max_size=30_000, quality=90, num_workers=workers)
        return contents(pattern.parent)

    assert written(0) == written(3)
    assert len(pp.webdataset(tmp_path / "3/index.json")) == sum(1 for _ in PIPES[name](photos))


def test_the_users_functions_run_in_order_unless_workers_are_asked_for(photos, tmp_path, monkeypatch):
    monkeypatch.setattr("pixelpipe.loader.cores.allowed", lambda: range(3))
    monkeypatch.setattr("pixelpipe.loader.cores.quota", lambda: 3)
    threads, numbers = set(), itertools.count()

    def number(_):
        threads.add(threading.current_thread())
        return next(numbers)

    class Numbers(torch.utils.data.Dataset):
        def __len__(self):
            return 53

        def __getitem__(self, index):
            return {"label": number(index)}

    pipe = pp.folder(photos).map(number, field="label").transform(T.Resize(9))
    assert pp.webdataset(pp.write_shards(pipe, tmp_path / "%d.tar")).column("label").tolist() == list(range(53))
    decoded = pp.folder(photos, decoder=lambda file: [number(0), pp.read(file)][1])
    pp.write_shards(decoded.transform(T.Resize(9)), tmp_path / "%d.tar")
    pp.write_shards(Numbers(), tmp_path / "%d.tar", num_workers=3)
    assert threads == {threading.current_thread()}
    pp.write_shards(pipe, tmp_path / "%d.tar", num_workers=3)
    assert len(threads) > 1


def test_an_iterable_may_close_its_files_and_refill_its_buffers(photos, tmp_path):
    paths = sorted(photos.glob("*/*.jpeg"))[:20]

    def samples():
        frame, notes = np.zeros(3), {"seen": []}
        for number, path in enumerate(paths):
            frame[:] = notes["seen"][:] = [number]
            with path.open("rb") as file, Image.open(path) as image:
                yield {"jpg": file, "png": image, "frame": frame, "json": notes}

    found = list(pp.webdataset(pp.write_shards(samples, tmp_path / "%d.tar", num_workers=2)))
    assert [(sample["frame"][0], sample["json"]["seen"]) for sample in found] == [(n, [n]) for n in range(20)]
    for sample, path in zip(found, paths, strict=True):
        assert torch.equal(sample["jpg"], pp.read(path)) and torch.equal(sample["png"], pp.read(path))


def test_an_iterable_may_refill_any_container(tmp_path):
    def samples():
        counts, row = Counter(), []
        for number in range(3):
            counts["seen"], row[:] = number, [number]
            yield {"counts": counts, "pair": (row, "x")}

    found = pp.webdataset(pp.write_shards(samples, tmp_path / "%d.tar"))
    assert [(sample["counts"], sample["pair"]) for sample in found] == [({"seen": n}, [[n], "x"]) for n in range(3)]


@pytest.mark.parametrize("transforms", [False, True])
def test_bad_files_end_the_job_or_are_listed(own, tmp_path, transforms):
    bad = {"class0/003.jpeg": picture(3)[:-99], "class0/009.png": picture(9, "PNG")[:-99], "class2/002.jpeg": b"<html>"}
    for name, data in bad.items():
        (own / name).write_bytes(data)
    pipe, pattern = pp.folder(own).transform(T.Resize(9)) if transforms else pp.folder(own), tmp_path / "out/a-%d.tar"
    (own / "class2/005.jpeg").unlink()
    with pytest.raises(pp.DecodeError, match=r"003\.jpeg"):
        pp.write_shards(pipe, pattern)
    with pytest.raises(RuntimeError, match="max_errors"):
        pp.write_shards(pipe, pattern, on_error="skip", max_errors=3)
    assert contents(pattern.parent) == {}
    assert len(list(pp.webdataset(pp.write_shards(pipe, pattern, on_error="skip")))) == 106
    listed = [json.loads(line) for line in (tmp_path / "out/a-skipped.jsonl").read_text().splitlines()]
    assert [entry["key"] for entry in listed] == [*bad, "class2/005.jpeg"]
    assert all(entry["key"] in entry["error"] for entry in listed)
    pp.write_shards(pipe.take(1), pattern)
    assert contents(pattern.parent).keys() - {".pixelpipe"} == {"a-0.tar", "a-index.json"}


def test_a_set_with_no_good_sample_is_an_error(tmp_path):
    with pytest.raises(RuntimeError, match="no good sample"):
        pp.write_shards(pp.Pipe([{"image": b""}]).decode(), tmp_path / "%d.tar", on_error="skip")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("wrong", [{"quality": 0}, {"quality": 101}, {"num_workers": -1}, {"on_error": "replace"}])
def test_a_wrong_argument_is_named(tmp_path, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        pp.write_shards([{"cls": 1}], tmp_path / "%d.tar", **wrong)
