import copy
import functools
import hashlib
import http.server
import threading

import pytest

from pixelpipe import datasets
from pixelpipe.datasets import registry
from pixelpipe.datasets.utils import GDriveResource
from tests.datasets.standins import STANDINS


class Site(http.server.ThreadingHTTPServer):
    """Serves `files` on loopback, and records what was asked for."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.requests = []

    def serve(self, path, data):
        """The file's URL and checksum, as a resource takes them."""
        self.files[path] = data
        return {"url": self.url + path, "sha256": hashlib.sha256(data).hexdigest()}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        data = self.server.files.get(self.path)
        self.send_response(404 if data is None else 200)
        self.send_header("Content-Length", str(len(data or b"")))
        self.end_headers()
        self.wfile.write(data or b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(monkeypatch):
    with Site() as server:
        threading.Thread(target=functools.partial(server.serve_forever, 0.005), daemon=True).start()
        monkeypatch.setattr(GDriveResource, "_ADDRESS", server.url + "/drive/{}")
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home, and a registry that forgets what the test adds."""
    monkeypatch.setattr(registry, "_datasets", dict(registry._datasets))
    monkeypatch.setattr(registry, "_home", tmp_path / "home")
    return datasets.home()


@pytest.fixture
def publish(site, monkeypatch):
    """Points every URL and checksum of a dataset at its stand-in. Files behind a login come from PIXELPIPE_MIRROR."""

    def publish(name):
        dataset = registry.find(name)
        facts = copy.deepcopy(dataset.facts)
        facts.pop("samples", None)
        for file in facts["files"]:
            data = STANDINS[name]()[file["name"]]
            path = f"/drive/{file['gdrive_id']}" if "gdrive_id" in file else f"/{name}/{file['name']}"
            served = site.serve(path, data)
            file |= {"sha256": served["sha256"], "bytes": len(data)}
            if "urls" in file:
                file["urls"] = [served["url"]]
        if "manual_page" in facts:
            monkeypatch.setenv("PIXELPIPE_MIRROR", site.url)
        monkeypatch.setitem(vars(dataset), "facts", facts)
        return facts

    return publish
