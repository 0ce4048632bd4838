"""`pixelpipe pack` in forks of this process, alone or as the ranks of a launcher, and killed at random moments.

python -m tests.packing.jobs 50 FOLDER kills that many jobs that resize a folder of images, and runs each again.
"""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from pixelpipe.cli import main
from tests.launch import free_port


def contents(folder):
    """Of all that is there, hidden or not."""
    return {path.name: path.is_file() and path.read_bytes() for path in Path(folder).iterdir()}


def launcher(kind, world):
    """Each rank's variables."""
    if kind == "torchrun":
        shared = {"WORLD_SIZE": str(world), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        return [shared | {"RANK": str(rank)} for rank in range(world)]
    shared = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_NTASKS": str(world)}
    return [shared | {"SLURM_PROCID": str(rank)} for rank in range(world)]


class Process:
    def __init__(self, arguments, variables=(), prepare=lambda: None):
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.pid = os.fork()
        if self.pid == 0:
            status = 99
            try:
                os.dup2(self._log.fileno(), 2)
                sys.stdout = sys.stderr = self._log
                signal.alarm(120)
                os.environ.update(variables)
                prepare()
                status = main(["pack", *map(str, arguments)])
            except BaseException:
                traceback.print_exc()
            finally:
                self._log.flush()
                os._exit(status)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def wait(self):
        """Its exit status, and what it printed."""
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        with self._log as log:
            log.seek(0)
            return status, log.read()


def start(arguments, world=1, kind="srun"):
    return [Process(arguments, variables) for variables in (launcher(kind, world) if world > 1 else [{}])]


def finish(processes):
    results = [process.wait() for process in processes]
    assert all(status == 0 for status, _ in results), results
    return [printed for _, printed in results]


def kill_and_run_again(source, scratch, options, kills, seed=0):
    """Every third job has three ranks. Returns how many of the kills left finished shards and no index."""
    rng, seconds, midway = random.Random(seed), {}, 0
    for world in (1, 3):
        started = time.monotonic()
        finish(start([source, scratch / f"whole-{world}", *options], world))
        seconds[world] = time.monotonic() - started
    expected, out = contents(scratch / "whole-1"), scratch / "out"
    assert contents(scratch / "whole-3") == expected
    for number in range(kills):
        world = 3 if number % 3 == 2 else 1
        killed = start([source, out, *options], world)
        time.sleep(rng.uniform(0, seconds[world]))
        for process in killed:
            process.kill()
        for process in killed:
            process.wait()
        if (out / "shard-index.json").exists():
            assert expected.items() <= contents(out).items()
        else:
            midway += any(out.glob(".*/*/*.json"))
        finish(start([source, out, *options], world))
        assert contents(out) == expected
        shutil.rmtree(out)
    return midway


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        settings = ["--resize", 256, "--quality", 95, "--max-size", "500kB", "--workers", 2, "--on-error", "skip"]
        count = kill_and_run_again(sys.argv[2], Path(temporary), settings, int(sys.argv[1]))
    print(f"All {sys.argv[1]} jobs gave the same bytes. {count} were killed with some shards finished.")
