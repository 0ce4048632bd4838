"""Progress bars for long work. They go to standard error, and appear only once the work has proved slow."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from pixelpipe.storage.terminal import printable

_PATIENCE = 0.5  # seconds
_screen = threading.Lock()  # a terminal has room for one live display


def progress(description: str, total: int | None, *, in_bytes: bool = False) -> closing[ProgressBar]:
    """`with progress(...) as advance`. If standard error is not a terminal, the finished bar is printed as one line."""
    return closing(ProgressBar(description, total, in_bytes))


class ProgressBar:
    """Call it with each amount of work that is done. `total` may be set once it is known."""

    def __init__(self, description: str, total: int | None, in_bytes: bool) -> None:
        self.total, self.done = total, 0
        self._description, self._in_bytes = description, in_bytes
        self._started = time.monotonic()
        self._update: Callable[[], None] | None = None
        self._stack = ExitStack()

    def __call__(self, amount: int) -> None:
        self.done += amount
        if self._update is None and time.monotonic() - self._started > _PATIENCE and _screen.acquire(blocking=False):
            self._stack.callback(_screen.release)
            self._update = self._show()
        if self._update is not None:
            self._update()

    def close(self) -> None:
        self._stack.close()

    def _show(self) -> Callable[[], None]:
        from rich import console
        from rich import progress as bars

        amounts = [bars.DownloadColumn(), bars.TransferSpeedColumn()] if self._in_bytes else [bars.MofNCompleteColumn()]
        display = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            *amounts,
            bars.TimeRemainingColumn(elapsed_when_finished=True),
            console=console.Console(file=sys.stderr),
            redirect_stdout=False,
            redirect_stderr=False,
        )
        task = self._stack.enter_context(display).add_task(printable(self._description), total=self.total)
        return lambda: display.update(task, completed=self.done, total=self.total)
