"""`pixelpipe pack --resize`."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms, PngImagePlugin

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.samples import picture

RESIZE = T.Resize(20)


def noise(*shape, top=256, dtype=np.uint8):
    return np.random.default_rng(sum(shape)).integers(0, top, shape).astype(dtype)


def photo():
    return Image.open(io.BytesIO(picture(0))).resize((67, 45))


def packed(run, *arguments):
    return run("pack", *arguments, "out", "--resize", 20, "--quality", 95, "--no-shuffle", "--json").json["index"]


def files(index):
    """Each sample's image file."""
    return [
        next(data for name, data in sample.items() if name not in ("cls",) and name[0] != "_")
        for sample in pp.webdataset(index, decoder=None)
    ]


@pytest.fixture
def folder(run):
    Path("in").mkdir()
    return Path("in")


@pytest.mark.parametrize("quality", [[], ["--quality", 95]])
def test_large_images_shrink_and_small_ones_keep_their_bytes(run, folder, quality):
    for name, size in {"a.jpg": (67, 45), "b.jpg": (99, 20), "c.webp": (45, 67), "d.webp": (9, 9)}.items():
        photo().resize(size).save(folder / name)
    run("pack", folder, "out", "--resize", 20, "--no-shuffle", *quality)
    a, b, c, d = files("out/shard-index.json")
    assert (b, d) == ((folder / "b.jpg").read_bytes(), (folder / "d.webp").read_bytes())
    for data, name in ((a, "a.jpg"), (c, "c.webp")):
        expected = Image.fromarray(pp.read(folder / name, RESIZE).permute(1, 2, 0).numpy())
        expected.save(file := io.BytesIO(), **({"format": "JPEG", "quality": 95} if quality else {"format": "PNG"}))
        assert data == file.getvalue()


@pytest.mark.parametrize("kind", ["jpg", "png", "webp"])
def test_a_photo_is_turned_upright_once_and_keeps_its_colour_profile(run, folder, kind):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    wide, exif = srgb + bytes(70_000), Image.Exif()  # which takes two segments of a JPEG
    exif[0x112] = 6
    for name, profile in {"a": wide, "b": srgb + b"sRGB IEC61966-2.1", "c": srgb.replace(b"RGB ", b"CMYK")}.items():
        photo().save(folder / f"{name}.{kind}", exif=exif, icc_profile=profile)
    found = files(packed(run, folder))
    images = [Image.open(io.BytesIO(data)) for data in found]
    assert [image.info.get("icc_profile") for image in images] == [wide, None, None]
    assert (images[0].size, dict(images[0].getexif())) == ((20, 29), {})
    assert torch.equal(pp.read(found[0]), T.functional.jpeg(pp.read(folder / f"a.{kind}", RESIZE), 95))


def test_depth_bands_and_alpha_are_kept(run, folder):
    tifffile, cv2 = pytest.importorskip("tifffile"), pytest.importorskip("cv2")
    twelve, deep = PngImagePlugin.PngInfo(), {"top": 1 << 16, "dtype": np.uint16}
    twelve.add(b"sBIT", b"\x0c")
    Image.fromarray(noise(45, 67, 4)).save(folder / "alpha.png")
    Image.fromarray(noise(45, 67, 4)).save(folder / "alpha2.webp", lossless=True)
    Image.fromarray(noise(45, 67, 2)).save(folder / "alpha3.png")
    photo().quantize(9).save(folder / "alpha4.gif", transparency=3)
    Image.fromarray(noise(45, 67, **deep)).save(folder / "deep.png")
    Image.fromarray(noise(45, 67, top=1 << 12, dtype=np.uint16)).save(folder / "deep12.png", pnginfo=twelve)
    cv2.imwrite(str(folder / "deep2.png"), noise(45, 67, 3, **deep))
    cv2.imwrite(str(folder / "deep3.ppm"), noise(45, 67, 3, **deep))
    tifffile.imwrite(folder / "deep4.tif", noise(45, 67, 3, **deep), photometric="rgb")
    tifffile.imwrite(folder / "deep5.tif", noise(45, 67, top=4096, dtype=np.uint16), extratags=[(281, "H", 1, 4095)])
    tifffile.imwrite(folder / "float.tif", noise(45, 67, dtype=np.float32) / 255)
    tifffile.imwrite(folder / "x-bands.tif", noise(45, 67, 13, **deep), photometric="minisblack", planarconfig="contig")
    tifffile.imwrite(folder / "x-infrared.tif", noise(45, 67, 4), photometric="rgb", extrasamples=[0])
    tifffile.imwrite(folder / "x-stack.tif", noise(3, 45, 67), photometric="minisblack")
    tifffile.imwrite(
        folder / "deep6.tif", noise(45, 67, **deep), photometric="miniswhite", iccprofile=b"." * 16 + b"GRAY"
    )
    Image.fromarray(noise(45, 67, 4)).save(folder / "x-alpha.tif")
    np.save(folder / "x.npy", noise(45, 67, 5, dtype=np.float32))
    index = packed(run, folder, "--extensions", "png,webp,gif,ppm,tif,npy")
    for data, path in zip(files(index), sorted(folder.iterdir()), strict=True):
        expected = pp.read(path, RESIZE, bits=None)
        found = pp.read(data, bits=None)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), path
        assert (found.double() - expected.double()).abs().max() <= (found.dtype == torch.uint8), path
        if path.name[0] == "x":
            with pytest.raises(pp.DecodeError):
                pp.read(data)
        else:
            assert (pp.read(data).int() - pp.read(path, RESIZE)).abs().max() <= 2, path


def test_a_transparent_colour_becomes_alpha(run, folder):
    pixels = noise(45, 67, 3, top=200)
    pixels[:, :30] = 255
    Image.fromarray(pixels).save(folder / "a.png", transparency=(255, 255, 255))
    (data,) = files(packed(run, folder))
    assert pp.read(data, color="RGBA")[3, 0, [0, -1]].tolist() == [0, 255]


def assert_follow(index, source, *fields):
    """The second image is small enough."""
    found = pp.webdataset(index)
    for ours, theirs in zip(found, [source.transform(RESIZE)[0], source[1]], strict=True):
        assert ours["image"].shape == theirs["image"].shape
        for field in fields:
            torch.testing.assert_close(ours[field], theirs[field], rtol=0, atol=0)


def test_boxes_outlines_and_keypoints_follow_their_image(run, folder):
    photo().save(folder / "0.jpg")
    photo().resize((19, 17)).save(folder / "1.jpg")
    shape = {"bbox": [2, 3, 14, 11], "segmentation": [[2, 3, 16, 3, 16, 14]], "keypoints": [5, 6, 2, 9, 9, 1]}
    coco = {
        "images": [{"id": number, "file_name": f"{number}.jpg"} for number in range(2)],
        "annotations": [{"id": number, "image_id": number, "category_id": 1, **shape} for number in range(2)],
        "categories": [{"id": 1, "name": "face", "keypoints": ["left_eye", "right_eye"]}],
    }
    Path("coco.json").write_text(json.dumps(coco))
    index, source = packed(run, folder, "--coco", "coco.json"), pp.coco(folder, "coco.json")
    assert_follow(index, source, "boxes", "masks", "keypoints", "labels")
    flipped = (pipe.transform(T.RandomHorizontalFlip(1))[1]["keypoints"] for pipe in (pp.webdataset(index), source))
    assert torch.equal(*flipped)


def test_masks_maps_and_targets_follow_their_image(run, folder):
    paired = {"segmentation": "masks", "depth": "depths", "target": "high"}
    for name in paired.values():
        Path(name).mkdir()
    for number, (height, width) in enumerate([(45, 67), (17, 19)]):
        photo().resize((width, height)).save(folder / f"{number}.jpg")
        Image.fromarray(noise(height, width, top=5)).save(f"masks/{number}.png")
        Image.fromarray(noise(height, width, top=9999, dtype=np.uint16)).save(f"depths/{number}.png")
        Image.fromarray(noise(2 * height, 2 * width, 4)).save(f"high/{number}.png")
    index = packed(run, folder, *(f"--paired={field}={name}" for field, name in paired.items()))
    assert_follow(index, pp.folder(folder, paired=paired), *paired)


def test_shards_and_arrays_are_resized_too(run, photos):
    pp.write_shards(pp.folder(photos).take(12), "first/%d.tar")
    pp.write_shards([{"image": torch.from_numpy(noise(5, 45, 67))}], "arrays/%d.tar")
    for source in ("first/index.json", "first/*.tar", "arrays/index.json"):
        assert {min(sample["image"].shape[1:]) for sample in pp.webdataset(packed(run, source))} == {20}


def test_a_damaged_file_is_bad_whatever_its_size(run, folder):
    for name, size in {"good": (67, 45), "large": (67, 45), "small": (19, 17)}.items():
        photo().resize(size).save(file := io.BytesIO(), "JPEG")
        (folder / f"{name}.jpg").write_bytes(file.getvalue()[: None if name == "good" else -40])
    (folder / "text.jpg").write_text("text")
    assert "pass --on-error skip" in run("pack", folder, "out", "--resize", 20, status=2).err
    result = run("pack", folder, "out", "--resize", 20, "--on-error", "skip", "--json").json
    assert (result["samples"], result["skipped"]) == (1, 3)


def test_an_output_within_the_source_never_becomes_a_class(run, own):
    run("pack", own, own / "a")
    assert "'a' counts as a class" in run("pack", own, own / "a", status=2).err
