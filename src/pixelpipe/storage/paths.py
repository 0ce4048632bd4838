"""Paths that a data file holds, which may lead only into that data's own folder."""

from __future__ import annotations

import os
import re

from pixelpipe.storage.names import redact, scheme

_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,4}\Z")


class DataPath(str):
    """Text from the data file `source`, which may be the path of another file. `where` names its column and row.

    With no `source`, it comes from an archive, which has no folder for a path to lead into.
    """

    source: str
    where: str

    @classmethod
    def of(cls, text: str, source: str, where: str) -> DataPath:
        path = cls(text)
        path.source, path.where = source, where
        return path


def may_be_path(text: str) -> bool:
    """Whether text looks like a path. Readers mark all such text as a `DataPath`, and other text is not opened."""
    if "/" in text:
        return not text.startswith(("http://", "https://"))
    return "." in text and _EXTENSION.search(text[-6:]) is not None


def mark_paths(value: object, source: str, where: str, is_path: bool = False) -> object:
    """The value, with each path in it marked as coming from the file `source`."""
    if isinstance(value, str):
        return DataPath.of(value, source, where) if is_path or may_be_path(value) else value
    if isinstance(value, dict):
        return {key: mark_paths(inner, source, where, key == "path") for key, inner in value.items()}
    if isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}:
        return type(value)(mark_paths(inner, source, where) for inner in value)
    return value


def file_named(name: str | os.PathLike[str]) -> str:
    """The local file that a field's value names. A ValueError says why it may not be opened."""
    text = os.fspath(name)
    where = f" in {name.where}" if isinstance(name, DataPath) else ""
    if "://" in text and scheme(text):
        raise ValueError(f"{redact(text)!r}{where} is a URL, and .decode() opens only paths: download the images first")
    if not isinstance(name, DataPath):
        if isinstance(name, str) and not may_be_path(text):
            raise ValueError(f"{text!r:.200} has no folder and no extension: if it is a file's name, put ./ before it")
        return os.path.expanduser(text)
    if not name.source:
        raise ValueError(
            f"{text!r:.200}{where} is text, and a path in an archive is not opened: "
            "if you trust the data, make the path yourself with .map"
        )
    if not os.path.isabs(name.source):
        raise ValueError(f"{text!r}{where} is a path, but that file is remote: download it with its images")
    folder = os.path.dirname(name.source)
    path = os.path.normpath(os.path.join(folder, text.replace("\\", "/")))
    # In the Hugging Face cache, a dataset's files are all links into one other folder.
    allowed = (os.path.realpath(folder), os.path.dirname(os.path.realpath(name.source)))
    if not os.path.realpath(path).startswith(tuple(os.path.join(each, "") for each in allowed)):
        raise ValueError(
            f"{text!r}{where} leads out of that file's folder, so it is not opened: "
            "if you trust the data, make the path yourself with .map"
        )
    if not os.path.isfile(path):
        raise ValueError(f"{text!r:.200}{where} is taken for a path, but there is no such file in {folder}")
    return path
