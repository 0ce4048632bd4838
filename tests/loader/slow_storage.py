"""Run by test_slow_storage.py, with a library preloaded that makes files slow. It prints what it saw, as JSON."""

import errno
import hashlib
import json
import os
import shutil
import threading
import time
from pathlib import Path

from PIL import Image

import pixelpipe as pp
from benchmarks.latency import variable
from pixelpipe import transforms as T
from pixelpipe.image.read_ahead import storage_is_slow
from tests.image.support import textured

COUNT = 48
ROOT = Path(os.environ.get("SLOW_FOLDER", ""))  # not set where the test imports COUNT
CROP = T.RandomCrop(8)


def write_files():
    for number in range(COUNT):
        pixels = textured(11, 17, seed=number).transpose(1, 2, 0)
        for folder, array, kind in (
            ("images", pixels, ("jpg", "png", "webp")[number % 3]),
            ("masks", pixels[..., 0], "png"),
        ):
            (ROOT / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(path := ROOT / folder / f"{number}.{kind}")
            if path.suffix == ".jpg":  # more than is kept in memory when storage is fast
                os.truncate(path, 400_000)


def epoch(pipe, delay_us, workers=0):
    for name in ("opens", "most_waiting"):
        variable(name).value = 0
    variable("delay_us").value = delay_us
    digest = hashlib.sha256()
    for batch in pp.Loader(pipe, COUNT, shuffle=True, num_workers=workers):
        for field in ("image", "segmentation"):
            digest.update(batch[field].numpy() if field in batch else b"")
    variable("delay_us").value = 0
    return {"digest": digest.hexdigest(), "opens": variable("opens").value, "waiting": variable("most_waiting").value}


def most_at_once(images):
    """How many calls of a user's function overlap, with one worker."""
    running, most = [], [0]

    def note(sample):
        running.append(None)
        time.sleep(0.0002)
        most.append(len(running))
        running.pop()
        return sample

    variable("delay_us").value = 5000
    threads = 0
    for _ in pp.Loader(images.transform(CROP).map(note), 4, num_workers=1):
        threads = max(threads, sum("pixelpipe-worker" in thread.name for thread in threading.enumerate()))
    variable("delay_us").value = 0
    return {"calls": max(most), "threads": threads}


def after_fork(images):
    """The child reads streams whose reads were under way in its parent, and then an epoch of its own."""
    expected = epoch(images.transform(CROP), 5000)["digest"]
    streams = [sample["image"] for sample in images.decode(None)._raw()][-12:]
    variable("delay_us").value = 20_000
    streams[0].resolve()
    if not (child := os.fork()):
        is_whole = all(value.resolve() == Path(value.source.file).read_bytes() for value in streams)
        os._exit(not (is_whole and epoch(images.transform(CROP), 5000)["digest"] == expected))
    variable("delay_us").value = 0
    return os.waitpid(child, 0)[1]


def failing_disk(pipe):
    variable("fail_with").value = errno.EIO
    try:
        list(pp.Loader(pipe, 8, on_error="skip", num_workers=1))
    except OSError as error:
        return error.errno
    finally:
        variable("fail_with").value = 0


def main():
    write_files()
    images = pp.folder(ROOT / "images")
    shards = pp.write_shards(images, str(ROOT / "shard-%d.tar"), max_count=12)
    pipes = {
        "folder": images.transform(CROP),
        "unfused": images.decode("pil").transform(T.ToImage()),
        "masks": pp.folder(ROOT / "images", paired={"segmentation": ROOT / "masks"}).transform(CROP),
        "tar": pp.folder(shutil.make_archive(str(ROOT / "a"), "tar", ROOT / "images")).transform(CROP),
        "zip": pp.folder(shutil.make_archive(str(ROOT / "a"), "zip", ROOT / "images")).transform(CROP),
        "shards": pp.webdataset(shards).transform(CROP),
    }
    seen = {name: {"first": epoch(pipe, 0), "fast": epoch(pipe, 0)} for name, pipe in pipes.items()}
    for name, pipe in pipes.items():
        seen[name]["slow"] = epoch(pipe, 10_000)
    seen |= {"one worker": most_at_once(images), "fork": after_fork(images)}
    seen["errors"] = [failing_disk(pipes[name]) for name in ("folder", "unfused", "zip")]
    seen["recovers"] = any(epoch(pipes["folder"], 0) and not storage_is_slow() for _ in range(200))
    print(json.dumps(seen))


if __name__ == "__main__":
    main()
