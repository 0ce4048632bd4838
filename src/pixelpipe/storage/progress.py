"""Progress bars for long work. They go to standard error, and appear only once the work has proved slow."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from pixelpipe.storage.terminal import printable

_PATIENCE = 0.5  # seconds
_screen = threading.Lock()  # a terminal has room for one live display


@contextmanager
def progress(description: str, total: int | None, *, in_bytes: bool = False) -> Iterator[Callable[[int], None]]:
    """Yields `advance(amount)`. Where standard error is not a terminal, the finished bar is printed as one line."""
    started, done = time.monotonic(), 0
    show: Callable[[int], None] | None = None

    with ExitStack() as stack:

        def advance(amount: int) -> None:
            nonlocal done, show
            done += amount
            if show is None and time.monotonic() - started > _PATIENCE and _screen.acquire(blocking=False):
                stack.callback(_screen.release)
                show = stack.enter_context(_bar(description, total, in_bytes))
            if show is not None:
                show(done)

        yield advance


@contextmanager
def _bar(description: str, total: int | None, in_bytes: bool) -> Iterator[Callable[[int], None]]:
    from rich import console
    from rich import progress as bars

    amounts = [bars.DownloadColumn(), bars.TransferSpeedColumn()] if in_bytes else [bars.MofNCompleteColumn()]
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        *amounts,
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=console.Console(file=sys.stderr),
        redirect_stdout=False,
        redirect_stderr=False,
    ) as display:
        task = display.add_task(printable(description), total=total)
        yield lambda done: display.update(task, completed=done)
