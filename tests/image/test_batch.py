"""Sources, outputs, failures and memory."""

import gc
import io
import os
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decoder import DecodeOptions
from pixelpipe.image.errors import DecodeError
from pixelpipe.storage.cancel import Cancellation
from pixelpipe.storage.streams import FileSlice, MemoryStream
from tests.image.support import encoded, gap, pillow, program_for, run, run_batch, textured

JPEG = encoded(textured(37, 51))
BMP = encoded(textured(37, 51), "BMP")
RGB = DecodeOptions()


def as_they_are(batch):
    return run_batch(batch, lambda program: None)


@pytest.mark.parametrize("data", [JPEG, BMP], ids=["jpeg", "bmp"])
def test_every_kind_of_source_gives_the_same_image(tmp_path, data):
    whole, packed = tmp_path / "été 猫.jpg", tmp_path / "packed"
    whole.write_bytes(data)
    packed.write_bytes(b"before" + data + b"after")
    with packed.open("rb") as archive, whole.open("rb") as file:
        sources = [data, bytearray(data), memoryview(data), io.BytesIO(data), file, FileSlice(str(whole)), pillow(data)]
        sources += [FileSlice(str(packed), 6, len(data)), FileSlice(archive, 6, len(data)), FileSlice(archive, 6)]
        batch = ImageBatch(sources, RGB)
        for image in as_they_are(batch):
            assert not gap(image, pillow(data)).any()
        assert len(batch.through_pillow) == (0 if data is JPEG else len(sources) - 1)
        assert archive.read(6) == b"before"


def test_a_bad_row_is_reported_and_costs_no_other(tmp_path):
    path = tmp_path / "short.jpg"
    path.write_bytes(JPEG)
    bad = [FileSlice(str(tmp_path / "absent")), FileSlice(str(tmp_path)), FileSlice(str(path), 0, len(JPEG) + 1)]
    batch = ImageBatch([JPEG, *bad, MemoryStream(b"junk", "a.jpg"), MemoryStream(JPEG[:-200], "b.jpg"), BMP], RGB)
    assert batch.heights.tolist() == [37, 1, 1, 1, 1, 37, 37]
    program, out = program_for(batch), np.zeros((7, 3, 20, 30), np.uint8)
    program.crop(0, 0, 20, 30)
    batch.run([(program, (out, np.arange(7)))])
    kinds = {row: type(error) for row, error in batch.errors.items()}
    assert kinds == {1: FileNotFoundError, 2: IsADirectoryError, 3: OSError, 4: DecodeError, 5: DecodeError}
    assert not out[1:6].any()
    assert not gap(out[[0, 6]], [pillow(data)[:, :20, :30] for data in (JPEG, BMP)]).any()


def test_files_beyond_the_memory_budget_are_read_when_they_are_decoded(tmp_path):
    long_header = encoded(textured(37, 51), icc_profile=bytes(300_000))
    paths = [tmp_path / name for name in ("same", "resized", "removed")]
    for path in paths:
        path.write_bytes(long_header + bytes(9 << 20))
    batch = ImageBatch([FileSlice(str(path)) for path in paths], RGB)
    paths[1].write_bytes(encoded(textured(80, 90)))
    paths[2].unlink()
    assert not gap(as_they_are(batch)[::2], [pillow(JPEG)] * 2).any()  # the removed file is still open
    assert "changed while it was being read" in str(batch.errors[1])


def test_batches_that_are_open_together_keep_their_own_files(tmp_path):
    files = [encoded(textured(20, 30, seed=seed)) for seed in range(3)]
    batches = []
    for seed, data in enumerate(files):
        (tmp_path / str(seed)).write_bytes(data)
        as_they_are(ImageBatch([FileSlice(str(tmp_path / "0"))], RGB))
        batches.append(ImageBatch([FileSlice(str(tmp_path / str(seed)))], RGB))
    gc.collect()
    for batch, data in zip(batches, files, strict=True):
        assert not gap(as_they_are(batch)[0], pillow(data)).any()


PEAK_MEMORY = """
import sys, numpy as np
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.program import Program
from pixelpipe.storage.streams import FileSlice

def peak_after(count):
    batch = ImageBatch([FileSlice(path) for path in sys.argv[1:]] * count, DecodeOptions())
    program = Program(batch.heights, batch.widths, 3)
    program.resize(8, 8, "bilinear", True)
    batch.run([(program, (np.empty((len(batch), 3, 8, 8), np.uint8), np.arange(len(batch))))])
    assert not batch.errors
    return int(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])

before = peak_after(1)
print((peak_after(32) - before) // 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_the_number_of_large_files(tmp_path):
    (tmp_path / "a").write_bytes(JPEG + bytes(10 << 20))
    (tmp_path / "b").write_bytes(encoded(np.zeros((3, 1000, 1500), np.uint8), "BMP"))
    megabytes = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, tmp_path / "a", tmp_path / "b"])
    assert int(megabytes) < 40  # the files are 460 MB


def test_no_descriptor_is_left_open(tmp_path):
    (tmp_path / "a").write_bytes(JPEG)
    gc.collect()
    before = len(os.listdir("/dev/fd"))
    batch = ImageBatch([FileSlice(str(tmp_path / "a")), FileSlice(str(tmp_path))] * 50, RGB)
    as_they_are(batch)
    assert len(os.listdir("/dev/fd")) <= before


@pytest.mark.parametrize(
    "arrange",
    [
        lambda array: array,
        lambda array: array.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2),
        lambda array: array.transpose(0, 1, 3, 2),
        lambda array: array[::-1, ::-1, ::-1],
        lambda array: array[:, :, 1::2, ::-3],
        lambda array: np.broadcast_to(array[:, :1], array.shape),
    ],
    ids=["planar", "interleaved", "transposed", "reversed", "strided", "broadcast"],
)
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_rows_of_an_array_of_any_strides_go_to_their_slots(arrange, channels):
    array = arrange(np.stack([textured(28, 31, channels, seed) for seed in range(5)]))
    batch = ImageBatch.from_array(array, np.array([4, 0, 2, 2, 1]))
    program, out = program_for(batch), np.zeros((6, *array.shape[1:]), np.float32)
    program.pad(4, 4, 4, 4, "constant", [0])
    program.crop(1, 6, *array.shape[2:])
    program.hflip()
    program.to_float(1.0)
    batch.run([(program, (out, np.array([5, 1, 0, 3, -1])))])
    padded = np.pad(array, [(0, 0), (0, 0), (4, 4), (4, 4)])[..., 1:-7, 6:-2][..., ::-1]
    assert not gap(out[[5, 1, 0, 3]], padded[[4, 0, 2, 2]]).any()
    assert not out[[2, 4]].any()


@pytest.mark.parametrize(
    ("array", "rows"),
    [
        (np.zeros((2, 3, 4, 4), np.uint8), [2]),
        (np.zeros((2, 3, 4, 4), np.uint8), [-1]),
        (np.zeros((2, 3, 4, 4), np.complex64), [0]),
        (np.zeros((2, 4, 4), np.uint8), [0]),
        (np.zeros((2, 3, 0, 4), np.uint8), [0]),
    ],
)
def test_a_wrong_array_is_refused(array, rows):
    with pytest.raises((ValueError, IndexError)):
        ImageBatch.from_array(array, np.array(rows))


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "out",
    [
        (np.zeros((1, 3, 37, 51), np.uint8), np.array([1])),
        (np.zeros((1, 3, 37, 51), np.uint8), np.array([-2])),
        (np.zeros((1, 3, 37, 51), np.uint8), np.array([0, 0])),
        (np.zeros((0, 3, 37, 51), np.uint8), np.array([0])),
        (np.zeros((3, 37, 51), np.uint8), np.array([0])),
        [np.zeros((3, 51, 37), np.uint8)],
        [np.zeros((1, 37, 51), np.uint8)],
        [np.zeros((3, 37, 51), np.int8)],
        [np.zeros((3, 37, 102), np.uint8)[..., ::2]],
        [read_only(np.zeros((3, 37, 51), np.uint8))],
        [],
    ],
)
@pytest.mark.parametrize("data", [JPEG, BMP], ids=["jpeg", "bmp"])
def test_a_wrong_output_is_refused(out, data):
    batch = ImageBatch([data], RGB)
    with pytest.raises(ValueError):
        batch.run([(program_for(batch), out)])
        raise batch.errors[0]
    assert not any(array.any() for array in out[:1])


def test_an_empty_batch_does_nothing():
    batch = ImageBatch([], RGB)
    assert batch.heights.shape == (0,)
    batch.run([])


@pytest.mark.parametrize("data", [JPEG, BMP], ids=["jpeg", "bmp"])
def test_a_cancelled_batch_raises(data):
    cancel = Cancellation()
    batch = ImageBatch([data], RGB, cancel)
    cancel.cancel()
    with pytest.raises(CancelledError):
        as_they_are(batch)
    with pytest.raises(CancelledError):
        ImageBatch([data], RGB, cancel)


def test_another_thread_can_cancel_a_run_that_has_begun():
    cancel = Cancellation()
    batch = ImageBatch([encoded(textured(600, 800))] * 20_000, RGB, cancel)
    program, out = program_for(batch), np.zeros((20_000, 3, 1, 1), np.uint8)
    program.resize(1, 1, "bilinear", True)

    def cancel_once_begun():
        while not out[0].any():
            pass
        cancel.cancel()

    threading.Thread(target=cancel_once_begun, daemon=True).start()
    with pytest.raises(CancelledError):
        batch.run([(program, (out, np.arange(len(out))))])
    assert not out[-1].any()


def test_threads_do_not_disturb_each_other():
    def build(program):
        program.resize(60, 70, "bilinear", True)
        program.blur(5, 5, 1.0, 1.0)

    files = [encoded(textured(90 + seed, 120 - seed)) for seed in range(20)]
    expected = [run(data, build) for data in files]
    with ThreadPoolExecutor(4) as pool:
        for images in pool.map(lambda _: run_batch(ImageBatch(files, RGB), build), range(16)):
            assert not gap(images, expected).any()


DECODING_AT_EXIT = """
import threading
from tests.image.support import DecodeOptions, ImageBatch, encoded, run_batch, textured

batch, begun = ImageBatch([encoded(textured(300, 400))] * 20, DecodeOptions()), threading.Event()

def decode_for_ever():
    while run_batch(batch, lambda program: None):
        begun.set()

threading.Thread(target=decode_for_ever, daemon=True).start()
begun.wait()
"""


def test_the_process_exits_cleanly_while_a_daemon_thread_is_decoding(pytestconfig):
    subprocess.run([sys.executable, "-c", DECODING_AT_EXIT], check=True, timeout=120, cwd=pytestconfig.rootpath)
