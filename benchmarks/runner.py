"""A contender in a process of its own, which runs for a round and is then frozen, workers and all.

Nothing can be read ahead between rounds, and the work under way when one round ends is finished in the next. So the
images of all rounds over their time is the steady rate, and only one warm-up is needed.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor

import psutil

from benchmarks import contenders


def in_fresh_process(fn, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(fn, *arguments).result()


def total(measure, root):
    """The sum of a measure over a process and its descendants."""
    result = 0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            result += measure(process)
    return result


def own_pss():
    """Bytes held by this process and its descendants, each shared page counted once."""
    return total(lambda process: process.memory_full_info().pss, psutil.Process())


class Runner(contextlib.AbstractContextManager):
    def __init__(self, name, case, setting):
        context = multiprocessing.get_context("fork")
        self.name = name
        self.peak_pss = 0
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, name, case, setting))
        self._process.start()
        theirs.close()
        os.setpgid(self._process.pid, self._process.pid)
        self._watched = psutil.Process(self._process.pid)

    def run(self, seconds, batches=1, watch_memory=False, step=0):
        """Runs for at least this long and this many batches, pausing `step` seconds on the first. Gives the images,
        seconds and CPU seconds."""
        cpu_before = self._cpu_seconds()
        self._pipe.send((seconds, batches, watch_memory, step))
        started = time.monotonic()
        os.killpg(self._process.pid, signal.SIGCONT)
        while True:
            finished = self._pipe.poll(0.15 if watch_memory else None)
            if watch_memory:
                self.peak_pss = max(self.peak_pss, own_pss())
            if finished:
                break
        answer = self._pipe.recv()
        if isinstance(answer, str):
            raise RuntimeError(f"{self.name} failed:\n{answer}")
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED)
        images, ended = answer
        return {"images": images, "seconds": ended - started, "cpu_seconds": self._cpu_seconds() - cpu_before}

    def _cpu_seconds(self):
        return total(lambda process: sum(process.cpu_times()[:2]), self._watched)

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.join()
        self._pipe.close()


def _serve(pipe, name, case, setting):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-case.cores :])
    tempfile.tempdir = str(case.scratch)  # killed workers do not tidy up
    # Workers deliver in turn, and so in bursts. Whole turns leave the same work under way at both ends of a round.
    turn = setting.get("workers") or 1
    stream = None
    try:
        while True:
            seconds, at_least, read, step = pipe.recv()
            if stream is None:
                stream = contenders.load(name).batches(case, **setting)
            count, deadline = 0, time.monotonic() + seconds
            while count < at_least or count % turn or time.monotonic() < deadline:
                batch = next(stream)  # held while the next is made, as in a training loop
                _check(batch, case)
                if read:  # a batch in shared memory counts only once its pages are touched, as a model would
                    for images in batch[:-1]:
                        images.view(-1)[::1024].sum()
                if step and not count:
                    time.sleep(step)
                count += 1
            pipe.send((count * case.batch_size, time.monotonic()))
            os.killpg(os.getpid(), signal.SIGSTOP)
    except Exception:
        pipe.send(traceback.format_exc())


def _check(batch, case):
    found = [(str(images.dtype), tuple(images.shape)) for images in batch[:-1]]
    expected = [("torch.float32", (case.batch_size, *case.recipe.shape))] * case.recipe.views
    if found != expected:
        raise ValueError(f"its batch holds {found}, where the recipe makes {expected}")
