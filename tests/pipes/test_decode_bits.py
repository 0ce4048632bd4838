"""`.decode(bits=None)`, and maps, through transforms and batching."""

import gzip
import warnings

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


def test_a_deep_pil_image_is_kept_or_else_warned_of():
    pipe = pp.Pipe([{"image": Image.fromarray(deep(1)[0])}])
    np.testing.assert_array_equal(pipe.decode(bits=None)[0]["image"].numpy(), deep(1), strict=True)
    with pytest.warns(UserWarning, match="become white.*bits=None"):
        pipe.decode()[0]


def test_each_pipe_warns_once_of_lost_depth_even_where_it_decodes_natively():
    samples = [{"image": png16(deep(1, top=4096))}] * 4
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert len(list(pp.Loader(pp.Pipe(samples).decode().transform(T.CenterCrop(4)), 2, num_workers=0))) == 2
    assert ["0 to 15" in str(warning.message) for warning in caught] == [True, True]


def test_wrong_options_are_refused_at_once():
    with pytest.raises(ValueError, match="bits=16"):
        pp.Pipe([]).decode(bits=16)
    with pytest.raises(ValueError, match="PIL image cannot hold"):
        pp.Pipe([]).decode("pil", bits=None)


def test_a_batch_of_grey_and_colour_says_how_to_make_them_alike():
    pipe = pp.Pipe([{"image": Image.new(mode, (9, 7))} for mode in ("RGB", "L")]).transform(T.ToTensor())
    with pytest.raises(ValueError, match=r"channels is 1 in sample .* but 3 .*T\.RGB\(\)"):
        first_batch(pipe)
