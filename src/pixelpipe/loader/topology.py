"""Finds this process's rank, and the default numbers of lanes and workers."""

from __future__ import annotations

import os
import warnings
from typing import NamedTuple

import torch.distributed as dist

from pixelpipe.integrations import accelerate, lightning
from pixelpipe.loader import cores, launchers
from pixelpipe.loader.launchers import Launch
from pixelpipe.loader.node_discovery import join_discovery, lanes_for
from pixelpipe.loader.rank_store import has_process_group

# Seconds to wait for the other ranks to make a Loader. The first decides downloads, and the second only threads.
_PATIENCE_FOR_LANES, _PATIENCE_FOR_WORKERS = 30.0, 2.0


class Ranks(NamedTuple):
    """This process's rank, among `world` of them."""

    rank: int = 0
    world: int = 1
    connected: bool = False  # whether these ranks are the default process group's, and so can talk
    warning: str | None = None  # why this may be wrong
    given: bool = False  # by the user

    @property
    def has_peers(self) -> bool:
        return self.connected and self.world > 1


def find_ranks(rank: int | None, world_size: int | None) -> Ranks:
    """From the arguments, or else a framework's data-parallel ranks, `torch.distributed` or the launcher."""
    join_discovery()
    if rank is not None and world_size is not None:
        connected = has_process_group() and (rank, world_size) == (dist.get_rank(), dist.get_world_size())
        return Ranks(rank, world_size, connected, given=True)
    if lightning.runs_on_one_device():
        return Ranks()
    if has_process_group():
        parts = accelerate.ranks_per_replica()
        rank, world = lightning.data_parallel_ranks() or (dist.get_rank() // parts, dist.get_world_size() // parts)
        return Ranks(rank, world, world == dist.get_world_size())
    launch, announced = _launch(), launchers.number("WORLD_SIZE") or 1
    if announced > 1 and launch.world != announced:
        problem = f"WORLD_SIZE is {announced} but RANK is not set"
        advice = "initialise torch.distributed, or pass rank and world_size"
        if not launchers.awaits_lightning():
            raise RuntimeError(f"{problem}: {advice}")
        return Ranks(0, 1, warning=f"{problem}, so this process reads all of the data: {advice}")
    if launch.world > 1 and launch.launcher != "torchrun":
        warning = (
            f"{launch.launcher} started {launch.world} processes, so each reads only its share of the data: "
            "if they are separate runs, pass rank=0, world_size=1"
        )
        return Ranks(launch.rank, launch.world, warning=warning)
    return Ranks(launch.rank, launch.world)


def default_lanes(ranks: Ranks) -> int:
    """Enough lanes that each node reads its own. All ranks get the same number, or they would lose samples."""
    launch = _launch()
    if (ranks.rank, ranks.world) != (launch.rank, launch.world):
        return 1
    nodes = launch.nodes or _guess_nodes(launch.world)
    lanes = nodes if launch.world % nodes == 0 else launch.world
    if launch.nodes == 1 or (discovery := join_discovery()) is None:
        return lanes
    if discovery.agreed_lanes is not None:
        return discovery.agreed_lanes
    if (found := discovery.wait(_PATIENCE_FOR_LANES)) is not None:
        lanes = lanes_for([location.node for location in found])
    else:
        warnings.warn(
            f"not every rank has made a Loader within {_PATIENCE_FOR_LANES:.0f} s, so it is not known which share a "
            "node, and each node may download every shard: pass lanes= the number of nodes",
            stacklevel=2,
        )
    discovery.agreed_lanes = discovery.store.agree("lanes", lanes)
    return discovery.agreed_lanes


def default_workers() -> int:
    """This rank's share of the cores that it may use."""
    launch, ours = _launch(), cores.allowed()
    discovery = join_discovery()
    if discovery is not None and (found := discovery.wait(0 if launch.neighbours else _PATIENCE_FOR_WORKERS)):
        on_this_host = sum(other.host == found[dist.get_rank()].host for other in found)
        on_these_cores = sum(other.cores == found[dist.get_rank()].cores for other in found)
        return max(1, min(len(ours) // on_these_cores, cores.quota() // on_this_host))
    neighbours = launch.neighbours or -(-launch.world // (launch.nodes or _guess_nodes(launch.world)))
    # A launcher that pins each rank to cores of its own runs on more than those. One in a cpuset runs on the same.
    shared = ours | cores.allowed(os.getppid())
    return max(1, min(len(ours), launch.cores or min(len(shared), cores.quota()) // neighbours))


def _launch() -> Launch:
    """The launcher that started the job's ranks. What it does not say, one around it may."""
    found = launchers.launches()
    if has_process_group():
        found.insert(0, Launch("torch.distributed", dist.get_rank(), dist.get_world_size()))
    if not found:
        return Launch("", 0, 1)
    same = [launch for launch in found if launch.world == found[0].world]
    nodes = next((launch.nodes for launch in same if launch.nodes), None)
    neighbours = next((launch.neighbours for launch in same if launch.neighbours), None)
    reserved = next((launch.cores for launch in same if launch.cores), None)
    return Launch(found[0].launcher, found[0].rank, found[0].world, nodes, neighbours, reserved)


def _guess_nodes(world: int) -> int:
    if "KUBERNETES_SERVICE_HOST" in os.environ and "RANK" in os.environ and "LOCAL_RANK" not in os.environ:
        return world  # Kubeflow's way: a pod for each rank
    return min(world, launchers.number("SLURM_NNODES") or 1)
