"""Where an epoch begins in a stream that goes on from the epoch before.

Without a bookmark a rank finds that by counting samples, which reads them. So bookmarks only ever save time.
"""

from __future__ import annotations

from dataclasses import replace

from pixelpipe.loader.board import Board
from pixelpipe.loader.schedule import Schedule
from pixelpipe.loader.state import END, Cursor, Progress

_KEPT = 3  # epochs


class Bookmarks:
    def __init__(self) -> None:
        self._marks: dict[tuple[Schedule, int], dict[int, Cursor]] = {}  # by the steps since epoch 0, and by rank
        self._name: str | None = None

    def clear(self) -> None:
        self._marks = {}

    def note(self, schedule: Schedule, progress: Progress) -> None:
        if schedule.since is not None and progress.cursors:
            mark = schedule, _steps(schedule, progress)
            self._marks[mark] = {**self._marks.pop(mark, {}), **progress.cursors}
            self._marks = dict(list(self._marks.items())[-2 * _KEPT :])

    def publish(self, schedule: Schedule, progress: Progress, name: str) -> None:
        """At an epoch's end, tell the other ranks, since a checkpoint may hold only one rank's state."""
        if (board := Board.of_job()) is not None:
            self._name, rank = name, schedule.place.rank
            board.write(self._key(schedule, progress.epoch + 1, rank), progress.cursors[rank])

    def locate(self, schedule: Schedule, progress: Progress, all_ranks: bool = False) -> Progress:
        """The same progress, with a cursor for this rank. With `all_ranks`, for the others too where that helps."""
        if schedule.since is None or progress.position == END:
            return progress
        if all_ranks:
            self._collect(schedule, progress.epoch)
        now, cursors = _steps(schedule, progress), dict[int, Cursor]()
        marks = {step: mark for (owner, step), mark in self._marks.items() if owner == schedule and step <= now}
        top = _steps(schedule, Progress(schedule.since)), {schedule.place.rank: Cursor()}
        for step, mark in [top, *sorted(marks.items())]:
            skipped = (now - step) * schedule.choice.batch_size
            cursors |= {rank: cursor._replace(taken=cursor.taken + skipped) for rank, cursor in mark.items()}
        return replace(progress, cursors={**cursors, **progress.cursors})

    def _collect(self, schedule: Schedule, epoch: int) -> None:
        if self._name is None or not schedule.place.connected or (board := Board.of_job()) is None:
            return
        ranks = range(schedule.place.world)
        for earlier in range(epoch, max(0, epoch - _KEPT), -1):
            if len(self._marks.get((schedule, _steps(schedule, Progress(earlier))), ())) == len(ranks):
                return
            if found := board.read([self._key(schedule, earlier, rank) for rank in ranks]):
                return self.note(schedule, Progress(earlier, 0, {rank: Cursor(*found[rank]) for rank in ranks}))

    def _key(self, schedule: Schedule, epoch: int, rank: int) -> str:
        return f"cursor/{self._name}/{schedule.since}/{epoch}/{rank}"


def _steps(schedule: Schedule, progress: Progress) -> int:
    return progress.epoch * (schedule.choice.steps_per_epoch or 0) + progress.position
