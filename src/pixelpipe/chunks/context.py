"""What a source or a stage is told about the read that it serves."""

from __future__ import annotations

from typing import NamedTuple

from pixelpipe.chunks.buffers import Destination
from pixelpipe.storage.cancel import Cancellation
from pixelpipe.types import Ints

Wanted = frozenset[str] | None  # None is every field


class Context(NamedTuple):
    """Only the `wanted` fields will be looked at afterwards, so others need not be made. Finished images go to
    `destination`. Once `cancel` is cancelled, nobody waits for the result."""

    destination: Destination = Destination()
    cancel: Cancellation | None = None
    wanted: Wanted = None

    def wants(self, field: str) -> bool:
        return self.wanted is None or field in self.wanted

    def apart(self) -> Context:
        """For images that are not the batch's final ones."""
        return Context(self.destination.apart(), self.cancel, self.wanted)

    def within(self, items: Ints) -> Context:
        """For a smaller read, whose item i is item `items[i]` of this one."""
        return Context(self.destination.within(items), self.cancel, self.wanted)
