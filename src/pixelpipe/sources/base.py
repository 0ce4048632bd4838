"""The two kinds of source: indexed ones, which are read by position, and streams, which are read in blocks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.order.keys import Ints


class Described(ABC):
    """What every source says of itself. A source is immutable, and pickles."""

    @abstractmethod
    def describe(self) -> str:
        """One line for `explain()` and errors, such as `folder('data/train')`. It holds no credentials."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of which samples there are, in what order, that does not depend on where they are stored.

        Checkpoints hold it, so it must never change for the same data. It is asked for once per Loader.
        """

    @property
    def categories(self) -> Sequence[str] | None:
        """The class names that labels count through."""
        return None

    @property
    def fields(self) -> frozenset[str] | None:
        """Every field that a sample may have, where that is known without reading any."""
        return None


class Source(Described):
    """Samples that can be read by index, from several threads at once."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, indices: Ints, keys: Ints) -> Chunk:
        """`Chunk(columns, keys)` for these valid indices, repeats allowed. Files stay unread."""

    @property
    def shard_sizes(self) -> Ints | None:
        """If samples must be fetched a shard at a time: how many consecutive samples each shard holds."""
        return None

    @property
    def small(self) -> bool:
        """Whether samples are so cheap that they are best handled hundreds at a time."""
        return False

    def only(self, fields: Collection[str]) -> Source:
        """The same source, which need not read other fields than these."""
        return self

    def open(self) -> AbstractContextManager[Source]:
        """The source to read for one iteration. Whatever it fetches, and any thread it starts, ends with the context.

        The context may be left by one thread while another waits in `read`, which must then raise promptly.
        """
        return nullcontext(self)

    def prefetch(self, indices: Ints) -> None:
        """On an opened source with shards: start to fetch the shards of these samples, in order, and let go of others.

        It does not wait. A chunk that was read keeps its own shards alive.
        """


@dataclass(frozen=True)
class Share:
    """The part of a stream that one reader takes in one pass. The `world` readers get each sample once between them."""

    rank: int = 0
    world: int = 1
    key: int = 0  # the same for all readers
    shuffle: bool = False
    window: int = 2  # shards per block
    run_ahead: bool = False  # whether a user's iterable may be read before its items are needed


class Stream(Described):
    """Samples whose number is not known."""

    @property
    def cause(self) -> str:
        """What made this a stream, and how to avoid it: the end of the error that `len()` raises."""
        return self.describe()

    @abstractmethod
    def blocks(self, share: Share) -> Generator[Callable[[], Source], None, None]:
        """The share, as indexed blocks that are read in order, and are already shuffled if the share asks for it.

        The same share gives the same blocks. Calling an item fetches that block and starts on the next, so resuming
        skips blocks by not calling them. Closing the generator ends what it started.
        """
