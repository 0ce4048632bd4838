import os
import shutil
import signal

import pytest

import pixelpipe as pp
from pixelpipe.packing import merging, spool
from pixelpipe.packing.output import Output
from tests.packing.jobs import Process, contents, finish, launcher, start
from tests.samples import picture
from tests.storage.fixtures import server  # noqa: F401

RESIZE = ["--resize", 48, "--quality", 90]


def alone(run, source, *options):
    run("pack", source, "alone", *options)
    return contents("alone")


@pytest.mark.parametrize("kind", ["torchrun", "srun"])
def test_ranks_write_what_one_process_does(run, own, kind):
    for number in range(0, 110, 3):  # these get the keys of others, and so need new ones in whichever shard has both
        (own / f"class0/{number:03}.jpg").write_bytes(picture(number + 500))
    for name in ("class0/000.jpeg", "class2/107.jpeg"):
        (own / name).write_bytes(b"")
    options = [*RESIZE, "--max-size", "50kB", "--on-error", "skip", "--no-shuffle"]
    printed = finish(start([own, "out", *options], 3, kind))
    assert contents("out") == alone(run, own, *options)
    assert ["Skipped 2 bad samples" in text for text in printed] == [True, False, False]


def test_counted_shards_are_shared_out_and_never_copied(run, many, monkeypatch):
    monkeypatch.delattr(merging.MergedShard, "copy_to")
    monkeypatch.setattr(shutil, "rmtree", lambda *_, **__: None)
    finish(start([many, "out", "--max-count", 19], 3))
    assert contents("out") == alone(run, many, "--max-count", 19) | {".shard-index.part": False}
    records = [os.listdir(Output("out/shard-%d.tar").spool(rank)) for rank in range(3)]
    assert [sum(name.endswith(".json") for name in names) for names in records] == [2, 2, 2]


@pytest.mark.parametrize("name", ["index.json", "{0..7}.tar"])
def test_ranks_share_remote_shards(run, many, tmp_path, server, name):  # noqa: F811
    pp.write_shards(pp.folder(many), tmp_path / "site/%d.tar", max_count=14)
    for path in (tmp_path / "site").iterdir():
        server.put(path.name, path.read_bytes())
    source, options = f"{server.root}/{name}", [*RESIZE, "--max-size", "50kB"]
    finish(start([source, "out", *options], 3))
    assert contents("out") == alone(run, source, *options)


def test_more_ranks_than_samples(run, tmp_path):
    (tmp_path / "one").mkdir()
    (tmp_path / "one/a.jpg").write_bytes(picture(0))
    finish(start(["one", "out"], 3))
    assert contents("out") == alone(run, "one")


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "dead"), [("srun", 0), ("srun", 2), ("torchrun", 0)])
def test_a_rank_that_dies_ends_the_others_and_nothing_is_published(run, many, kind, dead):
    def die_at_the_end():
        spool.SpoolWriter.finish = lambda _: os.kill(os.getpid(), signal.SIGKILL)

    options = [*RESIZE, "--max-size", "30kB"]
    ranks = [
        Process(
            [many, "out", *options], variables | {"PIXELPIPE_TIMEOUT": "1"}, die_at_the_end if rank == dead else int
        )
        for rank, variables in enumerate(launcher(kind, 3))
    ]
    results = [process.wait() for process in ranks]
    assert results.pop(dead)[0] == -signal.SIGKILL
    cause = f"rank {dead} has died" if kind == "srun" else "lost touch"
    assert all(status == 2 and cause in printed for status, printed in results), results
    assert [name for name in os.listdir("out") if name[0] != "."] == []
    finish(start([many, "out", *options], 3, kind))
    assert contents("out") == alone(run, many, *options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [([], "class2/107.jpeg"), (["--on-error", "skip", "--max-errors", 1], "more than --max-errors")],
)
def test_every_rank_says_which_file_ended_the_job(run, own, options, cause):
    for name in ["class2/107.jpeg", *["class0/000.jpeg"] * bool(options)]:
        (own / name).write_bytes(b"")
    results = [process.wait() for process in start([own, "out", "--no-shuffle", *options], 2)]
    assert all(status == 2 and cause in printed for status, printed in results), results
    assert not os.path.exists("out/shard-index.json")


def test_ranks_with_other_options_are_refused(run, many):
    ranks = [Process([many, "out", "--seed", rank], variables) for rank, variables in enumerate(launcher("srun", 2))]
    assert all(status == 2 and "ranks 0 and 1 differ" in printed for status, printed in map(Process.wait, ranks))


def test_one_rank_may_write_by_itself(run, many, monkeypatch):
    expected = alone(run, many)
    for name, value in (launcher("srun", 4)[0] | {"PIXELPIPE_TIMEOUT": "0.02"}).items():
        monkeypatch.setenv(name, value)
    assert "pass --alone" in run("pack", many, "out", status=2).err
    run("pack", many, "out", "--alone")
    assert contents("out") == expected
    for name, value in launcher("torchrun", 4)[0].items():
        monkeypatch.setenv(name, value)
    assert contents(pp.write_shards(pp.folder(many).shuffle(0), "script/shard-%05d.tar").parent) == expected
