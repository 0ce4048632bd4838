"""Torch's fetchers, on deferred images. Checked on torch 2.14.

Accelerate and Lightning build a DataLoader of their own from the attributes of the one that they are given. So what
makes a loader fast is a mark on its `collate_fn`, which they all pass on, and which torch hands to the fetcher in each
worker.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch.utils.data import dataloader
from torch.utils.data._utils import fetch

from pixelpipe.deferred.deferrer import Deferrer
from pixelpipe.deferred.report import Report


class MarkedCollate:
    """Passes for the function that it wraps, whose attributes and class scripts look at."""

    __slots__ = ("__wrapped__", "_deferrer", "_explains")
    __wrapped__: Callable[..., Any]
    _explains: bool
    _deferrer: Deferrer

    def __init__(self, function: Callable[..., Any], deferrer: Deferrer | None = None, explains: bool = False) -> None:
        """If it `explains`, a fetch gives what became of its images, in place of the batch."""
        _watch_fetchers()  # also in a spawned worker, as this is unpickled
        object.__setattr__(self, "__wrapped__", function.__wrapped__ if type(function) is MarkedCollate else function)
        object.__setattr__(self, "_deferrer", deferrer or Deferrer())
        object.__setattr__(self, "_explains", explains)

    def __call__(self, *arguments: object, **options: object) -> Any:
        return self.__wrapped__(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        if name == "__deepcopy__":  # the copy keeps the mark
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == (other.__wrapped__ if type(other) is MarkedCollate else other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        return MarkedCollate, (self.__wrapped__, self._deferrer, self._explains)


class _DeferringFetcher(fetch._BaseDatasetFetcher):
    def defer(self, mark: MarkedCollate, torchs_fetch: Callable[..., object]) -> None:
        self._deferrer, self._explains, self._fetch = mark._deferrer, mark._explains, torchs_fetch

    def fetch(self, possibly_batched_index: object) -> object:  # type: ignore[override]
        deferrer = self._deferrer
        if deferrer.unwatched:  # as its `run` would, whose call a Dataset of small tensors would notice
            deferrer.unwatched -= 1
            return self._fetch(self, possibly_batched_index)
        if not self._explains:
            return deferrer.run(self._fetch, self, possibly_batched_index)
        report = Report()
        Deferrer().run(self._fetch, self, possibly_batched_index, report=report)
        return report.fates


class _MapFetcher(_DeferringFetcher, fetch._MapDatasetFetcher):
    pass


class _IterableFetcher(_DeferringFetcher, fetch._IterableDatasetFetcher):
    pass


_FETCHERS: dict[type, type[_DeferringFetcher]] = {
    fetch._MapDatasetFetcher: _MapFetcher,
    fetch._IterableDatasetFetcher: _IterableFetcher,
}


def _watch_fetchers() -> None:
    """Has torch make our fetchers for a marked `collate_fn`. Other loaders get the fetchers that they always get."""
    create: Callable[..., Any] = dataloader._DatasetKind.create_fetcher
    if hasattr(create, "defers"):
        return

    def create_fetcher(kind: int, dataset: object, auto_collation: bool, collate_fn: object, drop_last: bool) -> object:
        if type(collate_fn) is not MarkedCollate:
            return create(kind, dataset, auto_collation, collate_fn, drop_last)
        fetcher = create(kind, dataset, auto_collation, collate_fn.__wrapped__, drop_last)
        if (ordinary := type(fetcher)) in _FETCHERS:
            fetcher.__class__ = _FETCHERS[ordinary]
            fetcher.defer(collate_fn, ordinary.fetch)
        return fetcher

    vars(create_fetcher)["defers"] = True
    dataloader._DatasetKind.create_fetcher = staticmethod(create_fetcher)  # type: ignore[method-assign]
