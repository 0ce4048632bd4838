import gc
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
from itertools import islice

import numpy as np
import psutil
import pytest
import torch

import pixelpipe as pp
from pixelpipe.storage.streams import FileSlice
from tests.loader.test_epochs import draw, numbers
from tests.samples import assert_same_batches, recipe


def our_threads():
    """Without those of `pp.read`, which last."""
    ours = [thread for thread in threading.enumerate() if thread.name.startswith("pixelpipe-")]
    return [thread for thread in ours if not thread.name.startswith("pixelpipe-read_")]


@pytest.mark.parametrize(
    "keep", [lambda x: x, lambda x: x[2:, 1], lambda x: x.numpy()[1], lambda x: x.detach().view(-1), np.from_dlpack]
)
def test_what_the_user_keeps_is_never_overwritten(photos, keep):
    loader = pp.Loader(pp.folder(photos).transform(recipe(64)), 4, shuffle=True, drop_last=True)
    kept, addresses = [], set()
    for epoch in range(3):
        for step, batch in enumerate(loader):
            addresses.add(batch["image"].data_ptr())
            if step == epoch:
                kept.append((keep(batch["image"]), np.array(keep(batch["image"]).tolist())))
    assert all(np.array_equal(view.tolist(), copy) for view, copy in kept)
    assert len(addresses) < 20  # of 39 batches, so buffers were reused


@pytest.mark.parametrize("stream", [False, True])
def test_threads_end_after_a_break_or_an_exception(photos, stream):
    pipe = pp.folder(photos).filter(bool) if stream else pp.folder(photos)
    loader = pp.Loader(pipe.transform(recipe()), 2, num_workers=3)
    for _ in loader:
        assert len(our_threads()) == 3 + stream
        break
    assert not our_threads()
    with pytest.raises(KeyError):
        for batch in loader:
            batch["nothing"]
    assert not our_threads()


@pytest.mark.slow
@pytest.mark.parametrize("processes", [False, True])
def test_the_process_exits_on_ctrl_c_even_with_a_worker_stuck(photos, processes):
    options = {"processes": True, "multiprocessing_context": "fork"} if processes else {"processes": False}
    script = f"""
import signal, time
from pixelpipe import transforms as T
import pixelpipe as pp
import pixelpipe.loader.threads as threads
threads._PATIENCE = 0.5
signal.signal(signal.SIGINT, signal.default_int_handler)
left_open = iter(pp.Loader(pp.folder({str(photos)!r}).transform(T.Resize((500, 500))), 8, steps_per_epoch=1000))
next(left_open)
for batch in pp.Loader(pp.Pipe(range(9)).map(lambda x: time.sleep(600 * x) or x), 1, **{options}):
    print("running", flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"running\n"
            workers = psutil.Process(child.pid).children()
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[1].rstrip().endswith(b"KeyboardInterrupt")
        finally:
            child.kill()
    assert child.returncode == -signal.SIGINT
    assert not psutil.wait_procs(workers, 10)[1]


def test_200_short_epochs_leak_nothing(photos):
    loader = pp.Loader(pp.folder(photos).take(16).transform(recipe(96)), 8, shuffle=True, num_workers=2)

    def after(epochs):
        for _ in range(epochs):
            assert sum(1 for _ in loader) == 2
        gc.collect()
        return np.array([threading.active_count(), psutil.Process().num_fds(), psutil.Process().memory_info().rss])

    before = after(20)
    assert (after(200) - before <= [0, 0, 8e6]).all()


@pytest.fixture
def start_method(request):
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(request.param, force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


@pytest.mark.slow
@pytest.mark.parametrize("start_method", ["fork", "spawn", "forkserver"], indirect=True)
@pytest.mark.usefixtures("start_method")
def test_processes_give_the_same_batches_as_threads(photos):
    pipe = pp.folder(photos).map(abs, field="label").filter(bool, field="label").transform(recipe())
    for data in (pipe, pp.folder(photos).transform(recipe())):
        threads, processes = (pp.Loader(data, 8, shuffle=True, processes=p, num_workers=1 + p) for p in (False, True))
        assert_same_batches([*threads, *threads], [*processes, *processes])


@pytest.mark.parametrize("start_method", ["fork"], indirect=True)
@pytest.mark.usefixtures("start_method")
class TestForkedProcesses:
    def test_global_generators_are_seeded_for_each_sample(self):
        pipe = pp.Pipe(range(40)).map(lambda _: np.array([random.random(), np.random.rand(), torch.rand(()).item()]))
        first, second = (
            torch.cat(list(pp.Loader(pipe, size, processes=True, num_workers=n))) for size, n in [(5, 1), (40, 3)]
        )
        assert torch.equal(first, second)
        assert len(first.unique()) == 120

    def test_the_parts_of_a_joined_stream_are_keyed_and_seeded_like_any_stage(self):
        part = pp.Pipe(range(2)).flat_map(lambda x: [x] * 3).map(lambda _: random.random())
        pipe = (part + part).map(lambda x, generator: np.array([x, random.random(), draw(x, generator)]), rng=True)
        first, second, threads = (torch.cat(list(pp.Loader(pipe, 5, processes=p))) for p in (True, True, False))
        assert torch.equal(first, second)
        assert len(first[:, :2].unique()) == 24
        assert torch.equal(first[:, 2], threads[:, 2])

    def test_a_dead_worker_is_an_error(self):
        pipe = pp.Pipe(range(9)).map(lambda x: os.kill(os.getpid(), signal.SIGKILL) if x == 4 else x)
        with pytest.raises(RuntimeError, match="killed by SIGKILL"):
            list(pp.Loader(pipe, 2, processes=True, on_error="skip"))

    def test_an_error_keeps_its_type(self):
        with pytest.raises(ZeroDivisionError, match="in sample 0"):
            list(pp.Loader(pp.Pipe(range(3)).map(lambda x: 1 / x), 2, processes=True))

    def test_they_last_as_long_as_the_loader(self):
        loader = pp.Loader(pp.Pipe(range(64)).map(lambda _: os.getpid()), 4, processes=True, num_workers=2)
        pids = set(numbers(loader) + numbers(loader))
        assert len(pids) <= 2
        assert len(numbers(islice(loader, 1))) + len(numbers(loader)) == 68
        pids |= set(numbers(loader))
        del loader
        gc.collect()
        assert not any(map(psutil.pid_exists, pids))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("stream", [False, True])
def test_a_forked_child_cannot_go_on_with_an_iteration_but_can_start_its_own(stream):
    loader = pp.Loader(pp.Pipe(range(1, 41)).filter(bool) if stream else range(1, 41), 4, num_workers=1)
    batches = iter(loader)
    next(batches)
    if not (child := os.fork()):
        try:
            signal.alarm(200)
            with pytest.raises(RuntimeError, match="before the process forked"):
                list(batches)
            os._exit(len(numbers(loader)))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 40
    assert numbers(batches) == list(range(5, 41))


def test_freeing_a_batch_runs_no_python_code_that_would_swallow_a_ctrl_c(photos):
    held = [next(iter(pp.Loader(pp.folder(photos).transform(recipe(64)), 8))), FileSlice("name")]
    calls = []
    gc.collect()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    held.clear()
    sys.setprofile(None)
    assert not calls


def test_stats_say_where_the_time_went():
    def slow(x):
        time.sleep(0.01)
        return x

    loader = pp.Loader(pp.Pipe(range(12)).map(slow), 4, num_workers=0)
    list(loader)
    stats = loader.stats()
    assert (stats["images"], stats["batches"], stats["failures"]) == (12, 3, 0)
    assert stats["images_per_second"] == 12 / stats["seconds"]
    assert 0.12 <= stats["stage_seconds"][".map(slow)"] <= stats["wait_share"] * stats["seconds"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_iterable_that_splits_itself_among_torchs_workers_is_not_split_twice():
    def items():
        worker = torch.utils.data.get_worker_info()
        return iter(range(20) if worker is None else range(worker.id, 20, worker.num_workers))

    batches = torch.utils.data.DataLoader(pp.Pipe(items), num_workers=2, multiprocessing_context="fork")
    assert sorted(numbers(batches)) == list(range(20))
