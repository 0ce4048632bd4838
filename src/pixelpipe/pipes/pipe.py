"""`Pipe`: an immutable description of samples."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.utils.data import Dataset, IterableDataset, Subset

from pixelpipe.cache.placement import cached
from pixelpipe.chunks.context import Context
from pixelpipe.fields import Schema
from pixelpipe.formats.shard_fields import Packing
from pixelpipe.image.decoder import Decoder, ImageDecoder
from pixelpipe.image.options import Bits
from pixelpipe.image.palette import Colours, Palette
from pixelpipe.integrations import transformers_trainer
from pixelpipe.integrations.call_stack import frames_in
from pixelpipe.integrations.torch_workers import alone, each_alone, worker_share
from pixelpipe.order.keys import derive
from pixelpipe.order.orders import make_order
from pixelpipe.pipes import subset, summaries
from pixelpipe.pipes.classes import Classes, joined_classes
from pixelpipe.pipes.explain import explain
from pixelpipe.pipes.nesting import shallow
from pixelpipe.pipes.plan import Plan, transforms_in
from pixelpipe.pipes.stage_order import extended
from pixelpipe.pipes.subset import whole_number
from pixelpipe.sources.base import Share, Source, Stream
from pixelpipe.sources.batch import Grouped
from pixelpipe.sources.blocks import block_keys, iterate, samples_of
from pixelpipe.sources.dispatch import source_of
from pixelpipe.sources.gather import Concatenated, Selected
from pixelpipe.sources.mix import Mixed
from pixelpipe.sources.mix_checks import Cause, holds_mixture, require_every_epoch
from pixelpipe.sources.mosaic import Mosaic
from pixelpipe.sources.node import Node
from pixelpipe.sources.shards.members import members
from pixelpipe.sources.shards.urls import Urls
from pixelpipe.sources.shards.webdataset import open_shards
from pixelpipe.sources.streams import Chained, Groups, Prefix, Shuffled
from pixelpipe.stages.base import Stage
from pixelpipe.stages.declare import Declare
from pixelpipe.stages.decode import Decode
from pixelpipe.stages.file_checks import FileCheckingStage, FileChecks
from pixelpipe.stages.filter import Filter
from pixelpipe.stages.flat_map import FlatMap
from pixelpipe.stages.map import Map
from pixelpipe.stages.popen import Caching, Popen
from pixelpipe.stages.rename import Rename
from pixelpipe.stages.select import Select, ToTuple
from pixelpipe.stages.shard_fields import MembersByExtension, as_stored, restoring
from pixelpipe.stages.transform import TransformStage
from pixelpipe.storage.file_cache import open_cache
from pixelpipe.storage.openers import Opener
from pixelpipe.transforms.arguments import Fill
from pixelpipe.types import Array, Ints

_LOADERS = "torch.utils.data._utils.fetch", "pixelpipe.loader"  # the modules from which a dataset's items are read
_AS_DATASET = Cause("a DataLoader or a Dataset", "give the pipe itself to pp.Loader, or join the pipes with +")
_ARCHIVES = Cause("a list of archives", "open each pipe's archives first, and mix their samples")


class Pipe(IterableDataset[Any]):
    """A dataset, described as a source and the stages that follow it. Each method returns a new pipe.

        pipe = pp.Pipe({"image": paths, "label": labels}).decode().transform(T.CenterCrop(224))

    Args:
        data: a sequence, a map-style dataset, a dict of equally long columns, a DataFrame, an Arrow table or a Hugging
            Face dataset. These give an *indexed* pipe, with `len(pipe)` and `pipe[i]`. Anything else that can be
            iterated many times, or a function that returns an iterator, gives a *stream*.
        categories: the class names, in the order of their labels.
        box_format: for an Arrow table or a Hugging Face dataset with boxes; as for `pp.parquet`.

    A Loader calls a dataset's `__getitem__` in worker processes. An iterable must give the same items on every rank.
    """

    def __init__(self, data: object, *, categories: Sequence[str] | None = None, box_format: str | None = None) -> None:
        data = _unwrapped(data)
        if isinstance(data, Pipe) and box_format is None:
            self.__dict__.update(data.__dict__)
        else:
            self._node = Node.of(source_of(data, box_format))
            self._classes = Classes(self._node.info.categories, by_field=getattr(self._source, "class_names", None))
            self._places = 0  # the number of random stages so far
            self._calls = max((stage.number for stage in self._node.stages), default=0)  # stages of the user's code
            self._grouped = False
            self._packing: Packing | None = None  # of shards that are not decoded yet
            self._members: MembersByExtension = {}  # once they are: the extensions that still stand for fields
        if categories is not None:
            self._classes = Classes(categories, self._classes.fields)

    @property
    def categories(self) -> list[str] | None:
        """The class names that labels count through, if there are any."""
        names = self._classes.names
        return None if names is None or self._classes.partial else list(names)

    # Reading

    def __iter__(self) -> Iterator[Any]:
        worker = worker_share()
        order = transformers_trainer.training_order(self)
        if order is None:
            self._check_caller()
        share = Share(*worker or (0, 1), self._key()) if order is None else Share(*worker or (0, 1), **order, number=0)
        samples = iterate(self._plan.node, share, resolved=True)
        return samples if worker is None else each_alone(samples)

    def __len__(self) -> int:
        transformers_trainer.check_workers(self)
        return len(self._node.samples("len()"))

    def __bool__(self) -> bool:
        return not self._indexed or len(self) > 0

    def __getitem__(self, index: int | slice) -> Any:
        source = self._node.samples("pipe[i]")
        if isinstance(index, slice):
            chosen = range(len(source))[index]
            return self._on(Selected(source, chosen, f"subset({chosen})"))
        if not -len(source) <= operator.index(index) < len(source):
            raise IndexError(f"index {index} is outside a pipe of {len(source)} samples")
        return self._at(np.array([operator.index(index) % len(source)]), np.array([self._key()]))[0]

    def __repr__(self) -> str:
        return f"<Pipe {self._node.info.name}>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise _no_attribute(name)

    def column(self, field: str) -> Array:
        """Return one field of every sample as a NumPy array, without decoding any image.

            counts = np.bincount(pipe.column("label"))

        Text, and values that differ in shape (such as each image's `labels`), come as an array of objects.
        """
        return summaries.column(self._naming(field)._node, field)

    def sizes(self) -> Ints:
        """Return the height and width of every image, before any transform, as an N×2 array. Only headers are read.

            large = pipe.subset(pipe.sizes().min(axis=1) >= 512)

        A file that cannot be opened has the size 0×0.
        """
        return summaries.sizes(self._node)

    def as_dataset(self) -> Dataset[Any]:
        """Return an indexed pipe as a map-style dataset, which torch's DataLoader can shuffle and sample from.

            DataLoader(pipe.as_dataset(), batch_size=64, shuffle=True)

        `pp.Loader` does not need it.
        """
        self._node.samples(".as_dataset()")
        return _MapStyle(self)

    def explain(self) -> str:
        """Return a text that says what is fused, which fields move with the image, and why anything is slow.

            print(pipe.explain())

        It reads a few samples to find out, unless they are remote.
        """
        return explain(self._node, self._plan)

    # From names to samples

    def popen(
        self, *, storage_options: Mapping[str, object] | None = None, headers: Mapping[str, str] | None = None
    ) -> Pipe:
        """Turn paths and URLs into `(name, stream)` pairs. Nothing is opened until a stream is read.

            pp.urls("s3://bucket/train-{000..146}.tar").popen(storage_options={"anon": True})

        Args:
            storage_options: passed to fsspec, for object stores.
            headers: sent with each HTTP request.
        """
        opener = Opener(dict(storage_options or {}), dict(headers or {}))  # first, so that it trusts the listing
        pipe = self._on(self._source.listed_with(storage_options)) if isinstance(self._source, Urls) else self
        return pipe._then(Popen(opener))

    def filecache(self, dir: str | os.PathLike[str] | None = None, max_size: int | str | None = None) -> Pipe:
        """Keep a local copy of each remote stream, from the first time that it is read.

            pp.urls(pattern).popen().filecache("/scratch/shards", max_size="500GB").webdataset()

        Args:
            dir: the cache's folder; by default `PIXELPIPE_CACHE`. With neither, nothing is kept.
            max_size: its limit, in bytes or as text.
        """
        return self if (cache := open_cache(dir, max_size)) is None else self._then(Caching(cache))

    def members(self, pattern: str = "*") -> Pipe:
        """Replace each archive by its files, as `(name, stream)` pairs. The pipe is indexed if they are local.

            pp.urls("photos-*.zip").popen().members("*.jpg")

        Args:
            pattern: a wildcard, which is matched against each file's whole path.
        """
        require_every_epoch(self._node, _ARCHIVES)
        return Pipe(members(self._node, pattern))

    def webdataset(self, counts: object = None) -> Pipe:
        """Replace each tar shard by its samples. The pipe is indexed if the shards are local or counted.

            pp.urls("https://example.org/train-{000..146}.tar").popen().webdataset(counts=1000).decode()

        Args:
            counts: the samples in each shard: one number, a list, a dict by name, or the names of `_stats.json` files.
        """
        require_every_epoch(self._node, _ARCHIVES)
        source, index = open_shards(self._node, counts)
        pipe = Pipe(source, categories=index.categories)
        pipe._packing = index.packing
        return pipe

    # One sample to one sample

    def decode(
        self,
        decoder: Decoder | ImageDecoder = "tensor",
        color: str | None = "auto",
        exif: bool = True,
        draft: bool = False,
        bits: Bits = "auto",
        palette: Colours | None = None,
    ) -> Pipe:
        """Turn files into values: images into uint8 tensors, and other files by their extension.

            pp.folder("scenes").decode(bits=None)  # such as uint16 tensors of 13 bands

        A path in an image field is opened. Shards that have an index get the fields and options that it records.

        Args:
            decoder: `"tensor"`, `"pil"`, a function of an open file, or None to leave bytes.
            color: `"RGB"`, `"L"`, `"RGBA"` or None (as stored). By default files become RGB, and arrays are kept.
            exif: turn images upright, as their EXIF orientation says.
            draft: let a transform decode a large JPEG at a reduced scale, which is faster and changes pixels slightly.
            bits: 8, or None to keep each image's own type and bands. By default it is 8, and images that would lose
                bands or most of their levels are an error.
            palette: turns the colours of masks into classes, as in `pp.folder`.
        """
        packing = None if decoder is None else self._packing
        colours = None if palette is None else Palette(palette)
        if not isinstance(decoder, ImageDecoder):  # which is what a dataset's `_make_datapipe` is handed
            recorded = packing.decode if packing and color == "auto" and decoder == "tensor" else {}
            options = {"color": color, "bits": bits, **recorded}
            decoder = ImageDecoder(decoder, exif=exif, draft=draft, palette=colours, **options)
        pipe = self._then(Decode(self._schema, decoder))
        if colours is not None and pipe.categories is None and colours.names is not None:
            pipe._classes = Classes(colours.names, pipe._classes.fields)
        if packing is not None:
            stage, extensions = restoring(pipe._schema, packing)
            pipe = pipe if stage is None else pipe._then(stage)
            pipe._packing, pipe._members = None, extensions
        return pipe

    def declare(self, **kinds: str) -> Pipe:
        """Give fields a kind, which decoding, later transforms and batching all follow.

            pairs.declare(target="image", mask="segmentation").transform(T.RandomCrop(256))

        The kinds are `image`, `map`, `segmentation`, `boxes`, `masks`, `keypoints`, `object` and `value`.
        """
        pipe = self._naming(*kinds)
        return pipe._then(Declare(pipe._schema, kinds))

    def transform(self, transform: Callable[..., object], record: bool = False) -> Pipe:
        """Apply a transform to each sample's images, and move its boxes, masks and keypoints with them.

            pipe.transform(T.Compose([T.RandomResizedCrop(224), T.RandomHorizontalFlip()]))

        Args:
            transform: one of ours, torchvision's, timm's or Albumentations', or a function of an image.
            record: whether to add `original_size`, the image's height and width before it, and `to_original`, a 3×3
                matrix that takes (x, y, 1) from the result to that image.
        """
        if not callable(transform):
            raise TypeError(f".transform takes one transform, not {transform!r}: join several with T.Compose([...])")
        stage = TransformStage(self._schema, [transform], self._places, self._calls + 1, bool(record))
        return self._then(stage, draws=True)

    def map(self, fn: Callable[..., object], field: str | None = None, rng: bool = False) -> Pipe:
        """Replace each sample, or one of its fields, by what a function makes of it.

            pipe.map(lambda label: label % 2, field="label")

        Args:
            fn: takes the sample, or the field's value. A function of the whole sample gets its images decoded.
            field: the one field to change. `fn` then runs only if a sample has that field, and it is kept.
            rng: also pass a `torch.Generator` that is seeded for this sample and epoch.
        """
        pipe = self._naming(field)
        return pipe._then(Map(pipe._schema, fn, field, self._places if rng else None, self._calls + 1), draws=rng)

    def cache(
        self,
        dir: str | os.PathLike[str] | None = None,
        max_size: int | str | None = None,
        key: str | int | None = None,
    ) -> Pipe:
        """Keep images on disk as they are at this point, so that later epochs, ranks and runs need not decode them.

            photos.transform(T.Resize(512)).cache().transform(T.RandomResizedCrop(224))

        No stage before it may be random.

        Args:
            dir: a local folder; by default `PIXELPIPE_CACHE`, or else `~/.cache/torch/pixelpipe`.
            max_size: bytes, or text such as `"200GB"`; by default half of the free space. The rest is decoded as usual.
            key: needed if your own code comes before the cache. Change it whenever that code's results do.
        """
        return self._of(cached(self._node, dir, max_size, key))

    def mosaic(self, size: int | Sequence[int], p: float = 1.0, *, fill: Fill = 114) -> Pipe:
        """Put each sample on a canvas with three random others, and join their objects. The pipe stays indexed.

            train = pp.yolo("data.yaml").mosaic(640).transform(T.RandomAffine(0, (0.1, 0.1), (0.5, 1.5), fill=114))

        The images are resized to fit the canvas, and meet at a random point in its middle half. Only the parts that
        show are decoded.

        Args:
            size: the canvas's side, or its height and width.
            p: the probability of a mosaic. Otherwise the sample is alone, in the middle.
            fill: the value of what no image covers, or a dict of them for `"image"` and `"segmentation"`.
        """
        self._node.samples(".mosaic()")
        pipe = self._of(Node(Mosaic(self._node, size, p, fill)))
        pipe._places += 1
        return pipe

    def rename(self, **names: str) -> Pipe:
        """Rename fields. Each new name takes the first of its old names that a sample has.

            shards.rename(image="jpg;png", label="cls")

        Old names that were not taken stay as they are.
        """
        pipe = self._naming(*(name.strip() for old in names.values() for name in str(old).split(";")))
        return pipe._then(Rename(pipe._schema, names))

    def select(self, *fields: str) -> Pipe:
        """Keep only these fields, and `__key__`.

            pp.coco("train", "instances.json").select("image", "boxes", "labels")

        The others are never read or decoded.
        """
        pipe = self._naming(*fields)
        return pipe._then(Select(pipe._schema, fields))

    def to_tuple(self, *fields: str) -> Pipe:
        """Make each sample a tuple of these fields.

            for images, labels in pp.Loader(pipe.to_tuple("image", "label"), 64): ...

        A Loader's batches are then tuples too.
        """
        pipe = self._naming(*fields)
        return pipe._then(ToTuple(pipe._schema, fields))

    # Choosing samples

    def filter(self, fn: Callable[[Any], object], field: str | None = None) -> Pipe:
        """Keep the samples for which a function is true. The result is a stream; `.subset` stays indexed.

            shards.filter(lambda info: info["width"] >= 256, field="json")

        Args:
            fn: takes the sample, or the field's value. Only the fields that it looks at are decoded.
            field: the one field to pass.
        """
        pipe = self._naming(field)
        return pipe._then(Filter(pipe._schema, fn, field, self._calls + 1))

    def flat_map(self, fn: Callable[[Any], Iterable[object]]) -> Pipe:
        """Replace each sample by all the samples that `fn(sample)` yields.

            pipe.flat_map(lambda sample: [{**sample, "caption": text} for text in sample["captions"]])

        The result is a stream.
        """
        return self._then(FlatMap(self._schema, fn, self._calls + 1))

    def subset(self, which: Iterable[int] | Callable[[Any], object]) -> Pipe:
        """Keep the chosen samples. The pipe stays indexed.

            pipe.subset(pipe.column("label") < 10)

        Args:
            which: indices, a boolean mask, or a function of a sample. That runs now, on samples as they are before
                any final transform, and only the fields that it looks at are decoded.
        """
        source = self._node.samples(".subset()")
        chosen = subset.matching(self._node, which) if callable(which) else subset.indices(which, len(source))
        return self._chosen(chosen, "subset")

    def split(self, fractions: Sequence[float], seed: int = 0, *, stratify: ArrayLike | None = None) -> list[Pipe]:
        """Random parts that hold every sample once between them, each in the pipe's order.

            train, val = pipe.split([0.9, 0.1], stratify="label")

        Args:
            fractions: fractions that add up to 1, or counts that add up to the length.
            seed: the same seed gives the same parts.
            stratify: a field, or a class for each sample. Every class is then split in those proportions.
        """
        length, seed = len(self._node.samples(".split()")), whole_number("seed", seed, -math.inf)
        strata = self.column(stratify) if isinstance(stratify, str) else stratify
        parts = subset.split(length, fractions, seed, strata)
        return [self._chosen(part, "split") for part in parts]

    def shuffle(self, seed: int = 0) -> Pipe:
        """Put the samples in one fixed order, which `seed` chooses. Remote shards go a shard at a time.

            pp.write_shards(pipe.shuffle(seed=0), "train-%05d.tar")

        For a new order in each epoch, use `Loader(shuffle=True)`.
        """
        seed = whole_number("seed", seed, -math.inf)
        source = self._source
        if isinstance(source, Stream):
            return self._on(Shuffled(source, seed))
        if isinstance(source, Mixed):
            return self._on(source.shuffled(seed))
        order = make_order(len(source), derive(seed, "shuffle"), sizes=source.info.shard_sizes)
        return self._on(Selected(source, order, f"shuffle({seed})"))

    def take(self, n: int) -> Pipe:
        """Keep the first `n` samples.

            quick = pipe.shuffle().take(1000)

        If there are fewer, all are kept.
        """
        n = whole_number("n", n, 0)
        if self._indexed:
            return self._on(Selected(self._node.samples(".take()"), range(min(n, len(self))), f"take({n})"))
        # Stages after the last filter stay outside, so that they run only on what is taken.
        stages, cut = self._node.stages, self._node.filter_stages
        return self._of(Node(Prefix(Node(self._source, stages[:cut]), n), stages[cut:]))

    def batch(self, n: int) -> Pipe:
        """Group `n` consecutive samples into a list. The last list may be shorter.

            for samples in pipe.batch(8): ...

        For batches of tensors, use a Loader.
        """
        n = whole_number("n", n, 1)
        pipe = self._of(Node(Grouped(self._node, n) if self._indexed else Groups(self._node, n)))
        pipe._grouped = True
        return pipe

    def __add__(self, other: Dataset[Any]) -> Pipe:  # type: ignore[override]
        """This pipe's samples, then the other's. A label must not name different classes in the two."""
        parts = [self, Pipe(other)]
        nodes = [part._node for part in parts]
        return combined(Concatenated(*nodes) if all(node.indexed for node in nodes) else Chained(*nodes), parts)

    # Internals

    @cached_property
    def _plan(self) -> Plan:
        return Plan(self._node)

    @property
    def _source(self) -> Source | Stream:
        return self._node.source

    @property
    def _schema(self) -> Schema:
        return self._node.info.schema

    @property
    def _indexed(self) -> bool:
        return self._node.indexed

    @cached_property
    def _holds_mixture(self) -> bool:
        return holds_mixture(self._node)

    def _check_caller(self) -> None:
        """Refuses a loader that indexes or iterates a mixture, since that gives only its first epoch."""
        if self._holds_mixture and any(frames_in(*_LOADERS)):
            require_every_epoch(self._node, _AS_DATASET)

    def _at(self, indices: Ints, keys: Ints) -> list[Any]:
        self._check_caller()
        with alone():
            return list(samples_of(self._plan.node.read(indices, keys, Context()), self._source.info.name))

    def _raw(self) -> Iterator[Any]:
        """The samples with their lazy values unresolved."""
        return iterate(self._plan.node, Share(key=self._key()), resolved=False)

    def _key(self) -> int:
        is_random = self._places or any(transforms_in(self._node))  # a dataset brings its own
        return int(torch.randint(2**63 - 1, (), device="cpu")) if is_random else 0

    def _of(self, node: Node) -> Pipe:
        pipe = copy(self)
        pipe._node = node if node.source is self._source else shallow(node)
        for name in ("_plan", "_holds_mixture"):
            vars(pipe).pop(name, None)
        return pipe

    def _on(self, source: Source | Stream) -> Pipe:
        """The same stages, after another source."""
        return self._of(self._node.on(source))

    def _then(self, stage: Stage, draws: bool = False) -> Pipe:
        if isinstance(stage, FileCheckingStage):
            is_local = self._indexed and not self._node.info.remote
            stage.checks = FileChecks(
                self._node if is_local else None, None if self._classes.partial else self._classes.names
            )
        pipe = self._of(extended(self._node, stage))
        pipe._calls = max(self._calls, stage.number)
        pipe._classes = self._classes.after(stage)
        pipe._places += draws
        pipe._grouped &= isinstance(stage, Filter)
        return pipe

    def _naming(self, *names: object) -> Pipe:
        """This pipe, ready for a stage that names these fields: one may be a shard's member, such as `jpg`."""
        stage, extensions = as_stored(self._schema, self._members, names)
        if stage is None:
            return self
        pipe = self._then(stage)
        pipe._members = extensions
        return pipe

    def _chosen(self, indices: Ints, verb: str) -> Pipe:
        return self._on(Selected(self._node.samples(verb), indices, f"{verb}({len(indices)} samples)"))


def combined(source: Source | Stream, parts: Sequence[Pipe]) -> Pipe:
    """The pipe of a source that is made of these pipes' nodes."""
    pipe = parts[0]._of(Node(source))
    pipe._classes = joined_classes([part._classes for part in parts], [part._schema for part in parts])
    pipe._packing = Packing.joined([part._packing for part in parts])
    pipe._members = {name: member for part in parts for name, member in part._members.items()}
    pipe._places, pipe._calls = max(part._places for part in parts), max(part._calls for part in parts)
    return pipe


def _no_attribute(name: str) -> AttributeError:
    instead = {
        "classes": ".categories",
        "class_to_idx": "{name: label for label, name in enumerate(pipe.categories)}",
        "targets": '.column("label")',
        "labels": '.column("label")',
        "samples": '.column("__key__") and .column("label")',
    }
    return AttributeError(f"a Pipe has no .{name}" + (f": use {instead[name]}" if name in instead else ""))


def _unwrapped(data: object) -> object:
    """The pipe inside `as_dataset()` or torch's `random_split`, which would otherwise be neither fused nor keyed."""
    if type(data) is Subset and isinstance(inner := _unwrapped(data.dataset), Pipe):
        return inner.subset(data.indices)
    return data._pipe if isinstance(data, _MapStyle) else data


class _MapStyle(Dataset[Any]):
    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self.categories = pipe.categories

    def __len__(self) -> int:
        return len(self._pipe)

    def __getitem__(self, index: int) -> Any:
        return self._pipe[index]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """A DataLoader's whole batch, in one native call."""
        pipe = self._pipe
        keys = block_keys(Share(key=pipe._key()), 0, np.arange(len(indices)))
        return pipe._at(subset.indices(indices, len(pipe)), keys)
