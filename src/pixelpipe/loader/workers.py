"""The Loader's arguments about its workers."""

from __future__ import annotations

import multiprocessing
import warnings
from collections.abc import Callable
from multiprocessing.context import BaseContext
from typing import Any

from pixelpipe.loader.choice import optional
from pixelpipe.loader.topology import default_workers


class Workers:
    def __init__(
        self,
        count: int | None,
        processes: bool,
        context: BaseContext | str | None,
        prepare: Callable[[int], object] | None,
        timeout: float,
        ahead: int | None,
    ) -> None:
        if not isinstance(timeout, int | float) or not timeout >= 0:
            raise ValueError(f"timeout must be a number of seconds, or 0 for no limit, not {timeout!r}")
        if not (
            context is None or isinstance(context, BaseContext) or context in multiprocessing.get_all_start_methods()
        ):
            raise ValueError(
                f"multiprocessing_context must be a context or one of {multiprocessing.get_all_start_methods()}, "
                f"not {context!r}"
            )
        if not (prepare is None or callable(prepare)):
            raise TypeError(f"worker_init_fn must be a function of the worker's number, not {prepare!r}")
        self._count = optional("num_workers", count, 0)
        self._method = context.get_start_method() if isinstance(context, BaseContext) else context
        self.in_processes = bool(processes) and count != 0
        self.prepare, self.timeout, self.ahead = prepare, float(timeout), optional("prefetch_factor", ahead, 1)
        if prepare is not None and count != 0 and not processes:
            warnings.warn(
                "worker_init_fn is not called, since the workers are threads of this process. pixelpipe's transforms "
                "need no seeding; if it does more than that, pass processes=True",
                stacklevel=3,
            )

    def number(self) -> int:
        return default_workers() if self._count is None else self._count

    @property
    def context(self) -> Any:
        return multiprocessing.get_context(self._method)

    def describe(self) -> str:
        kind = "processes, which seed the global generators for each sample" if self.in_processes else "threads"
        return f"{self.number()} worker {kind}"
