"""Reads the job's ranks and nodes from a launcher's variables: torchrun, Kubeflow, Lightning, mpirun and srun."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

_SPECIAL_STEPS = 0xFFFFFFF0  # Slurm numbers a batch script and an interactive shell from here


class Launch(NamedTuple):
    """One process among `world`. `nodes` is the same on all of them; it and `neighbours` are None where unknown."""

    launcher: str
    rank: int
    world: int
    nodes: int | None = None
    neighbours: int | None = None  # the ranks on this node, with this one
    cores: int | None = None  # reserved for this rank


def launches() -> list[Launch]:
    """Each launcher that started this process, innermost first: srun may start mpirun, and either torchrun."""
    return [launch for launch in (_torch(), _open_mpi(), _srun(), _mpich()) if launch is not None]


def awaits_lightning() -> bool:
    """Lightning's launcher sets these and no RANK. Its processes become ranks only once `fit` has begun."""
    return number("RANK") is None and (number("NODE_RANK"), number("LOCAL_RANK")) != (None, None)


def number(*names: str) -> int | None:
    """The first of these variables that holds a whole number."""
    values = (os.environ.get(name, "").strip() for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)


def _torch() -> Launch | None:
    rank, world = number("RANK"), number("WORLD_SIZE")
    if rank is None or world is None:
        return None
    nodes, neighbours = number("GROUP_WORLD_SIZE", "PET_NNODES"), number("LOCAL_WORLD_SIZE")
    if nodes is None and neighbours:
        nodes = max(1, world // neighbours)
    return Launch("torchrun", rank, world, nodes, neighbours)


def _open_mpi() -> Launch | None:
    rank, world = number("OMPI_COMM_WORLD_RANK"), number("OMPI_COMM_WORLD_SIZE")
    if rank is None or world is None:
        return None
    return Launch("mpirun", rank, world, number("OMPI_MCA_orte_num_nodes"), number("OMPI_COMM_WORLD_LOCAL_SIZE"))


def _mpich() -> Launch | None:
    rank, world = number("PMI_RANK"), number("PMI_SIZE")
    if rank is None or world is None or "SLURM_PTY_PORT" in os.environ:
        return None
    return Launch("mpirun", rank, world, None, number("MPI_LOCALNRANKS"))


def _srun() -> Launch | None:
    """A batch script and a shell have SLURM_NTASKS too, but only a step really runs that many processes."""
    step = number("SLURM_STEP_ID", "SLURM_STEPID")
    rank, world = number("SLURM_PROCID"), number("SLURM_STEP_NUM_TASKS", *["SLURM_NTASKS"] * (step is not None))
    if rank is None or world is None or (step or 0) >= _SPECIAL_STEPS or "SLURM_PTY_PORT" in os.environ:
        return None
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))  # as in 4(x2),3
    by_node = [int(tasks) for tasks, times in runs for _ in range(int(times or 1))]
    node = number("SLURM_NODEID") or 0
    neighbours = by_node[node] if node < len(by_node) else None
    nodes = number("SLURM_STEP_NUM_NODES", "SLURM_NNODES")
    return Launch("srun", rank, world, nodes, neighbours, number("SLURM_CPUS_PER_TASK"))
