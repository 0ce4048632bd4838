import io
import random

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.io import decode_image, decode_jpeg, decode_png

from pixelpipe.deferred import checks, decoder_calls, images, nodes
from tests.deferred import sequences
from tests.deferred.compare import assert_same, fates

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def oriented(orientation, format="JPEG", as_xmp=False):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"xmp": f'<a tiff:Orientation="{orientation}"/>'.encode()} if as_xmp else {"exif": exif.tobytes()}
    Image.open(io.BytesIO(sequences.sample_files()[0])).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def files():
    sound = [*sequences.sample_files(), *map(oriented, range(10)), oriented(6, "PNG"), oriented(6, as_xmp=True)]
    rng = random.Random(0)
    return [*sound, *(sequences.damaged(data, rng) for data in sound * 2), b"", b"text"]


def result_or_error(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error), str(error)


def opencv_results(files, flags):
    return [result_or_error(cv2.imdecode, np.frombuffer(data, np.uint8), flags) for data in files]


def torchvision_results(files, decode, mode, orients):
    tensors = [torch.from_numpy(np.frombuffer(data, np.uint8).copy()) for data in files]
    return [result_or_error(lambda data=data: decode(data, mode, apply_exif_orientation=orients)) for data in tensors]


@pytest.mark.parametrize("flags", [-1, 0, 1, 2, 3, 4, 17, 128, 129, 256, 384])
def test_opencv_gives_its_own_bytes_with_any_flags(files, flags):
    assert_same(opencv_results, files, flags)


@pytest.mark.parametrize("orients", [False, True])
@pytest.mark.parametrize("mode", ["UNCHANGED", "GRAY", "RGB", "RGB_ALPHA"])
@pytest.mark.parametrize("decode", [decode_image, decode_jpeg, decode_png])
def test_torchvision_gives_its_own_bytes_in_any_mode(files, decode, mode, orients):
    # torchvision itself crashes on some damaged PNGs.
    files = [data for place, data in enumerate(files) if place < len(files) // 3 or b"PNG" not in data[:4]]
    if mode == "UNCHANGED":  # and leaves part of its result unwritten, for a palette of under 8 bits
        files = [data for data in files if data[24:26] not in (b"\2\3", b"\4\3")]
    assert_same(torchvision_results, files, decode, mode, orients)


def test_real_files_give_the_libraries_own_bytes(real_data):
    paths = [
        path for name in ("jpeg", "exif", "png", "pngsuite", "mpo") for path in (real_data / "formats" / name).iterdir()
    ]
    files = [path.read_bytes() for path in sorted(paths)]
    for flags in (-1, 1):
        assert_same(opencv_results, files, flags)
    files = [data for path, data in zip(sorted(paths), files, strict=True) if not path.name.startswith("x")]  # damaged
    assert_same(torchvision_results, files, decode_image, "RGB", True)


def test_usual_files_go_through_our_codecs(photo, tmp_path):
    (sideways := tmp_path / "sideways.jpg").write_bytes(oriented(6))
    Image.open(photo).save(png := tmp_path / "photo.png")

    def run():
        return [cv2.imread(str(photo)), cv2.imread(sideways, flags=1), cv2.imread(str(png), -1), decode_image(photo)]

    assert_same(run)
    assert ["by pixelpipe" in fate.text for fate in fates(run)] == [True] * 4


@pytest.mark.parametrize(
    "read", [lambda path: cv2.imread(path), decode_image, lambda path: np.asarray(Image.open(path).convert("L"))]
)
def test_a_rare_sampling_that_the_library_decodes_otherwise_is_left_to_it(photo, tmp_path, monkeypatch, read):
    def differing(data, *arguments, decode=nodes.decode):
        """As if the library had an old libjpeg."""
        return decode(data, *arguments) ^ (b"\3\1\x12" in data[:200])

    def native(path):
        return any("left to" not in fate.text for fate in fates(lambda: read(str(path))))

    Image.open(photo).resize((96, 96)).save(file := io.BytesIO(), "JPEG", subsampling="4:2:2")
    (rare := tmp_path / "rare.jpg").write_bytes(file.getvalue().replace(b"\3\1\x21", b"\3\1\x12", 1))
    assert_same(read, str(rare))
    for module in (checks, decoder_calls):
        monkeypatch.setattr(module, "decode", differing)
    monkeypatch.setattr(decoder_calls, "_agrees", decoder_calls._agrees.__wrapped__)
    monkeypatch.setattr(images, "is_exact", checks.is_exact.__wrapped__)
    assert native(photo) and not native(rare)


def test_a_path_that_is_no_image_gives_what_opencv_gives(tmp_path):
    assert_same(lambda: [result_or_error(cv2.imread, path) for path in (str(tmp_path), "missing.jpg", "", 3, None)])
