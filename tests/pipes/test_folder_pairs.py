import io
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.datasets.making import encode, noise, palette_mask, picture, under, write_tree, zipped

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

IDS = [noise(11, 17, high=3) for _ in range(2)]
COLOURS = [(0, 0, 0), (128, 64, 128), (128, 64, 129)]
PHOTO, EXPECTED = picture(), [ids.tolist() for ids in IDS]


def png(values):
    return encode(Image.fromarray(values), "PNG")


def npy(values):
    np.save(file := io.BytesIO(), values.astype(np.int64))
    return file.getvalue()


def pairs(image="images/{}.jpg", mask="masks/{}.png", stems=("01", "02"), make=png):
    return {image.format(stem): PHOTO for stem in stems} | {
        mask.format(stem): make(ids) for stem, ids in zip(stems, IDS, strict=True)
    }


def load(root, files, masks="masks", images="images", **options):
    return pp.folder(write_tree(root, files) / images, paired={"segmentation": masks}, **options)


def masks_of(pipe):
    return [sample["segmentation"].tolist() for sample in pipe]


CITIES = ("ulm/ulm_1_19", "york/york_1_19")
CITYSCAPES = pairs("images/{}_leftImg8bit.png", "masks/{}_gtFine_labelTrainIds.png", CITIES)
CITYSCAPES |= {f"masks/{stem}_gtFine_{kind}.png": PHOTO for stem in CITIES for kind in ("color", "labelIds")}


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (pairs(), {}),
        (pairs(stems=("A", "a.1")), {}),
        (pairs(mask="masks/{}_Mask.gif", stems=("1", "1_1")), {}),
        (pairs(mask="masks/{}.jpg.png"), {}),
        (pairs("images/{}_training.tif", "masks/{}_manual1.png"), {}),
        (pairs("images/{}_0000.png"), {}),
        (pairs("images/{}x4.png"), {}),
        (pairs("images/img_{}.jpg", "masks/mask_{}.png"), {}),
        (pairs(stems=("a/1", "b/1")), {}),
        (pairs() | {"masks/01_colour.png": PHOTO, "masks/03.png": PHOTO, "masks/._01.png": "x"}, {}),
        (CITYSCAPES, {}),
        (
            pairs(mask="masks/{}_road.png") | pairs(mask="masks/{}_sky.png", make=np.ndarray.tobytes),
            {"masks": "masks/*_road.*"},
        ),
        (pairs(mask="images/{}_mask.png"), {"masks": "images"}),
        (pairs(mask="images/{}.png"), {"masks": "*.png"}),
        (pairs(), {"images": "."}),
        (CITYSCAPES, {"masks": "masks/*/*TrainIds.png"}),
        (
            pairs("images/val/{}.jpg", "masks/valid/{}.png") | {"masks/train/01.png": PHOTO},
            {"images": "images/val", "masks": "../../masks"},
        ),
        (pairs(mask="masks/{}.npy", make=npy), {}),
        ({"set.zip": zipped(under("wrapper", pairs()))}, {"images": "set.zip/images"}),
        (pairs(make=palette_mask), {}),
        (pairs(make=lambda ids: png(ids.astype(np.uint16))), {}),
        (pairs(make=lambda ids: png(np.dstack([ids] * 3))), {}),
    ],
)
def test_each_image_gets_its_own_mask(tmp_path, files, options):
    pipe = load(tmp_path, files, **options)
    assert masks_of(pipe) == masks_of(pickle.loads(pickle.dumps(pipe))) == EXPECTED
    assert (set(pipe[0]), pipe.categories) == ({"__key__", "image", "segmentation"}, None)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (pairs() | {"images/03.jpg": PHOTO}, r"1 of the 3 images .* such as '03\.jpg'"),
        (pairs(mask="masks/{}_m.png") | {"images/03.jpg": PHOTO}, "needs a file named '03_m'"),
        ({"images/a_1.jpg": PHOTO, "masks/a_2.png": PHOTO}, "1 of the 1 images"),
        (pairs() | {"masks/01.bmp": PHOTO}, r"could be any of '01\.bmp', '01\.png'"),
        (pairs(mask="masks/{}_road.png") | pairs(mask="masks/{}_sky.png"), "'_road', '_sky'.* pattern"),
        (pairs() | {"images/more/01.jpg": PHOTO}, "would share the segmentation"),
        (pairs(mask="mask/{}.png"), "'masks'.* Did you mean 'mask'"),
    ],
)
def test_a_partner_that_is_missing_or_in_doubt_is_named(tmp_path, files, message):
    with pytest.raises((FileNotFoundError, ValueError), match=message):
        load(tmp_path, files)


def test_another_splits_masks_are_never_taken(tmp_path):
    with pytest.raises(FileNotFoundError, match="has 'train', but no folder for the images"):
        load(tmp_path, pairs("images/val/{}.jpg", "masks/train/{}.png"), tmp_path / "masks", "images/val")


def test_a_mask_of_another_size_makes_a_bad_sample(tmp_path):
    pipe = load(tmp_path, pairs() | {"masks/02.png": png(IDS[1][:10])})
    with pytest.raises(ValueError, match=r"02\.png' is 17×10 pixels, but its image '02\.jpg' is 17×11"):
        pipe[1]
    batches = pp.Loader(pipe.transform(T.CenterCrop(8)), 2, on_error="skip", num_workers=0)
    assert [batch["__key__"] for batch in batches] == [["01.jpg"]]
    assert len(list(pipe.select("image"))) == 2


def test_a_mask_that_ignores_the_photos_orientation_is_pointed_out(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    files = pairs() | {"images/01.jpg": picture(exif=exif)}
    with pytest.raises(ValueError, match="give exif=False"):
        load(tmp_path, files)[0]
    assert masks_of(load(tmp_path, files, exif=False)) == EXPECTED


@pytest.mark.parametrize(
    ("palette", "names"),
    [
        (COLOURS, None),
        (np.array(COLOURS), None),
        ({"#804081": 2, (0, 0, 0): 0, (128, 64, 128): 1, (9, 9, 9): 1}, None),
        (dict(enumerate(COLOURS)), None),
        (dict(zip("abc", COLOURS, strict=True)), ["a", "b", "c"]),
        ("classes.csv", ["a", "b b", "c"]),
    ],
)
def test_a_palette_turns_colours_into_classes(tmp_path, palette, names):
    files = pairs(make=lambda ids: png(np.array(COLOURS, np.uint8)[ids]))
    files["classes.csv"] = 'Classes, 2024\r\nname;r;g;b\r\n"a";"0";"0";"0"\r\nb b; 128; 64; 128\r\nc;128;64;129\r\n'
    pipe = load(tmp_path, files, palette=palette)
    assert (masks_of(pickle.loads(pickle.dumps(pipe))), pipe.categories) == (EXPECTED, names)
    flipped = pipe.transform(T.RandomHorizontalFlip(1))[0]["segmentation"]
    assert (flipped.dtype, flipped.tolist()) == (torch.uint8, IDS[0][:, ::-1].tolist())


def test_a_palette_may_renumber_grey_masks_and_names_what_it_lacks(tmp_path):
    files = pairs(make=lambda ids: png(np.array([0, 255, 7], np.uint8)[ids]))
    assert masks_of(load(tmp_path, files, palette={0: 0, 255: 1, 7: 2})) == EXPECTED
    y, x = np.argwhere(IDS[0] == 2)[0]
    with pytest.raises(pp.DecodeError, match=rf"01\.png.* the colour \(7, 7, 7\) at x={x}, y={y}"):
        load(tmp_path, files, palette=[(0, 0, 0), (255, 255, 255)])[0]
    with pytest.raises(ValueError, match="more than one class"):
        load(tmp_path, files, palette=[0, 0])


def test_targets_and_depth_maps_move_with_their_image(tmp_path):
    low, depth = noise(11, 17, 3), noise(11, 17).astype(np.uint16) * 200
    files = {"low/1.png": png(low), "high/1.png": png(low.repeat(4, 0).repeat(4, 1)), "depth/1.png": png(depth)}
    pipe = pp.folder(write_tree(tmp_path, files) / "low", paired={"target": "high", "depth": tmp_path / "depth"})
    sample = pipe.transform(T.Compose([T.CenterCrop((7, 9)), T.RandomHorizontalFlip(1)]))[0]
    assert sample["target"][:, ::4, ::4].equal(sample["image"])
    assert sample["depth"].squeeze().tolist() == depth[2:9, 4:13][:, ::-1].tolist()


def test_folders_stay_classes_beside_targets_and_beside_masks_only_if_named(tmp_path):
    files = pairs(stems=("cat/1", "dog/1"))
    assert [sample["label"] for sample in load(tmp_path, files, categories=["dog", "cat"])] == [1, 0]
    assert load(tmp_path, files, categories=["sky", "road"]).categories == ["sky", "road"]
    assert pp.folder(tmp_path / "images", paired={"target": "masks"}).categories == ["cat", "dog"]


@pytest.mark.parametrize("split", ["train", "test"])
def test_cityscapes_is_read_with_its_training_ids(real_data, split):
    root = real_data / "cityscapes"
    pipe = pp.folder(root / "leftImg8bit" / split, paired={"segmentation": root / "gtFine" / split})
    files = sorted((root / "gtFine" / split).rglob("*TrainIds.png"))
    assert masks_of(pipe) == [np.asarray(Image.open(file)).tolist() for file in files]
