"""Masks whose stored values are not class numbers are refused, whatever they are read from."""

import io
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image, ImageFilter

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.datasets.making import encode, write_tree

Y, X = np.mgrid[:36, :52]
PHOTO = encode(Image.new("RGB", (52, 36)), "JPEG")
BLACK, RED, GREEN = (0, 0, 0), (200, 0, 0), (0, 200, 0)


def disc(radius=12):
    return (np.hypot(Y - 17.3, X - 24.6) < radius).astype(np.uint8)


def stored(values, kind="PNG", **options):
    return encode(Image.fromarray(values.astype(np.uint8)), kind, **options)


def indexed(ids, colours):
    image = Image.fromarray(ids.astype(np.uint8))
    image.putpalette(np.ravel(colours).tolist())
    return encode(image, "PNG")


def softened(values, radius=0.8):
    return encode(Image.fromarray(values.astype(np.uint8)).filter(ImageFilter.GaussianBlur(radius)), "PNG")


def folder(root, masks, categories=None, **options):
    files = {f"images/{at:02}.jpg": PHOTO for at in range(len(masks))}
    files |= {f"masks/{at:02}.png": mask for at, mask in enumerate(masks)}
    paired = {"segmentation": "masks"}
    return pp.folder(write_tree(root, files) / "images", paired=paired, categories=categories, **options)


def voc(root, masks):
    files = {f"JPEGImages/{at}.jpg": PHOTO for at in range(len(masks))}
    files |= {f"SegmentationClass/{at}.png": mask for at, mask in enumerate(masks)}
    return pp.voc(write_tree(root, files), task="segmentation")


def parquet(root, masks):
    pq.write_table(pa.table({"image": [PHOTO] * len(masks), "segmentation": masks}), root / "set.parquet")
    return pp.parquet(root / "set.parquet")


def shards(root, masks):
    pp.write_shards(folder(root, masks), root / "shards/%d.tar")
    return pp.webdataset(root / "shards/index.json")


def rows(masks, name):
    return [{"image": PHOTO, name: mask} for mask in masks]


READERS = {
    "folder": folder,
    "voc": voc,
    "parquet": parquet,
    "shards": shards,
    "renamed": lambda _, masks: pp.Pipe(rows(masks, "png")).decode().rename(segmentation="png"),
    "stream": lambda _, masks: pp.Pipe(lambda: iter(rows(masks, "segmentation"))).decode(),
}
# The files, a word of the error, and the palette with which they give the disc.
UNCLEAR = {
    "JPEG": ([stored(disc() * 255, "JPEG")] * 2, "lossy JPEG", [0, 255]),
    "WebP": ([stored(disc() * 255, "WEBP")] * 2, "lossy WEBP", [0, 255]),
    "colour JPEG": ([stored(np.array([BLACK, RED])[disc()], "JPEG")] * 2, "lossy", [BLACK, RED]),
    "smoothed": ([softened(disc() * 255)] * 2, "smoothed", [0, 255]),
    "smoothed ids": ([softened(disc() * 15)] * 2, "smoothed", [0, 15]),
    "smoothed colours": ([softened(np.array([GREEN, RED])[disc()])] * 2, "mode is RGB", [GREEN, RED]),
    "alpha": ([stored(disc()[..., None] * [0, 0, 0, 255])] * 2, "alpha", [(0, 0, 0, 0), BLACK]),
    "grey and alpha": ([stored(disc()[..., None] * [0, 255] + [255, 0])] * 2, "alpha", ["#ffffff00", "#ffffff"]),
    "palettes reordered": (
        [indexed(disc(), [BLACK, RED]), indexed(1 - disc(), [RED, BLACK])],
        "palettes",
        [BLACK, RED],
    ),
}


def masks_of(pipe, **options):
    flipped = pipe.transform(T.RandomHorizontalFlip(1))
    return torch.cat([batch["segmentation"].flip(-1) for batch in pp.Loader(flipped, 2, num_workers=0, **options)])


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("case", UNCLEAR)
def test_unclear_masks_are_refused_until_a_palette_settles_them(tmp_path, reader, case):
    masks, cause, palette = UNCLEAR[case]
    pipe = READERS[reader](tmp_path, masks)
    for read in (list, masks_of):
        with pytest.raises(ValueError, match=f"{cause}.*palette="):
            read(pipe)
    assert len(list(pipe.select("image"))) == 2
    settled = masks_of(pipe.decode(palette=palette)).numpy()
    assert settled.shape == (2, 36, 52)
    assert (settled != disc()).mean() < 0.01


@pytest.mark.parametrize("case", UNCLEAR)
def test_a_fault_of_the_whole_set_is_not_skipped(tmp_path, case):
    with pytest.raises(ValueError, match="palette=") as caught:
        masks_of(pickle.loads(pickle.dumps(folder(tmp_path, UNCLEAR[case][0]))), on_error="skip")
    assert not isinstance(caught.value, pp.DecodeError)


@pytest.mark.parametrize("case", ["JPEG", "alpha"])
def test_one_such_mask_among_sound_ones_is_a_bad_sample(tmp_path, case):
    pipe = folder(tmp_path, [stored(disc())] * 20 + UNCLEAR[case][0][:1])
    assert len(masks_of(pipe, on_error="skip")) == 20
    with pytest.raises(pp.DecodeError, match=r"20\.png"):
        masks_of(pipe)


def test_masks_that_only_a_transform_declares_are_checked_too():
    flip = T.Compose([T.RandomHorizontalFlip()], declare={"png": "segmentation"})
    with pytest.raises(ValueError, match="smoothed"):
        pp.Pipe(rows(UNCLEAR["smoothed"][0], "png")).decode().transform(flip)[0]


def test_two_colours_in_one_place_of_their_own_palettes_are_not_one_class(tmp_path):
    pipe = pp.Pipe(rows([indexed(disc(), [BLACK, colour]) for colour in (RED, GREEN)], "png"))
    with pytest.raises(ValueError, match="different palettes"):
        pipe.decode().declare(png="segmentation")[0]
    assert pipe.declare(png="segmentation").decode(palette=range(256))[1]["png"].tolist() == disc().tolist()


@pytest.mark.parametrize("levels", [[0, 255], [0, 128, 255]])
def test_levels_that_are_none_of_the_categories_are_refused(tmp_path, levels):
    ids = [disc(radius) + disc(3) * (len(levels) - 2) for radius in (6, 9)]
    masks, names = [stored(np.array(levels)[one]) for one in ids], list("abc"[: len(levels)])
    with pytest.raises(ValueError, match=rf"palette=\[0, {levels[1]}"):
        folder(tmp_path, masks, names)[0]
    assert masks_of(folder(tmp_path, masks, names, palette=levels)).tolist() == np.array(ids).tolist()
    assert folder(tmp_path, masks)[0]["segmentation"].unique().tolist() == levels


SOUND = {
    "a rare class among pixels to ignore": [disc() * 255] * 40 + [disc()],
    "classes that count from 1": [disc() * 2],
    "thin layers in their order": [(Y - 14).clip(0, 8)],
    "specks": [np.random.default_rng(0).integers(0, 30, Y.shape)],
    "a void outline": [np.where(disc(13) - disc(), 255, disc() * (X // 4 - 2))],
    "a ramp of ids": [X],
    "nothing": [0 * X],
}


@pytest.mark.parametrize("case", SOUND)
def test_sound_masks_are_read_as_they_are(tmp_path, case):
    pipe = folder(tmp_path, list(map(stored, SOUND[case])), ["sky", "road"])
    assert pipe[0]["segmentation"].tolist() == SOUND[case][0].tolist()
    assert masks_of(pipe).tolist() == np.array(SOUND[case]).tolist()


@pytest.mark.parametrize("store", [stored, softened, lambda values: stored(values, "JPEG")])
def test_a_class_that_the_palette_lacks_is_not_given_to_the_nearest(tmp_path, store):
    mask = store(np.array([BLACK, RED, GREEN])[disc(16) + disc(8)])
    with pytest.raises(pp.DecodeError, match="which the palette lacks"):
        folder(tmp_path, [mask], palette=[BLACK, RED])[0]


def test_shards_keep_the_classes_that_a_palette_gave(tmp_path):
    pipe = pp.Pipe(rows([stored(disc() * 255)], "segmentation")).decode(palette=[0, 255])
    pp.write_shards(pipe, tmp_path / "%d.tar")
    assert masks_of(pp.webdataset(tmp_path / "index.json")).tolist() == [disc().tolist()]


def test_a_palette_applies_to_masks_that_are_decoded_already():
    colours, array = np.array([BLACK, RED], np.uint8)[disc()], io.BytesIO()
    np.save(array, colours)
    masks = [Image.fromarray(colours), colours, torch.from_numpy(colours).permute(2, 0, 1), array.getvalue()]
    pipe = pp.Pipe(rows(masks, "segmentation")).decode(palette={"sky": BLACK, "road": RED})
    assert (masks_of(pipe).tolist(), pipe.categories) == ([disc().tolist()] * 4, ["sky", "road"])


@pytest.mark.parametrize(
    "text",
    [
        "id,name,r,g,b\n255,void,0,0,0\n1,road,200,0,0\n0,sky,0,200,0",
        "name,r,g,b,id\nvoid,0,0,0,255\nroad,200,0,0,1\nsky,0,200,0,0",
        "Class ID;Blue;Green;Red;Class name\n255;0;0;0;void\n1;0;0;200;road\n0;0;200;0;sky",
        "label\tname\tcolor\n255\tvoid\t#000000\n1\troad\t#c80000\n0\tsky\t#00c800",
        'name,index,rgb\nvoid,255,"(0, 0, 0)"\nroad,1,"(200, 0, 0)"\nsky,0,"(0, 200, 0)"',
        "r g b id name\n0 0 0 255 void\n200 0 0 1 road\n0 200 0 0 sky",
    ],
)
def test_a_palette_file_gives_its_own_ids(tmp_path, text):
    (tmp_path / "classes.csv").write_text(text)
    ids = disc() + disc(5)
    pipe = folder(tmp_path, [stored(np.array([BLACK, RED, GREEN])[ids])], palette=tmp_path / "classes.csv")
    assert (pipe[0]["segmentation"].tolist(), pipe.categories) == (np.array([255, 1, 0])[ids].tolist(), ["sky", "road"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,road,200,0,0", "name its columns in a header"),
        ("road,200,0,0,1", "name its columns in a header"),
        ("name,id,trainId,r,g,b\nroad,7,0,200,0,0", "'id' and 'trainId'"),
        ("id,name,r,g,b\n,road,200,0,0", "has the line"),
    ],
)
def test_a_palette_file_whose_ids_are_in_doubt_is_refused(tmp_path, text, message):
    (tmp_path / "classes.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        folder(tmp_path, [stored(disc())], palette=tmp_path / "classes.csv")
