"""Files given as flat arrays, and whose fault a failure is."""

import errno
import io
import os
import pickle
import resource

import numpy as np
import pytest

from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.options import DecodeOptions
from pixelpipe.storage.errors import ChangedError
from pixelpipe.storage.ranges import Paths, Ranges
from pixelpipe.storage.streams import FileSlice, MemoryStream, StampedPath
from tests.image.support import encoded, gap, pillow, program_for, run_batch, textured

RGB = DecodeOptions()
FILES = [encoded(textured(17, 11, seed=seed), kind) for seed, kind in enumerate(["JPEG", "BMP", "JPEG"])]
SIZES = np.array([len(data) for data in FILES])
OFFSETS = np.cumsum(SIZES) - SIZES


def decoded(sources):
    batch = ImageBatch(sources, RGB)
    return batch, run_batch(batch, lambda program: None)


def test_paths_in_one_text_are_read(tmp_path):
    names = ["été.jpg", "b.bmp", "c.jpg", "absent.jpg"]
    for name, data in zip(names, FILES, strict=False):
        (tmp_path / name).write_bytes(data)
    starts = np.cumsum([0] + [len(name.encode()) + 1 for name in names])
    paths = Paths(os.fsencode(f"{tmp_path}/"), "\0".join([*names, ""]).encode(), starts)
    batch, images = decoded(Ranges.whole(paths, np.array([2, 1, 0, 3])))
    assert not gap(images[:3], [pillow(data) for data in FILES[::-1]]).any()
    assert batch.through_pillow == {1: "BMP"}
    assert list(batch.errors) == [3] and "absent.jpg" in str(batch.errors[3])
    with pytest.raises(IndexError):
        ImageBatch(Ranges.whole(paths, np.array([4])), RGB)


def test_only_the_containers_that_occur_are_looked_at_and_each_once(tmp_path):
    packed, asked = b"".join(FILES), []
    (tmp_path / "a").write_bytes(packed)

    class Containers:
        def __getitem__(self, owner):
            asked.append(owner)
            return {5: str(tmp_path / "a"), 7: file, 9: packed, 11: memoryview(packed)}[owner]

    owners, rows = np.repeat([5, 7, 9, 11], 2), np.tile([2, 0], 4)
    with (tmp_path / "a").open("rb") as file:
        _, images = decoded(Ranges(Containers(), owners, OFFSETS[rows], SIZES[rows], str, rows))
    assert asked == [5, 7, 9, 11]
    assert not gap(images, [pillow(FILES[row]) for row in rows]).any()


def test_a_range_past_the_end_of_its_bytes_is_a_bad_row():
    ranges = Ranges([FILES[0]], np.zeros(2, int), np.array([0, 1 << 40]), None, "file {}".format, np.array([8, 9]))
    batch, _ = decoded(ranges)
    assert list(batch.errors) == [1] and "file 9: the file is empty" in str(batch.errors[1])


@pytest.mark.parametrize("data", FILES[:2], ids=["jpeg", "bmp"])
def test_a_job_that_does_not_fit_one_image_names_it_and_costs_no_other(data):
    batch = ImageBatch([data, MemoryStream(data, "thin.jpg"), data], RGB)
    program, out = program_for(batch), np.zeros((3, 3, 4, 4), np.uint8)
    program.resize(np.array([17, 1 << 25, 17]), 11, "bilinear", True)
    program.crop(0, 0, 4, 4)
    batch.run([(program, (out, np.arange(3)))])
    assert list(batch.errors) == [1] and "thin.jpg: resize: the height is 33554432" in str(batch.errors[1])
    assert not gap(out[::2], [pillow(data)[:, :4, :4]] * 2).any() and not out[1].any()


@pytest.mark.parametrize("row", [0, 1], ids=["jpeg", "bmp"])
@pytest.mark.parametrize("change", ["rewritten", "cut", "removed"])
def test_an_indexed_file_that_changes_is_never_read(tmp_path, row, change):
    path, rows = tmp_path / "a.tar", np.array([row])
    path.write_bytes(b"".join(FILES))
    os.utime(path, (1, 1))
    stamped = pickle.loads(pickle.dumps(StampedPath.of(str(path))))
    ranges = Ranges([stamped], rows * 0, OFFSETS[rows], SIZES[rows], str, rows)
    assert not gap(decoded(ranges)[1][0], pillow(FILES[row])).any()
    path.write_bytes(b"".join(FILES) if change == "rewritten" else b"")
    if change == "removed":
        path.unlink()
    for read in (lambda: decoded(ranges), lambda: decoded([ranges[0]]), ranges[0].read):
        with pytest.raises(ChangedError, match=r"a\.tar has .* since this pipe indexed it"):
            read()


def test_a_lack_of_descriptors_is_raised(tmp_path):
    (tmp_path / "a.jpg").write_bytes(FILES[0])
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            ImageBatch([FileSlice(str(tmp_path / "a.jpg"))], RGB)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert caught.value.errno == errno.EMFILE and caught.value.filename.endswith("a.jpg")


@pytest.mark.parametrize("number", [errno.EIO, errno.ESTALE])
def test_a_failing_disk_is_raised(number):
    class Failing(io.RawIOBase):
        def read(self):
            raise OSError(number, os.strerror(number))

    with pytest.raises(OSError) as caught:
        ImageBatch([Failing()], RGB)
    assert caught.value.errno == number
