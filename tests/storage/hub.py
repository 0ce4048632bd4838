"""The parts of the Hugging Face Hub's HTTP interface that reading a dataset needs, on loopback."""

import hashlib
import json
import re

from tests.storage.server import Server, Status

REPO = "datasets/owner/photos"


class Hub(Server):
    """One dataset. As on the Hub, a file's address redirects to another site, which takes no token."""

    def __init__(self, store):
        super().__init__()
        self.store = store
        self.options = {"endpoint": self.root}
        self.token = None
        self.gated = False
        self._commits = {}

    def upload(self, path, data):
        self.store.put(path, data)
        return f"hf://{REPO}/{path}"

    def address(self, path):
        """Where the newest commit has a file."""
        return f"{REPO}/resolve/{self._head()}/{path}"

    def _head(self):
        files = {name: data for name, data in self.store.files.items() if not name.startswith("@")}
        self._commits[head := hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()] = files
        return head

    def calls(self):
        return sum(request.path.startswith("api/") for request in self.requests)

    def answer(self, path, headers):
        allowed = self.token is None or headers.get("Authorization") == f"Bearer {self.token}"
        if not allowed and not self.gated:
            return Status(401, {"X-Error-Message": "Invalid username or password."})
        files = self._commits[head := self._head()]
        if found := re.fullmatch(f"{REPO}/resolve/(\\w+)/(.*)", path):
            if not allowed:
                return Status(401, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Access is restricted."})
            if found[1] in ("main", head):
                return Status(302, {"Location": self.store.url(found[2])})
            return Status(302, {"Location": self.store.put(f"@{found[2]}", self._commits[found[1]][found[2]])})
        if found := re.fullmatch(f"api/{REPO}/tree/(\\w+)/?(.*)", path):
            listed = self._tree(self._commits.get(found[1], files), found[2])
            return (
                Status(200, {}, json.dumps(listed).encode())
                if listed
                else Status(404, {"X-Error-Code": "EntryNotFound"})
            )
        if path.startswith(f"api/{REPO}"):
            return Status(200, {}, json.dumps({"id": "owner/photos", "sha": head}).encode())
        return Status(404, {"X-Error-Code": "RepoNotFound"})

    def _tree(self, files, folder):
        inside = {path: data for path, data in files.items() if path.startswith(f"{folder}/".lstrip("/"))}
        folders = {path.rpartition("/")[0] for path in inside} - {folder}
        entries = [{"type": "directory", "path": path, "oid": "0" * 40, "size": 0} for path in folders]
        for path, data in inside.items():
            entries.append({"type": "file", "path": path, "oid": hashlib.sha1(data).hexdigest(), "size": len(data)})
        deep = "recursive=true" in self.requests[-1].target.lower()
        return [entry for entry in entries if deep or entry["path"].rpartition("/")[0] == folder]
