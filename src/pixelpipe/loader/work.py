"""What a Loader's workers run, and whether that needs processes."""

from __future__ import annotations

from typing import NamedTuple

from pixelpipe.image.seek_table import SeekTable, shared_table
from pixelpipe.loader.assembly import Collate
from pixelpipe.loader.dataset_batches import DatasetBatches
from pixelpipe.loader.datasets import sources_in
from pixelpipe.loader.options import WorkerOptions
from pixelpipe.pipes.plan import Plan
from pixelpipe.sources.python_objects import Indexable, runs_user_code
from pixelpipe.sources.torchvision_datasets import NativeDataset, is_still_native


class Work(NamedTuple):
    """What each worker has. `dataset` is the one that `get_worker_info()` gives in a process, if any."""

    plan: Plan
    batches: DatasetBatches | None
    dataset: object
    needs_processes: bool
    seek_table: SeekTable | None

    @property
    def follows_plan(self) -> bool:
        return self.batches is None or self.batches.native is not None


def choose_work(plan: Plan, dataset: object, workers: WorkerOptions, collate_fn: Collate | None, on_error: str) -> Work:
    """For one iteration, since a script may change its dataset or that one's transform between two.

    A Dataset's code expects a process to itself, with its own global generators and open files.
    """
    batches = None
    if dataset is None or not plan.node.indexed:
        dataset = _user_dataset(plan)
        needed = dataset is not None or workers.init_fn is not None
    elif is_still_native(plan.node.source):
        batches = DatasetBatches(dataset, plan, collate_fn, on_error)
        needed = collate_fn is not None or _user_dataset(plan) is not None
    else:
        batches = DatasetBatches(dataset, None, collate_fn, on_error)
        needed = collate_fn is not None or runs_user_code(dataset)
    needs_processes = needed if workers.processes is None else bool(workers.processes)
    return Work(plan, batches, dataset, needs_processes, shared_table())


def _user_dataset(plan: Plan) -> object:
    """The first of the pipe's datasets that runs the user's code, or None."""
    for source in sources_in(plan.node):
        if isinstance(source, Indexable) and runs_user_code(source.data):
            return source.data
        if isinstance(source, NativeDataset) and source.runs_user_code():
            return source.dataset
    return None
