"""The files of a dataset: where each comes from, how an existing copy is found, and its pipe of members."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from pixelpipe.datasets.files import directory_members, file_members
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.storage.download import download as download_file
from pixelpipe.storage.download import verify as verify_file
from pixelpipe.storage.errors import ChecksumError, FetchError


class DatasetFolder(NamedTuple):
    """Where a dataset's files are. A `copy` is the user's own: nothing is downloaded into it."""

    root: Path
    dataset: str
    copy: bool = False


class OnlineResource:
    """One file of a dataset. A tar or zip gives a pipe of its members in order of name; another file gives itself.

    `sha256=None` checks nothing. `extracts_to` names the archive's top folder, so that an extracted copy is read too.
    """

    _urls: Sequence[str] = ()
    _folders: Sequence[str] = ()  # where other libraries keep this file, below their root
    _tidy = True  # whether to look at every name for litter, which takes seconds for a million

    def __init__(
        self, *, file_name: str, sha256: str | None, size: int | None = None, extracts_to: str | None = None
    ) -> None:
        if file_name in ("", ".", "..") or "/" in file_name:
            raise ValueError(f"file_name is {file_name!r}; give the file's name, with no folder")
        if sha256 is not None and not re.fullmatch("[0-9a-fA-F]{64}", sha256):
            raise ValueError(f"sha256 of {file_name} is {sha256!r}; give the 64 digits that sha256sum prints, or None")
        self.file_name = file_name
        self.sha256 = sha256 and sha256.lower()
        self.size = size
        # What extracting may leave -> for a folder, a pattern that its content must match.
        self._extracted: Mapping[str, str] = {extracts_to: "*"} if extracts_to else {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(file_name={self.file_name!r})"

    def _open(self, store: DatasetFolder, verify: bool) -> Pipe:
        path = self._obtain(store, verify)
        if not path.is_dir():
            return file_members(path, self._tidy)
        top = next((top for top in self._extracted if PurePosixPath(top).name == path.name), "")
        return directory_members(path, top)

    def _obtain(self, store: DatasetFolder, verify: bool) -> Path:
        path = self._find(store)
        if path is None:
            if store.copy:
                raise FileNotFoundError(self._not_in(store.root))
            path = store.root / self.file_name
            self._fetch(path, store.dataset)
        elif verify and self.sha256 and path.name == self.file_name and path.is_file():
            try:
                verify_file(path, sha256=self.sha256, size=self.size)
            except ChecksumError as error:
                raise ChecksumError(f"{error}, or pass verify=False if you repacked it") from None
        return path

    def _find(self, store: DatasetFolder) -> Path | None:
        """The file itself, which can be checked, or else what was extracted from it."""
        root = store.root
        folders = [root / folder for folder in dict.fromkeys(("", store.dataset, *self._folders))]
        for folder in folders:
            if (folder / self.file_name).is_file():
                return folder / self.file_name
        for top, content in self._extracted.items():
            parts = PurePosixPath(top).parts
            paths = [folder / top for folder in folders]
            if store.copy:  # it may be the tree itself, or a folder on the way down to it
                paths += [root.joinpath(*parts[depth + 1 :]) for depth, part in enumerate(parts) if part == root.name]
            for path in paths:
                if path.is_file() or (path.is_dir() and any(path.glob(content))):
                    return path
        return None

    def _fetch(self, target: Path, dataset: str) -> None:
        mirror = os.environ.get("PIXELPIPE_MIRROR", "").rstrip("/")
        urls = [f"{mirror}/{quote(dataset)}/{quote(self.file_name)}"] if mirror else []
        urls += self._urls
        if not urls:
            raise FileNotFoundError(self._by_hand(target) or f"{target} does not exist, and has no URL")
        try:
            download_file(urls, target, sha256=self.sha256, size=self.size)
        except FetchError as error:
            error.args = (f"{error}\n{self._by_hand(target)}".rstrip(),)
            raise

    def _by_hand(self, target: Path) -> str:
        """How to get the file without this package, where that needs saying."""
        return ""

    def _not_in(self, root: Path) -> str:
        trees = "".join(f", nor {top}" for top in self._extracted if top != ".")
        where = f"{root} does not hold {self.file_name}{trees}" if root.is_dir() else f"{root} is not a folder"
        return f"{where}. root= reads an existing copy: correct it, or leave it out to use datasets.home()."


class HttpResource(OnlineResource):
    """A file at `url`, or failing that at each of `mirrors` in turn. Its name defaults to the URL's last part."""

    def __init__(
        self,
        url: str,
        *,
        sha256: str | None,
        file_name: str | None = None,
        mirrors: Sequence[str] = (),
        size: int | None = None,
        extracts_to: str | None = None,
    ) -> None:
        file_name = file_name or unquote(urlsplit(url).path.rpartition("/")[2])
        super().__init__(file_name=file_name, sha256=sha256, size=size, extracts_to=extracts_to)
        self.url = url
        self.mirrors = (mirrors,) if isinstance(mirrors, str) else tuple(mirrors)
        self._urls = (url, *self.mirrors)


class GDriveResource(OnlineResource):
    """A file shared on Google Drive, by the id in its link."""

    # This address skips the virus-scan notice. A quota page fails the checksum like any other wrong answer.
    _ADDRESS = "https://drive.usercontent.google.com/download?export=download&confirm=t&id={}"

    def __init__(
        self, id: str, *, sha256: str | None, file_name: str, size: int | None = None, extracts_to: str | None = None
    ) -> None:
        super().__init__(file_name=file_name, sha256=sha256, size=size, extracts_to=extracts_to)
        self.id = id
        self._urls = (self._ADDRESS.format(quote(id, safe="")),)

    def _by_hand(self, target: Path) -> str:
        link = f"https://drive.google.com/file/d/{self.id}"
        return f"Google Drive often refuses scripts. Open {link} in a browser, and save the file as {target}."


class ManualResource(OnlineResource):
    """A file that the user must fetch, such as one behind a login. `instructions` says how."""

    def __init__(
        self,
        instructions: str,
        *,
        file_name: str,
        sha256: str | None = None,
        size: int | None = None,
        extracts_to: str | None = None,
    ) -> None:
        super().__init__(file_name=file_name, sha256=sha256, size=size, extracts_to=extracts_to)
        self.instructions = instructions

    def _by_hand(self, target: Path) -> str:
        return (
            f"{self.file_name} must be fetched by hand. {self.instructions} "
            f"Then put it in {target.parent}, or pass root= for a copy that you already have."
        )


class LocalResource(OnlineResource):
    """A file, archive or folder that is read where it lies."""

    def __init__(self, path: str | os.PathLike[str], *, sha256: str | None = None) -> None:
        self.path = Path(os.path.abspath(Path(path).expanduser()))
        super().__init__(file_name=self.path.name, sha256=sha256)

    def _find(self, store: DatasetFolder) -> Path | None:
        return self.path if self.path.exists() else None

    def _fetch(self, target: Path, dataset: str) -> None:
        raise FileNotFoundError(self._not_in(target.parent))

    def _not_in(self, root: Path) -> str:
        return f"{self.path} does not exist; correct the path given to LocalResource"
