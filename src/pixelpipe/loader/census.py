"""Which ranks share a node, and which share cores. Many launchers do not say, so the ranks tell each other."""

from __future__ import annotations

import math
import socket
from collections.abc import Sequence
from typing import Any

import torch.distributed as dist

from pixelpipe.loader import cores
from pixelpipe.loader.board import Board
from pixelpipe.loader.launchers import number
from pixelpipe.order.keys import derive


class Census:
    """Each rank signs once, without waiting. The last to sign sums up for all."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self._rank, self._world = dist.get_rank(), dist.get_world_size()
        self._rows: list[list[int]] | None = None
        self._waited = 0.0
        self.agreed_lanes: int | None = None
        host = socket.gethostname()
        node = derive(host, str(number("GROUP_RANK", "NODE_RANK")))
        board.write(f"rank/{self._rank}", [node, derive(host), derive(host, *sorted(cores.allowed()))])
        # A store may outlive its process group, and then holds this rank's signature already.
        if board.count(f"signed/{self._rank}") == 1 and board.count("signed") == self._world:
            board.write("census", board.read([f"rank/{rank}" for rank in range(self._world)]))

    def complete(self, patience: float) -> bool:
        """Whether all ranks have signed. Over all calls, it waits for them no longer than the greatest `patience`."""
        if self._rows is None:
            found = self.board.read(["census"], patience - self._waited)
            self._rows, self._waited = found and found[0], max(patience, self._waited)
        return self._rows is not None

    @property
    def lanes(self) -> int:
        return lanes_for(self._column(0))

    @property
    def on_this_host(self) -> int:
        return self._column(1).count(self._column(1)[self._rank])

    @property
    def on_these_cores(self) -> int:
        return self._column(2).count(self._column(2)[self._rank])

    def _column(self, place: int) -> list[int]:
        assert self._rows is not None
        return [row[place] for row in self._rows]


def lanes_for(nodes: Sequence[int]) -> int:
    """The fewest equal lanes of which none is read by two nodes, given each rank's node."""
    borders = [rank for rank in range(1, len(nodes)) if nodes[rank] != nodes[rank - 1]]
    return len(nodes) // math.gcd(len(nodes), *borders)


_taken: dict[Any, Census] = {}


def sign() -> Census | None:
    """The census of the default process group, if there is one."""
    if (board := Board.of_job()) is None:
        return None
    if dist.group.WORLD not in _taken:
        _taken.clear()
        _taken[dist.group.WORLD] = Census(board)
    return _taken[dist.group.WORLD]
