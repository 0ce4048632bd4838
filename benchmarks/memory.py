"""Peak memory of the training recipe, against torchvision's DataLoader with the same number of workers.

python -m benchmarks.memory FOLDER

It is the PSS of all processes, above that of importing torch. The loop first takes batches as fast as they come, and
then pauses while the workers fill their queues. Batches that wait in shared memory are in no process's PSS, so
torchvision's true use is higher than its figure.
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import contenders, data
from benchmarks.recipes import TORCHVISION, Case
from benchmarks.runner import Runner, in_fresh_process, own_pss

_SLOWEST = 150  # images/s on a core, for the length of the pause


def peaks(name, cases):
    import torch  # noqa: F401

    baseline, found = own_pss(), []
    contenders.load(name)
    for case, setting in cases:
        workers = setting["workers"]
        with Runner(name, case, setting) as runner:
            runner.run(2, 2 * workers, watch_memory=True)
            runner.run(0, 2, watch_memory=True, step=2 * case.batch_size * max(1, workers / case.cores) / _SLOWEST)
        found.append((runner.peak_pss - baseline) / 1e6)
    return found


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.memory", description=__doc__)
    parser.add_argument("folder", type=Path, help="class folders of JPEGs")
    parser.add_argument("--workers", nargs="+", type=int, default=[1, 2, 8])
    parser.add_argument("--batch-size", nargs="+", type=int, default=[50, 256])
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with tempfile.TemporaryDirectory() as scratch:
        cores, folder = len(os.sched_getaffinity(0)), options.folder.resolve()
        cases = [
            (Case("train", cores, size, folder, Path(scratch)), {"workers": workers})
            for size in options.batch_size
            for workers in options.workers
        ]
        data.prepare([case for case, _ in cases])
        results = [in_fresh_process(peaks, name, cases) for name in ("pixelpipe", *TORCHVISION)]
        sizes = (50_000, 1_300_000)
        grown = in_fresh_process(peaks, "pixelpipe", [(cases[0][0], cases[0][1] | {"samples": n}) for n in sizes])
    print(f"{'batch size':>10}{'workers':>9}{'pixelpipe MB':>14}{'torchvision MB':>16}{'ratio':>7}")
    for (case, setting), ours, *theirs in zip(cases, *results, strict=True):
        print(f"{case.batch_size:10}{setting['workers']:9}{ours:14,.0f}{min(theirs):16,.0f}{ours / min(theirs):7.2f}")
    print(
        "The first row, with the files repeated:",
        *(f"{n:,} samples {mb:.0f} MB." for n, mb in zip(sizes, grown, strict=True)),
    )


if __name__ == "__main__":
    main()
