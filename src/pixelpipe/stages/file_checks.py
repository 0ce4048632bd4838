"""Checks a sample of a pipe's images and masks for faults of the whole set, such as lossy masks or lost depth."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Protocol

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Column, FieldName, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import UnreadFile
from pixelpipe.errors import SampleError
from pixelpipe.fields import LABEL_FIELDS
from pixelpipe.image import surveys
from pixelpipe.image.decoder import ImageDecoder
from pixelpipe.image.errors import name_of
from pixelpipe.image.read_ahead import take_turn
from pixelpipe.image.scenes import read_for_survey
from pixelpipe.stages.base import Stage
from pixelpipe.storage.streams import FileSlice
from pixelpipe.types import Ints


class Samples(Protocol):
    """What comes before a stage, if it can be read by index."""

    def __len__(self) -> int: ...

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk: ...


class FileCheckingStage(Stage):
    """A stage that says how files are to be decoded, or as what kind. Its `run` ends with `check_files`."""

    @cached_property
    def checks(self) -> FileChecks:
        """A pipe replaces these with ones that know its source and its categories."""
        return FileChecks(None, None)

    def check_files(self, chunk: Chunk, context: Context, fields: Iterable[FieldName]) -> None:
        for field in fields:
            if isinstance(field, str) and chunk.columns[field].lazy and context.wants(field):
                self.checks.check(self, field, chunk)


class FileChecks:
    """Surveys each field when it is first read: the files in hand, and then others from `before`.

    A fault is raised only when such a file is decoded, since a later stage may drop it or decode it otherwise.
    """

    def __init__(self, before: Samples | None, categories: Sequence[str] | None) -> None:
        self._before = before
        self._categories = categories
        self._surveys: dict[str, surveys.Survey] = {}
        self._decoder_changes: dict[str, Callable[[ImageDecoder], ImageDecoder] | None] = {}  # once a survey is done
        self._lock = threading.RLock()
        self._is_surveying = False

    def __reduce__(self) -> tuple[object, ...]:
        return FileChecks, (self._before, self._categories)

    def check(self, stage: Stage, field: str, chunk: Chunk) -> None:
        if field not in self._decoder_changes:
            take_turn()  # before the lock: waiting for a turn while holding it could deadlock
            with self._lock:
                if field not in self._decoder_changes and not self._is_surveying:
                    self._is_surveying = True
                    try:
                        self._survey(stage, field, chunk)
                    finally:
                        self._is_surveying = False
        if change := self._decoder_changes.get(field):
            chunk.columns[field] = _with_decoders(chunk.columns[field], change)

    def _survey(self, stage: Stage, field: str, chunk: Chunk) -> None:
        first = next(_files(chunk, field), None)
        if first is None or first.decoder is None or not first.decoder.may_misread(first.kind):
            self._decoder_changes[field] = None
            return
        kind = first.kind
        if field not in self._surveys:
            is_mask = kind == "segmentation"
            self._surveys[field] = (
                surveys.MaskSurvey(self._classes(stage, field, chunk))
                if is_mask
                else surveys.ImageSurvey(first.decoder.options)
            )
        survey, seen = self._surveys[field], set[object]()
        for some in self._chunks(stage, field, chunk):
            for file in _files(some, field):
                if isinstance(source := file.source, FileSlice):  # a scene may be listed once for each of its crops
                    if (place := (source.file, source.offset)) in seen:
                        continue
                    seen.add(place)
                with suppress(SampleError, OSError):  # it is raised again when that sample is read
                    data, name = read_for_survey(file.source, kind == "segmentation"), name_of(file.source)
                    if (digest := hash((data, name))) not in seen:
                        seen.add(digest)
                        survey.add(data, name)
                if survey.is_done:
                    break
            if survey.is_done:
                break
        if self._before is not None and not survey.is_done:
            survey.finish()
        if refusal := survey.refusal:
            self._decoder_changes[field] = lambda decoder: decoder.refusing(kind, refusal)
        elif survey.is_done:
            is_trusted = isinstance(survey, surveys.ImageSurvey) and survey.fills_its_depth
            self._decoder_changes[field] = ImageDecoder.taking_dark_images if is_trusted else None

    def _classes(self, stage: Stage, field: str, chunk: Chunk) -> int:
        """How many categories there are, if they can only be this field's."""
        names = {*chunk.columns, *(stage.after.names or ())}
        masks = [name for name in names if stage.after.kind(name) == "segmentation"]
        is_theirs = names.isdisjoint(LABEL_FIELDS) and (masks == [field] or field == "segmentation")
        return len(self._categories or ()) if is_theirs else 0

    def _chunks(self, stage: Stage, field: str, chunk: Chunk) -> Iterator[Chunk]:
        """The chunk in hand, then the first samples, which cost little, then samples from all over the set."""
        yield chunk
        if self._before is None:
            return
        count, step = len(self._before), surveys.FILES
        spread = np.unique(np.linspace(0, count - 1, surveys.FILES_IN_DOUBT).astype(np.int64))
        context = Context(wanted=stage.reads(frozenset([field])))
        for indices in [np.arange(min(count, step)), *(spread[start::step] for start in range(step))]:
            if len(indices):
                more = self._before.read(indices, indices, context)
                stage.run(more, Context(wanted=frozenset([field])))
                yield more


def _files(chunk: Chunk, field: str) -> Iterator[UnreadFile]:
    """The field's files that are to be decoded as pictures, and can be read twice."""
    for value in chunk.columns.get(field) or ():
        if type(value) is UnreadFile and value.image_decoder and getattr(value.source, "seekable", bool)():
            yield value


def _with_decoders(column: Column, change: Callable[[ImageDecoder], ImageDecoder]) -> Column:
    if isinstance(column, Files):
        return Files(column.ranges, column.extension, column.decoder and change(column.decoder), column.kind)
    return Objects(
        [
            UnreadFile(file.source, file.extension, change(file.decoder), file.kind)
            if type(file) is UnreadFile and file.decoder
            else file
            for file in column
        ]
    )
