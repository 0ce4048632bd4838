"""pixelpipe, with its defaults."""

import itertools
import sys

import numpy as np
import torch

import pixelpipe as pp
from benchmarks import data, formats
from benchmarks.recipes import float_steps, uint8_steps
from pixelpipe import transforms as T

_TARGETS = ("segmentation", "label", "boxes")


def settings(case):
    return [{"workers": case.cores}]


def pipe(case, at_least):
    """The recipe. A small folder is repeated, as it is for the peers, whose epochs never end."""
    if case.recipe.data == "arrays":
        images, labels = data.arrays(case)
        source = pp.Pipe({"image": images, "label": labels})
    elif case.recipe.data == "coco":
        source = pp.coco(*data.coco_paths(case.folder), exif=False).select("image", "boxes", "labels")
    elif case.recipe.data == "photos":
        source = pp.folder(case.scratch / "photos", exif=False, draft=True)
    elif case.recipe.data == "scenes":
        source = pp.folder(
            case.scratch / "scenes/images", paired={"segmentation": case.scratch / "scenes/masks"}, exif=False
        )
    elif case.recipe.data in formats.COPIES:
        source = pp.folder(case.scratch / case.recipe.data, exif=False)
    else:
        source = pp.folder(case.folder, exif=False)
    if case.recipe.cached:
        source = source.cache(case.scratch / "cache")
        for _ in source:
            pass
    if len(source) < at_least:
        source = source.subset(np.tile(np.arange(len(source)), -(-at_least // len(source))))
    chain = T.Compose([*uint8_steps(T, case.name), T.ToDtype(torch.float32, scale=True), *float_steps(T, case.name)])
    return source.transform(T.Views(view1=chain, view2=chain) if case.recipe.views == 2 else chain)


def unchanged_batches(case, workers):
    from benchmarks import unchanged  # it imports torchvision, which would count in the other recipes' memory

    loader = pp.Loader(unchanged.dataset(case), case.batch_size, shuffle=True, drop_last=True, num_workers=workers)
    while True:
        yield from loader


def batches(case, workers, samples=50_000):
    if case.recipe.unchanged:
        yield from unchanged_batches(case, workers)
    shuffle = case.recipe.shuffle and not case.first_epoch  # which would bring a file back too soon
    loader = pp.Loader(pipe(case, samples), case.batch_size, shuffle=shuffle, drop_last=True, num_workers=workers)
    views = ("view1", "view2") if case.recipe.views == 2 else ("image",)
    tables = new_seek_tables(case) if case.first_epoch else itertools.repeat(None)
    while True:
        for batch, _ in zip(loader, tables, strict=False):
            yield *(batch[view] for view in views), next((batch[name] for name in _TARGETS if name in batch), None)


def new_seek_tables(case):
    """For each batch, a table of seek points that has not met its files. An older release has none."""
    tables, period = sys.modules.get("pixelpipe.image.seek_table"), max(len(pipe(case, 1)) // case.batch_size, 1)
    while True:
        if tables:
            tables.SeekTable._current = None
        yield from itertools.repeat(tables and tables.shared_table(), period)
