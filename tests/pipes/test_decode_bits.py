"""`.decode(bits=None)`, and maps, through transforms and batching."""

import gzip

import numpy as np
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.image.support import encoded, textured
from tests.image.test_depth import deep, npy, png16, tiff


def first_batch(pipe):
    return next(iter(pp.Loader(pipe, 2, num_workers=0, seed=0)))


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.uint32, np.float32])
def test_many_bands_are_transformed_and_batched_in_their_own_type(tmp_path, dtype):
    planes = deep(13, dtype, 30000)
    for name in "ab":
        (tmp_path / f"{name}.tif").write_bytes(tiff(planes))
    pipe = pp.folder(tmp_path).decode(bits=None)
    assert ".decode(bits=None)" in pipe.explain()
    steps = [T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1), T.CenterCrop((7, 13)), T.Resize((14, 26), "nearest")]
    batch = first_batch(pipe.transform(T.Compose([*steps, T.Pad(1, padding_mode="edge")])))["image"]
    kept = planes[:, ::-1, ::-1][:, 2:9, 2:15].repeat(2, 1).repeat(2, 2)
    np.testing.assert_array_equal(batch[1].numpy(), np.pad(kept, [(0, 0), (1, 1), (1, 1)], "edge"), strict=True)


@pytest.mark.parametrize(
    "step",
    [T.Resize(23, "bicubic"), T.RandomRotation(30, "bilinear"), T.RandomRotation(30), T.GaussianBlur(3), T.Pad(2, 7)],
    ids=repr,
)
def test_sixteen_bits_give_what_floats_give_and_never_wrap_around(step):
    planes = deep(5, top=2) * np.uint16(65535)
    whole, real = (
        first_batch(pp.Pipe([{"image": tiff(planes.astype(dtype))}]).decode(bits=None).transform(step))["image"].numpy()
        for dtype in (np.uint16, np.float32)
    )
    np.testing.assert_array_equal(whole, real.round().clip(0, 65535).astype(np.uint16), strict=True)


def test_sixteen_bits_can_be_inverted_and_solarized():
    image = torch.from_numpy(deep(3))
    assert (T.RandomInvert(1)(image).numpy() == 65535 - deep(3)).all()
    assert (T.RandomSolarize(32768, 1)(image).numpy() == np.minimum(deep(3), 65535 - deep(3))).all()


def test_sixteen_bits_scale_to_floats():
    pipe = pp.Pipe([{"image": png16(deep(3))}] * 2).decode(bits=None).transform(T.ToDtype(torch.float32, scale=True))
    np.testing.assert_allclose(first_batch(pipe)["image"][0], deep(3) / 65535, rtol=1e-6)


@pytest.mark.parametrize(
    ("field", "data"),
    [("png", png16(deep(1))), ("npy", npy(deep(1)[0])), ("npy.gz", gzip.compress(npy(deep(1)[0])))],
    ids=["png", "npy", "gz"],
)
@pytest.mark.parametrize("declared_first", [True, False])
def test_a_map_is_as_stored_while_the_image_is_8_bit_colour(field, data, declared_first):
    pipe, kinds = (
        pp.Pipe([{"image": encoded(textured(11, 17, 1)), f"depth.{field}": data}] * 2),
        {f"depth.{field}": "map"},
    )
    batch = first_batch(pipe.declare(**kinds).decode() if declared_first else pipe.decode().declare(**kinds))
    assert (batch["image"].dtype, batch["image"].shape) == (torch.uint8, (2, 3, 11, 17))
    np.testing.assert_array_equal(batch[f"depth.{field}"][0].numpy(), deep(1), strict=True)


def test_an_npy_file_is_an_image_only_if_asked():
    pipe = pp.Pipe([{"npy": npy(deep(6).transpose(1, 2, 0))}]).decode().rename(image="npy")
    assert (type(pipe[0]["image"]), pipe[0]["image"].shape) == (np.ndarray, (11, 17, 6))
    np.testing.assert_array_equal(pipe.decode(bits=None)[0]["image"].numpy(), deep(6), strict=True)


def test_a_deep_pil_image_is_kept_or_else_reduced_as_its_file_would_be():
    pipe = pp.Pipe([{"image": Image.fromarray(deep(1, top=top)[0])} for top in (65535, 4096)])
    np.testing.assert_array_equal(pipe.decode(bits=None)[0]["image"].numpy(), deep(1), strict=True)
    np.testing.assert_array_equal(pipe.decode(color="L")[0]["image"].numpy(), deep(1) >> 8)
    with pytest.raises(pp.DecodeError, match=r"0 to 15.*bits=None"):
        pipe.decode()[1]


def crops(pipe):
    batches = pp.Loader(pipe.transform(T.CenterCrop(4)), 1, num_workers=0, on_error="skip")
    return [int(batch["image"].max()) for batch in batches]


def test_a_set_that_would_lose_its_depth_ends_the_job_unless_the_user_chooses():
    pipe = pp.Pipe([{"image": png16(deep(1, top=4096))}] * 4).decode()
    with pytest.raises(ValueError, match=r"0 to 15.*bits=None.*bits=8"):
        crops(pipe)
    assert crops(pipe.decode(bits=8)) == [int(deep(1, top=4096)[0, 4:8, 6:10].max() >> 8)] * 4
    assert pipe.decode(bits=None)[0]["image"].dtype == pipe.declare(image="map")[0]["image"].dtype == torch.uint16


def test_dark_images_in_a_set_that_uses_its_16_bits_are_only_dark():
    tops = [4096] * 20 + [65535]
    pipe = pp.Pipe([{"image": png16(deep(1, top=top))} for top in tops]).decode()
    assert pipe[0]["image"].max() == 15
    assert [top < 16 for top in crops(pipe)] == [True] * 20 + [False]


def test_reading_one_file_refuses_lost_depth_however_often_the_transform_has_run():
    crop, dim = T.CenterCrop(4), png16(deep(1, top=4096))
    for _ in range(40):
        with pytest.raises(pp.DecodeError, match="bits=8"):
            pp.read(dim, crop)
    assert pp.read(dim, bits=8).max() == 15


def test_wrong_options_are_refused_at_once():
    with pytest.raises(ValueError, match="bits=16"):
        pp.Pipe([]).decode(bits=16)
    with pytest.raises(ValueError, match="PIL image cannot hold"):
        pp.Pipe([]).decode("pil", bits=None)


def test_a_batch_of_grey_and_colour_says_how_to_make_them_alike():
    pipe = pp.Pipe([{"image": Image.new(mode, (9, 7))} for mode in ("RGB", "L")]).transform(T.ToTensor())
    with pytest.raises(ValueError, match=r"channels is 1 in sample .* but 3 .*T\.RGB\(\)"):
        first_batch(pipe)
