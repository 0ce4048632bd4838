import errno
import json
import os
import threading

import pytest
import torch

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.image import encoders
from pixelpipe.pipes.shard_writer import ShardFile
from tests.packing.jobs import contents, kill_and_run_again
from tests.samples import picture

OFFSET = {"label": 0}


def small(root, size=24):
    return pp.folder(root).transform(T.Resize(size))


def write(pipe, folder, **options):
    return pp.write_shards(pipe, folder / "%d.tar", **{"max_count": 20, "quality": 90, "num_workers": 0, **options})


def fresh(pipe, tmp_path, **options):
    return contents(write(pipe, tmp_path / "fresh", **options).parent)


@pytest.mark.parametrize("limits", [{}, {"max_count": None, "max_size": 60_000}])
@pytest.mark.parametrize("as_stream", [False, True])
def test_a_job_that_is_run_again_keeps_its_finished_shards(many, tmp_path, encodes, limits, as_stream):
    pipe = pp.folder(many).filter(lambda label: label < 9, field="label") if as_stream else pp.folder(many)
    pipe, out = pipe.transform(T.Resize(24)), tmp_path / "out"
    encodes.interrupt(100, lambda: write(pipe, out, **limits))
    assert [path.name for path in out.iterdir()] == [".index.part"]
    finished = {path.stem: path.with_suffix(".tar").stat() for path in out.glob(".*/*/*.json")}
    listed = json.loads(write(pipe, out, **limits, num_workers=2).read_text())["shardlist"]
    assert len(finished) >= 3
    assert encodes.count == sum(shard["nsamples"] for shard in listed[len(finished) :])
    assert all((out / f"{name}.tar").stat().st_mtime_ns == old.st_mtime_ns for name, old in finished.items())
    assert contents(out) == fresh(pipe, tmp_path, **limits)


def replace_a_file(root, patch):
    path = root / "class1/004.jpeg"
    before = path.stat()
    path.write_bytes(picture(999).ljust(before.st_size, b"\0"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def change_the_encoder(root, patch):
    patch.setattr(encoders, "versions", lambda: ["later"])
    patch.setattr(encoders, "_jpeg", lambda image, quality, profile, jpeg=encoders._jpeg: jpeg(image, 20, profile))


CHANGES = {
    "a changed file": replace_a_file,
    "an added file": lambda root, patch: (root / "class1/000.jpeg").write_bytes(picture(999)),
    "a removed file": lambda root, patch: (root / "class1/004.jpeg").unlink(),
    "fewer files": lambda root, patch: small(root).take(30),
    "another class": lambda root, patch: (root / "class0").rename(root / "class9"),
    "another size": lambda root, patch: small(root, 25),
    "another colour": lambda root, patch: pp.folder(root, color="L").transform(T.Resize(24)),
    "another order": lambda root, patch: small(root).shuffle(1),
    "another field": lambda root, patch: small(root).rename(target="label"),
    "another quality": lambda root, patch: {"quality": 50},
    "another limit": lambda root, patch: {"max_count": 7},
    "another encoder": change_the_encoder,
    "a damaged shard": lambda root, patch: os.truncate(next(root.parent.glob("out/.*/*/1.tar")), 999),
    "a damaged record": lambda root, patch: next(root.parent.glob("out/.*/*/1.jsonl")).open("r+b", 0).write(bytes(9)),
}


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("change", CHANGES)
def test_no_stale_shard_is_kept(own, tmp_path, encodes, monkeypatch, change):
    encodes.interrupt(100, lambda: write(small(own), tmp_path / "out"))
    changed = CHANGES[change](own, monkeypatch)
    pipe, options = changed if isinstance(changed, pp.Pipe) else small(own), changed if type(changed) is dict else {}
    assert contents(write(pipe, tmp_path / "out", **options).parent) == fresh(pipe, tmp_path, **options)


@pytest.mark.parametrize("step", ["RandomCrop", "CenterCrop"])
def test_no_shard_of_another_albumentations_pipeline_is_kept(many, tmp_path, encodes, step):
    A = pytest.importorskip("albumentations")

    def job(side, name):
        torch.manual_seed(0)
        pipe = pp.folder(many).transform(A.Compose([getattr(A, step)(side, side)]))
        return contents(write(pipe, tmp_path / name).parent)

    encodes.interrupt(100, lambda: job(24, "out"))
    assert job(16, "out") == job(16, "fresh")


def test_what_the_users_code_gives_decides_what_is_kept(many, tmp_path, encodes, monkeypatch):
    pipe = pp.folder(many).map(lambda label: label + OFFSET["label"] * (label == 1), "label").transform(T.Resize(24))
    encodes.interrupt(100, lambda: write(pipe, tmp_path / "out"))
    monkeypatch.setitem(OFFSET, "label", 10)
    write(pipe, tmp_path / "out")
    assert 70 < encodes.count < 90  # the first class has 37 samples
    assert contents(tmp_path / "out") == fresh(pipe, tmp_path)


@pytest.mark.parametrize("seed", [0, 1])
def test_random_draws_are_kept_only_under_the_same_seed(many, tmp_path, encodes, seed):
    def job(seed, name):
        torch.manual_seed(seed)
        return contents(write(pp.folder(many).transform(T.RandomCrop(24)), tmp_path / name).parent)

    encodes.interrupt(100, lambda: job(0, "out"))
    found = job(seed, "out")
    assert (encodes.count == 110) == (seed != 0)
    assert found == job(seed, "fresh")


def test_a_job_that_a_bad_file_ended_goes_on_with_skip_and_back(own, tmp_path, encodes):
    (own / "class1/100.jpeg").write_bytes(b"<html>")
    with pytest.raises(pp.DecodeError, match=r"100\.jpeg"):
        write(small(own), tmp_path / "out")
    encodes.interrupt(45, lambda: write(small(own), tmp_path / "out", on_error="skip"))
    with pytest.raises(pp.DecodeError, match=r"100\.jpeg"):
        write(small(own), tmp_path / "out")
    encodes.count = 0
    write(small(own), tmp_path / "out", on_error="skip")
    assert encodes.count <= 30
    assert contents(tmp_path / "out") == fresh(small(own), tmp_path, on_error="skip")


def test_a_full_disk_leaves_the_earlier_set_whole_and_loses_no_finished_shard(many, tmp_path, encodes, monkeypatch):
    def fill_up(shard, finish=ShardFile.finish):
        if shard._file.name.endswith("3.tar"):
            raise OSError(errno.ENOSPC, "full")
        return finish(shard)

    earlier = contents(write(small(many).take(50), tmp_path / "out").parent)
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"no space left.*run the job again"):
        patch.setattr(ShardFile, "finish", fill_up)
        write(small(many, 25), tmp_path / "out", on_error="skip")
    assert contents(tmp_path / "out") == earlier | {".index.part": False}
    encodes.count = 0
    write(small(many, 25), tmp_path / "out")
    assert encodes.count == 50
    assert contents(tmp_path / "out") == fresh(small(many, 25), tmp_path)


def test_two_jobs_with_one_output_take_turns(many, tmp_path):
    pipes = [small(many), small(many, 25).take(50)]
    jobs = [threading.Thread(target=write, args=(pipe, tmp_path / "out")) for pipe in pipes]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    assert contents(tmp_path / "out") in [fresh(pipe, tmp_path) for pipe in pipes]


def test_jobs_that_are_killed_at_random_moments_give_the_same_bytes(many, tmp_path):
    kill_and_run_again(many, tmp_path, ["--resize", 48, "--quality", 90, "--max-size", "40kB"], kills=3)
