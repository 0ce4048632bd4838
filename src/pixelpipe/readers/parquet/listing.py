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

from pixelpipe.formats.parquet import ArrowSchema, Footer, TableError, arrow, footer_bytes, local_footer
from pixelpipe.readers.parquet.splits import of_split, one_set, without_leftovers
from pixelpipe.sources.files.tree import Tree
from pixelpipe.sources.tables.column_readers import FileReader, PartitionReader
from pixelpipe.sources.tables.layout import (
    TableLayout,
    class_names_of,
    common_type,
    describe_type,
    features_of,
    layout_of,
)
from pixelpipe.sources.tables.object_reader import BoxOptions
from pixelpipe.storage.errors import FetchError
from pixelpipe.storage.file_cache import CachedStream, FileCache
from pixelpipe.storage.files import StrPath
from pixelpipe.storage.local import with_local
from pixelpipe.storage.names import guarded, scheme
from pixelpipe.storage.openers import Opener, RemoteStream, local_path
from pixelpipe.storage.patterns import Expansion
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import FileSlice
from pixelpipe.storage.tails import TailOrigin

_THREADS = 16
_PARTITION = re.compile(r"/(\w+)=([^/]*)(?=/)")


class ListedFile(NamedTuple):
    """A file, with the little that is kept of its footer. `unpacked` is how many more bytes its images will take."""

    name: str
    rows: int
    size: int
    digest: str
    unpacked: int


def file_names(
    urls: StrPath | Iterable[StrPath], split: str | None, opener: Opener, cache: FileCache | None
) -> Expansion | list[str]:
    if not isinstance(urls, str | os.PathLike):
        names = [os.fspath(name) for name in (sorted(urls) if isinstance(urls, set | frozenset) else urls)]
        if not names:
            raise ValueError("the list of Parquet files is empty: check the glob or the listing that made it")
        return names if split is None else of_split(names, shared_folder(names), split)
    name = os.fspath(urls)
    if (path := local_path(name)) is not None and os.path.isdir(path):
        root = os.path.join(path, "")
        found = (root + name for name in Tree.of_directory(path).names if name.endswith(".parquet"))
        if not (names := sorted(filter(os.path.isfile, found))):
            raise FileNotFoundError(f"the folder {path!r} holds no .parquet file")
    elif scheme(name) not in ("", "file", "http", "https", "pipe") and not re.search(r"[*?[{]|\.(parq|pq)\w*$", name):
        root = name.rstrip("/") + "/"
        names = _all(Expansion(f"{root}**/*.parquet", opener.storage_options, cache))
    else:
        expanded = Expansion(name, opener.storage_options, cache)
        if split is None and "*" not in name:
            return expanded
        matches = _all(expanded)
        names = without_leftovers(matches, shared_folder(matches))
        return names if split is None else of_split(names, shared_folder(names), split)
    return one_set(names, root, split)


def shared_folder(names: list[str]) -> str:
    """The start that these paths or URLs have in common, up to its last slash."""
    return "".join(os.path.commonprefix(names).rpartition("/")[:2])  # noqa: RUF071


def _all(names: Expansion) -> list[str]:
    return [names[number] for number in range(len(names))]


def read_footers(
    names: Expansion | list[str], opener: Opener, cache: FileCache | None, boxes: BoxOptions
) -> tuple[list[ListedFile], TableLayout]:
    """Lists the files, and works out what their columns mean. All must have the same columns."""
    listed: list[ListedFile] = []
    for name, footer in _footers(names, opener, cache):
        schema = footer.metadata.schema.to_arrow_schema()
        if not listed:
            first, expected, layout = footer.name, schema, layout_of(schema, footer.name, boxes)
        elif not schema.equals(expected, check_metadata=True):
            common = _common_schema(footer.name, schema, first, expected)
            if not common.equals(expected, check_metadata=True):
                expected, layout = common, layout_of(common, footer.name, boxes)
        unpacked = sum(footer.unpacked_size(reader.leaf) for reader in layout.readers if isinstance(reader, FileReader))
        listed.append(ListedFile(name, footer.metadata.num_rows, footer.size, footer.digest, unpacked))
    partitions = [
        reader for reader in _partitions([file.name for file in listed]) if reader.column not in layout.fields
    ]
    return listed, TableLayout([*layout.readers, *partitions], layout.features, layout.kinds)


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


def _common_schema(name: str, schema: ArrowSchema, first: str, expected: ArrowSchema) -> ArrowSchema:
    """The `expected` schema, with types that hold this file's values too."""
    ours, theirs = ({field.name: field.type for field in each} for each in (schema, expected))
    common = {column: common_type(theirs[column], ours[column]) for column in theirs if column in ours}
    for column in theirs | ours:
        if common.get(column) is None:
            found, wanted = (describe_type(each[column]) if column in each else "nothing" for each in (ours, theirs))
            found, wanted = (ours[column], theirs[column]) if found == wanted else (found, wanted)
            raise TableError(
                f"{name}, column {column!r}, row 0 and on: it holds {found}, but in {first} it holds {wanted}. "
                "Read files of different kinds apart, and join their pipes with +"
            )
    names, first_names = (class_names_of(features_of(each)) for each in (schema, expected))
    for column in sorted(names.keys() & first_names.keys()):
        if names[column] != first_names[column]:
            raise TableError(
                f"{name} has other class names for {column!r} than {first}, so its labels mean something else: "
                "read it apart"
            )
    return arrow().schema(common, (schema if names and not first_names else expected).metadata)
