"""The two kinds of source: indexed ones, which are read by position, and streams, which are read in blocks."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context
from pixelpipe.fields import Schema
from pixelpipe.order.keys import derive
from pixelpipe.order.orders import Order
from pixelpipe.types import Ints

if TYPE_CHECKING:
    from pixelpipe.sources.node import Node

D = TypeVar("D", bound="SourceBase")


@dataclass(frozen=True)
class Info:
    """Describes a source. One that is made of another passes this on whole, with its own changes."""

    name: str  # for `explain()` and errors, such as `folder('data/train')`; it holds no credentials
    schema: Schema = field(default_factory=Schema)
    categories: Sequence[str] | None = None  # the class names that labels count through
    shard_sizes: Ints | None = None  # if samples must be fetched a shard at a time: how many each holds, in order
    small: bool = False  # whether samples are so cheap that they are best handled hundreds at a time
    remote: bool = False  # whether looking at one sample may cost a download
    cause: str | None = None  # what makes it a stream, and how to avoid that: the end of the error that `len()` raises


class SourceBase(ABC):
    """A source is immutable, and pickles. One that is made of pipes lists them in `nodes`, where the plan sees them."""

    nodes: Sequence[Node] = ()
    passes_fields = True  # whether the fields of its nodes' samples become its own samples' as they are
    forwards_passes = True  # whether each of its passes may hold other samples of its nodes, and not chosen ones

    @cached_property
    def advances(self) -> bool:
        """Whether each pass holds other samples, as a mixture's may. Its indices then say which (`order/passes.py`)."""
        return self.forwards_passes and any(node.advances for node in self.nodes)

    @property
    def shuffles_whole(self) -> bool:
        """Whether a shuffled pass may begin with any of its samples, and with each about as likely."""
        return isinstance(self, Source)

    @abstractmethod
    def _info(self) -> Info: ...

    @cached_property
    def info(self) -> Info:
        return self._info()

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of which samples there are, in what order, that does not depend on where they are stored.

        Checkpoints hold it, so it must never change for the same data. It is asked for once per Loader.
        """

    def over(self: D, nodes: Sequence[Node]) -> D:
        """The same source, made of other forms of the same nodes."""
        other = copy(self)
        other.nodes, other.info = nodes, self.info
        return other


class Source(SourceBase):
    """Samples that can be read by index, from several threads at once."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        """`Chunk(columns, keys)` for these valid indices, repeats allowed. Files stay unread."""

    def pooled_order(self) -> PooledOrder | None:
        """The order to read it in, if shuffling its indices would not do, as for a mixture."""
        return None

    def open(self) -> AbstractContextManager[Source]:
        """The source to read for one iteration. Whatever it fetches, and any thread it starts, ends with the context.

        The context may be left by one thread while another waits in `read`, which must then raise promptly.
        """
        return nullcontext(self)

    def prefetch(self, indices: Ints) -> None:
        """On an opened source with shards: start to fetch the shards of these samples, in order, and let go of others.

        It does not wait. A chunk that was read keeps its own shards alive.
        """


class PooledOrder(NamedTuple):
    """A mixture's order over the `pool` of its parts' samples. `order(seed, lanes, window, number, stop, advance)` is
    pass `number`, of which the reader takes the positions up to `stop`. With no seed, nothing is shuffled. Without
    `advance`, a part that is built on another mixture stays in its first pass."""

    pool: Source
    order: Callable[[int | None, int, int, int, int, bool], Order]


@dataclass(frozen=True)
class Share:
    """The part of a stream that one reader takes in one pass. The `world` readers get each sample once between them."""

    rank: int = 0
    world: int = 1
    key: int = 0  # the same for all readers
    shuffle: bool = False
    window: int = 2  # shards per block
    run_ahead: bool = False  # whether a user's iterable may be read before its items are needed
    endless: bool = False  # whether the reader would start over at the end, so that a part of it may do so by itself
    mix: bool = False  # whether joined streams take turns, in small blocks
    by_shard: bool = True  # whether a subset's samples are sorted by shard before they are shuffled
    salt: int | None = None  # the reader's own key, where a `.shuffle(seed)` has put a fixed one in its place
    number: int | None = None  # of the pass, if the reader counts them and its source `advances`

    @property
    def draws(self) -> int:
        """The key of the samples' random draws. They change with every pass, even where the order does not."""
        return self.key if self.salt is None else derive(self.key, "salt", self.salt)


class Stream(SourceBase):
    """Samples whose number is not known. Its `info` has a `cause`."""

    hands_on = False  # whether each sample passes through just one of its nodes, and nothing changes it afterwards

    @abstractmethod
    def blocks(self, share: Share) -> Generator[Callable[[], Source], None, None]:
        """The share, as indexed blocks that are read in order, and are already shuffled if the share asks for it.

        The same share gives the same blocks. Calling an item fetches that block and starts on the next, so resuming
        skips blocks by not calling them. Closing the generator ends what it started.
        """


def digest(*parts: object) -> str:
    """A short fingerprint of strings, numbers, bytes and contiguous arrays."""
    hashed = hashlib.blake2b(digest_size=8)
    for part in parts:
        data: Any = part if isinstance(part, bytes | np.ndarray) else str(part).encode(errors="surrogatepass")
        hashed.update(hashlib.sha256(data).digest())
    return hashed.hexdigest()
