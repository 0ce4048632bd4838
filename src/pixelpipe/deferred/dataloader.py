"""`pp.DataLoader` and `pp.patch`."""

from __future__ import annotations

import copy
import functools
import itertools
from typing import Any, TypeVar

from torch.utils.data import IterableDataset, dataloader

from pixelpipe.chunks.chunk import globals_restored
from pixelpipe.deferred.deferrer import Deferrer
from pixelpipe.deferred.fetchers import MarkedCollate
from pixelpipe.deferred.report import describe

T_co = TypeVar("T_co", covariant=True)


class DataLoader(dataloader.DataLoader[T_co]):
    """Torch's DataLoader, with the same arguments, order and random draws. Its batches are equal bit for bit.

    It is faster because the Dataset runs on deferred images: what it does with Pillow and torchvision is noted, and
    then done natively, on just the pixels that are kept.

        loader = pp.DataLoader(dataset, batch_size=256, shuffle=True, num_workers=8)
    """

    def __setattr__(self, attr: str, val: Any) -> None:
        super().__setattr__(attr, MarkedCollate(val) if attr == "collate_fn" and val is not None else val)

    def explain(self, items: int = 16) -> str:
        """Fetches some items, and says how many of their images stayed deferred, and which lines forced the others.

        The sampler and the generators of torch, NumPy and Python are left as they were. A loader that has workers
        fetches the items in a worker.
        """
        options: dict[str, Any] = {"batch_size": None}
        batches = -(-items // (self.batch_size or 1))
        with globals_restored():
            if isinstance(self.dataset, IterableDataset):
                options["batch_size"] = self.batch_size and min(self.batch_size, items)
            else:
                sampler = copy.deepcopy(self._index_sampler, {id(self.dataset): self.dataset})
                first = list(itertools.islice(sampler, batches))
                if self.batch_size is not None:
                    first = [batch[:items] for batch in first]
                options = {"batch_sampler": first} if self._auto_collation else {**options, "sampler": first}
            trial = dataloader.DataLoader(
                self.dataset,
                num_workers=min(self.num_workers, 1),
                collate_fn=MarkedCollate(self.collate_fn, explains=True),
                worker_init_fn=self.worker_init_fn,
                multiprocessing_context=self.multiprocessing_context,
                **options,
            )
            fates = []
            for found in itertools.islice(trial, batches):
                fates += found
                if len(fates) >= items:
                    break
        return describe(fates)


def patch() -> None:
    """Has every torch DataLoader in this process work as `pp.DataLoader` does, from its next epoch on.

    That includes loaders that exist already, and those that timm, Accelerate, Lightning and Trainer make.
    """
    start = dataloader._BaseDataLoaderIter.__init__
    if hasattr(start, "defers"):
        return

    @functools.wraps(start)
    def start_deferring(self: dataloader._BaseDataLoaderIter, loader: dataloader.DataLoader[Any]) -> None:
        start(self, loader)
        mark(self, loader)

    vars(start_deferring)["defers"] = True
    dataloader._BaseDataLoaderIter.__init__ = start_deferring  # type: ignore[method-assign]


def mark(iterator: dataloader._BaseDataLoaderIter, loader: dataloader.DataLoader[Any]) -> None:
    """Makes an iterator defer images. It must not have started its fetcher or its workers."""
    if type(iterator._collate_fn) is not MarkedCollate:
        deferrer = vars(loader).setdefault("_pixelpipe_deferrer", Deferrer())
        iterator._collate_fn = MarkedCollate(iterator._collate_fn, deferrer)
