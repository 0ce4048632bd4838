"""Loaders note seek points in JPEG files, which change no pixel."""

import copy
import gc
import os
import pickle

import pytest
import torch
from PIL import Image
from torchvision import transforms

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.image import seek_table
from pixelpipe.image.seek_table import SeekTable, shared_table
from pixelpipe.storage import control_groups
from tests.image.support import encoded, textured, to_pil
from tests.samples import assert_same_batches

KINDS = [{}, {"subsampling": 0}, {"restart_marker_rows": 1}, {"restart_marker_blocks": 7}, {"optimize": True}]


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setattr(SeekTable, "_current", None)  # a loader of another test may still be alive
    (tmp_path / "photos").mkdir()
    paths = [tmp_path / f"photos/{number}.jpg" for number in range(len(KINDS))]
    for number, (path, options) in enumerate(zip(paths, KINDS, strict=True)):
        path.write_bytes(encoded(to_pil(textured(200, 330, seed=number)), quality=90, **options))
    return paths


class Crops(torch.utils.data.Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        crop = transforms.RandomResizedCrop(32, scale=(0.05, 0.5))
        return transforms.functional.to_tensor(crop(Image.open(self.paths[index])))


def cropping(paths, **options):
    pipe = pp.Pipe([{"__key__": path.name, "image": path.read_bytes()} for path in paths]).decode()
    return pp.Loader(pipe.transform(T.RandomResizedCrop(32, scale=(0.05, 0.5))), 3, shuffle=True, **options)


def in_epochs(loader, count):
    torch.manual_seed(0)
    return [batch for _ in range(count) for batch in loader]


@pytest.mark.parametrize("options", [{"num_workers": 0}, {"num_workers": 2}, {"num_workers": 2, "processes": True}])
def test_every_epoch_is_what_it_would_be_without_them(paths, monkeypatch, options):
    loader = cropping(paths, **options)
    batches = in_epochs(loader, 8)
    assert 0 < shared_table().bytes_used < sum(path.stat().st_size for path in paths) / 40
    del loader
    gc.collect()
    assert SeekTable._current() is None

    monkeypatch.setattr(seek_table, "memory_limit", lambda: 0)
    assert shared_table() is None
    assert_same_batches(in_epochs(cropping(paths, num_workers=0), 8), batches)


@pytest.mark.slow
@pytest.mark.parametrize(("context", "epochs"), [(None, 8), ("fork", 3), ("spawn", 1)])
def test_a_dataloaders_workers_note_them_for_those_that_follow(paths, context, epochs):
    options = {"batch_size": 3, "num_workers": int(bool(context))}
    loader = pp.DataLoader(Crops(paths * 3), multiprocessing_context=context, **options)
    ours = in_epochs(loader, epochs)
    assert shared_table().bytes_used > 0
    theirs = in_epochs(torch.utils.data.DataLoader(Crops(paths * 3), **options), epochs)
    assert torch.equal(torch.cat(ours), torch.cat(theirs))


def test_a_file_that_is_replaced_by_one_of_the_same_size_and_time_gives_its_new_pixels(paths):
    old, new = (path.read_bytes().ljust(200_000, b"\0") for path in (paths[0], paths[4]))
    paths[0].write_bytes(old)
    loader, before = pp.DataLoader(Crops(paths[:1] * 10), 10), paths[0].stat()
    in_epochs(loader, 1)
    paths[0].write_bytes(new)
    os.utime(paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert torch.equal(*in_epochs(loader, 1), *in_epochs(torch.utils.data.DataLoader(loader.dataset, 10), 1))


def test_a_copy_of_a_loader_uses_the_same_table(paths):
    loader = pp.DataLoader(Crops(paths))
    for duplicate in (copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))):
        assert duplicate.collate_fn._deferrer.seek_table is shared_table() is loader.collate_fn._deferrer.seek_table


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_the_table_takes_a_small_share_of_a_containers_memory(paths, tmp_path, monkeypatch, name):
    limit = tmp_path / "sys/fs/cgroup" / name
    limit.parent.mkdir(parents=True)
    limit.write_text(f"{64 * 1000}\n")
    monkeypatch.setattr(control_groups, "_ROOT", tmp_path)
    loader = cropping(paths, num_workers=0)
    in_epochs(loader, 2)
    assert 0 < shared_table().bytes_used <= 1000
