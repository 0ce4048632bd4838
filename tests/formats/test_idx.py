import io
import lzma
import struct
import tracemalloc

import numpy as np
import pytest
import torch

from pixelpipe import formats
from pixelpipe.formats import read_idx, read_image_file, read_label_file
from tests.datasets.making import IDX_TYPES, gz, idx, noise

PACKINGS = pytest.mark.parametrize("pack", [bytes, gz, lzma.compress])


@PACKINGS
@pytest.mark.parametrize("dtype", IDX_TYPES)
@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (2, 3, 4, 1, 2)])
def test_every_type_and_rank_is_read_from_a_path_or_a_file(tmp_path, dtype, shape, pack):
    values = (np.arange(np.prod(shape, dtype=int)) * 37 - 300).astype(dtype).reshape(shape)
    path = tmp_path / "no-extension"
    path.write_bytes(pack(idx(values)))
    with open(path, "rb") as file:
        for result in (read_idx(path), read_idx(str(path)), read_idx(file)):
            assert result.dtype == getattr(torch, dtype)
            assert torch.equal(result, torch.from_numpy(values))


def test_values_are_big_endian():
    assert formats.read_sn3_pascalvincent_tensor(io.BytesIO(b"\0\0\x0b\x01\0\0\0\x02\x01\x02\xff\xfe")).tolist() == [
        258,
        -2,
    ]


@PACKINGS
@pytest.mark.parametrize("found", [11, 13])
def test_a_short_or_overlong_file_gets_both_sizes(pack, found):
    data = (idx(noise(3, 4)) + b"x")[: 12 + found]
    with pytest.raises(ValueError, match=f"holds {found} bytes of values, but its header claims 12 "):
        read_idx(io.BytesIO(pack(data)))


@PACKINGS
def test_a_huge_claim_allocates_nothing(pack):
    data = pack(struct.pack(">HBB3I", 0, 0x08, 3, 2**31, 28, 28) + bytes(100))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"holds 100 bytes.*claims {2**31 * 784} "):
            read_idx(io.BytesIO(data))
        assert tracemalloc.get_traced_memory()[1] < 16 << 20  # xz's own dictionary takes 8 MB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pack", [gz, lzma.compress])
def test_an_interrupted_download_says_so(pack):
    with pytest.raises(ValueError, match=r"breaks off after \d+ bytes.*claims 784000 "):
        read_idx(io.BytesIO(pack(idx(noise(1000, 28, 28)))[:400_000]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not an IDX"),
        (b"<html>503", "starts with b'<html>"),
        (b"\0\0\x08\x03\0\0", "needs 16"),
        (b"\x1f\x8b", "unpacked"),
    ],
)
def test_other_files_are_named_for_what_they_are(data, message):
    with pytest.raises(ValueError, match=message):
        read_idx(io.BytesIO(data))


def test_labels_and_images_are_not_taken_for_each_other():
    labels, images = idx(np.uint8([7, 2])), idx(noise(2, 3, 4))
    assert torch.equal(read_label_file(io.BytesIO(labels)), torch.tensor([7, 2]))
    assert read_image_file(io.BytesIO(images)).shape == (2, 3, 4)
    with pytest.raises(ValueError, match="labels are uint8 of rank 1"):
        read_label_file(io.BytesIO(images))
    with pytest.raises(ValueError, match="images are uint8 of rank 3"):
        read_image_file(io.BytesIO(labels))


def test_a_real_interrupted_download(real_data):
    with pytest.raises(ValueError, match=r"kmnist-t10k-images.* breaks off after \d+ bytes.*claims 7840000 "):
        read_image_file(real_data / "idx/truncated/kmnist-t10k-images-idx3-ubyte.gz")


@pytest.mark.parametrize("header", [b"\0\0\x08\x41" + bytes(260), b"\0\0\x08\4" + bytes(4) + b"\xff" * 12])
def test_a_shape_that_no_array_can_have_names_the_file(header, tmp_path):
    (tmp_path / "odd.idx").write_bytes(header)
    with pytest.raises(ValueError, match=r"odd\.idx claims"):
        read_idx(tmp_path / "odd.idx")
