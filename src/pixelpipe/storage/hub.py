"""`hf://`: files in a repository on the Hugging Face Hub.

The Hub allows a few hundred calls of its API in five minutes, and far more downloads. So `huggingface_hub` lists each
folder once, and the files come over plain HTTP. This was checked on its versions 0.24 to 2.8.
"""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote

from pixelpipe.storage.http import HttpOrigin
from pixelpipe.storage.objects import ObjectOrigin, StorageOptions
from pixelpipe.storage.origin import Reply, Version, require_network, timeout

if TYPE_CHECKING:
    from huggingface_hub import HfApi

HUB_NAME = re.compile(
    r"hf://(?!buckets/)(?:(?P<type>dataset|space|model)s/)?(?P<repo>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/(?:convert/[\w.-]+|pr/\d+)|[^/]+))?/*(?P<path>.*)",
    re.DOTALL,
)


class _Head(NamedTuple):
    """What the Hub said when it was `asked` for a branch's commit. A mirror may name none."""

    branch: str
    commit: str | None
    asked: float


@dataclass
class _Listing:
    """What is known of one commit's files. A folder's version is None. `listed` says whether subfolders were too."""

    versions: dict[str, Version | None] = field(default_factory=dict)
    listed: dict[str, bool] = field(default_factory=dict)


_heads: list[_Head] = []
_listings: dict[tuple[object, ...], _Listing] = {}
_asking = threading.Lock()


def _after_fork() -> None:
    global _asking
    _asking = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)


class Commits:
    """The commit at which one pipe reads each branch: the first that this process saw after the pipe was made.

    So a pipe's listing and its files agree, and a copy in another process reads what the original does.
    """

    def __init__(self) -> None:
        self.since = time.time()
        self._known: dict[str, _Head] = {}

    def __getstate__(self) -> dict[str, object]:
        self.known()
        return vars(self)

    def known(self) -> dict[str, _Head]:
        for head in _heads:
            if head.asked >= self.since:
                self._known.setdefault(head.branch, head)
        return self._known


class HubOrigin(ObjectOrigin):
    """A file at the pipe's commit. Its name leaves that out, so an unchanged file keeps its place in the cache."""

    def __init__(self, name: re.Match[str], options: StorageOptions | None, commits: Commits) -> None:
        super().__init__(name.string, options)
        self._commits = commits
        self._type, self._repo, self._path = name["type"] or "model", name["repo"], name["path"]
        self._revision = name["revision"] and unquote(name["revision"])

    @contextmanager
    def request(self, offset: int, end: int | None = None) -> Iterator[Reply]:
        version = self.version()
        with self._api() as (api, head):
            from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

            kind = "" if self._type == "model" else f"{self._type}s/"
            revision = quote(head.commit or self._revision or "main", safe="")
            address = f"{api.endpoint}/{kind}{self._repo}/resolve/{revision}/{quote(self._path)}"
            web = HttpOrigin(address, build_hf_headers(token=api.token), hub=True)
        web.name = self.name
        with web.request(offset, end) as reply:
            yield replace(reply, version=version._replace(size=reply.version.size))

    def _look_up(self) -> Version:
        with self._api() as (api, head):
            versions = self._versions(api, head, self._path.rpartition("/")[0], deep=False)
            if self._path and self._path not in versions:
                raise FileNotFoundError(self._path)
            if (version := versions.get(self._path)) is None:
                raise IsADirectoryError("it is a folder: name its files, with a pattern such as *.tar")
            return version

    def glob(self) -> list[str]:
        from fsspec.utils import glob_translate

        folder = re.split(r"[*?[]", self._path)[0].rpartition("/")[0]
        deep, matches = re.search(r"/|\*\*", self._path[len(folder) :].lstrip("/")), glob_translate(self._path)
        with self._api() as (api, head):
            versions = self._versions(api, head, folder, deep is not None)
            found = sorted(path for path, version in versions.items() if version and re.match(matches, path))
        return [self._url.removesuffix(self._path) + path for path in found]

    @contextmanager
    def _api(self) -> Iterator[tuple[HfApi, _Head]]:
        require_network(self.name)
        with self._translating(), _asking:
            from huggingface_hub import HfApi

            options = self._options or {}
            api = HfApi(endpoint=options.get("endpoint"), token=options.get("token"))
            branch = f"{api.endpoint}/{self._type}s/{self._repo}@{self._revision or 'main'}"
            if branch not in self._commits.known():
                asked = max(time.time(), self._commits.since)
                about = api.repo_info(self._repo, revision=self._revision, repo_type=self._type, timeout=timeout())
                _heads.append(_Head(branch, about.sha, asked))
            yield api, self._commits.known()[branch]

    def _versions(self, api: HfApi, head: _Head, folder: str, deep: bool) -> dict[str, Version | None]:
        """By path, with at least all that is in this folder."""
        from huggingface_hub.hf_api import RepoFile
        from huggingface_hub.utils import EntryNotFoundError  # type: ignore[attr-defined]

        listing = _listings.setdefault((head.branch, head.commit or head.asked, api.token), _Listing())
        above = (name for name, was_deep in listing.listed.items() if was_deep)
        if (deep or folder not in listing.listed) and not any(
            f"{folder}/".startswith(f"{name}/".lstrip("/")) for name in above
        ):
            revision = head.commit or self._revision
            with suppress(EntryNotFoundError):
                for entry in api.list_repo_tree(
                    self._repo, folder or None, recursive=deep, revision=revision, repo_type=self._type
                ):
                    version = Version(entry.size, entry.blob_id) if isinstance(entry, RepoFile) else None
                    listing.versions[entry.path] = version
            listing.listed[folder] = deep
        return listing.versions
