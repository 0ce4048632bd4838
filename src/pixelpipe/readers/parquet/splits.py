"""Which of a folder's Parquet files are one set. A folder may also hold other splits, other configs and leftovers."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from pixelpipe.formats.extras import need
from pixelpipe.storage.names import base_name, redact
from pixelpipe.types import Json

_USUAL = "train|training|validation|valid|val|dev|test|testing|eval|evaluation|holdout"
_WORD = r"(?:^|[-._ ])({})(?:[-._ 0-9]|$)"
_SPLIT_PARTITION = re.compile(rf"(?:\w+_)?split=(.*)|(?:subset|set|partition|phase|stage)=({_USUAL})", re.IGNORECASE)
_SHARD = re.compile(r"(.+)-(\d+)-of-(\d+)(?:-\w+)?\.parquet")  # as the Hub names a split's files
_CONVERTED = re.compile(r"\d{4}\.parquet")  # as it names those that it converts, in a folder for each split
_LEFTOVER = re.compile(r"(?:^|/)(?:_temporary/|__MACOSX/|\.)")
_PATTERN = 'name the files that you want with a pattern, such as "{}"'


class _File(NamedTuple):
    """`parts` are the folders below the root, and then the file's own name."""

    name: str
    parts: list[str]

    @property
    def folders(self) -> list[str]:
        """Without those that hold a column's value, as `label=7` does."""
        return [part for part in self.parts[:-1] if "=" not in part]


def without_leftovers(names: list[str], root: str) -> list[str]:
    """Without hidden files, and the uncommitted output of a Spark or Hadoop job."""
    return [name for name in names if not _LEFTOVER.search(name[len(root) :])] or names


def one_set(names: list[str], root: str, split: str | None) -> list[str]:
    """The files below `root` that are of `split`, or all if it is None. It is an error if those are several sets."""
    names, shown = without_leftovers(names, root), redact(root)
    files = _files(names if split is None else of_split(names, root, split), root)
    if os.path.isdir(root + "_delta_log"):
        raise ValueError(f"{shown} is a Delta table, which keeps deleted rows in old files: pass its live files' list")
    for part in dict.fromkeys(part for file in files for part in file.parts if part[:1] == "_" and "=" not in part):
        if any(part not in file.parts for file in files):
            fix = _PATTERN.format(f"{shown}[!_]*.parquet")
            raise ValueError(f"{shown} holds {part!r}, which pyarrow and Spark take for no part of a table: {fix}")
    if split is None:
        _refuse_splits(files, shown)
    _refuse_mixed_shards(files, shown)
    _refuse_by_card(files, root)
    return [file.name for file in files]


def of_split(names: list[str], root: str, split: str) -> list[str]:
    """The files of a split. As on the Hub, it is named by a folder, or by a word of the file's name."""
    files, name = _files(names, root), re.escape(split)
    # The whole name first, so that `train` does not take `train_extra` too.
    for pattern in (rf"^(?:\w+=)?{name}(?:$|\.parquet$|-\d|-part\d+$)", _WORD.format(name)):
        if found := [(file, place) for file in files if (place := _place(file, pattern)) is not None]:
            break
    else:
        shown = ", ".join(repr(base_name(redact(name))) for name in names[:3])
        raise ValueError(f"no file is of the split {split!r}: the {len(names)} files have names such as {shown}")
    for file, place in found:
        if file.parts[place].startswith("partial-") and not split.startswith("partial-"):
            raise _partial_split_error(redact(root), file.parts[place])
    configs = sorted({"/".join(part for part in file.parts[:place] if "=" not in part) for file, place in found})
    if len(configs) > 1 and not _is_whole_series([file for file, _ in found]):
        raise ValueError(
            f"{redact(root)} has the split {split!r} in each of the folders {configs}, which may be a dataset's "
            "configs: name one of them, or to read several, leave split= out and give a pattern"
        )
    return [file.name for file, _ in found]


def _files(names: list[str], root: str) -> list[_File]:
    return [_File(name, name[len(root) :].split("/")) for name in names]


def _place(file: _File, pattern: str) -> int | None:
    """Which part of a file's path first has the pattern."""
    return next((place for place, part in enumerate(file.parts) if re.search(pattern, part)), None)


def _partial_split_error(shown: str, folder: str) -> ValueError:
    return ValueError(f"{shown} holds only the beginning of a split, in {folder}: to read that, pass split={folder!r}")


def _split_of(file: _File) -> str | None:
    for part in file.parts:
        if match := _SPLIT_PARTITION.fullmatch(part):
            return match[1] or match[2]
        if "=" not in part and (match := re.search(_WORD.format(_USUAL), part, re.IGNORECASE)):
            return part if part.startswith("partial-") else match[1]
    if match := _SHARD.fullmatch(file.parts[-1]):
        return match[1]
    if file.folders and _CONVERTED.fullmatch(file.parts[-1]) and not re.search(r"\d", file.folders[-1]):
        return file.folders[-1]
    return None


def _refuse_splits(files: list[_File], shown: str) -> None:
    found = {_split_of(file): file for file in files}
    splits = sorted(filter(None, found), key=lambda split: ("train" not in split, split))
    if len(splits) > 1:
        raise ValueError(f"{shown} holds the splits {', '.join(splits)}: choose one, as in split={splits[0]!r}")
    if splits and None in found:
        raise ValueError(
            f"{shown} holds the split {splits[0]}, and also {'/'.join(found[None].parts)}: pass split={splits[0]!r}, "
            f"or {_PATTERN.format(f'{shown}**/*.parquet')}"
        )
    if splits and splits[0].startswith("partial-"):
        raise _partial_split_error(shown, splits[0])
    if splits and re.fullmatch(_USUAL, splits[0]):
        names = [f"{shown}{'/'.join(file.parts)}" for file in files]
        of_split(names, shown, splits[0])  # which refuses several configs


def _is_whole_series(files: list[_File]) -> bool:
    """Whether the files are one whole series, such as `00000-of-00004` to `00003-of-00004`."""
    shards = [match for file in files if (match := _SHARD.fullmatch(file.parts[-1]))]
    totals = {(match[1], int(match[3])) for match in shards}
    return len(totals) == 1 and len(files) == len({int(match[2]) for match in shards}) == totals.pop()[1]


def _refuse_mixed_shards(files: list[_File], shown: str) -> None:
    """Files that say that they are `00000-of-00004` must be all of one such set."""
    partitions = defaultdict(list)
    for file in files:
        if _SHARD.fullmatch(file.parts[-1]):
            partitions[tuple(part for part in file.parts[:-1] if "=" in part)].append(file)
    for shards in partitions.values():
        if not _is_whole_series(shards):
            series = sorted({re.sub(r"-\d+(-of-\d+)[^/]*$", r"-*\1*", "/".join(file.parts)) for file in shards})
            cause = (
                f"several splits, configs or versions, such as {series[0]} and {series[1]}"
                if len(series) > 1
                else f"{len(shards)} of the files {series[0]}, which is not the number in their names"
            )
            raise ValueError(f"{shown} holds {cause}: {_PATTERN.format(shown + series[0])}")


def _refuse_by_card(files: list[_File], root: str) -> None:
    """A local dataset's card may say which files make each split of each config, whatever their names."""
    paths = {"/".join(file.parts) for file in files}
    sets = {
        (config, split): own
        for config, split, patterns in _card(Path(root, "README.md"))
        if (own := {path for path in paths if any(fnmatchcase(path, each) for each in patterns)})
    }
    if sets and set().union(*sets.values()) not in sets.values():
        listed = ", ".join(f"{min(own)} ({config}, {split})" for (config, split), own in list(sets.items())[:4])
        raise ValueError(
            f"the README.md of {root} says that its files are of several configs or splits, as in {listed}: "
            "name the files that you want, in a list or a pattern"
        )


def _card(path: Path) -> Iterator[tuple[str, str, list[str]]]:
    """Each config and split, with the patterns of its files."""
    text = path.read_text("utf-8-sig", "replace") if os.path.isfile(path) else ""
    if not (header := re.match(r"\s*---[ \t]*\n(.*?)\n---", text, re.DOTALL)) or "data_files" not in header[1]:
        return
    yaml = need("yaml", "parquet", "reading a dataset's card")
    try:
        card = yaml.safe_load(header[1])
    except yaml.YAMLError:
        return
    for config in _listed(card.get("configs") if isinstance(card, dict) else None):
        entries = _listed(config.get("data_files")) if isinstance(config, dict) else []
        splits = [entry for entry in entries if isinstance(entry, dict)] or [{"split": "train", "path": entries}]
        for split in splits if entries else ():
            yield str(config.get("config_name")), str(split.get("split")), list(map(str, _listed(split.get("path"))))


def _listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]
