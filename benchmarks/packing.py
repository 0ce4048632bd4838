"""Resizing a folder into shards, and decoding an Arrow column: python -m benchmarks.packing PHOTOS

The peers are a loop over OpenCV that writes the same tar, and Pillow with torchvision. Contenders take turns, and each
run is a fork of this process, so that no import is timed.
"""

import argparse
import contextlib
import io
import multiprocessing
import os
import resource
import shutil
import statistics
import tarfile
import tempfile
import time
from pathlib import Path

import cv2
import pyarrow as pa
import timm.data
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.cli import main as command

SIZE, QUALITY, BATCH = 256, 95, 64


def with_opencv(folder, out, interpolation):
    """Like ours, it keeps the bytes of an image that is small enough."""
    cv2.setNumThreads(1)
    out.mkdir()
    with open(out / "0.tar", "wb") as file, tarfile.open(fileobj=file, mode="w") as tar:
        for label, group in enumerate(sorted(folder.iterdir())):
            for path in sorted(group.iterdir()):
                image = cv2.imread(str(path))
                height, width = image.shape[:2]
                if (short := min(height, width)) > SIZE:
                    size = width * SIZE // short, height * SIZE // short
                    image = cv2.resize(image, size, interpolation=interpolation)
                    data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1].tobytes()
                else:
                    data = path.read_bytes()
                for extension, content in (("jpg", data), ("cls", b"%d" % label)):
                    header = tarfile.TarInfo(f"{group.name}/{path.stem}.{extension}")
                    header.size = len(content)
                    tar.addfile(header, io.BytesIO(content))
        file.flush()
        os.fsync(file.fileno())


def with_pack(folder, out):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        status = command(["pack", str(folder), str(out), "--resize", str(SIZE), "--quality", str(QUALITY)])
    assert status == 0, errors.getvalue()


def with_write_shards(folder, out):
    with contextlib.redirect_stderr(io.StringIO()):
        pp.write_shards(pp.folder(folder).shuffle(0).transform(T.Resize(SIZE)), out / "%d.tar", quality=QUALITY)


def forked(cores, work, *arguments):
    """The seconds and CPU seconds that it takes on this many cores, and its peak memory in MB."""

    def run(pipe):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
        started, used = time.perf_counter(), time.process_time()
        work(*arguments)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        pipe.send((time.perf_counter() - started, time.process_time() - used, peak))

    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=run, args=(theirs,))
    process.start()
    theirs.close()
    result = ours.recv()
    process.join()
    return result


def repeated(paths, folder, count):
    for number in range(count):
        path = paths[number % len(paths)]
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / path.parent.name / f"{number}.jpg").symlink_to(path.resolve())
    return folder


def compare_packing(folder, out, count, rounds):
    contenders = {
        "OpenCV, INTER_AREA": (1, with_opencv, cv2.INTER_AREA),
        "OpenCV, INTER_LINEAR (aliased)": (1, with_opencv, cv2.INTER_LINEAR),
        "pack": (1, with_pack),
        "pack, 2 cores": (2, with_pack),
        "write_shards": (1, with_write_shards),
        "write_shards, 2 cores": (2, with_write_shards),
    }
    times, sizes = {name: [] for name in contenders}, {}
    for _ in range(rounds):
        for name, (cores, work, *more) in contenders.items():
            times[name].append(forked(cores, work, folder, out, *more)[:2])
            sizes[name] = sum(path.stat().st_size for path in out.glob("*.tar"))
            shutil.rmtree(out)
    medians = {name: [statistics.median(part) for part in zip(*found, strict=True)] for name, found in times.items()}
    peer = next(iter(contenders))
    print(f"{'':32}{'ms':>7}{'CPU ms':>8}{'speed':>7}{'by CPU':>8}{'bytes':>7}")
    for name, (seconds, used) in medians.items():
        each = f"{1e3 * seconds / count:7.2f}{1e3 * used / count:8.2f}"
        ratios = f"{medians[peer][0] / seconds:7.2f}{medians[peer][1] / used:8.2f}{sizes[name] / sizes[peer]:7.2f}"
        print(f"{name:32}{each}{ratios}")
    for name in ("pack", "write_shards"):
        print(f"{name} on two cores is {medians[name][0] / medians[f'{name}, 2 cores'][0]:.2f} times as fast as on one")


def compare_reading(paths, rounds):
    """What each batch of examples/embed_ray.py costs to decode, with 1% of the rows bad."""
    files = [paths[row % len(paths)].read_bytes() for row in range(10 * BATCH)]
    column = pa.array(
        [None if row % 200 == 0 else data[:999] if row % 100 == 0 else data for row, data in enumerate(files)]
    )
    transform = timm.data.create_transform(224, interpolation="bicubic", crop_pct=0.95)  # that of its default model

    def with_pillow(part):
        images = []
        for data in part.to_pylist():
            with contextlib.suppress(OSError):
                images.append(transform(Image.open(io.BytesIO(data)).convert("RGB")))
        return torch.stack(images)

    def with_read(part):
        return pp.read(part, transform, num_workers=1, return_errors=True)[0]

    torch.set_num_threads(1)
    seconds, good = {with_pillow: [], with_read: []}, set()
    for _ in range(rounds):
        for decode, spent in seconds.items():
            started = time.process_time()
            good.add(sum(len(decode(column.slice(start, BATCH))) for start in range(0, len(column), BATCH)))
            spent.append(time.process_time() - started)
    theirs, ours = (1e3 * statistics.median(spent) / len(column) for spent in seconds.values())
    assert len(good) == 1, good
    print(f"a column: Pillow {theirs:.2f} ms a row, pp.read {ours:.2f}, which is {theirs / ours:.2f} times as fast")


def main():
    parts = ["speed", "memory", "column"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of class folders of JPEG files")
    parser.add_argument("--count", type=int, default=2500, help="images in a run; the folder's are repeated")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    paths = sorted(path for path in options.photos.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg"))
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = repeated(paths, Path(scratch, "in"), options.count), Path(scratch, "out")
        with_pack(repeated(paths, Path(scratch, "few"), 400), Path(scratch, "first"))  # which imports the rest
        if "speed" in options.only:
            compare_packing(folder, out, options.count, options.rounds)
        if "memory" in options.only:
            larger = repeated(paths, Path(scratch, "more"), 10 * options.count)
            few, many = (forked(2, with_pack, source, out)[2] for source in (folder, larger))
            print(f"peak memory: {few:.0f} MB, and {many:.0f} MB for ten times the images ({many / few - 1:+.1%})")
    if "column" in options.only:
        compare_reading(paths, options.rounds)


if __name__ == "__main__":
    main()
