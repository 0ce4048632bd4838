"""`.cache()` never gives what another source, other settings or another epoch's draws would."""

import enum
import io
import os
import random
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.cache.spot_check import SpotChecks
from tests.image.support import encoded, textured
from tests.pipes.test_cache import epoch, same

BIAS = 0


class Settings:
    def __init__(self, level):
        self.level = level

    def __call__(self, sample):
        return {"image": sample["image"] + self.level}


class Holding(torch.utils.data.Dataset):
    """Its last item shows what it holds. The spot checks end before that one."""

    def __init__(self, held, read):
        self.held, self.read, self.calls = held, read, 0

    def __len__(self):
        return 12

    def __getitem__(self, index):
        self.calls += 1
        level = int(self.read(self.held)) if index == 11 else 0
        return {"image": torch.from_numpy(textured(9, 7, seed=index)) // 2 + level}


def in_order(pipe, **options):
    return epoch(pipe, shuffle=False, **options)[0]


def frame(level):
    return pytest.importorskip("pandas").DataFrame({"name": ["a"] * 999, "level": np.eye(999)[500] * level})


def series(level):
    return pytest.importorskip("pandas").Series([5], index=[level])


def splits(level):
    train, test = [1], [2]
    return {"train": train, "test": test, "chosen": train if level == 1 else test}


HELD = {
    "number": (lambda level: level, lambda held: held),
    "dict": (lambda level: {"fold": {"level": level}}, lambda held: held["fold"]["level"]),
    "object": (Settings, lambda held: held.level),
    "set": (lambda level: {level}, max),
    "long list": (lambda level: [("a", level * (n == 2501)) for n in range(5000)], lambda held: held[2501][1]),
    "long array": (lambda level: np.eye(1, 5000, 2501)[0] * level, np.max),
    "tensor": (lambda level: torch.eye(70)[:, 35] * level, torch.max),
    "frame": (frame, lambda held: held["level"].max()),
    "frame's index": (series, lambda held: held.index[0]),
    "one of its own lists": (splits, lambda held: held["chosen"][0]),
    "PIL image": (lambda level: Image.new("L", (3, 2), level), lambda held: held.getpixel((0, 0))),
    "closure": (lambda level: lambda: level, lambda held: held()),
    "our transform": (lambda level: T.Compose([T.CenterCrop(level)]), lambda held: held.transforms[0].size[0]),
}


@pytest.mark.parametrize("name", HELD)
def test_datasets_that_hold_other_values_have_their_own_entries(tmp_path, name):
    make, read = HELD[name]
    for level, made in ((1, 12), (2, 12), (1, 0)):
        samples, (kept, _) = epoch(pp.Pipe(Holding(make(level), read)).cache(tmp_path, key=1), shuffle=False)
        assert same(samples, in_order(pp.Pipe(Holding(make(level), read)))) and kept == made


@pytest.mark.parametrize(
    "make",
    [Settings, lambda level: Settings(level).__call__, lambda level: partial(Settings.__call__, Settings(level))],
    ids=["object", "method", "partial"],
)
def test_functions_that_hold_other_values_have_their_own_entries(tmp_path, make):
    data = pp.Pipe([{"image": torch.from_numpy(textured(9, 7)) // 2}])
    for level in (1, 2):
        assert same(data.map(make(level)).cache(tmp_path, key=1)[0], data.map(make(level))[0])


def test_a_setting_that_changes_between_epochs_is_followed_and_a_counter_is_not(tmp_path, monkeypatch):
    dataset = Holding(Settings(1), lambda held: held.level + BIAS)
    cached = pp.Pipe(dataset).cache(tmp_path, key=1)
    for level, bias, made in ((1, 0, 12), (1, 0, 0), (2, 0, 12), (2, 5, 12), (2, 5, 0)):
        dataset.held.level = level
        monkeypatch.setitem(globals(), "BIAS", bias)
        samples, (kept, _) = epoch(cached, shuffle=False, num_workers=2)
        assert same(samples, in_order(pp.Pipe(Holding(level + bias, int)))) and kept == made


def test_a_torchvision_datasets_transform_is_followed_until_it_is_random(photos, tmp_path):
    torchvision = pytest.importorskip("torchvision")
    v1 = torchvision.transforms
    dataset = torchvision.datasets.ImageFolder(photos, v1.Compose([v1.Resize((8, 8)), v1.PILToTensor()]))
    cached = pp.Pipe(dataset).cache(tmp_path)
    assert cached[0][0].shape == (3, 8, 8)
    dataset.transform.transforms[0].size = (5, 6)
    assert cached[0][0].shape == (3, 5, 6)
    dataset.transform.transforms[0] = v1.RandomCrop(4)
    with pytest.raises(ValueError, match="RandomCrop, which is random"):
        cached[0]


def flipped_at_times(image):
    return image.flip(-1) if random.random() < 0.5 else image + random.randrange(200)


def noisy_decoder(file):
    return torch.rand(3, 4, 4)


@pytest.mark.parametrize("options", [{"on_error": "skip"}, {"num_workers": 1, "processes": True}])
def test_random_code_is_refused_in_the_first_epoch(photos, tmp_path, options):
    data = pp.folder(photos).map(flipped_at_times, field="image").cache(tmp_path, key=1)
    with pytest.raises(ValueError, match=r"flipped_at_times.* gave another result .* If it is random"):
        epoch(data, **options)


def test_a_decoder_in_a_branch_needs_a_key_and_must_not_be_random(photos, tmp_path):
    data = pp.folder(photos).decode(noisy_decoder) + pp.folder(photos)
    with pytest.raises(ValueError, match="Pass key="):
        data.cache(tmp_path)
    with pytest.raises(ValueError, match="the decoder gave another result"):
        data.cache(tmp_path, key=1)[0]


def test_code_that_reads_something_else_is_refused_but_for_rounding(tmp_path):
    def scaled(image):
        return image * float((tmp_path / "scale").read_text())

    def first(scale):
        (tmp_path / "scale").write_text(scale)
        return pp.Pipe([{"image": torch.ones(1, 2, 2)}]).map(scaled, field="image").cache(tmp_path, key=1)[0]["image"]

    assert torch.equal(first("2"), first("2.000001"))
    with pytest.raises(ValueError, match="pass a new key= in place of 1"):
        first("2.01")


def test_code_that_uses_up_its_input_is_not_taken_for_random(photos, tmp_path):
    def halved(sample):
        sample["image"] //= 2
        return sample

    def length(file):
        return torch.full((1, 2, 2), len(file.read()))

    paths = sorted(photos.glob("*/*"))[:3]
    for data in (
        pp.Pipe(lambda: ({"image": torch.from_numpy(textured(9, 7, seed=seed))} for seed in range(3))).map(halved),
        pp.folder(photos).take(3).map(halved),
        pp.folder(photos).take(3).decode(length),
        pp.folder(photos).take(3).decode(length).map(halved),
        pp.Pipe([{"image": path.read_bytes()} for path in paths]).decode(length),
        pp.urls(paths).popen().map(lambda pair: {"image": length(pair[1])}),
    ):
        assert all(same(list(data.cache(tmp_path, key=1)), list(data)) for _ in range(2))


def test_spot_checks_thin_out_but_never_stop():
    checks = SpotChecks()
    chosen = [row for first in range(0, 10**5, 100) for row in checks.among(range(first, first + 100))]
    assert chosen[:8] == list(range(8)) and len(chosen) < 32 and max(np.diff([*chosen, 10**5])) <= 8192


def test_a_field_that_is_only_renamed_is_part_of_the_key(tmp_path):
    def build(seed):
        rows = pp.Pipe([{"file": encoded(textured(9, 7, seed=seed), "PNG"), "label": 0}])
        return rows.map(bytes, field="file").rename(image="file").decode().select("image", "label")

    assert all(same(build(seed).cache(tmp_path, key=1)[0], build(seed)[0]) for seed in (0, 1))


def test_a_path_in_a_table_keeps_its_folder_and_follows_its_file(tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    for name, seed in (("a", 0), ("b", 1), ("b", 2)):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "x.png").write_bytes(encoded(textured(9, 7, seed=seed), "PNG"))
        pq.write_table(pa.table({"file": ["x.png", "../outside.png"]}), tmp_path / name / "t.parquet")
        rows = pp.parquet(tmp_path / name / "t.parquet").map(dict)
        before = rows.cache(tmp_path / "cache", key=1).rename(image="file").decode()
        after = rows.rename(image="file").decode().cache(tmp_path / "cache", key=1)
        for data in (before, after) * 2:
            assert np.array_equal(data[0]["image"], textured(9, 7, seed=seed))
            with pytest.raises(ValueError, match=r"outside\.png.* leads out"):
                data[1]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_pil_image_keeps_what_its_file_says_of_it(tmp_path, kind):
    exif, path = Image.Exif(), tmp_path / "photo"
    exif[0x0112] = 8
    Image.fromarray(textured(9, 7).transpose(1, 2, 0)).save(path, kind, exif=exif, icc_profile=b"profile", dpi=(50, 50))
    data = pp.Pipe([{"image": path}]).map(Image.open, field="image")
    expected, cached = data[0]["image"], data.cache(tmp_path / "cache", key=1)
    for image in (cached[0]["image"], cached[0]["image"]):
        assert np.array_equal(ImageOps.exif_transpose(image), ImageOps.exif_transpose(expected))
        assert (image.format, image.filename, image.info) == (kind, expected.filename, expected.info)


def two_frames():
    file = io.BytesIO()
    Image.new("L", (2, 2)).save(file, "TIFF", save_all=True, append_images=[Image.new("L", (2, 2), 9)])
    return Image.open(file)


class Split(str, enum.Enum):
    TRAIN = "train"


@pytest.mark.parametrize("make", [two_frames, lambda: np.ma.masked_equal([1, 2], 1), lambda: Split.TRAIN])
def test_a_value_that_would_come_back_as_less_is_made_each_time(tmp_path, make):
    data = pp.Pipe([0]).map(lambda _: {"value": make()}).cache(tmp_path, key=1)
    with pytest.warns(UserWarning, match="leaves a sample out"):
        assert [type(data[0]["value"]) for _ in range(2)] == [type(make())] * 2


def objects():
    boxes = torch.tensor([[12.0, 12, 28, 28], [0, 12, 11, 28]])
    image = torch.from_numpy(textured(40, 40))
    return pp.Pipe([{"image": image, "boxes": boxes, "labels": torch.tensor([1, 2]), "depth": image[0].float()}])


VISIBLE_HALF = T.Compose([T.CenterCrop(10), T.SanitizeBoundingBoxes(min_visibility=0.3)])


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (T.CenterCrop(20), VISIBLE_HALF, "min_visibility"),
        (T.SetClampingMode(None), T.CenterCrop(20), "SetClampingMode"),
        (T.Resize(20), T.Compose([T.CenterCrop(8)], declare={"depth": "map"}), r"\.declare\(depth='map'\)"),
    ],
)
def test_steps_that_act_on_each_other_cannot_be_parted(tmp_path, before, after, message):
    with pytest.raises(ValueError, match=message):
        objects().transform(before).cache(tmp_path).transform(after)


def test_min_visibility_may_follow_a_cache_of_whole_images(tmp_path):
    data = objects().select("image", "boxes", "labels").transform(T.Resize(20))
    cached = data.cache(tmp_path).transform(VISIBLE_HALF)
    assert same(cached[0], data.transform(VISIBLE_HALF)[0]) and cached[0]["labels"].tolist() == [1]


def test_sizes_and_predicates_see_images_before_a_cached_transform(photos, tmp_path):
    def is_wide(sample):
        return sample["image"].shape[-1] > 60

    for data in (pp.folder(photos), pp.folder(photos) + pp.folder(photos).transform(T.Pad(20))):
        plain = data.transform(T.Resize((8, 8)))
        assert np.array_equal(plain.cache(tmp_path).sizes(), plain.sizes())
        assert same(list(plain.cache(tmp_path).subset(is_wide)), list(plain.subset(is_wide))) and plain.subset(is_wide)


def test_a_segment_that_is_cut_short_while_in_use_changes_no_image(photos, tmp_path):
    plain = pp.folder(photos).take(8)
    writer, reader = plain.cache(tmp_path), plain.cache(tmp_path)
    for data in (writer, reader):
        list(data.take(4))
    for segment in tmp_path.glob("*/*.segment"):
        os.truncate(segment, 4096)
    assert same(list(writer[::-1]), list(plain[::-1]))
    del writer
    assert same(list(reader), list(plain))
