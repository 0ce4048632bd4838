"""Local shards."""

import io
import pickle
import resource
import shutil

import pytest
import torch

import pixelpipe as pp
from pixelpipe.formats import archive, shard_set
from pixelpipe.formats.listing import ArchiveError
from tests.samples import recipe, write_folder
from tests.storage.fixtures import together
from tests.storage.making import shard, tar_of


def write(folder, counts, payload=0):
    for number, count in enumerate(counts):
        (folder / f"{number:04d}.tar").write_bytes(shard(number, count, payload))
    return folder / "*.tar"


def classes(pipe):
    return [sample["cls"] for sample in pipe]


def test_local_shards_are_indexed_and_shuffled_globally(tmp_path):
    pipe = pp.webdataset(write(tmp_path, [3, 0, 2, *[10] * 20]))
    assert (len(pipe), pipe[3]["cls"], pipe[3]["__url__"]) == (205, 2000, str(tmp_path / "0002.tar"))
    assert classes(pickle.loads(pickle.dumps(pipe))) == classes(pipe) == sorted(classes(pipe))
    batch = next(iter(pp.Loader(pipe, 50, shuffle=True, window=1)))
    assert len(set(batch["__url__"])) > 12


def test_shards_give_the_same_fused_batches_as_their_folder(tmp_path):
    folder = pp.folder(write_folder(tmp_path / "images", 30))
    pp.write_shards(folder, tmp_path / "%d.tar", max_count=7)
    shards = pp.webdataset(tmp_path / "*.tar").rename(image="jpg;png", label="cls").transform(recipe())
    assert shards.explain().splitlines()[-1] == folder.transform(recipe()).explain().splitlines()[-1]
    loaders = (pp.Loader(pipe, 8, shuffle=True) for pipe in (shards, folder.transform(recipe())))
    for ours, theirs in zip(*loaders, strict=True):
        assert torch.equal(ours["image"], theirs["image"]) and torch.equal(ours["label"], theirs["label"])


def test_shards_are_scanned_once_until_one_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(shard_set, "_IN_MEMORY", 16)
    pattern, scans, real = write(tmp_path, [3, 3, 3], 100_000), [], archive._scan
    monkeypatch.setattr(archive, "_scan", lambda *arguments: scans.append(arguments[0].name) or real(*arguments))
    old = pickle.dumps(pp.webdataset(pattern))
    assert (len(pp.webdataset(pattern)), len(scans)) == (9, 3)
    (tmp_path / "0001.tar").write_bytes(shard(7, 1))
    assert classes(pp.webdataset(pattern)) == [0, 1, 2, 7000, 2000, 2001, 2002]
    assert scans[3:] == [str(tmp_path / "0001.tar")]
    with pytest.raises(ArchiveError, match="changed"):
        pickle.loads(old)


def test_short_labels_come_from_the_index_byte_for_byte(tmp_path):
    labels = [b"0", b"-12\n", b"\xff", b"1\0\0", b"\xff" * 8, b"12345678"]
    members = {f"{number}.cls": data for number, data in enumerate([b"", b"123456789", *labels])}
    (tmp_path / "a.tar").write_bytes(tar_of(members))
    pipe = pp.webdataset(tmp_path / "a.tar", decoder=None)
    assert classes(pipe) == list(members.values())
    (tmp_path / "a.tar").unlink()
    assert classes(pipe[2:]) == labels


def test_a_compressed_shard_survives_the_loss_of_its_unpacked_copy(tmp_path):
    (tmp_path / "a.tar").write_bytes(tar_of({"a.bin": (data := shard(0, 3, 100_000))}, mode="w:gz"))
    for _ in range(2):
        assert pp.webdataset(tmp_path / "a.tar")[0]["bin"] == data
        shutil.rmtree(tmp_path / ".pixelpipe")


def test_the_fingerprint_does_not_depend_on_the_folder(tmp_path):
    found = []
    for name, counts in (("a", [2, 3]), ("b", [2, 3]), ("c", [3, 2])):
        (tmp_path / name).mkdir()
        found.append(pp.webdataset(write(tmp_path / name, counts))._source.fingerprint())
    assert found[0] == found[1] != found[2]


def test_shards_hold_no_descriptors(tmp_path):
    pattern = write(tmp_path, [1] * 1500)

    def read():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        own = pp.urls(pattern).map(lambda name: (name, open(name, "rb")))  # noqa: SIM115
        for pipe in (pp.webdataset(pattern), own.webdataset().decode()):
            assert sorted(classes(pipe.shuffle(0))) == list(range(0, 1_500_000, 1000))

    together(1, read)


@pytest.mark.parametrize("indexed", [True, False])
def test_a_users_own_pairs_are_read_each_epoch(indexed):
    pairs = [(f"mine-{number}", io.BytesIO(shard(number, 2))) for number in range(2)]
    pipe = pp.Pipe(pairs if indexed else lambda: iter(pairs)).webdataset().decode()
    assert classes(pipe) == classes(pipe) == [0, 1, 1000, 1001]
    assert next(iter(pipe))["__url__"] == "mine-0"


def test_filtering_the_names_gives_a_stream_that_is_still_shuffled(tmp_path):
    names = pp.urls(write(tmp_path, [2] * 20)).filter(lambda name: not name.endswith("0000.tar"))
    pipe = names.popen().webdataset().decode()
    assert classes(pipe)[:3] == [1000, 1001, 2000]
    mixed = classes(pipe.shuffle(0))
    assert sorted(mixed) == classes(pipe) and max(mixed[:16]) > 10_000


def test_a_missing_shard_or_a_wrong_count_is_named(tmp_path):
    pattern = write(tmp_path, [2, 3])
    with pytest.raises(FileNotFoundError, match=r"0002\.tar"):
        pp.webdataset(tmp_path / "{0000..0002}.tar")
    with pytest.raises(IsADirectoryError, match=r"\*\.tar"):
        pp.webdataset(tmp_path)
    with pytest.raises(ArchiveError, match=r"0001\.tar holds 3 samples, but .* says 2"):
        pp.webdataset(pattern, counts=2)
