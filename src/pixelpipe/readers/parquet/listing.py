"""Which Parquet files a name stands for, and what their footers say."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import unquote

from pixelpipe.formats.parquet import ArrowSchema, Footer, TableError, footer_bytes, local_footer
from pixelpipe.sources.files.tree import Tree
from pixelpipe.sources.tables.column_readers import FileReader, PartitionReader
from pixelpipe.sources.tables.layout import TableLayout, categories_of, describe_type, features_of, layout_of
from pixelpipe.storage.errors import FetchError
from pixelpipe.storage.file_cache import CachedStream, FileCache
from pixelpipe.storage.files import StrPath
from pixelpipe.storage.local import with_local
from pixelpipe.storage.names import base_name, guarded, redact, scheme
from pixelpipe.storage.openers import Opener, RemoteStream, local_path
from pixelpipe.storage.patterns import Expansion
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import FileSlice
from pixelpipe.storage.tails import TailOrigin
from pixelpipe.storage.terminal import warn

_THREADS = 16
_PARTITION = re.compile(r"/(\w+)=([^/]*)(?=/)")
_SPLITS = ("train", "validation", "valid", "val", "dev", "test")


class ListedFile(NamedTuple):
    """A file, with the little that is kept of its footer. `unpacked` is how many more bytes its images will take."""

    name: str
    rows: int
    size: int
    digest: str
    unpacked: int


def file_names(urls: StrPath | Iterable[StrPath], split: str | None, opener: Opener) -> Expansion | list[str]:
    if not isinstance(urls, str | os.PathLike):
        names = [os.fspath(name) for name in (sorted(urls) if isinstance(urls, set | frozenset) else urls)]
        if not names:
            raise ValueError("the list of Parquet files is empty: check the glob or the listing that made it")
        return names if split is None else _of_split(names, "", split)
    name = os.fspath(urls)
    if (path := local_path(name)) is not None and os.path.isdir(path):
        root = os.path.join(path, "")
        found = (root + name for name in Tree.of_directory(path).names if name.endswith(".parquet"))
        if not (names := sorted(filter(os.path.isfile, found))):
            raise FileNotFoundError(f"the folder {path!r} holds no .parquet file")
    elif scheme(name) not in ("", "file", "http", "https", "pipe") and not re.search(r"[*?[{]|\.(parq|pq)\w*$", name):
        root = name.rstrip("/") + "/"
        names = _all(Expansion(f"{root}**/*.parquet", opener.storage_options))
    else:
        expanded = Expansion(name, opener.storage_options)
        return expanded if split is None else _of_split(_all(expanded), "", split)
    if split is None and len(splits := [each for each in _SPLITS if _in_split(names, root, each)]) > 1:
        raise ValueError(f"{redact(name)} holds the splits {', '.join(splits)}: choose one, as in split={splits[0]!r}")
    return names if split is None else _of_split(names, root, split)


def shared_folder(names: list[str]) -> str:
    """The start that these paths or URLs have in common, up to its last slash."""
    return "".join(os.path.commonprefix(names).rpartition("/")[:2])  # noqa: RUF071


def _all(names: Expansion) -> list[str]:
    return [names[number] for number in range(len(names))]


def _in_split(names: list[str], root: str, split: str) -> list[str]:
    """As on the Hub, a split is named by a folder, or by a word of the file's name."""
    word = re.compile(rf"(?:^|[-/._ ]){re.escape(split)}(?:[-/._ 0-9]|$)")
    root = root or shared_folder(names)
    exact = re.compile(rf"(?:^|/){re.escape(split)}(?:/|\.parquet$|-\d)")  # not `train_extra`, if there is `train`
    return [name for name in names if exact.search(name[len(root) :])] or [
        name for name in names if word.search(name[len(root) :])
    ]


def _of_split(names: list[str], root: str, split: str) -> list[str]:
    if not (chosen := _in_split(names, root, split)):
        shown = ", ".join(repr(base_name(redact(name))) for name in names[:3])
        raise ValueError(f"no file is of the split {split!r}: the {len(names)} files have names such as {shown}")
    tops = sorted({name[len(root) :].partition("/")[0] for name in chosen if "/" in name[len(root) :]})
    if root and len(tops) > 1:
        warn(f"the split {split!r} is read from all of {tops}: if those are a dataset's configs, name one's folder")
    return chosen


def read_footers(
    names: Expansion | list[str], opener: Opener, cache: FileCache | None, box_format: str | None
) -> tuple[list[ListedFile], TableLayout]:
    """Lists the files, and works out what their columns mean. All must have the same columns."""
    listed: list[ListedFile] = []
    for name, footer in _footers(names, opener, cache):
        schema = footer.metadata.schema.to_arrow_schema()
        if not listed:
            first, expected, layout = footer.name, schema, layout_of(schema, footer.name, box_format)
        elif not schema.equals(expected, check_metadata=True):
            _compare(footer.name, schema, first, expected)
            if not (filled := _filled(expected, schema)).equals(expected):
                expected, layout = filled, layout_of(filled, footer.name, box_format)
        unpacked = sum(footer.unpacked_size(reader.leaf) for reader in layout.readers if isinstance(reader, FileReader))
        listed.append(ListedFile(name, footer.metadata.num_rows, footer.size, footer.digest, unpacked))
    partitions = [
        reader for reader in _partitions([file.name for file in listed]) if reader.column not in layout.fields
    ]
    return listed, TableLayout([*layout.readers, *partitions], layout.categories)


def _partitions(names: list[str]) -> Iterator[PartitionReader]:
    """Columns that are only in folders' names. Spark, pandas and others write one so when they split a table by it."""
    found = [dict(_PARTITION.findall(name.partition("?")[0])) for name in names]
    for column in found[0]:
        texts = [unquote(each[column]) for each in found if column in each]
        if len(texts) == len(names) and len(set(texts)) > 1:  # or else it may be any folder's name, such as lr=0.1
            values = [None if text == "__HIVE_DEFAULT_PARTITION__" else text for text in texts]
            whole = all(text is None or re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in values)
            typed = [int(text) if whole and text is not None else text for text in values]
            yield PartitionReader(column, dict(zip(names, typed, strict=True)))


def _footers(names: Expansion | list[str], opener: Opener, cache: FileCache | None) -> Iterator[tuple[str, Footer]]:
    def fetch(number: int) -> tuple[str, Callable[[], Footer]]:
        """Parsing is left to one thread, since Arrow sets memory aside for each."""
        name = guarded(names[number])
        if isinstance(stream := opener.open(name), FileSlice):
            if not os.path.isfile(str(stream.file)):
                raise FileNotFoundError(f"there is no Parquet file {name!r}: check the name, or the pattern's range")
            return str(stream.file), partial(Footer.parse, stream.name, stream.length(), local_footer(stream))
        tail = TailOrigin(stream.origin, partial(footer_bytes, stream.name))
        try:
            footer = with_local(RemoteStream(tail) if cache is None else CachedStream(cache, tail), _parse)
        except TableError as error:  # no copy of it is left in the cache
            raise FetchError(str(error)) from None
        return name, lambda: footer

    with ThreadPoolExecutor(_THREADS, "pixelpipe-footers") as pool, progress("Reading footers", len(names)) as advance:
        # The first alone, so that a wrong name or token is told once; then a few at a time, so memory does not grow.
        edges = [0, *range(1, len(names), 2 * _THREADS), len(names)]
        for start, end in pairwise(edges):
            for name, parse in pool.map(fetch, range(start, end)):
                yield name, parse()
                advance(1)


def _parse(tail: FileSlice) -> Footer:
    data = tail.getvalue()
    return Footer.parse(tail.name, int.from_bytes(data[:8], "little"), data[8:])


def _compare(name: str, schema: ArrowSchema, first: str, expected: ArrowSchema) -> None:
    ours, theirs = ({field.name: describe_type(field.type) for field in each} for each in (schema, expected))
    for column in theirs | ours:
        found, wanted = ours.get(column, "nothing"), theirs.get(column, "nothing")
        if not _alike(found, wanted):
            raise TableError(
                f"{name}, column {column!r}, row 0 and on: it holds {found}, but in {first} it holds {wanted}. "
                "Read files of different kinds apart, and join their pipes with +"
            )
    names, first_names = categories_of(features_of(schema)), categories_of(features_of(expected))
    if names and first_names and names != first_names:
        raise TableError(f"{name} has other class names than {first}, so its labels mean something else: read it apart")


def _filled(schema: ArrowSchema, other: ArrowSchema) -> ArrowSchema:
    """With the other's type for each column that has none."""
    for place, field in enumerate(schema):
        if describe_type(field.type).count("null") > describe_type(other.field(field.name).type).count("null"):
            schema = schema.set(place, other.field(field.name))
    return schema


def _alike(one: str, other: str) -> bool:
    """A column that is null throughout a file may have been written with no type."""
    return one == other or any(
        b != "nothing" and re.fullmatch(".+".join(map(re.escape, a.split("null"))), b)
        for a, b in ((one, other), (other, one))
    )
