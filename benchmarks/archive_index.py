"""Indexing and reopening a tar of tars shaped like ImageNet's, with tiny members, at full size and at a tenth.

python -m benchmarks.archive_index

It writes 1.3 GB to the temporary folder. Speed from an archive is measured by benchmarks.shards.
"""

import argparse
import itertools
import multiprocessing
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import pixelpipe as pp
from pixelpipe.formats.archive import index_archive

PER_CLASS = 1300


def header(name, size):
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf(tarfile.USTAR_FORMAT)


def write_archive(path, classes):
    """Each class is the first with other digits. They keep one sum, so that the headers' checksums still hold."""
    numbers = np.random.default_rng(0).permutation(20_000)[:PER_CLASS]
    members = b"".join(header(f"n00099999_{number}.JPEG", 100) + bytes(512) for number in numbers) + bytes(1024)
    digits = (f"{number:08d}" for number in itertools.count())
    with open(path, "wb") as file:
        for name in itertools.islice((f"n{each}" for each in digits if sum(map(int, each)) == 45), classes):
            file.write(header(f"{name}.tar", len(members)) + members.replace(b"n00099999", name.encode()))
        file.write(bytes(1024))


def read_index(path):
    index = index_archive(path, nested=True)
    yield
    for start in range(0, len(index), 256):  # so that every page of the index counts
        index.streams(index.sorted_rows[start : start + 256])
    yield


def read_folder(path):
    pipe = pp.folder(path)
    yield
    for _ in pipe.select("label"):
        pass
    yield


STEPS = {
    "index": read_index,
    "reopen": read_index,
    "then label by folder": read_folder,
    "reopen as pp.folder": read_folder,
}


def measure(steps, path):
    """Seconds and CPU seconds to open, and the bytes held once it is open and once all of it has been read."""
    process, running = psutil.Process(), steps(path)
    before, started, cpu = process.memory_info().rss, time.perf_counter(), time.process_time()
    next(running)
    seconds, cpu, opened = time.perf_counter() - started, time.process_time() - cpu, process.memory_info().rss - before
    next(running)
    return seconds, cpu, opened, process.memory_info().rss - before


def with_tarfile(path):
    started = time.perf_counter()
    with tarfile.open(path) as outer:
        for member in outer:
            with tarfile.open(fileobj=outer.extractfile(member)) as inner:
                inner.getmembers()
    return time.perf_counter() - started


def apart(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="not used: the archive is generated")
    parser.add_argument("--classes", type=int, default=1000)
    classes = parser.parse_args().classes
    print(f"{'members':>9} {'':22}{'seconds':>8}{'CPU s':>7}{'bytes/sample: open':>20}{'all read':>10}")
    firsts = []
    for count in (classes // 10, classes):
        with tempfile.TemporaryDirectory() as scratch:
            write_archive(path := Path(scratch, "train.tar"), count)
            members = count * PER_CLASS
            for name, steps in STEPS.items():
                seconds, cpu, opened, held = apart(measure, steps, path)
                print(f"{members:9,} {name:22}{seconds:8.3f}{cpu:7.2f}{opened / members:20.0f}{held / members:10.0f}")
                firsts += [seconds] * (name == "index")
            if len(firsts) == 1:
                peer = with_tarfile(path)
    print(f"Ten times the members take {firsts[1] / firsts[0]:.1f}× the time. Against tarfile: {peer / firsts[0]:.1f}×")


if __name__ == "__main__":
    main()
