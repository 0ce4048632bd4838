"""The parts of the Hugging Face Hub's HTTP interface that reading a dataset needs, on loopback."""

import hashlib
import json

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

    def upload(self, path, data):
        self.store.put(path, data)
        return f"hf://{REPO}/{path}"

    def calls(self):
        return sum(request.path.startswith("api/") for request in self.requests)

    def answer(self, path, headers):
        allowed = self.token is None or headers.get("Authorization") == f"Bearer {self.token}"
        if not allowed and not self.gated:
            return Status(401, {"X-Error-Message": "Invalid username or password."})
        if path.startswith(files := f"{REPO}/resolve/main/"):
            if not allowed:
                return Status(401, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Access is restricted."})
            return Status(302, {"Location": self.store.url(path.removeprefix(files))})
        if path.startswith(tree := f"api/{REPO}/tree/main"):
            listed = self._tree(path.removeprefix(tree).strip("/"))
            return (
                Status(200, {}, json.dumps(listed).encode())
                if listed
                else Status(404, {"X-Error-Code": "EntryNotFound"})
            )
        if path.startswith(f"api/{REPO}"):
            return Status(200, {}, json.dumps({"id": "owner/photos"}).encode())
        return Status(404, {"X-Error-Code": "RepoNotFound"})

    def _tree(self, folder):
        inside = {path: data for path, data in self.store.files.items() if path.startswith(f"{folder}/".lstrip("/"))}
        folders = {path.rpartition("/")[0] for path in inside} - {folder}
        entries = [{"type": "directory", "path": path, "oid": "0" * 40, "size": 0} for path in folders]
        for path, data in inside.items():
            entries.append({"type": "file", "path": path, "oid": hashlib.sha1(data).hexdigest(), "size": len(data)})
        deep = "recursive=true" in self.requests[-1].target.lower()
        return [entry for entry in entries if deep or entry["path"].rpartition("/")[0] == folder]
