"""Finds which ranks share a node, and which share cores. Many launchers do not say, so the ranks tell each other."""

from __future__ import annotations

import math
import socket
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch.distributed as dist

from pixelpipe.loader import cores, launchers
from pixelpipe.loader.rank_store import RankStore, has_process_group
from pixelpipe.order.keys import derive


class RankLocation(NamedTuple):
    """Hashes of where a rank runs. One host may hold several nodes."""

    node: int
    host: int
    cores: int


class NodeDiscovery:
    """Each rank writes its location once, without waiting. The last to do so lists them for all."""

    def __init__(self, store: RankStore) -> None:
        self.store = store
        self.agreed_lanes: int | None = None
        self._found: list[RankLocation] | None = None
        self._waited = 0.0
        rank, world, host = dist.get_rank(), dist.get_world_size(), socket.gethostname()
        node = derive(host, str(launchers.number("GROUP_RANK", "NODE_RANK")))
        store.write(f"rank/{rank}", RankLocation(node, derive(host), derive(host, *sorted(cores.allowed()))))
        # A store may outlive its process group, and has then counted this rank already.
        if store.count(f"joined/{rank}") == 1 and store.count("joined") == world:
            store.write("locations", store.read([f"rank/{other}" for other in range(world)]))

    def wait(self, patience: float) -> list[RankLocation] | None:
        """Each rank's location, or None if one is missing. All calls together wait at most the greatest `patience`."""
        if self._found is None and (values := self.store.read(["locations"], patience - self._waited)):
            self._found = [RankLocation(*location) for location in values[0]]
        self._waited = max(patience, self._waited)
        return self._found


def join_discovery() -> NodeDiscovery | None:
    """The discovery of the default process group, if there is one. The first call tells the others of this rank."""
    return _discovery_in(dist.group.WORLD) if has_process_group() and dist.get_world_size() > 1 else None


@lru_cache(maxsize=1)
def _discovery_in(default_group: object) -> NodeDiscovery | None:
    store = RankStore.of_job()
    return None if store is None else NodeDiscovery(store)


def lanes_for(nodes: Sequence[int]) -> int:
    """The fewest equal lanes of which none is read by two nodes, given each rank's node."""
    borders = [rank for rank in range(1, len(nodes)) if nodes[rank] != nodes[rank - 1]]
    return len(nodes) // math.gcd(len(nodes), *borders)
