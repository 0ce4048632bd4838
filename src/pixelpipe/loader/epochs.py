"""Which epoch a Loader is in, and how far it has got."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from pixelpipe.integrations.lightning import Count, Fit
from pixelpipe.loader.assembly import Made
from pixelpipe.loader.jobs import Job
from pixelpipe.loader.state import END, Progress

Batches = Generator[tuple[Job, Made], None, None]


class Epochs:
    def __init__(self) -> None:
        self.start = Progress()  # where the next iteration begins
        self.progress = self.start  # what has been handed out
        self.just_restored = False
        self.iteration: object = None  # the one whose progress counts
        self.abandoned = 0  # iterations from this start that were left early
        self.lightning = Count()

    @property
    def saved(self) -> Progress:
        return Progress(self.progress.epoch + 1) if self.progress.position == END else self.progress

    def choose(self, epoch: int) -> None:
        """A position that was restored in that epoch is kept, even at its end."""
        if self.just_restored and self.start == Progress(epoch + 1):
            self.move_to(Progress(epoch, END))
        elif epoch != self.start.epoch:
            self.move_to(Progress(epoch))
        else:
            self.progress = self.start  # a peek does not count

    def restore(self, progress: Progress) -> None:
        self.move_to(progress)
        self.just_restored = True

    def begin(self) -> object:
        self.progress, self.just_restored, self.iteration = self.start, False, object()
        return self.iteration

    def finish(self, maybe_a_peek: bool = False) -> None:
        """After what may be a peek on one rank alone, the next iteration moves on only if this one ends."""
        self.progress = Progress(self.start.epoch + 1)
        if not maybe_a_peek:
            self.move_to(self.progress)

    def move_to(self, progress: Progress) -> None:
        self.start = self.progress = progress
        self.iteration, self.abandoned, self.just_restored = None, 0, False

    def one_behind(self, batches: Batches, start: Progress, fit: Fit) -> Batches:
        """For Lightning, reading one batch ahead: each comes with the progress that the one before it made."""
        behind, self.lightning.unsettled = start, True
        with closing(batches):
            for job, made in batches:
                if made.size:
                    yield replace(job, after=behind, last=False), made
                    behind, self.lightning.unsettled = job.after, False
                    self.lightning.settle(fit, fit.epoch - start.epoch, followed=True)
                del made
