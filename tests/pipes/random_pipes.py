"""Builds a random pipe three times over: as it is, with `.cache()` wherever one may stand, and as plain lists.

Every image's blue channel holds its sample's first label, which shows where a crop or a mosaic took its pixels from.
"""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T

EACH = 12  # samples in a source


class Row(NamedTuple):
    label: int
    pixels: np.ndarray | None  # None once a random stage has been at them
    origins: frozenset  # what the blue channel may hold
    bad: bool = False


@dataclass(frozen=True)
class Case:
    plain: pp.Pipe
    cached: pp.Pipe
    epoch: Callable[[int], list[Row]]  # what an unshuffled Loader gives
    text: str
    period: int = 1  # epochs that reach every sample
    side: int = 12  # no image is smaller
    stream: bool = False
    random: bool = False
    remote: bool = False
    mixture: bool = False  # whether its source is one
    sum: str = ""  # "bare" or "cached", if it is a sum with no other stage
    regrouped: bool = False  # a cache keeps a sum from merging with a later one, which changes its fingerprint
    ends_early: bool = False  # a mixture of streams, whose samples depend on the shuffle and the ranks

    @property
    def has_bad(self):
        return any(row.bad for number in range(self.period) for row in self.epoch(number))

    def then(self, text, stage, rows=lambda rows: rows, **changes):
        epoch = remembered(lambda number: rows(self.epoch(number)))
        both = {"plain": stage(self.plain), "cached": stage(self.cached)}
        return replace(self, **both, epoch=epoch, text=f"{self.text}.{text}", sum="", **changes)


def remembered(epoch):
    known = {}
    return lambda number: known[number] if number in known else known.setdefault(number, epoch(number))


def pixels(label):
    y, x = np.mgrid[: 12 + label % 3 * 2, : 12 + label % 2 * 4]
    return np.stack([y * 16 + x, x * 9 + label % 50, y * 0 + label]).astype(np.uint8)


def png(label):
    file = io.BytesIO()
    Image.fromarray(pixels(label).transpose(1, 2, 0)).save(file, "PNG")
    return file.getvalue()


def sample(label):
    return {"image": torch.from_numpy(pixels(label)), "label": label}


class Fold(torch.utils.data.Dataset):
    def __init__(self, first):
        self.first = first

    def __len__(self):
        return EACH

    def __getitem__(self, index):
        return sample(self.first + index)


def make_sources(root, server):
    """Some come in pairs that differ in little, for the cache to confuse."""

    def files(folder, labels):
        folder.mkdir()
        for place, label in enumerate(labels):
            (folder / f"{place:02}.png").write_bytes(png(label))
        return [f"{place:02}.png" for place in range(EACH)]

    def paths(folder, labels):
        return pp.Pipe({"image": [folder / name for name in files(folder, labels)], "label": labels}).decode()

    def damaged(folder, labels):
        pipe = paths(folder, labels)
        (folder / "05.png").write_bytes(png(0)[:40])
        return pipe

    def classes(folder, labels):
        (table := folder.with_suffix(".csv")).write_text(
            "file,label\n"
            + "".join(f"{name},{label}\n" for name, label in zip(files(folder, labels), labels, strict=True))
        )
        return pp.folder(folder, labels=table, categories=[str(label) for label in range(256)])

    def parquet(folder, labels):
        images = [{"bytes": png(label), "path": None} for label in labels]
        pq.write_table(pa.table({"image": images, "label": labels}), f"{folder}.parquet", row_group_size=5)
        return pp.parquet(f"{folder}.parquet")

    def parquet_of_paths(folder, labels, cache=same):
        pq.write_table(pa.table({"file": files(folder, labels), "label": labels}), folder / "rows.parquet")
        named = pp.parquet(folder / "rows.parquet").map(same, field="file")
        return cache(named).rename(image="file").decode()

    def shards(folder, labels):
        return pp.webdataset(pp.write_shards(paths(folder, labels), folder / f"{labels[0]}-%d.tar", max_count=4))

    def remote(folder, labels):
        shards(folder, labels)
        for path in folder.glob(f"{labels[0]}-*"):
            server.put(path.name, path.read_bytes())
        return pp.webdataset(server.url(f"{labels[0]}-index.json"))

    def dataset(folder, labels):
        return pp.Pipe(Fold(labels[0]))

    def listed(folder, labels):
        return pp.Pipe([sample(label) for label in labels])

    def iterable(folder, labels):
        return pp.Pipe(lambda: map(sample, labels))

    makers = [
        paths,
        damaged,
        classes,
        parquet,
        *[parquet_of_paths] * 2,
        shards,
        remote,
        *[dataset] * 2,
        listed,
        iterable,
    ]
    cases = []
    for number, make in enumerate(makers):
        labels = list(range(number * EACH, (number + 1) * EACH))
        rows = [Row(n, pixels(n), frozenset({n}), make is damaged and n == labels[5]) for n in labels]
        pipe = make(root / str(number), labels).select("image", "label")
        cached = pipe
        if number == makers.index(parquet_of_paths):  # while the paths are still text
            cache = partial(pp.Pipe.cache, dir=root / "cache", key="v1")
            cached = make(root / f"{number}-cached", labels, cache).select("image", "label")
        kind = {"stream": make is iterable, "remote": make is remote}
        cases.append(Case(pipe, cached, lambda _, rows=rows: rows, f"{make.__name__}{number}", **kind))
    return cases


def same(value):
    return value


def plus(amount, label):
    return label + amount


def brighter(amount):
    def brighten(image):
        return torch.cat([image[:1] + amount, image[1:]])

    return brighten


def with_image(change, sample):
    return {**sample, "image": change(sample["image"])}


def is_kept(modulus, label):
    return label % modulus != 0


def has_side(side, sample):
    return sample["image"].shape[-1] != side


def twice(sample):
    return [sample, {**sample, "label": sample["label"] + 500}]


def each(change):
    return lambda rows: [row if row.pixels is None else row._replace(pixels=change(row.pixels)) for row in rows]


def unknown(rows):
    return [row._replace(pixels=None) for row in rows]


def centre(side, image):
    top, left = ((length - side) // 2 for length in image.shape[1:])
    return image[:, top : top + side, left : left + side]


def turns(left, total):
    """Whose turn each position is: of the first p, the left part has `p * left // total`."""
    return (int((p + 1) * left // total == p * left // total) for p in count())


class Builder:
    """Each method that takes a case gives a longer one, or None where it does not apply."""

    def __init__(self, rng, sources, folder):
        self.rng, self.sources, self.folder = rng, sources, folder

    def build(self, steps):
        case = self.rng.choice(self.sources)
        if not case.stream and self.rng.random() < 0.5:  # so that the parts of a mixture differ in size
            case = self.take(case)
        stages = [self.add, self.mix, self.mix, self.mosaic, self.subset, self.predicate, self.slice, self.take]
        stages += [self.shuffle, self.split, self.batch, self.relabel, self.map, self.filter, self.flat_map]
        stages += [self.crop, self.pad, self.augment, self.cache, self.cache, self.cache]
        while steps > 0:
            self.steps = steps - 1
            longer = self.rng.choice(stages)(case)
            if longer is not None and all(0 < len(longer.epoch(number)) < 80 for number in range(longer.period + 3)):
                case, steps = longer, steps - 1
        return case

    def cache(self, case):
        if not case.random:
            cached = case.cached.cache(self.folder, key="v1")
            return replace(case, cached=cached, text=f"{case.text}.cache()", sum=case.sum and "cached")

    def relabel(self, case):
        stage = partial(pp.Pipe.map, fn=partial(plus, 1000), field="label")
        return case.then("relabel", stage, lambda rows: [row._replace(label=row.label + 1000) for row in rows])

    def map(self, case):
        amount, whole = self.rng.randint(1, 3), self.rng.random() < 0.5
        options = {"fn": partial(with_image, brighter(amount))} if whole else {"fn": brighter(amount), "field": "image"}
        rows = each(lambda image: np.concatenate([image[:1] + np.uint8(amount), image[1:]]))
        return case.then(f"map({amount}, {whole=})", partial(pp.Pipe.map, **options), rows)

    def crop(self, case):
        side = max(4, case.side - 2)
        stage = partial(pp.Pipe.transform, transform=T.CenterCrop(side))
        return case.then(f"crop({side})", stage, each(partial(centre, side)), side=side)

    def pad(self, case):
        stage = partial(pp.Pipe.transform, transform=T.Pad(1, padding_mode="edge"))
        return case.then("pad", stage, each(lambda image: np.pad(image, [(0, 0), (1, 1), (1, 1)], "edge")))

    def augment(self, case):
        transform = T.Compose([T.RandomCrop(case.side), T.RandomHorizontalFlip()])
        return case.then("augment", partial(pp.Pipe.transform, transform=transform), unknown, random=True)

    def mosaic(self, case):
        def rows(rows):
            origins = frozenset({255}).union(*(row.origins for row in rows))
            if any(len(row.origins) > 1 for row in rows):  # resizing blends an earlier mosaic's tiles
                origins = frozenset(range(256))
            return [row._replace(pixels=None, origins=origins) for row in rows]

        if not case.stream:
            stage = partial(pp.Pipe.mosaic, size=12, fill=255)
            return case.then("mosaic", stage, rows, random=True, side=12, mixture=False)

    def filter(self, case):
        if self.rng.random() < 0.3 and not case.random:
            stage = partial(pp.Pipe.filter, fn=partial(has_side, 16))
            return case.then(
                "filter(image)", stage, lambda rows: [r for r in rows if r.bad or r.pixels.shape[-1] != 16], stream=True
            )
        modulus = self.rng.randint(2, 5)
        stage = partial(pp.Pipe.filter, fn=partial(is_kept, modulus), field="label")
        return case.then(f"filter({modulus})", stage, lambda rows: [r for r in rows if r.label % modulus], stream=True)

    def flat_map(self, case):
        def rows(rows):
            return [copy for row in rows for copy in (row, row._replace(label=row.label + 500))]

        return case.then("flat_map", partial(pp.Pipe.flat_map, fn=twice), rows, stream=True)

    def batch(self, case):
        if not (case.stream or case.has_bad or case.remote):
            return case.then("batch(1)", lambda pipe: pipe.batch(1).map(min), mixture=False)

    def take(self, case):
        n, first = self.rng.randint(2, 14), case.epoch(0)
        if case.stream and case.has_bad:
            return None
        taken = case.then(f"take({n})", lambda pipe: pipe.take(n), mixture=False)
        if not case.stream and n >= len(first):
            return taken
        return replace(taken, epoch=lambda _: first[:n], period=1, ends_early=False)

    def chosen(self, case, text, stage, indices):
        """Choosing among the samples of a mixture's first epoch is refused, once there are to be more epochs."""
        longer = case.then(text, stage, lambda rows: [rows[index] for index in indices], mixture=False)
        if case.period == 1:
            return longer
        for pipe in (longer.plain, longer.cached):
            with pytest.raises(ValueError, match="first epoch of the mixture"):
                next(iter(pp.Loader(pipe)))

    def subset(self, case):
        if not case.stream:
            indices = self.rng.choices(range(len(case.epoch(0))), k=self.rng.randint(2, 14))
            return self.chosen(case, f"subset({indices})", lambda pipe: pipe.subset(indices), indices)

    def predicate(self, case):
        if not (case.stream or case.has_bad):
            indices = [index for index, row in enumerate(case.epoch(0)) if row.label % 3]
            return self.chosen(case, "subset(fn)", lambda pipe: pipe.subset(lambda s: s["label"] % 3), indices)

    def slice(self, case):
        if not case.stream and len(case.epoch(0)) > 2:
            which = self.rng.choice([slice(1, None), slice(1, None, 2), slice(-2, None, -1)])
            return self.chosen(case, f"{which}", lambda pipe: pipe[which], range(len(case.epoch(0)))[which])

    def split(self, case):
        if not case.stream:
            indices = list(pp.Pipe(range(len(case.epoch(0)))).split([0.7, 0.3], seed=2)[0])
            return self.chosen(case, "split", lambda pipe: pipe.split([0.7, 0.3], seed=2)[0], indices)

    def shuffle(self, case):
        if not (case.stream or case.remote or case.mixture):
            indices = list(pp.Pipe(range(len(case.epoch(0)))).shuffle(5))
            return case.then("shuffle", lambda pipe: pipe.shuffle(5), lambda rows: [rows[index] for index in indices])

    def joined(self, one, other, text, join, epoch, **changes):
        flags = {
            name: getattr(one, name) or getattr(other, name) for name in ("stream", "random", "remote", "ends_early")
        }
        pipes = join(one.plain, other.plain), join(one.cached, other.cached)
        flags |= {"side": min(one.side, other.side), "period": max(one.period, other.period), **changes}
        regrouped = any(part.regrouped or part.sum == "cached" for part in (one, other))
        return Case(*pipes, remembered(epoch), text, regrouped=regrouped, **flags)

    def add(self, one):
        other = self.build(self.rng.randint(0, min(2, self.steps)))
        text = f"({one.text} + {other.text})"
        return self.joined(one, other, text, pp.Pipe.__add__, lambda n: one.epoch(n) + other.epoch(n), sum="bare")

    def mix(self, one):
        parts = one, self.build(self.rng.randint(0, min(2, self.steps)))
        weights = self.rng.choice([(1, 1), (3, 1), (1, 3)])
        text, shares = f"mix({parts[0].text}, {parts[1].text}, {weights})", [w / sum(weights) for w in weights]

        def join(*pipes):
            return pp.mix(pipes, weights)

        def of_streams(number):
            rows, rest = [], [list(part.epoch(number)) for part in parts]
            for turn in turns(weights[0], sum(weights)):
                if not rest[turn]:
                    return rows
                rows.append(rest[turn].pop(0))

        if any(part.stream for part in parts):
            is_known = not any(part.has_bad for part in parts)
            return self.joined(*parts, text, join, of_streams, ends_early=True) if is_known else None
        sizes = [len(part.epoch(0)) for part in parts]
        length = min(size / share for size, share in zip(sizes, shares, strict=True))
        counts = [max(1, round(length * share)) for share in shares]

        def of_indexed(number):
            rows, drawn = [], [number * own for own in counts]
            for turn in islice(turns(counts[0], sum(counts)), sum(counts)):
                lap, place = divmod(drawn[turn], sizes[turn])
                rows.append(parts[turn].epoch(lap)[place])
                drawn[turn] += 1
            return rows

        period = max(math.ceil(part.period * size / own) for part, size, own in zip(parts, sizes, counts, strict=True))
        return self.joined(*parts, text, join, of_indexed, period=period, mixture=True) if period <= 12 else None
