"""`Node`: a source and its stages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.sources.base import Info, Source, SourceBase, Stream
from pixelpipe.stages.base import Stage
from pixelpipe.stages.runner import StageRunner
from pixelpipe.types import Ints


class Node(Source):
    """Immutable, and a source in its turn if its own is indexed. The plan says which of its fields are `wanted`."""

    def __init__(self, source: Source | Stream, stages: Sequence[Stage] = (), wanted: Wanted = None) -> None:
        self.source = source
        self.stages = tuple(stages)
        self.wanted = wanted

    def __reduce__(self) -> tuple[object, ...]:
        return Node, (self.source, self.stages, self.wanted)

    @staticmethod
    def of(source: Source | Stream) -> Node:
        return source if isinstance(source, Node) else Node(source)

    def on(self, source: Source | Stream) -> Node:
        """The same stages, after another source."""
        if source is self.source:
            return self
        node = Node(source, self.stages, self.wanted)
        node.run = self.run
        return node

    def _info(self) -> Info:
        info = self.source.info
        if not self.stages:
            return info
        return replace(
            info,
            name=info.name + "".join(stage.text for stage in self.stages),
            schema=self.stages[-1].after,
            cause=info.cause or next((stage.text for stage in self.stages if not stage.one_to_one), None),
        )

    def fingerprint(self) -> str:
        return self.source.fingerprint()

    @cached_property
    def run(self) -> StageRunner:
        return StageRunner(self.stages, self.wanted)

    @cached_property
    def advances(self) -> bool:
        return self.source.advances

    @cached_property
    def depth(self) -> int:
        """How many pipes lie within each other here."""
        return 1 + max((inner.depth for inner in self.source.nodes), default=0)

    @property
    def indexed(self) -> bool:
        return self.info.cause is None

    @property
    def filter_stages(self) -> int:
        """How many of the stages it takes to settle which samples there are."""
        return max((place + 1 for place, stage in enumerate(self.stages) if not stage.one_to_one), default=0)

    @property
    def filter_names(self) -> list[str]:
        """The class names of the stages that change which samples there are. Fingerprints hold them."""
        return [type(stage).__name__ for stage in self.stages if not stage.one_to_one]

    def parts(self, kind: type[SourceBase]) -> Sequence[Node]:
        """The nodes of its source, if it is nothing but a source of this kind; or else itself."""
        return self.source.nodes if isinstance(self.source, kind) and not self.stages else [self]

    def samples(self, use: str) -> Source:
        """Its source, or an error that says why `use` cannot work on a stream."""
        if isinstance(self.source, Source) and self.indexed:
            return self.source
        hint = "; .subset chooses samples and stays indexed" if isinstance(self.source, Source) else ""
        raise TypeError(f"{use} needs an indexed pipe, but this one is a stream, because of {self.info.cause}{hint}")

    @property
    def _items(self) -> Source:
        assert isinstance(self.source, Source)
        return self.source

    def __len__(self) -> int:
        return len(self._items)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        source: Any = self.source  # `_items` would check its type for every piece of a batch
        if not self.stages:
            return source.read(indices, keys, context)  # type: ignore[no-any-return]
        run, (destination, cancel, _) = self.run, context
        before = Context(destination.apart() if run.reads_image else destination, cancel, run.needed)
        return run(source.read(indices, keys, before), context)

    @contextmanager
    def open(self) -> Iterator[Node]:
        with self._items.open() as source:
            yield self.on(source)

    def prefetch(self, indices: Ints) -> None:
        self._items.prefetch(indices)
