"""`.cache()`: the same samples as with no cache, each made once, and never an old one."""

import functools
import json
import os
import pickle
import resource
import shutil
import signal
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.cache import segments
from pixelpipe.cache.serialize import pack, unpack
from pixelpipe.storage.errors import ChangedError
from tests.image.support import encoded, textured

KEPT, LEFT_OUT = "decoded, and kept in the cache", "decoded, and not kept in the cache"
AUGMENT = T.Compose([T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.ColorJitter(0.4, 0.4)])
COUNT = 12


def same(one, other):
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return list(one) == list(other) and all(same(one[name], other[name]) for name in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, torch.Tensor):
        return one.dtype == other.dtype and torch.equal(one, other)
    if isinstance(one, np.ndarray):
        return one.dtype == other.dtype and np.array_equal(one, other)
    return one == other


def epoch(pipe, **options):
    """The samples, and how many images were decoded for the cache or left out of it."""
    loader = pp.Loader(pipe, 5, **{"shuffle": True, "num_workers": 0, "collate_fn": list} | options)
    samples = [sample for batch in loader for sample in batch]
    slow = Counter(loader.stats()["slow_images"])
    return samples, (slow[KEPT], slow[LEFT_OUT])


def check(build, folder, entries=COUNT, **options):
    """`build(cache)` gives the same samples with no cache, a cold one, and a warm one in a new pipe."""
    expected, _ = epoch(build(lambda pipe: pipe))
    for made in (entries, 0):
        samples, counts = epoch(build(lambda pipe: pipe.cache(folder, **options)))
        assert same(samples, expected) and expected
        assert counts == (made, 0)


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


@pytest.fixture
def root(tmp_path):
    for number in range(COUNT):
        path = tmp_path / f"data/class{number % 2}/{number}.{('jpg', 'png', 'webp')[number % 3]}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(textured(40 + number, 57, seed=number).transpose(1, 2, 0)).save(path)
    return tmp_path / "data"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


def tenfold(label):
    return 10 * label


def halves(data):
    return data.subset(range(5)), data.subset(range(5, COUNT))


def shards(root):
    if not (root.parent / "s-index.json").exists():
        pp.write_shards(pp.folder(root), str(root.parent / "s-%d.tar"), max_count=5)
    return pp.webdataset(str(root.parent / "s-index.json"))


def in_memory(root):
    return pp.Pipe([{"image": path.read_bytes()} for path in sorted(root.glob("*/*"))]).decode()


PIPES = {
    "files": lambda root, cache: cache(pp.folder(root)).transform(AUGMENT),
    "nothing after": lambda root, cache: cache(pp.folder(root)),
    "resized": lambda root, cache: cache(pp.folder(root).transform(T.Resize(20))).transform(AUGMENT),
    "chains": lambda root, cache: (
        cache(pp.folder(root).transform(T.Resize(20)).transform(T.CenterCrop(18)).map(tenfold, field="label"))
        .map(tenfold, field="label")
        .transform(AUGMENT)
        .transform(T.RandomRotation(30))
    ),
    "floats": lambda root, cache: cache(pp.folder(root).transform(T.ToDtype(torch.float32, True))).transform(AUGMENT),
    "pil": lambda root, cache: cache(pp.folder(root).decode("pil")).transform(AUGMENT),
    "grey": lambda root, cache: cache(pp.folder(root).decode(color="L")).transform(AUGMENT),
    "decoded again": lambda root, cache: cache(pp.folder(root)).decode(color="L"),
    "sum": lambda root, cache: cache(
        (halves(pp.folder(root))[0].transform(T.Resize(20)) + halves(pp.folder(root))[1]).transform(T.Pad(2))
    ).transform(AUGMENT),
    "stream": lambda root, cache: cache(pp.folder(root).transform(T.Resize(20)).filter(bool)).transform(AUGMENT),
    "tuples": lambda root, cache: cache(pp.folder(root).to_tuple("image", "label")),
    "zip": lambda root, cache: cache(pp.folder(root.parent / "a.zip")).transform(AUGMENT),
    "shards": lambda root, cache: cache(shards(root).rename(image="jpg;png;webp")).transform(AUGMENT),
    "bytes": lambda root, cache: cache(in_memory(root).transform(T.Resize(20))).transform(AUGMENT),
}


@pytest.mark.parametrize("name", PIPES)
def test_cold_and_warm_epochs_are_those_of_a_pipe_with_no_cache(root, folder, name):
    shutil.make_archive(str(root.parent / "a"), "zip", root)
    check(functools.partial(PIPES[name], root), folder)


def test_two_caches_in_one_pipe_both_keep_their_images(root, folder):
    def build(cache):
        return cache(cache(pp.folder(root)).transform(T.Resize(20))).transform(AUGMENT)

    check(build, folder, 2 * COUNT)


def annotated(shift=0):
    def sample(number):
        mask = Image.fromarray(textured(60, 90, 1, number)[0] % 5).convert("P")
        mask.putpalette(bytes(range(255, 0, -1)))
        return {
            "image": encoded(textured(60, 90, seed=number)),
            "target": encoded(textured(60, 90, seed=99 + number), "PNG"),
            "segmentation": encoded(np.asarray(mask)[None], "PNG"),
            "boxes": torch.tensor([[3.0 + shift, 4, 50, 40 + number], [20, 9, 88, 55]]),
            "labels": torch.tensor([number, 7]),
            "masks": torch.from_numpy(textured(60, 90, 2, number) % 2),
            "name": f"sample {number}",
        }

    return pp.Pipe([sample(number) for number in range(4)]).declare(target="image").decode()


@pytest.mark.parametrize(("before", "entries"), [(None, 12), (T.Resize(50), 4)], ids=["files", "resized"])
def test_annotations_stay_with_their_pixels(folder, before, entries):
    def build(cache, shift=0):
        data = annotated(shift).transform(before) if before else annotated(shift)
        return cache(data).transform(T.Compose([T.RandomCrop(30), T.RandomHorizontalFlip(), T.SanitizeBoundingBoxes()]))

    check(build, folder, entries)
    check(functools.partial(build, shift=9), folder, 4 if before else 0)


@pytest.mark.filterwarnings("ignore:the annotations of")
@pytest.mark.parametrize("before", [None, T.Resize(30)], ids=["files", "resized"])
def test_outlines_are_keyed_undrawn_and_a_recorded_size_is_still_checked(root, folder, before):
    def build(cache, right=30, height=40):
        image = {"id": 1, "file_name": "class0/0.jpg", "height": height, "width": 57}
        outline = {"id": 1, "image_id": 1, "category_id": 1, "segmentation": [[2, 2, right, 5, 20, 35]]}
        content = {"images": [image], "annotations": [outline], "categories": [{"id": 1, "name": "a"}]}
        (path := root.parent / "coco.json").write_text(json.dumps(content))
        data = pp.coco(root, path)
        return cache(data.transform(before) if before else data).transform(T.RandomCrop(25))

    check(build, folder, 1)
    check(functools.partial(build, right=50), folder, 1 if before else 0)
    with pytest.raises(ValueError, match=r"0\.jpg"):
        epoch(build(lambda pipe: pipe.cache(folder), height=45))


@pytest.mark.parametrize(("before", "entries"), [(None, 2), (T.Resize(8), 1)], ids=["files", "resized"])
def test_masks_in_colours_are_kept_as_classes_for_each_palette(tmp_path, folder, before, entries):
    colours = [(255, 0, 0), (0, 0, 255)]
    for name, pixels in (
        ("images", textured(9, 7).transpose(1, 2, 0)),
        ("masks", np.uint8(colours)[textured(9, 7)[0] % 2]),
    ):
        (tmp_path / name).mkdir()
        Image.fromarray(pixels).save(tmp_path / name / "a.png")

    def build(cache, palette=colours):
        data = pp.folder(tmp_path / "images", paired={"segmentation": tmp_path / "masks"}, palette=palette)
        return cache(data.transform(before) if before else data)

    check(build, folder, entries)
    check(functools.partial(build, palette=colours[::-1]), folder, 1)


def test_a_later_transform_records_the_way_back_through_the_cache(root, folder):
    def build(cache):
        return cache(pp.folder(root).transform(T.Resize(20))).transform(T.RandomCrop(8), record=True)

    (expected, _), *others = epoch(build(lambda pipe: pipe)), *(epoch(build(lambda p: p.cache(folder))) for _ in "12")
    for samples, _ in others:
        for sample, plain in zip(samples, expected, strict=True):
            assert same(sample["image"], plain["image"]) and same(sample["original_size"], plain["original_size"])
            torch.testing.assert_close(sample["to_original"], plain["to_original"])


def test_a_mask_that_is_declared_after_the_cache_keeps_its_class_ids(folder):
    mask = Image.fromarray(textured(9, 7, 1)[0] % 5).convert("P")
    mask.putpalette(bytes(range(255, 0, -1)))
    mask.save(path := folder.parent / "mask.png")
    data = pp.Pipe([{"png": path.read_bytes()}]).decode().cache(folder).rename(segmentation="png")
    assert [np.array_equal(data[0]["segmentation"], mask) for _ in range(2)] == [True, True]


def test_a_changed_file_is_decoded_again_even_with_its_old_size_and_time(tmp_path, folder):
    path = tmp_path / "data/a/0.bmp"
    path.parent.mkdir(parents=True)
    data = None
    for seed in range(3):
        path.write_bytes(encoded(textured(9, 7, seed=seed), "BMP"))
        os.utime(path, (1, 1))
        data = data or pp.folder(tmp_path / "data").cache(folder)
        assert np.array_equal(data[0]["image"], textured(9, 7, seed=seed))


def test_a_pipe_over_old_shards_never_gets_the_new_ones_entries(tmp_path, folder):
    def written(seed):
        samples = [{"image": encoded(textured(9, 7, seed=seed), "BMP"), "label": seed}]
        return pp.webdataset(pp.write_shards(pp.Pipe(samples), str(tmp_path / "s-%d.tar"))).cache(folder)

    old = written(0)
    old[0]
    written(1)[0]
    with pytest.raises(ChangedError):
        old[0]


def test_each_stage_and_setting_has_entries_of_its_own(root, folder):
    for data in (pp.folder(root), pp.folder(root).decode(color="L")):
        for transform in (T.Resize(20), T.Resize(21), T.Resize(20, "nearest"), T.Resize(20, antialias=False)):
            check(lambda cache, data=data, transform=transform: cache(data.transform(transform)), folder)


def test_subsets_and_other_orders_share_entries(root, folder):
    epoch(pp.folder(root).cache(folder))
    assert epoch(pp.folder(root).shuffle(1).subset([3, 1, 7]).cache(folder))[1] == (0, 0)


def test_what_the_user_does_to_a_sample_does_not_reach_the_cache(root, folder):
    data = pp.folder(root).cache(folder)
    for _ in range(2):
        data[0]["image"].zero_()
    assert same(data[0], pp.folder(root)[0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda data: data.transform(AUGMENT), "RandomResizedCrop, which is random"),
        (lambda data: data + data.transform(T.RandomCrop(4)), "RandomCrop, which is random"),
        (lambda data: data.map(T.RandomCrop(4), field="image"), "RandomCrop, which is random"),
        (lambda data: data.mosaic(16), "mosaic, which is random"),
        (lambda data: data.map(max, field="label", rng=True), "rng=True, which is random"),
        (lambda data: data.map(dict), r"dict in \.map\(dict\) change. Pass key="),
        (lambda data: data.transform(T.Lambda(abs)), "abs in .transform change. Pass key="),
        (lambda data: data.decode(Image.open), r"open in \.decode\(open\) change. Pass key="),
        (lambda data: pp.Pipe(Counting("a")), "runs your own code"),
    ],
)
def test_a_random_stage_is_refused_and_the_users_code_needs_a_key(root, folder, build, message):
    with pytest.raises(ValueError, match=message):
        build(pp.folder(root)).cache(folder)


class Counting(torch.utils.data.Dataset):
    calls = 0

    def __init__(self, split):
        self.split = split

    def __len__(self):
        return 6

    def __getitem__(self, index):
        Counting.calls += 1
        return {"image": torch.from_numpy(textured(9, 7, seed=index + ord(self.split))), "label": index}


def test_a_datasets_items_are_read_once_for_each_key_and_split(folder):
    def build(cache, split="a"):
        return cache(pp.Pipe(Counting(split)).subset([5, 0, 3]).transform(T.Pad(1))).transform(AUGMENT)

    Counting.calls = 0
    check(build, folder, 3, key="v1")
    assert Counting.calls == 12  # with no cache, with a cold one, and to check the new entries and the old ones
    check(build, folder, 3, key="v2")
    check(functools.partial(build, split="b"), folder, 3, key="v2")


def test_a_function_of_a_path_runs_again_when_that_file_changes(root, folder):
    def load(path):
        return {"image": Image.open(path).convert("L"), "words": [path.stem, None, (1.5, b"x")]}

    paths = sorted(root.glob("*/*"))
    check(lambda cache: cache(pp.Pipe(paths).map(load).decode()), folder, key=1)
    shutil.copy(paths[1], paths[0])
    check(lambda cache: cache(pp.Pipe(paths).map(load).decode()), folder, 1, key=1)


def test_values_come_back_with_their_types():
    tv_tensors = pytest.importorskip("torchvision.tv_tensors")
    palette = Image.fromarray(textured(9, 7).transpose(1, 2, 0)).quantize(5)
    boxes = tv_tensors.BoundingBoxes([[1, 2, 3, 4]], format="XYWH", canvas_size=(9, 7))
    value = {
        3: [None, True, 2**70, float("inf"), "é\udc80", b"", Path("a/b"), (), np.float32(1.5), np.zeros((0, 2))],
        "tensors": [torch.tensor(2), torch.ones(2, 3).T, torch.ones(3).bfloat16(), torch.tensor([True]), boxes],
        "images": [palette, palette.convert("1"), palette.convert("I"), tv_tensors.Mask(torch.ones(2, 2))],
    }
    back = unpack(pack(value))
    assert same(back, value)
    assert vars(back["tensors"][-1]) == vars(boxes)


def test_a_value_that_only_pickle_could_store_is_made_each_time(root, folder):
    data = pp.folder(root).map(lambda sample: {"image": sample["image"], "tags": {1}}).cache(folder, key=1)
    with pytest.warns(UserWarning, match="holds a set"):
        samples, counts = epoch(data)
    assert counts == (0, COUNT) and samples[0]["tags"] == {1}


@pytest.mark.parametrize("name", ["files", "resized"])
def test_a_bad_file_fails_as_it_does_with_no_cache(root, folder, name):
    (root / "class0/0.jpg").write_text("junk")
    expected, _ = epoch(PIPES[name](root, lambda pipe: pipe), on_error="skip")
    data = PIPES[name](root, lambda pipe: pipe.cache(folder))
    assert len(expected) == COUNT - 1
    assert all(same(epoch(data, on_error="skip")[0], expected) for _ in range(2))
    with pytest.raises(ValueError, match=r"0\.jpg"):
        epoch(data)


@pytest.mark.parametrize("name", ["files", "floats"])
@pytest.mark.parametrize("max_size", [1, 60_000])
def test_what_does_not_fit_is_decoded(root, folder, name, max_size):
    expected, _ = epoch(PIPES[name](root, lambda pipe: pipe))
    data = PIPES[name](root, lambda pipe: pipe.cache(folder, max_size))
    (cold, (kept, left)), (warm, counts) = epoch(data), epoch(data)
    assert same(cold, expected) and same(warm, expected)
    assert bool(kept) == (max_size > 1) and left == COUNT - kept > 0 and counts == (0, left)
    assert size_of(folder) <= max_size


def test_entries_that_nobody_uses_make_room(root, folder):
    for size in (40, 41, 42):
        assert epoch(pp.folder(root).transform(T.Resize(size)).cache(folder, "120kB"))[1] == (COUNT, 0)
        assert size_of(folder) <= 120_000


@pytest.mark.parametrize(("free", "most"), [(160_000, 80_000), (60_000, 10_000), (40_000, 0)])
def test_by_default_it_takes_half_of_the_free_space_and_never_the_last(root, folder, monkeypatch, free, most):
    usage = type(shutil.disk_usage(root))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage(10**6, 0, free - size_of(folder)))
    assert len(epoch(pp.folder(root).cache(folder))[0]) == COUNT
    assert most - 9_000 <= size_of(folder) <= most


def test_a_full_disk_costs_only_time(root, folder):
    expected, limits = epoch(pp.folder(root))[0], resource.getrlimit(resource.RLIMIT_FSIZE)
    data = pp.folder(root).cache(folder)
    data[0]
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.warns(UserWarning, match="cannot write to the cache"):
            samples, (kept, left) = epoch(data)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert same(samples, expected) and left
    samples, counts = epoch(pp.folder(root).cache(folder))
    assert same(samples, expected) and counts == (COUNT - 1 - kept, 0)


@pytest.mark.parametrize("damage", ["zeros", "cut", "index", "removed"])
def test_a_damaged_cache_is_mended(root, folder, damage):
    data = pp.folder(root).cache(folder)
    expected, _ = epoch(data)
    (segment,) = folder.glob("*/*.segment")
    if damage == "zeros":
        with segment.open("r+b") as file:
            os.pwrite(file.fileno(), bytes(100), 20_000)
    elif damage == "removed":
        shutil.rmtree(folder)
    else:
        os.truncate(*((segment, 20_000) if damage == "cut" else (segment.with_name("index"), 40)))
    samples, (kept, _) = epoch(again := pp.folder(root).cache(folder))
    assert same(samples, expected) and kept
    assert epoch(again)[1] == (0, 0) and same(epoch(data)[0], expected)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_that_is_killed_leaves_its_entries_to_the_others(root, folder):
    data = pp.folder(root).transform(T.Resize(20)).cache(folder)
    data[0]
    if not (child := os.fork()):
        try:
            data[1], data[2]
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(child, 0)
    samples, counts = epoch(data)
    assert counts == (COUNT - 3, 0) and same(samples, epoch(pp.folder(root).transform(T.Resize(20)))[0])


@pytest.mark.parametrize("options", [{"num_workers": 3}, {"num_workers": 2, "processes": True}])
def test_workers_fill_it_together(root, folder, options):
    expected, _ = epoch(PIPES["resized"](root, lambda pipe: pipe))
    data = PIPES["resized"](root, lambda pipe: pipe.cache(folder))
    for pipe, made in ((data, COUNT), (pickle.loads(pickle.dumps(data)), 0)):
        samples, counts = epoch(pipe, **options)
        assert same(samples, expected) and counts == (made, 0)


def test_a_checkpoint_from_a_pipe_with_no_cache_resumes_with_one(root, folder):
    plain, cached = (
        pp.Loader(PIPES["resized"](root, cache), 4, shuffle=True, num_workers=0)
        for cache in (lambda pipe: pipe, lambda pipe: pipe.cache(folder))
    )
    batches = iter(plain)
    next(batches)
    cached.load_state_dict(plain.state_dict())
    assert same(list(cached), list(batches))


def test_explain_says_what_is_kept_and_where(root, folder):
    lines = PIPES["resized"](root, lambda pipe: pipe.cache(folder, "2GB")).explain().splitlines()
    place = lines.index("  .cache()")
    assert "only for samples that are not in the cache" in lines[place - 1]
    assert "decode, Resize" in "".join(lines[:place])
    assert f"{folder}/decoded-1, which holds" in lines[place + 1] and "at most 2,000 MB" in lines[place + 1]
    assert "one native call" in lines[place + 3] and "decode" not in "".join(lines[place + 2 :])


def test_clearing_spares_what_is_in_use_and_other_files(root, folder):
    in_use = pp.folder(root).cache(folder)
    epoch(in_use), epoch(pp.folder(root).decode(color="L").cache(folder))
    (folder / segments.LAYOUT / "notes.txt").write_text("mine")
    assert segments.decoded_info(folder).entries == 2 * COUNT
    assert segments.clear_decoded(folder).entries == COUNT
    assert epoch(pp.folder(root).cache(folder))[1] == (0, 0)
    del in_use
    assert segments.clear_decoded(folder).entries == COUNT
    assert [path.name for path in folder.glob("*/*")] == ["notes.txt"]
