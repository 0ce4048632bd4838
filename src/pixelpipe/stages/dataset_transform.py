"""The stages that stand for the `__getitem__` of a torchvision dataset."""

from __future__ import annotations

from copy import copy
from typing import Any

import torch

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Tuples
from pixelpipe.chunks.context import Context
from pixelpipe.fields import IMAGE, LABEL, Schema
from pixelpipe.stages.select import ToTuple
from pixelpipe.stages.transform import BatchSteps, TransformStage
from pixelpipe.transforms.adapters.albumentations.pipeline import Pipeline
from pixelpipe.transforms.adapters.conversion import for_pillow_images
from pixelpipe.transforms.adapters.from_albumentations import Albumentations
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.foreign import Foreign, Lambda, SampleLambda, Subclassed
from pixelpipe.transforms.snapshot import Snapshot, places_in
from pixelpipe.types import Ints

_PLACE = -1  # the pipe's own random stages count from 0, as they do after any other dataset
_USER_CODE = (Foreign, Lambda, SampleLambda, Subclassed, Albumentations, Pipeline)
_LIBRARIES = ("torchvision.", "timm.", "pixelpipe.", "torch.nn.modules.container")


class DatasetTransform(TransformStage):
    """A dataset's `transform`, converted. If the script replaces it or changes its settings, it is converted again."""

    def __init__(self, schema: Schema, dataset: Any) -> None:
        super().__init__(schema, [for_pillow_images(dataset.transform)], _PLACE)
        self._dataset = dataset
        self._splits = False
        self._latest = self._converted(self.transforms[0], dataset.transform)

    def _converted(
        self, converted: Transform, original: object
    ) -> tuple[_Settings, TransformStage, dict[str, BatchSteps]]:
        stage = TransformStage(self.schema, [converted], _PLACE)
        return _Settings(original), *(stage.without_endings() if self._splits else (stage, {}))

    def without_endings(self) -> tuple[TransformStage, dict[str, BatchSteps]]:
        head = copy(self)
        head._splits = True
        head._latest = (self._latest[0], *self._latest[1].without_endings())
        return (head, {IMAGE: head._finish_batch}) if head._latest[2] else (self, {})

    def _finish_batch(self, images: torch.Tensor, keys: Ints) -> torch.Tensor:
        ending = self._latest[2].get(IMAGE)
        return images if ending is None else ending(images, keys)

    def runs_user_code(self) -> bool:
        return any(isinstance(part, _USER_CODE) for part in self.current().chain.modules())

    def run(self, chunk: Chunk, context: Context) -> None:
        self.current().run(chunk, context)

    def current(self) -> TransformStage:
        """The dataset's transform as it is now."""
        if not self._latest[0].are_those_of(transform := self._dataset.transform):
            self._latest = self._converted(for_pillow_images(transform), transform)
        return self._latest[1]


class _Settings:
    """A transform with a snapshot of its settings, which is taken again in each worker process."""

    def __init__(self, transform: object) -> None:
        self._transform = transform
        # The user's own objects run as they are, so their settings need no watching.
        self._snapshot = Snapshot(places_in(transform, lambda value: type(value).__module__.startswith(_LIBRARIES)))

    def __reduce__(self) -> tuple[object, ...]:
        return _Settings, (self._transform,)

    def are_those_of(self, transform: object) -> bool:
        return transform is self._transform and self._snapshot.is_current()


class AsPair(ToTuple):
    """Makes `(image, target)` samples, which are batched as those of any other dataset are."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema, (IMAGE, LABEL))

    def run(self, chunk: Chunk, context: Context) -> None:
        super().run(chunk, context)
        if isinstance(pairs := chunk.columns.get(WHOLE), Tuples):
            chunk.columns[WHOLE] = Tuples(pairs.parts)
