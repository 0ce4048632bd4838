import functools
import http.server
import json
import threading
from dataclasses import dataclass

import pytest

from pixelpipe.cli import main
from tests.pipes.trees import make_tree

PETS = ["cat/1.jpg", "cat/2.jpg", "cat/3.jpg", "dog/4.jpg"]


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command line in an empty folder, and by default expects it to succeed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = Result(main(list(map(str, arguments))), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def pets(tmp_path):
    return make_tree(tmp_path / "pets", PETS)


@pytest.fixture
def served(tmp_path):
    """The URL of the test's folder, on loopback."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
