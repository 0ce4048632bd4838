"""Patches of large scenes, with their masks, through every part of a pipe."""

import shutil
import tarfile
import zipfile
import zlib
from itertools import islice

import numpy as np
import pytest
import tifffile
import torch

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.image import layout
from pixelpipe.image.batch import ImageBatch
from pixelpipe.storage.errors import ChangedError
from pixelpipe.storage.streams import FileSlice
from tests.image.test_depth import npy, png16, tiff
from tests.image.test_scenes import noise
from tests.transforms.cases import assert_same

SIDE, TILE = 40_000, 256
CROP = T.Compose([T.RandomCrop(21), T.RandomHorizontalFlip()])


def classes_of(image):
    """Any pixel's class follows from its first band."""
    return (np.asarray(image)[..., 0, :, :] >> 6 & 3).astype(np.uint8)


def write_scene(path, tile, **options):
    """One tile, again and again."""
    path.parent.mkdir(exist_ok=True)
    tiles, shape = iter([zlib.compress(tile.tobytes())] * (-(-SIDE // TILE)) ** 2), (SIDE, SIDE, *tile.shape[2:])
    tifffile.imwrite(path, tiles, shape=shape, dtype=tile.dtype, tile=(TILE, TILE), compression="zlib", **options)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    blocks = noise(3, "u1", 4, 4).repeat(64, 1).repeat(64, 2)
    write_scene(root / "images/a.tif", blocks.transpose(1, 2, 0), photometric="rgb", bigtiff=True)
    write_scene(root / "masks/a.tif", classes_of(blocks))
    write_scene(root / "shades/a.tif", classes_of(blocks) * np.uint8(85))
    return root


@pytest.fixture
def never_whole(monkeypatch):
    """No file of over a megabyte is read at once."""
    read = FileSlice._read_at
    monkeypatch.setattr(
        FileSlice, "_read_at", lambda self, at, count: read(self, at, count) if count < 1 << 20 else 1 / 0
    )


def pixels(batches):
    return [{name: batch[name] for name in ("image", "segmentation") if name in batch} for batch in batches]


def epoch(pipe, size=4, **options):
    return pixels(pp.Loader(pipe, size, **{"num_workers": 0, "seed": 0, **options}))


@pytest.mark.parametrize("bits", ["auto", None])
@pytest.mark.parametrize(("masks", "palette"), [("masks", None), ("shades", [0, 85, 170, 255])])
def test_a_scene_over_the_pixel_limit_is_cropped_with_its_mask(scenes, never_whole, bits, masks, palette):
    pipe = pp.folder(scenes / "images", paired={"segmentation": scenes / masks}, palette=palette, bits=bits)
    assert pipe.sizes().tolist() == [[SIDE, SIDE]]
    for transform in (T.RandomCrop(150), T.Compose([T.RandomRotation(30), T.RandomCrop(150)])):
        patches = pipe.subset([0] * 4).transform(transform)
        assert "fused, in one native call: decode" in patches.explain() and "Pillow" not in patches.explain()
        (batch,) = epoch(patches)
        assert (batch["segmentation"].numpy() == classes_of(batch["image"])).all()
        assert len(batch["segmentation"].unique()) > 2


def test_two_views_of_a_scene_decode_nothing_between_them(scenes):
    corners = T.Views(a=T.Pad([0, 0, 9 - SIDE, 9 - SIDE]), b=T.Pad([9 - SIDE, 9 - SIDE, 0, 0]))
    views = pp.read(scenes / "images/a.tif", corners)
    assert views["a"].shape == (3, 9, 9) and views["a"].equal(views["b"])


def test_all_of_such_a_scene_is_a_bad_sample(scenes, never_whole):
    pipe = pp.folder(scenes / "images")
    with pytest.raises(pp.DecodeError, match=r"a\.tif: it is 40000×40000 pixels, over the limit"):
        pipe[0]
    for transform in (T.Resize(64), T.RandomHorizontalFlip()):
        with pytest.raises(pp.DecodeError, match="over the limit"):
            epoch(pipe.transform(transform))


def test_the_cache_leaves_such_a_scene_to_be_cropped(scenes, tmp_path):
    pipe = pp.folder(scenes / "images").subset([0] * 4)
    assert_same(epoch(pipe.cache(tmp_path).transform(CROP)), epoch(pipe.transform(CROP)))


def test_show_draws_the_middle_of_a_scene(scenes):
    pipe = pp.folder(scenes / "images", paired={"segmentation": scenes / "masks"})
    assert len(pp.show(pipe, size=32, transform=T.RandomCrop(300)).getcolors(1 << 16)) > 16


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    """Six bands of 16 bits, in each way of storing them."""
    root, planes = tmp_path_factory.mktemp("patches"), [noise(6, height=40 + number) for number in range(6)]
    stores = [tiff, npy, lambda one: tiff(one, "separate", tile=(16, 16), compression="zlib")]
    stores += [lambda one: tiff(one, compression="lzw", rowsperstrip=8)]
    for folder in ("images", "masks"):
        (root / folder).mkdir()
    for number, one in enumerate(planes):
        (root / f"images/{number}.tif").write_bytes(stores[number % 4](one))
        (root / f"masks/{number}.tif").write_bytes(tiff(classes_of(one)[None], tile=(16, 16), compression="zlib"))
    rows = [{"image": torch.from_numpy(one), "segmentation": torch.from_numpy(classes_of(one))} for one in planes]
    return root, pp.Pipe(rows)


def folder_of(root, images="images"):
    return pp.folder(root / images, paired={"segmentation": root / "masks"}, bits=None).select("image", "segmentation")


def in_tar(root, scratch):
    with tarfile.open(scratch / "images.tar", "w") as tar:
        tar.add(root / "images", "images")
    return folder_of(root, scratch / "images.tar")


def in_zip(root, scratch):
    with zipfile.ZipFile(scratch / "images.zip", "w") as zipped:
        for number in range(6):
            zipped.write(root / f"images/{number}.tif", f"{number}.tif", zipfile.ZIP_DEFLATED * (number % 2))
    return folder_of(root, scratch / "images.zip")


def in_shards(root, scratch, transform=None):
    pipe = folder_of(root) if transform is None else folder_of(root).transform(transform)
    pp.write_shards(pipe, scratch / "part-%d.tar", max_count=4)
    return pp.webdataset(str(scratch / "part-index.json")).select("image", "segmentation")


def cached(root, scratch):
    epoch((pipe := folder_of(root).cache(scratch)).transform(CROP))
    return pipe


WAYS = {
    "folder": lambda root, _: folder_of(root),
    "tar": in_tar,
    "zip": in_zip,
    "shards": in_shards,
    "shards of tensors": lambda root, scratch: in_shards(root, scratch, T.Identity()),
    "cache": cached,
}


@pytest.mark.parametrize("way", WAYS)
def test_every_source_gives_the_patches_that_the_arrays_give(patches, tmp_path, way):
    root, arrays = patches
    transform = T.Compose([T.RandomResizedCrop(21), T.ToDtype(torch.float32), T.Normalize([100] * 6, [7] * 6)])
    loader = pp.Loader(WAYS[way](root, tmp_path).transform(transform), 4, seed=0, num_workers=2)
    assert_same(pixels(loader), epoch(arrays.transform(transform)))
    assert loader.stats()["slow_images"] == {}


def test_worker_processes_ranks_and_resuming(patches):
    root, arrays = patches
    options = {"shuffle": True, "seed": 0, "rank": 1, "world_size": 2}
    pipe = pp.mix([folder_of(root), folder_of(root)]).transform(CROP)
    first, second = (pp.Loader(pipe, 2, **options, num_workers=count, processes=bool(count)) for count in (0, 1))
    seen = list(islice(batches := iter(first), 1))
    second.load_state_dict(first.state_dict())
    batches.close()
    assert_same(pixels([*seen, *second]), epoch(pp.mix([arrays, arrays]).transform(CROP), 2, **options))


def test_an_archive_that_changes_ends_the_job(patches, tmp_path):
    pipe = in_tar(patches[0], tmp_path).transform(CROP)
    epoch(pipe)
    with open(tmp_path / "images.tar", "ab") as tar:
        tar.write(bytes(512))
    with pytest.raises(ChangedError):
        epoch(pipe, on_error="skip")


def test_a_damaged_patch_is_skipped(patches, tmp_path):
    shutil.copytree(patches[0], root := tmp_path / "copy")
    data = (root / "images/2.tif").read_bytes()
    (root / "images/2.tif").write_bytes(data[:-9] + bytes(9))
    pipe = folder_of(root).transform(T.Resize((9, 9)))
    with pytest.raises(pp.DecodeError, match=r"2\.tif: its segment"):
        epoch(pipe)
    assert len(epoch(pipe, 6, on_error="skip")[0]["image"]) == 5


def test_files_of_several_types_share_a_chunk_and_a_batch_is_padded():
    planes = [noise(1), noise(1, "f4", 31), noise(1, "u1", 20), noise(1, height=9)]
    files = [png16(planes[0]), tiff(planes[1]), tiff(planes[2]), npy(planes[3])]
    pipe = pp.Pipe([{"image": file} for file in files]).decode(bits=None).transform(T.ToDtype(torch.float32))
    (batch,) = epoch(pipe, collate_fn=pp.collate_padded)
    for image, one in zip(batch["image"], planes, strict=True):
        assert (image[:, : one.shape[1], : one.shape[2]].numpy() == one).all() and not image[:, one.shape[1] :].any()


@pytest.mark.parametrize("palette", [None, {0: 3, 1: 2, 2: 1, 3: 300}])
def test_masks_that_are_arrays_are_read_by_region(tmp_path, monkeypatch, request, palette):
    planes = noise(2, height=600, width=1000)
    for folder, array in [("images", planes), ("masks", classes_of(planes).astype(np.int64))]:
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "a.npy", array)
    options = {"extensions": ["npy"], "bits": None, "palette": palette}
    pipes = [pp.folder(tmp_path / "images", paired={"segmentation": tmp_path / "masks"}, **options)]
    row = {"image": str(tmp_path / "images/a.npy"), "segmentation": str(tmp_path / "masks/a.npy")}
    pipes.append(pp.Pipe([row]).decode(bits=None, palette=palette))
    expected = [epoch(pipe.transform(CROP)) for pipe in pipes]
    monkeypatch.setattr(layout, "SCENE_PIXELS", 1000)
    request.getfixturevalue("never_whole")
    monkeypatch.setattr(ImageBatch, "check_whole", lambda *_: pytest.fail("a mask was decoded whole"))
    assert_same([epoch(pipe.transform(CROP)) for pipe in pipes], expected)


def test_the_surveys_judge_scenes_by_a_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "SCENE_PIXELS", 1000)
    dim, shades = noise(1, height=300, width=300) >> 4, noise(1, "u1", 10, 10).repeat(30, 1).repeat(30, 2) // 128 * 255
    for folder, planes in [("images", dim), ("masks", shades)]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.tif").write_bytes(tiff(planes, tile=(64, 64), compression="zlib"))
    with pytest.raises(ValueError, match=r"0 to 15.*bits=None"):
        epoch(pp.folder(tmp_path / "images").transform(CROP), on_error="skip")
    masks = {"paired": {"segmentation": tmp_path / "masks"}, "categories": ["land", "water"], "bits": None}
    with pytest.raises(ValueError, match=r"palette=\[0, 255\]"):
        epoch(pp.folder(tmp_path / "images", **masks).transform(CROP), on_error="skip")


def test_a_scene_over_the_pixel_limit_goes_into_a_shard_unless_it_is_cut_off(scenes, tmp_path):
    pipe = pp.folder(scenes / "images", paired={"segmentation": scenes / "masks"})
    sample = pp.webdataset(pp.write_shards(pipe, tmp_path / "part-%d.tar")).transform(CROP)[0]
    assert np.array_equal(classes_of(sample["image"]), sample["segmentation"])
    (tmp_path / "cut").mkdir()
    (tmp_path / "cut/a.tif").write_bytes((scenes / "images/a.tif").read_bytes()[:-99])
    with pytest.raises(pp.DecodeError, match="truncated"):
        pp.write_shards(pp.folder(tmp_path / "cut"), tmp_path / "cut-%d.tar")


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_albumentations_gives_its_own_result_on_a_tiff_of_any_type(tmp_path, dtype):
    A = pytest.importorskip("albumentations")
    pixels = noise(3, dtype, 37, 53).transpose(1, 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", tile=(16, 16))
    steps = A.Compose([A.CenterCrop(21, 30), A.HorizontalFlip(p=1), A.Resize(9, 14, interpolation=0)])
    (batch,) = pp.Loader(pp.folder(tmp_path, bits=None).transform(steps))
    assert np.array_equal(batch["image"][0].numpy().transpose(1, 2, 0), steps(image=pixels)["image"])
